/* Element-wise ops. Each element has a tolerance of its own, so small values count too. */
#include "tools/check/trial.h"

#include <float.h>
#include <math.h>

/* The result may be that of arguments which are off by so many units in the last place, and be off
 * by as many itself. That covers Vulkan's exp (3 + 2|x| units) with its division (2.5) and ten
 * roundings. OpenCL allows less. */
#define FORMULA_UNITS 16

/* A device may flush any value below 2^-126 to zero, also before a product with one near 10^4. */
#define FLUSHED 1e-33

#define MAX_ARGUMENTS 3

/* What a reference takes. Differences move `x`, and leave `fixed`. */
typedef struct point {
    double x[MAX_ARGUMENTS];
    double fixed;
} point;

typedef struct formula_row {
    row_head head;
    yk_tensor (*build)(const yk_tensor *x);
    double (*reference)(point p);
    int arguments;
    operand_spec values; /* without extents, a few hundred */
    bool exact;
    bool extremes; /* some of the values are tiny or huge */
} formula_row;

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double normal_below(double x) {
    return erfc(-x / M_SQRT2) / 2;
}

/* (1 + tanh(u)) / 2 is sigmoid(2 u), which keeps its digits in the tail. */
static double gelu_by_tanh(double x) {
    return x * sigmoid(2 * sqrt(2 / M_PI) * (x + 0.044715 * x * x * x));
}

static yk_tensor derivative(yk_tensor (*function)(yk_tensor), yk_tensor x) {
    return yk_differentiate(yk_sum(function(x), YK_ALL_AXES), x);
}

/* The cast back must see what the first one rounded to. */
static yk_tensor rounded(yk_tensor x, yk_dtype type) {
    return yk_cast(yk_cast(x, type), YK_F32);
}

/* The op of the tensors x, then its value at the point p. */
#define FORMULA(name, op, value)                        \
    static yk_tensor build_##name(const yk_tensor *x) { \
        return op;                                      \
    }                                                   \
    static double reference_##name(point p) {           \
        return value;                                   \
    }
#define A p.x[0]
#define B p.x[1]

FORMULA(add, yk_add(x[0], x[1]), A + B)
FORMULA(subtract, yk_subtract(x[0], x[1]), A - B)
FORMULA(multiply, yk_multiply(x[0], x[1]), (A * B))
FORMULA(divide, yk_divide(x[0], x[1]), A / B)
FORMULA(maximum, yk_maximum(x[0], x[1]), fmax(A, B))
FORMULA(minimum, yk_minimum(x[0], x[1]), fmin(A, B))
FORMULA(equal, yk_equal(x[0], x[1]), A == B)
FORMULA(not_equal, yk_not_equal(x[0], x[1]), A != B)
FORMULA(less, yk_less(x[0], x[1]), A < B)
FORMULA(less_equal, yk_less_equal(x[0], x[1]), A <= B)
FORMULA(greater, yk_greater(x[0], x[1]), A > B)
FORMULA(greater_equal, yk_greater_equal(x[0], x[1]), A >= B)
FORMULA(where, yk_where(yk_less(x[0], x[1]), x[0], yk_add(x[1], x[2])), A < B ? A : B + p.x[2])
FORMULA(scale, yk_scale(x[0], -1.7), -1.7 * A)
FORMULA(shift, yk_shift(x[0], 0.375), A + 0.375)
FORMULA(power, yk_power(x[0], 2.5), pow(A, 2.5))
FORMULA(cube, yk_power(x[0], 3), pow(A, 3))
FORMULA(clamp, yk_clamp(x[0], -0.5, 0.25), fmin(fmax(A, -0.5), 0.25))
FORMULA(negate, yk_negate(x[0]), -A)
FORMULA(abs, yk_abs(x[0]), fabs(A))
FORMULA(square, yk_square(x[0]), (A * A))
FORMULA(sqrt, yk_sqrt(x[0]), sqrt(A))
FORMULA(rsqrt, yk_rsqrt(x[0]), 1 / sqrt(A))
FORMULA(exp, yk_exp(x[0]), exp(A))
FORMULA(log, yk_log(x[0]), log(A))
FORMULA(sin, yk_sin(x[0]), sin(A))
FORMULA(cos, yk_cos(x[0]), cos(A))
FORMULA(erf, yk_erf(x[0]), erf(A))
FORMULA(relu, yk_relu(x[0]), fmax(A, 0))
FORMULA(leaky_relu, yk_leaky_relu(x[0], 0.2), A > 0 ? A : 0.2 * A)
FORMULA(gelu, yk_gelu(x[0]), (A * normal_below(A)))
FORMULA(gelu_tanh, yk_gelu_tanh(x[0]), gelu_by_tanh(A))
FORMULA(silu, yk_silu(x[0]), (A * sigmoid(A)))
FORMULA(sigmoid, yk_sigmoid(x[0]), sigmoid(A))
FORMULA(tanh, yk_tanh(x[0]), tanh(A))
FORMULA(softplus, yk_softplus(x[0]), fmax(A, 0) + log1p(exp(-fabs(A))))
FORMULA(to_f16, rounded(x[0], YK_F16), round_to_type(A, YK_F16))
FORMULA(to_bf16, rounded(x[0], YK_BF16), round_to_type(A, YK_BF16))
FORMULA(to_i32, yk_cast(x[0], YK_I32), trunc(A))
FORMULA(to_f32, yk_cast(x[0], YK_F32), A)
FORMULA(like, yk_cast_like(yk_scale(x[0], 2), x[1]), 2 * A)
FORMULA(detach, yk_multiply(x[0], yk_detach(x[0])), (A * p.fixed))
FORMULA(tanh_slope, derivative(yk_tanh, x[0]), pow(cosh(A), -2))
FORMULA(gelu_slope, derivative(yk_gelu, x[0]),
        normal_below(A) + A * exp(-A * A / 2) / sqrt(2 * M_PI))

