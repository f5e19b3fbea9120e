/* Max-pooling of x [N, C, H, W]. */
#ifndef YOKE_KERNELS_POOL_H
#define YOKE_KERNELS_POOL_H

#include "kernels/fused.h"
#include "kernels/window.h"

/* The elements of the rectangle that a window covers. One invocation walks it, within any loop
 * limit. */
#define POOL_MAX_SPAN 16384

typedef enum pool_mode {
    POOL_MAXIMA,   /* from x */
    POOL_WINNERS,  /* from x: where in its window each maximum is */
    POOL_GRADIENT, /* dx, from dy and the winners */
} pool_mode;

/* Whether POOL_MAXIMA can store the winners too. */
bool pool_can_store_winners(const kernel_target *target);

/* The operands may have any strides, but dense planes on a target that wide_suits. `result` has a
 * part axis of extent 1, then the four of its tensor. `winners` has only those four, and may be
 * NULL. False for lack of memory. */
bool pool_launch(const kernel_target *target, pool_mode mode, const window *w, const view *operands,
                 const fused *result, const view *winners, launch *built);

#endif
