/* Ops that only address their input differently. */
#include "ops/build.h"

#include "base/shape.h"

#include <inttypes.h>
#include <yoke/indexing.h>
#include <yoke/ops.h>

/* The planner resolves views by recursion, and for each tile anew, so a chain of them is broken by
 * copies. */
#define MAX_CHAINED_VIEWS 4

static int add_view(graph *g, node_spec spec) {
    int x = spec.inputs[0];
    int chained = 0;
    for (const node *n = graph_node(g, x); node_is_view(n); n = graph_node(g, n->inputs[0])) {
        chained++;
    }
    if (chained == MAX_CHAINED_VIEWS) {
        spec.inputs[0] = build_expand(g, x, graph_shape(g, x));
    }
    return graph_add(g, spec);
}

static void reshape_gradient(graph *g, int id, int d, int *results) {
    results[0] = build_reshape(g, d, graph_shape(g, graph_node(g, id)->inputs[0]));
}

static void permute_gradient(graph *g, int id, int d, int *results) {
    const node *n = graph_node(g, id);
    node_spec inverse = {n->op, graph_node(g, d)->type, graph_shape(g, n->inputs[0]), {d}};
    for (int axis = 0; axis < n->rank; axis++) {
        inverse.attributes.order[n->attributes.order[axis]] = axis;
    }
    results[0] = add_view(g, inverse);
}

static const op op_reshape = {"reshape", OP_RESHAPE, .gradient = reshape_gradient};
static const op op_permute = {"permute", OP_PERMUTE, .gradient = permute_gradient};
const op op_slice = {"slice", OP_SLICE}; /* see join_slices for its gradient */

int build_reshape(graph *g, int x, yk_shape shape) {
    if (shape_equal(graph_shape(g, x), shape)) {
        return x;
    }
    return add_view(g, (node_spec){&op_reshape, graph_node(g, x)->type, shape, {x}});
}

int build_slice(graph *g, int x, int axis, int start, int64_t extent) {
    yk_shape shape = graph_shape(g, x);
    if (shape.dims[axis] == extent) {
        return x;
    }
    shape.dims[axis] = extent;
    node_spec spec = {&op_slice, graph_node(g, x)->type, shape, {x}};
    spec.attributes.slice.axis = axis;
    spec.attributes.slice.start = start;
    return add_view(g, spec);
}

static int build_permute(graph *g, int x, const int *order) {
    const node *n = graph_node(g, x);
    node_spec spec = {&op_permute, n->type, node_shape(n), {x}};
    bool moves = false;
    for (int axis = 0; axis < n->rank; axis++) {
        spec.attributes.order[axis] = order[axis];
        spec.shape.dims[axis] = n->dims[order[axis]];
        moves |= order[axis] != axis;
    }
    return moves ? add_view(g, spec) : x;
}

int build_transpose(graph *g, int x, int first, int second) {
    if (graph_failed(g)) {
        return NO_NODE;
    }
    int order[YK_MAX_RANK];
    for (int axis = 0; axis < YK_MAX_RANK; axis++) {
        order[axis] = axis == first ? second : axis == second ? first : axis;
    }
    return build_permute(g, x, order);
}

int build_axis(graph *g, int x, int axis) {
    yk_shape shape = graph_shape(g, x);
    if (axis < -shape.rank || axis >= shape.rank) {
        graph_refuse(g, "the input %s has no axis %d", shape_phrase(shape).text, axis);
        return -1;
    }
    return axis < 0 ? axis + shape.rank : axis;
}

/* Replaces one extent of -1, and says whether the shape then holds `elements`. */
static bool complete_shape(yk_shape *shape, int64_t elements) {
    int64_t *open = NULL;
    for (int axis = 0; axis < shape->rank && axis < YK_MAX_RANK && !open; axis++) {
        if (shape->dims[axis] == -1) {
            open = &shape->dims[axis];
            *open = 1;
        }
    }
    if (!shape_valid(*shape)) {
        return false;
    }
    if (open) {
        *open = elements / shape_elements(*shape);
    }
    return shape_elements(*shape) == elements;
}

