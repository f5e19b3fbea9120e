#include "tools/check/reference.h"

#include "base/numbers.h"

#include <float.h>
#include <math.h>

const double reference_nf4_levels[16] = {
    -1.0,
    -0.6961928009986877,
    -0.5250730514526367,
    -0.39491748809814453,
    -0.28444138169288635,
    -0.18477343022823334,
    -0.09105003625154495,
    0.0,
    0.07958029955625534,
    0.16093020141124725,
    0.24611230194568634,
    0.33791524171829224,
    0.44070982933044434,
    0.5626170039176941,
    0.7229568362236023,
    1.0,
};

static void add_term(reference_sum *sum, float left, float right) {
    double product = (double)left * right;
    sum->value += product;
    sum->squares += product * product;
    sum->terms++;
}

reference_sum reference_matmul(const matmul_problem *problem, const float *a, const float *b,
                               size_t index) {
    size_t row = index / problem->n; /* in the whole batch */
    b += row / problem->m * problem->k * problem->n;
    size_t column = index % problem->n;
    reference_sum sum = {0};
    for (size_t k = 0; k < problem->k; k++) {
        add_term(&sum, a[row * problem->k + k], b[k * problem->n + column]);
    }
    return sum;
}

/* One term of a convolution: y[sample, group, out, pixel] += x[sample, group, in, ...] times
 * w[group, out, in, tap]. */
typedef struct pairing {
    size_t sample;
    size_t group;
    size_t out;
    size_t in;
    size_t pixel[2];
    size_t tap[2];
} pairing;

static size_t groups_of(const convolution_problem *problem) {
    return MAX(problem->groups, 1);
}

/* Writes the sample and the group of an image's plane, and gives its channel. */
static size_t split_image(const convolution_problem *problem, size_t plane, size_t channels,
                          pairing *p) {
    p->sample = plane / channels / groups_of(problem);
    p->group = plane / channels % groups_of(problem);
    return plane % channels;
}

/* False in the padding. */
static bool find_x(const convolution_problem *problem, const pairing *p, size_t *index) {
    const window *w = &problem->window;
    *index = (p->sample * groups_of(problem) + p->group) * problem->in_channels + p->in;
    for (int axis = 0; axis < 2; axis++) {
        size_t padded = p->pixel[axis] * w->stride[axis] + p->tap[axis] * w->dilation[axis];
        if (padded < w->padding[axis] || padded - w->padding[axis] >= w->input[axis]) {
            return false;
        }
        *index = *index * w->input[axis] + padded - w->padding[axis];
    }
    return true;
}

static size_t index_of_w(const convolution_problem *problem, const pairing *p) {
    const uint32_t *size = problem->window.size;
    size_t filter = p->group * problem->out_channels + p->out;
    return ((filter * problem->in_channels + p->in) * size[0] + p->tap[0]) * size[1] + p->tap[1];
}

static size_t index_of_y(const convolution_problem *problem, const pairing *p) {
    const uint32_t *output = problem->window.output;
    size_t plane = (p->sample * groups_of(problem) + p->group) * problem->out_channels + p->out;
    return (plane * output[0] + p->pixel[0]) * output[1] + p->pixel[1];
}

/* Writes an index's row and column in planes of this size, and gives the plane. */
static size_t split_plane(size_t index, const uint32_t *size, size_t *position) {
    position[1] = index % size[1];
    position[0] = index / size[1] % size[0];
    return index / size[1] / size[0];
}

static reference_sum forward(const convolution_problem *problem, const float *x, const float *w,
                             size_t index) {
    const uint32_t *size = problem->window.size;
    pairing p;
    size_t plane = split_plane(index, problem->window.output, p.pixel);
    p.out = split_image(problem, plane, problem->out_channels, &p);
    reference_sum sum = {0};
    for (size_t i = 0, at = 0; i < (size_t)problem->in_channels * size[0] * size[1]; i++) {
        p.in = split_plane(i, size, p.tap);
        if (find_x(problem, &p, &at)) {
            add_term(&sum, x[at], w[index_of_w(problem, &p)]);
        }
    }
    return sum;
}

/* Sets the pixel of y whose window has the pairing's tap at this position of x, if there is one. */
static bool find_pixel(const window *w, const size_t *position, pairing *p) {
    for (int axis = 0; axis < 2; axis++) {
        size_t padded = position[axis] + w->padding[axis];
        size_t reach = p->tap[axis] * w->dilation[axis];
        if (padded < reach || (padded - reach) % w->stride[axis] != 0) {
            return false;
        }
        p->pixel[axis] = (padded - reach) / w->stride[axis];
    }
    return p->pixel[0] < w->output[0] && p->pixel[1] < w->output[1];
}

static reference_sum input_gradient(const convolution_problem *problem, const float *dy,
                                    const float *w, size_t index) {
    const uint32_t *size = problem->window.size;
    pairing p;
    size_t position[2];
    size_t plane = split_plane(index, problem->window.input, position);
    p.in = split_image(problem, plane, problem->in_channels, &p);
    reference_sum sum = {0};
    for (size_t i = 0; i < (size_t)problem->out_channels * size[0] * size[1]; i++) {
        p.out = split_plane(i, size, p.tap);
        if (find_pixel(&problem->window, position, &p)) {
            add_term(&sum, dy[index_of_y(problem, &p)], w[index_of_w(problem, &p)]);
        }
    }
    return sum;
}

static reference_sum weight_gradient(const convolution_problem *problem, const float *x,
                                     const float *dy, size_t index) {
    const uint32_t *output = problem->window.output;
    pairing p;
    size_t plane = split_plane(index, problem->window.size, p.tap);
    p.group = plane / problem->in_channels / problem->out_channels;
    p.out = plane / problem->in_channels % problem->out_channels;
    p.in = plane % problem->in_channels;
    reference_sum sum = {0};
    for (size_t i = 0, at = 0; i < (size_t)problem->batch * output[0] * output[1]; i++) {
        p.sample = split_plane(i, output, p.pixel);
        if (find_x(problem, &p, &at)) {
            add_term(&sum, x[at], dy[index_of_y(problem, &p)]);
        }
    }
    return sum;
}

reference_sum reference_convolution(const convolution_problem *problem, const float *first,
                                    const float *second, size_t index) {
    switch (problem->direction) {
    case CONVOLUTION_FORWARD:
        return forward(problem, first, second, index);
    case CONVOLUTION_INPUT_GRADIENT:
        return input_gradient(problem, first, second, index);
    default:
        return weight_gradient(problem, first, second, index);
    }
}

/* Partial sums are about as large as the root of the squares. Each addition rounds one by at most
 * half a unit, and those errors add up as a random walk: this is ten deviations or more. */
double reference_tolerance(reference_sum sum) {
    return 4 * FLT_EPSILON * sqrt((double)sum.terms * sum.squares);
}
