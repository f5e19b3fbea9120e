#include "tools/check/resampling.h"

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
        if (problem->divisor == RESAMPLE_BY_INPUT) {
            length = fmin(first + length, in) - fmax(first, 0);
            first = fmax(first, 0);
        } else if (problem->divisor == RESAMPLE_BY_PADDED_INPUT) {
            length = fmin(first + length, in + w->padding[axis]) - first;
        }
        break;
    default:
        break;
    }
    return i >= first && i < first + length ? 1 / length : 0;
}

/* The positions of x that count for one of y. */
typedef struct reach {
    size_t position;
    size_t first;
    size_t end;
} reach;

/* They are consecutive, and start no earlier than those of the position before. */
static reach find_reach(const resample_problem *problem, int axis, size_t position, size_t first) {
    size_t size = problem->window.input[axis];
    while (first < size && weight(problem, axis, (double)position, (double)first) == 0) {
        first++;
    }
    size_t end = first;
    while (end < size && weight(problem, axis, (double)position, (double)end) > 0) {
        end++;
    }
    return (reach){position, first, end};
}

static void draw_on(const resample_problem *problem, reach down, reach across, const float *x,
                    float dy, double *y, double *dx) {
    size_t width = problem->window.input[1];
    size_t winner = down.first * width + across.first;
    for (size_t row = down.first; row < down.end; row++) {
        for (size_t column = across.first; column < across.end; column++) {
            size_t from = row * width + column;
            winner = x[from] > x[winner] ? from : winner;
            if (problem->mode != RESAMPLE_MAXIMA) {
                double factor = weight(problem, 0, (double)down.position, (double)row) *
                                weight(problem, 1, (double)across.position, (double)column);
                *y += factor * x[from];
                dx[from] += factor * dy;
            }
        }
    }
    if (problem->mode == RESAMPLE_MAXIMA) {
        *y += x[winner];
        dx[winner] += dy;
    }
}

void reference_resampling(const resample_problem *problem, const float *x, const float *dy,
                          double *y, double *dx) {
    reach down = {0};
    for (size_t row = 0; row < problem->window.output[0]; row++) {
        down = find_reach(problem, 0, row, down.first);
        reach across = {0};
        for (size_t column = 0; column < problem->window.output[1]; column++) {
            across = find_reach(problem, 1, column, across.first);
            draw_on(problem, down, across, x, *dy++, y++, dx);
        }
    }
}

yk_tensor resample_op(yk_tensor x, const resample_problem *problem) {
    const window *w = &problem->window;
    bool chooses = problem->mode == RESAMPLE_MAXIMA;
    if (problem->footprint == RESAMPLE_WINDOW) {
        yk_window_options o = {sizeof o, .ceil_mode = problem->divisor != RESAMPLE_BY_WINDOW,
                               .exclude_padding = problem->divisor == RESAMPLE_BY_INPUT};
        for (int axis = 0; axis < 2; axis++) {
            o.sizes[axis] = (int32_t)w->size[axis];
            o.strides[axis] = (int32_t)w->stride[axis];
            o.paddings[axis] = (int32_t)w->padding[axis];
        }
        return (chooses ? yk_max_pool : yk_average_pool)(x, 0, &o);
    }
    if (problem->footprint == RESAMPLE_ADAPTIVE) {
        return (chooses ? yk_adaptive_max_pool : yk_adaptive_average_pool)(x, w->output[0],
                                                                           w->output[1]);
    }
    return yk_upsample(x, w->output[0], w->output[1],
                       (yk_upsample_mode)(problem->footprint - RESAMPLE_NEAREST));
}
