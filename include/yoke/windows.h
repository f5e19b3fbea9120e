/* Ops on signals, pictures and volumes: convolution, pooling and upsampling. They all follow
 * PyTorch, and have gradients. The comments describe an input x [B, C, H, W]. The four ops that
 * take yk_window_options also accept [B, C, W] and [B, C, D, H, W], and then have a window of one
 * or of three axes. One channel of one sample must fit in a device buffer. */
#ifndef YOKE_WINDOWS_H
#define YOKE_WINDOWS_H

#include <yoke/tensor.h>

/* How a window moves over its input. No size, stride, padding or dilation may exceed 32,767, but
 * the input's sides may. It is an error to set a field that does not apply to the op. */
typedef struct yk_window_options {
    size_t size;
    int32_t stride;   /* default: 1 in a convolution, and the window's size in pooling */
    int32_t padding;  /* the elements that are added on each side; default: 0 */
    int32_t dilation; /* does not apply to average pooling; default: 1 */
    /* Only for convolutions. It divides the channels into this many groups, which are convolved
     * separately. Default: 1. */
    int32_t groups;
    /* Only for yk_convolve_transposed. It adds this many rows and columns at the end of the result,
     * and must be less than the stride or less than the dilation. Default: 0. */
    int32_t output_padding;
    int32_t : 32; /* padding, which a program of release 1.0 does not clear */
    /* The fields above apply to every axis of the window. These set a value for each axis, and
     * entry i is for axis 2 + i of the input. An entry of zero takes the value of the field above.
     */
    int32_t strides[3];
    int32_t paddings[3];
    int32_t dilations[3];
    int32_t output_paddings[3];
    /* Only for pooling. It sets the window's size along each axis. An entry of zero takes the
     * call's `window_size`, which may be 0 if no entry needs it. */
    int32_t sizes[3];
    /* Only for pooling. It rounds the result's sides up instead of down, so the last window may
     * hang over the end of the padding. No window starts past the end of the input, and the part
     * that hangs over does not count in a mean. */
    bool ceil_mode;
    /* Only for yk_average_pool. The padding does not count in a mean, as with PyTorch's
     * count_include_pad=False. */
    bool exclude_padding;
} yk_window_options;

/* Convolves x with a weight [O, C / groups, KH, KW], as PyTorch's conv2d does without a bias. The
 * result is [B, O, H', W']. The weight always has the rank of x. For a window of three axes, Yoke
 * stores a copy of x for each of the window's KD planes. */
YK_API yk_tensor yk_convolve(yk_tensor x, yk_tensor weight, const yk_window_options *options);

/* Applies a transposed convolution with a weight [C, O / groups, KH, KW], as PyTorch's
 * conv_transpose2d does without a bias. The result is [B, O, H', W'], where W' follows the same
 * rule as H':
 *
 *     H' = (H - 1) stride - 2 padding + (KH - 1) dilation + output_padding + 1
 *
 * The layer that also creates the weight and a bias is yk_conv_transpose2d. */
YK_API yk_tensor yk_convolve_transposed(yk_tensor x, yk_tensor weight,
                                        const yk_window_options *options);

/* Returns the maximum of each window. A window may span at most 16,384 elements of a plane, such as
 * 128 by 128, and at most 16,384 planes. If several elements are equal to the maximum, the first of
 * them gets the gradient. */
YK_API yk_tensor yk_max_pool(yk_tensor x, int window_size, const yk_window_options *options);

/* Returns the mean of each window. By default, the padding counts as zeros in that mean. */
YK_API yk_tensor yk_average_pool(yk_tensor x, int window_size, const yk_window_options *options);

/* These pool x to the shape [B, C, height, width], with windows that cover each picture evenly. No
 * side may exceed 2^24. In yk_adaptive_max_pool, one channel of an input picture may have at most
 * 2^24 elements. */
YK_API yk_tensor yk_adaptive_average_pool(yk_tensor x, int64_t height, int64_t width);
YK_API yk_tensor yk_adaptive_max_pool(yk_tensor x, int64_t height, int64_t width);

typedef enum yk_upsample_mode {
    YK_UPSAMPLE_NEAREST = 0,
    YK_UPSAMPLE_BILINEAR = 1,
    YK_UPSAMPLE_BILINEAR_ALIGNED = 2, /* bilinear, with PyTorch's align_corners=True */
} yk_upsample_mode;

/* Resizes x to the shape [B, C, height, width], like PyTorch's interpolate with a size. The new
 * size may also be smaller than the old size. No side may exceed 2^24. */
YK_API yk_tensor yk_upsample(yk_tensor x, int64_t height, int64_t width, yk_upsample_mode mode);

#endif
