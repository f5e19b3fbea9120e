#include "state/stored.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "state/narrowed.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

void stored_hash_layout(stored *s) {
    const layout *l = &s->layout;
    uint64_t hash = XXH3_64bits(&l->merging, sizeof l->merging);
    hash = XXH3_64bits_withSeed(&l->order, sizeof l->order, hash);
    hash = XXH3_64bits_withSeed(l->blocks.items, (size_t)l->blocks.count * sizeof(block), hash);
    s->layout_hash =
        XXH3_64bits_withSeed(l->shards.items, (size_t)l->shards.count * sizeof(block), hash);
}

static int device_of(const stored *s, int index) {
    return (int)s->layout.blocks.items[index].device;
}

uint64_t stored_block_bytes(const stored *s, int index) {
    const box *b = &s->layout.blocks.items[index].box;
    uint64_t elements = (uint64_t)box_elements(b) + layout_lead(b, s->shape, s->type);
    if (s->layout.order.padded) {
        int64_t row = b->extent[axis_order_axis(&s->layout.order, (int)b->rank - 1)];
        elements = elements / (uint64_t)row * padded_extent((uint32_t)row);
    }
    return dtype_bytes(s->type, elements);
}

static bool lay_out_copy(const stored *s, const machine *devices, layout *l) {
    if (s->layout.owners_only) {
        return layout_replicated(l, devices, s->shape, s->type);
    }
    bool done = true;
    l->divided = s->layout.divided;
    for (int i = 0; done && i < s->layout.blocks.count; i++) {
        done = LIST_TRY_ADD(l->blocks, s->layout.blocks.items[i]);
    }
    return done;
}

bool stored_add_copy(stored *s, const machine *devices, yk_dtype type, const axis_order *order) {
    stored *copy = malloc(sizeof *copy);
    if (!copy) {
        return false;
    }
    *copy = (stored){s->shape, type};
    s->copy = copy;
    if (!lay_out_copy(s, devices, &copy->layout)) {
        stored_drop_copy(NULL, s);
        return false;
    }
    copy->layout.order = *order;
    stored_hash_layout(copy);
    return true;
}

void stored_drop_copy(manager *m, stored *s) {
    if (s->copy) {
        stored_free(m, s->copy);
        free(s->copy);
        s->copy = NULL;
    }
}

void stored_note_change(stored *s) {
    s->current = false;
    if (s->copy) {
        s->copy->current = false;
    }
}

