/* Element-wise ops: makes the table from rows_elementwise.def, and has what those rows call. */
#include "tools/check/elementwise.h"

#include <math.h>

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

#define A p.x[0]
#define B p.x[1]

#define FROM_TO(from, to) .values = {.low = (from), .high = (to)}
#define WIDE FROM_TO(-10, 10), .extremes = true
#define POSITIVE_UP_TO(to) FROM_TO(0.01, to), .kind = FORMULA_OF_POSITIVES
#define SMOOTH .kind = FORMULA_SMOOTH
#define KINKED .kind = FORMULA_KINKED
#define TIED .values.step = 0.25, .exact = true
#define COMPARED TIED, .values.constant = true
#define ROUNDED .values = {.low = -6e4, .high = 6e4, .step = 4, .constant = true}, .exact = true
#define FEW(from, to) .values = {{7, 9}, (from), (to)}
#define FEW_INTEGERS(from, to) .values = {{7, 9}, (from), (to), .integers = true}, .exact = true
#define STEPPED(grid) .values = {{7, 9}, -9, 9, (grid), .constant = true}, .exact = true
#define TRUTHS .values = {{7, 9}, -2, 2, 1, .constant = true}, .exact = true
#define EVERY_KERNEL .head.variants = (EACH_STYLE | EACH_HALF)

#define OP(id, ...) CASE(#id, id, __VA_ARGS__)

#define CASE(title, id, call, value, expression, ...) \
    static yk_tensor build_##id(const yk_tensor *x) { \
        return call;                                  \
    }                                                 \
    static double reference_##id(formula_point p) {   \
        return value;                                 \
    }                                                 \
    static const char pytorch_##id[] = expression;
#define AGAIN(...)
#include "tools/check/rows_elementwise.def"
#undef CASE
#undef AGAIN

#define CASE(title, id, call, value, expression, ...) AGAIN(title, id, __VA_ARGS__)
#define AGAIN(title, id, ...) \
    {.head.name = (title), .build = build_##id, reference_##id, pytorch_##id, __VA_ARGS__},

const formula_row formula_rows[] = {
#include "tools/check/rows_elementwise.def"
};
const size_t formula_row_count = COUNT_OF(formula_rows);

const family elementwise_family = {"elementwise", REACH_DEVICE, run_formula_row,
                                   FAMILY_ROWS(formula_rows), .draw = draw_formula_row};
