/* An input is a checkpoint. It is read as it is, and then with its sizes and checksums repaired.
 * One whose index is sound is loaded into a context that suits it, saved again, and trained on. */
#include "base/numbers.h"
#include "base/shape.h"
#include "checkpoint/file.h"
#include "checkpoint/index.h"
#include "harness.h"
#include "idle_back_end.h"
#include "runtime/autotune/shares.h"
#include "runtime/autotune/tuning.h"
#include "runtime/parts.h"
#include "runtime/placement/placement.h"
#include "runtime/training.h"

#include <stdlib.h>
#include <string.h>
#include <yoke/yoke.h>

#define WORD sizeof(uint64_t)
#define INDEX_START (6 * WORD)
#define FRAME_BYTES (8 * WORD)
#define MAX_TENSOR_BYTES (24 * KIB)
#define MAX_OPTIMIZERS 4

typedef struct parts {
    checkpoint_sizes sizes;
    char *index;
    const uint8_t *extra;
    uint8_t *tensors;
} parts;

static void append_sealed(uint8_t **end, const void *first, size_t first_size, const void *second,
                          size_t second_size) {
    memcpy(*end, first, first_size);
    memcpy(*end + first_size, second, second_size);
    size_t size = first_size + second_size;
    memcpy(*end + size, &(uint64_t){XXH64(*end, size, 0)}, WORD);
    *end += size + WORD;
}

static phrase write_sealed(const parts *p) {
    uint8_t *file = malloc(FRAME_BYTES + p->sizes.index + p->sizes.extra + p->sizes.tensors);
    REQUIRE(file);
    uint8_t *end = file;
    append_sealed(&end, "YOKECKPT\1\0\0\0\0\0\0", 2 * WORD, &p->sizes, sizeof p->sizes);
    append_sealed(&end, p->index, p->sizes.index, p->extra, p->sizes.extra);
    append_sealed(&end, p->tensors, p->sizes.tensors, "", 0);
    phrase path = fuzz_write("sealed", file, (size_t)(end - file));
    free(file);
    return path;
}

static void try_frame(const uint8_t *data, size_t size) {
    phrase path = fuzz_write("frame", data, size);
    checkpoint_reader reader = {0};
    yk_failure failure;
    yk_status status = checkpoint_reader_open(&reader, path.text, &failure);
    if (status == YK_OK) {
        checkpoint_sizes sizes = reader.sizes;
        REQUIRE(FRAME_BYTES + sizes.index + sizes.extra + sizes.tensors == size);
        REQUIRE(memcmp(reader.extra, data + INDEX_START + sizes.index, sizes.extra) == 0);
        status = checkpoint_verify_tensors(&reader, &failure);
    }
    if (status != YK_OK) {
        require_refusal(status, &failure, YK_ERROR_INPUT, path.text);
    }
    checkpoint_reader_close(&reader);
}

static void try_sealed_header(const uint8_t *data, size_t size) {
    uint8_t *file = fuzz_copy(data, size, size);
    append_sealed(&(uint8_t *){file}, data, INDEX_START - WORD, "", 0);
    try_frame(file, size);
    free(file);
}

static bool same_entry(const index_entry *a, const index_entry *b) {
    return a->role == b->role && strcmp(a->name, b->name) == 0 && a->type == b->type &&
           shape_equal(a->shape, b->shape) && a->used == b->used && a->optimizer == b->optimizer &&
           a->slot == b->slot && a->updates == b->updates && a->batch_axis == b->batch_axis &&
           a->batch_rows == b->batch_rows && a->storage == b->storage;
}

static bool holds(const checkpoint_index *index, const uint8_t *tensors, const index_entry *wanted,
                  const uint8_t *elements) {
    for (int i = 0; i < index->entries.count; i++) {
        const index_entry *e = &index->entries.items[i];
        if (same_entry(e, wanted)) {
            return memcmp(tensors, elements, index_entry_bytes(e)) == 0;
        }
        tensors += index_entry_bytes(e);
    }
    return false;
}

