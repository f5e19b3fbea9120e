#include "base/options.h"

#include <yoke/yoke.h>

static yk_model_options read_options(const yk_model_options *given) {
    yk_model_options o;
    OPTIONS_READ(o, given);
    o.classes = o.classes ? o.classes : 10;
    o.hidden = o.hidden ? o.hidden : 500;
    return o;
}

yk_tensor yk_mlp(yk_tensor x, const yk_model_options *options) {
    yk_model_options o = read_options(options);
    x = yk_relu(yk_linear(yk_flatten(x), "fc1", o.hidden)); /* [B, hidden] */
    return yk_linear(yk_dropout(x, "dropout", o.dropout), "fc2", o.classes);
}

/* [B, C, H, W] to [B, channels, H / 2, W / 2] */
static yk_tensor stage(yk_tensor x, const char *convolution, const char *norm, int64_t channels) {
    x = yk_conv2d(x, convolution, channels, 3,
                  YK_OPTIONS(yk_conv2d_options, .padding = 1, .no_bias = true));
    return yk_max_pool(yk_relu(yk_batch_norm(x, norm, NULL)), 2, NULL);
}

yk_tensor yk_cnn(yk_tensor x, const yk_model_options *options) {
    yk_model_options o = read_options(options);
    x = stage(stage(x, "conv1", "bn1", 16), "conv2", "bn2", 32);
    return yk_linear(yk_dropout(yk_flatten(x), "dropout", o.dropout), "fc", o.classes);
}
