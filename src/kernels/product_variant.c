#include "kernels/product_variant.h"

#include "base/numbers.h"
#include "kernels/map.h"

/* A shorter part would spend too much of its time on storing its sums. */
#define MIN_PART_DEPTH 128

/* Tiles would be mostly waste in a batch of products with this few rows. */
#define MAX_THIN_ROWS 4
#define THIN_LANES 32

static uint64_t count_pieces(product_size size, const uint32_t *piece) {
    return (uint64_t)DIVIDE_UP(size.m, piece[0]) * DIVIDE_UP(size.n, piece[1]) * size.batches;
}

/* The parts that bring `pieces` up to `wanted`, as far as the sum's length and the buffers allow.
 * No variant makes more than a trip for each k; the other half of the limit is left to the rest. */
static uint32_t count_parts(const kernel_target *target, product_size size, uint64_t pieces,
                            uint64_t wanted) {
    uint64_t fitting = target->max_buffer_bytes / sizeof(float) / size.m / size.n / size.batches;
    uint64_t useful = MIN(wanted / pieces, MIN(size.k / MIN_PART_DEPTH, fitting));
    uint32_t needed = DIVIDE_UP(size.k, target->max_loop_trips / 2);
    return (uint32_t)MAX(useful, needed);
}

static product_variant choose_plain(const kernel_target *target, product_size size) {
    return (product_variant){PRODUCT_PLAIN, map_group_size(target), .tile = {1, 1}, .lanes = 1,
                             .parts = count_parts(target, size, 1, 1)};
}

/* Invocations that keep a GPU's compute unit busy, and twice that to hide latency as well. */
#define BUSY_INVOCATIONS 256

/* A long sum with few results, as in a depthwise weight gradient, runs along memory: on a GPU
 * neighbours share it, so that they load neighbouring elements. */
static product_variant choose_thin(const kernel_target *target, product_size size) {
    bool shares = target->style == KERNEL_SHARED && size.k >= 8 * THIN_LANES && size.k > size.n;
    product_variant v = {PRODUCT_PLAIN, map_group_size(target) / THIN_LANES * THIN_LANES,
                         .tile = {size.m, 1}, .lanes = shares ? THIN_LANES : 1};
    v.parts = count_parts(target, size, count_pieces(size, v.tile) * v.lanes,
                          (uint64_t)target->compute_units * 4 * BUSY_INVOCATIONS);
    return v;
}

/* An estimate of the time, in multiply-adds of one compute unit. A value that passes through shared
 * memory counts as 24, starting and storing a sum as 32, merging a part's sum as 40, and the
 * dispatch that merges as a few microseconds. */
static double shared_cost(const kernel_target *target, product_size size,
                          const product_variant *v) {
    uint32_t units = MAX(target->compute_units, 1);
    uint64_t rounds = DIVIDE_UP(count_pieces(size, v->block) * v->parts, units);
    double step = v->block[0] * v->block[1] + 24 * (v->block[0] + v->block[1]);
    double merge = 40.0 * v->parts * size.m * size.n * size.batches / units + 4e5;
    uint32_t depth = DIVIDE_UP(size.k, v->parts);
    rounds = MAX(rounds, BUSY_INVOCATIONS / v->group_size);
    return (double)rounds * step * (depth + 32) + (v->parts > 1 ? merge : 0);
}

static product_variant shared_variant(const kernel_target *target, const uint32_t *shape) {
    /* For each k: a padded row of each operand, and a place. */
    uint32_t slice_bytes = (shape[0] + 4 + shape[1] + 4 + 4) * 16 * (uint32_t)sizeof(float);
    return (product_variant){
        .kind = PRODUCT_SHARED,
        .group_size = shape[0] / shape[2] * (shape[1] / shape[3]),
        .tile = {shape[2], shape[3]},
        .block = {shape[0], shape[1], slice_bytes <= target->shared_bytes ? 16 : 8},
    };
}