#define OF(name) build_##name, reference_##name
#define OP(name) {#name}, OF(name)
#define FROM_TO(from, to) .values = {.low = (from), .high = (to)}
#define TIED .values.step = 0.25, .exact = true
#define COMPARED TIED, .values.constant = true
#define WIDE FROM_TO(-10, 10), .extremes = true
#define ROUNDED .values = {.low = -6e4, .high = 6e4, .step = 4, .constant = true}, .exact = true

static const formula_row rows[] = {
    {OP(add), 2},
    {{"add.integers"}, OF(add), 2, {.low = -1e9, .high = 1e9, .integers = true}, .exact = true},
    {OP(subtract), 2},
    {{"multiply", EACH_STYLE | EACH_HALF}, OF(multiply), 2},
    {{"multiply.vectors", EACH_STYLE | EACH_HALF}, OF(multiply), 2, .values.dims = {5, 820}},
    {OP(divide), 2},
    {OP(maximum), 2, TIED},
    {OP(minimum), 2, TIED},
    {OP(equal), 2, COMPARED},
    {OP(not_equal), 2, COMPARED},
    {OP(less), 2, COMPARED},
    {OP(less_equal), 2, COMPARED},
    {OP(greater), 2, COMPARED},
    {OP(greater_equal), 2, COMPARED},
    {OP(where), 3},
    {OP(scale), 1},
    {OP(shift), 1},
    {OP(power), 1, FROM_TO(0.1, 10)},
    {{"power.negative"}, OF(cube), 1, FROM_TO(-10, -0.1)},
    {OP(clamp), 1, .exact = true},
    {OP(negate), 1, .exact = true},
    {OP(abs), 1, TIED},
    {OP(square), 1},
    {OP(sqrt), 1, FROM_TO(0.01, 100)},
    {OP(rsqrt), 1, FROM_TO(0.01, 100)},
    {OP(exp), 1, FROM_TO(-60, 60)},
    {OP(log), 1, FROM_TO(0.01, 8)},
    {OP(sin), 1, FROM_TO(-20, 20)},
    {OP(cos), 1, FROM_TO(-20, 20)},
    {OP(erf), 1, WIDE},
    {OP(relu), 1, .exact = true},
    {{"relu.signs", EACH_STYLE | EACH_HALF}, OF(relu), 1, .values.dims = {5, 824}, .exact = true},
    {OP(leaky_relu), 1},
    {OP(gelu), 1, WIDE},
    {{"gelu.vectors"}, OF(gelu), 1, {{5, 820}, -10, 10}, .extremes = true},
    {OP(gelu_tanh), 1, WIDE},
    {OP(silu), 1, WIDE},
    {OP(sigmoid), 1, WIDE},
    {OP(tanh), 1, WIDE},
    {OP(softplus), 1, WIDE},
    {{"cast.to_f16"}, OF(to_f16), 1, ROUNDED},
    {{"cast.to_bf16"}, OF(to_bf16), 1, ROUNDED},
    {{"cast.to_i32"}, OF(to_i32), 1, {.low = -99, .high = 99, .constant = true}, .exact = true},
    {{"cast.to_f32", EACH_HALF}, OF(to_f32), 1, .exact = true},
    {{"cast_like", EACH_HALF}, OF(like), 2, .values.constant = true},
    {OP(detach), 1},
    {{"differentiate.tanh"}, OF(tanh_slope), 1, FROM_TO(-5, 5)},
    {{"differentiate.gelu"}, OF(gelu_slope), 1, FROM_TO(-5, 5)},
};

