/* Cooperative matrices, for 16-bit operands: shaders/product_matrix.kernel. */
#include "base/numbers.h"
#include "kernels/matrix.h"
#include "kernels/product_kinds.h"

#include <float.h>

#define MAX_SUMS_PER_INVOCATION 128

/* A workgroup's subgroups, and a subgroup's matrices, along m and n. */
typedef struct arrangement {
    uint32_t subgroups[2];
    uint32_t tile[2];
} arrangement;

/* From the largest down. With 16x16 matrices the third has 64 sums an invocation, which leaves room
 * for several workgroups on a compute unit. The first two load less, but take twice the registers.
 */
static const arrangement arrangements[] = {
    {{2, 4}, {4, 4}}, {{2, 2}, {4, 4}}, {{2, 4}, {4, 2}}, {{2, 4}, {2, 2}}, {{4, 2}, {2, 2}},
    {{2, 2}, {2, 2}}, {{1, 4}, {2, 2}}, {{2, 2}, {1, 1}}, {{1, 1}, {1, 1}},
};

/* A setting is the largest arrangement to use, named after its block's matrices and subgroups. */
static const struct {
    const char *name;
    size_t largest;
} settings[] = {
    {"default", 2}, [MATRIX_OFF] = {"off"}, {"8x16/8", 0}, {"8x8/4", 1}, {"8x8/8", 2}, {"4x8/8", 3},
};

const char *product_matrix_setting(uint32_t row) {
    return row < COUNT_OF(settings) ? settings[row].name : NULL;
}

/* Whichever way the operand lies. */
static uint32_t slice_bytes(uint32_t side, uint32_t depth) {
    return MAX(matrix_tile_bytes(side, depth), matrix_tile_bytes(depth, side));
}

static uint32_t shared_bytes(const product_variant *v) {
    const uint32_t *block = v->block;
    uint32_t slices = 2 * (slice_bytes(block[0], block[2]) + slice_bytes(block[1], block[2]));
    uint32_t band = matrix_tile_bytes(block[0] / v->tile[0], 2 * block[1]);
    uint32_t places = MAX(2 * block[2], block[1]) * MATRIX_CHUNK_BYTES;
    return MAX(slices, band) + places;
}

static product_variant arrange(const kernel_target *target, const arrangement *a) {
    const matrix_unit *unit = &target->matrix;
    product_variant v = {
        .kind = PRODUCT_MATRIX,
        .group_size = a->subgroups[0] * a->subgroups[1] * unit->subgroup_size,
        .tile = {a->tile[0], a->tile[1]},
        .block = {a->subgroups[0] * a->tile[0] * unit->m, a->subgroups[1] * a->tile[1] * unit->n,
                  2 * unit->k},
    };
    if (shared_bytes(&v) > target->shared_bytes) {
        v.block[2] = unit->k;
    }
    return v;
}

static bool fits(const kernel_target *target, const product_variant *v) {
    return v->group_size <= target->max_group_size && shared_bytes(v) <= target->shared_bytes &&
           v->block[0] * v->block[1] <= MAX_SUMS_PER_INVOCATION * v->group_size;
}

/* An estimate of the time, in f32 multiply-adds of one compute unit. Matrices do eight of those at
 * once. A value counts as 8 on its way into shared memory, and as 2 for each subgroup that reads
 * it; finishing a sum counts as 32, merging a part's as 40, and that dispatch as a few
 * microseconds. */
static double cost_of(const kernel_target *target, product_size size, const arrangement *a,
                      const product_variant *v) {
    uint32_t units = MAX(target->compute_units, 1);
    uint64_t rounds = DIVIDE_UP(product_pieces(size, v->block) * v->parts, units);
    double sums = v->block[0] * v->block[1];
    double step = sums / 8 + v->block[0] * (8.0 + 2 * a->subgroups[1]) +
                  v->block[1] * (8.0 + 2 * a->subgroups[0]);
    double merge = 40.0 * v->parts * size.m * size.n * size.batches / units + 4e5;
    uint32_t depth = ROUND_UP(DIVIDE_UP(size.k, v->parts), v->block[2]);
    rounds = MAX(rounds, MATRIX_MAX_SUBGROUPS / (a->subgroups[0] * a->subgroups[1]));
    return (double)rounds * (step * depth + 32 * sums) + (v->parts > 1 ? merge : 0);
}

bool product_choose_matrix(const kernel_target *target, product_size size, product_variant *best) {
    double best_cost = DBL_MAX;
    size_t largest = settings[target->settings[KNOB_MATRIX_PRODUCT]].largest;
    for (size_t i = 0; i < COUNT_OF(arrangements); i++) {
        bool allowed = target->only_shape ? i + 1 == target->only_shape : i >= largest;
        product_variant v = arrange(target, &arrangements[i]);
        uint64_t filling = (uint64_t)target->compute_units * 2 * BUSY_INVOCATIONS / v.group_size;
        for (int split = 0; allowed && split < 2 && fits(target, &v); split++) {
            v.parts =
                product_parts(target, size, product_pieces(size, v.block), split ? filling : 1);
            double cost = cost_of(target, size, &arrangements[i], &v);
            if (cost < best_cost) {
                *best = v;
                best_cost = cost;
            }
        }
    }
    return best_cost < DBL_MAX;
}

static int load_width(const product_operand *operand) {
    return operand->chunks ? MATRIX_CHUNK : operand->vectors ? 4 : 1;
}

void product_add_matrix(builder *b, const product *p, const product_variant *v) {
    product_add_tile(b, p, v);
    builder_switch(b, "A_WIDTH", load_width(&p->a));
    builder_switch(b, "B_WIDTH", load_width(&p->b));
    builder_constant(b, "BLOCK_M", v->block[0]);
    builder_constant(b, "BLOCK_N", v->block[1]);
    builder_constant(b, "BLOCK_K", v->block[2]);
    matrix_add(b);
}
