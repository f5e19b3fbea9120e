/* Smooth functions of two tensors: the power, and the angle of a point. */
#include "ops/elementwise.h"

#include <yoke/ops.h>

static gradient_rule raise_gradient;

static const op op_raise = {"raise", OP_ELEMENTWISE, "logexp_power($0, $1)",
                            .gradient = raise_gradient, .needs_range = true};
static const op op_integer_raise = {"raise", OP_ELEMENTWISE, "integer_power($0, $1)"};

/* A base of 0 has the logarithm minus infinity, but PyTorch gives such a power no slope unless the
 * exponent is negative. */
static const op op_has_exponent_slope =
    COMPARISON("raise's gradient", "!($0 == 0.0f && $1 >= 0.0f)");

static void raise_gradient(graph *g, int id, int d, int *results) {
    int base = input_of(g, id, 0);
    int exponent = input_of(g, id, 1);
    int lowered =
        FORMULA(g, &op_raise, base, FORMULA(g, &op_subtract, exponent, graph_scalar(g, 1)));
    int along_base = FORMULA(g, &op_multiply, exponent, lowered);
    results[0] = FORMULA(g, &op_mask, FORMULA(g, &op_multiply, d, along_base), exponent);

    int along_exponent = FORMULA(g, &op_multiply, id, FORMULA(g, &op_log, base));
    int has_slope = FORMULA(g, &op_has_exponent_slope, base, exponent);
    results[1] = FORMULA(g, &op_multiply, d, FORMULA(g, &op_mask, along_exponent, has_slope));
}

/* The origin gets no gradient. */
static void atan2_gradient(graph *g, int id, int d, int *results) {
    int y = input_of(g, id, 0);
    int x = input_of(g, id, 1);
    int squares = FORMULA(g, &op_add, FORMULA(g, &op_square, y), FORMULA(g, &op_square, x));
    int scaled = FORMULA(g, &op_mask, FORMULA(g, &op_divide, d, squares), squares);
    results[0] = FORMULA(g, &op_multiply, scaled, x);
    results[1] = FORMULA(g, &op_negate, FORMULA(g, &op_multiply, scaled, y));
}

static const op op_atan2 = {"atan2", OP_ELEMENTWISE, "angle_atan2($0, $1)",
                            .gradient = atan2_gradient};

yk_tensor yk_raise(yk_tensor a, yk_tensor b) {
    return call_binary_by_type(__func__, &op_raise, &op_integer_raise, a, b);
}

yk_tensor yk_atan2(yk_tensor a, yk_tensor b) {
    return call_binary_by_type(__func__, &op_atan2, NULL, a, b);
}
