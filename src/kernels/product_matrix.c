/* Cooperative matrices, for 16-bit operands: shaders/products/product_matrix.kernel. */
#include "base/numbers.h"
#include "base/shape.h"
#include "kernels/matrix.h"
#include "kernels/product_kinds.h"
#include "kernels/reduce.h"

#include <float.h>

/* More sums than this leave room for only half as many invocations on a compute unit. */
#define LEAN_SUMS 64

/* Fewer subgroups than this leave some of a compute unit's arithmetic idle. */
#define BUSY_SUBGROUPS 4

/* In the unit of cost_of. Each slice takes a subgroup about 16 instructions beside those for its
 * values. BUSY_SUBGROUPS that are alone on their compute unit also wait about 1,000 cycles in each
 * slice, for their loads and their barrier. */
#define SLICE_OVERHEAD 256.0
#define SLICE_WAIT 32768.0

/* A workgroup's subgroups, and a subgroup's matrices, along m and n; a slice's matrices along k. */
typedef struct arrangement {
    uint32_t subgroups[2];
    uint32_t tile[2];
    uint32_t depth;
} arrangement;

/* From the largest down. With 16x16 matrices the first four have 128 sums an invocation. They load
 * the least, but nothing else runs while their workgroups start and finish. Small blocks have
 * little work in a slice, so some also come with slices of twice the depth. */
static const arrangement arrangements[] = {
    {{2, 4}, {4, 4}, 2}, {{2, 2}, {4, 4}, 2}, {{4, 1}, {4, 4}, 2}, {{1, 4}, {4, 4}, 2},
    {{2, 4}, {4, 2}, 2}, {{4, 1}, {2, 4}, 2}, {{2, 2}, {2, 4}, 2}, {{2, 4}, {2, 2}, 2},
    {{4, 2}, {2, 2}, 4}, {{2, 2}, {2, 2}, 2}, {{2, 2}, {2, 2}, 4}, {{4, 1}, {2, 2}, 2},
    {{1, 4}, {2, 2}, 2}, {{4, 1}, {2, 1}, 2}, {{2, 2}, {1, 1}, 2}, {{2, 2}, {1, 1}, 4},
    {{1, 1}, {1, 1}, 2},
};

/* A setting is the largest arrangement to use, named after its block's matrices and subgroups. */
static const struct {
    const char *name;
    size_t largest;
} settings[] = {
    {"default", 1}, [MATRIX_OFF] = {"off"}, {"8x16/8", 0}, {"8x8/4", 1}, {"8x8/8", 4}, {"4x8/8", 5},
};

const char *product_matrix_setting(uint32_t number) {
    return number < COUNT_OF(settings) ? settings[number].name : NULL;
}

/* Whichever way the operand lies. */
static uint32_t slice_bytes(uint32_t side, uint32_t depth) {
    return MAX(matrix_tile_bytes(side, depth), matrix_tile_bytes(depth, side));
}

static uint32_t table_bytes(const product_variant *v) {
    return 2 * v->block[2] * MATRIX_CHUNK_BYTES;
}

static uint32_t shared_bytes(const matrix_unit *unit, const product_variant *v) {
    const uint32_t *block = v->block;
    uint32_t slice = slice_bytes(block[0], block[2]) + slice_bytes(block[1], block[2]);
    uint32_t patch = matrix_tile_bytes(unit->m, 2 * v->tile[1] * unit->n);
    return MAX(v->stages * slice, v->group_size / unit->subgroup_size * patch) + table_bytes(v);
}

static product_variant arrange(const kernel_target *target, const arrangement *a) {
    const matrix_unit *unit = &target->matrix;
    product_variant v = {
        .kind = PRODUCT_MATRIX,
        .group_size = a->subgroups[0] * a->subgroups[1] * unit->subgroup_size,
        .tile = {a->tile[0], a->tile[1]},
        .block = {a->subgroups[0] * a->tile[0] * unit->m, a->subgroups[1] * a->tile[1] * unit->n,
                  a->depth * unit->k},
        .stages = 2,
    };
    if (shared_bytes(unit, &v) > target->shared_bytes) {
        v.stages = 1;
    }
    if (shared_bytes(unit, &v) > target->shared_bytes) {
        v.block[2] = unit->k;
    }
    return v;
}

static uint32_t sums_of_invocation(const product_variant *v) {
    return v->block[0] * v->block[1] / v->group_size;
}

/* The invocations must be enough to load a line of a slice at once. */
static bool fits(const kernel_target *target, const product_variant *v) {
    uint32_t longest_line = MAX(MAX(v->block[0], v->block[1]), v->block[2]);
    return v->group_size <= target->max_group_size &&
           shared_bytes(&target->matrix, v) <= target->shared_bytes &&
           longest_line <= MATRIX_CHUNK * v->group_size &&
           sums_of_invocation(v) <= (target->family == FAMILY_INTEL ? LEAN_SUMS : 2 * LEAN_SUMS);
}

/* An estimate of the time, in f32 multiply-adds of one compute unit. Matrices do eight of those at
 * once. A value counts as 8 on its way into shared memory, and as 2 for each subgroup that reads
 * it. Finishing a sum counts as 32, or as 48 where few other workgroups hide it. Merging a part's
 * sum counts as 40, and that dispatch as a few microseconds. While one workgroup waits, the others
 * on its compute unit can work, so the waits count only where there are too few others. */
