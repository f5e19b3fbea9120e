/* Ops that pick, move and join elements. All follow PyTorch and have gradients. An axis may count
 * from the end, and may be the batch axis. */
#ifndef YOKE_INDEXING_H
#define YOKE_INDEXING_H

#include <yoke/tensor.h>

/* Axis i of the result is axis order.dims[i] of x: yk_permute(x, YK_SHAPE(0, 2, 1, 3)). */
YK_API yk_tensor yk_permute(yk_tensor x, yk_shape order);

/* `count` elements along an axis, as torch.narrow. A negative start counts from the end. */
YK_API yk_tensor yk_slice(yk_tensor x, int axis, int64_t start, int64_t count);

/* Joins tensors whose shapes agree on all other axes. Unlike types give f32. */
YK_API yk_tensor yk_concat(const yk_tensor *tensors, size_t count, int axis);

/* Adds elements of this value at both ends of an axis. A negative number removes some. */
YK_API yk_tensor yk_pad(yk_tensor x, int axis, int64_t before, int64_t after, double value);

/* In the next two, an i32 index that is out of range fails the step before it changes anything.
 * Indices that the devices compute are read back for that check. */

/* As torch.gather: along axis 1, result[i][j][k] is x[i][indices[i][j][k]][k]. */
YK_API yk_tensor yk_gather(yk_tensor x, int axis, yk_tensor indices);

/* Rows of a table [R, ...]: indices [A, B] give [A, B, ...]. yk_embedding is the layer. */
YK_API yk_tensor yk_lookup(yk_tensor table, yk_tensor indices);

#define YK_MAX_TOP 64

/* The k greatest elements along the last axis, of at most 2^24, from the greatest down, with their
 * i32 positions if `positions` is not NULL. The first of equal ones comes first. It takes 2k passes
 * over x, and k is at most YK_MAX_TOP. */
YK_API yk_tensor yk_top_k(yk_tensor x, int k, yk_tensor *positions);

#endif
