/* Normalisation layers, written on the public API alone. */
#include "base/options.h"
#include "nn/scaffold.h"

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
    if (!layer_begin(__func__, x, name, 2, YK_MAX_RANK, "[B, C, ...]")) {
        return layer_failed(x);
    }
    yk_context *yk = yk_tensor_context(x);
    if (!(momentum >= 0 && momentum <= 1 && epsilon >= 0)) {
        return yk_refuse(yk, "yk_batch_norm: momentum must be from 0 to 1, and epsilon 0 or more");
    }
    int rank = yk_tensor_shape(x).rank;
    yk_shape channels = YK_SHAPE(yk_tensor_shape(x).dims[1]);
    layer_check_weight(__func__, x, channels, channels.dims[0], "channels");
    yk_tensor weight =
        yk_parameter(yk, "weight", channels, YK_OPTIONS(yk_parameter_options, .center = 1));
    yk_tensor bias = yk_parameter(yk, "bias", channels, NULL);
    yk_tensor running_mean = buffer(yk, "running_mean", channels, YK_F32, 0);
    yk_tensor running_variance = buffer(yk, "running_var", channels, YK_F32, 1);
    yk_tensor batches = buffer(yk, "num_batches_tracked", YK_SCALAR_SHAPE, YK_I32, 0);

    if (!yk_is_training(yk)) {
        yk_tensor deviation = yk_sqrt(yk_add(running_variance, yk_scalar(yk, (float)epsilon)));
        yk_tensor scale = layer_per_channel(yk_divide(weight, deviation), rank);
        yk_tensor scaled =
            yk_multiply(yk_subtract(x, layer_per_channel(running_mean, rank)), scale);
        yk_tensor y = yk_add(scaled, layer_per_channel(bias, rank));
        return layer_end(yk_tensor_type(x) == YK_BF16 ? yk_cast(y, YK_BF16) : y);
    }
    yk_tensor mean;
    yk_tensor variance;
    yk_tensor y = yk_normalize_batch(x, weight, bias, epsilon, &mean, &variance);
    blend_into(running_mean, mean, momentum);
    blend_into(running_variance, variance, momentum);
    yk_assign(batches, yk_add(batches, yk_cast(yk_scalar(yk, 1), YK_I32)));
    return layer_end(y);
}