static product_variant choose_shared(const kernel_target *target, product_size size) {
    /* A block, then a tile. No side of a block is longer than its workgroup. */
    static const uint32_t shapes[][4] = {
        {128, 128, 8, 8}, {64, 128, 8, 8}, {64, 64, 8, 4}, {32, 128, 4, 8},
        {128, 32, 8, 4},  {16, 128, 4, 4}, {32, 32, 4, 4},
    };
    product_variant best = {0};
    double best_cost = DBL_MAX;
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        product_variant v = shared_variant(target, shapes[i]);
        uint64_t filling = (uint64_t)target->compute_units * 2 * BUSY_INVOCATIONS / v.group_size;
        for (int split = 0; split < 2 && v.group_size <= target->max_group_size; split++) {
            v.parts = count_parts(target, size, count_pieces(size, v.block), split ? filling : 1);
            double cost = shared_cost(target, size, &v);
            if (cost < best_cost) {
                best = v;
                best_cost = cost;
            }
        }
    }
    return best;
}

static product_variant choose_register(const kernel_target *target, product_size size) {
    product_variant v = {PRODUCT_REGISTER, MAX(target->subgroup_size, 8), .tile = {16, 16}};
    v.parts = count_parts(target, size, count_pieces(size, v.tile),
                          (uint64_t)target->compute_units * v.group_size * 8);
    return v;
}

static uint64_t packed_bytes(const product_variant *v) {
    uint64_t side = v->max_block;
    return ((side + v->tile[1]) * v->block[2] + side * (side + 16)) * sizeof(float);
}

/* Cuts `extent` into equal blocks of at most `limit`, a multiple of 32. */
static uint32_t even_block(uint32_t extent, uint32_t limit) {
    uint32_t blocks = DIVIDE_UP(extent, limit);
    return ROUND_UP(DIVIDE_UP(extent, blocks), 32);
}

static product_variant choose_packed(const kernel_target *target, product_size size) {
    /* The tile takes half of the registers: AVX-512 has 32 of 16 floats, and AVX2 16 of 8. */
    bool wide = target->vector_width >= 16;
    product_variant v = {PRODUCT_PACKED, 1, .tile = {wide ? 8 : 4, wide ? 32 : 16}, .block[2] = 256,
                         .max_block = 256};
    while (packed_bytes(&v) > target->shared_bytes) {
        v.max_block /= 2;
        v.block[2] = MIN(v.block[2], v.max_block);
    }
    v.block[0] = even_block(size.m, v.max_block);
    v.block[1] = even_block(size.n, v.max_block);
    while (count_pieces(size, v.block) < target->compute_units &&
           MAX(v.block[0], v.block[1]) > 64) {
        int axis = v.block[0] > v.block[1] ? 0 : 1;
        v.block[axis] = ROUND_UP(v.block[axis] / 2, 32);
    }
    v.parts = count_parts(target, size, count_pieces(size, v.block), target->compute_units);
    return v;
}

product_variant product_choose(const kernel_target *target, product_size size) {
    if (target->style != KERNEL_PLAIN && size.batches > 1 && size.m <= MAX_THIN_ROWS) {
        return choose_thin(target, size);
    }
    switch (target->style) {
    case KERNEL_SHARED:
        return choose_shared(target, size);
    case KERNEL_REGISTER:
        return target->language == KERNEL_OPENCL ? choose_packed(target, size)
                                                 : choose_register(target, size);
    default:
        return choose_plain(target, size);
    }
}

uint32_t product_group_count(const product_variant *variant, product_size size) {
    if (variant->kind == PRODUCT_SHARED || variant->kind == PRODUCT_PACKED) {
        return (uint32_t)(count_pieces(size, variant->block) * variant->parts);
    }
    uint64_t invocations =
        count_pieces(size, variant->tile) * variant->parts * MAX(variant->lanes, 1);
    return (uint32_t)DIVIDE_UP(invocations, variant->group_size);
}
