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
#define FILLING_INVOCATIONS 1024 /* of a GPU's compute unit */

/* Across memory, an invocation takes this many terms at a time. */
#define ACROSS_TERMS 4
/* So few terms in all come from the cache, and are reduced sooner than a second kernel would start.
 */
#define FEW_TERMS (1 << 20)

#define WIDE_MIN_RUN 4 /* a shorter one is faster as scalars */

typedef struct arrangement {
    uint32_t outputs;
    uint32_t length;
    bool inner;
    bool wide;
    bool across; /* shaders/reductions/reduce_across.kernel */
    uint32_t group_size;
    uint32_t lanes;
    uint32_t slots; /* outputs of a workgroup */
    uint32_t blocks;
    uint32_t chunk;
    uint32_t parts;
} arrangement;

static uint32_t count_along(const reduce_problem *problem, uint32_t axes) {
    uint32_t count = 1;
    for (int axis = 0; axis < problem->rank; axis++) {
        count *= axes >> axis & 1 ? problem->extent[axis] : 1;
    }
    return count;
}

uint32_t reduce_outputs(const reduce_problem *problem) {
    return count_along(problem, ~problem->reduced);
}

uint32_t reduce_terms(const reduce_problem *problem) {
    return count_along(problem, problem->reduced);
}

bool reduce_is_inner(const reduce_problem *problem) {
    int axis = problem->rank - 1;
    while (axis >= 0 && problem->extent[axis] == 1) {
        axis--;
    }
    return axis < 0 || problem->reduced >> axis & 1;
}

uint32_t reduce_group_size(const kernel_target *target) {
    uint32_t gpu_group_size = map_group_size(target) == 256 ? 256 : 128;
    return target->style == KERNEL_SHARED ? gpu_group_size : CPU_GROUP_SIZE;
}

void reduce_source_coordinates(const reduce_problem *problem, int *coordinate_of) {
    for (int axis = 0; axis < problem->rank; axis++) {
        coordinate_of[axis] = (int)(problem->reduced >> axis & 1);
    }
}

void reduce_result_coordinates(const reduce_problem *problem, int rank, int *coordinate_of) {
    for (int axis = 0; axis < rank; axis++) {
        coordinate_of[axis] = axis == 0 ? 0 : axis - 1 == problem->component_axis ? 1 : 2;
    }
}

void reduce_include_kinds(builder *b, uint32_t used) {
    builder_constant(b, "SUM", REDUCE_SUM);
    builder_constant(b, "MAXIMUM", REDUCE_MAX);
    builder_constant(b, "LOGSUMEXP", REDUCE_LOGSUMEXP);
    builder_constant(b, "MOMENTS", REDUCE_MOMENTS);
    builder_constant(b, "USED_KINDS", used);
    builder_include(b, "reduce_kinds");
}

static bool merges_states(const reduce_problem *problem) {
    return problem->merging && reduce_state_components(problem->kind) > 1;
}

static uint32_t choose_lanes(const arrangement *a) {
    if (!a->inner) {
        return 1;
    }
    if (a->outputs == 1 || a->length >= 2048) {
        return a->group_size;
    }
    return a->length >= 32 ? MIN(32, a->group_size) : 1;
}

static uint32_t choose_parts(const kernel_target *target, const reduce_problem *problem,
                             const arrangement *a) {
    uint32_t terms = DIVIDE_UP(a->length, a->lanes);
    uint32_t wanted_groups = target->compute_units * (target->style == KERNEL_SHARED ? 8 : 1);
    uint64_t room = target->max_buffer_bytes / (sizeof(float) * a->outputs * problem->components);
    uint32_t to_fill = MIN(wanted_groups / a->blocks, MIN(terms / MIN_TERMS, MAX_PARTS_TO_FILL));
    return MAX(DIVIDE_UP(terms, MAX_TERMS), problem->merging ? 1 : (uint32_t)MIN(to_fill, room));
}

