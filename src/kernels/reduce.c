#include "kernels/reduce.h"

#include "base/numbers.h"
#include "kernels/generate.h"
#include "kernels/map.h"
#include "kernels/wide.h"

/* Terms of one invocation: few enough for f32 sums to stay accurate, and for any loop limit. */
#define MAX_TERMS 4096
#define MIN_TERMS 32 /* below this a further part costs more than it gains */
#define MAX_PARTS_TO_FILL 256
#define CPU_GROUP_SIZE 8

#define WIDE_MAX_SLOTS 512  /* RUN, in shaders/wide.kernel */
#define WIDE_MIN_RUN 4      /* a shorter one is faster as scalars */
#define WIDE_MIN_WORK 16384 /* terms that repay a work-item */

typedef struct arrangement {
    uint32_t kept;
    uint32_t length;
    bool inner;
    bool wide;
    uint32_t group_size;
    uint32_t lanes;
    uint32_t slots; /* outputs of a workgroup */
    uint32_t blocks;
    uint32_t chunk;
    uint32_t parts;
} arrangement;

static bool merges_moments(const reduce_problem *problem) {
    return problem->merging && problem->kind == REDUCE_MOMENTS;
}

static uint32_t choose_lanes(const kernel_target *target, const arrangement *a) {
    if (!a->inner) {
        return target->style == KERNEL_SHARED ? a->group_size / 32 : 1;
    }
    if (a->kept == 1 || a->length >= 2048) {
        return a->group_size;
    }
    return a->length >= 32 ? MIN(32, a->group_size) : 1;
}

static uint32_t choose_parts(const kernel_target *target, const reduce_problem *problem,
                             const arrangement *a) {
    uint32_t terms = DIVIDE_UP(a->length, a->lanes);
    uint32_t wanted_groups = target->compute_units * (target->style == KERNEL_SHARED ? 8 : 1);
    uint64_t room = target->max_buffer_bytes / (sizeof(float) * a->kept * problem->components);
    uint32_t to_fill = MIN(wanted_groups / a->blocks, MIN(terms / MIN_TERMS, MAX_PARTS_TO_FILL));
    return MAX(DIVIDE_UP(terms, MAX_TERMS), problem->merging ? 1 : (uint32_t)MIN(to_fill, room));
}

static uint32_t arrange_groups(const kernel_target *target, const reduce_problem *problem,
                               arrangement *a) {
    /* The lanes combine as a binary tree, so the size is a power of two. */
    uint32_t gpu_group_size = map_group_size(target) == 256 ? 256 : 128;
    a->group_size = target->style == KERNEL_SHARED ? gpu_group_size : CPU_GROUP_SIZE;
    a->lanes = choose_lanes(target, a);
    a->slots = a->group_size / a->lanes;
    a->blocks = DIVIDE_UP(a->kept, a->slots);
    return choose_parts(target, problem, a);
}

/* A run of an inner reduction is summed apart, and so counts as one term. */
static uint32_t arrange_wide(const kernel_target *target, const reduce_problem *problem,
                             arrangement *a) {
    a->group_size = 1;
    a->lanes = a->inner ? WIDE_MAX_SLOTS : 1;
    a->slots = a->inner ? MIN(DIVIDE_UP(WIDE_MIN_WORK, a->length), WIDE_MAX_SLOTS) : WIDE_MAX_SLOTS;
    a->blocks = DIVIDE_UP(a->kept, a->slots);
    bool small = (uint64_t)a->kept * a->length < 8 * (uint64_t)WIDE_MIN_WORK;
    return small ? DIVIDE_UP(a->length / a->lanes + 1, MAX_TERMS)
                 : choose_parts(target, problem, a);
}

static arrangement arrange(const kernel_target *target, const reduce_problem *problem) {
    arrangement a = {.kept = 1, .length = 1, .inner = true};
    for (int axis = 0; axis < problem->rank; axis++) {
        bool reduced = problem->reduced >> axis & 1;
        *(reduced ? &a.length : &a.kept) *= problem->extent[axis];
        a.inner = problem->extent[axis] > 1 ? reduced : a.inner;
    }
    a.wide = wide_suits(target) && !merges_moments(problem) &&
             (a.inner ? a.length >= WIDE_MIN_RUN : problem->kind == REDUCE_SUM);
    uint32_t parts = (a.wide ? arrange_wide : arrange_groups)(target, problem, &a);
    a.chunk = ROUND_UP(DIVIDE_UP(a.length, parts), 4);
    a.parts = DIVIDE_UP(a.length, a.chunk);
    return a;
}

uint32_t reduce_parts(const kernel_target *target, const reduce_problem *problem) {
    return arrange(target, problem).parts;
}

static void add_problem(builder *b, const reduce_problem *problem, const arrangement *a) {
    builder_switch(b, "SUM", REDUCE_SUM);
    builder_switch(b, "MAXIMUM", REDUCE_MAX);
    builder_switch(b, "LOGSUMEXP", REDUCE_LOGSUMEXP);
    builder_switch(b, "MOMENTS", REDUCE_MOMENTS);
    builder_switch(b, "KIND", (int)problem->kind);
    builder_switch(b, "MERGING", merges_moments(problem));
    builder_switch(b, "COMPONENTS", (int)problem->components);
    builder_switch(b, "INNER", a->inner);
    builder_argument(b, "KEPT", a->kept);
    builder_argument(b, "LENGTH", a->length);
    builder_argument(b, "CHUNK", a->chunk);
    builder_divisor(b, "BLOCKS", a->blocks);
    builder_include(b, "reduce_kinds");
}

bool reduce_launch(const kernel_target *target, const reduce_problem *problem, const fused *source,
                   const fused *result, launch *built) {
    arrangement a = arrange(target, problem);
    int source_coordinates[KERNEL_MAX_AXES] = {0};
    int result_coordinates[KERNEL_MAX_AXES] = {0};
    for (int axis = 0; axis < problem->rank; axis++) {
        source_coordinates[axis] = (int)(problem->reduced >> axis & 1) ^ (a.wide && !a.inner);
    }
    for (int axis = 1; axis < result->rank; axis++) {
        result_coordinates[axis] = axis - 1 == problem->component_axis ? 1 : 2;
    }
    builder b;
    (a.wide ? wide_begin : builder_begin)(&b, target);
    add_problem(&b, problem, &a);
    if (a.wide) {
        builder_argument(&b, "SLOTS", a.slots);
        builder_constant(&b, "SOURCES", (uint32_t)source->expression.result_count);
        builder_include(&b, "reduce_runs");
        wide_evaluate(&b, "evaluate_run", source, source_coordinates, 2);
        wide_finish(&b, "finish_run", result, result_coordinates, 3);
    } else {
        bool vectors = a.inner && a.kept * (uint64_t)a.length >= MAP_MIN_VECTOR_ELEMENTS &&
                       generate_can_vectorize(source, source_coordinates, 2);
        builder_switch(&b, "VECTOR", vectors);
        builder_switch(&b, "COOPERATE", a.lanes > 1);
        builder_constant(&b, "LANES", a.lanes);
        generate_evaluate(&b, source, source_coordinates, 2, vectors);
        generate_finish(&b, result, result_coordinates, 3, false);
    }
    return builder_end(&b, a.wide ? "reduce_wide" : "reduce", a.group_size, a.blocks * a.parts,
                       built);
}
