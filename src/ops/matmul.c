#include "kernels/matmul.h"

#include "base/shape.h"
#include "ops/build.h"
#include "ops/op_kernel.h"

#include <yoke/ops.h>

/* The attributes say whether each operand is stored transposed. With that in the op, and not in a
 * view before it, a weight's gradient comes out in the weight's own layout. */
static int build_matmul(graph *g, int a, bool a_transposed, int b, bool b_transposed);

static matmul_problem problem_of(const op_piece *piece) {
    return (matmul_problem){
        .m = (uint32_t)piece->output.extent[0],
        .n = (uint32_t)piece->output.extent[1],
        .k = (uint32_t)piece->inputs[1].extent[piece->node->attributes[1]],
    };
}

static double work(const op_piece *piece) {
    return (double)box_elements(&piece->inputs[0]) * (double)piece->output.extent[1];
}

static uint32_t parts(const kernel_target *target, const op_piece *piece) {
    matmul_problem problem = problem_of(piece);
    return matmul_parts(target, &problem);
}

static view transposed_if(bool transposed, view v) {
    view result = v;
    result.stride[0] = v.stride[transposed];
    result.stride[1] = v.stride[!transposed];
    return result;
}

static bool build_launch(const kernel_target *target, const op_piece *piece, const view *operands,
                         const fused *result, launch *built) {
    matmul_problem problem = problem_of(piece);
    view a = transposed_if(piece->node->attributes[0], operands[0]);
    view b = transposed_if(piece->node->attributes[1], operands[1]);
    return matmul_launch(target, &problem, &a, &b, result, built);
}

/* The second operand is usually the weight: its gradient goes first, to start its reduction. */
static void gradient(graph *g, int id, int d, int *results) {
    const node *n = graph_node(g, id);
    int a = n->inputs[0];
    int b = n->inputs[1];
    bool a_transposed = n->attributes[0];
    bool b_transposed = n->attributes[1];
    results[1] = b_transposed ? build_matmul(g, d, true, a, a_transposed)
                              : build_matmul(g, a, !a_transposed, d, false);
    results[0] = a_transposed ? build_matmul(g, b, b_transposed, d, true)
                              : build_matmul(g, d, false, b, !b_transposed);
}

static const op_kernel kernel = {REDUCE_SUM, .work = work, .parts = parts, .launch = build_launch};

#define MATMUL(letters) \
    { "matmul", OP_KERNEL, .axes = (letters), .kernel = &kernel, .gradient = gradient }

static const op forms[2][2] = {
    {MATMUL("mk,kn->mn"), MATMUL("mk,nk->mn")},
    {MATMUL("km,kn->mn"), MATMUL("km,nk->mn")},
};

static int build_matmul(graph *g, int a, bool a_transposed, int b, bool b_transposed) {
    yk_shape shape =
        YK_SHAPE(graph_node(g, a)->dims[a_transposed], graph_node(g, b)->dims[!b_transposed]);
    return graph_add(g, (node_spec){&forms[a_transposed][b_transposed],
                                    YK_F32,
                                    shape,
                                    {a, b},
                                    {a_transposed, b_transposed}});
}

/* Steps behind a matrix's transposition, if it is one. */
static bool unwrap_transpose(const graph *g, int *id) {
    const node *n = graph_node(g, *id);
    bool transposed = n->op->kind == OP_PERMUTE;
    *id = transposed ? n->inputs[0] : *id;
    return transposed;
}

yk_tensor yk_matmul(yk_tensor a, yk_tensor b) {
    int ids[2];
    graph *g = call_with(__func__, 2, (yk_tensor[]){a, b}, ids);
    if (!g) {
        return call_failed(a, b);
    }
    yk_shape left = graph_shape(g, ids[0]);
    yk_shape right = graph_shape(g, ids[1]);
    if (left.rank != 2 || right.rank != 2 || left.dims[1] != right.dims[0]) {
        return call_result(g, graph_refuse(g, "the shapes %s and %s are not [M, K] and [K, N]",
                                           shape_phrase(left).text, shape_phrase(right).text));
    }
    bool a_transposed = unwrap_transpose(g, &ids[0]);
    bool b_transposed = unwrap_transpose(g, &ids[1]);
    int product = build_matmul(g, ids[0], a_transposed, ids[1], b_transposed);
    return call_result(g, build_cast(g, product, build_float_type(g, ids[0], ids[1])));
}
