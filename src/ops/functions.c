/* Functions of one tensor, activations among them. Each has a first and a second derivative. The
 * formulas call shaders/common/common.kernel or shaders/functions where a driver's own function is
 * missing or poor. */
#include "ops/elementwise.h"

#include "base/numbers.h"

#include <math.h>
#include <yoke/ops.h>

static gradient_rule chain_rule;

/* $0 is the argument, and any further input is a constant. */
#define CURVE(name, formula) \
    { name, OP_ELEMENTWISE, formula, .gradient = chain_rule }

/* PyTorch's autocast gives these in f32. */
#define F32_CURVE(name, formula) \
    { name, OP_ELEMENTWISE, formula, .gradient = chain_rule, .needs_range = true }

const op op_exp = F32_CURVE("exp", "exp($0)");
const op op_log = F32_CURVE("log", "logarithm($0)");
const op op_square = F32_CURVE("square", "$0 * $0");
const op op_rsqrt = F32_CURVE("rsqrt", "rsqrt($0)");
const op op_abs = CURVE("abs", "fabs($0)");
const op op_sigmoid = CURVE("sigmoid", "sigmoid($0)");
static const op op_softplus = F32_CURVE("softplus", "softplus($0)");
static const op op_sqrt = CURVE("sqrt", "sqrt($0)");
static const op op_power = F32_CURVE("power", "power($0, $1)");
static const op op_sin = CURVE("sin", "sine($0, 0)");
static const op op_cos = CURVE("cos", "sine($0, 1)");
static const op op_erf = CURVE("erf", "error_function($0)");
static const op op_tanh = CURVE("tanh", "hyperbolic_tangent($0)");
static const op op_silu = CURVE("silu", "$0 * sigmoid($0)");
static const op op_leaky_relu = CURVE("leaky_relu", "$0 > 0.0f ? $0 : $0 * $1");
static const op op_gelu = CURVE("gelu", "$0 * normal_below($0)");
static const op op_gelu_tanh = CURVE("gelu_tanh", "$0 * sigmoid(gelu_logit($0))");
static const op op_log1p = F32_CURVE("log1p", "logexp_log1p($0)");
static const op op_expm1 = F32_CURVE("expm1", "logexp_expm1($0)");
static const op op_erfc = CURVE("erfc", "$0 < 0.5f ? 1.0f - error_function($0) : error_tail($0)");
static const op op_tan = F32_CURVE("tan", "angle_tan($0)");
static const op op_asin = F32_CURVE("asin", "angle_atan2($0, angle_other_leg($0))");
static const op op_acos = F32_CURVE("acos", "angle_atan2(angle_other_leg($0), $0)");
static const op op_atan = CURVE("atan", "angle_atan2($0, 1.0f)");
static const op op_sinh = F32_CURVE("sinh", "logexp_sinh($0)");
static const op op_cosh = F32_CURVE("cosh", "logexp_cosh($0)");
static const op op_asinh = CURVE("asinh", "logexp_asinh($0)");
static const op op_acosh = CURVE("acosh", "logexp_acosh($0)");
static const op op_atanh = CURVE("atanh", "logexp_atanh($0)");

typedef struct derivatives {
    const op *function;
    op first;
    op second; /* without a formula where it is zero */
} derivatives;

#define DERIVATIVES(name, first, second)                         \
    {                                                            \
        &op_##name, CURVE(#name "'s gradient", first), {         \
#name "'s second derivative", OP_ELEMENTWISE, second \
        }                                                        \
    }

/* In this form it keeps its digits near 1. */
#define ONE_LESS_SQUARE "((1.0f - $0) * (1.0f + $0))"

