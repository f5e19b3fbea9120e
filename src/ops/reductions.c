#include "ops/build.h"

#include "base/shape.h"
#include "ops/op_kernel.h"

#include <yoke/ops.h>

#define MAX_EXACT_POSITION (1 << 24) /* in f32 */

static const op op_softmax_gradient = {"logsumexp's gradient", OP_ELEMENTWISE, "$0 * exp($1 - $2)"};
static const op op_winner_rank = {"argmax", OP_ELEMENTWISE,
                                  "$0 == $1 || is_nan($0) ? -TO_FLOAT($2) : LOWEST_FLOAT"};
static const op op_rank_to_position = {"argmax", OP_ELEMENTWISE, "TO_INT(-$0)"};

static void sum_gradient(graph *g, int id, int d, int *results) {
    results[0] = build_expand(g, d, graph_shape(g, graph_node(g, id)->inputs[0]));
}

static void max_gradient(graph *g, int id, int d, int *results) {
    const node *n = graph_node(g, id);
    int ties = build_reduce(g, &op_sum, FORMULA(g, &op_equal, n->inputs[0], id), n->attributes[0]);
    int share = FORMULA(g, &op_divide, d, ties);
    results[0] = FORMULA(g, &op_multiply, share, FORMULA(g, &op_equal, n->inputs[0], id));
}

static void logsumexp_gradient(graph *g, int id, int d, int *results) {
    results[0] = FORMULA(g, &op_softmax_gradient, d, graph_node(g, id)->inputs[0], id);
}

/* Below the floor the norm is a constant, which has no gradient. */
static const op op_norm_gradient = {"l2_normalize's gradient", OP_ELEMENTWISE,
                                    "$1 > 1e-12f ? 0.5f * $0 / $1 : 0.0f"};

static void norm_gradient(graph *g, int id, int d, int *results) {
    results[0] = FORMULA(g, &op_norm_gradient, d, id);
}

static const op op_norm = {"l2_normalize", OP_ELEMENTWISE, "max(sqrt($0), 1e-12f)",
                           .gradient = norm_gradient};

const op op_sum = {"sum", OP_REDUCE, .kernel = &(const op_kernel){REDUCE_SUM},
                   .gradient = sum_gradient};
const op op_logsumexp = {"logsumexp", OP_REDUCE, .kernel = &(const op_kernel){REDUCE_LOGSUMEXP},
                         .gradient = logsumexp_gradient};
static const op op_max = {"max", OP_REDUCE, .kernel = &(const op_kernel){REDUCE_MAX},
                          .gradient = max_gradient};

int build_reduce(graph *g, const op *reduction, int x, int32_t reduced) {
    yk_shape shape = graph_shape(g, x);
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = reduced >> axis & 1 ? 1 : shape.dims[axis];
    }
    return graph_add(g, (node_spec){reduction, YK_F32, shape, {x}, {reduced}});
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

static int mean(graph *g, int x, int32_t reduced) {
    int total = sum(g, x, reduced);
    int64_t count = shape_elements(graph_shape(g, x)) / shape_elements(graph_shape(g, total));
    return FORMULA(g, &op_divide, total, graph_scalar(g, (double)count));
}

static int logsumexp(graph *g, int x, int32_t reduced) {
    return build_reduce(g, &op_logsumexp, x, reduced);
}

static int maximum(graph *g, int x, int32_t reduced) {
    return build_reduce(g, &op_max, x, reduced);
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
    int best = maximum(g, x, reduced);
    int ranks = FORMULA(g, &op_winner_rank, x, best, build_positions(g, shape, axis));
    int first = maximum(g, ranks, reduced);
    return graph_add(g, (node_spec){&op_rank_to_position, YK_I32, graph_shape(g, first), {first}});
}

static yk_tensor reduce(const char *call, reducer *build, yk_tensor x, int axis) {
    int id;
    graph *g = call_with(call, 1, &x, &id);
    if (!g) {
        return call_failed(x, x);
    }
    yk_shape from = graph_shape(g, id);
    yk_shape to = YK_SCALAR_SHAPE;
    int32_t reduced = (1 << from.rank) - 1;
    if (axis != YK_ALL_AXES) {
        axis = build_axis(g, id, axis);
        if (axis < 0) {
            return call_failed(x, x);
        }
        reduced = 1 << axis;
        for (int kept = 0; kept < from.rank; kept++) {
            if (kept != axis) {
                to.dims[to.rank++] = from.dims[kept];
            }
        }
    }
    return call_result(g, build_reshape(g, build(g, build_cast(g, id, YK_F32), reduced), to));
}

yk_tensor yk_sum(yk_tensor x, int axis) {
    return reduce(__func__, sum, x, axis);
}

yk_tensor yk_mean(yk_tensor x, int axis) {
    return reduce(__func__, mean, x, axis);
}

yk_tensor yk_logsumexp(yk_tensor x, int axis) {
    return reduce(__func__, logsumexp, x, axis);
}

yk_tensor yk_max(yk_tensor x, int axis) {
    return reduce(__func__, maximum, x, axis);
}

yk_tensor yk_argmax(yk_tensor x, int axis) {
    return reduce(__func__, argmax, x, axis);
}

yk_tensor yk_l2_normalize(yk_tensor x) {
    int id;
    graph *g = call_with(__func__, 1, &x, &id);
    int last = g ? build_axis(g, id, -1) : -1;
    if (last < 0) {
        return call_failed(x, x);
    }
    int values = build_cast(g, id, YK_F32);
    int squares = sum(g, FORMULA(g, &op_multiply, values, values), 1 << last);
    int result = FORMULA(g, &op_divide, values, FORMULA(g, &op_norm, squares));
    return call_result(g, build_cast(g, result, build_float_type(g, id, id)));
}
