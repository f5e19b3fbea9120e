/* Checks a row of element-wise ops. Each element has a tolerance of its own, so small values count
 * too. */
#include "tools/check/elementwise.h"

#include "base/differences.h"

#include <float.h>
#include <math.h>

/* The result may be that of arguments which are off by so many units in the last place, and be off
 * by as many itself. That covers Vulkan's exp (3 + 2|x| units) with its division (2.5) and ten
 * roundings. OpenCL allows less. */
#define FORMULA_UNITS 16

/* A device may flush any value below 2^-126 to zero, also before a product with one near 10^4. */
#define FLUSHED 1e-33

#define THE_VALUE (-1)

/* The reference's value, or its slope along an argument, at a point. */
typedef struct quantity {
    const formula_row *row;
    formula_point p;
    int along; /* the argument, or THE_VALUE */
} quantity;

static double nudge(formula_point p, int argument) {
    return 1e-6 * fmax(fabs(p.x[argument]), 0.01);
}

static double value_of(const quantity *q) {
    return q->along == THE_VALUE ? q->row->reference(q->p) : formula_slope(q->row, q->p, q->along);
}

static void evaluate(void *user, double *result) {
    *result = value_of(user);
}

static double slope_of(quantity q, int argument, double step) {
    static const double weight = 1;
    double scratch[2];
    return differences_central(&(sampled_function){evaluate, &q, 1, &weight, scratch},
                               &q.p.x[argument], step);
}

double formula_slope(const formula_row *row, formula_point p, int argument) {
    return slope_of((quantity){row, p, THE_VALUE}, argument, nudge(p, argument));
}

static double tolerance(quantity q, double value) {
    if (q.row->exact) {
        return 0;
    }
    double size = fabs(value);
    for (int i = 0; i < q.row->arguments; i++) {
        size += fabs(q.p.x[i] * slope_of(q, i, 100 * nudge(q.p, i)));
    }
    return FORMULA_UNITS * FLT_EPSILON * size + FLUSHED;
}

static void expect(const trial *t, outcome *result, size_t index) {
    const formula_row *row = trial_row(t);
    formula_point p = {.fixed = t->operands[0].values[index]};
    for (int i = 0; i < row->arguments; i++) {
        p.x[i] = t->operands[i].values[index];
    }
    double value = row->reference(p);
    result->expected[index] = value;
    result->allowed[index] = tolerance((quantity){row, p, THE_VALUE}, value);
    for (int i = 0; i < row->arguments && t->operands[i].gradient; i++) {
        double flowing_back = t->flowing_back.values[index];
        double slope = formula_slope(row, p, i);
        double h = nudge(p, i);
        double of_differences = 4 * DBL_EPSILON * (fabs(value) + h) / h;
        outcome *gradient = t->operands[i].gradient;
        gradient->expected[index] = flowing_back * slope;
        gradient->allowed[index] =
            fabs(flowing_back) * (tolerance((quantity){row, p, i}, slope) + of_differences) +
            FLUSHED;
    }
}

static yk_tensor build(const trial *t, const yk_tensor *x) {
    return ((const formula_row *)trial_row(t))->build(x);
}

op_call draw_formula_row(trial *t) {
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
    return (op_call){build, row->pytorch, .elementwise = true,
                     .no_differences = row->no_differences};
}

void run_formula_row(trial *t) {
    outcome *result = trial_call_op(t, 0);
    for (size_t i = 0; i < result->count; i++) {
        expect(t, result, i);
    }
}
