/* One kernel for a reduction and the work that follows it row by row, as in a norm or a softmax, so
 * that memory is read once. A row is the terms of one output of that reduction. */
#ifndef YOKE_KERNELS_ROWS_H
#define YOKE_KERNELS_ROWS_H

#include "kernels/reduce.h"

#define ROWS_MAX_STAGES 6

/* What would be a kernel of its own: the arguments of reduce_launch, in one part, or map_launch. */
typedef struct row_stage {
    const reduce_problem *problem; /* NULL for element-wise work */
    const fused *source;
    const fused *work; /* which stores */
} row_stage;

/* Whether the target has such a kernel for this reduction's rows. */
bool rows_can_begin(const kernel_target *target, const reduce_problem *problem);

/* The first stage is a reduction that rows_can_begin accepts. False if a stage needs other rows
 * than its own, or the kernel would have too many bindings or arguments; or for lack of memory. */
bool rows_launch(const kernel_target *target, const row_stage *stages, int count, launch *built);

#endif
