/* Logic on truth values, and on the bits of integers. */
#include "base/shape.h"
#include "ops/elementwise.h"

#include <yoke/ops.h>

/* These take any type. A NaN is true, as it is in C. */
static const op op_logical_not = COMPARISON("logical_not", "$0 == 0");
static const op op_logical_and = COMPARISON("logical_and", "!($0 == 0 || $1 == 0)");
static const op op_logical_or = COMPARISON("logical_or", "!($0 == 0 && $1 == 0)");
static const op op_logical_xor = COMPARISON("logical_xor", "($0 == 0) != ($1 == 0)");
static const op op_is_nan = COMPARISON("is_nan", "is_nan(TO_FLOAT($0))");
static const op op_is_finite = COMPARISON("is_finite", "IS_FINITE(TO_FLOAT($0))");

static const op op_bitwise_not = {"bitwise_not", OP_ELEMENTWISE, "~$0"};
static const op op_bitwise_and = {"bitwise_and", OP_ELEMENTWISE, "$0 & $1"};
static const op op_bitwise_or = {"bitwise_or", OP_ELEMENTWISE, "$0 | $1"};
static const op op_bitwise_xor = {"bitwise_xor", OP_ELEMENTWISE, "$0 ^ $1"};
static const op op_shift_left = {"shift_left", OP_ELEMENTWISE, "integer_shift_left($0, $1)"};
static const op op_shift_right = {"shift_right", OP_ELEMENTWISE, "integer_shift_right($0, $1)"};

static yk_tensor call_test(const char *call, const op *test, yk_tensor x) {
    int ids[NODE_MAX_INPUTS] = {0};
    graph *g = call_with(call, 1, &x, ids);
    return g ? call_result(g, build_truth(g, test, ids)) : call_failed(x, x);
}

static yk_tensor call_bitwise(const char *call, const op *formula, int count,
                              const yk_tensor *operands) {
    int ids[NODE_MAX_INPUTS] = {0};
    graph *g = call_with(call, count, operands, ids);
    if (!g) {
        return call_failed(operands[0], operands[count - 1]);
    }
    for (int i = 0; i < count; i++) {
        yk_dtype type = graph_node(g, ids[i])->type;
        if (type != YK_I32) {
            return call_result(
                g, graph_refuse(g, "operand %d is %s, not i32", i + 1, dtype_name(type)));
        }
    }
    return call_result(g, build_typed(g, formula, YK_I32, ids));
}

yk_tensor yk_is_nan(yk_tensor x) {
    return call_test(__func__, &op_is_nan, x);
}

yk_tensor yk_is_finite(yk_tensor x) {
    return call_test(__func__, &op_is_finite, x);
}

yk_tensor yk_logical_not(yk_tensor x) {
    return call_test(__func__, &op_logical_not, x);
}

yk_tensor yk_logical_and(yk_tensor a, yk_tensor b) {
    return call_binary(__func__, &op_logical_and, a, b);
}

yk_tensor yk_logical_or(yk_tensor a, yk_tensor b) {
    return call_binary(__func__, &op_logical_or, a, b);
}

yk_tensor yk_logical_xor(yk_tensor a, yk_tensor b) {
    return call_binary(__func__, &op_logical_xor, a, b);
}

yk_tensor yk_bitwise_not(yk_tensor x) {
    return call_bitwise(__func__, &op_bitwise_not, 1, &x);
}

yk_tensor yk_bitwise_and(yk_tensor a, yk_tensor b) {
    return call_bitwise(__func__, &op_bitwise_and, 2, (yk_tensor[]){a, b});
}

yk_tensor yk_bitwise_or(yk_tensor a, yk_tensor b) {
    return call_bitwise(__func__, &op_bitwise_or, 2, (yk_tensor[]){a, b});
}

yk_tensor yk_bitwise_xor(yk_tensor a, yk_tensor b) {
    return call_bitwise(__func__, &op_bitwise_xor, 2, (yk_tensor[]){a, b});
}

yk_tensor yk_shift_left(yk_tensor a, yk_tensor b) {
    return call_bitwise(__func__, &op_shift_left, 2, (yk_tensor[]){a, b});
}

yk_tensor yk_shift_right(yk_tensor a, yk_tensor b) {
    return call_bitwise(__func__, &op_shift_right, 2, (yk_tensor[]){a, b});
}
