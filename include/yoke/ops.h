/* Ops that have no parameters of their own. They all follow PyTorch. Every op has a gradient,
 * except comparisons and ops that return integers. A negative axis counts from the end, so -1 is
 * the last axis.
 *
 * An op that gets a wrong argument fails the step and returns a poisoned tensor (see tensor.h). */
#ifndef YOKE_OPS_H
#define YOKE_OPS_H

#include <yoke/tensor.h>

/* Creates a tensor like yk_input, but from data that has no batch axis. Every device that needs the
 * tensor gets all of it. */
YK_API yk_tensor yk_constant(yk_context *yk, const void *data, yk_dtype type, yk_shape shape);

/* Returns an f32 tensor in which every element is `value`. Its first axis is the batch. */
YK_API yk_tensor yk_full(yk_context *yk, yk_shape shape, double value);

/* Returns the i32 values from 0 to count - 1. */
YK_API yk_tensor yk_arange(yk_context *yk, int64_t count);

/* Turns i32 labels [...] into one-hot vectors [..., classes] in f32. A label that is not a class
 * fails the step. */
YK_API yk_tensor yk_one_hot(yk_tensor labels, int64_t classes);

/* These return f32 noise whose first axis is the batch. yk_random_uniform is uniform in [0, 1), and
 * yk_random_normal is standard normal. As in yk_dropout, the random bits depend on the seed, the
 * step and the name, and never on the devices. */
YK_API yk_tensor yk_random_uniform(yk_context *yk, const char *name, yk_shape shape);
YK_API yk_tensor yk_random_normal(yk_context *yk, const char *name, yk_shape shape);

/* Element-wise arithmetic, with broadcasting. The result is f32 if the operands have different
 * types, and also if you divide integers. */
YK_API yk_tensor yk_add(yk_tensor a, yk_tensor b);
YK_API yk_tensor yk_subtract(yk_tensor a, yk_tensor b);
YK_API yk_tensor yk_multiply(yk_tensor a, yk_tensor b);
YK_API yk_tensor yk_divide(yk_tensor a, yk_tensor b);

/* Returns a to the power b, with broadcasting. For two i32 operands the result is an exact i32,
 * which wraps around if it does not fit. A negative i32 exponent then gives 0, unless the base is 1
 * or -1. Floats follow C's pow. If the exponent is a plain number, yk_power is faster. */
YK_API yk_tensor yk_raise(yk_tensor a, yk_tensor b);

/* Returns the angle of the point (b, a), from -pi to pi, with broadcasting. Integers give f32. */
YK_API yk_tensor yk_atan2(yk_tensor a, yk_tensor b);

/* Division with a remainder, with broadcasting. yk_floor_divide rounds a / b down, and
 * yk_remainder is what that leaves, which has the sign of b. They are Python's // and %.
 * yk_trunc_divide rounds a / b towards zero, and yk_fmod is what that leaves, which has the sign of
 * a. The gradients of both quotients are zero.
 *
 * For two i32 operands the result is an exact i32. All four then give 0 where b is 0, and
 * -2^31 / -1 wraps around to -2^31. For floats, a zero divisor gives a NaN as the remainder, and
 * a / b as the quotient. A float quotient above 2^20 may be off by a few units in its last place.
 */
YK_API yk_tensor yk_floor_divide(yk_tensor a, yk_tensor b);
YK_API yk_tensor yk_remainder(yk_tensor a, yk_tensor b);
YK_API yk_tensor yk_trunc_divide(yk_tensor a, yk_tensor b);
YK_API yk_tensor yk_fmod(yk_tensor a, yk_tensor b);

/* These return the larger or the smaller of each pair of elements, with broadcasting. Where the two
 * elements are equal, they share the gradient. */
YK_API yk_tensor yk_maximum(yk_tensor a, yk_tensor b);
YK_API yk_tensor yk_minimum(yk_tensor a, yk_tensor b);

