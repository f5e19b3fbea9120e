/* Rounding to whole numbers, and division with a remainder. Integers stay exact. */
#include "ops/elementwise.h"

#include <yoke/ops.h>

static const op op_zero = {"a step's gradient", OP_ELEMENTWISE, "0.0f",
                           .gradient = linear_gradient};

/* As in PyTorch, the operands get a gradient of zeros, so an optimizer still updates them. */
static void step_gradient(graph *g, int id, int d, int *results) {
    for (int i = 0; i < graph_node(g, id)->input_count; i++) {
        results[i] = FORMULA(g, &op_zero, d);
    }
}

#define STEPS(name, formula) \
    { name, OP_ELEMENTWISE, formula, .gradient = step_gradient }

static const op op_floor = STEPS("floor", "floor($0)");
static const op op_ceil = STEPS("ceil", "WITH_SIGN_OF(floor(-$0), $0)");
static const op op_round = STEPS("round", "rounding_nearest($0)");
static const op op_trunc = STEPS("trunc", "rounding_trunc($0)");
static const op op_sign = STEPS("sign", "$0 > 0.0f ? 1.0f : $0 < 0.0f ? -1.0f : 0.0f");
static const op op_floor_divide = STEPS("floor_divide", "rounding_floor_divide($0, $1)");
static const op op_trunc_divide = STEPS("trunc_divide", "rounding_trunc_divide($0, $1)");

static gradient_rule remainder_gradient;

static const op op_remainder = {"remainder", OP_ELEMENTWISE, "rounding_remainder($0, $1)",
                                .gradient = remainder_gradient};
static const op op_fmod = {"fmod", OP_ELEMENTWISE, "rounding_fmod($0, $1)",
                           .gradient = remainder_gradient};

/* Each remainder is a - b q, where q is a whole quotient. */
static void remainder_gradient(graph *g, int id, int d, int *results) {
    const node *n = graph_node(g, id);
    const op *division = n->op == &op_fmod ? &op_trunc_divide : &op_floor_divide;
    int quotient = build_formula(g, division, n->inputs);
    results[0] = d;
    results[1] = FORMULA(g, &op_negate, FORMULA(g, &op_multiply, d, quotient));
}

static const op op_integer_sign = {"sign", OP_ELEMENTWISE, "$0 > 0 ? 1 : $0 < 0 ? -1 : 0"};
static const op op_integer_floor_divide = {"floor_divide", OP_ELEMENTWISE,
                                           "integer_floor_divide($0, $1)"};
static const op op_integer_trunc_divide = {"trunc_divide", OP_ELEMENTWISE,
                                           "integer_trunc_divide($0, $1)"};
static const op op_integer_remainder = {"remainder", OP_ELEMENTWISE, "integer_remainder($0, $1)"};
static const op op_integer_fmod = {"fmod", OP_ELEMENTWISE, "integer_fmod($0, $1)"};

/* `of_integers` is NULL if the op leaves integers as they are. */
static yk_tensor call_rounding(const char *call, const op *of_floats, const op *of_integers,
                               yk_tensor x) {
    int ids[NODE_MAX_INPUTS] = {0};
    graph *g = call_with(call, 1, &x, ids);
    if (!g) {
        return call_failed(x, x);
    }
    yk_dtype type = graph_node(g, ids[0])->type;
    const op *formula = type == YK_I32 ? of_integers : of_floats;
    return call_result(g, formula ? build_typed(g, formula, type, ids) : ids[0]);
}

yk_tensor yk_floor(yk_tensor x) {
    return call_rounding(__func__, &op_floor, NULL, x);
}

yk_tensor yk_ceil(yk_tensor x) {
    return call_rounding(__func__, &op_ceil, NULL, x);
}

yk_tensor yk_round(yk_tensor x) {
    return call_rounding(__func__, &op_round, NULL, x);
}

yk_tensor yk_trunc(yk_tensor x) {
    return call_rounding(__func__, &op_trunc, NULL, x);
}

yk_tensor yk_sign(yk_tensor x) {
    return call_rounding(__func__, &op_sign, &op_integer_sign, x);
}

yk_tensor yk_floor_divide(yk_tensor a, yk_tensor b) {
    return call_binary_by_type(__func__, &op_floor_divide, &op_integer_floor_divide, a, b);
}

yk_tensor yk_trunc_divide(yk_tensor a, yk_tensor b) {
    return call_binary_by_type(__func__, &op_trunc_divide, &op_integer_trunc_divide, a, b);
}

yk_tensor yk_remainder(yk_tensor a, yk_tensor b) {
    return call_binary_by_type(__func__, &op_remainder, &op_integer_remainder, a, b);
}

yk_tensor yk_fmod(yk_tensor a, yk_tensor b) {
    return call_binary_by_type(__func__, &op_fmod, &op_integer_fmod, a, b);
}
