/* Convolution, pooling and resampling. */
#include "expressions.h"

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

/* In f32, 23 times 14 / 46 is below 7. The PyTorch expression therefore picks its sources in f32.
 */
static yk_tensor nearest(const yk_tensor *x) {
    return yk_upsample(x[0], 2, 46, YK_UPSAMPLE_NEAREST);
}

static yk_tensor bilinear(const yk_tensor *x) {
    return yk_add(yk_upsample(x[0], 7, 3, YK_UPSAMPLE_BILINEAR),
                  yk_upsample(x[0], 7, 3, YK_UPSAMPLE_BILINEAR_ALIGNED));
}

#define WINDOW(...) YK_OPTIONS(yk_window_options, __VA_ARGS__)

static yk_tensor signals(const yk_tensor *x) {
    yk_tensor y = yk_convolve(x[0], x[1], WINDOW(.stride = 2, .paddings = {3}, .dilation = 2));
    y = yk_convolve_transposed(y, x[1], WINDOW(.strides = {3}, .output_paddings = {2}));
    return yk_average_pool(yk_max_pool(y, 3, WINDOW(.stride = 2, .ceil_mode = true)), 2, NULL);
}

static yk_tensor volume_convolution(const yk_tensor *x) {
    return yk_convolve(
        x[0], x[1],
        WINDOW(.strides = {2, 1, 2}, .paddings = {1, 0, 1}, .dilations = {2}, .groups = 2));
}

static yk_tensor transposed_volume_convolution(const yk_tensor *x) {
    return yk_convolve_transposed(x[0], x[1],
                                  WINDOW(.stride = 2, .strides = {0, 1}, .paddings = {1},
                                         .dilations = {2}, .output_paddings = {1, 0, 1}));
}

static yk_tensor volume_max_pool(const yk_tensor *x) {
    return yk_max_pool(x[0], 2,
                       WINDOW(.sizes = {3}, .strides = {2, 1}, .paddings = {1}, .dilations = {0, 2},
                              .ceil_mode = true));
}

static yk_tensor volume_average_pool(const yk_tensor *x) {
    return yk_average_pool(
        x[0], 0, WINDOW(.sizes = {3, 1, 2}, .paddings = {1, 0, 1}, .exclude_padding = true));
}

static const expression_row rows[] = {
    {NAMED(convolution),
     "F.conv2d(a, b, stride=2, padding=1, dilation=2)",
     {NOISE(4, 3, 8, 7), NOISE(5, 3, 3, 2)}},
    {NAMED(overlapping_pool), "F.max_pool2d(a, 3, 2, 1)", {NOISE(4, 2, 7, 6)}},
    {NAMED(tied_pool), "F.max_pool2d(a.relu() + 1, 2)", {NOISE(4, 2, 5, 7)}},
    {NAMED(grouped), "F.conv2d(a, b, groups=2)", {NOISE(3, 4, 3, 4), NOISE(10, 2, 2, 2)}},
    {NAMED(depthwise),
     "F.conv2d(a, b, stride=2, padding=1, groups=3)",
     {NOISE(4, 3, 5, 4), NOISE(6, 1, 3, 3)}},
    {NAMED(transposed_convolution),
     "F.conv_transpose2d(a, b, None, 2, 1, output_padding=1, groups=2)",
     {NOISE(4, 4, 3, 2), NOISE(4, 3, 3, 4)}},
    {NAMED(convolution_twice_derived),
     "energy = F.conv2d(a, b, stride=2, padding=1, groups=3).square(); "
     "grad(energy, a) + grad(energy, b).square().mean()",
     {NOISE(4, 3, 5, 4), NOISE(6, 1, 3, 3)}},
    {NAMED(average_pool), "F.avg_pool2d(a, 3, 2, 1)", {NOISE(4, 2, 7, 6)}},
    {NAMED(adaptive_average_pool),
     "F.adaptive_avg_pool2d(a, (3, 7)) + F.adaptive_avg_pool2d(a, 1)",
     {NOISE(4, 2, 7, 5)}},
    {NAMED(adaptive_max_pool), "F.adaptive_max_pool2d(a, (3, 2))", {NOISE(4, 2, 7, 5)}},
    {NAMED(nearest),
     "places = torch.arange(a.numel(), dtype=torch.float32).reshape(a.shape); "
     "a.flatten()[F.interpolate(places, (2, 46)).long()]",
     {NOISE(3, 2, 3, 14)}},
    {NAMED(bilinear),
     "centred = F.interpolate(a, (7, 3), mode='bilinear'); "
     "centred + F.interpolate(a, (7, 3), mode='bilinear', align_corners=True)",
     {NOISE(4, 2, 3, 5)}},
    {NAMED(signals),
     "y = F.conv_transpose1d(F.conv1d(a, b, None, 2, 3, 2), b, None, 3, 0, 2); "
     "F.avg_pool1d(F.max_pool1d(y, 3, 2, ceil_mode=True), 2)",
     {NOISE(4, 2, 9), NOISE(3, 2, 3)}},
    {NAMED(volume_convolution),
     "F.conv3d(a, b, None, (2, 1, 2), (1, 0, 1), (2, 1, 1), 2)",
     {NOISE(3, 4, 5, 2, 3), NOISE(2, 2, 2, 1, 3)}},
    {NAMED(transposed_volume_convolution),
     "F.conv_transpose3d(a, b, None, (2, 1, 2), (1, 0, 0), (1, 0, 1), 1, (2, 1, 1))",
     {NOISE(3, 2, 2, 2, 2), NOISE(2, 2, 3, 2, 1)}},
    {NAMED(volume_max_pool),
     "F.max_pool3d(a, (3, 2, 2), (2, 1, 2), (1, 0, 0), (1, 2, 1), ceil_mode=True)",
     {NOISE(3, 2, 4, 4, 3)}},
    {NAMED(volume_average_pool),
     "F.avg_pool3d(a, (3, 1, 2), padding=(1, 0, 1), count_include_pad=False)",
     {NOISE(3, 2, 5, 2, 3)}},
};

EXPRESSIONS(windows, rows);
