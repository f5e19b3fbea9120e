/* Running sums along short lines. */
#ifndef YOKE_KERNELS_SCAN_H
#define YOKE_KERNELS_SCAN_H

#include "kernels/fused.h"

/* One invocation walks a whole line, so longer lines are cut into blocks first. */
#define SCAN_MAX_LENGTH 128

typedef struct scan_problem {
    uint32_t outer;
    uint32_t length;
    uint32_t inner;
    bool backward; /* each sum runs to the line's end, instead of from its start */
} scan_problem;

/* The sums are i32 if the values are, and otherwise f32. `result` has a part axis, then its
 * tensor's. False for lack of memory. */
bool scan_launch(const kernel_target *target, const scan_problem *problem, const view *values,
                 const fused *result, launch *built);

#endif
