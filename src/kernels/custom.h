/* The kernel of a user's op. */
#ifndef YOKE_KERNELS_CUSTOM_H
#define YOKE_KERNELS_CUSTOM_H

#include "kernels/fused.h"

#include <yoke/custom.h>

#define CUSTOM_WHOLE (-1)

typedef struct custom_input {
    yk_shape shape; /* of the whole tensor */
    /* The result's axis that each axis is cut with, or CUSTOM_WHOLE. */
    int follows[YK_MAX_RANK];
} custom_input;

typedef struct custom_problem {
    const char *body; /* from custom_translate */
    int input_count;
    custom_input inputs[YK_MAX_CUSTOM_INPUTS];
    yk_shape shape;              /* of the whole result */
    uint32_t start[YK_MAX_RANK]; /* of this piece within it */
} custom_problem;

/* `result` has a part axis, then the piece's. False for lack of memory. */
bool custom_launch(const kernel_target *target, const custom_problem *problem, const view *operands,
                   const fused *result, launch *built);

#endif
