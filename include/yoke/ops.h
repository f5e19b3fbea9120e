/* Operations without parameters of their own. All follow PyTorch, and have gradients unless their
 * result is an integer. An axis may count from the end: -1 is the last. */
#ifndef YOKE_OPS_H
#define YOKE_OPS_H

#include <yoke/tensor.h>

/* Element-wise, with broadcasting. Operands of unlike types give f32, and so does dividing
 * integers. */
YK_API yk_tensor yk_add(yk_tensor a, yk_tensor b);
YK_API yk_tensor yk_subtract(yk_tensor a, yk_tensor b);
YK_API yk_tensor yk_multiply(yk_tensor a, yk_tensor b);
YK_API yk_tensor yk_divide(yk_tensor a, yk_tensor b);

/* f32 1 where the operands are equal, else 0. It has no gradient. */
YK_API yk_tensor yk_equal(yk_tensor a, yk_tensor b);

/* Integers give f32. */
YK_API yk_tensor yk_relu(yk_tensor x);
YK_API yk_tensor yk_exp(yk_tensor x);
YK_API yk_tensor yk_log(yk_tensor x);
YK_API yk_tensor yk_sqrt(yk_tensor x);

/* To bf16 rounds to nearest even; to i32 rounds towards zero, and what a NaN or a value out of
 * range gives depends on the driver. */
YK_API yk_tensor yk_cast(yk_tensor x, yk_dtype type);

/* The same value, through which no gradient flows. */
YK_API yk_tensor yk_detach(yk_tensor x);

/* The gradient of a loss of one element with respect to any tensor that it depends on: an input, an
 * intermediate or a parameter. It adds nothing to the parameters' gradients. The result can be part
 * of another loss; an op that has no second derivative then fails the step, by its name. */
YK_API yk_tensor yk_differentiate(yk_tensor loss, yk_tensor x);

/* One extent may be -1, for whatever is left. */
YK_API yk_tensor yk_reshape(yk_tensor x, yk_shape shape);

/* [B, ...] to [B, rest]. */
YK_API yk_tensor yk_flatten(yk_tensor x);
YK_API yk_tensor yk_transpose(yk_tensor x, int first_axis, int second_axis);

/* In place of an axis: reduce over all of them, to a scalar. */
#define YK_ALL_AXES INT32_MIN

/* The axis is removed, and the result is f32. */
YK_API yk_tensor yk_sum(yk_tensor x, int axis);
YK_API yk_tensor yk_mean(yk_tensor x, int axis);
YK_API yk_tensor yk_logsumexp(yk_tensor x, int axis);

/* Equal maxima share the gradient, as in torch.amax. */
YK_API yk_tensor yk_max(yk_tensor x, int axis);

/* The first position of the maximum along one axis, of at most 2^24 elements, as i32. */
YK_API yk_tensor yk_argmax(yk_tensor x, int axis);

/* x / max(|x|, 1e-12) along the last axis. */
YK_API yk_tensor yk_l2_normalize(yk_tensor x);

/* [M, K] times [K, N]. */
YK_API yk_tensor yk_matmul(yk_tensor a, yk_tensor b);

/* How a window moves over height and width. */
typedef struct yk_window_options {
    size_t size;
    int32_t stride;   /* default: 1 in a convolution, the window's size in pooling */
    int32_t padding;  /* on each side */
    int32_t dilation; /* default: 1 */
} yk_window_options;

/* x [B, C, H, W] with weight [O, C, KH, KW] gives [B, O, H', W']. */
YK_API yk_tensor yk_convolve(yk_tensor x, yk_tensor weight, const yk_window_options *options);

/* The maximum of each square window of x [B, C, H, W]. The first of equal maxima gets the gradient.
 */
YK_API yk_tensor yk_max_pool(yk_tensor x, int window_size, const yk_window_options *options);

/* Normalises x [B, C, ...] by each channel's statistics over the whole batch, then scales by
 * weight [C] and adds bias [C]. Gives the mean and the unbiased variance [C], without gradients,
 * where those pointers are not NULL. yk_batch_norm is the layer. */
YK_API yk_tensor yk_normalize_batch(yk_tensor x, yk_tensor weight, yk_tensor bias, double epsilon,
                                    yk_tensor *mean, yk_tensor *variance);

/* While training, zeroes each element with this probability and scales the rest to keep the mean.
 * The mask depends on the seed, the number of training steps so far, the name, how often the step
 * has used that name, and nothing else. */
YK_API yk_tensor yk_dropout(yk_tensor x, const char *name, float probability);

#define YK_IGNORED_LABEL (-100)

typedef enum yk_reduction {
    YK_REDUCE_MEAN = 0, /* over the labels that are not ignored; 0 if all are */
    YK_REDUCE_SUM = 1,
    YK_REDUCE_NONE = 2, /* a loss for each sample */
} yk_reduction;

typedef struct yk_cross_entropy_options {
    size_t size;
    yk_reduction reduction;
} yk_cross_entropy_options;

/* logits [B, classes] and i32 labels [B]. A label that is neither a class nor YK_IGNORED_LABEL
 * fails the step. */
YK_API yk_tensor yk_cross_entropy(yk_tensor logits, yk_tensor labels,
                                  const yk_cross_entropy_options *options);

#endif
