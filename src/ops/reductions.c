#include "ops/reductions.h"

#include "base/shape.h"
#include "ops/elementwise.h"
#include "ops/integers.h"
#include "ops/op_kernel.h"

#include <inttypes.h>
#include <yoke/ops.h>

static const op op_winner_rank = {
    "argmax", OP_ELEMENTWISE, "$0 == $1 || is_nan(TO_FLOAT($0)) ? -TO_FLOAT($2) : LOWEST_FLOAT"};
static const op op_rank_to_position = {"argmax", OP_ELEMENTWISE, "TO_INT(-$0)"};

static void sum_gradient(graph *g, int id, int d, int *results) {
    results[0] = build_expand(g, d, graph_shape(g, graph_node(g, id)->inputs[0]));
}

static void max_gradient(graph *g, int id, int d, int *results) {
    const node *n = graph_node(g, id);
    int ties = build_reduce(g, &op_sum, FORMULA(g, &op_equal, n->inputs[0], id),
                            n->attributes.reduced_axes);
    int share = FORMULA(g, &op_divide, d, ties);
    results[0] = FORMULA(g, &op_multiply, share, FORMULA(g, &op_equal, n->inputs[0], id));
}

static int component(graph *g, int x, int32_t reduced, int which) {
    return build_slice(g, x, __builtin_ctz((unsigned)reduced), which, 1);
}

/* The peak counts as a constant, since what is made of it and of the total does not depend on it.
 * So `d` is zeros joined to the total's gradient, which is taken from there to spare a kernel. */
static void exponentials_gradient(graph *g, int id, int d, int *results) {
    int32_t reduced = graph_node(g, id)->attributes.reduced_axes;
    const node *joined = graph_node(g, d);
    bool is_joined = joined->op->kind == OP_CONCAT && joined->input_count == 2;
    int slope = is_joined ? joined->inputs[1] : component(g, d, reduced, 1);
    int peak = FORMULA(g, &op_detach, component(g, id, reduced, 0));
    int share = FORMULA(g, &op_exp, FORMULA(g, &op_subtract, input_of(g, id, 0), peak));
    results[0] = FORMULA(g, &op_multiply, slope, share);
}

/* The count is a constant. The mean's own slope adds nothing to that of the squares. */
static void moments_gradient(graph *g, int id, int d, int *results) {
    int x = input_of(g, id, 0);
    int32_t reduced = graph_node(g, id)->attributes.reduced_axes;
    int count = graph_scalar(g, (double)reduced_count(graph_shape(g, x), reduced));
    int through_mean = FORMULA(g, &op_divide, component(g, d, reduced, 1), count);
    int deviation = FORMULA(g, &op_subtract, x, component(g, id, reduced, 1));
    int half = FORMULA(g, &op_multiply, component(g, d, reduced, 2), deviation);
    results[0] = FORMULA(g, &op_add, FORMULA(g, &op_add, half, half), through_mean);
}

static void two_sums_gradient(graph *g, int id, int d, int *results) {
    const node *n = graph_node(g, id);
    for (int i = 0; i < 2; i++) {
        results[i] = build_expand(g, component(g, d, n->attributes.reduced_axes, i),
                                  graph_shape(g, n->inputs[i]));
    }
}

static const op op_moments = {"moments", OP_REDUCE, .kernel = &(const op_kernel){REDUCE_MOMENTS},
                              .gradient = moments_gradient};
static const op op_two_sums = {"two sums", OP_REDUCE, .kernel = &(const op_kernel){REDUCE_SUM},
                               .gradient = two_sums_gradient};
const op op_sum = {"sum", OP_REDUCE, .kernel = &(const op_kernel){REDUCE_SUM},
                   .gradient = sum_gradient};
static const op op_exponentials = {"logsumexp", OP_REDUCE,
                                   .kernel = &(const op_kernel){REDUCE_LOGSUMEXP},
                                   .gradient = exponentials_gradient};
const op op_max = {"max", OP_REDUCE, .kernel = &(const op_kernel){REDUCE_MAX},
                   .gradient = max_gradient};

static yk_shape reduced_shape(yk_shape shape, int32_t reduced) {
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = reduced >> axis & 1 ? 1 : shape.dims[axis];
    }
    return shape;
}

