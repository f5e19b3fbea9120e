/* shaders/convolution.kernel has the table of what A, B, m, n and k are in each direction. */
#include "kernels/convolution.h"

#include "base/numbers.h"
#include "kernels/depthwise.h"
#include "kernels/generate.h"
#include "kernels/product.h"

static uint32_t area(const uint32_t *pair) {
    return pair[0] * pair[1];
}

static bool is_phased(const convolution_problem *problem) {
    return problem->direction == CONVOLUTION_INPUT_GRADIENT && area(problem->window.stride) > 1;
}

/* How the input gradient falls into phases. Each pair is height, then width. */
typedef struct phases {
    uint32_t count[2];
    uint32_t grid[2];    /* the most pixels that one has */
    uint32_t taps[2];    /* likewise */
    uint32_t step[2];    /* between its taps */
    uint32_t inverse[2]; /* modulo the step, of the dilation without its factor of the stride */
} phases;

static phases phases_of(const window *w) {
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

static product_size size_of(const convolution_problem *problem) {
    const window *w = &problem->window;
    uint32_t in = problem->in_channels;
    uint32_t out = problem->out_channels;
    uint32_t groups = MAX(problem->groups, 1);
    if (problem->direction == CONVOLUTION_FORWARD) {
        return (product_size){out, problem->batch * area(w->output), in * area(w->size), groups};
    }
    if (problem->direction == CONVOLUTION_WEIGHT_GRADIENT) {
        return (product_size){out, in * area(w->size), problem->batch * area(w->output), groups};
    }
    phases p = phases_of(w);
    return (product_size){in, problem->batch * area(p.grid), out * area(p.taps),
                          groups * area(p.count)};
}

/* Where an operand's dense planes are. */
typedef struct planes {
    const view *view;
    uint32_t stride[2]; /* along the two axes that it has without groups */
    uint32_t group_stride;
} planes;

static planes planes_of(const convolution_problem *problem, const view *v, bool is_weight) {
    const uint32_t *stride = v->stride;
    if (problem->groups == 0) {
        return (planes){v, {stride[0], stride[1]}};
    }
    return (planes){v, {stride[is_weight], stride[2]}, stride[!is_weight]};
}

/* A's k runs through planes that are `plane_stride` apart. */
typedef struct depths {
    uint32_t outer_stride;
    uint32_t plane_stride;
    uint32_t plane_size;
} depths;

static depths depths_of(const convolution_problem *problem, const planes *a) {
    const window *w = &problem->window;
    int outer_axis = problem->direction == CONVOLUTION_FORWARD ? 0 : 1;
    bool weight = problem->direction != CONVOLUTION_WEIGHT_GRADIENT;
    return (depths){a->stride[outer_axis], a->stride[1 - outer_axis],
                    area(weight ? w->size : w->output)};
}

/* An operand comes in runs of any power of two that divides all its steps, which are or-ed here. */
static uint32_t steps_along_depth(depths layout, uint32_t k) {
    bool dense = layout.plane_stride == layout.plane_size;
    return (dense ? k : layout.plane_size | layout.plane_stride) | layout.outer_stride;
}

static product_operand operand_of(const planes *p, bool along_depth, uint32_t steps) {
    steps |= p->view->offset | p->group_stride;
    return (product_operand){p->view, along_depth, steps % 4 == 0, steps % 8 == 0};
}

static product_operand describe_a(const convolution_problem *problem, const planes *a) {
    depths layout = depths_of(problem, a);
    product_size size = size_of(problem);
    /* Only planes of one element, as in a 1x1 window, let neighbours in m be adjacent. */
    if (layout.plane_size == 1 && layout.outer_stride == 1) {
        return operand_of(a, false, size.m | layout.plane_stride);
    }
    return operand_of(a, true, is_phased(problem) ? 1 : steps_along_depth(layout, size.k));
}

static bool is_padded(const window *w) {
    return w->padding[0] > 0 || w->padding[1] > 0;
}

static bool is_pointwise(const window *w) {
    return area(w->size) == 1 && area(w->stride) == 1 && !is_padded(w) &&
           area(w->input) == area(w->output);
}

static product_operand describe_image(const convolution_problem *problem, const planes *image) {
    uint32_t steps = area(problem->window.input) | image->stride[0] | image->stride[1];
    return operand_of(image, problem->direction == CONVOLUTION_WEIGHT_GRADIENT,
                      is_pointwise(&problem->window) ? steps : 1);
}

static uint32_t image_extent(const convolution_problem *problem, const planes *image) {
    bool backward = problem->direction == CONVOLUTION_INPUT_GRADIENT;
    uint32_t channels = backward ? problem->out_channels : problem->in_channels;
    return (problem->batch - 1) * image->stride[0] + (channels - 1) * image->stride[1] +
           (MAX(problem->groups, 1) - 1) * image->group_stride +
           area(backward ? problem->window.output : problem->window.input);
}

static void add_pair(builder *b, const char *first, const char *second, const uint32_t *pair) {
    builder_constant(b, first, pair[0]);
    builder_constant(b, second, pair[1]);
}

static void add_phases(builder *b, const convolution_problem *problem, const phases *p) {
    add_pair(b, "PHASES_Y", "PHASES_X", p->count);
    add_pair(b, "STEP_Y", "STEP_X", p->step);
    add_pair(b, "INVERSE_Y", "INVERSE_X", p->inverse);
    builder_argument(b, "IMAGE_CHANNELS", problem->out_channels);
    builder_argument(b, "RESULT_HEIGHT", problem->window.input[0]);
    builder_argument(b, "RESULT_WIDTH", problem->window.input[1]);
}

static void add_window(builder *b, const convolution_problem *problem) {
    const window *w = &problem->window;
    builder_switch(b, "DIRECTION", (int)problem->direction);
    add_pair(b, "WINDOW_HEIGHT", "WINDOW_WIDTH", w->size);
    add_pair(b, "STRIDE_Y", "STRIDE_X", w->stride);
    add_pair(b, "PADDING_Y", "PADDING_X", w->padding);
    add_pair(b, "DILATION_Y", "DILATION_X", w->dilation);
}

static void add_geometry(builder *b, const convolution_problem *problem) {
    const window *w = &problem->window;
    bool backward = problem->direction == CONVOLUTION_INPUT_GRADIENT;
    phases p = phases_of(w);
    const uint32_t *grid = backward ? p.grid : w->output;
    const uint32_t *plane = backward ? w->output : w->input;
    add_window(b, problem);
    builder_switch(b, "PHASED", is_phased(problem));
    builder_switch(b, "B_PADDED", backward ? !is_pointwise(w) : is_padded(w));
    builder_switch(b, "ONE_TAP", area(w->size) == 1);
    builder_switch(b, "POINTWISE", is_pointwise(w));
    builder_argument(b, "IMAGE_HEIGHT", plane[0]);
    builder_argument(b, "IMAGE_WIDTH", plane[1]);
    builder_divisor(b, "GRID_PIXELS", area(grid));
    builder_divisor(b, "GRID_WIDTH", grid[1]);
    if (is_phased(problem)) {
        add_phases(b, problem, &p);
    }
}

static void add_strides(builder *b, const convolution_problem *problem, const planes *a,
                        const planes *image) {
    depths layout = depths_of(problem, a);
    bool sums_taps = problem->direction != CONVOLUTION_WEIGHT_GRADIENT;
    bool one_tap = area(problem->window.size) == 1;
    bool dense = layout.plane_stride == layout.plane_size && !is_phased(problem);
    builder_switch(b, "A_LINEAR", dense || (sums_taps && one_tap));
    builder_switch(b, "B_LINEAR", sums_taps && one_tap);
    builder_argument(b, "A_OUTER_STRIDE", layout.outer_stride);
    builder_stride(b, "A_GAP", layout.plane_stride - layout.plane_size); /* may wrap */
    builder_stride(b, "A_GROUP_STRIDE", a->group_stride);
    builder_stride(b, "B_GROUP_STRIDE", image->group_stride);
    builder_argument(b, "SAMPLE_STRIDE", image->stride[0]);
    builder_argument(b, "CHANNEL_STRIDE", image->stride[1]);
}

double convolution_work(const convolution_problem *problem) {
    const window *w = &problem->window;
    return (double)problem->batch * MAX(problem->groups, 1) * problem->in_channels *
           problem->out_channels * w->output[0] * w->output[1] * area(w->size);
}

uint32_t convolution_parts(const kernel_target *target, const convolution_problem *problem) {
    return depthwise_suits(target, problem) ? depthwise_parts(target, problem)
                                            : product_choose(target, size_of(problem)).parts;
}

bool convolution_launch(const kernel_target *target, const convolution_problem *problem,
                        const view *first, const view *second, const fused *result, launch *built) {
    /* Of an image and of a weight, without and with groups. */
    static const int coordinates[2][2][KERNEL_MAX_AXES] = {
        {{0, 1, 2, 3, 3}, {0, 1, 2, 2, 3, 3}},
        {{0, 1, 2, 2, 2}, {0, 1, 1, 2, 2, 2}},
    };
    bool gives_weight = problem->direction == CONVOLUTION_WEIGHT_GRADIENT;
    const int *coordinate_of = coordinates[gives_weight][problem->groups > 0];
    int coordinate_count = gives_weight ? 3 : 4;
    builder b;
    if (depthwise_suits(target, problem) && (gives_weight || result->extent[0] == 1)) {
        builder_begin(&b, target);
        add_window(&b, problem);
        generate_finish(&b, result, coordinate_of, coordinate_count, false);
        return depthwise_end(&b, problem, first, second, result->extent[0], built);
    }
    planes image = planes_of(problem, first, false);
    planes a = planes_of(problem, second, !gives_weight);
    product p = {
        .shader = "convolution",
        .size = size_of(problem),
        .a = describe_a(problem, &a),
        .b = describe_image(problem, &image),
        .b_extent = image_extent(problem, &image),
        .result = result,
        .coordinate_of = coordinate_of,
        .coordinates = coordinate_count,
        .scatters = is_phased(problem),
    };
    product_begin(&b, target, &p);
    add_strides(&b, problem, &a, &image);
    add_geometry(&b, problem);
    return product_end(&b, &p, built);
}