static uint32_t arrange_groups(const kernel_target *target, const reduce_problem *problem,
                               arrangement *a) {
    a->group_size = reduce_group_size(target);
    a->lanes = choose_lanes(a);
    a->slots = a->group_size / a->lanes;
    a->blocks = DIVIDE_UP(a->outputs, a->slots);
    return choose_parts(target, problem, a);
}

/* A run of an inner reduction is summed apart, and so counts as one term. */
static uint32_t arrange_wide(const kernel_target *target, const reduce_problem *problem,
                             arrangement *a) {
    a->group_size = 1;
    a->lanes = a->inner ? WIDE_RUN : 1;
    a->slots = a->inner ? MIN(DIVIDE_UP(WIDE_MIN_WORK, a->length), WIDE_RUN) : WIDE_RUN;
    a->blocks = DIVIDE_UP(a->outputs, a->slots);
    bool small = (uint64_t)a->outputs * a->length < 8 * (uint64_t)WIDE_MIN_WORK;
    return small ? DIVIDE_UP(a->length / a->lanes + 1, MAX_TERMS)
                 : choose_parts(target, problem, a);
}

/* Shares outputs among more lanes until the device is full, since lanes combine more cheaply than
 * parts. Neighbours should read whole lines from memory; from the cache a few bytes will do. */
static void share_across(const kernel_target *target, uint32_t runs, uint32_t length,
                         uint32_t parts, arrangement *a) {
    uint64_t filling = (uint64_t)target->compute_units * FILLING_INVOCATIONS;
    uint32_t least_slots = (uint64_t)a->outputs * a->length <= FEW_TERMS ? 2 : 16;
    a->group_size = reduce_group_size(target);
    for (a->lanes = 1; a->lanes < a->group_size && a->lanes < length; a->lanes *= 2) {
        uint32_t slots = a->group_size / a->lanes;
        bool idle = slots >= 2 * runs;
        bool wanted =
            (uint64_t)runs * a->lanes * parts < filling && 2 * a->lanes * ACROSS_TERMS <= length;
        if (!idle && !(slots > least_slots && (wanted || length / a->lanes > MAX_TERMS))) {
            break;
        }
    }
    a->slots = a->group_size / a->lanes;
    a->blocks = DIVIDE_UP(runs, a->slots);
}

/* The parts are chosen for runs of four outputs, which most tensors allow. */
static uint32_t arrange_across(const kernel_target *target, const reduce_problem *problem,
                               arrangement *a) {
    share_across(target, DIVIDE_UP(a->outputs, 4), a->length, 1, a);
    uint32_t terms = DIVIDE_UP(a->length, a->lanes);
    uint32_t groups = target->compute_units * FILLING_INVOCATIONS / a->group_size;
    uint64_t room = target->max_buffer_bytes / (sizeof(float) * a->outputs * problem->components);
    bool few = (uint64_t)a->outputs * a->length <= FEW_TERMS && terms <= MIN_TERMS;
    uint32_t to_fill = few ? 1 : MIN(groups / a->blocks, terms / (2 * ACROSS_TERMS));
    return MAX(DIVIDE_UP(terms, MAX_TERMS), (uint32_t)MIN(to_fill, room));
}

static arrangement arrange(const kernel_target *target, const reduce_problem *problem) {
    arrangement a = {reduce_outputs(problem), reduce_terms(problem), reduce_is_inner(problem)};
    a.wide = wide_suits(target) && !merges_states(problem) &&
             (a.inner ? a.length >= WIDE_MIN_RUN : problem->kind == REDUCE_SUM);
    a.across = target->style == KERNEL_SHARED && !a.inner;
    uint32_t parts = (a.wide     ? arrange_wide
                      : a.across ? arrange_across
                                 : arrange_groups)(target, problem, &a);
    a.chunk = ROUND_UP(DIVIDE_UP(a.length, parts), 4);
    a.parts = DIVIDE_UP(a.length, a.chunk);
    return a;
}

uint32_t reduce_parts(const kernel_target *target, const reduce_problem *problem) {
    return arrange(target, problem).parts;
}

