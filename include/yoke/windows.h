/* Ops on pictures: convolution, pooling and upsampling. Each takes an input x [B, C, H, W]. They
 * all follow PyTorch, and have gradients. One channel of one picture (H by W elements) must fit in
 * a device buffer. */
#ifndef YOKE_WINDOWS_H
#define YOKE_WINDOWS_H

#include <yoke/tensor.h>

/* How a window moves over a picture. Each value applies to both the height and the width, and no
 * size may exceed 32,767. It is an error to set a field that does not apply to the op. */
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
} yk_window_options;

/* Convolves x with a weight [O, C / groups, KH, KW], as PyTorch's conv2d does without a bias. The
 * result is [B, O, H', W']. */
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

/* Returns the maximum of each square window. A window may span at most 128 elements on a side. If
 * several elements are equal to the maximum, the first of them gets the gradient. */
YK_API yk_tensor yk_max_pool(yk_tensor x, int window_size, const yk_window_options *options);

/* Returns the mean of each square window. The padding counts as zeros in that mean. */
YK_API yk_tensor yk_average_pool(yk_tensor x, int window_size, const yk_window_options *options);

/* These pool x to the shape [B, C, height, width], with windows that cover each picture evenly. No
 * side may exceed 32,767. In yk_adaptive_max_pool, one channel of an input picture may have at most
 * 2^24 elements. */
YK_API yk_tensor yk_adaptive_average_pool(yk_tensor x, int64_t height, int64_t width);
YK_API yk_tensor yk_adaptive_max_pool(yk_tensor x, int64_t height, int64_t width);

typedef enum yk_upsample_mode {
    YK_UPSAMPLE_NEAREST = 0,
    YK_UPSAMPLE_BILINEAR = 1,
    YK_UPSAMPLE_BILINEAR_ALIGNED = 2, /* bilinear, with PyTorch's align_corners=True */
} yk_upsample_mode;

/* Resizes x to the shape [B, C, height, width], like PyTorch's interpolate with a size. The new
 * size may also be smaller than the old size. No side may exceed 32,767. */
YK_API yk_tensor yk_upsample(yk_tensor x, int64_t height, int64_t width, yk_upsample_mode mode);

#endif