int64_t reduced_count(yk_shape shape, int32_t reduced) {
    return shape_elements(shape) / shape_elements(reduced_shape(shape, reduced));
}

int build_reduce(graph *g, const op *reduction, int x, int32_t reduced) {
    yk_shape shape = reduced_shape(graph_shape(g, x), reduced);
    return graph_add(g,
                     (node_spec){reduction, YK_F32, shape, {x}, attributes_of_reduction(reduced)});
}

static int reduce_to_components(graph *g, const op *reduction, int a, int b, int32_t reduced,
                                int components) {
    yk_shape shape = reduced_shape(graph_shape(g, a), reduced);
    shape.dims[__builtin_ctz((unsigned)reduced)] = components;
    return graph_add(
        g, (node_spec){reduction, YK_F32, shape, {a, b}, attributes_of_reduction(reduced)});
}

moments build_moments(graph *g, int x, int32_t reduced) {
    int all = reduce_to_components(g, &op_moments, x, NO_NODE, reduced, MOMENT_COMPONENTS);
    int mean = component(g, all, reduced, 1);
    return (moments){mean, component(g, all, reduced, 2)};
}

log_sum build_log_sum(graph *g, int x, int32_t reduced) {
    int both = reduce_to_components(g, &op_exponentials, x, NO_NODE, reduced, LOGSUMEXP_COMPONENTS);
    int peak = FORMULA(g, &op_detach, component(g, both, reduced, 0));
    return (log_sum){peak, FORMULA(g, &op_log, component(g, both, reduced, 1))};
}

void build_two_sums(graph *g, int a, int b, int32_t reduced, int sums[2]) {
    int both = reduce_to_components(g, &op_two_sums, a, b, reduced, 2);
    sums[0] = component(g, both, reduced, 0);
    sums[1] = component(g, both, reduced, 1);
}

int build_sum_to(graph *g, int x, yk_shape shape) {
    const node *n = graph_node(g, x);
    int added = n->rank - shape.rank;
    int32_t reduced = 0;
    for (int axis = 0; axis < n->rank; axis++) {
        if (axis < added || shape.dims[axis - added] != n->dims[axis]) {
            reduced |= 1 << axis;
        }
    }
    return build_reshape(g, reduced ? build_reduce(g, &op_sum, x, reduced) : x, shape);
}

/* Builds a result in which the reduced axes have an extent of 1. */
typedef int reducer(graph *g, int x, int32_t reduced);

static int sum(graph *g, int x, int32_t reduced) {
    return build_reduce(g, &op_sum, x, reduced);
}

int build_mean(graph *g, int x, int32_t reduced) {
    int total = sum(g, x, reduced);
    int64_t count = reduced_count(graph_shape(g, x), reduced);
    return FORMULA(g, &op_divide, total, graph_scalar(g, (double)count));
}

static int logsumexp(graph *g, int x, int32_t reduced) {
    if (!reduced) {
        return x;
    }
    log_sum parts = build_log_sum(g, x, reduced);
    return FORMULA(g, &op_add, parts.peak, parts.rest);
}

static int maximum(graph *g, int x, int32_t reduced) {
    return build_reduce(g, &op_max, x, reduced);
}

static int minimum(graph *g, int x, int32_t reduced) {
    return FORMULA(g, &op_negate, maximum(g, FORMULA(g, &op_negate, x), reduced));
}

static int argmax(graph *g, int x, int32_t reduced) {
    yk_shape shape = graph_shape(g, x);
    if (reduced == 0 || (reduced & (reduced - 1)) != 0) {
        return graph_refuse(g, "it takes one axis of the input %s", shape_phrase(shape).text);
    }
    int axis = __builtin_ctz((unsigned)reduced);
    if (shape.dims[axis] > MAX_EXACT_POSITION) {
        return graph_refuse(g, "axis %d of the input %s has more than %d elements", axis,
                            shape_phrase(shape).text, MAX_EXACT_POSITION);
    }
    bool integers = graph_node(g, x)->type == YK_I32;
    x = integers ? x : build_cast(g, x, YK_F32);
    int best = (integers ? build_integer_max : maximum)(g, x, reduced);
    int ranks = FORMULA(g, &op_winner_rank, x, best, build_positions(g, shape, axis));
    int first = maximum(g, ranks, reduced);
    return graph_add(g, (node_spec){&op_rank_to_position, YK_I32, graph_shape(g, first), {first}});
}

