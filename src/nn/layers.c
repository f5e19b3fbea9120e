/* Layers, written on the public API alone. */
#include "base/options.h"
#include "base/shape.h"

#include <inttypes.h>
#include <math.h>
#include <yoke/yoke.h>

/* Opens the layer's scope. False if that or its input has failed, or the rank is wrong. */
static bool begin_layer(const char *call, yk_tensor x, const char *name, int min_rank, int max_rank,
                        const char *expected) {
    yk_context *yk = yk_tensor_context(x);
    yk_shape shape = yk_tensor_shape(x);
    if (shape.rank >= min_rank && shape.rank <= max_rank && name && *name) {
        yk_scope_begin(yk, name);
        return yk_tensor_shape(x).rank >= 0;
    }
    yk_failure words;
    if (name && *name) {
        failure_set(&words, YK_OK, "%s \"%s\": the input %s is not %s", call, name,
                    shape_phrase(shape).text, expected);
    } else {
        failure_set(&words, YK_OK, "%s: the name is missing", call);
    }
    yk_refuse(yk, words.message);
    return false;
}

static yk_tensor end_layer(yk_tensor y) {
    yk_scope_end(yk_tensor_context(y));
    return y;
}

static yk_tensor failed(yk_tensor x) {
    return yk_refuse(yk_tensor_context(x), NULL);
}

/* Explains a weight that exists with another shape in the layer's own terms. */
static void check_weight(const char *call, yk_tensor x, yk_shape needed, int64_t width,
                         const char *unit) {
    yk_context *yk = yk_tensor_context(x);
    const yk_parameter_info *known = yk_parameter_find(yk, "weight");
    if (known && !shape_equal(known->shape, needed)) {
        yk_failure words;
        failure_set(&words, YK_OK,
                    "%s: the input %s has %" PRId64
                    " %s, and the layer needs the weight %s, but the "
                    "one %s%s is %s",
                    call, shape_phrase(yk_tensor_shape(x)).text, width, unit,
                    shape_phrase(needed).text, known->source ? "loaded from " : "that exists",
                    known->source ? known->source : "", shape_phrase(known->shape).text);
        yk_refuse(yk, words.message);
    }
}

/* PyTorch starts weights and biases alike: uniform within 1 / sqrt(inputs of one output). */
static yk_tensor uniform(yk_context *yk, const char *name, yk_shape shape, double inputs) {
    return yk_parameter(yk, name, shape,
                        YK_OPTIONS(yk_parameter_options, .spread = 1 / sqrt(inputs)));
}

yk_tensor yk_linear(yk_tensor x, const char *name, int64_t out_features) {
    if (!begin_layer(__func__, x, name, 1, YK_MAX_RANK, "[..., features]")) {
        return failed(x);
    }
    yk_context *yk = yk_tensor_context(x);
    yk_shape shape = yk_tensor_shape(x);
    int64_t features = shape.dims[shape.rank - 1];
    check_weight(__func__, x, YK_SHAPE(out_features, features), features, "features");
    yk_tensor weight = uniform(yk, "weight", YK_SHAPE(out_features, features), (double)features);
    yk_tensor bias = uniform(yk, "bias", YK_SHAPE(out_features), (double)features);
    yk_tensor rows = yk_reshape(x, YK_SHAPE(-1, features));
    yk_tensor y = yk_add(yk_matmul(rows, yk_transpose(weight, 0, 1)), bias);
    shape.dims[shape.rank - 1] = out_features;
    return end_layer(yk_reshape(y, shape));
}

/* [C] to [C, 1, ...], to be broadcast against a tensor [B, C, ...] of this rank. */
static yk_tensor per_channel(yk_tensor values, int rank) {
    yk_shape shape = {rank - 1, {-1, 1, 1, 1, 1}};
    return yk_reshape(values, shape);
}

