/* Two-dimensional convolution of x [N, C, H, W] with w [O, C, KH, KW] into y [N, O, H', W']. */
#ifndef YOKE_KERNELS_CONVOLUTION_H
#define YOKE_KERNELS_CONVOLUTION_H

#include "kernels/axis_order.h"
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

/* Whether the kernel is fastest with the channels innermost. Otherwise it needs dense planes. */
bool convolution_is_channels_last(const kernel_target *target, const convolution_problem *problem);

/* The two operands, in the order of the direction's comment, and the result. */
typedef enum convolution_tensor {
    CONVOLUTION_FIRST,
    CONVOLUTION_SECOND,
    CONVOLUTION_RESULT
} convolution_tensor;

/* The order in which the kernel is fastest to read or write a tensor. */
axis_order convolution_order(const kernel_target *target, const convolution_problem *problem,
                             convolution_tensor tensor);

/* As matmul_parts. */
uint32_t convolution_parts(const kernel_target *target, const convolution_problem *problem);

/* The views may have any strides, but for the last two axes of a kernel that needs dense planes.
 * `result` has a part axis, with the extent that convolution_parts gave, then those of its tensor.
 * False for lack of memory, or for a column reduction that the kernel cannot serve. */
bool convolution_launch(const kernel_target *target, const convolution_problem *problem,
                        const view *first, const view *second, const fused *result, launch *built);

#endif