/* Element-wise comparisons, with broadcasting. The result is f32, with 1 where the comparison holds
 * and 0 elsewhere. Comparisons have no gradient. */
YK_API yk_tensor yk_equal(yk_tensor a, yk_tensor b);
YK_API yk_tensor yk_not_equal(yk_tensor a, yk_tensor b);
YK_API yk_tensor yk_less(yk_tensor a, yk_tensor b);
YK_API yk_tensor yk_less_equal(yk_tensor a, yk_tensor b);
YK_API yk_tensor yk_greater(yk_tensor a, yk_tensor b);
YK_API yk_tensor yk_greater_equal(yk_tensor a, yk_tensor b);

/* Element-wise logic on operands of any type, with broadcasting. Every value other than zero is
 * true, and so is a NaN. Like a comparison, each gives 1 or 0 in f32, and has no gradient. */
YK_API yk_tensor yk_logical_not(yk_tensor x);
YK_API yk_tensor yk_logical_and(yk_tensor a, yk_tensor b);
YK_API yk_tensor yk_logical_or(yk_tensor a, yk_tensor b);
YK_API yk_tensor yk_logical_xor(yk_tensor a, yk_tensor b);

/* These test each element. Like a comparison, each gives 1 or 0 in f32, and has no gradient. */
YK_API yk_tensor yk_is_nan(yk_tensor x);
YK_API yk_tensor yk_is_finite(yk_tensor x);

/* These work on the bits of i32 operands, with broadcasting, and refuse any other type. The shifts
 * move a by b bits, and yk_shift_right keeps the sign. If b is negative or above 31, all the bits
 * are shifted out, which leaves 0, or -1 for a negative number that is shifted right. */
YK_API yk_tensor yk_bitwise_not(yk_tensor x);
YK_API yk_tensor yk_bitwise_and(yk_tensor a, yk_tensor b);
YK_API yk_tensor yk_bitwise_or(yk_tensor a, yk_tensor b);
YK_API yk_tensor yk_bitwise_xor(yk_tensor a, yk_tensor b);
YK_API yk_tensor yk_shift_left(yk_tensor a, yk_tensor b);
YK_API yk_tensor yk_shift_right(yk_tensor a, yk_tensor b);

/* Takes the element of a where the condition is not zero, and the element of b elsewhere. All three
 * operands broadcast. */
YK_API yk_tensor yk_where(yk_tensor condition, yk_tensor a, yk_tensor b);

/* These apply a function to each element. yk_scale multiplies by a number, yk_shift adds a number,
 * and yk_rsqrt is 1 / sqrt(x). An integer input gives an f32 result, and any other input keeps its
 * type. The numbers that you pass may change from step to step without making Yoke plan the step
 * again. Either bound of yk_clamp may be infinite. */
YK_API yk_tensor yk_scale(yk_tensor x, double factor);
YK_API yk_tensor yk_shift(yk_tensor x, double offset);
YK_API yk_tensor yk_power(yk_tensor x, double exponent);
YK_API yk_tensor yk_clamp(yk_tensor x, double low, double high);
YK_API yk_tensor yk_negate(yk_tensor x);
YK_API yk_tensor yk_abs(yk_tensor x);
YK_API yk_tensor yk_square(yk_tensor x);
YK_API yk_tensor yk_rsqrt(yk_tensor x);
YK_API yk_tensor yk_exp(yk_tensor x);
YK_API yk_tensor yk_log(yk_tensor x);
YK_API yk_tensor yk_sin(yk_tensor x);
YK_API yk_tensor yk_cos(yk_tensor x);
YK_API yk_tensor yk_erf(yk_tensor x);
YK_API yk_tensor yk_sqrt(yk_tensor x);

/* More functions of each element, as in C's math.h. yk_log1p is log(1 + x), yk_expm1 is exp(x) - 1,
 * and yk_erfc is 1 - erf(x), and these three keep their digits where the result is tiny. An integer
 * input gives an f32 result, and any other input keeps its type. An element outside the function's
 * domain gives a NaN. */
