/* Layers, written on the public API alone. */
#include "base/options.h"
#include "base/shape.h"
#include "nn/scaffold.h"

#include <inttypes.h>
#include <math.h>

/* PyTorch starts weights and biases alike: uniform within 1 / sqrt(inputs of one output). */
static yk_tensor start(yk_context *yk, const char *name, yk_shape shape, double inputs,
                       const yk_parameter_options *chosen) {
    const yk_parameter_options *usual =
        YK_OPTIONS(yk_parameter_options, .spread = 1 / sqrt(inputs));
    return yk_parameter(yk, name, shape, chosen ? chosen : usual);
}

static yk_tensor linear(const char *call, yk_tensor x, const char *name, int64_t out_features,
                        const yk_linear_options *options) {
    yk_linear_options o;
    OPTIONS_READ(o, options);
    if (!layer_begin(call, x, name, 1, YK_MAX_RANK, "[..., features]")) {
        return layer_failed(x);
    }
    yk_context *yk = yk_tensor_context(x);
    yk_shape shape = yk_tensor_shape(x);
    int64_t features = shape.dims[shape.rank - 1];
    yk_shape matrix = YK_SHAPE(out_features, features);
    layer_check_weight(call, x, matrix, features, "features");
    yk_tensor weight = start(yk, "weight", matrix, (double)features, o.weight);
    /* In [T, B, features], the rows of each device are consecutive only with the batch first. */
    int samples = yk_tensor_batch_axis(x);
    samples = samples > 0 && samples < shape.rank - 1 ? samples : 0;
    x = yk_transpose(x, 0, samples);
    shape = yk_tensor_shape(x);
    yk_tensor rows = yk_reshape(x, YK_SHAPE(-1, features));
    yk_tensor y = yk_matmul(rows, yk_transpose(weight, 0, 1));
    if (!o.no_bias) {
        y = yk_add(y, start(yk, "bias", YK_SHAPE(out_features), (double)features, o.bias));
    }
    shape.dims[shape.rank > 0 ? shape.rank - 1 : 0] = out_features;
    return layer_end(yk_transpose(yk_reshape(y, shape), 0, samples));
}

yk_tensor yk_linear(yk_tensor x, const char *name, int64_t out_features) {
    return linear(__func__, x, name, out_features, NULL);
}

yk_tensor yk_linear_with(yk_tensor x, const char *name, int64_t out_features,
                         const yk_linear_options *options) {
    return linear(__func__, x, name, out_features, options);
}

static yk_tensor refuse_groups(const char *call, yk_tensor x, const char *name,
                               int64_t out_channels, int32_t groups) {
    yk_failure words;
    failure_set(&words, YK_OK,
                "%s \"%s\": the channels of the input %s and the %" PRId64
                " of the result do not fall into %d groups",
                call, name, shape_phrase(yk_tensor_shape(x)).text, out_channels, groups);
    return yk_refuse(yk_tensor_context(x), words.message);
}

static yk_tensor convolution(const char *call, bool transposed, yk_tensor x, const char *name,
                             int64_t out_channels, int kernel_size,
                             const yk_conv2d_options *options) {
    yk_conv2d_options o;
    OPTIONS_READ(o, options);
    if (!layer_begin(call, x, name, 4, 4, "[B, C, H, W]")) {
        return layer_failed(x);
    }
    yk_context *yk = yk_tensor_context(x);
    int64_t channels = yk_tensor_shape(x).dims[1];
    int32_t groups = o.groups ? o.groups : 1;
    if (groups < 0 || channels % groups != 0 || out_channels % groups != 0) {
        return refuse_groups(call, layer_end(x), name, out_channels, groups);
    }
    yk_shape shape = transposed
                         ? YK_SHAPE(channels, out_channels / groups, kernel_size, kernel_size)
                         : YK_SHAPE(out_channels, channels / groups, kernel_size, kernel_size);
    /* PyTorch counts the weight's second axis even where that has the outputs. */
    double inputs = (double)shape.dims[1] * kernel_size * kernel_size;
    layer_check_weight(call, x, shape, channels, "channels");
    yk_tensor y = (transposed ? yk_convolve_transposed : yk_convolve)(
        x, start(yk, "weight", shape, inputs, o.weight),
        YK_OPTIONS(yk_window_options, .stride = o.stride, .padding = o.padding,
                   .dilation = o.dilation, .groups = groups, .output_padding = o.output_padding));
    if (!o.no_bias) {
        yk_tensor bias = start(yk, "bias", YK_SHAPE(out_channels), inputs, o.bias);
        y = yk_add(y, layer_per_channel(bias, 4));
    }
    return layer_end(y);
}

yk_tensor yk_conv2d(yk_tensor x, const char *name, int64_t out_channels, int kernel_size,
                    const yk_conv2d_options *options) {
    return convolution(__func__, false, x, name, out_channels, kernel_size, options);
}

yk_tensor yk_conv_transpose2d(yk_tensor x, const char *name, int64_t out_channels, int kernel_size,
                              const yk_conv2d_options *options) {
    return convolution(__func__, true, x, name, out_channels, kernel_size, options);
}
