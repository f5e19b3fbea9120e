#include "runtime/stored.h"

#include "base/random.h"
#include "base/shape.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

void stored_hash_layout(stored *s) {
    const layout *l = &s->layout;
    uint64_t hash = XXH3_64bits(&l->merging, sizeof l->merging);
    hash = XXH3_64bits_withSeed(l->blocks.items, (size_t)l->blocks.count * sizeof(block), hash);
    s->layout_hash =
        XXH3_64bits_withSeed(l->shards.items, (size_t)l->shards.count * sizeof(block), hash);
}

static int device_of(const stored *s, int index) {
    return (int)s->layout.blocks.items[index].device;
}

uint64_t stored_block_bytes(const stored *s, int index) {
    return (uint64_t)box_elements(&s->layout.blocks.items[index].box) * dtype_size(s->type);
}

static size_t first_element(const stored *s, int index) {
    return (size_t)box_first_element(&s->layout.blocks.items[index].box, s->shape);
}

/* The replicas of a tile follow each other. */
static bool is_replica(const stored *s, int index) {
    return index > 0 && first_element(s, index) == first_element(s, index - 1);
}

yk_status stored_allocate(manager *m, stored *s, lifetime life, yk_failure *failure) {
    s->ranges = calloc((size_t)s->layout.blocks.count, sizeof *s->ranges);
    yk_status status = s->ranges ? YK_OK : FAIL_HOST_MEMORY(failure);
    for (int i = 0; status == YK_OK && i < s->layout.blocks.count; i++) {
        status = manager_reserve(m, device_of(s, i), life, stored_block_bytes(s, i), &s->ranges[i],
                                 failure);
    }
    if (status != YK_OK) {
        stored_release(m, s);
    }
    return status;
}

/* On the host, so that the bits do not depend on any device's rounding. */
static void *initial_block(const stored *s, int index) {
    size_t count = (size_t)box_elements(&s->layout.blocks.items[index].box);
    size_t first = first_element(s, index);
    const initializer *rule = &s->initial;
    void *data = calloc(count, dtype_size(s->type));
    for (size_t i = 0; data && (rule->center != 0 || rule->spread != 0) && i < count; i++) {
        double draw = rule->spread != 0 ? 2.0 * random_uniform(rule->key, first + i) - 1 : 0;
        double value = rule->center + rule->spread * draw;
        if (s->type == YK_I32) {
            ((int32_t *)data)[i] = (int32_t)value;
        } else {
            ((float *)data)[i] = (float)value;
        }
    }
    return data;
}

yk_status stored_prepare(manager *m, stored *s, yk_failure *failure) {
    if (s->ranges) {
        return YK_OK;
    }
    TRY(stored_allocate(m, s, LIFETIME_LASTING, failure));
    yk_status status = YK_OK;
    void *data = NULL;
    for (int i = 0; status == YK_OK && i < s->layout.blocks.count; i++) {
        if (!is_replica(s, i)) {
            free(data);
            data = initial_block(s, i);
        }
        status = data ? manager_write(m, device_of(s, i), &s->ranges[i], data,
                                      stored_block_bytes(s, i), failure)
                      : FAIL_HOST_MEMORY(failure);
    }
    free(data);
    if (status != YK_OK) {
        stored_release(m, s);
    }
    return status;
}

yk_status stored_write(manager *m, stored *s, const void *data, yk_failure *failure) {
    TRY(s->ranges ? YK_OK : stored_allocate(m, s, LIFETIME_LASTING, failure));
    for (int i = 0; i < s->layout.blocks.count; i++) {
        const char *part = (const char *)data + first_element(s, i) * dtype_size(s->type);
        TRY(manager_write(m, device_of(s, i), &s->ranges[i], part, stored_block_bytes(s, i),
                          failure));
    }
    return YK_OK;
}

static yk_status read_block(manager *m, const stored *s, int index, void *data,
                            yk_failure *failure) {
    return manager_read(m, device_of(s, index), &s->ranges[index], data,
                        stored_block_bytes(s, index), failure);
}

yk_status stored_read(manager *m, stored *s, void *data, yk_failure *failure) {
    TRY(stored_prepare(m, s, failure));
    for (int i = 0; i < s->layout.blocks.count; i++) {
        char *part = (char *)data + first_element(s, i) * dtype_size(s->type);
        TRY(is_replica(s, i) ? YK_OK : read_block(m, s, i, part, failure));
    }
    return YK_OK;
}

yk_status stored_find_difference(manager *m, stored *s, int *device, yk_failure *failure) {
    *device = -1;
    yk_status status = stored_prepare(m, s, failure);
    char *pair = NULL; /* the first replica of a tile, then another */
    for (int i = 0; status == YK_OK && *device < 0 && i < s->layout.blocks.count; i++) {
        size_t bytes = stored_block_bytes(s, i);
        bool replica = is_replica(s, i);
        if (!replica) {
            free(pair);
            pair = malloc(2 * bytes);
        }
        status = pair ? read_block(m, s, i, pair + (replica ? bytes : 0), failure)
                      : FAIL_HOST_MEMORY(failure);
        if (status == YK_OK && replica && memcmp(pair, pair + bytes, bytes) != 0) {
            *device = device_of(s, i);
        }
    }
    free(pair);
    return status;
}

void stored_release(manager *m, stored *s) {
    for (int i = 0; m && s->ranges && i < s->layout.blocks.count; i++) {
        manager_release(m, device_of(s, i), &s->ranges[i]);
    }
    free(s->ranges);
    s->ranges = NULL;
}

void stored_free(manager *m, stored *s) {
    stored_release(m, s);
    layout_free(&s->layout);
}