YK_API yk_tensor yk_log1p(yk_tensor x);
YK_API yk_tensor yk_expm1(yk_tensor x);
YK_API yk_tensor yk_erfc(yk_tensor x);
YK_API yk_tensor yk_tan(yk_tensor x);
YK_API yk_tensor yk_asin(yk_tensor x);
YK_API yk_tensor yk_acos(yk_tensor x);
YK_API yk_tensor yk_atan(yk_tensor x);
YK_API yk_tensor yk_sinh(yk_tensor x);
YK_API yk_tensor yk_cosh(yk_tensor x);
YK_API yk_tensor yk_asinh(yk_tensor x);
YK_API yk_tensor yk_acosh(yk_tensor x);
YK_API yk_tensor yk_atanh(yk_tensor x);

/* These round each element to a whole number: down, up, to the nearest with ties to even, and
 * towards zero. yk_sign gives -1, 0 or 1, and 0 for a NaN. The result has the type of x, also if
 * that is i32. The gradient is zero. */
YK_API yk_tensor yk_floor(yk_tensor x);
YK_API yk_tensor yk_ceil(yk_tensor x);
YK_API yk_tensor yk_round(yk_tensor x);
YK_API yk_tensor yk_trunc(yk_tensor x);
YK_API yk_tensor yk_sign(yk_tensor x);

/* Activation functions, which apply to each element. An integer input gives an f32 result, and any
 * other input keeps its type. yk_gelu is the exact GELU, which uses erf, and yk_gelu_tanh
 * approximates it with tanh. */
YK_API yk_tensor yk_relu(yk_tensor x);
YK_API yk_tensor yk_leaky_relu(yk_tensor x, double slope);
YK_API yk_tensor yk_gelu(yk_tensor x);
YK_API yk_tensor yk_gelu_tanh(yk_tensor x);
YK_API yk_tensor yk_silu(yk_tensor x);
YK_API yk_tensor yk_sigmoid(yk_tensor x);
YK_API yk_tensor yk_tanh(yk_tensor x);
YK_API yk_tensor yk_softplus(yk_tensor x);

/* Converts x to another type. A cast to f16 or bf16 rounds to nearest, with ties to even. A cast to
 * i32 rounds towards zero. It turns a value that is out of range into the nearest i32, and a NaN
 * into 0.
 *
 * In mixed precision, a cast to f32 also affects later ops: the values that you compute from its
 * result stay in f32, up to the next matmul, convolution or attention. */
YK_API yk_tensor yk_cast(yk_tensor x, yk_dtype type);

/* Converts x to the type of `like`, as PyTorch's type_as does. In mixed precision, the result also
 * has 16 bits if `like` has. A layer that computes in f32 can therefore return a result in the
 * precision of its input. */
YK_API yk_tensor yk_cast_like(yk_tensor x, yk_tensor like);

/* Returns the value of x, but lets no gradient flow back through it. */
YK_API yk_tensor yk_detach(yk_tensor x);

/* Returns the gradient of `loss` with respect to x, like PyTorch's autograd.grad. The loss must
 * have one element. x can be any tensor that the loss depends on: an input, an intermediate value
 * or a parameter. The call adds nothing to the parameters' accumulated gradients.
 *
 * You can use the result in another loss. If an op then needs a second derivative that it lacks,
 * the step fails and the message names the op.
 *
 * Loss scaling does not apply to this call. In f16, multiply a small loss by a factor yourself, and
 * divide the result by that factor. */
YK_API yk_tensor yk_differentiate(yk_tensor loss, yk_tensor x);

/* Gives x another shape with the same number of elements. One size may be -1, and Yoke then infers
 * it from the other sizes. */
YK_API yk_tensor yk_reshape(yk_tensor x, yk_shape shape);

/* Repeats x to fill the shape, as broadcasting does: along its axes of size 1, and along new
 * leading axes. */
