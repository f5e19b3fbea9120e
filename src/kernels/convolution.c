/* shaders/convolution.kernel has the table of what A, B, m, n and k are in each direction. */
#include "kernels/convolution.h"

#include "kernels/product.h"

static uint32_t area(const uint32_t *pair) {
    return pair[0] * pair[1];
}

static product_size size_of(const convolution_problem *problem) {
    const window *w = &problem->window;
    uint32_t in = problem->in_channels;
    uint32_t out = problem->out_channels;
    switch (problem->direction) {
    case CONVOLUTION_FORWARD:
        return (product_size){out, problem->batch * area(w->output), in * area(w->size)};
    case CONVOLUTION_INPUT_GRADIENT:
        return (product_size){in, problem->batch * area(w->input), out * area(w->size)};
    default:
        return (product_size){out, in * area(w->size), problem->batch * area(w->output)};
    }
}

/* A's k runs through dense planes that are `plane_stride` apart. */
typedef struct planes {
    uint32_t outer_stride;
    uint32_t plane_stride;
    uint32_t plane_size;
} planes;

static planes planes_of(const convolution_problem *problem, const view *a) {
    const window *w = &problem->window;
    int outer_axis = problem->direction == CONVOLUTION_FORWARD ? 0 : 1;
    bool weight = problem->direction != CONVOLUTION_WEIGHT_GRADIENT;
    return (planes){a->stride[outer_axis], a->stride[1 - outer_axis],
                    area(weight ? w->size : w->output)};
}

static bool runs_along_depth(planes layout, uint32_t k) {
    bool whole = layout.plane_stride == layout.plane_size
                     ? k % 4 == 0
                     : layout.plane_size % 4 == 0 && layout.plane_stride % 4 == 0;
    return whole && layout.outer_stride % 4 == 0;
}

static product_operand describe_a(const view *a, planes layout, product_size size) {
    /* Only planes of one element, as in a 1x1 window, let neighbours in m be adjacent. */
    bool along_outer = layout.plane_size == 1 && layout.outer_stride == 1;
    bool runs = along_outer ? size.m % 4 == 0 && layout.plane_stride % 4 == 0
                            : runs_along_depth(layout, size.k);
    return (product_operand){a, !along_outer, runs && a->offset % 4 == 0};
}

static bool is_padded(const window *w) {
    return w->padding[0] > 0 || w->padding[1] > 0;
}

static bool is_pointwise(const window *w) {
    return area(w->size) == 1 && area(w->stride) == 1 && !is_padded(w);
}

static product_operand describe_image(const convolution_problem *problem, const view *image) {
    bool vectors = is_pointwise(&problem->window) && area(problem->window.input) % 4 == 0 &&
                   image->stride[0] % 4 == 0 && image->stride[1] % 4 == 0 && image->offset % 4 == 0;
    return (product_operand){image, problem->direction == CONVOLUTION_WEIGHT_GRADIENT, vectors};
}

static uint32_t image_extent(const convolution_problem *problem, const view *image) {
    bool backward = problem->direction == CONVOLUTION_INPUT_GRADIENT;
    uint32_t channels = backward ? problem->out_channels : problem->in_channels;
    return (problem->batch - 1) * image->stride[0] + (channels - 1) * image->stride[1] +
           area(backward ? problem->window.output : problem->window.input);
}

static void add_pair(builder *b, const char *first, const char *second, const uint32_t *pair) {
    builder_constant(b, first, pair[0]);
    builder_constant(b, second, pair[1]);
}

static void add_geometry(builder *b, const convolution_problem *problem, const view *image) {
    const window *w = &problem->window;
    bool backward = problem->direction == CONVOLUTION_INPUT_GRADIENT;
    const uint32_t *grid = backward ? w->input : w->output;
    const uint32_t *plane = backward ? w->output : w->input;
    builder_switch(b, "DIRECTION", (int)problem->direction);
    builder_switch(b, "SPARSE", backward && area(w->stride) > 1);
    builder_switch(b, "B_PADDED", backward ? !is_pointwise(w) : is_padded(w));
    add_pair(b, "WINDOW_HEIGHT", "WINDOW_WIDTH", w->size);
    add_pair(b, "STRIDE_Y", "STRIDE_X", w->stride);
    add_pair(b, "PADDING_Y", "PADDING_X", w->padding);
    add_pair(b, "DILATION_Y", "DILATION_X", w->dilation);
    builder_argument(b, "SAMPLE_STRIDE", image->stride[0]);
    builder_argument(b, "CHANNEL_STRIDE", image->stride[1]);
    builder_argument(b, "IMAGE_HEIGHT", plane[0]);
    builder_argument(b, "IMAGE_WIDTH", plane[1]);
    builder_divisor(b, "GRID_PIXELS", area(grid));
    builder_divisor(b, "GRID_WIDTH", grid[1]);
}

static void add_planes(builder *b, planes layout) {
    builder_argument(b, "A_OUTER_STRIDE", layout.outer_stride);
    if (layout.plane_stride == layout.plane_size) {
        builder_constant(b, "A_GAP", 0);
    } else {
        builder_argument(b, "A_GAP", layout.plane_stride - layout.plane_size); /* may wrap */
    }
}

uint32_t convolution_parts(const kernel_target *target, const convolution_problem *problem) {
    return product_choose(target, size_of(problem)).parts;
}

bool convolution_launch(const kernel_target *target, const convolution_problem *problem,
                        const view *first, const view *second, const fused *result, launch *built) {
    static const int image_coordinates[] = {0, 1, 2, 3, 3};
    static const int weight_coordinates[] = {0, 1, 2, 2, 2};
    bool weight = problem->direction == CONVOLUTION_WEIGHT_GRADIENT;
    product_size size = size_of(problem);
    planes layout = planes_of(problem, second);
    product p = {
        .shader = "convolution",
        .size = size,
        .a = describe_a(second, layout, size),
        .b = describe_image(problem, first),
        .b_extent = image_extent(problem, first),
        .result = result,
        .coordinate_of = weight ? weight_coordinates : image_coordinates,
        .coordinates = weight ? 3 : 4,
    };
    builder b;
    product_begin(&b, target, &p);
    add_planes(&b, layout);
    add_geometry(&b, problem, first);
    return product_end(&b, &p, built);
}
