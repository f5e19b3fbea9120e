/* An input is a safetensors file, tried as it is and with its lengths repaired; or, if it has no
 * header after its first word, an index in a folder of good and bad shards. */
#include "base/numbers.h"
#include "base/shape.h"
#include "data/buckets.h"
#include "formats/recipe.h"
#include "formats/shards.h"
#include "harness.h"
#include "json_mutation.h"

#include <stdlib.h>
#include <string.h>
#include <yoke/ops.h>

#define WORD sizeof(uint64_t)
#define MAX_REPAIRED_BYTES (20 * KIB) /* more than array_read converts at once */

static void require_stable_recipe(const safetensors_file *file) {
    const char *json = safetensors_metadata(file, RECIPE_KEY);
    stored_recipe first;
    stored_recipe second = {0};
    yk_failure failure;
    yk_status status = recipe_decode(json, file->input.path, &first, &failure);
    if (status != YK_OK) {
        require_refusal(status, &failure, YK_ERROR_INPUT, file->input.path);
    } else if (json) {
        char *again = recipe_encode(&first.view);
        REQUIRE(again && recipe_decode(again, "", &second, NULL) == YK_OK);
        char *third = recipe_encode(&second.view);
        REQUIRE(third && strcmp(again, third) == 0);
        REQUIRE(shape_equal(first.view.sample_shape, second.view.sample_shape));
        REQUIRE(first.class_names.count == second.class_names.count);
        free(again);
        free(third);
    }
    names_free(&first.class_names);
    names_free(&second.class_names);
}

static void require_as_in_header(const safetensors_entry *entry, const json_t *header,
                                 uint64_t start) {
    const json_t *fields = json_object_get(header, entry->name);
    const json_t *shape = json_object_get(fields, "shape");
    const json_t *offsets = json_object_get(fields, "data_offsets");
    const char *type = json_string_value(json_object_get(fields, "dtype"));
    REQUIRE(type && strcmp(type, element_name(entry->type)) == 0);
    REQUIRE(json_array_size(shape) == (size_t)entry->shape.rank);
    uint64_t bytes = element_size(entry->type);
    for (int axis = 0; axis < entry->shape.rank; axis++) {
        json_int_t extent = json_integer_value(json_array_get(shape, (size_t)axis));
        REQUIRE(extent == entry->shape.dims[axis] && extent >= 0);
        REQUIRE(!__builtin_mul_overflow(bytes, (uint64_t)extent, &bytes));
    }
    REQUIRE(entry->bytes == bytes);
    REQUIRE(entry->offset == start + (uint64_t)json_integer_value(json_array_get(offsets, 0)));
}

static void require_faithful(const safetensors_file *file, const uint8_t *data, size_t size) {
    uint64_t length;
    memcpy(&length, data, WORD);
    REQUIRE(length <= size - WORD);
    json_t *header = json_loadb((const char *)data + WORD, length, 0, NULL);
    REQUIRE(header && json_object_size(header) ==
                          file->count + file->unread_count + (file->metadata != NULL));
    uint64_t end = WORD + length;
    for (const safetensors_entry *e = file->entries; e < file->entries + file->count; e++) {
        require_as_in_header(e, header, WORD + length);
        REQUIRE(e->offset >= end && e->offset <= size && e->bytes <= size - e->offset);
        REQUIRE(safetensors_find(file, e->name) == e);
        require_elements(&(file_array){file->input, e->name, e->type, .offset = e->offset},
                         data + e->offset, e->bytes / element_size(e->type));
        end = e->offset + e->bytes;
    }
    uint64_t filled = WORD + length;
    for (size_t i = 0; i < file->count + file->unread_count; i++) {
        REQUIRE((file->entries[i].unread_type != NULL) == (i >= file->count));
        filled += file->entries[i].bytes;
    }
    REQUIRE(filled == size);
    json_decref(header);
}

/* Samples of unequal length fill their arrays, and each fits the length that it is padded to. */
static void require_whole_sequences(const data_source *source) {
    buckets chosen = buckets_choose(source);
    REQUIRE(chosen.count >= 1 && chosen.count <= MAX_BUCKETS);
    int64_t total = 0;
    for (int64_t sample = 0; sample < source->samples; sample++) {
        int64_t length = source_length(source, sample);
        int64_t width = buckets_fit(&chosen, length);
        REQUIRE(length >= 1 && length <= width && width <= source->sample_shape.dims[0]);
        int32_t *labels = malloc((size_t)width * sizeof *labels);
        REQUIRE(source_read_padded(source, &source->labels, sample, width, labels, NULL) == YK_OK);
        for (int64_t i = 0; i < width; i++) {
            REQUIRE(labels[i] == YK_IGNORED_LABEL || (i < length && labels[i] >= 0));
        }
        free(labels);
        total += length;
    }
    REQUIRE(total == source->inputs.shape.dims[0]);
}

static void try_as_data(const char *path) {
    yk_failure failure;
    data_source source = {0};
    yk_status status = source_open(&(source_request){path, {.threads = 1}, &failure}, &source);
    if (status != YK_OK) {
        require_refusal(status, &failure, YK_ERROR_INPUT, path);
    } else if (source.starts) {
        require_whole_sequences(&source);
    }
    source_close(&source);
}

