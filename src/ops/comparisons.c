/* Comparing and choosing. */
#include "ops/elementwise.h"

#include <yoke/ops.h>

const op op_equal = COMPARISON("equal", "$0 == $1");
static const op op_not_equal = COMPARISON("not_equal", "!($0 == $1)");
static const op op_less = COMPARISON("less", "$0 < $1");
static const op op_less_equal = COMPARISON("less_equal", "$0 <= $1");
static const op op_greater = COMPARISON("greater", "$0 > $1");
static const op op_greater_equal = COMPARISON("greater_equal", "$0 >= $1");
static const op op_between = COMPARISON("clamp's gradient", "$0 >= $1 && $0 <= $2");

/* These choose and do not multiply, so that a NaN on the side not taken stays there. */
const op op_mask = {"mask", OP_ELEMENTWISE, "$1 == 0 ? 0.0f : $0", .gradient = linear_gradient};
static const op op_inverse_mask = {"mask", OP_ELEMENTWISE, "$1 == 0 ? $0 : 0.0f",
                                   .gradient = linear_gradient};

/* The part of the gradient $0 that the larger of $1 and $2 gets. */
static const op op_winner_share = {"maximum's gradient", OP_ELEMENTWISE,
                                   "$1 < $2 ? 0.0f : $1 == $2 ? 0.5f * $0 : $0",
                                   .gradient = linear_gradient};

static void maximum_gradient(graph *g, int id, int d, int *results) {
    results[0] = FORMULA(g, &op_winner_share, d, input_of(g, id, 0), input_of(g, id, 1));
    results[1] = FORMULA(g, &op_winner_share, d, input_of(g, id, 1), input_of(g, id, 0));
}

static void minimum_gradient(graph *g, int id, int d, int *results) {
    int shares[2];
    maximum_gradient(g, id, d, shares);
    results[0] = shares[1];
    results[1] = shares[0];
}

static void where_gradient(graph *g, int id, int d, int *results) {
    results[1] = FORMULA(g, &op_mask, d, input_of(g, id, 0));
    results[2] = FORMULA(g, &op_inverse_mask, d, input_of(g, id, 0));
}

static void clamp_gradient(graph *g, int id, int d, int *results) {
    results[0] = FORMULA(g, &op_mask, d, build_formula(g, &op_between, graph_node(g, id)->inputs));
}

static const op op_maximum = {"maximum", OP_ELEMENTWISE,
                              "$0 > $1 || is_nan(TO_FLOAT($0)) ? $0 : $1",
                              .gradient = maximum_gradient};
static const op op_minimum = {"minimum", OP_ELEMENTWISE,
                              "$0 < $1 || is_nan(TO_FLOAT($0)) ? $0 : $1",
                              .gradient = minimum_gradient};
static const op op_where = {"where", OP_ELEMENTWISE, "$0 == 0 ? $2 : $1",
                            .gradient = where_gradient};
static const op op_clamp = {"clamp", OP_ELEMENTWISE,
                            "is_nan($0) ? $0 : $0 < $1 ? $1 : $0 > $2 ? $2 : $0",
                            .gradient = clamp_gradient};

yk_tensor yk_equal(yk_tensor a, yk_tensor b) {
    return call_binary(__func__, &op_equal, a, b);
}

yk_tensor yk_not_equal(yk_tensor a, yk_tensor b) {
    return call_binary(__func__, &op_not_equal, a, b);
}

yk_tensor yk_less(yk_tensor a, yk_tensor b) {
    return call_binary(__func__, &op_less, a, b);
}

yk_tensor yk_less_equal(yk_tensor a, yk_tensor b) {
    return call_binary(__func__, &op_less_equal, a, b);
}

yk_tensor yk_greater(yk_tensor a, yk_tensor b) {
    return call_binary(__func__, &op_greater, a, b);
}

yk_tensor yk_greater_equal(yk_tensor a, yk_tensor b) {
    return call_binary(__func__, &op_greater_equal, a, b);
}

yk_tensor yk_maximum(yk_tensor a, yk_tensor b) {
    return call_binary(__func__, &op_maximum, a, b);
}

yk_tensor yk_minimum(yk_tensor a, yk_tensor b) {
    return call_binary(__func__, &op_minimum, a, b);
}

yk_tensor yk_where(yk_tensor condition, yk_tensor a, yk_tensor b) {
    int ids[NODE_MAX_INPUTS] = {0};
    graph *g = call_with(__func__, 3, (yk_tensor[]){condition, a, b}, ids);
    if (!g) {
        return call_failed(condition, call_failed(a, b));
    }
    yk_dtype type = build_common_type(g, &ids[1], &ids[2]);
    return call_result(g, build_typed(g, &op_where, type, ids));
}

yk_tensor yk_clamp(yk_tensor x, double low, double high) {
    graph *g = call_begin(x.context, __func__);
    if (g && !(low <= high)) {
        graph_refuse(g, "the lower bound %g is not at most the upper bound %g", low, high);
    }
    return call_unary(__func__, &op_clamp, x, 2, (double[]){low, high});
}