static void require_same_state(const checkpoint_index *loaded, const uint8_t *loaded_tensors,
                               const checkpoint_index *saved, const uint8_t *saved_tensors) {
    REQUIRE(saved->position.seed == loaded->position.seed &&
            saved->position.random_step == loaded->position.random_step);
    REQUIRE(saved->position.loss_scale == loaded->position.loss_scale);
    REQUIRE(saved->optimizers.count == loaded->optimizers.count);
    for (int i = 0; i < saved->optimizers.count; i++) {
        const index_optimizer *a = &saved->optimizers.items[i];
        const index_optimizer *b = &loaded->optimizers.items[i];
        REQUIRE(a->updates == b->updates && a->learning_rate == b->learning_rate);
    }
    REQUIRE(saved->entries.count == loaded->entries.count);
    for (int i = 0; i < loaded->entries.count; i++) {
        REQUIRE(holds(saved, saved_tensors, &loaded->entries.items[i], loaded_tensors));
        loaded_tensors += index_entry_bytes(&loaded->entries.items[i]);
    }
}

static void require_nothing_lost(yk_context *yk, const parts *p, const checkpoint_index *loaded) {
    phrase path = fuzz_path("saved");
    const yk_checkpoint_options anything = {sizeof anything, .allow_not_finite = true};
    REQUIRE_OK(yk_checkpoint_save_with(yk, path.text, &anything), yk_error(yk));
    checkpoint_reader r = {0};
    checkpoint_index saved = {0};
    yk_failure failure;
    REQUIRE_OK(checkpoint_reader_open(&r, path.text, &failure), failure.message);
    REQUIRE_OK(index_decode("", r.index, r.sizes.index, r.sizes.tensors, &saved, &failure),
               failure.message);
    uint8_t *tensors = malloc(r.sizes.tensors + 1);
    REQUIRE(tensors && checkpoint_read(&r, tensors, r.sizes.tensors, NULL) == YK_OK);
    require_same_state(loaded, p->tensors, &saved, tensors);
    free(tensors);
    index_free(&saved);
    checkpoint_reader_close(&r);
}

static void require_a_step(yk_context *yk, const checkpoint_index *index,
                           yk_optimizer *const *optimizers) {
    yk_step_begin(yk);
    for (int i = 0; i < index->entries.count; i++) {
        const index_entry *e = &index->entries.items[i];
        if (e->role == ENTRY_KEPT) {
            yk_keep(yk_kept(yk, e->name, YK_NO_TENSOR), e->name);
        } else if (e->role == ENTRY_PARAMETER && e->type == YK_F32 && optimizers[0]) {
            yk_tensor weight = yk_parameter(yk, e->name, e->shape, NULL);
            yk_set_gradient(weight, weight);
        }
    }
    yk_optimizer *any = optimizers[index->position.random_step % MAX_OPTIMIZERS];
    if (any) {
        yk_update(any);
    }
    /* The plan may be refused, as for a row that is longer than a binding. */
    yk_status status = yk_step_end(yk);
    REQUIRE(status == YK_OK || status == YK_ERROR_ARGUMENT || status == YK_ERROR_MEMORY);
}

/* Writes the hash in `own` after the next key "for", and gives the rest. */
static const char *claim_next(const char *saved, const json_t *own) {
    enum { DIGITS = 16 };
    const char start[] = "\"for\":\"";
    char *key = strstr(saved, start);
    if (!key || strlen(key) < strlen(start) + DIGITS) {
        return "";
    }
    memcpy(key + strlen(start), json_string_value(json_object_get(own, "for")), DIGITS);
    return key + 1;
}

/* Shares, the placement and kernel settings are restored only if their hashes are the context's. */
static void claim_these_devices(const yk_context *yk, parts *p, const checkpoint_index *index) {
    enum { DEVICES_AT = 4 * WORD };
    memcpy(p->index + DEVICES_AT, &(uint64_t){shares_hash_devices(yk)}, WORD);
    json_t *placement = placement_export(yk);
    json_t *kernels = tuning_export(yk);
    claim_next(claim_next(index->choices, placement), kernels);
    json_decref(placement);
    json_decref(kernels);
}