static const derivatives table[] = {
    DERIVATIVES(log, "1.0f / $0", "-1.0f / $0 / $0"),
    DERIVATIVES(square, "2.0f * $0", "2.0f"),
    DERIVATIVES(sqrt, "0.5f / sqrt($0)", "-0.25f / sqrt($0) / $0"),
    DERIVATIVES(rsqrt, "-0.5f * rsqrt($0) / $0", "0.75f * rsqrt($0) / $0 / $0"),
    DERIVATIVES(abs, "$0 > 0.0f ? 1.0f : $0 < 0.0f ? -1.0f : 0.0f", NULL),
    DERIVATIVES(power, "$1 == 0.0f ? 0.0f : $1 * power($0, $1 - 1.0f)",
                "$1 == 0.0f || $1 == 1.0f ? 0.0f : $1 * ($1 - 1.0f) * power($0, $1 - 2.0f)"),
    DERIVATIVES(sin, "sine($0, 1)", "sine($0, 2)"),
    DERIVATIVES(cos, "sine($0, 2)", "sine($0, 3)"),
    DERIVATIVES(erf, "1.12837917f * exp(-$0 * $0)", "-2.25675833f * ($0 * exp(-$0 * $0))"),
    DERIVATIVES(sigmoid, "sigmoid_slope($0)", "sigmoid_bend($0)"),
    DERIVATIVES(softplus, "sigmoid($0)", "sigmoid_slope($0)"),
    DERIVATIVES(tanh, "4.0f * sigmoid_slope(2.0f * $0)", "8.0f * sigmoid_bend(2.0f * $0)"),
    DERIVATIVES(silu, "sigmoid($0) + $0 * sigmoid_slope($0)",
                "2.0f * sigmoid_slope($0) + $0 * sigmoid_bend($0)"),
    DERIVATIVES(leaky_relu, "$0 > 0.0f ? 1.0f : $1", NULL),
    DERIVATIVES(gelu, "normal_below($0) + $0 * normal_density($0)",
                "2.0f * normal_density($0) - within($0, 20.0f) * ($0 * normal_density($0))"),
    DERIVATIVES(gelu_tanh, "gelu_tanh_slope(within($0, 20.0f))",
                "gelu_tanh_bend(within($0, 20.0f))"),
    DERIVATIVES(log1p, "1.0f / (1.0f + $0)", "-1.0f / (1.0f + $0) / (1.0f + $0)"),
    DERIVATIVES(expm1, "exp($0)", "exp($0)"),
    DERIVATIVES(erfc, "-1.12837917f * exp(-$0 * $0)", "2.25675833f * ($0 * exp(-$0 * $0))"),
    DERIVATIVES(tan, "1.0f + angle_tan($0) * angle_tan($0)",
                "2.0f * angle_tan($0) * (1.0f + angle_tan($0) * angle_tan($0))"),
    DERIVATIVES(asin, "1.0f / angle_other_leg($0)", "$0 / angle_other_leg($0) / " ONE_LESS_SQUARE),
    DERIVATIVES(acos, "-1.0f / angle_other_leg($0)",
                "-$0 / angle_other_leg($0) / " ONE_LESS_SQUARE),
    DERIVATIVES(atan, "1.0f / (1.0f + $0 * $0)",
                "-2.0f * ($0 / (1.0f + $0 * $0)) / (1.0f + $0 * $0)"),
    DERIVATIVES(sinh, "logexp_cosh($0)", "logexp_sinh($0)"),
    DERIVATIVES(cosh, "logexp_sinh($0)", "logexp_cosh($0)"),
    DERIVATIVES(asinh, "rsqrt(1.0f + $0 * $0)", "-$0 * rsqrt(1.0f + $0 * $0) / (1.0f + $0 * $0)"),
    DERIVATIVES(acosh, "1.0f / logexp_other_leg($0)",
                "-$0 / logexp_other_leg($0) / fabs" ONE_LESS_SQUARE),
    DERIVATIVES(atanh, "1.0f / " ONE_LESS_SQUARE,
                "2.0f * $0 / " ONE_LESS_SQUARE " / " ONE_LESS_SQUARE),
};

static int derivative_of(graph *g, int id) {
    const node *n = graph_node(g, id);
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        if (n->op == table[i].function) {
            return build_formula(g, &table[i].first, n->inputs);
        }
        if (n->op == &table[i].first) {
            return table[i].second.formula ? build_formula(g, &table[i].second, n->inputs)
                                           : NO_NODE;
        }
    }
    return id; /* exp is its own */
}

static void chain_rule(graph *g, int id, int d, int *results) {
    int slope = derivative_of(g, id);
    results[0] = slope == NO_NODE ? NO_NODE : FORMULA(g, &op_multiply, d, slope);
}

static const op op_relu_gradient = {"relu's gradient", OP_ELEMENTWISE, "$1 <= 0.0f ? 0.0f : $0",
                                    .sign_inputs = 1 << 1, .gradient = linear_gradient};

/* From the result, so that the input need never be stored. */
static void relu_gradient(graph *g, int id, int d, int *results) {
    results[0] = FORMULA(g, &op_relu_gradient, d, id);
}

