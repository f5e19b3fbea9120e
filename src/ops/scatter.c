/* Writing values into a copy of a tensor. Each mode first combines the values that have equal
 * indices, and then merges that result with the tensor element by element. */
#include "base/shape.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/joins.h"
#include "ops/lines.h"

#include <inttypes.h>
#include <yoke/indexing.h>

#define INTEGER_FORMULA(g, formula, ...) \
    build_typed(g, formula, YK_I32, (const int[NODE_MAX_INPUTS]){__VA_ARGS__})

static const op op_kept_share = {"scatter's gradient", OP_ELEMENTWISE, "$1 < 0 ? $0 : 0.0f",
                                 .gradient = linear_gradient};

/* The gather behind the second operand reads its gradient only where an index points. */
static void replace_gradient(graph *g, int id, int d, int *results) {
    results[0] = FORMULA(g, &op_kept_share, d, input_of(g, id, 2));
    results[1] = d;
}

static const op op_replace = {"scatter", OP_ELEMENTWISE, "$2 < 0 ? $0 : $1",
                              .gradient = replace_gradient};

/* As in PyTorch, a value gets its place's gradient even if a later value has overwritten it. */
static int replace(graph *g, int x, int values, destinations *to) {
    int positions = build_positions(g, graph_shape(g, values), 1);
    int last = build_bins(g, BIN_INTEGER_MAX, positions, to);
    int written = build_gather_both_ways(g, values, last, to->indices);
    return build_typed(g, &op_replace, graph_node(g, x)->type,
                       (int[NODE_MAX_INPUTS]){x, written, last});
}

/* Integers with the order of the floats, in which NaNs are the greatest, and back again. */
static const op op_to_key = {
    "scatter", OP_ELEMENTWISE,
    "is_nan($0) ? 2147483647 : TO_INT(FLOAT_BITS($0) ^ (FLOAT_BITS($0) >> 31) * 0x7FFFFFFFu)"};
static const op op_from_key = {"scatter", OP_ELEMENTWISE,
                               "AS_FLOAT(TO_UINT($0) ^ (TO_UINT($0) >> 31) * 0x7FFFFFFFu)"};
static const op op_greater_key = {"scatter", OP_ELEMENTWISE, "max($0, $1)"};
static const op op_complement = {"scatter", OP_ELEMENTWISE, "~$0"};

static int greatest_integers(graph *g, int x, int values, destinations *to) {
    return INTEGER_FORMULA(g, &op_greater_key, x, build_bins(g, BIN_INTEGER_MAX, values, to));
}

static void stand_in_gradient(graph *g, int id, int d, int *results) {
    (void)g, (void)id;
    results[0] = d;
}

/* It has the value of its second operand, and the gradient of its first. */
static const op op_stand_in = {"scatter", OP_ELEMENTWISE, "$1", .gradient = stand_in_gradient};

/* PyTorch shares the gradient equally among the elements that equal the maximum. That is the
 * gradient of their mean, which therefore stands in for the maximum. */
static int greatest_floats(graph *g, int x, int values, destinations *to) {
    int keys = INTEGER_FORMULA(g, &op_to_key, x);
    keys = greatest_integers(g, keys, INTEGER_FORMULA(g, &op_to_key, values), to);
    int greatest = FORMULA(g, &op_from_key, keys);
    int stays = FORMULA(g, &op_equal, x, greatest);
    int wins = FORMULA(g, &op_equal, values, build_gather_lines(g, greatest, to->indices));
    int count = FORMULA(g, &op_add, stays, build_scatter_sum(g, wins, to));
    int total = FORMULA(g, &op_add, FORMULA(g, &op_mask, x, stays),
                        build_scatter_sum(g, FORMULA(g, &op_mask, values, wins), to));
    return FORMULA(g, &op_stand_in, FORMULA(g, &op_divide, total, count), greatest);
}

static int greatest(graph *g, int x, int values, destinations *to) {
    return (graph_node(g, x)->type == YK_I32 ? greatest_integers : greatest_floats)(g, x, values,
                                                                                    to);
}

/* Negation would overflow at the lowest integer. */
static int reverse_order(graph *g, int x) {
    return graph_node(g, x)->type == YK_I32 ? INTEGER_FORMULA(g, &op_complement, x)
                                            : FORMULA(g, &op_negate, x);
}

static int scatter_lines(graph *g, int x, int indices, int values, yk_scatter_mode mode) {
    destinations to = {indices, graph_node(g, x)->dims[1]};
    switch (mode) {
    case YK_SCATTER_REPLACE:
        return replace(g, x, values, &to);
    case YK_SCATTER_ADD:
        return build_sum_of_two(g, x, build_scatter_sum(g, values, &to));
    case YK_SCATTER_MAX:
        return greatest(g, x, values, &to);
    default:
        x = reverse_order(g, x);
        return reverse_order(g, greatest(g, x, reverse_order(g, values), &to));
    }
}

/* The values fit x exactly on the other axes. The indices have the values' shape, or one axis. */
static int scatter(graph *g, int x, int axis, int indices, int values, yk_scatter_mode mode) {
    folding how = folding_of(g, graph_node(g, x)->batch_axis >= 0 ? x : values, axis);
    int lines = build_fold(g, &how, x);
    int given = build_fold(g, &how, build_cast_like(g, values, x));
    int picks = graph_node(g, indices)->rank > 1
                    ? build_fold(g, &how, indices)
                    : build_reshape(g, indices, YK_SHAPE(1, graph_node(g, given)->dims[1], 1));
    int result = build_cast_like(g, scatter_lines(g, lines, picks, given, mode), x);
    return build_unfold(g, &how, result, graph_shape(g, x));
}

