#include "kernels/convolution.h"

#include "base/shape.h"
#include "ops/build.h"
#include "ops/op_kernel.h"
#include "ops/sliding.h"

static const op directions[3];

static convolution_problem problem_of(const op_piece *piece) {
    convolution_direction direction = (convolution_direction)(piece->node->op - directions);
    const box *x = direction == CONVOLUTION_INPUT_GRADIENT ? &piece->output : &piece->inputs[0];
    const box *y = direction == CONVOLUTION_FORWARD          ? &piece->output
                   : direction == CONVOLUTION_INPUT_GRADIENT ? &piece->inputs[0]
                                                             : &piece->inputs[1];
    return (convolution_problem){
        .direction = direction,
        .batch = (uint32_t)x->extent[0],
        .in_channels = (uint32_t)x->extent[1],
        .out_channels = (uint32_t)y->extent[1],
        .window = sliding_window(piece->node, x, y),
    };
}

static double work(const op_piece *piece) {
    convolution_problem p = problem_of(piece);
    return (double)p.batch * p.in_channels * p.out_channels * p.window.output[0] *
           p.window.output[1] * p.window.size[0] * p.window.size[1];
}

static uint32_t parts(const kernel_target *target, const op_piece *piece) {
    convolution_problem problem = problem_of(piece);
    return convolution_parts(target, &problem);
}

static bool build_launch(const kernel_target *target, const op_piece *piece, const view *operands,
                         const fused *result, launch *built) {
    convolution_problem problem = problem_of(piece);
    return convolution_launch(target, &problem, &operands[0], &operands[1], result, built);
}

static void gradient(graph *g, int id, int d, int *results) {
    const node *n = graph_node(g, id);
    int x = n->inputs[0];
    int w = n->inputs[1];
    results[1] =
        sliding_add(g, &directions[CONVOLUTION_WEIGHT_GRADIENT], n, graph_shape(g, w), x, d);
    results[0] =
        sliding_add(g, &directions[CONVOLUTION_INPUT_GRADIENT], n, graph_shape(g, x), d, w);
}

static const op_kernel kernel = {REDUCE_SUM, .dense_planes = true, .work = work, .parts = parts,
                                 .launch = build_launch};

static const op directions[3] = {
    [CONVOLUTION_FORWARD] = {"convolution", OP_KERNEL, .axes = "nc..,oc..->no..", .kernel = &kernel,
                             .gradient = gradient},
    [CONVOLUTION_INPUT_GRADIENT] = {"convolution's input gradient", OP_KERNEL,
                                    .axes = "no..,oc..->nc..", .kernel = &kernel},
    [CONVOLUTION_WEIGHT_GRADIENT] = {"convolution's weight gradient", OP_KERNEL,
                                     .axes = "nc..,no..->oc..", .kernel = &kernel},
};

yk_tensor yk_convolve(yk_tensor x, yk_tensor weight, const yk_window_options *options) {
    node_spec spec = {&directions[CONVOLUTION_FORWARD], YK_F32};
    graph *g = call_with(__func__, 2, (yk_tensor[]){x, weight}, spec.inputs);
    if (!g) {
        return call_failed(x, weight);
    }
    yk_shape filters = graph_shape(g, spec.inputs[1]);
    if (filters.rank != 4) {
        graph_refuse(g, "the weight %s is not [O, C, KH, KW]", shape_phrase(filters).text);
    } else if (sliding_prepare(g, &spec, filters.dims[2], filters.dims[3], options, 1)) {
        spec.shape.dims[1] = filters.dims[0];
    }
    yk_dtype type = build_float_type(g, spec.inputs[0], spec.inputs[1]);
    return call_result(g, build_cast(g, graph_add(g, spec), type));
}