static point moved(point p, int argument, double by) {
    p.x[argument] += by;
    return p;
}

static double nudge(point p, int argument) {
    return 1e-6 * fmax(fabs(p.x[argument]), 0.01);
}

static double slope(const formula_row *row, point p, int argument) {
    double h = nudge(p, argument);
    return (row->reference(moved(p, argument, h)) - row->reference(moved(p, argument, -h))) /
           (2 * h);
}

/* The value for `by` -1, else the slope along that argument. */
static double derived(const formula_row *row, point p, int by) {
    return by < 0 ? row->reference(p) : slope(row, p, by);
}

static double tolerance(const formula_row *row, point p, int by) {
    if (row->exact) {
        return 0;
    }
    double size = fabs(derived(row, p, by));
    for (int i = 0; i < row->arguments; i++) {
        double h = 100 * nudge(p, i);
        double change = derived(row, moved(p, i, h), by) - derived(row, moved(p, i, -h), by);
        size += fabs(p.x[i] * change / (2 * h));
    }
    return FORMULA_UNITS * FLT_EPSILON * size + FLUSHED;
}

static void expect(const trial *t, outcome *result, size_t index) {
    const formula_row *row = trial_row(t);
    point p = {.fixed = t->operands[0].values[index]};
    for (int i = 0; i < row->arguments; i++) {
        p.x[i] = t->operands[i].values[index];
    }
    result->expected[index] = row->reference(p);
    result->allowed[index] = tolerance(row, p, -1);
    for (int i = 0; i < row->arguments && t->operands[i].gradient; i++) {
        double flowing_back = t->flowing_back.values[index];
        double h = nudge(p, i);
        double of_differences = 4 * DBL_EPSILON * (fabs(result->expected[index]) + h) / h;
        outcome *gradient = t->operands[i].gradient;
        gradient->expected[index] = flowing_back * slope(row, p, i);
        gradient->allowed[index] =
            fabs(flowing_back) * (tolerance(row, p, i) + of_differences) + FLUSHED;
    }
}

static void run(trial *t) {
    /* Some drivers' tanh gives NaN from about 20.6 on. */
    static const double extremes[] = {1e-20, 1e-4, 20.6, 45, 100, 1e4};
    const formula_row *row = trial_row(t);
    operand_spec spec = row->values;
    if (!spec.dims[0]) {
        spec.dims[0] = 7;
        spec.dims[1] = 73;
    }
    for (int i = 0; i < row->arguments; i++) {
        trial_add_operand(t, &spec);
    }
    for (size_t i = 0; row->extremes && i < 2 * COUNT_OF(extremes); i++) {
        operand_set(&t->operands[0], i, i % 2 ? extremes[i / 2] : -extremes[i / 2]);
    }
    yk_tensor x[MAX_ARGUMENTS];
    trial_upload_operands(t, x);
    outcome *result = trial_fetch_with_gradients(t, row->build(x), 0);
    for (size_t i = 0; i < result->count; i++) {
        expect(t, result, i);
    }
}

const family elementwise_family = {"elementwise", REACH_DEVICE, run, FAMILY_ROWS(rows)};
