/* Convolution, pooling and resampling. */
#include "table.h"

static yk_tensor convolution(const yk_tensor *x) {
    return yk_convolve(x[0], x[1],
                       YK_OPTIONS(yk_window_options, .stride = 2, .padding = 1, .dilation = 2));
}

static yk_tensor overlapping_pool(const yk_tensor *x) {
    return yk_max_pool(x[0], 3, YK_OPTIONS(yk_window_options, .stride = 2, .padding = 1));
}

static yk_tensor tied_pool(const yk_tensor *x) {
    return yk_max_pool(plus_one(yk_relu(x[0])), 2, NULL);
}

static yk_tensor grouped(const yk_tensor *x) {
    return yk_convolve(x[0], x[1], YK_OPTIONS(yk_window_options, .groups = 2));
}

static yk_tensor depthwise(const yk_tensor *x) {
    return yk_convolve(x[0], x[1],
                       YK_OPTIONS(yk_window_options, .stride = 2, .padding = 1, .groups = 3));
}

static yk_tensor transposed_convolution(const yk_tensor *x) {
    return yk_convolve_transposed(
        x[0], x[1],
        YK_OPTIONS(yk_window_options, .stride = 2, .padding = 1, .groups = 2, .output_padding = 1));
}

/* The gradients of the input gradient and of the weight gradient. */
static yk_tensor convolution_twice_derived(const yk_tensor *x) {
    yk_tensor y = depthwise(x);
    yk_tensor energy = yk_sum(yk_multiply(y, y), YK_ALL_AXES);
    yk_tensor by_input = yk_differentiate(energy, x[0]);
    yk_tensor by_weight = yk_differentiate(energy, x[1]);
    return yk_add(by_input, yk_mean(yk_multiply(by_weight, by_weight), YK_ALL_AXES));
}

static yk_tensor average_pool(const yk_tensor *x) {
    return yk_average_pool(x[0], 3, YK_OPTIONS(yk_window_options, .stride = 2, .padding = 1));
}

static yk_tensor adaptive_average_pool(const yk_tensor *x) {
    return yk_add(yk_adaptive_average_pool(x[0], 3, 7), yk_adaptive_average_pool(x[0], 1, 1));
}

static yk_tensor adaptive_max_pool(const yk_tensor *x) {
    return yk_adaptive_max_pool(x[0], 3, 2);
}

/* In f32, 23 times 14 / 46 is below 7. */
static yk_tensor nearest(const yk_tensor *x) {
    return yk_upsample(x[0], 2, 46, YK_UPSAMPLE_NEAREST);
}

static yk_tensor bilinear(const yk_tensor *x) {
    return yk_add(yk_upsample(x[0], 7, 3, YK_UPSAMPLE_BILINEAR),
                  yk_upsample(x[0], 7, 3, YK_UPSAMPLE_BILINEAR_ALIGNED));
}

static const op_row rows[] = {
    ROW(convolution),
    ROW(overlapping_pool),
    ROW(tied_pool),
    ROW(grouped),
    ROW(depthwise),
    ROW(transposed_convolution),
    ROW(convolution_twice_derived),
    ROW(average_pool),
    ROW(adaptive_average_pool),
    ROW(adaptive_max_pool),
    ROW(nearest),
    ROW(bilinear),
};

FAMILY(windows, rows);
