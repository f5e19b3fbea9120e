#include "formats/safetensors.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "formats/array.h"
#include "formats/foreign.h"

#include <ctype.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

enum { LENGTH_BYTES = 8 };

#define FAIL_DAMAGED(file, failure, format, ...)                                 \
    FAIL(failure, YK_ERROR_INPUT, "%s is not a valid safetensors file: " format, \
         (file)->input.path, __VA_ARGS__)

static yk_status read_header_length(const safetensors_file *file, uint64_t *length,
                                    yk_failure *failure) {
    uint8_t start[LENGTH_BYTES + 1];
    if (file->input.bytes < sizeof start) {
        return FAIL_DAMAGED(file, failure, "it has only %" PRIu64 " bytes", file->input.bytes);
    }
    TRY(input_file_read(&file->input, 0, start, sizeof start, failure));
    memcpy(length, start, LENGTH_BYTES);
    /* JSON may start with spaces. Text does too, but then its first bytes are no length. */
    bool spaced = isspace(start[LENGTH_BYTES]) && *length <= file->input.bytes;
    if ((start[LENGTH_BYTES] != '{' && !spaced) || *length == 0) {
        TRY(foreign_check(&file->input, failure));
        return FAIL_DAMAGED(file, failure, "%s",
                            "it does not start with a length and a JSON header");
    }
    if (*length > SAFETENSORS_MAX_HEADER_BYTES) {
        return FAIL_DAMAGED(file, failure, "its header has %" PRIu64 " bytes, and the limit is %d",
                            *length, SAFETENSORS_MAX_HEADER_BYTES);
    }
    if (*length > file->input.bytes - LENGTH_BYTES) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s is truncated inside its header; copy or download it again",
                    file->input.path);
    }
    return YK_OK;
}

static yk_status read_header(const safetensors_file *file, size_t length, json_t **header,
                             yk_failure *failure) {
    char *json = malloc(length);
    if (!json) {
        return FAIL_HOST_MEMORY(failure);
    }
    yk_status status = input_file_read(&file->input, LENGTH_BYTES, json, length, failure);
    if (status == YK_OK) {
        json_error_t error;
        *header = json_loadb(json, length, JSON_REJECT_DUPLICATES, &error);
        status = json_is_object(*header)
                     ? YK_OK
                     : FAIL_DAMAGED(file, failure, "in its header, %s",
                                    *header ? "the JSON is not an object" : error.text);
    }
    free(json);
    return status;
}

static yk_status check_metadata(const safetensors_file *file, json_t *metadata,
                                yk_failure *failure) {
    bool valid = json_is_object(metadata) || json_is_null(metadata);
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(metadata, key, value) {
        valid = valid && json_is_string(value);
    }
    return valid ? YK_OK : FAIL_DAMAGED(file, failure, "%s", "its metadata must be all strings");
}

static yk_status parse_shape(const safetensors_file *file, const json_t *extents,
                             safetensors_entry *entry, yk_failure *failure) {
    if (json_array_size(extents) > YK_MAX_RANK) {
        return FAIL(failure, YK_ERROR_INPUT, "%s: \"%s\" has %zu axes, and the limit is %d",
                    file->input.path, entry->name, json_array_size(extents), YK_MAX_RANK);
    }
    bool valid = json_is_array(extents);
    entry->shape.rank = (int32_t)json_array_size(extents);
    yk_shape filled = entry->shape;
    for (int axis = 0; axis < entry->shape.rank; axis++) {
        const json_t *extent = json_array_get(extents, (size_t)axis);
        valid = valid && json_is_integer(extent);
        entry->shape.dims[axis] = json_integer_value(extent);
        filled.dims[axis] = entry->shape.dims[axis] ? entry->shape.dims[axis] : 1;
    }
    if (!valid || !shape_valid(filled)) {
        return FAIL_DAMAGED(file, failure, "\"%s\" has an impossible shape", entry->name);
    }
    return YK_OK;
}

/* Gives the bits of an element, or 0 for a type that the format does not have. */
static uint64_t parse_type(const char *name, safetensors_entry *entry) {
    static const struct {
        const char *name;
        uint64_t bits;
    } unread[] = {{"F8_E4M3", 8},     {"F8_E4M3FNUZ", 8}, {"F8_E5M2", 8},
                  {"F8_E5M2FNUZ", 8}, {"F8_E8M0", 8},     {"F6_E2M3", 6},
                  {"F6_E3M2", 6},     {"F4", 4},          {"C64", 64}};
    for (size_t i = 0; i < COUNT_OF(unread); i++) {
        if (strcmp(name, unread[i].name) == 0) {
            entry->unread_type = unread[i].name;
            return unread[i].bits;
        }
    }
    return element_from_name(name, &entry->type) ? 8 * element_size(entry->type) : 0;
}

