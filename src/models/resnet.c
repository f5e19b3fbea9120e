/* ResNets (He and others, 2015) as torchvision builds them: a bottleneck strides in its 3x3
 * convolution. */
#include "base/text.h"
#include "models/parts.h"

#include <math.h>

enum { STAGES = 4, STEM_CHANNELS = 64, BOTTLENECK_EXPANSION = 4 };

/* The part of a block that is added to its input. */
typedef yk_tensor residual_branch(yk_tensor x, int64_t width, int stride,
                                  const yk_model_options *o);

/* Without a bias, padded to keep the size, and started by Kaiming's rule for the fan-out. */
static yk_tensor convolution(yk_tensor x, const char *name, int64_t channels, int size,
                             int stride) {
    const yk_parameter_options *kaiming =
        YK_OPTIONS(yk_parameter_options, .initializer = YK_INIT_NORMAL,
                   .spread = sqrt(2.0 / ((double)channels * size * size)));
    return yk_conv2d(x, name, channels, size,
                     YK_OPTIONS(yk_conv2d_options, .stride = stride, .padding = size / 2,
                                .no_bias = true, .weight = kaiming));
}

static yk_tensor basic_branch(yk_tensor x, int64_t width, int stride, const yk_model_options *o) {
    x = yk_relu(model_norm(convolution(x, "conv1", width, 3, stride), "bn1", o));
    return model_norm(convolution(x, "conv2", width, 3, 1), "bn2", o);
}

static yk_tensor bottleneck_branch(yk_tensor x, int64_t width, int stride,
                                   const yk_model_options *o) {
    x = yk_relu(model_norm(convolution(x, "conv1", width, 1, 1), "bn1", o));
    x = yk_relu(model_norm(convolution(x, "conv2", width, 3, stride), "bn2", o));
    return model_norm(convolution(x, "conv3", BOTTLENECK_EXPANSION * width, 1, 1), "bn3", o);
}

static yk_tensor block(yk_tensor x, residual_branch *branch, int64_t width, int stride,
                       const yk_model_options *o) {
    yk_tensor y = branch(x, width, stride, o);
    int64_t channels = yk_tensor_shape(y).dims[1];
    if (stride != 1 || channels != yk_tensor_shape(x).dims[1]) {
        x = model_norm(convolution(x, "downsample.0", channels, 1, stride), "downsample.1", o);
    }
    return yk_relu(yk_add(y, x));
}

static yk_tensor resnet(yk_tensor x, residual_branch *branch, const int blocks[STAGES],
                        const yk_model_options *options) {
    yk_model_options o = model_options(options, 1000);
    yk_context *yk = yk_tensor_context(x);
    x = yk_relu(model_norm(convolution(x, "conv1", STEM_CHANNELS, 7, 2), "bn1", &o));
    x = yk_max_pool(x, 3, YK_OPTIONS(yk_window_options, .stride = 2, .padding = 1));
    for (int stage = 0; stage < STAGES; stage++) {
        for (int i = 0; i < blocks[stage]; i++) {
            yk_scope_begin(yk, phrase_format("layer%d.%d", stage + 1, i).text);
            x = block(x, branch, (int64_t)STEM_CHANNELS << stage, stage > 0 && i == 0 ? 2 : 1, &o);
            yk_scope_end(yk);
        }
    }
    return model_head(yk_flatten(yk_adaptive_average_pool(x, 1, 1)), "fc", &o);
}

yk_tensor yk_resnet18(yk_tensor x, const yk_model_options *options) {
    return resnet(model_pictures(__func__, x), basic_branch, (const int[]){2, 2, 2, 2}, options);
}

yk_tensor yk_resnet50(yk_tensor x, const yk_model_options *options) {
    return resnet(model_pictures(__func__, x), bottleneck_branch, (const int[]){3, 4, 6, 3},
                  options);
}
