/* Operations without parameters of their own. All follow PyTorch, and have gradients unless their
 * result is an integer. An axis may count from the end: -1 is the last. */
#ifndef YOKE_OPS_H
#define YOKE_OPS_H

#include <yoke/tensor.h>

/* As yk_input, for data that is not a batch: every device that needs it gets all of it. */
YK_API yk_tensor yk_constant(yk_context *yk, const void *data, yk_dtype type, yk_shape shape);

/* An f32 tensor of one value, whose first axis is the batch. */
YK_API yk_tensor yk_full(yk_context *yk, yk_shape shape, double value);

/* The i32 values from 0 to count - 1. */
YK_API yk_tensor yk_arange(yk_context *yk, int64_t count);

/* i32 labels [...] to f32 [..., classes]. A label that is not a class fails the step. Labels that
 * the devices compute are read back for that check. */
YK_API yk_tensor yk_one_hot(yk_tensor labels, int64_t classes);

/* f32 noise whose first axis is the batch: uniform in [0, 1), and standard normal. The random bits
 * depend on what yk_dropout's do, and never on the devices. */
YK_API yk_tensor yk_random_uniform(yk_context *yk, const char *name, yk_shape shape);
YK_API yk_tensor yk_random_normal(yk_context *yk, const char *name, yk_shape shape);

/* Element-wise, with broadcasting. Operands of unlike types give f32, and so does dividing
 * integers. */
YK_API yk_tensor yk_add(yk_tensor a, yk_tensor b);
YK_API yk_tensor yk_subtract(yk_tensor a, yk_tensor b);
YK_API yk_tensor yk_multiply(yk_tensor a, yk_tensor b);
YK_API yk_tensor yk_divide(yk_tensor a, yk_tensor b);

/* Equal operands share the gradient. */
YK_API yk_tensor yk_maximum(yk_tensor a, yk_tensor b);
YK_API yk_tensor yk_minimum(yk_tensor a, yk_tensor b);

/* f32 1 where the comparison holds, else 0. They have no gradient. */
YK_API yk_tensor yk_equal(yk_tensor a, yk_tensor b);
YK_API yk_tensor yk_not_equal(yk_tensor a, yk_tensor b);
YK_API yk_tensor yk_less(yk_tensor a, yk_tensor b);
YK_API yk_tensor yk_less_equal(yk_tensor a, yk_tensor b);
YK_API yk_tensor yk_greater(yk_tensor a, yk_tensor b);
YK_API yk_tensor yk_greater_equal(yk_tensor a, yk_tensor b);

/* a where the condition is not zero, else b. All three broadcast. */
YK_API yk_tensor yk_where(yk_tensor condition, yk_tensor a, yk_tensor b);

/* Functions of each element. Integers give f32, and other types stay. The numbers may change from
 * step to step at no cost. A bound of yk_clamp may be infinite. */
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

/* Activations, likewise. yk_gelu uses erf, and yk_gelu_tanh is its approximation by tanh. */
YK_API yk_tensor yk_relu(yk_tensor x);
YK_API yk_tensor yk_leaky_relu(yk_tensor x, double slope);
YK_API yk_tensor yk_gelu(yk_tensor x);
YK_API yk_tensor yk_gelu_tanh(yk_tensor x);
YK_API yk_tensor yk_silu(yk_tensor x);
YK_API yk_tensor yk_sigmoid(yk_tensor x);
YK_API yk_tensor yk_tanh(yk_tensor x);
YK_API yk_tensor yk_softplus(yk_tensor x);

/* A cast to f16 or bf16 rounds to nearest even. A cast to i32 rounds towards zero; a value out of
 * range gives the nearest i32, and a NaN gives 0. With mixed precision, a cast to f32 holds: what
 * is computed from its result stays f32 up to the next product. */
YK_API yk_tensor yk_cast(yk_tensor x, yk_dtype type);

/* Casts x to the type of `like`, as PyTorch's type_as. With mixed precision it also takes 16 bits
 * if `like` does, so a layer that computes in f32 can give a result as narrow as its input. */
YK_API yk_tensor yk_cast_like(yk_tensor x, yk_tensor like);

/* The same value, through which no gradient flows. */
YK_API yk_tensor yk_detach(yk_tensor x);

/* The gradient of a loss of one element with respect to any tensor that it depends on: an input, an
 * intermediate or a parameter. It adds nothing to the parameters' gradients. The result can be part
 * of another loss; an op that has no second derivative then fails the step, by its name. Loss
 * scaling does not apply: in f16, scale a small loss up yourself, and the result down. */
YK_API yk_tensor yk_differentiate(yk_tensor loss, yk_tensor x);

/* One extent may be -1, for whatever is left. */
YK_API yk_tensor yk_reshape(yk_tensor x, yk_shape shape);

/* Repeats x as broadcasting does: along its extents of 1, and along new first axes. */
YK_API yk_tensor yk_expand(yk_tensor x, yk_shape shape);

/* [B, ...] to [B, rest]. */
YK_API yk_tensor yk_flatten(yk_tensor x);

/* Exchanges two axes. yk_permute gives any order. */
YK_API yk_tensor yk_transpose(yk_tensor x, int first_axis, int second_axis);

/* In place of an axis: reduce over all of them, to a scalar. */
#define YK_ALL_AXES (-1000)

