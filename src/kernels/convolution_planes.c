/* Convolution of tensors in dense planes. shaders/pictures/convolution_planes.kernel has the table
 * of what A, B, m, n and k are in each direction. */
#include "base/numbers.h"
#include "kernels/axis_order.h"
#include "kernels/convolution_window.h"

product_size convolution_planes_size(const convolution_problem *problem) {
    return convolution_size(problem, convolution_image_channels(problem));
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
                    pair_area(weight ? w->size : w->output)};
}

/* An operand comes in runs of any power of two that divides all its steps, which are or-ed here. */
static uint32_t steps_along_depth(depths layout, uint32_t k) {
    bool dense = layout.plane_stride == layout.plane_size;
    return (dense ? k : layout.plane_size | layout.plane_stride) | layout.outer_stride;
}

static product_operand operand_of(const planes *p, bool along_depth, uint32_t steps) {
    steps |= p->view->offset | p->group_stride;
    return (product_operand){p->view, along_depth, aligned_run(steps), steps % 4 == 0, 1};
}

static product_operand describe_a(const convolution_problem *problem, const planes *a) {
    depths layout = depths_of(problem, a);
    product_size size = convolution_planes_size(problem);
    /* Only planes of one element, as in a 1x1 window, let neighbours in m be adjacent. */
    if (layout.plane_size == 1 && layout.outer_stride == 1) {
        return operand_of(a, false, size.m | layout.plane_stride);
    }
    return operand_of(a, true,
                      convolution_is_phased(problem) ? 1 : steps_along_depth(layout, size.k));
}

static product_operand describe_image(const convolution_problem *problem, const planes *image) {
    uint32_t steps = pair_area(problem->window.input) | image->stride[0] | image->stride[1];
    return operand_of(image, problem->direction == CONVOLUTION_WEIGHT_GRADIENT,
                      window_is_pointwise(&problem->window) ? steps : 1);
}

static uint32_t image_extent(const convolution_problem *problem, const planes *image) {
    bool backward = problem->direction == CONVOLUTION_INPUT_GRADIENT;
    uint32_t channels = convolution_image_channels(problem);
    return (problem->batch - 1) * image->stride[0] + (channels - 1) * image->stride[1] +
           (MAX(problem->groups, 1) - 1) * image->group_stride +
           pair_area(backward ? problem->window.output : problem->window.input);
}

static void add_strides(builder *b, const convolution_problem *problem, const planes *a,
                        const planes *image) {
    depths layout = depths_of(problem, a);
    if (convolution_is_phased(problem)) {
        builder_argument(b, "TAP_DEPTH", problem->out_channels);
    }
    builder_argument(b, "A_OUTER_STRIDE", layout.outer_stride);
    builder_stride(b, "A_GAP", layout.plane_stride - layout.plane_size); /* may wrap */
    builder_stride(b, "A_GROUP_STRIDE", a->group_stride);
    builder_stride(b, "B_GROUP_STRIDE", image->group_stride);
    builder_argument(b, "SAMPLE_STRIDE", image->stride[0]);
    builder_argument(b, "CHANNEL_STRIDE", image->stride[1]);
}

static void note_linear_depths(product *p, const convolution_problem *problem, const planes *a) {
    depths layout = depths_of(problem, a);
    bool along_channels =
        problem->direction != CONVOLUTION_WEIGHT_GRADIENT && pair_area(problem->window.size) == 1;
    bool dense = layout.plane_stride == layout.plane_size && !convolution_is_phased(problem);
    p->a.linear_depth = dense || along_channels ? ALWAYS_LINEAR : 1;
    p->b.linear_depth = along_channels ? ALWAYS_LINEAR : 1;
}

bool convolution_planes_launch(const kernel_target *target, const convolution_problem *problem,
                               const view *first, const view *second, const fused *result,
                               launch *built) {
    /* Of an image and of a weight, without and with groups. */
    static const int coordinates[2][2][KERNEL_MAX_AXES] = {
        {{0, 1, 2, 3, 3}, {0, 1, 2, 2, 3, 3}},
        {{0, 1, 2, 2, 2}, {0, 1, 1, 2, 2, 2}},
    };
    bool gives_weight = problem->direction == CONVOLUTION_WEIGHT_GRADIENT;
    planes image = planes_of(problem, first, false);
    planes a = planes_of(problem, second, !gives_weight);
    product p = {
        .name = "convolution",
        .shader = "convolution_planes",
        .size = convolution_planes_size(problem),
        .a = describe_a(problem, &a),
        .b = describe_image(problem, &image),
        .b_extent = image_extent(problem, &image),
        .result = result,
        .coordinate_of = coordinates[gives_weight][problem->groups > 0],
        .coordinates = gives_weight ? 3 : 4,
        .scatters = convolution_is_phased(problem),
    };
    p.depth_unit = convolution_is_phased(problem) ? problem->out_channels : p.size.k;
    note_linear_depths(&p, problem, &a);
    builder b;
    product_begin(&b, target, &p);
    add_strides(&b, problem, &a, &image);
    convolution_add_geometry(&b, problem);
    return product_end(&b, &p, built);
}
