#include "kernels/resample.h"

#include "base/numbers.h"
#include "kernels/picture_elements.h"

#include <string.h>

/* Terms of one invocation: few enough for f32 sums to stay accurate, and for any loop limit. */
#define MAX_TERMS 4096

/* Products of positions along sides up to this long fit in 32 bits. */
#define MAX_SHORT_SIDE 32767

/* On a long side, rounding may move the ends of a nearest neighbour's users by so many positions.
 */
#define LONG_SLACK 4

/* Position o of y lies at (o step + start) / unit in x. */
typedef struct mapping {
    uint32_t step;
    int32_t start;
    uint32_t unit;
} mapping;

static mapping mapping_of(const resample_problem *problem, int axis) {
    uint32_t in = problem->window.input[axis];
    uint32_t out = problem->window.output[axis];
    switch (problem->footprint) {
    case RESAMPLE_BILINEAR:
        return (mapping){2 * in, (int32_t)in - (int32_t)out, 2 * out};
    case RESAMPLE_BILINEAR_ALIGNED:
        return (mapping){in - 1, 0, MAX(out - 1, 1)};
    default:
        return (mapping){in, 0, out};
    }
}

static bool has_long_side(const window *w) {
    return MAX(MAX(w->input[0], w->input[1]), MAX(w->output[0], w->output[1])) > MAX_SHORT_SIDE;
}

static uint32_t slack_of(const resample_problem *problem) {
    return problem->footprint == RESAMPLE_NEAREST && has_long_side(&problem->window) ? LONG_SLACK
                                                                                     : 0;
}

bool resample_goes_back(resample_mode mode) {
    return mode == RESAMPLE_SPREAD || mode == RESAMPLE_ROUTE;
}

static uint32_t terms_along(const resample_problem *problem, int axis) {
    const window *w = &problem->window;
    bool back = resample_goes_back(problem->mode);
    if (problem->footprint == RESAMPLE_WINDOW) {
        return back ? DIVIDE_UP(w->size[axis], w->stride[axis]) : w->size[axis];
    }
    mapping m = mapping_of(problem, axis);
    if (back) {
        return m.step == 0 ? w->output[axis]
                           : MIN(2 * m.unit / m.step + 2 + 2 * slack_of(problem), w->output[axis]);
    }
    return MIN(problem->footprint == RESAMPLE_ADAPTIVE ? m.step / m.unit + 2 : 2, w->input[axis]);
}

uint64_t resample_terms(const resample_problem *problem) {
    return (uint64_t)terms_along(problem, 0) * terms_along(problem, 1);
}

uint32_t resample_parts(const resample_problem *problem) {
    return (uint32_t)DIVIDE_UP(resample_terms(problem), MAX_TERMS);
}

/* Defines the `side` that the shader's functions take, for one axis. */
static void add_side(builder *b, const char *name, const resample_problem *problem, int axis) {
    const window *w = &problem->window;
    builder_argument(b, phrase_format("INPUT_%s", name).text, w->input[axis]);
    builder_argument(b, phrase_format("OUTPUT_%s", name).text, w->output[axis]);
    if (problem->footprint == RESAMPLE_WINDOW) {
        return;
    }
    mapping m = mapping_of(problem, axis);
    if (problem->footprint == RESAMPLE_NEAREST) {
        float ratio = (float)w->input[axis] / (float)w->output[axis];
        memcpy(&m.start, &ratio, sizeof ratio);
    }
    builder_argument(b, phrase_format("STEP_%s", name).text, m.step);
    builder_argument(b, phrase_format("START_%s", name).text, (uint32_t)m.start);
    builder_argument(b, phrase_format("UNIT_%s", name).text, m.unit);
}

bool resample_launch(const kernel_target *target, const resample_problem *problem,
                     const view *operands, const fused *result, launch *built) {
    const uint32_t *extent = result->extent;
    builder b;
    builder_begin(&b, target);
    builder_switch(&b, "FOOTPRINT", (int)problem->footprint);
    builder_switch(&b, "MODE", (int)problem->mode);
    builder_constant(&b, "MAX_TERMS", MAX_TERMS);
    builder_argument(&b, "SAMPLES", extent[1]);
    builder_switch(&b, "PARTED", extent[0] > 1);
    add_side(&b, "Y", problem, 0);
    add_side(&b, "X", problem, 1);
    if (problem->footprint == RESAMPLE_WINDOW) {
        window_define(&b, &problem->window);
        builder_switch(&b, "DIVISOR", (int)problem->divisor);
    } else {
        builder_switch(&b, "LONG_SIDES", has_long_side(&problem->window));
        builder_constant(&b, "SLACK", slack_of(problem));
    }
    bool reads_two = problem->mode == RESAMPLE_WINNERS || problem->mode == RESAMPLE_ROUTE;
    return picture_elements_end(&b, "resample", operands, reads_two ? 2 : 1, result, NULL, built);
}
