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

/* Takes `count` elements along an axis that are `step` apart, as `x[start::step][:count]` does. The
 * step is at least 1, and a negative start counts from the end. */
YK_API yk_tensor yk_slice_step(yk_tensor x, int axis, int64_t start, int64_t count, int64_t step);

/* Reverses the order of the elements along an axis. */
YK_API yk_tensor yk_flip(yk_tensor x, int axis);

/* Moves the elements `shift` places towards the end of an axis, and those that pass the end come
 * back at the start. A negative shift moves them the other way. */
YK_API yk_tensor yk_roll(yk_tensor x, int axis, int64_t shift);

/* Joins `count` tensors along an axis. Their sizes must agree on all the other axes. If their types
 * differ, the result is f32. */
YK_API yk_tensor yk_concat(const yk_tensor *tensors, size_t count, int axis);

/* Adds `before` elements at the start of an axis and `after` elements at its end, all with this
 * value. A negative number removes elements instead. */
YK_API yk_tensor yk_pad(yk_tensor x, int axis, int64_t before, int64_t after, double value);

/* The comments show the elements a b c d with two more at each end. */
typedef enum yk_pad_mode {
    YK_PAD_REFLECT = 0,   /* c b a b c d c b; the padding must be shorter than the axis */
    YK_PAD_REPLICATE = 1, /* a a a b c d d d */
    YK_PAD_CIRCULAR = 2,  /* c d a b c d a b; the padding may be as long as the axis */
} yk_pad_mode;

/* As yk_pad, but the new elements are copies of elements of x, as in the modes of the same names
 * of torch.nn.functional.pad. */
YK_API yk_tensor yk_pad_edges(yk_tensor x, int axis, int64_t before, int64_t after,
                              yk_pad_mode mode);

/* In yk_gather, yk_lookup, yk_select and the two scatters, the indices are i32. An index that is
 * negative or out of range fails the step before the step changes anything. If the devices compute
 * the indices, they also check them. */

/* Selects elements along an axis, as torch.gather does. For example, along axis 1,
 * `result[i][j][k]` is `x[i][indices[i][j][k]][k]`. */
YK_API yk_tensor yk_gather(yk_tensor x, int axis, yk_tensor indices);

/* Selects rows of a table [R, ...], so that indices [A, B] give a result [A, B, ...]. The layer
 * that also creates the table is yk_embedding. */
YK_API yk_tensor yk_lookup(yk_tensor table, yk_tensor indices);

/* Selects slices along an axis, as torch.index_select does, but the indices may have any shape.
 * Their axes replace that axis, so x [A, R, B] and indices [I, J] give [A, I, J, B] along axis 1,
 * and a scalar index removes the axis. */
YK_API yk_tensor yk_select(yk_tensor x, int axis, yk_tensor indices);

/* How a scatter combines an element of x with the values that go to its place. A scatter uses no
 * atomics, so it gives the same bits on every run. */
typedef enum yk_scatter_mode {
    /* The last of the values replaces the element. As in PyTorch, each of the values gets the
     * gradient of that place, even if a later value has overwritten it. */
    YK_SCATTER_REPLACE = 0,
    /* The sum of the element and the values. Floats are summed in f32, and i32 wraps round. */
    YK_SCATTER_ADD = 1,
    /* The greatest or the least of the element and the values, or a NaN if there is one. Those
     * that equal the result share its gradient equally. */
    YK_SCATTER_MAX = 2,
    YK_SCATTER_MIN = 3,
} yk_scatter_mode;

/* Returns a copy of x with values written into it, as torch.scatter, scatter_add and scatter_reduce
 * with include_self=True do. For example, along axis 1, `values[i][j][k]` goes to
 * `result[i][indices[i][j][k]][k]`. The three tensors have the same rank. The indices may be no
 * longer than the values on any axis, and no longer than x on the other axes. `values` may also be
 * a scalar. The values are converted to the type of x, but an i32 x takes only i32 values. */
YK_API yk_tensor yk_scatter(yk_tensor x, int axis, yk_tensor indices, yk_tensor values,
                            yk_scatter_mode mode);

/* As yk_scatter, for whole slices, as torch.index_copy, index_add and index_reduce do. The indices
 * are [N], and slice n of the values goes to slice `indices[n]` of x. The values have the shape of
 * x with N elements along the axis, or are a scalar. */
YK_API yk_tensor yk_scatter_slices(yk_tensor x, int axis, yk_tensor indices, yk_tensor values,
                                   yk_scatter_mode mode);

/* Returns the cumulative sums along an axis, in the type of x. Floats are summed in f32, and an
 * infinity or a NaN affects only the sums from its own position on. Sums of i32 are exact, and wrap
 * round. */
YK_API yk_tensor yk_cumsum(yk_tensor x, int axis);

/* Sorts along an axis, as torch.sort does with stable=True: equal elements keep their order, and
 * NaNs count as the greatest. If `positions` is not NULL, it receives the i32 positions that the
 * sorted elements had in x. The axis must fit in one buffer of the device, at four bytes for each
 * element, and may have at most 2^30 elements. */
YK_API yk_tensor yk_sort(yk_tensor x, int axis, bool descending, yk_tensor *positions);

/* The largest k that yk_top_k accepts. */
#define YK_MAX_TOP 64

/* Returns the k largest elements along the last axis, in descending order. Equal elements keep
 * their order. If `positions` is not NULL, it receives their i32 positions. The axis may have at
 * most 2^24 elements, and k is at most YK_MAX_TOP. The op makes 2k passes over x. */
YK_API yk_tensor yk_top_k(yk_tensor x, int k, yk_tensor *positions);

#endif
