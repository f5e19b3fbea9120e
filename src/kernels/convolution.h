/* Two-dimensional convolution of x [N, C, H, W] with w [O, C, KH, KW] into y [N, O, H', W']. */
#ifndef YOKE_KERNELS_CONVOLUTION_H
#define YOKE_KERNELS_CONVOLUTION_H

#include "kernels/fused.h"
#include "kernels/window.h"

typedef enum convolution_direction {
    CONVOLUTION_FORWARD,         /* x and w give y */
    CONVOLUTION_INPUT_GRADIENT,  /* dy and w give dx */
    CONVOLUTION_WEIGHT_GRADIENT, /* x and dy give dw */
} convolution_direction;

typedef struct convolution_problem {
    convolution_direction direction;
    uint32_t batch;        /* N */
    uint32_t in_channels;  /* C */
    uint32_t out_channels; /* O */
    window window;
    /* If not 0, the tensors have an axis of G groups, and C and O count the channels of one:
     * x [N, G, C, H, W], w [G, O, C, KH, KW] and y [N, G, O, H', W']. */
    uint32_t groups;
} convolution_problem;

/* Multiply-adds, those with padding included. */
double convolution_work(const convolution_problem *problem);

/* As matmul_parts. */
uint32_t convolution_parts(const kernel_target *target, const convolution_problem *problem);

/* The last two axes of each view are dense, and the others may have any strides. `result` has a
 * part axis, with the extent that convolution_parts gave, then those of its tensor. False for
 * lack of memory. */
bool convolution_launch(const kernel_target *target, const convolution_problem *problem,
                        const view *first, const view *second, const fused *result, launch *built);

#endif