static void add_problem(builder *b, const reduce_problem *problem, const arrangement *a) {
    builder_constant(b, "KIND", problem->kind);
    builder_switch(b, "MERGING", merges_states(problem));
    builder_switch(b, "COMPONENTS", (int)problem->components);
    builder_switch(b, "INNER", a->inner);
    builder_argument(b, "OUTPUTS", a->outputs);
    builder_argument(b, "LENGTH", a->length);
    builder_argument(b, "CHUNK", a->chunk);
    builder_divisor(b, "BLOCKS", a->blocks);
    reduce_include_kinds(b, 1U << problem->kind);
}

static bool is_large(const arrangement *a) {
    return a->outputs * (uint64_t)a->length >= MAP_MIN_VECTOR_ELEMENTS;
}

/* The coordinates for runs of outputs: the term, then the output. */
static void find_outputs_last(const reduce_problem *problem, int *coordinate_of) {
    reduce_source_coordinates(problem, coordinate_of);
    for (int axis = 0; axis < problem->rank; axis++) {
        coordinate_of[axis] ^= 1;
    }
}

static void add_lanes(builder *b, const arrangement *a, bool vectors) {
    builder_switch(b, "VECTOR", vectors);
    builder_switch(b, "COOPERATE", a->lanes > 1);
    builder_constant(b, "LANES", a->lanes);
}

/* Gives whether an invocation has four outputs, which needs `may_take_fours`. */
static bool add_across(builder *b, const reduce_problem *problem, const fused *source,
                       bool may_take_fours, arrangement *a) {
    int outputs_last[KERNEL_MAX_AXES] = {0};
    find_outputs_last(problem, outputs_last);
    bool fours = may_take_fours && is_large(a) && generate_can_vectorize(source, outputs_last, 2);
    if (!fours) {
        arrangement singles = *a;
        share_across(b->target, a->outputs, a->chunk, a->parts, &singles);
        a->blocks = DIVIDE_UP(a->outputs, a->slots);
        *a = a->chunk <= singles.lanes * MAX_TERMS ? singles : *a;
    }
    add_problem(b, problem, a);
    add_lanes(b, a, fours);
    generate_evaluate(b, source, outputs_last, 2, fours);
    return fours;
}

uint32_t reduce_add_across(builder *b, const reduce_problem *problem, const fused *source) {
    arrangement a = arrange(b->target, problem);
    add_across(b, problem, source, true, &a);
    return a.blocks;
}

bool reduce_launch(const kernel_target *target, const reduce_problem *problem, const fused *source,
                   const fused *result, launch *built) {
    arrangement a = arrange(target, problem);
    int coordinate_of[KERNEL_MAX_AXES] = {0};
    int result_coordinates[KERNEL_MAX_AXES] = {0};
    (a.wide && !a.inner ? find_outputs_last : reduce_source_coordinates)(problem, coordinate_of);
    reduce_result_coordinates(problem, result->rank, result_coordinates);
    builder b;
    (a.wide ? wide_begin : builder_begin)(&b, target);
    if (a.across) {
        bool fours = add_across(&b, problem, source,
                                generate_can_vectorize(result, result_coordinates, 3), &a);
        generate_finish(&b, result, result_coordinates, 3, fours);
    } else if (a.wide) {
        add_problem(&b, problem, &a);
        builder_argument(&b, "SLOTS", a.slots);
        builder_include(&b, "reduce_runs");
        wide_evaluate(&b, "evaluate_run", source, coordinate_of, 2);
        wide_finish(&b, "finish_run", result, result_coordinates, 3);
    } else {
        bool vectors = a.inner && !merges_states(problem) && is_large(&a) &&
                       generate_can_vectorize(source, coordinate_of, 2);
        add_problem(&b, problem, &a);
        add_lanes(&b, &a, vectors);
        generate_evaluate(&b, source, coordinate_of, 2, vectors);
        generate_finish(&b, result, result_coordinates, 3, false);
    }
    const char *shader = a.wide ? "reduce_wide" : a.across ? "reduce_across" : "reduce";
    return builder_end(&b, shader, a.group_size, a.blocks * a.parts, built);
}
