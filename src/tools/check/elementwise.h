/* The rows of element-wise ops, which rows_elementwise.def lists. The tests' random graphs take
 * their functions from these rows too. */
#ifndef YOKE_TOOLS_CHECK_ELEMENTWISE_H
#define YOKE_TOOLS_CHECK_ELEMENTWISE_H

#include "tools/check/trial.h"

#define FORMULA_MAX_ARGUMENTS 3

/* What a reference takes. Differences move `x`, and leave `fixed`. */
typedef struct formula_point {
    double x[FORMULA_MAX_ARGUMENTS];
    double fixed;
} formula_point;

/* Where a random graph may apply a function of one tensor. */
typedef enum formula_kind {
    FORMULA_OTHER,        /* nowhere */
    FORMULA_SMOOTH,       /* anywhere, because its slope is continuous and bounded */
    FORMULA_OF_POSITIVES, /* to positive values */
    FORMULA_KINKED,       /* where a kink at zero does no harm */
} formula_kind;

typedef struct formula_row {
    row_head head;
    yk_tensor (*build)(const yk_tensor *x);
    double (*reference)(formula_point p);
    const char *pytorch; /* as in op_call */
    int arguments;
    operand_spec values; /* without extents, a few hundred */
    formula_kind kind;
    bool exact;
    bool extremes; /* it holds for every finite value, and some tiny and huge ones are tried */
    bool no_differences; /* as in op_call */
} formula_row;

extern const formula_row formula_rows[];
extern const size_t formula_row_count;

/* The reference's slope along one argument, by central differences. */
double formula_slope(const formula_row *row, formula_point p, int argument);

/* The `run` and the `draw` of the family. */
void run_formula_row(trial *t);
op_call draw_formula_row(trial *t);

#endif