int32_t build_axis_bits(graph *g, int x, int axis) {
    if (axis == YK_ALL_AXES) {
        return (1 << graph_node(g, x)->rank) - 1;
    }
    axis = build_axis(g, x, axis);
    return axis < 0 ? 0 : 1 << axis;
}

static int drop_axes(graph *g, int x, int32_t reduced) {
    yk_shape from = graph_shape(g, x);
    yk_shape to = YK_SCALAR_SHAPE;
    for (int axis = 0; axis < from.rank; axis++) {
        if (!(reduced >> axis & 1)) {
            to.dims[to.rank++] = from.dims[axis];
        }
    }
    return build_reshape(g, x, to);
}

/* What a reducer is given. */
typedef enum operand_form { AS_F32, AS_IT_IS, ONLY_I32 } operand_form;

static yk_tensor reduce(const char *call, reducer *build, operand_form form, yk_tensor x,
                        int axis) {
    int id;
    graph *g = call_with(call, 1, &x, &id);
    if (!g) {
        return call_failed(x, x);
    }
    yk_dtype type = graph_node(g, id)->type;
    if (form == ONLY_I32 && type != YK_I32) {
        return call_result(g, graph_refuse(g, "the input is %s; cast it to i32", dtype_name(type)));
    }
    int32_t reduced = build_axis_bits(g, id, axis);
    id = form == AS_F32 ? build_cast(g, id, YK_F32) : id;
    return call_result(g, drop_axes(g, build(g, id, reduced), reduced));
}

yk_tensor yk_sum(yk_tensor x, int axis) {
    return reduce(__func__, sum, AS_F32, x, axis);
}

yk_tensor yk_mean(yk_tensor x, int axis) {
    return reduce(__func__, build_mean, AS_F32, x, axis);
}

yk_tensor yk_logsumexp(yk_tensor x, int axis) {
    return reduce(__func__, logsumexp, AS_F32, x, axis);
}

yk_tensor yk_max(yk_tensor x, int axis) {
    return reduce(__func__, maximum, AS_F32, x, axis);
}

yk_tensor yk_argmax(yk_tensor x, int axis) {
    return reduce(__func__, argmax, AS_IT_IS, x, axis);
}

yk_tensor yk_min(yk_tensor x, int axis) {
    return reduce(__func__, minimum, AS_F32, x, axis);
}

yk_tensor yk_sum_i32(yk_tensor x, int axis) {
    return reduce(__func__, build_integer_sum, ONLY_I32, x, axis);
}

yk_tensor yk_max_i32(yk_tensor x, int axis) {
    return reduce(__func__, build_integer_max, ONLY_I32, x, axis);
}

yk_tensor yk_min_i32(yk_tensor x, int axis) {
    return reduce(__func__, build_integer_min, ONLY_I32, x, axis);
}

yk_tensor yk_variance(yk_tensor x, int axis, int correction) {
    int id;
    graph *g = call_with(__func__, 1, &x, &id);
    if (!g) {
        return call_failed(x, x);
    }
    yk_shape shape = graph_shape(g, id);
    if (shape.rank == 0 && axis == YK_ALL_AXES) {
        id = build_reshape(g, id, YK_SHAPE(1));
    }
    int32_t reduced = build_axis_bits(g, id, axis);
    int64_t count = reduced_count(graph_shape(g, id), reduced);
    if (correction < 0 || correction >= count) {
        graph_refuse(g,
                     "the correction %d is not from 0 to %" PRId64
                     ", one less than the count of values in each variance of the input %s",
                     correction, count - 1, shape_phrase(shape).text);
    }
    if (graph_failed(g)) {
        return call_failed(x, x);
    }
    int squares = build_moments(g, build_float(g, id), reduced).squares;
    int variance = FORMULA(g, &op_divide, squares, graph_scalar(g, (double)(count - correction)));
    return call_result(g, drop_axes(g, variance, reduced));
}
