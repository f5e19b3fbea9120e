/* The table of ops that tests/ops/test_ops.c checks. A family is tests/ops/table/FAMILY.c, its
 * PyTorch twin tests/reference/ops/FAMILY.py, and tests/data/ops/FAMILY.safetensors, which the twin
 * makes. */
#ifndef YOKE_TESTS_OPS_TABLE_H
#define YOKE_TESTS_OPS_TABLE_H

#include "base/numbers.h"

#include <yoke/yoke.h>

#define OP_MAX_OPERANDS 6

/* The operands are f32 noise from -1 to 1, in the shapes that the twin gives. Each must get a
 * gradient, and the result must be f32. */
typedef struct op_row {
    const char *name;
    yk_tensor (*build)(const yk_tensor *operands);
    int batches; /* the leading operands that are batches; the rest are parameters. Default: 1 */
    double tolerance; /* of the largest expected magnitude. Default: 2e-5 */
    /* The gradient is by design not the result's derivative, or rounding hides that. */
    bool no_differences;
} op_row;

/* ROW(function), or ROW(function, .batches = 3) */
#define ROW(...) ROW_WITH(__VA_ARGS__, )
#define ROW_WITH(function, ...) \
    { .name = #function, .build = function, __VA_ARGS__ }

typedef struct op_family {
    const char *name;
    const op_row *rows;
    size_t count;
} op_family;

#define EACH_OP_FAMILY(each)                                                                    \
    each(elementwise) each(reductions) each(norms) each(losses) each(second_order) each(custom) \
        each(indexing) each(products) each(windows) each(attention)

#define DECLARE_FAMILY(name) extern const op_family name##_op_table;
EACH_OP_FAMILY(DECLARE_FAMILY)

#define FAMILY(name, rows) const op_family name##_op_table = {#name, rows, COUNT_OF(rows)}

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