/* Scatters into the part of x that the indices span on the other axes, and joins the rest to it. */
static int scatter_into_corner(graph *g, int x, int axis, int indices, int values,
                               yk_scatter_mode mode) {
    yk_shape shape = graph_shape(g, x);
    for (int other = 0; other < shape.rank; other++) {
        int64_t spanned = graph_node(g, indices)->dims[other];
        int64_t rest = shape.dims[other] - spanned;
        if (other != axis && rest > 0) {
            int corner = build_slice(g, x, other, 0, spanned);
            corner = scatter_into_corner(g, corner, axis, indices, values, mode);
            joined parts[] = {{corner, spanned},
                              {build_slice(g, x, other, (int)spanned, rest), rest}};
            return build_join(g, shape, other, parts, 2);
        }
    }
    return scatter(g, x, axis, indices, values, mode);
}

enum { INPUT, INDICES, VALUES, OPERANDS };

/* Resolves the axis, and makes the checks that both calls need. -1 if the step has failed. */
static int check_call(graph *g, const int ids[OPERANDS], int axis, yk_scatter_mode mode) {
    axis = build_axis(g, ids[INPUT], axis);
    if (axis < 0 || !gather_check_indices(g, ids[INDICES], graph_node(g, ids[INPUT])->dims[axis])) {
        return -1;
    }
    const node *values = graph_node(g, ids[VALUES]);
    if ((unsigned)mode > YK_SCATTER_MIN) {
        graph_refuse(g, "the mode %d is not a yk_scatter_mode", (int)mode);
    } else if (graph_node(g, ids[INPUT])->type == YK_I32 && values->type != YK_I32) {
        graph_refuse(g, "the input is i32, but the values %s are %s; cast one of them",
                     shape_phrase(node_shape(values)).text, dtype_name(values->type));
    }
    return graph_failed(g) ? -1 : axis;
}

static int repeat_if_scalar(graph *g, int values, yk_shape shape) {
    return graph_node(g, values)->rank == 0 ? build_expand(g, values, shape) : values;
}

/* Whether `inner` is no longer than `outer` on any axis, apart from the axis `excepted`. */
static bool fits_within(yk_shape inner, yk_shape outer, int excepted) {
    bool fits = inner.rank == outer.rank;
    for (int axis = 0; fits && axis < inner.rank; axis++) {
        fits = axis == excepted || inner.dims[axis] <= outer.dims[axis];
    }
    return fits;
}

static int scatter_elements(graph *g, const int ids[OPERANDS], int axis, yk_scatter_mode mode) {
    yk_shape shape = graph_shape(g, ids[INPUT]);
    yk_shape picks = graph_shape(g, ids[INDICES]);
    if (!fits_within(picks, shape, axis)) {
        return graph_refuse(g, "the indices %s do not fit within the input %s beside axis %d",
                            shape_phrase(picks).text, shape_phrase(shape).text, axis);
    }
    int values = repeat_if_scalar(g, ids[VALUES], picks);
    if (!fits_within(picks, graph_shape(g, values), -1)) {
        return graph_refuse(g, "the indices %s do not fit within the values %s",
                            shape_phrase(picks).text, shape_phrase(graph_shape(g, values)).text);
    }
    for (int other = 0; other < picks.rank; other++) {
        values = build_slice(g, values, other, 0, picks.dims[other]);
    }
    return scatter_into_corner(g, ids[INPUT], axis, ids[INDICES], values, mode);
}

static int scatter_slices(graph *g, const int ids[OPERANDS], int axis, yk_scatter_mode mode) {
    yk_shape picks = graph_shape(g, ids[INDICES]);
    if (picks.rank > 1) {
        return graph_refuse(g, "the indices %s have more than one axis", shape_phrase(picks).text);
    }
    yk_shape needed = graph_shape(g, ids[INPUT]);
    needed.dims[axis] = shape_elements(picks);
    int values = repeat_if_scalar(g, ids[VALUES], needed);
    if (!shape_equal(graph_shape(g, values), needed)) {
        return graph_refuse(
            g, "the values are %s, but %" PRId64 " slices along axis %d of the input %s are %s",
            shape_phrase(graph_shape(g, values)).text, needed.dims[axis], axis,
            shape_phrase(graph_shape(g, ids[INPUT])).text, shape_phrase(needed).text);
    }
    return scatter(g, ids[INPUT], axis, ids[INDICES], values, mode);
}

yk_tensor yk_scatter(yk_tensor x, int axis, yk_tensor indices, yk_tensor values,
                     yk_scatter_mode mode) {
    int ids[OPERANDS];
    graph *g = call_with(__func__, OPERANDS, (yk_tensor[]){x, indices, values}, ids);
    axis = g ? check_call(g, ids, axis, mode) : -1;
    return axis < 0 ? call_failed(x, call_failed(indices, values))
                    : call_result(g, scatter_elements(g, ids, axis, mode));
}

yk_tensor yk_scatter_slices(yk_tensor x, int axis, yk_tensor indices, yk_tensor values,
                            yk_scatter_mode mode) {
    int ids[OPERANDS];
    graph *g = call_with(__func__, OPERANDS, (yk_tensor[]){x, indices, values}, ids);
    axis = g ? check_call(g, ids, axis, mode) : -1;
    return axis < 0 ? call_failed(x, call_failed(indices, values))
                    : call_result(g, scatter_slices(g, ids, axis, mode));
}
