#include "support/composed.h"

#include "base/shape.h"
#include "support/testing.h"

#include <stdlib.h>

enum { CLASSES = 301, WIDTH = 8, TOKENS = 3 };

static yk_tensor floats(yk_context *yk, yk_shape shape, uint64_t seed) {
    float *values = random_floats((size_t)shape_elements(shape), seed);
    yk_tensor x = yk_input(yk, values, YK_F32, shape);
    free(values);
    return x;
}

static yk_tensor integers(yk_context *yk, yk_shape shape, int32_t limit, bool some_ignored) {
    int32_t values[256];
    for (int32_t i = 0; i < shape_elements(shape); i++) {
        values[i] = some_ignored && i % 5 == 3 ? YK_IGNORED_LABEL : (i * i * 37 + i) % limit;
    }
    return yk_input(yk, values, YK_I32, shape);
}

static yk_tensor residual(yk_tensor x, const char *name) {
    yk_context *yk = yk_tensor_context(x);
    yk_scope_begin(yk, name);
    yk_tensor inner = yk_tanh(yk_linear(yk_layer_norm(x, "norm", NULL), "up", 12));
    x = yk_add(x, yk_dropout(yk_linear(inner, "down", WIDTH), "drop", 0.25F));
    yk_scope_end(yk);
    return x;
}

static yk_tensor language_model(yk_context *yk, int64_t rows) {
    yk_tensor tokens = integers(yk, YK_SHAPE(rows, TOKENS), CLASSES, false);
    yk_tensor x =
        residual(residual(yk_embedding(tokens, "head", CLASSES, WIDTH, NULL), "first"), "second");
    yk_tensor table = yk_parameter(yk, "head.weight", YK_SHAPE(CLASSES, WIDTH), NULL);
    yk_tensor logits = yk_matmul(yk_reshape(x, YK_SHAPE(-1, WIDTH)), yk_transpose(table, 0, 1));
    return yk_cross_entropy(logits, integers(yk, YK_SHAPE(rows * TOKENS), CLASSES, true),
                            YK_OPTIONS(yk_cross_entropy_options, .smoothing = 0.1));
}

static yk_tensor normed_convolution(yk_tensor x, const char *name) {
    yk_scope_begin(yk_tensor_context(x), name);
    x = yk_conv2d(x, "conv", 3, 2, YK_OPTIONS(yk_conv2d_options, .no_bias = true));
    x = yk_tanh(yk_batch_norm(x, "bn", YK_OPTIONS(yk_batch_norm_options, .group_size = 2)));
    yk_scope_end(yk_tensor_context(x));
    return x;
}

/* The best logits are part of the loss, so that the passes that find them are checked. */
static yk_tensor picture_model(yk_context *yk, int64_t rows) {
    yk_tensor x = normed_convolution(floats(yk, YK_SHAPE(rows, 2, 4, 4), 1), "first");
    yk_tensor logits = yk_linear(yk_flatten(normed_convolution(x, "second")), "head", CLASSES);
    yk_tensor best = yk_mean(yk_detach(yk_top_k(logits, 2, NULL)), YK_ALL_AXES);
    yk_tensor weights = yk_shift(yk_cast(yk_arange(yk, CLASSES), YK_F32), 100);
    return yk_add(best,
                  yk_cross_entropy(logits, integers(yk, YK_SHAPE(rows), CLASSES, true),
                                   YK_OPTIONS(yk_cross_entropy_options, .class_weights = weights)));
}

static yk_tensor tower(yk_context *yk, int64_t rows, uint64_t seed) {
    yk_tensor x = residual(residual(floats(yk, YK_SHAPE(rows, WIDTH), seed), "first"), "second");
    return yk_l2_normalize(yk_linear(x, "head", WIDTH));
}

static yk_tensor contrastive_model(yk_context *yk, int64_t rows) {
    yk_tensor left = tower(yk, rows, 1);
    yk_tensor similarities = yk_matmul(left, yk_transpose(tower(yk, rows, 2), 0, 1));
    return yk_cross_entropy(similarities, yk_arange(yk, rows), NULL);
}

static yk_tensor without_last_token(yk_tensor logits) {
    return yk_slice(logits, 1, 0, TOKENS - 1);
}

/* A cosine head with a margin and a loss written by hand, which also learns from a second head. */
static yk_tensor distilled_model(yk_context *yk, int64_t rows) {
    yk_tensor x = floats(yk, YK_SHAPE(rows, TOKENS, WIDTH), 1);
    x = residual(residual(x, "first"), "second");
    yk_tensor centers = yk_l2_normalize(
        yk_parameter(yk, "head.weight", YK_SHAPE(CLASSES, WIDTH),
                     YK_OPTIONS(yk_parameter_options, .initializer = YK_INIT_NORMAL, .spread = 1)));
    yk_tensor cosines = without_last_token(yk_matmul(x, yk_transpose(centers, 0, 1)));
    yk_tensor labels = integers(yk, YK_SHAPE(rows, TOKENS - 1), CLASSES, false);
    yk_tensor logs = yk_log_softmax(yk_subtract(cosines, yk_one_hot(labels, CLASSES)), -1);
    yk_tensor hard = yk_gather(logs, -1, yk_reshape(labels, YK_SHAPE(rows, TOKENS - 1, 1)));
    yk_tensor taught = yk_softmax(without_last_token(yk_linear(x, "head.teacher", CLASSES)), -1);
    yk_tensor soft = yk_sum(yk_multiply(taught, logs), -1);
    return yk_negate(yk_add(yk_mean(hard, YK_ALL_AXES), yk_mean(soft, YK_ALL_AXES)));
}

yk_tensor composed_loss(yk_context *yk, int model, int64_t rows) {
    static yk_tensor (*const models[COMPOSED_MODELS])(yk_context *, int64_t) = {
        language_model, picture_model, contrastive_model, distilled_model};
    return models[model](yk, rows);
}

yk_placement_options random_placement(dice *d, int devices) {
    static const char *const splits[] = {NULL, "head", "head.weight", "*"};
    static const char *const regions[] = {NULL, "first,second", "*"};
    yk_placement_options o = {sizeof o, .micro_batches = dice_throw(d, 0, 4)};
    o.recompute = regions[dice_throw(d, 0, 2)];
    if (dice_throw(d, 0, 2) == 0) {
        o.kind = YK_PLACE_PIPELINE;
        o.stages = devices <= 3 && dice_throw(d, 0, 1) ? "first|second|head" : NULL;
    } else {
        o.split = splits[dice_throw(d, 0, 3)];
    }
    return o;
}
