#include "plan/layout.h"

#include "base/numbers.h"
#include "base/shape.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A smaller shard would cost more in dispatches than it spreads in traffic. */
#define MIN_SHARD_ELEMENTS 8192

/* Each shard has a tree over all devices, so very many devices get fewer and larger ones. */
#define MAX_SHARDS 32
#define MIN_SPARSE_SHARD_ELEMENTS 262144

/* A block is updated, and its gradient freed, once backward has read the last of it. */
#define MAX_BLOCK_BYTES (256 * MIB)

#define NO_OWNER (-1)

/* Each tile goes to its owner and to the devices in `replicas`. */
static bool add_tiles(layout *l, const machine *m, int owner, const device_set *replicas,
                      const box *b, size_t element_size) {
    if ((uint64_t)box_elements(b) * element_size > MIN(m->max_buffer_bytes, MAX_BLOCK_BYTES)) {
        box first;
        box second;
        box_split(b, box_middle(b, box_outer_axis(b, -1)), &first, &second);
        return add_tiles(l, m, owner, replicas, &first, element_size) &&
               add_tiles(l, m, owner, replicas, &second, element_size);
    }
    for (int d = 0; d < m->device_count; d++) {
        if ((d == owner || device_set_has(replicas, d)) &&
            !LIST_TRY_ADD(l->blocks, (block){d, *b})) {
            return false;
        }
    }
    return owner == NO_OWNER || LIST_TRY_ADD(l->shards, (block){owner, *b});
}

int layout_divided_axis(const layout *l) {
    return l->divided == NOT_DIVIDED ? -1 : l->divided - DIVIDED_ALONG_FIRST_AXIS;
}

void layout_set_divided_axis(layout *l, int axis) {
    l->divided = axis < 0 ? NOT_DIVIDED : DIVIDED_ALONG_FIRST_AXIS + axis;
}

uint32_t layout_lead(const box *b, yk_shape shape, yk_dtype type) {
    return type == DTYPE_NF4 ? (uint32_t)(box_first_element(b, shape) % NF4_BLOCK) : 0;
}

bool layout_replicated(layout *l, const machine *m, yk_shape shape, yk_dtype type) {
    device_set all = {0};
    for (int d = 0; d < m->device_count; d++) {
        device_set_add(&all, d);
    }
    return layout_at_home(l, m, NO_OWNER, &all, shape, type);
}

bool layout_at_home(layout *l, const machine *m, int device, const device_set *replicas,
                    yk_shape shape, yk_dtype type) {
    *l = (layout){0};
    box whole = box_whole(shape);
    return add_tiles(l, m, device, replicas, &whole, dtype_size(type));
}

/* The first axis falls into `count` equal units, of which `first` gives each device's. */
static bool add_parts(layout *l, const machine *m, yk_shape shape, yk_dtype type, int64_t count,
                      int64_t (*first)(const machine *, int, int64_t)) {
    int64_t unit = shape.dims[0] / count;
    for (int d = 0; d < m->device_count; d++) {
        box part = box_whole(shape);
        part.start[0] = unit * first(m, d, count);
        part.extent[0] = unit * first(m, d + 1, count) - part.start[0];
        if (part.extent[0] > 0 && !add_tiles(l, m, d, &(device_set){0}, &part, dtype_size(type))) {
            return false;
        }
    }
    return true;
}

bool layout_split(layout *l, const machine *m, yk_shape shape, yk_dtype type) {
    *l = (layout){.divided = DIVIDED_ALONG_FIRST_AXIS};
    return add_parts(l, m, shape, type, shape.dims[0], machine_first_class);
}

bool layout_by_samples(layout *l, const machine *m, yk_shape shape, yk_dtype type, int64_t rows) {
    *l = (layout){0};
    return add_parts(l, m, shape, type, rows, machine_first_row);
}

static bool add_shard(layout *l, int owner, const box *b, double *owned) {
    owned[owner] += (double)box_elements(b);
    return LIST_TRY_ADD(l->shards, (block){owner, *b});
}

