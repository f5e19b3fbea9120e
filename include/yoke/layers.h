/* Layers, which are ops that have parameters. The first call of a layer creates its parameters in
 * the scope `name`, with PyTorch's keys, layouts and initial distributions. Later calls with that
 * name use the same parameters, which the context owns.
 *
 * A layer that gets a wrong argument fails the step and returns a poisoned tensor (see
 * tensor.h). */
#ifndef YOKE_LAYERS_H
#define YOKE_LAYERS_H

#include <yoke/ops.h>
#include <yoke/parameters.h>

/* A linear layer, which maps x [..., in] to [..., out_features]. Its parameters are `weight`
 * [out_features, in] and `bias` [out_features]. */
YK_API yk_tensor yk_linear(yk_tensor x, const char *name, int64_t out_features);

typedef struct yk_linear_options {
    size_t size;
    bool no_bias;
    /* How the weight and the bias are initialised. By default, both are uniform from -1 / sqrt(in)
     * to 1 / sqrt(in). */
    const yk_parameter_options *weight;
    const yk_parameter_options *bias;
} yk_linear_options;

/* The same layer as yk_linear, with options. */
YK_API yk_tensor yk_linear_with(yk_tensor x, const char *name, int64_t out_features,
                                const yk_linear_options *options);

typedef struct yk_embedding_options {
    size_t size;
    /* How the weight is initialised. Default: standard normal. */
    const yk_parameter_options *weight;
    /* If `has_padding_index` is set, the row `padding_index` gets no gradient from this layer, as
     * with PyTorch's padding_idx. A negative index counts from the end. If the layer creates the
     * weight and `weight` is NULL, that row starts as zeros. */
    bool has_padding_index;
    int64_t padding_index;
} yk_embedding_options;

/* An embedding layer, which maps i32 indices [...] to vectors [..., width]. Its parameter is
 * `weight` [rows, width]. An index that is out of range fails the step, as in yk_lookup. */
YK_API yk_tensor yk_embedding(yk_tensor indices, const char *name, int64_t rows, int64_t width,
                              const yk_embedding_options *options);

typedef struct yk_conv2d_options {
    size_t size;
    int32_t stride;   /* default: 1 */
    int32_t padding;  /* the elements that are added on each side; default: 0 */
    int32_t dilation; /* default: 1 */
    bool no_bias;
    /* Divides the channels into this many groups, which are convolved separately. Default: 1. */
    int32_t groups;
    int32_t output_padding; /* only for yk_conv_transpose2d; see yk_window_options */
    /* How the weight and the bias are initialised. Default: as in PyTorch. */
    const yk_parameter_options *weight;
    const yk_parameter_options *bias;
} yk_conv2d_options;

/* A convolution layer with a square kernel, which maps x [B, C, H, W] to [B, out_channels, H', W'].
 * Its parameters are `weight` and `bias`. yk_convolve gives the weight's shape. */
YK_API yk_tensor yk_conv2d(yk_tensor x, const char *name, int64_t out_channels, int kernel_size,
                           const yk_conv2d_options *options);

/* A transposed convolution layer with a square kernel. Its parameters are `weight` and `bias`.
 * yk_convolve_transposed gives the shapes of the weight and of the result. */
YK_API yk_tensor yk_conv_transpose2d(yk_tensor x, const char *name, int64_t out_channels,
                                     int kernel_size, const yk_conv2d_options *options);

typedef struct yk_batch_norm_options {
    size_t size;
    double momentum; /* the weight of a new batch in the running statistics; default: 0.1 */
    double epsilon;  /* default: 1e-5 */
    /* The number of consecutive samples that are normalised together; see yk_normalize_batch. If
     * each device's share of the batch consists of whole groups, the devices exchange only the
     * running statistics. Default: the whole batch. */
    int64_t group_size;
} yk_batch_norm_options;

/* A batch-norm layer for x [B, C, ...]. Its parameters are `weight` and `bias`, and its buffers are
 * `running_mean`, `running_var` and `num_batches_tracked`. In training mode, it normalises by the
 * statistics of the batch, and updates the running statistics. In evaluation mode, it normalises by
 * the running statistics. */
YK_API yk_tensor yk_batch_norm(yk_tensor x, const char *name, const yk_batch_norm_options *options);

/* The options of layer norm, RMS norm and group norm. */
typedef struct yk_norm_options {
    size_t size;
    double epsilon; /* default: 1e-5, or FLT_EPSILON in RMS norm */
    /* The number of trailing axes that layer norm and RMS norm normalise over. Default: 1. */
    int32_t axes;
    bool no_bias;
    bool no_parameters; /* leaves out both the weight and the bias */
} yk_norm_options;

/* A layer-norm layer. Its parameters are `weight`, which starts at 1, and `bias`. */
YK_API yk_tensor yk_layer_norm(yk_tensor x, const char *name, const yk_norm_options *options);

/* An RMS-norm layer. Its only parameter is `weight`, which starts at 1. */
YK_API yk_tensor yk_rms_norm(yk_tensor x, const char *name, const yk_norm_options *options);

/* A group-norm layer for x [B, C, ...], where `groups` must divide C. Its parameters are `weight`,
 * which starts at 1, and `bias`. */
YK_API yk_tensor yk_group_norm(yk_tensor x, const char *name, int64_t groups,
                               const yk_norm_options *options);

#endif