static double cost_of(const kernel_target *target, product_size size, const arrangement *a,
                      const product_variant *v) {
    uint32_t units = MAX(target->compute_units, 1);
    uint64_t rounds = DIVIDE_UP(product_pieces(size, v->block) * v->parts, units);
    double sums = v->block[0] * v->block[1];
    double step = sums / 8 + v->block[0] * (8.0 + 2 * a->subgroups[1]) +
                  v->block[1] * (8.0 + 2 * a->subgroups[0]);
    double finish = (sums_of_invocation(v) > LEAN_SUMS ? 48 : 32) * sums;
    double merge = 40.0 * v->parts * size.m * size.n * size.batches / units + 4e5;
    uint32_t depth = ROUND_UP(DIVIDE_UP(size.k, v->parts), v->block[2]);
    uint32_t slices = depth / v->block[2];
    uint32_t subgroups = a->subgroups[0] * a->subgroups[1];
    double work = step * depth + SLICE_OVERHEAD * subgroups * slices + finish;
    double waits = SLICE_WAIT * slices * BUSY_SUBGROUPS / MAX(subgroups, BUSY_SUBGROUPS);
    rounds = MAX(rounds, BUSY_SUBGROUPS / subgroups);
    return MAX((double)rounds * work, work + waits) + (v->parts > 1 ? merge : 0);
}

/* Parts are tried that fill the device once and twice. */
static void try_arrangement(const kernel_target *target, product_size size, const arrangement *a,
                            product_variant *best, double *best_cost) {
    product_variant v = arrange(target, a);
    uint64_t filling = (uint64_t)target->compute_units * BUSY_INVOCATIONS / v.group_size;
    for (uint64_t times = 0; times <= 2 && fits(target, &v); times++) {
        v.parts = product_parts(target, size, product_pieces(size, v.block), times * filling);
        double cost = cost_of(target, size, a, &v);
        if (cost < *best_cost) {
            *best = v;
            *best_cost = cost;
        }
    }
}

bool product_choose_matrix(const kernel_target *target, product_size size, product_variant *best) {
    double best_cost = DBL_MAX;
    size_t largest = settings[target->settings[KNOB_MATRIX_PRODUCT]].largest;
    for (size_t i = 0; i < COUNT_OF(arrangements); i++) {
        if (target->only_shape ? i + 1 == target->only_shape : i >= largest) {
            try_arrangement(target, size, &arrangements[i], best, &best_cost);
        }
    }
    return best_cost < DBL_MAX;
}

static void add_operand(builder *b, const char *name, const product *p, const product_operand *o) {
    gpu_family family = b->target->family;
    bool turns = family == FAMILY_AMD || family == FAMILY_INTEL;
    yk_dtype type = o->view->type;
    bool in_blocks = type == DTYPE_NF4;
    uint32_t run = in_blocks && o->run < MATRIX_CHUNK ? 1 : o->run;
    bool ragged = o->along_depth && run > 1 && (p->depth_gaps || p->depth_unit % run != 0);
    builder_constant(b, phrase_format("%s_WIDTH", name).text, run);
    builder_switch(b, phrase_format("%s_OTHER_HALF", name).text,
                   !in_blocks && type != b->target->matrix.type);
    builder_switch(b, phrase_format("%s_NF4", name).text, in_blocks);
    builder_switch(b, phrase_format("%s_TURNED", name).text, turns && !o->along_depth);
    builder_switch(b, phrase_format("%s_RAGGED", name).text, ragged);
}

/* The reduction must keep the columns and nothing else, and each invocation must stay with one run
 * of them. */
static bool can_reduce_columns(const kernel_target *target, const product *p,
                               const product_variant *v) {
    const fused *work = p->result;
    bool suits = p->reduces_columns && p->size.batches == 1 && v->parts == 1 &&
                 product_finish_lanes(p, v) == 8;
    for (int axis = 0; axis < work->rank; axis++) {
        bool of_columns = p->coordinate_of[axis] == p->coordinates - 1;
        suits &= work->extent[axis] == 1 || (work->columns->reduced >> axis & 1) != of_columns;
    }
    uint32_t state_bytes = v->group_size * (MATRIX_CHUNK + 1) * MATRIX_CHUNK_BYTES;
    return suits && v->tile[1] * target->matrix.n <= MATRIX_CHUNK * target->matrix.subgroup_size &&
           state_bytes + table_bytes(v) <= target->shared_bytes;
}

static void add_column_reduction(builder *b, const product *p, const product_variant *v) {
    const column_reduction *columns = p->result->columns;
    bool reduces = columns && can_reduce_columns(b->target, p, v);
    builder_switch(b, "REDUCES_COLUMNS", reduces);
    if (reduces) {
        reduce_kind kind = columns->moments ? REDUCE_MOMENTS : REDUCE_SUM;
        uint32_t sums = (uint32_t)p->result->expression.result_count - 1;
        builder_constant(b, "KIND", kind);
        builder_constant(b, "COMPONENTS", columns->moments ? MOMENT_COMPONENTS : sums);
        text_add(&b->defines, "#define BUFFER_totals %s\n",
                 builder_bind(b, columns->storage, true).text);
        reduce_include_kinds(b, 1U << kind);
        builder_include(b, "product_columns");
        b->launch.column_parts = DIVIDE_UP(p->size.m, v->block[0]);
    }
}

void product_add_matrix(builder *b, const product *p, const product_variant *v) {
    product_add_tile(b, p, v);
    add_operand(b, "A", p, &p->a);
    add_operand(b, "B", p, &p->b);
    builder_constant(b, "BLOCK_M", v->block[0]);
    builder_constant(b, "BLOCK_N", v->block[1]);
    builder_constant(b, "BLOCK_K", v->block[2]);
    builder_constant(b, "STAGES", v->stages);
    builder_switch(b, "WHOLE_SLICES", p->depth_unit % v->block[2] == 0);
    matrix_add(b);
    add_column_reduction(b, p, v);
}
