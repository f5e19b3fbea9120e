/* Layers. Each creates its parameters under `name` at its first use, with PyTorch's keys, layouts
 * and initial distributions, and finds them after that. */
#ifndef YOKE_LAYERS_H
#define YOKE_LAYERS_H

#include <yoke/ops.h>
#include <yoke/parameters.h>

/* x [..., in] to [..., out_features], by `weight` [out_features, in] and `bias`. */
YK_API yk_tensor yk_linear(yk_tensor x, const char *name, int64_t out_features);

typedef struct yk_linear_options {
    size_t size;
    bool no_bias;
    /* How the parameters start. Default: uniform within 1 / sqrt(in). */
    const yk_parameter_options *weight;
    const yk_parameter_options *bias;
} yk_linear_options;

YK_API yk_tensor yk_linear_with(yk_tensor x, const char *name, int64_t out_features,
                                const yk_linear_options *options);

typedef struct yk_embedding_options {
    size_t size;
    const yk_parameter_options *weight; /* how it starts. Default: standard normal */
} yk_embedding_options;

/* i32 indices [...] to [..., width], by `weight` [rows, width]. See yk_lookup. */
YK_API yk_tensor yk_embedding(yk_tensor indices, const char *name, int64_t rows, int64_t width,
                              const yk_embedding_options *options);

typedef struct yk_conv2d_options {
    size_t size;
    int32_t stride;   /* default: 1 */
    int32_t padding;  /* on each side */
    int32_t dilation; /* default: 1 */
    bool no_bias;
    int32_t groups;         /* of channels, which do not mix. Default: 1 */
    int32_t output_padding; /* of yk_conv_transpose2d: see yk_window_options */
    /* How the parameters start. Default: as in PyTorch. */
    const yk_parameter_options *weight;
    const yk_parameter_options *bias;
} yk_conv2d_options;

/* x [B, C, H, W] to [B, out_channels, H', W'], by `weight` and `bias`. */
YK_API yk_tensor yk_conv2d(yk_tensor x, const char *name, int64_t out_channels, int kernel_size,
                           const yk_conv2d_options *options);

/* Likewise with yk_convolve_transposed. */
YK_API yk_tensor yk_conv_transpose2d(yk_tensor x, const char *name, int64_t out_channels,
                                     int kernel_size, const yk_conv2d_options *options);

typedef struct yk_batch_norm_options {
    size_t size;
    double momentum; /* 0.1 */
    double epsilon;  /* 1e-5 */
    /* The samples that share statistics; see yk_normalize_batch. Devices whose shares are whole
     * groups exchange nothing but the running statistics. Default: the whole batch. */
    int64_t group_size;
} yk_batch_norm_options;

/* x [B, C, ...], with `weight`, `bias`, `running_mean`, `running_var` and `num_batches_tracked`.
 * Training uses the statistics of the batch, and evaluation the running ones. */
YK_API yk_tensor yk_batch_norm(yk_tensor x, const char *name, const yk_batch_norm_options *options);

typedef struct yk_norm_options {
    size_t size;
    double epsilon; /* 1e-5, but FLT_EPSILON in RMS norm */
    int32_t axes;   /* layer and RMS norm: how many last axes they cover. Default: 1 */
    bool no_bias;
    bool no_parameters; /* neither a weight nor a bias */
} yk_norm_options;

/* With `weight`, which starts at 1, and `bias`, which RMS norm lacks. Group norm takes x [B, C,
 * ...], and `groups` must divide C. */
YK_API yk_tensor yk_layer_norm(yk_tensor x, const char *name, const yk_norm_options *options);
YK_API yk_tensor yk_rms_norm(yk_tensor x, const char *name, const yk_norm_options *options);
YK_API yk_tensor yk_group_norm(yk_tensor x, const char *name, int64_t groups,
                               const yk_norm_options *options);

#endif
