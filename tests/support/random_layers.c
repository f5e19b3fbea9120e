/* C leaves the order of arguments open, so no statement throws the dice twice. */
#include "support/random_layers.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "support/contexts.h"
#include "support/random_formulas.h"
#include "support/testing.h"

#include <stdlib.h>

#define EPSILON 0.1 /* a smaller one magnifies rounding where few values share statistics */
#define MAX_WIDTH 150

typedef yk_tensor layer(random_model *m, yk_tensor x, const char *name);

static int roll(random_model *m, int low, int64_t high) {
    return dice_throw(&m->dice, low, (int)high);
}

static int64_t extent(yk_tensor x, int axis) {
    yk_shape shape = yk_tensor_shape(x);
    return shape.rank < 0 ? 1 : shape.dims[axis < 0 ? axis + shape.rank : axis];
}

static int any_axis(random_model *m, yk_tensor x) {
    return roll(m, 0, MAX(yk_tensor_shape(x).rank, 1) - 1);
}

static int divisor_of(random_model *m, int64_t number) {
    int divisor = roll(m, 1, number);
    while (number % divisor != 0) {
        divisor--;
    }
    return divisor;
}

static yk_tensor indices(random_model *m, yk_shape shape, int64_t count) {
    int64_t elements = MAX(shape_elements(shape), 1);
    int32_t *values = calloc((size_t)elements, sizeof *values);
    for (int64_t i = 0; values && i < elements; i++) {
        values[i] = roll(m, 0, count - 1);
    }
    yk_tensor made = yk_input(m->yk, values, YK_I32, shape);
    free(values);
    return made;
}

/* For ops that choose among elements: equal ones would be told apart by rounding. */
static yk_tensor untied(random_model *m, yk_tensor x, const char *name) {
    return yk_add(x, yk_random_normal(m->yk, name, yk_tensor_shape(x)));
}

static yk_tensor activation(random_model *m, yk_tensor x, const char *name) {
    (void)name;
    x = dice_pick_formula(&m->dice, FORMULA_SMOOTH)->build(&x);
    yk_tensor positive = yk_shift(yk_exp(yk_tanh(x)), 1);
    return yk_add(x, dice_pick_formula(&m->dice, FORMULA_OF_POSITIVES)->build(&positive));
}

/* Each kink is multiplied by what is zero there, which makes it smooth. */
static yk_tensor kink(random_model *m, yk_tensor x, const char *name) {
    yk_tensor other = yk_random_uniform(m->yk, name, yk_tensor_shape(x));
    yk_tensor gap = yk_subtract(x, other);
    /* These need limits of their own, or several operands. */
    yk_tensor choices[] = {yk_clamp(gap, 0, 1e9),
                           yk_subtract(yk_maximum(x, other), yk_minimum(other, x)),
                           yk_where(yk_greater(x, other), gap, yk_power(gap, 3))};
    size_t choice = (size_t)roll(m, 0, 2 * COUNT_OF(choices) - 1);
    yk_tensor kinked = choice < COUNT_OF(choices)
                           ? choices[choice]
                           : dice_pick_formula(&m->dice, FORMULA_KINKED)->build(&gap);
    return yk_add(x, yk_tanh(yk_multiply(gap, kinked)));
}

static yk_tensor reduction(random_model *m, yk_tensor x, const char *name) {
    int axis = any_axis(m, x);
    yk_tensor noisy = untied(m, x, name);
    yk_tensor reduced[] = {yk_mean(x, axis),
                           yk_logsumexp(x, axis),
                           yk_variance(x, axis, 0),
                           yk_max(noisy, axis),
                           yk_min(noisy, axis),
                           yk_scale(yk_sum(x, axis), 0.1),
                           yk_scale(yk_argmax(noisy, axis), 0.01)};
    yk_shape kept = yk_tensor_shape(x);
    kept.dims[axis] = 1;
    yk_tensor chosen = yk_reshape(reduced[roll(m, 0, COUNT_OF(reduced) - 1)], kept);
    return yk_subtract(x, yk_scale(chosen, 0.5));
}

