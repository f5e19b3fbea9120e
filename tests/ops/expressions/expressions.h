/* Expressions that test_ops checks beside the table of ops in src/tools/check. They have what one
 * op's row cannot show: ops that are fused, operands that are shared or broadcast, work across the
 * batch, and gradients of gradients. They have no reference in C, so `yoke check` does not run
 * them. A new op needs no expression. */
#ifndef YOKE_TESTS_OPS_EXPRESSIONS_H
#define YOKE_TESTS_OPS_EXPRESSIONS_H

#include "tools/check/trial.h"

/* The fields are those of op_row and op_call. */
typedef struct expression_row {
    row_head head;
    yk_tensor (*build)(const yk_tensor *x);
    const char *pytorch;
    operand_spec operands[TRIAL_MAX_OPERANDS];
    int batches;
    bool no_differences;
} expression_row;

#define NAMED(function) {#function}, function

/* An operand with these extents, and values from -1 to 1. */
#define NOISE(...)              \
    {                           \
        .dims = { __VA_ARGS__ } \
    }

op_call draw_expression_row(trial *t);

#define EXPRESSIONS(name, table)                                                         \
    const family name##_expressions = {"expressions." #name, .rows = FAMILY_ROWS(table), \
                                       .draw = draw_expression_row}

extern const family elementwise_expressions, reductions_expressions, norms_expressions,
    losses_expressions, second_order_expressions, custom_expressions, indexing_expressions,
    products_expressions, windows_expressions, attention_expressions;

/* The last is NULL. */
extern const family *const expression_families[];

static inline yk_tensor scalar(yk_tensor like, float value) {
    return yk_scalar(yk_tensor_context(like), value);
}

static inline yk_tensor plus_one(yk_tensor x) {
    return yk_add(x, scalar(x, 1));
}

static inline yk_tensor transposed(yk_tensor x) {
    return yk_transpose(x, 0, 1);
}

#endif
