/* Channels-last convolution. shaders/pictures/convolution_channels.kernel has the table of what A,
 * B, m, n and k are in each direction. */
#include "base/numbers.h"
#include "kernels/axis_order.h"
#include "kernels/convolution_window.h"

/* An operand's axes, by their roles. A tensor without groups has one. */
enum { GROUP, OUTER, CHANNEL, ROW, COLUMN, ROLES };

typedef struct tensor {
    const view *given;
    view view;
    uint32_t extent[ROLES];
} tensor;

/* The outer axis is the sample of an image, and the output channel of a weight. */
static tensor tensor_of(const convolution_problem *problem, const view *v, bool is_weight,
                        uint32_t channels, const uint32_t *plane) {
    tensor t = {v,
                *v,
                {MAX(problem->groups, 1), is_weight ? problem->out_channels : problem->batch,
                 channels, plane[0], plane[1]}};
    bool grouped = problem->groups > 0;
    t.view.stride[GROUP] = grouped ? v->stride[!is_weight] : 0;
    t.view.stride[OUTER] = v->stride[grouped && is_weight];
    for (int role = CHANNEL; role < ROLES; role++) {
        t.view.stride[role] = v->stride[role - !grouped];
    }
    return t;
}

static bool gives_weight(const convolution_problem *problem) {
    return problem->direction == CONVOLUTION_WEIGHT_GRADIENT;
}

static uint32_t tap_depth(const convolution_problem *problem) {
    return padded_extent(convolution_image_channels(problem));
}

product_size convolution_channels_size(const convolution_problem *problem) {
    product_size size = convolution_size(problem, tap_depth(problem));
    return gives_weight(problem) ? size : (product_size){size.n, size.m, size.k, size.batches};
}

static bool has_even_pixels(const tensor *t) {
    const uint32_t *stride = t->view.stride;
    return stride[ROW] == t->extent[COLUMN] * stride[COLUMN] &&
           stride[OUTER] == t->extent[ROW] * stride[ROW];
}

/* `padded` says that the product runs over the tensor's channels as a tap's depth. */
static product_operand describe(const tensor *t, bool along_depth, bool padded,
                                uint32_t linear_depth) {
    uint32_t channels = t->extent[CHANNEL];
    uint32_t run =
        MIN(view_aligned_run(&t->view, ROLES, t->extent, CHANNEL), padded_extent(channels));
    return (product_operand){t->given, along_depth, run, run >= 4 && (padded || channels % 4 == 0),
                             linear_depth};
}

static void add_stride(builder *b, const char *role, const char *name, uint32_t stride) {
    builder_stride(b, phrase_format("%s_%s", role, name).text, stride);
}

/* Strides that the shader will not use are left at 0, so that they take no argument. That of an
 * axis of extent 1 may be odd, and the padding would then split an address into terms that are no
 * whole runs. */
static void add_picture(builder *b, const char *name, const tensor *t, bool even) {
    const uint32_t *stride = t->view.stride;
    add_stride(b, "GROUP", name, stride[GROUP]);
    add_stride(b, "SAMPLE", name, even ? 0 : stride[OUTER]);
    add_stride(b, "CHANNEL", name, stride[CHANNEL]);
    add_stride(b, "ROW", name, even || t->extent[ROW] == 1 ? 0 : stride[ROW]);
    add_stride(b, "COLUMN", name, even || t->extent[COLUMN] > 1 ? stride[COLUMN] : 0);
}

/* The input gradient sums over the weight's outer axis, and has a column for each of its channels.
 */
static void add_weight(builder *b, const convolution_problem *problem, const tensor *w) {
    const uint32_t *stride = w->view.stride;
    bool forward = problem->direction == CONVOLUTION_FORWARD;
    add_stride(b, "GROUP", "w", stride[GROUP]);
    add_stride(b, "OUTER", "w", stride[forward ? OUTER : CHANNEL]);
    add_stride(b, "CHANNEL", "w", stride[forward ? CHANNEL : OUTER]);
    add_stride(b, "ROW", "w", w->extent[ROW] > 1 ? stride[ROW] : 0);
    add_stride(b, "COLUMN", "w", w->extent[COLUMN] > 1 ? stride[COLUMN] : 0);
}

static void add_taps(builder *b, const convolution_problem *problem) {
    uint32_t channels = convolution_image_channels(problem);
    bool gaps = channels != tap_depth(problem);
    builder_switch(b, "GAPS", gaps);
    if (gaps) {
        builder_argument(b, "CHANNELS", channels);
    }
    if (pair_area(problem->window.size) > 1 || convolution_is_phased(problem)) {
        builder_divisor(b, "TAP_DEPTH", tap_depth(problem));
    }
}

static void describe_weight_gradient(product *p, const tensor *x, const tensor *dy, bool even) {
    static const int coordinates[2][KERNEL_MAX_AXES] = {{0, 1, 3, 2, 2}, {0, 1, 1, 3, 2, 2}};
    p->a = describe(dy, false, false, has_even_pixels(dy) ? ALWAYS_LINEAR : 1);
    p->b = describe(x, false, true, even ? ALWAYS_LINEAR : 1);
    p->depth_unit = p->size.k;
    p->coordinate_of = coordinates[p->result->rank - 5];
    p->coordinates = 4;
}

static void describe_sum_of_taps(product *p, const convolution_problem *problem,
                                 const tensor *image, const tensor *w) {
    static const int coordinates[2][KERNEL_MAX_AXES] = {{0, 1, 2, 1, 1}, {0, 1, 2, 2, 1, 1}};
    uint32_t depth = tap_depth(problem);
    uint32_t linear_depth = pair_area(problem->window.size) == 1 ? ALWAYS_LINEAR : depth & -depth;
    bool forward = problem->direction == CONVOLUTION_FORWARD;
    p->a = describe(image, true, true, linear_depth);
    p->b = describe(w, forward, forward, linear_depth);
    p->depth_unit = convolution_is_phased(problem) ? depth : p->size.k;
    p->depth_gaps = depth != image->extent[CHANNEL];
    p->coordinate_of = coordinates[p->result->rank - 5];
    p->coordinates = 3;
    p->reduces_columns = !convolution_is_phased(problem);
}

bool convolution_channels_launch(const kernel_target *target, const convolution_problem *problem,
                                 const view *first, const view *second, const fused *result,
                                 launch *built) {
    const window *w = &problem->window;
    bool backward = problem->direction == CONVOLUTION_INPUT_GRADIENT;
    tensor image = tensor_of(problem, first, false, convolution_image_channels(problem),
                             backward ? w->output : w->input);
    tensor other = gives_weight(problem)
                       ? tensor_of(problem, second, false, problem->out_channels, w->output)
                       : tensor_of(problem, second, true, problem->in_channels, w->size);
    bool even = window_is_pointwise(w) && has_even_pixels(&image);
    product p = {"convolution", "convolution_channels", convolution_channels_size(problem),
                 .result = result};
    if (gives_weight(problem)) {
        describe_weight_gradient(&p, &image, &other, even);
    } else {
        describe_sum_of_taps(&p, problem, &image, &other);
    }
    builder b;
    product_begin(&b, target, &p);
    convolution_add_geometry(&b, problem);
    add_taps(&b, problem);
    builder_switch(&b, "EVEN_PIXELS", even);
    add_picture(&b, "image", &image, even);
    if (gives_weight(problem)) {
        builder_switch(&b, "EVEN_DY", has_even_pixels(&other));
        add_picture(&b, "dy", &other, has_even_pixels(&other));
    } else {
        add_weight(&b, problem, &other);
    }
    return product_end(&b, &p, built);
}
