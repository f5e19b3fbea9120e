/* Convolutions in which each group has one channel in and one out, on GPUs. They have too few sums
 * for a product's tiles, but neighbouring rows share most of their loads. */
#ifndef YOKE_KERNELS_DEPTHWISE_H
#define YOKE_KERNELS_DEPTHWISE_H

#include "kernels/builder.h"
#include "kernels/convolution.h"

/* Whether the problem is such a one, with a window that fits the registers. */
bool depthwise_suits(const kernel_target *target, const convolution_problem *problem);

/* As convolution_parts. Only the weight gradient can have several. */
uint32_t depthwise_parts(const kernel_target *target, const convolution_problem *problem);

/* As builder_end, for a builder that has the direction, the window and finish. The views are those
 * of convolution_launch. */
bool depthwise_end(builder *b, const convolution_problem *problem, const view *first,
                   const view *second, uint32_t parts, launch *built);

#endif
