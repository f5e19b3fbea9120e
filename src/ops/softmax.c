/* Softmax and its logarithm. Subtracting the maximum is exact where it matters, which subtracting a
 * rounded logsumexp is not. The rules cover the maximum and the sum, so these get no gradient. */
#include "ops/elementwise.h"
#include "ops/reductions.h"

#include <yoke/ops.h>

static void softmax_gradient(graph *g, int id, int d, int *results) {
    int32_t reduced = graph_node(g, id)->attributes.reduced_axes;
    int average = build_reduce(g, &op_sum, FORMULA(g, &op_multiply, d, id), reduced);
    results[0] = FORMULA(g, &op_multiply, id, FORMULA(g, &op_subtract, d, average));
}

static void log_softmax_gradient(graph *g, int id, int d, int *results) {
    int total = build_reduce(g, &op_sum, d, graph_node(g, id)->attributes.reduced_axes);
    int share = FORMULA(g, &op_multiply, FORMULA(g, &op_exp, id), total);
    results[0] = FORMULA(g, &op_subtract, d, share);
}

static const op op_softmax = {"softmax", OP_ELEMENTWISE, "exp($0 - $1) * $2",
                              .gradient = softmax_gradient};
static const op op_log_softmax = {"log_softmax", OP_ELEMENTWISE, "($0 - $1) - $2",
                                  .gradient = log_softmax_gradient};

/* What each needs of the sum, which is then computed once for a row. */
static const op op_inverse = {"softmax", OP_ELEMENTWISE, "1.0f / $0"};
static const op op_logarithm = {"log_softmax", OP_ELEMENTWISE, "logarithm($0)"};

static yk_tensor distribution(const char *call, const op *formula, yk_tensor x, int axis) {
    int id;
    graph *g = call_with(call, 1, &x, &id);
    if (!g) {
        return call_failed(x, x);
    }
    int32_t reduced = build_axis_bits(g, id, axis);
    id = build_float(g, id);
    int most = build_reduce(g, &op_max, id, reduced);
    int terms = FORMULA(g, &op_exp, FORMULA(g, &op_subtract, id, most));
    int total = FORMULA(g, formula == &op_softmax ? &op_inverse : &op_logarithm,
                        build_reduce(g, &op_sum, terms, reduced));
    int result = graph_add(g, (node_spec){formula,
                                          YK_F32,
                                          graph_shape(g, id),
                                          {id, most, total},
                                          attributes_of_reduction(reduced)});
    return call_result(g, build_cast(g, result, graph_node(g, id)->type));
}

yk_tensor yk_softmax(yk_tensor x, int axis) {
    return distribution(__func__, &op_softmax, x, axis);
}

yk_tensor yk_log_softmax(yk_tensor x, int axis) {
    return distribution(__func__, &op_log_softmax, x, axis);
}
