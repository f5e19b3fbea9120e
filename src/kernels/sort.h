/* The passes of a stable merge sort, which order the positions of i32 keys along each line. */
#ifndef YOKE_KERNELS_SORT_H
#define YOKE_KERNELS_SORT_H

#include "kernels/fused.h"

/* The first pass sorts sections of this length. */
#define SORT_FIRST_WIDTH 16

typedef struct sort_problem {
    uint32_t outer;
    uint32_t length;
    uint32_t inner;
    /* The length of the sorted sections that this pass merges in pairs. It is SORT_FIRST_WIDTH
     * times a power of two, or 0 for the first pass. */
    uint32_t width;
} sort_problem;

/* `order` is the result of the pass before, and the first pass ignores it. `result` has a part
 * axis, then its tensor's. False for lack of memory. */
bool sort_launch(const kernel_target *target, const sort_problem *problem, const view *keys,
                 const view *order, const fused *result, launch *built);

#endif