static yk_tensor softmax(random_model *m, yk_tensor x, const char *name) {
    (void)name;
    int axis = roll(m, 0, 4) ? any_axis(m, x) : YK_ALL_AXES;
    return yk_add(x, roll(m, 0, 1) ? yk_softmax(x, axis) : yk_scale(yk_log_softmax(x, axis), 0.1));
}

static yk_tensor batch_norm(random_model *m, yk_tensor x, const char *name) {
    int group_size = m->grouped || roll(m, 0, 1) ? roll(m, 2, 6) : 0;
    if (shape_elements(yk_tensor_shape(x)) == extent(x, 1)) {
        return x;
    }
    return yk_batch_norm(
        x, name, YK_OPTIONS(yk_batch_norm_options, .epsilon = EPSILON, .group_size = group_size));
}

static yk_tensor sample_norm(random_model *m, yk_tensor x, const char *name) {
    yk_norm_options options = {sizeof options, EPSILON, .no_bias = roll(m, 0, 1)};
    int kind = roll(m, 0, 2);
    if (kind == 0) {
        return yk_group_norm(x, name, divisor_of(m, extent(x, 1)), &options);
    }
    options.axes = MAX(any_axis(m, x), 1);
    return kind == 1 ? yk_layer_norm(x, name, &options) : yk_rms_norm(x, name, &options);
}

static yk_tensor dropout(random_model *m, yk_tensor x, const char *name) {
    return yk_dropout(x, name, 0.1F * (float)roll(m, 1, 4));
}

/* Turns an axis round, or moves along it. */
static yk_tensor shuffle(random_model *m, yk_tensor x, const char *name) {
    (void)name;
    int axis = any_axis(m, x);
    int64_t length = extent(x, axis);
    int by = roll(m, 0, length - 1);
    if (by > 0 && roll(m, 0, 1)) {
        yk_tensor parts[] = {yk_slice(x, axis, by, length - by), yk_slice(x, axis, 0, by)};
        return yk_concat(parts, 2, axis);
    }
    return yk_add(x, yk_slice(yk_pad(x, axis, by, 1, 0.5), axis, 0, length));
}

static yk_tensor gather(random_model *m, yk_tensor x, const char *name) {
    (void)name;
    int axis = any_axis(m, x);
    return yk_gather(x, axis, indices(m, yk_tensor_shape(x), extent(x, axis)));
}

static yk_tensor linear(random_model *m, yk_tensor x, const char *name) {
    bool is_picture = yk_tensor_shape(x).rank == 4;
    return yk_tanh(yk_linear(x, name, roll(m, 3, is_picture ? 9 : MAX_WIDTH)));
}

static yk_tensor permute(random_model *m, yk_tensor x, const char *name) {
    (void)name;
    return roll(m, 0, 1) ? yk_permute(x, YK_SHAPE(0, 3, 1, 2)) : yk_transpose(x, roll(m, 1, 2), 3);
}

static yk_tensor convolution(random_model *m, yk_tensor x, const char *name) {
    yk_conv2d_options options = {sizeof options, .groups = divisor_of(m, extent(x, 1))};
    options.stride = roll(m, 1, 2);
    options.padding = options.dilation = roll(m, 1, 2);
    int channels = options.groups * roll(m, 1, MAX(9 / options.groups, 1));
    bool transposed = MAX(extent(x, 2), extent(x, 3)) <= 6 && roll(m, 0, 1);
    return yk_tanh((transposed ? yk_conv_transpose2d : yk_conv2d)(x, name, channels, 3, &options));
}