yk_tensor yk_conv2d(yk_tensor x, const char *name, int64_t out_channels, int kernel_size,
                    const yk_conv2d_options *options) {
    yk_conv2d_options o;
    OPTIONS_READ(o, options);
    if (!begin_layer(__func__, x, name, 4, 4, "[B, C, H, W]")) {
        return failed(x);
    }
    yk_context *yk = yk_tensor_context(x);
    int64_t channels = yk_tensor_shape(x).dims[1];
    yk_shape shape = YK_SHAPE(out_channels, channels, kernel_size, kernel_size);
    double inputs = (double)channels * kernel_size * kernel_size;
    check_weight(__func__, x, shape, channels, "channels");
    yk_tensor y = yk_convolve(x, uniform(yk, "weight", shape, inputs),
                              YK_OPTIONS(yk_window_options, .stride = o.stride,
                                         .padding = o.padding, .dilation = o.dilation));
    if (!o.no_bias) {
        y = yk_add(y, per_channel(uniform(yk, "bias", YK_SHAPE(out_channels), inputs), 4));
    }
    return end_layer(y);
}

static yk_tensor buffer(yk_context *yk, const char *name, yk_shape shape, yk_dtype type,
                        double start) {
    return yk_parameter(
        yk, name, shape,
        YK_OPTIONS(yk_parameter_options, .center = start, .buffer = true, .type = type));
}

static void blend_into(yk_tensor running, yk_tensor latest, double momentum) {
    yk_context *yk = yk_tensor_context(running);
    yk_tensor old = yk_multiply(running, yk_scalar(yk, (float)(1 - momentum)));
    yk_assign(running, yk_add(old, yk_multiply(latest, yk_scalar(yk, (float)momentum))));
}

yk_tensor yk_batch_norm(yk_tensor x, const char *name, const yk_batch_norm_options *options) {
    yk_batch_norm_options o;
    OPTIONS_READ(o, options);
    double momentum = option_number(o.momentum, 0.1);
    double epsilon = option_number(o.epsilon, 1e-5);
    if (!begin_layer(__func__, x, name, 2, YK_MAX_RANK, "[B, C, ...]")) {
        return failed(x);
    }
    yk_context *yk = yk_tensor_context(x);
    if (!(momentum >= 0 && momentum <= 1 && epsilon >= 0)) {
        return yk_refuse(yk, "yk_batch_norm: momentum must be from 0 to 1, and epsilon 0 or more");
    }
    int rank = yk_tensor_shape(x).rank;
    yk_shape channels = YK_SHAPE(yk_tensor_shape(x).dims[1]);
    check_weight(__func__, x, channels, channels.dims[0], "channels");
    yk_tensor weight =
        yk_parameter(yk, "weight", channels, YK_OPTIONS(yk_parameter_options, .center = 1));
    yk_tensor bias = yk_parameter(yk, "bias", channels, NULL);
    yk_tensor running_mean = buffer(yk, "running_mean", channels, YK_F32, 0);
    yk_tensor running_variance = buffer(yk, "running_var", channels, YK_F32, 1);
    yk_tensor batches = buffer(yk, "num_batches_tracked", YK_SCALAR_SHAPE, YK_I32, 0);

    if (!yk_is_training(yk)) {
        yk_tensor deviation = yk_sqrt(yk_add(running_variance, yk_scalar(yk, (float)epsilon)));
        yk_tensor scale = per_channel(yk_divide(weight, deviation), rank);
        yk_tensor scaled = yk_multiply(yk_subtract(x, per_channel(running_mean, rank)), scale);
        yk_tensor y = yk_add(scaled, per_channel(bias, rank));
        return end_layer(yk_tensor_type(x) == YK_BF16 ? yk_cast(y, YK_BF16) : y);
    }
    yk_tensor mean;
    yk_tensor variance;
    yk_tensor y = yk_normalize_batch(x, weight, bias, epsilon, &mean, &variance);
    blend_into(running_mean, mean, momentum);
    blend_into(running_variance, variance, momentum);
    yk_assign(batches, yk_add(batches, yk_cast(yk_scalar(yk, 1), YK_I32)));
    return end_layer(y);
}