static void try_loading(parts *p, const checkpoint_index *index) {
    int devices = 1 + (int)(index->position.seed % 3);
    const char *shares = index->position.share_count == devices ? "auto" : NULL;
    yk_context *yk = idle_open(devices, (yk_options){.shares = shares});
    yk_optimizer *optimizers[MAX_OPTIMIZERS] = {0};
    for (int i = 0; i < MIN(index->optimizers.count, MAX_OPTIMIZERS); i++) {
        const yk_optimizer_options *options =
            YK_OPTIONS(yk_optimizer_options, .learning_rate = 0.5,
                       .kind = (yk_optimizer_kind)index->optimizers.items[i].kind);
        REQUIRE_OK(yk_optimizer_create(yk, options, &optimizers[i]), yk_error(yk));
    }
    REQUIRE(index->position.loss_scale == 0 || yk_set_loss_scaling(yk, NULL) == YK_OK);
    claim_these_devices(yk, p, index);
    phrase path = write_sealed(p);
    yk_status status = yk_checkpoint_load(yk, path.text);
    if (status == YK_OK) {
        require_nothing_lost(yk, p, index);
        require_a_step(yk, index, optimizers);
    } else {
        require_refusal(status, context_failure(yk), YK_ERROR_INPUT, path.text);
        REQUIRE(yk_parameter_count(yk) == 0 && !training_of(yk)->half_loaded);
    }
    yk_close(yk);
}

static uint64_t tensor_bytes_of(const parts *p) {
    checkpoint_index index = {0};
    index_decode("", p->index, p->sizes.index, 0, &index, NULL);
    uint64_t bytes = 0;
    for (int i = 0; i < index.entries.count && bytes <= MAX_TENSOR_BYTES; i++) {
        const index_entry *e = &index.entries.items[i];
        bytes += shape_valid(e->shape) ? index_entry_bytes(e) : 0;
    }
    index_free(&index);
    return MIN(bytes, MAX_TENSOR_BYTES);
}

static void try_index(parts *p) {
    checkpoint_index index = {0};
    yk_failure failure;
    yk_status status =
        index_decode("the path", p->index, p->sizes.index, p->sizes.tensors, &index, &failure);
    if (status == YK_OK) {
        char *again;
        size_t size;
        REQUIRE(index_encode(&index, &again, &size, NULL) == YK_OK);
        REQUIRE(size == p->sizes.index && memcmp(again, p->index, size) == 0);
        free(again);
        try_loading(p, &index);
    } else {
        require_refusal(status, &failure, YK_ERROR_INPUT, "the path");
    }
    index_free(&index);
}

/* The index is what the other parts leave of the input, so that it can grow and shrink. */
static void try_repaired(const uint8_t *data, size_t size) {
    checkpoint_sizes given;
    memcpy(&given, data + 2 * WORD, sizeof given);
    size_t room = size - FRAME_BYTES;
    if (given.extra > room || given.tensors > room - given.extra) {
        return;
    }
    parts p = {{room - given.extra - given.tensors, given.extra}};
    p.index = (char *)fuzz_copy(data + INDEX_START, p.sizes.index, p.sizes.index);
    p.extra = data + INDEX_START + p.sizes.index;
    p.sizes.tensors = tensor_bytes_of(&p);
    p.tensors = fuzz_copy(p.extra + given.extra + WORD, given.tensors, p.sizes.tensors);
    try_index(&p);
    free(p.index);
    free(p.tensors);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    REQUIRE(setenv("YOKE_PROFILE_DIR", fuzz_path("").text, 1) == 0);
    int descriptor = fuzz_next_descriptor();
    try_frame(data, size);
    if (size >= FRAME_BYTES) {
        try_sealed_header(data, size);
        try_repaired(data, size);
    }
    REQUIRE(fuzz_next_descriptor() == descriptor);
    return 0;
}
