/* What the forms of convolution share: the geometry of shaders/pictures/convolution_window.kernel.
 * Each form says how large its product is, and builds its launch. */
#ifndef YOKE_KERNELS_CONVOLUTION_WINDOW_H
#define YOKE_KERNELS_CONVOLUTION_WINDOW_H

#include "kernels/convolution.h"
#include "kernels/product.h"

/* How the input gradient falls into phases. Each pair is height, then width. */
typedef struct phases {
    uint32_t count[2];
    uint32_t grid[2];    /* the most pixels that one has */
    uint32_t taps[2];    /* the most taps that one meets */
    uint32_t step[2];    /* between its taps */
    uint32_t inverse[2]; /* modulo the step, of the dilation without its factor of the stride */
} phases;

phases phases_of(const window *w);
uint32_t pair_area(const uint32_t *pair);
bool convolution_is_phased(const convolution_problem *problem);
bool window_is_pointwise(const window *w);

/* Of the image, which is x, or dy in the input gradient. */
uint32_t convolution_image_channels(const convolution_problem *problem);

/* The product with the result's channels as m and its pixels as n, where a tap takes `tap_depth`
 * numbers. In the weight gradient, n runs over the taps. */
product_size convolution_size(const convolution_problem *problem, uint32_t tap_depth);

/* Defines the direction, and the window's size, stride, padding and dilation. */
void convolution_add_window(builder *b, const convolution_problem *problem);

/* Defines all that convolution_window.kernel needs but TAP_DEPTH, and includes it. */
void convolution_add_geometry(builder *b, const convolution_problem *problem);

product_size convolution_planes_size(const convolution_problem *problem);
bool convolution_planes_launch(const kernel_target *target, const convolution_problem *problem,
                               const view *first, const view *second, const fused *result,
                               launch *built);

product_size convolution_channels_size(const convolution_problem *problem);
bool convolution_channels_launch(const kernel_target *target, const convolution_problem *problem,
                                 const view *first, const view *second, const fused *result,
                                 launch *built);

#endif