/* The axis is removed, and the result is f32. */
YK_API yk_tensor yk_sum(yk_tensor x, int axis);
YK_API yk_tensor yk_mean(yk_tensor x, int axis);
YK_API yk_tensor yk_logsumexp(yk_tensor x, int axis);

/* Equal extremes share the gradient, as in torch.amax. */
YK_API yk_tensor yk_max(yk_tensor x, int axis);
YK_API yk_tensor yk_min(yk_tensor x, int axis);

/* Exact i32 results for an i32 input, which the calls above round to f32. A sum that does not fit
 * wraps round, as in PyTorch with dtype=int32. Each axis of a sum has at most 2^24 elements. */
YK_API yk_tensor yk_sum_i32(yk_tensor x, int axis);
YK_API yk_tensor yk_max_i32(yk_tensor x, int axis);
YK_API yk_tensor yk_min_i32(yk_tensor x, int axis);

/* The sum of squared distances from the mean, over the count less `correction`, which must leave at
 * least 1. A correction of 1 gives the unbiased variance, which is torch.var's default. */
YK_API yk_tensor yk_variance(yk_tensor x, int axis, int correction);

/* Along one axis, or YK_ALL_AXES. The shape stays. */
YK_API yk_tensor yk_softmax(yk_tensor x, int axis);
YK_API yk_tensor yk_log_softmax(yk_tensor x, int axis);

/* The first position of the maximum along one axis, of at most 2^24 elements, as i32. */
YK_API yk_tensor yk_argmax(yk_tensor x, int axis);

/* x / max(|x|, 1e-12) along the last axis. */
YK_API yk_tensor yk_l2_normalize(yk_tensor x);

/* [..., M, K] times [..., K, N], as torch.matmul: the leading axes broadcast, and an operand [K] is
 * a row on the left or a column on the right, whose axis the result lacks. */
YK_API yk_tensor yk_matmul(yk_tensor a, yk_tensor b);

/* Normalisations, whose layers are in layers.h. Each then scales by `weight` and adds `bias`,
 * either of which may be YK_NO_TENSOR.
 *
 * Normalises x [B, C, ...] by each channel's statistics over each run of `group_size` samples, of
 * which the last may be short; 0 is the whole batch. The weight and the bias are [C]. Where the
 * pointers are not NULL it gives, as [C] and without gradients, the mean of the whole batch and the
 * pooled unbiased variance: the squared distances from each group's own mean, over the count of
 * values less the count of groups. */
YK_API yk_tensor yk_normalize_batch(yk_tensor x, int64_t group_size, yk_tensor weight,
                                    yk_tensor bias, double epsilon, yk_tensor *mean,
                                    yk_tensor *variance);

/* Over each of `groups` equal groups of the channels of each sample of x [B, C, ...]. The weight
 * and the bias are [C]. */
YK_API yk_tensor yk_normalize_groups(yk_tensor x, int64_t groups, yk_tensor weight, yk_tensor bias,
                                     double epsilon);

/* Over the last `axes` axes, whose shape the weight and the bias have. The second only divides, by
 * the root of the mean square. */
YK_API yk_tensor yk_normalize_layer(yk_tensor x, int axes, yk_tensor weight, yk_tensor bias,
                                    double epsilon);
YK_API yk_tensor yk_normalize_rms(yk_tensor x, int axes, yk_tensor weight, double epsilon);

/* While training, zeroes each element with this probability and scales the rest to keep the mean.
 * The mask depends on the seed, the number of training steps so far, the name, how often the step
 * has used that name, and nothing else. */
YK_API yk_tensor yk_dropout(yk_tensor x, const char *name, double probability);

#define YK_IGNORED_LABEL (-100)

typedef enum yk_reduction {
    YK_REDUCE_MEAN = 0,
    YK_REDUCE_SUM = 1,
    YK_REDUCE_NONE = 2,       /* a loss for each label or element */
    YK_REDUCE_PER_SAMPLE = 3, /* [B]: the mean of each sample's losses */
} yk_reduction;

typedef struct yk_cross_entropy_options {
    size_t size;
    /* The mean divides by the count of labels that are not ignored, or by the sum of their weights.
     * Where that is 0, it divides by 1. */
    yk_reduction reduction;
    yk_tensor class_weights; /* [classes], which get no gradient. Default: ones */
    double smoothing;        /* the part of the target, from 0 to 1, that all classes share */
} yk_cross_entropy_options;

/* logits [B, classes] and i32 labels [B]. A label that is neither a class nor YK_IGNORED_LABEL
 * fails the step. */
YK_API yk_tensor yk_cross_entropy(yk_tensor logits, yk_tensor labels,
                                  const yk_cross_entropy_options *options);

typedef struct yk_loss_options {
    size_t size;
    yk_reduction reduction;
} yk_loss_options;

/* These take operands of one shape, and give f32. The targets are probabilities. */
YK_API yk_tensor yk_binary_cross_entropy_with_logits(yk_tensor logits, yk_tensor targets,
                                                     const yk_loss_options *options);
YK_API yk_tensor yk_l1_loss(yk_tensor a, yk_tensor b, const yk_loss_options *options);
YK_API yk_tensor yk_mse_loss(yk_tensor a, yk_tensor b, const yk_loss_options *options);

#endif