YK_API yk_tensor yk_expand(yk_tensor x, yk_shape shape);

/* Keeps the first axis and joins all the other axes, so that [B, ...] becomes [B, N]. */
YK_API yk_tensor yk_flatten(yk_tensor x);

/* Exchanges two axes. To put the axes in any other order, use yk_permute. */
YK_API yk_tensor yk_transpose(yk_tensor x, int first_axis, int second_axis);

/* Pass this in place of an axis to reduce over all the axes, which gives a scalar. */
#define YK_ALL_AXES (-1000)

/* These reduce x along one axis, or along YK_ALL_AXES. The result is f32, and lacks the reduced
 * axis. */
YK_API yk_tensor yk_sum(yk_tensor x, int axis);
YK_API yk_tensor yk_mean(yk_tensor x, int axis);
YK_API yk_tensor yk_logsumexp(yk_tensor x, int axis);

/* These return the largest or the smallest element along one axis, or along YK_ALL_AXES, as f32. If
 * several elements are equal to that value, they share the gradient, as in torch.amax. */
YK_API yk_tensor yk_max(yk_tensor x, int axis);
YK_API yk_tensor yk_min(yk_tensor x, int axis);

/* These reduce an i32 input to an exact i32 result, whereas yk_sum, yk_max and yk_min round their
 * results to f32. A sum that does not fit wraps around, as in PyTorch with dtype=int32. Each axis
 * of a sum may have at most 2^24 elements. */
YK_API yk_tensor yk_sum_i32(yk_tensor x, int axis);
YK_API yk_tensor yk_max_i32(yk_tensor x, int axis);
YK_API yk_tensor yk_min_i32(yk_tensor x, int axis);

/* Returns the variance along one axis, or along YK_ALL_AXES. It divides the sum of the squared
 * distances from the mean by n - correction, where n is the number of elements. That divisor must
 * be at least 1. A correction of 1 gives the unbiased variance, which is the default of
 * torch.var. */
YK_API yk_tensor yk_variance(yk_tensor x, int axis, int correction);

/* These compute the softmax, or its logarithm, along one axis or along YK_ALL_AXES. The result has
 * the shape of x. */
YK_API yk_tensor yk_softmax(yk_tensor x, int axis);
YK_API yk_tensor yk_log_softmax(yk_tensor x, int axis);

/* Returns the position of the maximum along one axis, as i32. If several elements are equal to the
 * maximum, it returns the first position. The axis may have at most 2^24 elements. */
YK_API yk_tensor yk_argmax(yk_tensor x, int axis);

/* Divides each vector along the last axis by its L2 norm, or by 1e-12 if the norm is smaller than
 * that. */
YK_API yk_tensor yk_l2_normalize(yk_tensor x);

/* Multiplies a [..., M, K] by b [..., K, N], as torch.matmul does. The leading axes broadcast. A
 * vector [K] counts as a row if it is on the left, and as a column if it is on the right. The
 * result then lacks the axis M or N. */
YK_API yk_tensor yk_matmul(yk_tensor a, yk_tensor b);

/* The functional form of batch norm in training mode. The layer is yk_batch_norm, in layers.h.
 *
 * The call cuts x [B, C, ...] into groups of `group_size` consecutive samples, and normalises each
 * channel of each group by its own statistics. The last group may be shorter, and a group size of 0
 * means the whole batch. It then multiplies by `weight` [C] and adds `bias` [C]. Either may be
 * YK_NO_TENSOR.
 *
 * If `mean` is not NULL, it receives the mean of the whole batch. If `variance` is not NULL, it
 * receives the pooled unbiased variance. That is the sum of the squared distances from each group's
 * own mean, divided by the number of values minus the number of groups. Both results have the shape
 * [C], and have no gradient. */
YK_API yk_tensor yk_normalize_batch(yk_tensor x, int64_t group_size, yk_tensor weight,
                                    yk_tensor bias, double epsilon, yk_tensor *mean,
                                    yk_tensor *variance);

