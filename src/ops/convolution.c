/* The three directions of a convolution are the derivatives of one sum, of x w y, by each of its
 * factors. So the gradients of any of them are the other two, and the transposed convolution is the
 * input gradient. */
#include "kernels/convolution.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "ops/build.h"
#include "ops/op_kernel.h"
#include "ops/sliding.h"

#include <inttypes.h>

enum { DIRECTIONS = 3, GROUPED_RANK = 5 };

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

/* The result's channels; or 0, and the step fails. */
static int64_t result_channels(graph *g, yk_shape input, yk_shape filters, int64_t groups,
                               bool transposed) {
    bool fits = filters.dims[0] % groups == 0 && input.dims[1] % groups == 0 &&
                input.dims[1] / (transposed ? 1 : groups) == filters.dims[!transposed];
    if (!fits) {
        graph_refuse(g,
                     "the input %s and the weight %s are not [B, C, H, W] and %s, with C and O "
                     "multiples of groups = %" PRId64,
                     shape_phrase(input).text, shape_phrase(filters).text,
                     transposed ? "[C, O / groups, KH, KW]" : "[O, C / groups, KH, KW]", groups);
        return 0;
    }
    return transposed ? filters.dims[1] * groups : filters.dims[0];
}

static int build_convolution(graph *g, int x, int weight, bool transposed,
                             const yk_window_options *options) {
    yk_shape input = graph_shape(g, x);
    yk_shape filters = graph_shape(g, weight);
    if (filters.rank != 4) {
        return graph_refuse(g, "the weight %s is not %s", shape_phrase(filters).text,
                            transposed ? "[C, O, KH, KW]" : "[O, C, KH, KW]");
    }
    node_spec spec = {&forms[transposed ? CONVOLUTION_INPUT_GRADIENT : CONVOLUTION_FORWARD], YK_F32,
                      .inputs = {x, weight}};
    int32_t groups = sliding_prepare(g, &spec, transposed ? SLIDE_TRANSPOSED : SLIDE_CONVOLVE,
                                     filters.dims[2], filters.dims[3], options);
    if (groups == 0) {
        return NO_NODE;
    }
    spec.shape.dims[1] = result_channels(g, input, filters, groups, transposed);
    yk_shape shape = spec.shape;
    if (groups > 1) {
        spec.op += DIRECTIONS;
        spec.shape = grouped(shape, 1, groups);
        spec.inputs[0] = build_reshape(g, spec.inputs[0], grouped(input, 1, groups));
        spec.inputs[1] = build_reshape(g, spec.inputs[1], grouped(filters, 0, groups));
    }
    int result = graph_add(g, spec);
    return build_reshape(g, build_cast(g, result, build_float_type(g, x, weight)), shape);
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
