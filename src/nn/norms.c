/* Normalisation layers, written on the public API alone. */
#include "base/options.h"
#include "base/shape.h"
#include "nn/scaffold.h"

#include <float.h>
#include <inttypes.h>

static yk_tensor buffer(yk_context *yk, const char *name, yk_shape shape, yk_dtype type,
                        double start) {
    return yk_parameter(
        yk, name, shape,
        YK_OPTIONS(yk_parameter_options, .center = start, .buffer = true, .type = type));
}

static void blend_into(yk_tensor running, yk_tensor latest, double momentum) {
    yk_tensor old = yk_scale(running, 1 - momentum);
    yk_assign(running, yk_add(old, yk_scale(latest, momentum)));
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
    if (!(momentum >= 0 && momentum <= 1 && epsilon >= 0 && o.group_size >= 0)) {
        return yk_refuse(
            yk,
            "yk_batch_norm: momentum must be from 0 to 1, and epsilon and group_size 0 or more");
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
        yk_tensor deviation = yk_sqrt(yk_shift(running_variance, epsilon));
        yk_tensor scale = layer_per_channel(yk_divide(weight, deviation), rank);
        yk_tensor centred = yk_subtract(x, layer_per_channel(running_mean, rank));
        /* The weight's gradient needs this, so mixed precision should store it in 16 bits. */
        centred = yk_tensor_type(x) == YK_F32 ? yk_cast_like(centred, x) : centred;
        yk_tensor y = yk_add(yk_multiply(centred, scale), layer_per_channel(bias, rank));
        return layer_end(yk_tensor_type(x) == YK_I32 ? y : yk_cast_like(y, x));
    }
    yk_tensor mean;
    yk_tensor variance;
    yk_tensor y = yk_normalize_batch(x, o.group_size, weight, bias, epsilon, &mean, &variance);
    blend_into(running_mean, mean, momentum);
    blend_into(running_variance, variance, momentum);
    yk_assign(batches, yk_add(batches, yk_cast(yk_scalar(yk, 1), YK_I32)));
    return layer_end(y);
}

typedef struct factors {
    yk_tensor weight;
    yk_tensor bias;
} factors;

static factors create_factors(const char *call, yk_tensor x, yk_shape shape, const char *unit,
                              const yk_norm_options *o) {
    yk_context *yk = yk_tensor_context(x);
    factors made = {YK_NO_TENSOR, YK_NO_TENSOR};
    if (!(option_number(o->epsilon, 0) >= 0)) {
        yk_refuse(yk,
                  phrase_format("%s: epsilon is %g, and must be 0 or more", call, o->epsilon).text);
    } else if (!o->no_parameters) {
        layer_check_weight(call, x, shape, shape_elements(shape), unit);
        made.weight =
            yk_parameter(yk, "weight", shape, YK_OPTIONS(yk_parameter_options, .center = 1));
        made.bias = o->no_bias ? YK_NO_TENSOR : yk_parameter(yk, "bias", shape, NULL);
    }
    return made;
}

/* Opens the scope of a layer that normalises the last axes, and resolves their count. */
static bool begin_last_axes(const char *call, yk_tensor x, const char *name, yk_norm_options *o,
                            factors *made) {
    o->axes = o->axes ? o->axes : 1;
    phrase expected = phrase_format("a tensor with the last %d axes to normalise", o->axes);
    if (!layer_begin(call, x, name, o->axes, o->axes > 0 ? YK_MAX_RANK : -1, expected.text)) {
        return false;
    }
    *made = create_factors(call, x, shape_last(yk_tensor_shape(x), o->axes), "features", o);
    return true;
}

yk_tensor yk_layer_norm(yk_tensor x, const char *name, const yk_norm_options *options) {
    yk_norm_options o;
    OPTIONS_READ(o, options);
    factors f;
    if (!begin_last_axes(__func__, x, name, &o, &f)) {
        return layer_failed(x);
    }
    return layer_end(
        yk_normalize_layer(x, o.axes, f.weight, f.bias, option_number(o.epsilon, 1e-5)));
}

yk_tensor yk_rms_norm(yk_tensor x, const char *name, const yk_norm_options *options) {
    yk_norm_options o;
    OPTIONS_READ(o, options);
    o.no_bias = true;
    factors f;
    if (!begin_last_axes(__func__, x, name, &o, &f)) {
        return layer_failed(x);
    }
    return layer_end(yk_normalize_rms(x, o.axes, f.weight, option_number(o.epsilon, FLT_EPSILON)));
}

yk_tensor yk_group_norm(yk_tensor x, const char *name, int64_t groups,
                        const yk_norm_options *options) {
    yk_norm_options o;
    OPTIONS_READ(o, options);
    yk_shape shape = yk_tensor_shape(yk_accept(x, __func__));
    bool divides = groups > 0 && shape.dims[1] % groups == 0;
    phrase expected = phrase_format("[B, C, ...] with a C that %" PRId64 " groups divide", groups);
    if (!layer_begin(__func__, x, name, 2, divides ? YK_MAX_RANK : 0, expected.text)) {
        return layer_failed(x);
    }
    if (o.axes != 0) {
        return yk_refuse(yk_tensor_context(x),
                         "yk_group_norm: the option `axes` is for layer and RMS norm only");
    }
    factors f = create_factors(__func__, x, YK_SHAPE(shape.dims[1]), "channels", &o);
    return layer_end(
        yk_normalize_groups(x, groups, f.weight, f.bias, option_number(o.epsilon, 1e-5)));
}