static void try_file(const uint8_t *data, size_t size) {
    phrase path = fuzz_write("one", data, size);
    safetensors_file file;
    yk_failure failure;
    yk_status status = safetensors_open(path.text, &file, &failure);
    if (status == YK_OK) {
        require_faithful(&file, data, size);
        require_stable_recipe(&file);
        if (safetensors_find(&file, "input_ids")) {
            try_as_data(path.text);
        }
    } else {
        require_refusal(status, &failure, YK_ERROR_INPUT, path.text);
    }
    safetensors_close(&file);
}

/* Lays the tensors end to end, as their types and shapes ask. Gives their bytes. */
static uint64_t repair_offsets(json_t *header) {
    uint64_t end = 0;
    const char *name;
    json_t *fields;
    json_object_foreach(header, name, fields) {
        const char *type_name = json_string_value(json_object_get(fields, "dtype"));
        element_type type;
        if (type_name && element_from_name(type_name, &type)) {
            const json_t *shape = json_object_get(fields, "shape");
            uint64_t bytes = element_size(type);
            for (size_t axis = 0; axis < json_array_size(shape); axis++) {
                bytes *= (uint64_t)json_integer_value(json_array_get(shape, axis));
            }
            uint64_t begin = end;
            end += bytes;
            json_object_set_new(fields, "data_offsets",
                                json_pack("[II]", (json_int_t)begin, (json_int_t)end));
        }
    }
    return end;
}

static void try_assembled(const json_t *header, const uint8_t *tensors, size_t size, size_t room) {
    uint64_t length = json_dumpb(header, NULL, 0, JSON_COMPACT);
    uint8_t *file = fuzz_copy((uint8_t *)&length, WORD, WORD + length + room);
    json_dumpb(header, (char *)file + WORD, length, JSON_COMPACT);
    memcpy(file + WORD + length, tensors, MIN(size, room));
    try_file(file, WORD + length + room);
    free(file);
}

static void try_repaired(const uint8_t *data, size_t size) {
    size_t length;
    json_t *header = json_at_start(data + WORD, size - WORD, &length);
    if (header) {
        size_t start = WORD + length;
        while (start < size && data[start] == ' ') {
            start++;
        }
        try_assembled(header, data + start, size - start, size - start);
        uint64_t needed = repair_offsets(header);
        try_assembled(header, data + start, size - start, MIN(needed, MAX_REPAIRED_BYTES));
    }
    json_decref(header);
}

static void write_shard(const char *name, const char *first, const char *second) {
    const char *entry = "{\"dtype\":\"U8\",\"shape\":[0],\"data_offsets\":[0,0]}";
    char file[256];
    uint64_t length = (uint64_t)snprintf(file + WORD, sizeof file - WORD, "{\"%s\":%s,\"%s\":%s}",
                                         first, entry, second, entry);
    memcpy(file, &length, WORD);
    fuzz_write(name, file, WORD + length);
}

static void require_all_listed(const shard_set *set, const uint8_t *data, size_t size) {
    const uint8_t *start = memchr(data, '{', size);
    size_t length;
    json_t *index = start ? json_at_start(start, size - (size_t)(start - data), &length) : NULL;
    json_t *map = json_object_get(index, "weight_map");
    REQUIRE(json_object_size(map) > 0);
    const char *key;
    json_t *name;
    json_object_foreach(map, key, name) {
        REQUIRE(json_is_string(name) && !strchr(json_string_value(name), '/'));
        phrase path = fuzz_path(json_string_value(name));
        int holders = 0;
        for (int i = 0; i < set->files.count; i++) {
            const safetensors_file *shard = &set->files.items[i];
            holders += strcmp(shard->input.path, path.text) == 0 && safetensors_find(shard, key);
        }
        REQUIRE(holders == 1);
    }
    json_decref(index);
}

static void try_index(const uint8_t *data, size_t size) {
    write_shard("1.safetensors", "a", "b");
    write_shard("2.safetensors", "b", "c");
    fuzz_write("3.safetensors", "PK\3\4 a pickle", 13);
    fuzz_write("model.safetensors.index.json", data, size);
    shard_set set;
    yk_failure failure;
    yk_status status = shards_open(fuzz_path("").text, &set, &failure);
    if (status == YK_OK) {
        require_all_listed(&set, data, size);
    } else {
        require_refusal(status, &failure, YK_ERROR_INPUT, fuzz_path("").text);
    }
    shards_close(&set);
}

static bool has_header(const uint8_t *data, size_t size) {
    return size > WORD && data[WORD - 1] == 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    return mutate_json_at(has_header(data, size) ? WORD : 0, data, size, room, seed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int descriptor = fuzz_next_descriptor();
    try_file(data, size);
    if (has_header(data, size)) {
        try_repaired(data, size);
    } else {
        try_index(data, size);
    }
    REQUIRE(fuzz_next_descriptor() == descriptor);
    return 0;
}
