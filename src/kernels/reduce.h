/* Reductions over any set of axes. */
#ifndef YOKE_KERNELS_REDUCE_H
#define YOKE_KERNELS_REDUCE_H

#include "kernels/builder.h"
#include "kernels/fused.h"

typedef enum reduce_kind {
    REDUCE_SUM, /* of each result of the source, as a component each */
    REDUCE_MAX,
    REDUCE_LOGSUMEXP, /* two components: the peak, and the sum of exponentials relative to it */
    REDUCE_MOMENTS,   /* three components: the count, the mean, the sum of squared deviations */
} reduce_kind;

#define LOGSUMEXP_COMPONENTS 2
#define MOMENT_COMPONENTS 3

/* How many components depend on each other, and so must be merged together. */
static inline uint32_t reduce_state_components(reduce_kind kind) {
    return kind == REDUCE_MOMENTS     ? MOMENT_COMPONENTS
           : kind == REDUCE_LOGSUMEXP ? LOGSUMEXP_COMPONENTS
                                      : 1;
}

typedef struct reduce_problem {
    reduce_kind kind;
    bool merging; /* the source gives the components of partial results, not elements */
    int rank;
    uint32_t extent[KERNEL_MAX_AXES];
    uint32_t reduced; /* a bit for each axis */
    uint32_t components;
    int component_axis; /* of the output; -1 if there is one component */
} reduce_problem;

/* As matmul_parts. */
uint32_t reduce_parts(const kernel_target *target, const reduce_problem *problem);

/* `source` has the problem's axes. `result` has a part axis, then the output's: the kept axes in
 * their order, the component axis, and any others of extent 1. False for lack of memory. */
bool reduce_launch(const kernel_target *target, const reduce_problem *problem, const fused *source,
                   const fused *result, launch *built);

/* The rest is shared with rows.h. */

uint32_t reduce_outputs(const reduce_problem *problem);
uint32_t reduce_terms(const reduce_problem *problem); /* of each output */

/* Whether the last axis with more than one element is reduced. */
bool reduce_is_inner(const reduce_problem *problem);

/* A power of two, since the lanes combine as a binary tree. */
uint32_t reduce_group_size(const kernel_target *target);

/* For a reduction that is not inner, on a GPU, in one part: defines all that
 * shaders/reductions/reduce_across.kernel needs but what it does with its results. Gives the
 * workgroups. */
uint32_t reduce_add_across(builder *b, const reduce_problem *problem, const fused *source);

/* For generate.h: the output and the term; and the part, the component and the output. */
void reduce_source_coordinates(const reduce_problem *problem, int *coordinate_of);
void reduce_result_coordinates(const reduce_problem *problem, int rank, int *coordinate_of);

/* Appends shaders/reductions/reduce_kinds.kernel. `used` has a bit for each kind. */
void reduce_include_kinds(builder *b, uint32_t used);

#endif