static const op op_relu = {"relu", OP_ELEMENTWISE, "$0 < 0.0f ? 0.0f : $0",
                           .gradient = relu_gradient};

static yk_tensor with_number(const char *call, const op *formula, yk_tensor x, const char *what,
                             double number) {
    graph *g = call_begin(x.context, call);
    if (g && !isfinite((float)number)) {
        graph_refuse(g, "the %s is %g, and must be finite", what, number);
    }
    return call_unary(call, formula, x, 1, &number);
}

yk_tensor yk_power(yk_tensor x, double exponent) {
    return with_number(__func__, &op_power, x, "exponent", exponent);
}

yk_tensor yk_leaky_relu(yk_tensor x, double slope) {
    return with_number(__func__, &op_leaky_relu, x, "slope", slope);
}

yk_tensor yk_abs(yk_tensor x) {
    return call_unary(__func__, &op_abs, x, 0, NULL);
}

yk_tensor yk_square(yk_tensor x) {
    return call_unary(__func__, &op_square, x, 0, NULL);
}

yk_tensor yk_sqrt(yk_tensor x) {
    return call_unary(__func__, &op_sqrt, x, 0, NULL);
}

yk_tensor yk_rsqrt(yk_tensor x) {
    return call_unary(__func__, &op_rsqrt, x, 0, NULL);
}

yk_tensor yk_exp(yk_tensor x) {
    return call_unary(__func__, &op_exp, x, 0, NULL);
}

yk_tensor yk_log(yk_tensor x) {
    return call_unary(__func__, &op_log, x, 0, NULL);
}

yk_tensor yk_sin(yk_tensor x) {
    return call_unary(__func__, &op_sin, x, 0, NULL);
}

yk_tensor yk_cos(yk_tensor x) {
    return call_unary(__func__, &op_cos, x, 0, NULL);
}

yk_tensor yk_erf(yk_tensor x) {
    return call_unary(__func__, &op_erf, x, 0, NULL);
}

yk_tensor yk_relu(yk_tensor x) {
    return call_unary(__func__, &op_relu, x, 0, NULL);
}

yk_tensor yk_gelu(yk_tensor x) {
    return call_unary(__func__, &op_gelu, x, 0, NULL);
}

yk_tensor yk_gelu_tanh(yk_tensor x) {
    return call_unary(__func__, &op_gelu_tanh, x, 0, NULL);
}

yk_tensor yk_silu(yk_tensor x) {
    return call_unary(__func__, &op_silu, x, 0, NULL);
}

yk_tensor yk_sigmoid(yk_tensor x) {
    return call_unary(__func__, &op_sigmoid, x, 0, NULL);
}

yk_tensor yk_tanh(yk_tensor x) {
    return call_unary(__func__, &op_tanh, x, 0, NULL);
}

yk_tensor yk_softplus(yk_tensor x) {
    return call_unary(__func__, &op_softplus, x, 0, NULL);
}

yk_tensor yk_log1p(yk_tensor x) {
    return call_unary(__func__, &op_log1p, x, 0, NULL);
}

yk_tensor yk_expm1(yk_tensor x) {
    return call_unary(__func__, &op_expm1, x, 0, NULL);
}

yk_tensor yk_erfc(yk_tensor x) {
    return call_unary(__func__, &op_erfc, x, 0, NULL);
}

yk_tensor yk_tan(yk_tensor x) {
    return call_unary(__func__, &op_tan, x, 0, NULL);
}

yk_tensor yk_asin(yk_tensor x) {
    return call_unary(__func__, &op_asin, x, 0, NULL);
}

yk_tensor yk_acos(yk_tensor x) {
    return call_unary(__func__, &op_acos, x, 0, NULL);
}

yk_tensor yk_atan(yk_tensor x) {
    return call_unary(__func__, &op_atan, x, 0, NULL);
}

yk_tensor yk_sinh(yk_tensor x) {
    return call_unary(__func__, &op_sinh, x, 0, NULL);
}

yk_tensor yk_cosh(yk_tensor x) {
    return call_unary(__func__, &op_cosh, x, 0, NULL);
}

yk_tensor yk_asinh(yk_tensor x) {
    return call_unary(__func__, &op_asinh, x, 0, NULL);
}

yk_tensor yk_acosh(yk_tensor x) {
    return call_unary(__func__, &op_acosh, x, 0, NULL);
}

yk_tensor yk_atanh(yk_tensor x) {
    return call_unary(__func__, &op_atanh, x, 0, NULL);
}