/* The functional form of group norm. It divides the channels of x [B, C, ...] into `groups` equal
 * groups, and normalises each group of each sample. It then multiplies by `weight` [C] and adds
 * `bias` [C]. Either may be YK_NO_TENSOR. */
YK_API yk_tensor yk_normalize_groups(yk_tensor x, int64_t groups, yk_tensor weight, yk_tensor bias,
                                     double epsilon);

/* The functional form of layer norm. It normalises x over its last `axes` axes, and then multiplies
 * by `weight` and adds `bias`. Both have the shape of those axes, and either may be
 * YK_NO_TENSOR. */
YK_API yk_tensor yk_normalize_layer(yk_tensor x, int axes, yk_tensor weight, yk_tensor bias,
                                    double epsilon);

/* The functional form of RMS norm. It divides x by the root mean square over its last `axes` axes,
 * without subtracting the mean. It then multiplies by `weight`, which has the shape of those axes
 * or is YK_NO_TENSOR. */
YK_API yk_tensor yk_normalize_rms(yk_tensor x, int axes, yk_tensor weight, double epsilon);

/* In training mode, sets each element to zero with this probability, and scales the other elements
 * up so that the expected value stays the same. In evaluation mode, it leaves x unchanged. The mask
 * depends only on the seed, the number of training steps so far, the name, and how often this step
 * has used that name. */
YK_API yk_tensor yk_dropout(yk_tensor x, const char *name, double probability);

/* The label of a sample or a token that the loss should leave out. */
#define YK_IGNORED_LABEL (-100)

/* How a loss function combines the losses of its labels or elements. */
typedef enum yk_reduction {
    YK_REDUCE_MEAN = 0,
    YK_REDUCE_SUM = 1,
    YK_REDUCE_NONE = 2,       /* returns a loss for each label or element */
    YK_REDUCE_PER_SAMPLE = 3, /* returns [B], with the mean loss of each sample */
} yk_reduction;

typedef struct yk_cross_entropy_options {
    size_t size;
    /* The default is the mean. It divides by the number of labels that are not ignored, or by the
     * sum of their class weights. If that divisor is 0, it divides by 1 instead. */
    yk_reduction reduction;
    /* A weight for each class, of the shape [classes]. These weights get no gradient. By default,
     * every class has the weight 1. */
    yk_tensor class_weights;
    /* Label smoothing, from 0 to 1. It is the part of the target that is spread evenly over all the
     * classes. Default: 0. */
    double smoothing;
} yk_cross_entropy_options;

/* Returns the cross-entropy of logits [B, classes, ...] and i32 labels [B, ...]. A label that is
 * neither a class nor YK_IGNORED_LABEL fails the step. YK_REDUCE_PER_SAMPLE divides the sum of a
 * sample's losses by the number of its labels that are not ignored.
 *
 * The labels may instead be soft: floats of the logits' shape, with a probability for each class.
 * Soft labels get a gradient too. Their mean divides by the number of distributions, and not by the
 * sum of the class weights. */
YK_API yk_tensor yk_cross_entropy(yk_tensor logits, yk_tensor labels,
                                  const yk_cross_entropy_options *options);

typedef struct yk_loss_options {
    size_t size;
    yk_reduction reduction; /* default: the mean */
} yk_loss_options;

/* Element-wise losses: the binary cross-entropy, the absolute difference and the squared
 * difference. Both operands must have the same shape, and the result is f32. The targets of the
 * binary cross-entropy are probabilities. */
YK_API yk_tensor yk_binary_cross_entropy_with_logits(yk_tensor logits, yk_tensor targets,
                                                     const yk_loss_options *options);
YK_API yk_tensor yk_l1_loss(yk_tensor a, yk_tensor b, const yk_loss_options *options);
YK_API yk_tensor yk_mse_loss(yk_tensor a, yk_tensor b, const yk_loss_options *options);

#endif