static yk_status parse_entry(const safetensors_file *file, json_t *fields, uint64_t data_start,
                             safetensors_entry *entry, yk_failure *failure) {
    const char *type = NULL;
    json_t *extents = NULL;
    json_int_t begin = 0;
    json_int_t end = 0;
    json_error_t error;
    if (json_unpack_ex(fields, &error, 0, "{s:s, s:o, s:[II!]}", "dtype", &type, "shape", &extents,
                       "data_offsets", &begin, &end) != 0) {
        return FAIL_DAMAGED(file, failure, "in the entry \"%s\": %s", entry->name, error.text);
    }
    uint64_t bits = parse_type(type, entry);
    if (bits == 0) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s: \"%s\" has the type %s, which Yoke does not read; convert it to F32",
                    file->input.path, entry->name, type);
    }
    TRY(parse_shape(file, extents, entry, failure));
    entry->bytes = DIVIDE_UP((uint64_t)shape_elements(entry->shape) * bits, 8);
    if (begin < 0 || end < begin || (uint64_t)(end - begin) != entry->bytes) {
        return FAIL_DAMAGED(
            file, failure,
            "\"%s\" is %s %s, or %" PRIu64 " bytes, but its offsets are %lld and %lld", entry->name,
            type, shape_phrase(entry->shape).text, entry->bytes, begin, end);
    }
    entry->offset = data_start + (uint64_t)begin;
    return YK_OK;
}

static yk_status parse_entries(safetensors_file *file, json_t *header, uint64_t data_start,
                               yk_failure *failure) {
    file->entries = calloc(json_object_size(header) + 1, sizeof *file->entries);
    if (!file->entries) {
        return FAIL_HOST_MEMORY(failure);
    }
    const char *name = NULL;
    json_t *fields = NULL;
    json_object_foreach(header, name, fields) {
        if (strcmp(name, "__metadata__") == 0) {
            TRY(check_metadata(file, fields, failure));
            file->metadata = json_incref(fields);
            continue;
        }
        safetensors_entry *entry = &file->entries[file->count++];
        entry->name = strdup(name);
        TRY(entry->name ? parse_entry(file, fields, data_start, entry, failure)
                        : FAIL_HOST_MEMORY(failure));
    }
    return YK_OK;
}

/* An empty tensor goes before a full one at the same offset. */
static int compare_places(const void *left, const void *right) {
    const safetensors_entry *a = left;
    const safetensors_entry *b = right;
    if (a->offset != b->offset) {
        return a->offset < b->offset ? -1 : 1;
    }
    return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

/* The format has every byte after the header belong to exactly one tensor. */
static yk_status check_layout(safetensors_file *file, uint64_t data_start, yk_failure *failure) {
    qsort(file->entries, file->count, sizeof *file->entries, compare_places);
    uint64_t end = data_start;
    for (size_t i = 0; i < file->count; i++) {
        const safetensors_entry *entry = &file->entries[i];
        if (entry->offset != end) {
            return FAIL_DAMAGED(file, failure, "\"%s\" %s", entry->name,
                                entry->offset < end ? "overlaps another tensor" : "follows a hole");
        }
        end += entry->bytes;
        if (end > file->input.bytes) {
            return FAIL(failure, YK_ERROR_INPUT,
                        "%s is truncated: it has %" PRIu64 " bytes, but \"%s\" ends at %" PRIu64
                        "; copy or download it again",
                        file->input.path, file->input.bytes, entry->name, end);
        }
    }
    if (end < file->input.bytes) {
        return FAIL_DAMAGED(file, failure, "%" PRIu64 " bytes follow its last tensor",
                            file->input.bytes - end);
    }
    return YK_OK;
}

static int compare_read_first(const void *left, const void *right) {
    int order = (((const safetensors_entry *)left)->unread_type != NULL) -
                (((const safetensors_entry *)right)->unread_type != NULL);
    return order ? order : compare_places(left, right);
}

static void set_unread_apart(safetensors_file *file) {
    qsort(file->entries, file->count, sizeof *file->entries, compare_read_first);
    while (file->count > 0 && file->entries[file->count - 1].unread_type) {
        file->count--;
        file->unread_count++;
    }
}

static yk_status read_contents(safetensors_file *file, yk_failure *failure) {
    uint64_t length = 0;
    json_t *header = NULL;
    TRY(read_header_length(file, &length, failure));
    yk_status status = read_header(file, (size_t)length, &header, failure);
    status = status == YK_OK ? parse_entries(file, header, LENGTH_BYTES + length, failure) : status;
    json_decref(header);
    TRY(status);
    TRY(check_layout(file, LENGTH_BYTES + length, failure));
    set_unread_apart(file);
    return YK_OK;
}

yk_status safetensors_open(const char *path, safetensors_file *file, yk_failure *failure) {
    *file = (safetensors_file){0};
    TRY(input_file_open(path, &file->input, failure));
    yk_status status = read_contents(file, failure);
    if (status != YK_OK) {
        safetensors_close(file);
    }
    return status;
}

void safetensors_close(safetensors_file *file) {
    for (size_t i = 0; i < file->count + file->unread_count; i++) {
        free(file->entries[i].name);
    }
    free(file->entries);
    json_decref(file->metadata);
    input_file_close(&file->input);
    *file = (safetensors_file){0};
}

const safetensors_entry *safetensors_find(const safetensors_file *file, const char *name) {
    for (size_t i = 0; i < file->count; i++) {
        if (strcmp(file->entries[i].name, name) == 0) {
            return &file->entries[i];
        }
    }
    return NULL;
}

const char *safetensors_metadata(const safetensors_file *file, const char *key) {
    return json_string_value(json_object_get(file->metadata, key));
}

yk_status safetensors_read(const safetensors_file *file, const safetensors_entry *entry,
                           uint64_t first, size_t count, yk_dtype type, void *values,
                           yk_failure *failure) {
    file_array array = {file->input, entry->name, entry->type, .offset = entry->offset};
    return array_read(&array, first, count, type, values, failure);
}
