/* The two small models, mlp and cnn. */
#include "models/parts.h"

yk_tensor yk_mlp(yk_tensor x, const yk_model_options *options) {
    yk_model_options o = model_options(options, 10);
    x = yk_flatten(yk_accept(x, __func__));
    return model_head(yk_relu(yk_linear(x, "fc1", o.hidden)), "fc2", &o);
}

/* [B, C, H, W] to [B, channels, H / 2, W / 2] */
static yk_tensor stage(yk_tensor x, const char *convolution, const char *norm, int64_t channels,
                       const yk_model_options *o) {
    x = yk_conv2d(x, convolution, channels, 3,
                  YK_OPTIONS(yk_conv2d_options, .padding = 1, .no_bias = true));
    return yk_max_pool(yk_relu(model_norm(x, norm, o)), 2, NULL);
}

yk_tensor yk_cnn(yk_tensor x, const yk_model_options *options) {
    yk_model_options o = model_options(options, 10);
    x = stage(model_pictures(__func__, x), "conv1", "bn1", 16, &o);
    x = stage(x, "conv2", "bn2", 32, &o);
    return model_head(yk_flatten(x), "fc", &o);
}
