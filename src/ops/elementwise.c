/* Broadcasting, arithmetic and casts. */
#include "ops/elementwise.h"

#include "base/numbers.h"
#include "base/shape.h"

#include <yoke/ops.h>

static void pass_gradient(graph *g, int id, int d, int *results) {
    for (int i = 0; i < graph_node(g, id)->input_count; i++) {
        results[i] = d;
    }
}

void linear_gradient(graph *g, int id, int d, int *results) {
    const node *n = graph_node(g, id);
    const int32_t *in = n->inputs;
    results[0] = FORMULA(g, n->op, d, in[1], in[2], in[3], in[4], in[5]);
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

/* Dividing twice keeps the divisor's square from overflowing. */
static void divide_gradient(graph *g, int id, int d, int *results) {
    int divisor = input_of(g, id, 1);
    results[0] = FORMULA(g, &op_divide, d, divisor);
    int scaled = FORMULA(g, &op_multiply, d, FORMULA(g, &op_divide, input_of(g, id, 0), divisor));
    results[1] = FORMULA(g, &op_negate, FORMULA(g, &op_divide, scaled, divisor));
}

const op op_identity = {"copy", OP_ELEMENTWISE, "$0", .gradient = pass_gradient};
const op op_detach = {"detach", OP_ELEMENTWISE, "$0", .stops_gradient = true};
const op op_add = {"add", OP_ELEMENTWISE, "$0 + $1", .gradient = pass_gradient};
const op op_subtract = {"subtract", OP_ELEMENTWISE, "$0 - $1", .gradient = subtract_gradient};
const op op_negate = {"negate", OP_ELEMENTWISE, "-$0", .gradient = linear_gradient};
const op op_multiply = {"multiply", OP_ELEMENTWISE, "$0 * $1", .gradient = multiply_gradient};
const op op_divide = {"divide", OP_ELEMENTWISE, "$0 / $1", .gradient = divide_gradient};
const op op_one = {"one", OP_ELEMENTWISE, "1.0f"};
const op op_index = {"index", OP_INDEX};
const op op_to_float = {"cast", OP_ELEMENTWISE, "TO_FLOAT($0)", .gradient = pass_gradient};
const op op_autocast = {"cast", OP_ELEMENTWISE, "$0", .gradient = pass_gradient};

/* The languages leave the conversion of a NaN, or of a float out of range, to the driver. */
static const op op_to_integer = {"cast", OP_ELEMENTWISE,
                                 "is_nan($0) ? 0 : $0 >= 2147483648.0f ? 2147483647 : "
                                 "TO_INT(fmax($0, -2147483648.0f))"};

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

static int add_broadcast(graph *g, node_spec spec, const int inputs[NODE_MAX_INPUTS]) {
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
    return add_broadcast(g, (node_spec){formula, YK_F32}, inputs);
}

int build_typed(graph *g, const op *formula, yk_dtype type, const int inputs[NODE_MAX_INPUTS]) {
    return add_broadcast(g, (node_spec){formula, type, .precision = PRECISION_OF_OPERANDS}, inputs);
}

int build_truth(graph *g, const op *test, const int inputs[NODE_MAX_INPUTS]) {
    return add_broadcast(g, (node_spec){test, YK_F32, .precision = PRECISION_TRUTH}, inputs);
}

int build_cast(graph *g, int x, yk_dtype type) {
    if (graph_node(g, x)->type == type) {
        return x;
    }
    const op *cast = type == YK_I32 ? &op_to_integer : &op_to_float;
    return graph_add(g, (node_spec){cast, type, graph_shape(g, x), {x}});
}

int build_expand(graph *g, int x, yk_shape shape) {
    return graph_add(
        g,
        (node_spec){
            &op_identity, graph_node(g, x)->type, shape, {x}, .precision = PRECISION_OF_OPERANDS});
}

int build_autocast(graph *g, int x, precision_rule rule, int like) {
    if (g->precision == YK_F32 || graph_node(g, x)->type != YK_F32) {
        return x;
    }
    return graph_add(
        g,
        (node_spec){&op_autocast, YK_F32, graph_shape(g, x), {x}, .precision = rule, .like = like});
}

int build_cast_like(graph *g, int x, int like) {
    return build_autocast(g, build_cast(g, x, graph_node(g, like)->type), PRECISION_LIKE, like);
}

int build_positions(graph *g, yk_shape shape, int axis) {
    for (int other = 0; other < shape.rank; other++) {
        shape.dims[other] = other == axis ? shape.dims[other] : 1;
    }
    return graph_add(g, (node_spec){&op_index, YK_I32, shape});
}

yk_dtype build_float_type(const graph *g, int a, int b) {
    yk_dtype type = graph_node(g, a)->type;
    return type == graph_node(g, b)->type && type != YK_I32 ? type : YK_F32;
}

int build_float(graph *g, int x) {
    return graph_node(g, x)->type == YK_I32 ? build_cast(g, x, YK_F32) : x;
}

yk_dtype build_common_type(graph *g, int *a, int *b) {
    if (graph_node(g, *a)->type == YK_I32 && graph_node(g, *b)->type == YK_I32) {
        return YK_I32;
    }
    *a = build_float(g, *a);
    *b = build_float(g, *b);
    return build_float_type(g, *a, *b);
}

yk_tensor call_unary(const char *call, const op *formula, yk_tensor x, int count,
                     const double *numbers) {
    int ids[NODE_MAX_INPUTS] = {0};
    graph *g = call_with(call, 1, &x, ids);
    if (!g) {
        return call_failed(x, x);
    }
    ids[0] = build_float(g, ids[0]);
    for (int i = 0; i < count; i++) {
        ids[1 + i] = graph_scalar(g, numbers[i]);
    }
    return call_result(g, build_typed(g, formula, graph_node(g, ids[0])->type, ids));
}

yk_tensor call_binary_by_type(const char *call, const op *of_floats, const op *of_integers,
                              yk_tensor a, yk_tensor b) {
    int ids[NODE_MAX_INPUTS] = {0};
    graph *g = call_with(call, 2, (yk_tensor[]){a, b}, ids);
    if (!g) {
        return call_failed(a, b);
    }
    if (!of_integers) {
        ids[0] = build_float(g, ids[0]);
    }
    yk_dtype type = build_common_type(g, &ids[0], &ids[1]);
    const op *formula = of_integers && type == YK_I32 ? of_integers : of_floats;
    bool compares = formula->stops_gradient;
    return call_result(g, compares ? build_truth(g, formula, ids)
                                   : build_typed(g, formula, type, ids));
}

yk_tensor call_binary(const char *call, const op *formula, yk_tensor a, yk_tensor b) {
    return call_binary_by_type(call, formula, formula, a, b);
}

yk_tensor yk_add(yk_tensor a, yk_tensor b) {
    return call_binary(__func__, &op_add, a, b);
}

yk_tensor yk_subtract(yk_tensor a, yk_tensor b) {
    return call_binary(__func__, &op_subtract, a, b);
}

yk_tensor yk_multiply(yk_tensor a, yk_tensor b) {
    return call_binary(__func__, &op_multiply, a, b);
}

yk_tensor yk_divide(yk_tensor a, yk_tensor b) {
    return call_binary_by_type(__func__, &op_divide, NULL, a, b);
}

yk_tensor yk_scale(yk_tensor x, double factor) {
    return call_unary(__func__, &op_multiply, x, 1, &factor);
}

yk_tensor yk_shift(yk_tensor x, double offset) {
    return call_unary(__func__, &op_add, x, 1, &offset);
}

yk_tensor yk_negate(yk_tensor x) {
    return call_unary(__func__, &op_negate, x, 0, NULL);
}

yk_tensor yk_cast(yk_tensor x, yk_dtype type) {
    int id;
    graph *g = call_with(__func__, 1, &x, &id);
    if (!g) {
        return call_failed(x, x);
    }
    if (!dtype_valid(type)) {
        return call_result(g, graph_refuse(g, "%s", dtype_fault(type).text));
    }
    return call_result(g, build_autocast(g, build_cast(g, id, type), PRECISION_FULL, NO_NODE));
}

yk_tensor yk_cast_like(yk_tensor x, yk_tensor like) {
    int ids[2];
    graph *g = call_with(__func__, 2, (yk_tensor[]){x, like}, ids);
    return g ? call_result(g, build_cast_like(g, ids[0], ids[1])) : call_failed(x, like);
}

yk_tensor yk_detach(yk_tensor x) {
    int id;
    graph *g = call_with(__func__, 1, &x, &id);
    if (!g) {
        return call_failed(x, x);
    }
    yk_dtype type = graph_node(g, id)->type;
    return call_result(g, build_typed(g, &op_detach, type, (const int[NODE_MAX_INPUTS]){id}));
}
