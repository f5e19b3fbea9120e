#include "ops/build.h"

#include "base/numbers.h"
#include "base/shape.h"

#include <yoke/ops.h>

static const op op_negate = {"negate", OP_ELEMENTWISE, "-$0"};
static const op op_divisor_gradient = {"divide's gradient", OP_ELEMENTWISE, "-$0 * ($1 / $2) / $2"};
static const op op_relu_gradient = {"relu's gradient", OP_ELEMENTWISE, "$1 > 0.0f ? $0 : 0.0f"};
static const op op_sqrt_gradient = {"sqrt's gradient", OP_ELEMENTWISE, "0.5f * $0 / $1"};

static int input_of(const graph *g, int id, int index) {
    return graph_node(g, id)->inputs[index];
}

static void pass_gradient(graph *g, int id, int d, int *results) {
    for (int i = 0; i < graph_node(g, id)->input_count; i++) {
        results[i] = d;
    }
}

static void subtract_gradient(graph *g, int id, int d, int *results) {
    (void)id;
    results[0] = d;
    results[1] = FORMULA(g, &op_negate, d);
}

static void multiply_gradient(graph *g, int id, int d, int *results) {
    results[0] = FORMULA(g, &op_multiply, d, input_of(g, id, 1));
    results[1] = FORMULA(g, &op_multiply, d, input_of(g, id, 0));
}

static void divide_gradient(graph *g, int id, int d, int *results) {
    results[0] = FORMULA(g, &op_divide, d, input_of(g, id, 1));
    results[1] = FORMULA(g, &op_divisor_gradient, d, input_of(g, id, 0), input_of(g, id, 1));
}

/* From the result, so that the input need never be stored. */
static void relu_gradient(graph *g, int id, int d, int *results) {
    results[0] = FORMULA(g, &op_relu_gradient, d, id);
}

static void exp_gradient(graph *g, int id, int d, int *results) {
    results[0] = FORMULA(g, &op_multiply, d, id);
}

static void log_gradient(graph *g, int id, int d, int *results) {
    results[0] = FORMULA(g, &op_divide, d, input_of(g, id, 0));
}

static void sqrt_gradient(graph *g, int id, int d, int *results) {
    results[0] = FORMULA(g, &op_sqrt_gradient, d, id);
}

const op op_identity = {"copy", OP_ELEMENTWISE, "$0", .gradient = pass_gradient};
const op op_detach = {"detach", OP_ELEMENTWISE, "$0", .stops_gradient = true};
const op op_add = {"add", OP_ELEMENTWISE, "$0 + $1", .gradient = pass_gradient};
const op op_multiply = {"multiply", OP_ELEMENTWISE, "$0 * $1", .gradient = multiply_gradient};
const op op_divide = {"divide", OP_ELEMENTWISE, "$0 / $1", .gradient = divide_gradient};
const op op_equal = {"equal", OP_ELEMENTWISE, "$0 == $1 ? 1.0f : 0.0f", .stops_gradient = true};
const op op_one = {"one", OP_ELEMENTWISE, "1.0f"};
const op op_index = {"index", OP_INDEX};
static const op op_subtract = {"subtract", OP_ELEMENTWISE, "$0 - $1",
                               .gradient = subtract_gradient};
static const op op_relu = {"relu", OP_ELEMENTWISE, "$0 < 0.0f ? 0.0f : $0",
                           .gradient = relu_gradient};
static const op op_exp = {"exp", OP_ELEMENTWISE, "exp($0)", .gradient = exp_gradient};
static const op op_log = {"log", OP_ELEMENTWISE, "log($0)", .gradient = log_gradient};
static const op op_sqrt = {"sqrt", OP_ELEMENTWISE, "sqrt($0)", .gradient = sqrt_gradient};
static const op op_to_float = {"cast", OP_ELEMENTWISE, "TO_FLOAT($0)", .gradient = pass_gradient};
static const op op_to_integer = {"cast", OP_ELEMENTWISE, "TO_INT($0)"};

static bool broadcast_into(yk_shape *joint, yk_shape other) {
    yk_shape longer = joint->rank >= other.rank ? *joint : other;
    yk_shape shorter = joint->rank >= other.rank ? other : *joint;
    for (int axis = 0; axis < shorter.rank; axis++) {
        int64_t *extent = &longer.dims[axis + longer.rank - shorter.rank];
        if (*extent != shorter.dims[axis] && *extent != 1 && shorter.dims[axis] != 1) {
            return false;
        }
        *extent = MAX(*extent, shorter.dims[axis]);
    }
    *joint = longer;
    return true;
}

