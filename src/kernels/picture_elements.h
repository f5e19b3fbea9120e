/* What pooling and resampling share: an invocation for each element of a batch of pictures, or for
 * each run of four channels where all the tensors are channels-last. */
#ifndef YOKE_KERNELS_PICTURE_ELEMENTS_H
#define YOKE_KERNELS_PICTURE_ELEMENTS_H

#include "kernels/builder.h"
#include "kernels/fused.h"

/* Defines the operands `first` and, if there are two, `second`, which are [N, C, H, W] with any
 * strides, and includes shaders/pictures/picture_elements.kernel. `result` has a part axis, then
 * the four of its tensor. A `by_product` has only those four, and defines STORE_BESIDE. The rest is
 * as builder_end. */
bool picture_elements_end(builder *b, const char *shader, const view *operands, int count,
                          const fused *result, const view *by_product, launch *built);

#endif