yk_tensor yk_reshape(yk_tensor x, yk_shape shape) {
    int id;
    graph *g = call_with(__func__, 1, &x, &id);
    if (!g) {
        return call_failed(x, x);
    }
    yk_shape from = graph_shape(g, id);
    yk_shape to = shape;
    if (!complete_shape(&to, shape_elements(from))) {
        graph_refuse(g, "the input %s cannot take the shape %s", shape_phrase(from).text,
                     shape_phrase(shape).text);
        return call_failed(x, x);
    }
    return call_result(g, build_reshape(g, id, to));
}

yk_tensor yk_flatten(yk_tensor x) {
    int id;
    graph *g = call_with(__func__, 1, &x, &id);
    if (!g || build_axis(g, id, 0) < 0) {
        return call_failed(x, x);
    }
    yk_shape from = graph_shape(g, id);
    return call_result(
        g, build_reshape(g, id, YK_SHAPE(from.dims[0], shape_span(from, 1, from.rank))));
}

yk_tensor yk_transpose(yk_tensor x, int first_axis, int second_axis) {
    int id;
    graph *g = call_with(__func__, 1, &x, &id);
    if (!g) {
        return call_failed(x, x);
    }
    int first = build_axis(g, id, first_axis);
    int second = build_axis(g, id, second_axis);
    return call_result(g, build_transpose(g, id, first, second));
}

yk_tensor yk_permute(yk_tensor x, yk_shape order) {
    int id;
    graph *g = call_with(__func__, 1, &x, &id);
    if (!g) {
        return call_failed(x, x);
    }
    yk_shape shape = graph_shape(g, id);
    int axes[YK_MAX_RANK] = {0};
    unsigned named = 0;
    for (int i = 0; order.rank == shape.rank && i < shape.rank; i++) {
        if (order.dims[i] >= -shape.rank && order.dims[i] < shape.rank) {
            axes[i] = (int)(order.dims[i] < 0 ? order.dims[i] + shape.rank : order.dims[i]);
            named |= 1U << axes[i];
        }
    }
    if (order.rank != shape.rank || named != (1U << shape.rank) - 1) {
        return call_result(g, graph_refuse(g, "the order %s does not name each axis of %s once",
                                           shape_phrase(order).text, shape_phrase(shape).text));
    }
    return call_result(g, build_permute(g, id, axes));
}

yk_tensor yk_slice(yk_tensor x, int axis, int64_t start, int64_t count) {
    int id;
    graph *g = call_with(__func__, 1, &x, &id);
    axis = g ? build_axis(g, id, axis) : -1;
    if (axis < 0) {
        return call_failed(x, x);
    }
    yk_shape shape = graph_shape(g, id);
    int64_t first = start < 0 ? start + shape.dims[axis] : start;
    if (first < 0 || count < 1 || count > shape.dims[axis] - first) {
        graph_refuse(g, "axis %d of the input %s does not have %" PRId64 " elements from %" PRId64,
                     axis, shape_phrase(shape).text, count, start);
    } else if (first > INT32_MAX) {
        graph_refuse(g, "the start %" PRId64 " is 2^31 or more", first);
    }
    return call_result(g, graph_failed(g) ? NO_NODE : build_slice(g, id, axis, (int)first, count));
}

yk_tensor yk_with_batch_axis(yk_tensor x, int axis) {
    int id;
    graph *g = call_with(__func__, 1, &x, &id);
    axis = g ? build_axis(g, id, axis) : -1;
    if (axis < 0) {
        return call_failed(x, x);
    }
    const node *given = graph_node(g, id);
    if (given->batch_axis == axis) {
        return x;
    }
    /* A constant needs no copy, since each device uploads only the part that it uses. */
    bool is_constant = given->op->kind == OP_INPUT && given->batch_axis < 0 && axis == 0;
    id = is_constant ? id : build_expand(g, id, graph_shape(g, id));
    if (id != NO_NODE) {
        node *n = &graph_record(g, id)->node;
        n->batch_axis = axis;
        n->batch_rows = n->dims[axis];
    }
    return call_result(g, id);
}

int64_t yk_tensor_extent(yk_tensor x, int axis) {
    int id;
    graph *g = call_with(__func__, 1, &x, &id);
    int resolved = g ? build_axis(g, id, axis) : -1;
    return resolved < 0 ? 1 : graph_shape(g, id).dims[resolved];
}
