/* The three directions of a convolution are the derivatives of one sum, of x w y, by each of its
 * factors. So the gradients of any of them are the other two, and the transposed convolution is the
 * input gradient. */
#include "kernels/convolution.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "ops/build.h"
#include "ops/op_kernel.h"
#include "ops/sliding.h"
#include "ops/volumes.h"

#include <inttypes.h>

enum { DIRECTIONS = 3, GROUPED_RANK = 5, VOLUME_RANK = 5 };

static const op forms[2 * DIRECTIONS]; /* each direction, then each with an axis of groups */

static convolution_direction direction_of(const node *n) {
    return (convolution_direction)((n->op - forms) % DIRECTIONS);
}

static convolution_problem problem_of(const op_piece *piece) {
    convolution_direction direction = direction_of(piece->node);
    const box *x = direction == CONVOLUTION_INPUT_GRADIENT ? &piece->output : &piece->inputs[0];
    const box *y = direction == CONVOLUTION_FORWARD          ? &piece->output
                   : direction == CONVOLUTION_INPUT_GRADIENT ? &piece->inputs[0]
                                                             : &piece->inputs[1];
    return (convolution_problem){
        .direction = direction,
        .batch = (uint32_t)x->extent[0],
        .in_channels = (uint32_t)x->extent[x->rank - 3],
        .out_channels = (uint32_t)y->extent[y->rank - 3],
        .window = sliding_window(piece->node, x, y),
        .groups = x->rank == GROUPED_RANK ? (uint32_t)x->extent[1] : 0,
    };
}

static double work(const op_piece *piece) {
    convolution_problem problem = problem_of(piece);
    return convolution_work(&problem);
}

/* A window that is smaller than its stride skips some pixels of x. */
static uint64_t elements_read(const op_piece *piece, int operand) {
    convolution_problem problem = problem_of(piece);
    const window *w = &problem.window;
    uint64_t elements = (uint64_t)box_elements(&piece->inputs[operand]);
    bool is_x = operand == 0 && problem.direction != CONVOLUTION_INPUT_GRADIENT;
    for (int axis = 0; is_x && axis < 2; axis++) {
        elements = elements / w->input[axis] *
                   MIN(w->input[axis], (uint64_t)w->output[axis] * w->size[axis]);
    }
    return elements;
}

static uint32_t parts(const kernel_target *target, const op_piece *piece) {
    convolution_problem problem = problem_of(piece);
    return convolution_parts(target, &problem);
}

static tensor_need need(const kernel_target *target, const op_piece *piece, int tensor) {
    convolution_problem problem = problem_of(piece);
    if (!convolution_is_channels_last(target, &problem)) {
        return (tensor_need){NEED_DENSE_PLANES};
    }
    if (tensor == OP_RESULT && problem.direction == CONVOLUTION_WEIGHT_GRADIENT) {
        return (tensor_need){NEED_ORDER}; /* row-major, as the parameter is */
    }
    convolution_tensor which = tensor < 0 ? CONVOLUTION_RESULT : (convolution_tensor)tensor;
    return (tensor_need){NEED_ORDER, convolution_order(target, &problem, which)};
}

static bool build_launch(const kernel_target *target, const op_piece *piece, const view *operands,
                         const fused *result, launch *built) {
    convolution_problem problem = problem_of(piece);
    return convolution_launch(target, &problem, &operands[0], &operands[1], result, built);
}

/* The weight's gradient goes first, to start its reduction. */
static void gradient(graph *g, int id, int d, int *results) {
    enum { FIRST, SECOND, D };
    static const struct {
        convolution_direction direction;
        int operands[2];
    } rules[DIRECTIONS][2] = {
        [CONVOLUTION_FORWARD] = {{CONVOLUTION_INPUT_GRADIENT, {D, SECOND}},
                                 {CONVOLUTION_WEIGHT_GRADIENT, {FIRST, D}}},
        [CONVOLUTION_INPUT_GRADIENT] = {{CONVOLUTION_FORWARD, {D, SECOND}},
                                        {CONVOLUTION_WEIGHT_GRADIENT, {D, FIRST}}},
        [CONVOLUTION_WEIGHT_GRADIENT] = {{CONVOLUTION_INPUT_GRADIENT, {SECOND, D}},
                                         {CONVOLUTION_FORWARD, {FIRST, D}}},
    };
    const node *n = graph_node(g, id);
    const op *family = n->op - direction_of(n);
    int known[] = {[FIRST] = n->inputs[0], [SECOND] = n->inputs[1], [D] = d};
    for (int i = SECOND; i >= FIRST; i--) {
        const int *operands = rules[direction_of(n)][i].operands;
        results[i] = sliding_add(g, &family[rules[direction_of(n)][i].direction], n,
                                 graph_shape(g, known[i]), known[operands[0]], known[operands[1]]);
    }
}

static const op_kernel kernel = {REDUCE_SUM,
                                 .need = need,
                                 .is_product = true,
                                 .work = work,
                                 .elements_read = elements_read,
                                 .parts = parts,
                                 .launch = build_launch};

#define FORM(name, letters)                                                          \
    {                                                                                \
        name, OP_KERNEL, .axes = (letters), .kernel = &kernel, .gradient = gradient, \
                         .factors = 1 << 0 | 1 << 1                                  \
    }

static const op forms[2 * DIRECTIONS] = {
    FORM("convolution", "nc..,oc..->no.."),
    FORM("transposed convolution", "no..,oc..->nc.."),
    FORM("convolution's weight gradient", "nc..,no..->oc.."),
    FORM("convolution", "ngc..,goc..->ngo.."),
    FORM("transposed convolution", "ngo..,goc..->ngc.."),
    FORM("convolution's weight gradient", "ngc..,ngo..->goc.."),
};

