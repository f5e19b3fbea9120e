/* One kernel for many small and independent pieces of work. */
#ifndef YOKE_KERNELS_BUNDLE_H
#define YOKE_KERNELS_BUNDLE_H

#include "kernels/reduce.h"

#define BUNDLE_MAX_MEMBERS 24

/* The arguments of map_launch; or of reduce_launch, for a sum of all the source's elements. */
typedef struct bundle_member {
    const fused *source; /* NULL for element-wise work */
    const fused *work;
} bundle_member;

/* Whether the target gains from bundles, and this work could be a member. `problem` is NULL for
 * element-wise work, and `elements` counts that work's or the source's. */
bool bundle_suits(const kernel_target *target, const reduce_problem *problem, uint64_t elements);

/* The members are all sums or all element-wise, and bind no more than kernel_max_bindings
 * together. False for lack of memory. */
bool bundle_launch(const kernel_target *target, const bundle_member *members, int count,
                   launch *built);

#endif
