#include "ops/joins.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "ops/build.h"

#include <inttypes.h>
#include <stdlib.h>
#include <yoke/indexing.h>

#define MAX_JOINED (MIN(NODE_MAX_INPUTS, NODE_MAX_ATTRIBUTES - 1))

static void gradient(graph *g, int id, int d, int *results) {
    const node *n = graph_node(g, id);
    int start = 0;
    for (int i = 0; i < n->input_count; i++) {
        if (graph_node(g, n->inputs[i])->rank > 0) {
            results[i] = build_slice(g, d, n->attributes.concat.axis, start,
                                     n->attributes.concat.extents[i]);
        }
        start += n->attributes.concat.extents[i];
    }
}

static const op op_concat = {"concat", OP_CONCAT, .gradient = gradient};

static joined join_few(graph *g, yk_shape shape, int axis, const joined *parts, int count) {
    if (count == 1) {
        return parts[0];
    }
    node_spec spec = {&op_concat, graph_node(g, parts[0].node)->type, shape,
                      .precision = PRECISION_OF_OPERANDS};
    spec.attributes.concat.axis = axis;
    spec.shape.dims[axis] = 0;
    for (int i = 0; i < count; i++) {
        spec.inputs[i] = parts[i].node;
        spec.attributes.concat.extents[i] = (int32_t)parts[i].extent;
        spec.shape.dims[axis] += parts[i].extent;
    }
    if (spec.shape.dims[axis] > INT32_MAX) {
        graph_refuse(g, "the result would have 2^31 or more elements along axis %d", axis);
    }
    return (joined){graph_add(g, spec), spec.shape.dims[axis]};
}

int build_join(graph *g, yk_shape shape, int axis, joined *parts, int count) {
    while (count > 1) {
        int fewer = 0;
        for (int i = 0; i < count; i += MAX_JOINED) {
            parts[fewer++] = join_few(g, shape, axis, parts + i, MIN(MAX_JOINED, count - i));
        }
        count = fewer;
    }
    return parts[0].node;
}

int build_filler(graph *g, yk_dtype type, double value) {
    return type == YK_I32 ? graph_word(g, (uint32_t)(int32_t)value)
                          : build_cast(g, graph_scalar(g, value), type);
}

static int concat(graph *g, int *ids, int count, int axis, joined *parts) {
    axis = build_axis(g, ids[0], axis);
    yk_shape first = graph_shape(g, ids[0]);
    yk_dtype type = graph_node(g, ids[0])->type;
    for (int i = 1; i < count && !graph_failed(g); i++) {
        yk_shape other = graph_shape(g, ids[i]);
        other.dims[axis] = first.dims[axis];
        if (!shape_equal(first, other)) {
            graph_refuse(g, "operand 1 %s and operand %d %s differ on another axis than %d",
                         shape_phrase(first).text, i + 1, shape_phrase(graph_shape(g, ids[i])).text,
                         axis);
        }
        type = graph_node(g, ids[i])->type == type ? type : YK_F32;
    }
    if (graph_failed(g)) {
        return NO_NODE;
    }
    for (int i = 0; i < count; i++) {
        parts[i] = (joined){build_cast(g, ids[i], type), graph_node(g, ids[i])->dims[axis]};
    }
    return build_join(g, first, axis, parts, count);
}

yk_tensor yk_concat(const yk_tensor *tensors, size_t count, int axis) {
    if (!tensors || count == 0 || count > INT32_MAX) {
        return YK_NO_TENSOR;
    }
    int *ids = calloc(count, sizeof *ids);
    joined *parts = calloc(count, sizeof *parts);
    graph *g = ids && parts ? call_with(__func__, (int)count, tensors, ids) : NULL;
    yk_tensor result = g ? call_result(g, concat(g, ids, (int)count, axis, parts))
                         : call_failed(tensors[0], tensors[count - 1]);
    if ((!ids || !parts) && result.context) {
        graph_fail_memory(graph_of(result.context));
    }
    free(ids);
    free(parts);
    return result;
}

static int pad(graph *g, int x, int axis, int64_t before, int64_t after, double value) {
    const node *n = graph_node(g, x);
    bool bounded = MAX(before, after) <= INT32_MAX && MIN(before, after) >= -INT32_MAX;
    int64_t remaining = bounded ? n->dims[axis] + MIN(before, 0) + MIN(after, 0) : 0;
    if (remaining < 1) {
        return graph_refuse(g,
                            "axis %d of the input %s cannot be padded by %" PRId64 " and %" PRId64,
                            axis, shape_phrase(node_shape(n)).text, before, after);
    }
    if (n->type == YK_I32 && !(value >= INT32_MIN && value <= INT32_MAX)) {
        return graph_refuse(g, "the value %g does not fit the input's type i32", value);
    }
    int filler = build_filler(g, n->type, value);
    joined parts[3];
    int count = 0;
    if (before > 0) {
        parts[count++] = (joined){filler, before};
    }
    parts[count++] = (joined){build_slice(g, x, axis, (int)-MIN(before, 0), remaining), remaining};
    if (after > 0) {
        parts[count++] = (joined){filler, after};
    }
    return build_join(g, node_shape(n), axis, parts, count);
}

yk_tensor yk_pad(yk_tensor x, int axis, int64_t before, int64_t after, double value) {
    int id;
    graph *g = call_with(__func__, 1, &x, &id);
    axis = g ? build_axis(g, id, axis) : -1;
    return axis < 0 ? call_failed(x, x) : call_result(g, pad(g, id, axis, before, after, value));
}
