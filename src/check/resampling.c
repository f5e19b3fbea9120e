#include "check/resampling.h"

#include <math.h>

/* What position i of x counts for in position o of y. */
static double weight(const resample_problem *problem, int axis, double o, double i) {
    const window *w = &problem->window;
    double in = w->input[axis];
    double out = w->output[axis];
    double first = floor(o * in / out);
    double length = ceil((o + 1) * in / out) - first;
    switch (problem->footprint) {
    case RESAMPLE_NEAREST:
        return fmin(floorf((float)o * ((float)in / (float)out)), in - 1) == i;
    case RESAMPLE_BILINEAR:
        return fmax(1 - fabs(fmin(fmax((o + 0.5) * in / out - 0.5, 0), in - 1) - i), 0);
    case RESAMPLE_BILINEAR_ALIGNED:
        return fmax(1 - fabs(o * (in - 1) / fmax(out - 1, 1) - i), 0);
    case RESAMPLE_WINDOW:
        first = o * w->stride[axis] - w->padding[axis];
        length = w->size[axis];
        break;
    default:
        break;
    }
    return i >= first && i < first + length ? 1 / length : 0;
}

static double share(const resample_problem *problem, size_t to, size_t from) {
    size_t to_row = to / problem->window.output[1];
    size_t from_row = from / problem->window.input[1];
    return weight(problem, 0, (double)to_row, (double)from_row) *
           weight(problem, 1, (double)(to % problem->window.output[1]),
                  (double)(from % problem->window.input[1]));
}

static size_t find_winner(const resample_problem *problem, const float *x, size_t to,
                          size_t inputs) {
    size_t winner = inputs;
    for (size_t from = 0; from < inputs; from++) {
        if (share(problem, to, from) > 0 && (winner == inputs || x[from] > x[winner])) {
            winner = from;
        }
    }
    return winner;
}

void reference_resampling(const resample_problem *problem, const float *x, const float *dy,
                          double *y, double *dx) {
    const window *w = &problem->window;
    size_t inputs = (size_t)w->input[0] * w->input[1];
    bool chooses = problem->mode == RESAMPLE_MAXIMA;
    for (size_t to = 0; to < (size_t)w->output[0] * w->output[1]; to++) {
        size_t winner = chooses ? find_winner(problem, x, to, inputs) : inputs;
        for (size_t from = 0; from < inputs; from++) {
            double factor = chooses ? from == winner : share(problem, to, from);
            y[to] += factor * x[from];
            dx[from] += factor * dy[to];
        }
    }
}

yk_tensor resample_op(yk_tensor x, const resample_problem *problem) {
    const window *w = &problem->window;
    bool chooses = problem->mode == RESAMPLE_MAXIMA;
    if (problem->footprint == RESAMPLE_WINDOW) {
        return (chooses ? yk_max_pool : yk_average_pool)(
            x, (int)w->size[0],
            YK_OPTIONS(yk_window_options, .stride = (int32_t)w->stride[0],
                       .padding = (int32_t)w->padding[0]));
    }
    if (problem->footprint == RESAMPLE_ADAPTIVE) {
        return (chooses ? yk_adaptive_max_pool : yk_adaptive_average_pool)(x, w->output[0],
                                                                           w->output[1]);
    }
    return yk_upsample(x, w->output[0], w->output[1],
                       (yk_upsample_mode)(problem->footprint - RESAMPLE_NEAREST));
}
