#include "support/random_graphs.h"

#include "base/random.h"
#include "base/shape.h"
#include "support/testing.h"

#include <stdlib.h>

int dice_throw(dice *d, int low, int high) {
    return low + (int)(random_bits(d->seed, d->throws++) % (uint64_t)(high - low + 1));
}

int random_rounds(int usual) {
    const char *given = getenv("YOKE_TEST_ROUNDS");
    return given ? (int)strtol(given, NULL, 10) : usual;
}

static yk_tensor squash(yk_tensor x) {
    return yk_divide(x, yk_sqrt(yk_add(yk_multiply(x, x), yk_scalar(yk_tensor_context(x), 1))));
}

static yk_tensor picture_layer(dice *d, yk_tensor x, const char *name) {
    yk_shape shape = yk_tensor_shape(x);
    switch (dice_throw(d, 0, 3)) {
    case 0:
        return yk_add(x, squash(yk_batch_norm(x, name, NULL)));
    case 1:
        return yk_transpose(x, dice_throw(d, 1, 2), 3);
    case 2:
        return yk_linear(x, name, shape.dims[3] + 1);
    default: {
        int channels = dice_throw(d, 1, 9);
        return squash(
            yk_conv2d(x, name, channels, 3,
                      YK_OPTIONS(yk_conv2d_options, .padding = 1, .stride = dice_throw(d, 1, 2))));
    }
    }
}

static yk_tensor vector_layer(dice *d, yk_tensor x, const char *name) {
    yk_shape shape = yk_tensor_shape(x);
    switch (dice_throw(d, 0, 6)) {
    case 0:
        return yk_dropout(x, name, 0.3F);
    case 1:
        return yk_subtract(x, yk_multiply(yk_mean(x, 0), yk_scalar(yk_tensor_context(x), 0.5F)));
    case 2:
        return yk_linear(squash(yk_linear(x, name, shape.dims[1])), name, shape.dims[1]);
    case 3:
        return yk_add(
            x, yk_matmul(yk_matmul(x, yk_transpose(yk_l2_normalize(x), 0, 1)), yk_l2_normalize(x)));
    case 4:
        return yk_reshape(yk_transpose(yk_reshape(x, YK_SHAPE(shape.dims[1], -1)), 0, 1), shape);
    case 5:
        return yk_subtract(x, yk_logsumexp(x, YK_ALL_AXES));
    default:
        return squash(yk_linear(x, name, dice_throw(d, 2, 150)));
    }
}

yk_tensor random_loss(yk_context *yk, uint64_t seed) {
    dice d = {seed};
    yk_shape shape = {4};
    for (int axis = 0; axis < 4; axis++) {
        shape.dims[axis] = axis == 0   ? dice_throw(&d, 1, 24)
                           : axis == 1 ? dice_throw(&d, 1, 4)
                                       : dice_throw(&d, 3, 8);
    }
    float *pixels = random_floats((size_t)shape_elements(shape), seed);
    yk_tensor x = yk_input(yk, pixels, YK_F32, shape);
    free(pixels);
    for (int layer = dice_throw(&d, 0, 2); layer > 0; layer--) {
        x = picture_layer(&d, x, phrase_format("picture%d", layer).text);
    }
    x = yk_flatten(x);
    for (int layer = dice_throw(&d, 1, 3); layer > 0; layer--) {
        x = squash(vector_layer(&d, x, phrase_format("vector%d", layer).text));
    }
    int classes = dice_throw(&d, 2, 60);
    int32_t labels[24];
    for (int i = 0; i < shape.dims[0]; i++) {
        labels[i] = i % 5 == 4 ? YK_IGNORED_LABEL : dice_throw(&d, 0, classes - 1);
    }
    yk_tensor logits = yk_linear(x, "head", classes);
    return yk_cross_entropy(logits, yk_input(yk, labels, YK_I32, YK_SHAPE(shape.dims[0])), NULL);
}
