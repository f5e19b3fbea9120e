/* Depthwise convolution on GPUs, without tiles: each group has one channel in and one out. It is
 * fastest channels-last. */
#ifndef YOKE_KERNELS_DEPTHWISE_H
#define YOKE_KERNELS_DEPTHWISE_H

#include "kernels/convolution.h"

/* Whether the target is a GPU, and the problem is depthwise with a window that fits registers. */
bool depthwise_suits(const kernel_target *target, const convolution_problem *problem);

/* These are as convolution_parts and convolution_launch. Only the weight gradient has parts. */
uint32_t depthwise_parts(const kernel_target *target, const convolution_problem *problem);
bool depthwise_launch(const kernel_target *target, const convolution_problem *problem,
                      const view *first, const view *second, const fused *result, launch *built);

#endif