/* Splits axis 0 or 1 into the groups and their channels. */
static yk_shape grouped(yk_shape shape, int axis, int64_t groups) {
    const int64_t *dims = shape.dims;
    return axis == 0 ? YK_SHAPE(groups, dims[0] / groups, dims[1], dims[2], dims[3])
                     : YK_SHAPE(dims[0], groups, dims[1] / groups, dims[2], dims[3]);
}

/* The names of the input's sides and of the weight's, by the input's rank. */
static const char *const side_names[] = {[3] = "W", "H, W", "D, H, W"};
static const char *const window_names[] = {[3] = "KW", "KH, KW", "KD, KH, KW"};

/* The result's channels; or 0, and the step fails. */
static int64_t result_channels(graph *g, yk_shape input, yk_shape filters, int64_t groups,
                               bool transposed) {
    bool fits = filters.dims[0] % groups == 0 && input.dims[1] % groups == 0 &&
                input.dims[1] / (transposed ? 1 : groups) == filters.dims[!transposed];
    if (!fits) {
        graph_refuse(
            g,
            "the input %s and the weight %s are not [B, C, %s] and [%s / groups, %s], with C and O "
            "multiples of groups = %" PRId64,
            shape_phrase(input).text, shape_phrase(filters).text, side_names[input.rank],
            transposed ? "C, O" : "O, C", window_names[input.rank], groups);
        return 0;
    }
    return transposed ? filters.dims[1] * groups : filters.dims[0];
}

/* Convolves the planes of x [B, C, ...], and leaves the sums in f32. With groups, the result has an
 * axis for them. */
static int convolve_planes(graph *g, int x, int weight, bool transposed, const slide *s) {
    const int64_t *dims = graph_node(g, x)->dims;
    const int64_t *of_weight = graph_node(g, weight)->dims;
    yk_shape input = YK_SHAPE(dims[0], dims[1], s->height.input, s->width.input);
    yk_shape filters =
        YK_SHAPE(of_weight[0], of_weight[1] * s->depth.size, s->height.size, s->width.size);
    int64_t channels = transposed ? filters.dims[1] * s->groups : filters.dims[0];
    node_spec spec = {&forms[transposed ? CONVOLUTION_INPUT_GRADIENT : CONVOLUTION_FORWARD], YK_F32,
                      YK_SHAPE(dims[0], channels, s->height.result, s->width.result)};
    sliding_set_window(&spec, &s->height, &s->width);
    if (s->groups > 1) {
        spec.op += DIRECTIONS;
        spec.shape = grouped(spec.shape, 1, s->groups);
        input = grouped(input, 1, s->groups);
        filters = grouped(filters, 0, s->groups);
    }
    spec.inputs[0] = build_reshape(g, x, input);
    spec.inputs[1] = build_reshape(g, weight, filters);
    return graph_add(g, spec);
}

static int convolve_volumes(graph *g, int x, int weight, bool transposed, const slide *s) {
    int planes = transposed ? volume_to_planes(g, x) : volume_unfold(g, x, &s->depth);
    int sums = convolve_planes(g, planes, weight, transposed, s);
    yk_shape made = graph_shape(g, sums);
    sums = build_reshape(g, sums,
                         YK_SHAPE(made.dims[0], shape_span(made, 1, made.rank - 2),
                                  s->height.result, s->width.result));
    return transposed ? volume_fold(g, sums, &s->depth)
                      : volume_from_planes(g, sums, s->depth.result);
}

static int build_convolution(graph *g, int x, int weight, bool transposed,
                             const yk_window_options *options) {
    yk_shape input = graph_shape(g, x);
    yk_shape filters = graph_shape(g, weight);
    if (!sliding_check_input(g, x)) {
        return NO_NODE;
    }
    if (filters.rank != input.rank) {
        return graph_refuse(g, "the weight %s is not [%s, %s], as the input %s needs",
                            shape_phrase(filters).text, transposed ? "C, O" : "O, C",
                            window_names[input.rank], shape_phrase(input).text);
    }
    slide s;
    if (!sliding_read(g, x, transposed ? SLIDE_TRANSPOSED : SLIDE_CONVOLVE, &filters.dims[2],
                      options, &s)) {
        return NO_NODE;
    }
    int64_t channels = result_channels(g, input, filters, s.groups, transposed);
    if (channels == 0) {
        return NO_NODE;
    }
    int sums = (input.rank == VOLUME_RANK ? convolve_volumes : convolve_planes)(g, x, weight,
                                                                                transposed, &s);
    return build_reshape(g, build_cast(g, sums, build_float_type(g, x, weight)),
                         sliding_shape(&s, input, channels));
}

static yk_tensor convolve(const char *call, yk_tensor x, yk_tensor weight, bool transposed,
                          const yk_window_options *options) {
    int ids[2];
    graph *g = call_with(call, 2, (yk_tensor[]){x, weight}, ids);
    return g ? call_result(g, build_convolution(g, ids[0], ids[1], transposed, options))
             : call_failed(x, weight);
}

yk_tensor yk_convolve(yk_tensor x, yk_tensor weight, const yk_window_options *options) {
    return convolve(__func__, x, weight, false, options);
}

yk_tensor yk_convolve_transposed(yk_tensor x, yk_tensor weight, const yk_window_options *options) {
    return convolve(__func__, x, weight, true, options);
}
