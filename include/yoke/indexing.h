/* Ops that select, move and join elements. They all follow PyTorch, and have gradients. A negative
 * axis counts from the end, and any of these ops may work along the batch axis. */
#ifndef YOKE_INDEXING_H
#define YOKE_INDEXING_H

#include <yoke/tensor.h>

/* Reorders the axes, so that axis i of the result is axis order.dims[i] of x. For example,
 * yk_permute(x, YK_SHAPE(0, 2, 1, 3)) exchanges the two middle axes. */
YK_API yk_tensor yk_permute(yk_tensor x, yk_shape order);

/* Takes `count` consecutive elements along an axis, as torch.narrow does. A negative start counts
 * from the end. */
YK_API yk_tensor yk_slice(yk_tensor x, int axis, int64_t start, int64_t count);

/* Joins `count` tensors along an axis. Their sizes must agree on all the other axes. If their types
 * differ, the result is f32. */
YK_API yk_tensor yk_concat(const yk_tensor *tensors, size_t count, int axis);

/* Adds `before` elements at the start of an axis and `after` elements at its end, all with this
 * value. A negative number removes elements instead. */
YK_API yk_tensor yk_pad(yk_tensor x, int axis, int64_t before, int64_t after, double value);

/* In yk_gather and yk_lookup, the indices are i32. An index that is out of range fails the step
 * before the step changes anything. If the devices compute the indices, they also check them. */

/* Selects elements along an axis, as torch.gather does. For example, along axis 1,
 * `result[i][j][k]` is `x[i][indices[i][j][k]][k]`. */
YK_API yk_tensor yk_gather(yk_tensor x, int axis, yk_tensor indices);

/* Selects rows of a table [R, ...], so that indices [A, B] give a result [A, B, ...]. The layer
 * that also creates the table is yk_embedding. */
YK_API yk_tensor yk_lookup(yk_tensor table, yk_tensor indices);

/* The largest k that yk_top_k accepts. */
#define YK_MAX_TOP 64

/* Returns the k largest elements along the last axis, in descending order. Equal elements keep
 * their order. If `positions` is not NULL, it receives their i32 positions. The axis may have at
 * most 2^24 elements, and k is at most YK_MAX_TOP. The op makes 2k passes over x. */
YK_API yk_tensor yk_top_k(yk_tensor x, int k, yk_tensor *positions);

#endif