static yk_tensor resampling(random_model *m, yk_tensor x, const char *name) {
    const yk_window_options window = {sizeof window, roll(m, 1, 2), .padding = 1};
    int height = roll(m, 1, 9);
    int width = roll(m, 1, 9);
    yk_tensor noisy = untied(m, x, name);
    yk_tensor results[] = {yk_max_pool(noisy, 3, &window), yk_average_pool(x, 3, &window),
                           yk_adaptive_average_pool(x, height, width),
                           yk_adaptive_max_pool(noisy, height, width),
                           yk_upsample(x, height, width, (yk_upsample_mode)roll(m, 0, 2))};
    return results[roll(m, 0, COUNT_OF(results) - 1)];
}

static yk_tensor attention(random_model *m, yk_tensor x, const char *name) {
    yk_attention_options options = {sizeof options, roll(m, 0, 1), .name = name};
    options.dropout = roll(m, 0, 2) ? 0 : 0.25F;
    if (roll(m, 0, 1)) {
        options.mask = yk_parameter(m->yk, name, YK_SHAPE(extent(x, 2), extent(x, 2)), NULL);
    }
    return yk_attention(yk_linear(x, name, extent(x, 3)), x, yk_sin(x), &options);
}

static yk_tensor batched_product(random_model *m, yk_tensor x, const char *name) {
    (void)name;
    yk_tensor other = roll(m, 0, 1) ? x : yk_mean(x, 0);
    return yk_tanh(yk_matmul(x, yk_transpose(other, -1, -2)));
}

static yk_tensor shared_linear(random_model *m, yk_tensor x, const char *name) {
    (void)m;
    return yk_linear(yk_tanh(yk_linear(x, name, extent(x, 1))), name, extent(x, 1));
}

static yk_tensor similarities(random_model *m, yk_tensor x, const char *name) {
    (void)m, (void)name;
    yk_tensor unit = yk_l2_normalize(yk_pad(x, 1, 0, 1, 1));
    return yk_matmul(yk_softmax(yk_matmul(unit, yk_transpose(unit, 0, 1)), 1), x);
}

static yk_tensor scramble(random_model *m, yk_tensor x, const char *name) {
    (void)m, (void)name;
    yk_tensor turned = yk_transpose(yk_reshape(x, YK_SHAPE(extent(x, 1), -1)), 0, 1);
    return yk_reshape(turned, yk_tensor_shape(x));
}

static yk_tensor embedding(random_model *m, yk_tensor x, const char *name) {
    int rows = roll(m, 1, 90);
    yk_tensor tokens = indices(m, YK_SHAPE(extent(x, 0)), rows);
    yk_tensor ramp = yk_scale(yk_arange(m->yk, extent(x, 1)), 0.01);
    yk_tensor parts[] = {
        yk_add(yk_multiply(x, yk_embedding(tokens, name, rows, extent(x, 1), NULL)), ramp),
        yk_one_hot(tokens, rows)};
    return yk_concat(parts, 2, 1);
}

static yk_tensor top_k(random_model *m, yk_tensor x, const char *name) {
    int k = roll(m, 1, MIN(extent(x, 1), 2));
    return yk_concat((yk_tensor[]){x, yk_top_k(untied(m, x, name), k, NULL)}, 2, 1);
}

/* Its gradient is a gradient of gradients. */
static yk_tensor slope(random_model *m, yk_tensor x, const char *name) {
    yk_tensor y = activation(m, yk_linear(sample_norm(m, x, "slope"), name, 5), name);
    return yk_add(x, yk_differentiate(yk_sum(y, YK_ALL_AXES), x));
}

static yk_tensor reverse(yk_tensor x, bool batch);

static void reverse_gradient(void *batch, const yk_tensor *inputs, yk_tensor result,
                             yk_tensor flowing_back, yk_tensor *gradients) {
    (void)inputs, (void)result;
    gradients[0] = reverse(flowing_back, batch != NULL);
}

