#include "kernels/convolution_window.h"

#include "base/numbers.h"

uint32_t pair_area(const uint32_t *pair) {
    return pair[0] * pair[1];
}

bool convolution_is_phased(const convolution_problem *problem) {
    return problem->direction == CONVOLUTION_INPUT_GRADIENT &&
           pair_area(problem->window.stride) > 1;
}

static bool is_padded(const window *w) {
    return w->padding[0] > 0 || w->padding[1] > 0;
}

bool window_is_pointwise(const window *w) {
    return pair_area(w->size) == 1 && pair_area(w->stride) == 1 && !is_padded(w) &&
           pair_area(w->input) == pair_area(w->output);
}

phases phases_of(const window *w) {
    phases p = {0};
    for (int axis = 0; axis < 2; axis++) {
        uint32_t common = (uint32_t)common_divisor(w->stride[axis], w->dilation[axis]);
        uint32_t step = w->stride[axis] / common;
        p.count[axis] = MIN(w->stride[axis], w->input[axis]);
        p.grid[axis] = DIVIDE_UP(w->input[axis], w->stride[axis]);
        p.taps[axis] = DIVIDE_UP(w->size[axis], step);
        p.step[axis] = step;
        while (p.inverse[axis] * (w->dilation[axis] / common) % step != 1 % step) {
            p.inverse[axis]++;
        }
    }
    return p;
}

uint32_t convolution_image_channels(const convolution_problem *problem) {
    bool backward = problem->direction == CONVOLUTION_INPUT_GRADIENT;
    return backward ? problem->out_channels : problem->in_channels;
}

product_size convolution_size(const convolution_problem *problem, uint32_t tap_depth) {
    const window *w = &problem->window;
    uint32_t groups = MAX(problem->groups, 1);
    uint32_t pixels = problem->batch * pair_area(w->output);
    uint32_t taps = tap_depth * pair_area(w->size);
    if (problem->direction == CONVOLUTION_FORWARD) {
        return (product_size){problem->out_channels, pixels, taps, groups};
    }
    if (problem->direction == CONVOLUTION_WEIGHT_GRADIENT) {
        return (product_size){problem->out_channels, taps, pixels, groups};
    }
    phases p = phases_of(w);
    return (product_size){problem->in_channels, problem->batch * pair_area(p.grid),
                          tap_depth * pair_area(p.taps), groups * pair_area(p.count)};
}

static void add_pair(builder *b, const char *first, const char *second, const uint32_t *pair) {
    builder_constant(b, first, pair[0]);
    builder_constant(b, second, pair[1]);
}

static void add_phases(builder *b, const convolution_problem *problem, const phases *p) {
    add_pair(b, "PHASES_Y", "PHASES_X", p->count);
    add_pair(b, "STEP_Y", "STEP_X", p->step);
    add_pair(b, "INVERSE_Y", "INVERSE_X", p->inverse);
    builder_argument(b, "RESULT_HEIGHT", problem->window.input[0]);
    builder_argument(b, "RESULT_WIDTH", problem->window.input[1]);
}

void convolution_add_window(builder *b, const convolution_problem *problem) {
    builder_switch(b, "DIRECTION", (int)problem->direction);
    window_define(b, &problem->window);
}

void convolution_add_geometry(builder *b, const convolution_problem *problem) {
    const window *w = &problem->window;
    bool backward = problem->direction == CONVOLUTION_INPUT_GRADIENT;
    phases p = phases_of(w);
    const uint32_t *grid = backward ? p.grid : w->output;
    const uint32_t *plane = backward ? w->output : w->input;
    convolution_add_window(b, problem);
    builder_switch(b, "PHASED", convolution_is_phased(problem));
    builder_switch(b, "PADDED", backward ? !window_is_pointwise(w) : is_padded(w));
    builder_switch(b, "ONE_TAP", pair_area(w->size) == 1);
    builder_switch(b, "POINTWISE", window_is_pointwise(w));
    builder_argument(b, "IMAGE_HEIGHT", plane[0]);
    builder_argument(b, "IMAGE_WIDTH", plane[1]);
    builder_divisor(b, "GRID_PIXELS", pair_area(grid));
    builder_divisor(b, "GRID_WIDTH", grid[1]);
    if (convolution_is_phased(problem)) {
        add_phases(b, problem, &p);
    }
    builder_include(b, "convolution_window");
}
