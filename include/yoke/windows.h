/* Operations on pictures, x [B, C, H, W]: convolution, pooling and upsampling. All follow PyTorch,
 * and have gradients. One plane of H by W must fit a buffer. */
#ifndef YOKE_WINDOWS_H
#define YOKE_WINDOWS_H

#include <yoke/tensor.h>

/* How a window moves over height and width. The sizes are at most 32,767. It is an error to set a
 * field that the call does not have. */
typedef struct yk_window_options {
    size_t size;
    int32_t stride;   /* default: 1 in a convolution, the window's size in pooling */
    int32_t padding;  /* on each side */
    int32_t dilation; /* not in average pooling. Default: 1 */
    /* Convolutions only: the channels fall into this many groups, which do not mix. Default: 1 */
    int32_t groups;
    /* yk_convolve_transposed only: further rows and columns at the result's end, fewer than the
     * stride or the dilation. */
    int32_t output_padding;
} yk_window_options;

/* With weight [O, C / groups, KH, KW], gives [B, O, H', W']. */
YK_API yk_tensor yk_convolve(yk_tensor x, yk_tensor weight, const yk_window_options *options);

/* With weight [C, O / groups, KH, KW], gives [B, O, H', W'], where
 * H' = (H - 1) stride - 2 padding + (KH - 1) dilation + output_padding + 1. */
YK_API yk_tensor yk_convolve_transposed(yk_tensor x, yk_tensor weight,
                                        const yk_window_options *options);

/* The maximum of each square window, which may span 128 elements a side. The first of equal maxima
 * gets the gradient. */
YK_API yk_tensor yk_max_pool(yk_tensor x, int window_size, const yk_window_options *options);

/* The mean of each square window. Padding counts as zeros. */
YK_API yk_tensor yk_average_pool(yk_tensor x, int window_size, const yk_window_options *options);

/* These give [B, C, height, width], from windows that cover the plane evenly. No side may exceed
 * 32,767, nor a plane of yk_adaptive_max_pool's input 2^24 elements. */
YK_API yk_tensor yk_adaptive_average_pool(yk_tensor x, int64_t height, int64_t width);
YK_API yk_tensor yk_adaptive_max_pool(yk_tensor x, int64_t height, int64_t width);

typedef enum yk_upsample_mode {
    YK_UPSAMPLE_NEAREST = 0,
    YK_UPSAMPLE_BILINEAR = 1,
    YK_UPSAMPLE_BILINEAR_ALIGNED = 2, /* PyTorch's align_corners */
} yk_upsample_mode;

/* Gives [B, C, height, width], as torch's interpolate with a size, which may be a smaller one too.
 * No side may exceed 32,767. */
YK_API yk_tensor yk_upsample(yk_tensor x, int64_t height, int64_t width, yk_upsample_mode mode);

#endif
