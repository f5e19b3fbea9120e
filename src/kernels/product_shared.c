/* Tiles in shared memory, for GPUs: shaders/product_shared.kernel. */
#include "base/numbers.h"
#include "kernels/product_kinds.h"

/* An estimate of the time, in multiply-adds of one compute unit. A value that passes through shared
 * memory counts as 24, starting and storing a sum as 32, merging a part's sum as 40, and the
 * dispatch that merges as a few microseconds. */
static double shared_cost(const kernel_target *target, product_size size,
                          const product_variant *v) {
    uint32_t units = MAX(target->compute_units, 1);
    uint64_t rounds = DIVIDE_UP(product_pieces(size, v->block) * v->parts, units);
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

product_variant product_choose_shared(const kernel_target *target, product_size size) {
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
            v.parts =
                product_parts(target, size, product_pieces(size, v.block), split ? filling : 1);
            double cost = shared_cost(target, size, &v);
            if (cost < best_cost) {
                best = v;
                best_cost = cost;
            }
        }
    }
    return best;
}

void product_add_shared(builder *b, const product *p, const product_variant *v) {
    /* Scalar loads each keep a place in registers. With whole slices of them, the largest tile
     * would need more than 128 registers, which halves the occupancy of many GPUs. */
    bool crowded = !p->b.vectors && v->tile[0] * v->tile[1] >= 64;
    uint32_t depth = crowded ? 8 : v->block[2];
    /* A slice that has fewer vectors than the workgroup has invocations is loaded as scalars. */
    uint32_t least_side = 4 * v->group_size / depth;
    product_add_tile(b, p, v);
    builder_switch(b, "A_VECTORS", p->a.vectors && v->block[0] >= least_side);
    builder_switch(b, "B_VECTORS", p->b.vectors && v->block[1] >= least_side);
    builder_constant(b, "BLOCK_M", v->block[0]);
    builder_constant(b, "BLOCK_N", v->block[1]);
    builder_constant(b, "BLOCK_K", depth);
    builder_include(b, "product_tile");
}