static int64_t first_element(const stored *s, int index) {
    return box_first_element(&s->layout.blocks.items[index].box, s->shape);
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

static yk_status draw_piece(void *user, int64_t first, int64_t count, void *data,
                            yk_failure *failure) {
    (void)failure;
    const stored *s = user;
    initializer_draw(&s->initial, s->narrowed ? YK_F32 : s->type, first, count, data);
    return YK_OK;
}

yk_status stored_prepare(manager *m, stored *s, yk_failure *failure) {
    if (s->ranges) {
        return YK_OK;
    }
    const wide_source drawn = {draw_piece, s, "an initializer", NULL, YK_ERROR_ARGUMENT};
    yk_status status = stored_write_wide(m, s, &drawn, failure);
    if (status != YK_OK) {
        stored_release(m, s);
    }
    return status;
}

/* What a block has of a run of elements: its bytes on the device, and their offset in the run.
 * Two neighbours both hold the NF4 block that their boundary cuts. */
static bool find_overlap(const stored *s, int index, int64_t first, int64_t count, hal_range *range,
                         size_t *offset) {
    int64_t block_first = first_element(s, index);
    int64_t start = MAX(first, block_first);
    int64_t end =
        MIN(first + count, block_first + box_elements(&s->layout.blocks.items[index].box));
    if (start >= end) {
        return false;
    }
    int64_t lead = layout_lead(&s->layout.blocks.items[index].box, s->shape, s->type);
    start = MAX(first, block_first - lead);
    *range = s->ranges[index];
    range->offset += dtype_bytes(s->type, (uint64_t)(start - (block_first - lead)));
    range->bytes = dtype_bytes(s->type, (uint64_t)(end - start));
    *offset = dtype_bytes(s->type, (uint64_t)(start - first));
    return true;
}

yk_status stored_write(manager *m, stored *s, int64_t first, int64_t count, const void *data,
                       yk_failure *failure) {
    stored_note_change(s);
    TRY(s->ranges ? YK_OK : stored_allocate(m, s, LIFETIME_LASTING, failure));
    if (manager_has_peers(m)) {
        s->written_hash = XXH3_64bits_withSeed(data, dtype_bytes(s->type, (uint64_t)count),
                                               first ? s->written_hash : 0);
    }
    for (int i = 0; i < s->layout.blocks.count; i++) {
        hal_range range;
        size_t offset;
        if (find_overlap(s, i, first, count, &range, &offset)) {
            TRY(manager_write(m, device_of(s, i), &range, (const char *)data + offset, range.bytes,
                              failure));
        }
    }
    return YK_OK;
}

static int count_replicas(const stored *s, int first_index) {
    int end = first_index + 1;
    while (end < s->layout.blocks.count && is_replica(s, end)) {
        end++;
    }
    return end - first_index;
}

/* A tile that every device holds is read by each rank for itself. The ranks read any other tile
 * together, from its first holder. */
yk_status stored_read(manager *m, stored *s, int64_t first, int64_t count, void *data,
                      yk_failure *failure) {
    TRY(stored_prepare(m, s, failure));
    int nearest;
    manager_local_range(m, &nearest, &(int){0});
    for (int tile = 0, replicas; tile < s->layout.blocks.count; tile += replicas) {
        replicas = count_replicas(s, tile);
        bool everywhere = replicas > 1 && replicas == manager_device_count(m);
        int i = everywhere ? tile + nearest : tile;
        hal_range range;
        size_t offset;
        if (find_overlap(s, i, first, count, &range, &offset)) {
            TRY((everywhere ? manager_read_own : manager_read)(
                m, device_of(s, i), &range, (char *)data + offset, range.bytes, failure));
        }
    }
    return YK_OK;
}

yk_status stored_copy_piece(void *user, int64_t first, int64_t count, void *data,
                            yk_failure *failure) {
    (void)failure;
    memcpy(data, (const uint32_t *)user + first, (size_t)count * sizeof(uint32_t));
    return YK_OK;
}

/* Calls `first_stage` and then `second_stage` on each piece. */
static yk_status pass_pieces(const stored *s, stored_piece *first_stage, void *first_user,
                             stored_piece *second_stage, void *second_user, yk_failure *failure) {
    int64_t total = shape_elements(s->shape);
    void *data = malloc(dtype_bytes(s->type, (uint64_t)MIN(total, STORED_PIECE_ELEMENTS)));
    yk_status status = data ? YK_OK : FAIL_HOST_MEMORY(failure);
    for (int64_t first = 0; status == YK_OK && first < total; first += STORED_PIECE_ELEMENTS) {
        int64_t count = MIN(STORED_PIECE_ELEMENTS, total - first);
        status = first_stage(first_user, first, count, data, failure);
        if (status == YK_OK) {
            status = second_stage(second_user, first, count, data, failure);
        }
    }
    free(data);
    return status;
}

typedef struct visit {
    manager *manager;
    stored *value;
    int differing_device;
    XXH64_state_t *hash; /* of what is written, or NULL */
} visit;

static yk_status write_piece(void *user, int64_t first, int64_t count, void *data,
                             yk_failure *failure) {
    const visit *a = user;
    if (a->hash) {
        XXH64_update(a->hash, data, dtype_bytes(a->value->type, (uint64_t)count));
    }
    return stored_write(a->manager, a->value, first, count, data, failure);
}

static yk_status read_piece(void *user, int64_t first, int64_t count, void *data,
                            yk_failure *failure) {
    const visit *a = user;
    return stored_read(a->manager, a->value, first, count, data, failure);
}

yk_status stored_write_pieces(manager *m, stored *s, stored_piece *fill, void *user,
                              yk_failure *failure) {
    visit a = {m, s, .hash = s->hashed ? XXH64_createState() : NULL};
    TRY(!s->hashed || (a.hash && XXH64_reset(a.hash, 0) == XXH_OK) ? YK_OK
                                                                   : FAIL_HOST_MEMORY(failure));
    yk_status status = pass_pieces(s, fill, user, write_piece, &a, failure);
    s->content_hash = a.hash && status == YK_OK ? XXH64_digest(a.hash) : 0;
    XXH64_freeState(a.hash);
    return status;
}

yk_status stored_read_pieces(manager *m, stored *s, stored_piece *consume, void *user,
                             yk_failure *failure) {
    return pass_pieces(s, read_piece, &(visit){m, s}, consume, user, failure);
}

/* Fills `moved` with the content of `s`, if that has any. It fails on all ranks or on none, so that
 * they never differ in a layout. */
static yk_status move_jointly(manager *m, stored *s, stored *moved, yk_failure *failure) {
    manager_begin_joint_work(m);
    yk_status status =
        s->ranges ? stored_write_pieces(m, moved, read_piece, &(visit){m, s}, failure) : YK_OK;
    /* What was read from other ranks is alike on all, whatever each had loaded. */
    moved->written_hash = s->written_hash;
    return manager_end_joint_work(m, "moving a parameter", status, failure);
}

yk_status stored_rearrange(manager *m, stored *s, const layout *next, yk_failure *failure) {
    stored_drop_copy(m, s);
    stored moved = *s;
    moved.layout = *next;
    moved.ranges = NULL;
    stored_hash_layout(&moved);
    if (s->ranges && layout_has_same_blocks(&s->layout, next)) {
        moved.ranges = s->ranges;
        s->ranges = NULL;
    } else if (s->ranges || (m && s->layout.owners_only != next->owners_only)) {
        yk_status status = move_jointly(m, s, &moved, failure);
        if (status != YK_OK) {
            stored_free(m, &moved);
            return status;
        }
    }
    stored_free(m, s);
    *s = moved;
    return YK_OK;
}

yk_status stored_relocate(manager *m, stored *s, yk_failure *failure) {
    stored_drop_copy(m, s);
    stored moved = *s;
    moved.ranges = NULL;
    yk_status status = move_jointly(m, s, &moved, failure);
    stored_release(m, status == YK_OK ? s : &moved);
    s->ranges = status == YK_OK ? moved.ranges : s->ranges;
    return status;
}

static yk_status compare_replicas(void *user, int64_t first, int64_t count, void *data,
                                  yk_failure *failure) {
    visit *a = user;
    const stored *s = a->value;
    char *replica = malloc(dtype_bytes(s->type, (uint64_t)count));
    yk_status status = replica ? YK_OK : FAIL_HOST_MEMORY(failure);
    for (int i = 0; status == YK_OK && i < s->layout.blocks.count; i++) {
        hal_range range;
        size_t offset;
        /* Each rank has read its own replica, which need not be the first. */
        if ((is_replica(s, i) || manager_has_peers(a->manager)) &&
            find_overlap(s, i, first, count, &range, &offset)) {
            status =
                manager_read(a->manager, device_of(s, i), &range, replica, range.bytes, failure);
            if (status == YK_OK && a->differing_device < 0 &&
                memcmp(replica, (char *)data + offset, range.bytes) != 0) {
                a->differing_device = device_of(s, i);
            }
        }
    }
    free(replica);
    return status;
}

/* Reads a block of a copy, and clears its padding, which holds anything. */
static yk_status read_copy_block(manager *m, const stored *copy, int index, char *data,
                                 yk_failure *failure) {
    uint64_t bytes = stored_block_bytes(copy, index);
    TRY(manager_read(m, device_of(copy, index), &copy->ranges[index], data, bytes, failure));
    if (copy->layout.order.padded) {
        const box *b = &copy->layout.blocks.items[index].box;
        uint32_t row = (uint32_t)b->extent[axis_order_axis(&copy->layout.order, (int)b->rank - 1)];
        size_t used = row * dtype_size(copy->type);
        size_t pitch = padded_extent(row) * dtype_size(copy->type);
        for (char *next = data; next < data + bytes; next += pitch) {
            memset(next + used, 0, pitch - used);
        }
    }
    return YK_OK;
}

static yk_status compare_copies(manager *m, const stored *copy, int *device, yk_failure *failure) {
    uint64_t largest = 1;
    for (int i = 0; i < copy->layout.blocks.count; i++) {
        largest = MAX(largest, stored_block_bytes(copy, i));
    }
    char *first = malloc(2 * largest);
    yk_status status = first ? YK_OK : FAIL_HOST_MEMORY(failure);
    for (int i = 0; first && status == YK_OK && i < copy->layout.blocks.count; i++) {
        char *data = is_replica(copy, i) ? first + largest : first;
        status = read_copy_block(m, copy, i, data, failure);
        if (status == YK_OK && *device < 0 && data != first &&
            memcmp(first, data, stored_block_bytes(copy, i)) != 0) {
            *device = device_of(copy, i);
        }
    }
    free(first);
    return status;
}

yk_status stored_find_difference(manager *m, stored *s, int *device, yk_failure *failure) {
    if (s->layout.owners_only) {
        *device = -1;
        return s->copy && s->copy->gathered ? compare_copies(m, s->copy, device, failure) : YK_OK;
    }
    visit a = {m, s, -1};
    yk_status status = stored_read_pieces(m, s, compare_replicas, &a, failure);
    *device = a.differing_device;
    return status;
}

void stored_release(manager *m, stored *s) {
    stored_drop_copy(m, s);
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