static int build_typed(graph *g, const op *formula, yk_dtype type,
                       const int inputs[NODE_MAX_INPUTS]) {
    node_spec spec = {formula, type};
    for (int i = 0; i < NODE_MAX_INPUTS && inputs[i] != NO_NODE; i++) {
        spec.inputs[i] = inputs[i];
        yk_shape shape = graph_shape(g, inputs[i]);
        if (!broadcast_into(&spec.shape, shape)) {
            return graph_refuse(g, "the shapes %s and %s do not broadcast",
                                shape_phrase(spec.shape).text, shape_phrase(shape).text);
        }
    }
    return graph_add(g, spec);
}

int build_formula(graph *g, const op *formula, const int inputs[NODE_MAX_INPUTS]) {
    return build_typed(g, formula, YK_F32, inputs);
}

int build_cast(graph *g, int x, yk_dtype type) {
    if (graph_node(g, x)->type == type) {
        return x;
    }
    const op *cast = type == YK_I32 ? &op_to_integer : &op_to_float;
    return graph_add(g, (node_spec){cast, type, graph_shape(g, x), {x}});
}

int build_expand(graph *g, int x, yk_shape shape) {
    return graph_add(g, (node_spec){&op_identity, graph_node(g, x)->type, shape, {x}});
}

int build_positions(graph *g, yk_shape shape, int axis) {
    for (int other = 0; other < shape.rank; other++) {
        shape.dims[other] = other == axis ? shape.dims[other] : 1;
    }
    return graph_add(g, (node_spec){&op_index, YK_I32, shape});
}

yk_dtype build_float_type(const graph *g, int a, int b) {
    return graph_node(g, a)->type == YK_BF16 && graph_node(g, b)->type == YK_BF16 ? YK_BF16
                                                                                  : YK_F32;
}

static int as_float(graph *g, int x) {
    return graph_node(g, x)->type == YK_I32 ? build_cast(g, x, YK_F32) : x;
}

static yk_tensor unary(const char *call, const op *formula, yk_tensor x) {
    int id;
    graph *g = call_with(call, 1, &x, &id);
    if (!g) {
        return call_failed(x, x);
    }
    id = as_float(g, id);
    yk_dtype type = graph_node(g, id)->type;
    return call_result(g, graph_add(g, (node_spec){formula, type, graph_shape(g, id), {id}}));
}

static yk_tensor binary(const char *call, const op *formula, yk_tensor a, yk_tensor b) {
    int ids[NODE_MAX_INPUTS] = {0};
    graph *g = call_with(call, 2, (yk_tensor[]){a, b}, ids);
    if (!g) {
        return call_failed(a, b);
    }
    yk_dtype type = YK_I32;
    if (graph_node(g, ids[0])->type != YK_I32 || graph_node(g, ids[1])->type != YK_I32 ||
        formula == &op_divide) {
        ids[0] = as_float(g, ids[0]);
        ids[1] = as_float(g, ids[1]);
        type = build_float_type(g, ids[0], ids[1]);
    }
    return call_result(g, build_typed(g, formula, formula == &op_equal ? YK_F32 : type, ids));
}

yk_tensor yk_add(yk_tensor a, yk_tensor b) {
    return binary(__func__, &op_add, a, b);
}

yk_tensor yk_subtract(yk_tensor a, yk_tensor b) {
    return binary(__func__, &op_subtract, a, b);
}

yk_tensor yk_multiply(yk_tensor a, yk_tensor b) {
    return binary(__func__, &op_multiply, a, b);
}

yk_tensor yk_divide(yk_tensor a, yk_tensor b) {
    return binary(__func__, &op_divide, a, b);
}

yk_tensor yk_equal(yk_tensor a, yk_tensor b) {
    return binary(__func__, &op_equal, a, b);
}

yk_tensor yk_relu(yk_tensor x) {
    return unary(__func__, &op_relu, x);
}

yk_tensor yk_exp(yk_tensor x) {
    return unary(__func__, &op_exp, x);
}

yk_tensor yk_log(yk_tensor x) {
    return unary(__func__, &op_log, x);
}

yk_tensor yk_sqrt(yk_tensor x) {
    return unary(__func__, &op_sqrt, x);
}

yk_tensor yk_cast(yk_tensor x, yk_dtype type) {
    int id;
    graph *g = call_with(__func__, 1, &x, &id);
    if (!g) {
        return call_failed(x, x);
    }
    return call_result(g, dtype_valid(type)
                              ? build_cast(g, id, type)
                              : graph_refuse(g, "%d is not an element type", (int)type));
}

yk_tensor yk_detach(yk_tensor x) {
    int id;
    graph *g = call_with(__func__, 1, &x, &id);
    if (!g) {
        return call_failed(x, x);
    }
    yk_dtype type = graph_node(g, id)->type;
    return call_result(g, graph_add(g, (node_spec){&op_detach, type, graph_shape(g, id), {id}}));
}