static yk_tensor reverse(yk_tensor x, bool batch) {
    yk_context *yk = yk_tensor_context(x);
    const yk_custom_options options = {sizeof options,
                                       "reverse",
                                       batch ? ".f->bf" : "b.->bf",
                                       batch ? "return load(0, extent(0, 0) - 1 - at(0), at(1));"
                                             : "return load(0, at(0), extent(0, 1) - 1 - at(1));",
                                       reverse_gradient,
                                       batch ? yk : NULL};
    yk_custom_op *custom = NULL;
    assert_ok(yk, yk_custom_create(yk, &options, &custom));
    return yk_custom(custom, &x, 1, yk_tensor_shape(x));
}

static yk_tensor custom(random_model *m, yk_tensor x, const char *name) {
    (void)name;
    return reverse(x, roll(m, 0, 1));
}

static yk_tensor apply(random_model *m, layer *chosen, yk_tensor x) {
    yk_scope_begin(m->yk, phrase_format("layer%d", m->layers++).text);
    x = chosen(m, x, "part");
    yk_scope_end(m->yk);
    return x;
}

static yk_tensor apply_one_of(random_model *m, layer *const *own, size_t count, yk_tensor x) {
    static layer *const general[] = {activation,  kink,    reduction, softmax, batch_norm,
                                     sample_norm, dropout, shuffle,   gather,  linear};
    size_t chosen = (size_t)roll(m, 0, (int64_t)(count + COUNT_OF(general)) - 1);
    return apply(m, chosen < count ? own[chosen] : general[chosen - count], x);
}

yk_tensor random_picture_layer(random_model *m, yk_tensor x) {
    static layer *const own[] = {permute,    convolution, convolution, resampling,
                                 resampling, attention,   attention,   batched_product};
    return apply_one_of(m, own, COUNT_OF(own), x);
}

yk_tensor random_vector_layer(random_model *m, yk_tensor x) {
    static layer *const own[] = {shared_linear, similarities, scramble, embedding,
                                 top_k,         slope,        custom};
    x = extent(x, 1) > MAX_WIDTH ? apply(m, linear, x) : x;
    return apply_one_of(m, own, COUNT_OF(own), x);
}

static yk_tensor cross_entropy(random_model *m, yk_tensor logits) {
    int64_t classes = extent(logits, 1);
    int32_t labels[RANDOM_MAX_BATCH];
    for (int i = 0; i < RANDOM_MAX_BATCH; i++) {
        labels[i] = i % 5 == 4 ? YK_IGNORED_LABEL : roll(m, 0, classes - 1);
    }
    yk_cross_entropy_options options = {sizeof options, .smoothing = roll(m, 0, 1) * 0.1};
    if (roll(m, 0, 1)) {
        float *weights = random_floats((size_t)classes, 1);
        options.class_weights = yk_exp(yk_constant(m->yk, weights, YK_F32, YK_SHAPE(classes)));
        free(weights);
    }
    return yk_cross_entropy(logits, yk_input(m->yk, labels, YK_I32, YK_SHAPE(extent(logits, 0))),
                            &options);
}

yk_tensor random_head(random_model *m, yk_tensor x) {
    static yk_tensor (*const losses[])(yk_tensor, yk_tensor, const yk_loss_options *) = {
        yk_binary_cross_entropy_with_logits, yk_l1_loss, yk_mse_loss};
    yk_tensor y = yk_linear(yk_tanh(x), "head", roll(m, 2, 60));
    if (roll(m, 0, 1)) {
        return cross_entropy(m, y);
    }
    yk_tensor targets = yk_random_uniform(m->yk, "targets", yk_tensor_shape(y));
    const yk_loss_options options = {sizeof options,
                                     roll(m, 0, 1) ? YK_REDUCE_PER_SAMPLE : YK_REDUCE_MEAN};
    return yk_mean(losses[roll(m, 0, COUNT_OF(losses) - 1)](y, targets, &options), YK_ALL_AXES);
}
