/* Layers, written on the public API alone. */
#include "base/options.h"
#include "nn/scaffold.h"

#include <math.h>

/* PyTorch starts weights and biases alike: uniform within 1 / sqrt(inputs of one output). */
static yk_tensor uniform(yk_context *yk, const char *name, yk_shape shape, double inputs) {
    return yk_parameter(yk, name, shape,
                        YK_OPTIONS(yk_parameter_options, .spread = 1 / sqrt(inputs)));
}

yk_tensor yk_linear(yk_tensor x, const char *name, int64_t out_features) {
    if (!layer_begin(__func__, x, name, 1, YK_MAX_RANK, "[..., features]")) {
        return layer_failed(x);
    }
    yk_context *yk = yk_tensor_context(x);
    yk_shape shape = yk_tensor_shape(x);
    int64_t features = shape.dims[shape.rank - 1];
    layer_check_weight(__func__, x, YK_SHAPE(out_features, features), features, "features");
    yk_tensor weight = uniform(yk, "weight", YK_SHAPE(out_features, features), (double)features);
    yk_tensor bias = uniform(yk, "bias", YK_SHAPE(out_features), (double)features);
    yk_tensor rows = yk_reshape(x, YK_SHAPE(-1, features));
    yk_tensor y = yk_add(yk_matmul(rows, yk_transpose(weight, 0, 1)), bias);
    shape.dims[shape.rank - 1] = out_features;
    return layer_end(yk_reshape(y, shape));
}

yk_tensor yk_conv2d(yk_tensor x, const char *name, int64_t out_channels, int kernel_size,
                    const yk_conv2d_options *options) {
    yk_conv2d_options o;
    OPTIONS_READ(o, options);
    if (!layer_begin(__func__, x, name, 4, 4, "[B, C, H, W]")) {
        return layer_failed(x);
    }
    yk_context *yk = yk_tensor_context(x);
    int64_t channels = yk_tensor_shape(x).dims[1];
    yk_shape shape = YK_SHAPE(out_channels, channels, kernel_size, kernel_size);
    double inputs = (double)channels * kernel_size * kernel_size;
    layer_check_weight(__func__, x, shape, channels, "channels");
    yk_tensor y = yk_convolve(x, uniform(yk, "weight", shape, inputs),
                              YK_OPTIONS(yk_window_options, .stride = o.stride,
                                         .padding = o.padding, .dilation = o.dilation));
    if (!o.no_bias) {
        y = yk_add(y, layer_per_channel(uniform(yk, "bias", YK_SHAPE(out_channels), inputs), 4));
    }
    return layer_end(y);
}
