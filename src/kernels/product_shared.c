/* Tiles in shared memory, for GPUs: shaders/products/product_shared.kernel. */
#include "base/numbers.h"
#include "kernels/product_kinds.h"

#include <float.h>

/* Sets of shapes. The lean ones fit 128 registers with any operands. The narrow ones waste less on
 * a small result, but spend up to half of their work on loading. */
enum { ROOMY = 1, LEAN = 2, NARROW = 4 };

typedef struct block_shape {
    uint32_t block[2]; /* no side is longer than the workgroup */
    uint32_t tile[2];
    unsigned sets;
} block_shape;

static const block_shape shapes[] = {
    {{128, 128}, {8, 8}, ROOMY}, {{64, 128}, {8, 8}, ROOMY},        {{128, 64}, {8, 4}, LEAN},
    {{64, 128}, {8, 4}, LEAN},   {{64, 64}, {8, 4}, ROOMY | LEAN},  {{32, 128}, {8, 4}, ROOMY},
    {{32, 128}, {4, 4}, LEAN},   {{128, 32}, {8, 4}, ROOMY | LEAN}, {{32, 64}, {8, 4}, ROOMY},
    {{32, 64}, {4, 4}, LEAN},    {{16, 128}, {4, 4}, NARROW},       {{32, 32}, {4, 4}, NARROW},
    {{128, 64}, {8, 8}, ROOMY},
};

static const struct {
    const char *name;
    uint32_t depth; /* of a slice */
    unsigned sets;
} settings[] = {
    {"default", 8, ROOMY},
    {"deep", 16, ROOMY},
    {"lean", 8, LEAN},
    {"narrow", 8, ROOMY | NARROW},
};

const char *product_shared_setting(uint32_t number) {
    return number < COUNT_OF(settings) ? settings[number].name : NULL;
}

static unsigned allowed_sets(const kernel_target *target) {
    unsigned sets = settings[target->settings[KNOB_SHARED]].sets;
    return target->family == FAMILY_INTEL ? LEAN | (sets & NARROW) : sets;
}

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

static product_variant shared_variant(const kernel_target *target, const block_shape *s) {
    return (product_variant){
        .kind = PRODUCT_SHARED,
        .group_size = s->block[0] / s->tile[0] * (s->block[1] / s->tile[1]),
        .tile = {s->tile[0], s->tile[1]},
        .block = {s->block[0], s->block[1], settings[target->settings[KNOB_SHARED]].depth},
    };
}

static bool fits(const kernel_target *target, const product_variant *v) {
    /* For each k of either side: a padded row and a place of each operand. */
    uint32_t floats = 2 * v->block[2] * (v->block[0] + v->block[1] + 2 * (4 + 4));
    return v->group_size <= target->max_group_size &&
           floats * sizeof(float) <= target->shared_bytes;
}

product_variant product_choose_shared(const kernel_target *target, product_size size) {
    product_variant best = {0};
    double best_cost = DBL_MAX;
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        product_variant v = shared_variant(target, &shapes[i]);
        bool allowed = target->only_shape ? i + 1 == target->only_shape
                                          : shapes[i].sets & allowed_sets(target);
        bool usable = allowed && fits(target, &v);
        uint64_t filling = (uint64_t)target->compute_units * 2 * BUSY_INVOCATIONS / v.group_size;
        for (int split = 0; usable && split < 2; split++) {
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
    /* A slice that has fewer vectors than the workgroup has invocations is loaded as scalars. */
    uint32_t least_side = 4 * v->group_size / v->block[2];
    product_add_tile(b, p, v);
    builder_switch(b, "A_VECTORS", p->a.whole_fours && v->block[0] >= least_side);
    builder_switch(b, "B_VECTORS", p->b.whole_fours && v->block[1] >= least_side);
    builder_constant(b, "BLOCK_M", v->block[0]);
    builder_constant(b, "BLOCK_N", v->block[1]);
    builder_constant(b, "BLOCK_K", v->block[2]);
    builder_switch(b, "DEEP", v->block[2] == 16);
    builder_include(b, "product_tile");
}
