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

static const op_row rows[] = {
    ROW(convolution),
    ROW(overlapping_pool),
    ROW(tied_pool),
};

FAMILY(windows, rows);