/* The least loaded device of the least loaded host, each for its share. */
static int least_loaded(const machine *m, const double *owned, double added) {
    double host_owned[YK_MAX_DEVICES] = {0};
    double host_share[YK_MAX_DEVICES] = {0};
    for (int d = 0; d < m->device_count; d++) {
        host_owned[m->devices[d].host] += owned[d];
        host_share[m->devices[d].host] += m->devices[d].share;
    }
    int best = 0;
    double least[2] = {INFINITY, INFINITY};
    for (int d = 0; d < m->device_count; d++) {
        int host = m->devices[d].host;
        if (m->devices[d].share > 0) {
            double on_host = (host_owned[host] + added) / host_share[host];
            double on_device = (owned[d] + added) / m->devices[d].share;
            if (on_host < least[0] || (on_host == least[0] && on_device < least[1])) {
                best = d;
                least[0] = on_host;
                least[1] = on_device;
            }
        }
    }
    return best;
}

/* A large tile is divided like a batch, along its outer axis, which keeps each shard dense. */
static bool shard_tile(layout *l, const machine *m, const box *tile, double *owned) {
    int64_t elements = box_elements(tile);
    bool by_shares = m->device_count <= MAX_SHARDS;
    int count =
        by_shares ? m->device_count : (int)MIN(elements / MIN_SPARSE_SHARD_ELEMENTS, MAX_SHARDS);
    if (count < 2 || elements < (int64_t)MIN_SHARD_ELEMENTS * count) {
        return add_shard(l, least_loaded(m, owned, (double)elements), tile, owned);
    }
    int axis = box_outer_axis(tile, -1);
    int64_t unit = elements == tile->extent[axis] ? 4 : 1; /* whole vectors */
    int64_t units = DIVIDE_UP(tile->extent[axis], unit);
    for (int64_t i = 0, first = 0; i < count; i++) {
        int64_t end = by_shares ? machine_first_row(m, (int)i + 1, units) : units * (i + 1) / count;
        box shard = *tile;
        shard.start[axis] += first;
        shard.extent[axis] = MIN(end * unit, tile->extent[axis]) - first;
        first += shard.extent[axis];
        int owner = by_shares ? (int)i : least_loaded(m, owned, (double)box_elements(&shard));
        if (shard.extent[axis] > 0 && !add_shard(l, owner, &shard, owned)) {
            return false;
        }
    }
    return true;
}

bool layout_choose_owners(layout *l, const machine *m, double *owned) {
    l->shards.count = 0;
    for (int i = 0; i < l->blocks.count; i += m->device_count) {
        if (!shard_tile(l, m, &l->blocks.items[i].box, owned)) {
            return false;
        }
    }
    return true;
}

bool layout_on_owners(layout *l, const layout *parameter) {
    *l = (layout){.divided = parameter->divided};
    for (int i = 0; i < parameter->shards.count; i++) {
        block shard = parameter->shards.items[i];
        if (!LIST_TRY_ADD(l->blocks, shard) || !LIST_TRY_ADD(l->shards, shard)) {
            return false;
        }
    }
    return true;
}

bool layout_without_replicas(layout *l, const layout *replicated) {
    bool done = layout_on_owners(l, replicated);
    l->owners_only = true;
    return done;
}

bool layout_with_replicas(layout *l, const layout *on_owners, const machine *m, yk_shape shape,
                          yk_dtype type) {
    bool done = layout_replicated(l, m, shape, type);
    for (int i = 0; done && i < on_owners->shards.count; i++) {
        done = LIST_TRY_ADD(l->shards, on_owners->shards.items[i]);
    }
    return done;
}

bool layout_has_same_blocks(const layout *a, const layout *b) {
    return a->blocks.count == b->blocks.count &&
           memcmp(a->blocks.items, b->blocks.items, (size_t)a->blocks.count * sizeof(block)) == 0;
}

void layout_free(layout *l) {
    free(l->blocks.items);
    free(l->shards.items);
    *l = (layout){0};
}
