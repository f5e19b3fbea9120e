/* Values that are not read from the batch, repeats of them, and labels as vectors. */
#include "base/shape.h"
#include "ops/build.h"

#include <inttypes.h>
#include <string.h>
#include <yoke/ops.h>

int build_constant(graph *g, const void *data, yk_dtype type, yk_shape shape) {
    void *copy = NULL;
    int id = dtype_valid(type) || dtype_becomes_i32(type)
                 ? call_input(g, type, shape, data != NULL, &copy)
                 : graph_refuse(g, "%s", dtype_fault(type).text);
    if (copy && data) {
        node *n = &graph_record(g, id)->node;
        n->batch_axis = -1;
        n->batch_rows = 0;
        memcpy(copy, data, node_bytes(n));
        call_convert_input(g, id);
    }
    return id;
}

yk_tensor yk_constant(yk_context *yk, const void *data, yk_dtype type, yk_shape shape) {
    graph *g = call_begin(yk, __func__);
    return g ? call_result(g, build_constant(g, data, type, shape)) : (yk_tensor){yk};
}

int build_batch(graph *g, node_spec spec) {
    if (!shape_valid(spec.shape)) {
        return graph_refuse(g, "the shape %s is empty or too large", shape_phrase(spec.shape).text);
    }
    int id = graph_add(g, spec);
    if (id != NO_NODE && spec.shape.rank > 0) {
        graph_record(g, id)->node.batch_axis = 0;
        graph_record(g, id)->node.batch_rows = spec.shape.dims[0];
    }
    return id;
}

static int build_repeated(graph *g, int x, yk_shape shape) {
    yk_shape given = graph_shape(g, x);
    bool fits = shape_valid(shape) && given.rank <= shape.rank;
    for (int back = 1; fits && back <= given.rank; back++) {
        int64_t extent = given.dims[given.rank - back];
        fits = extent == 1 || extent == shape.dims[shape.rank - back];
    }
    return fits ? build_expand(g, x, shape)
                : graph_refuse(g, "%s cannot be repeated to the shape %s", shape_phrase(given).text,
                               shape_phrase(shape).text);
}

yk_tensor yk_expand(yk_tensor x, yk_shape shape) {
    int id;
    graph *g = call_with(__func__, 1, &x, &id);
    return g ? call_result(g, build_repeated(g, id, shape)) : call_failed(x, x);
}

yk_tensor yk_full(yk_context *yk, yk_shape shape, double value) {
    graph *g = call_begin(yk, __func__);
    return g ? call_result(g, build_batch(g, (node_spec){&op_identity,
                                                         YK_F32,
                                                         shape,
                                                         {graph_scalar(g, (float)value)}}))
             : (yk_tensor){yk};
}

static int build_range(graph *g, int64_t count) {
    if (count < 1 || count > INT32_MAX) {
        return graph_refuse(g, "the count %" PRId64 " is not from 1 to 2^31 - 1", count);
    }
    return build_positions(g, YK_SHAPE(count), 0);
}

yk_tensor yk_arange(yk_context *yk, int64_t count) {
    graph *g = call_begin(yk, __func__);
    return g ? call_result(g, build_range(g, count)) : (yk_tensor){yk};
}

yk_tensor yk_one_hot(yk_tensor labels, int64_t classes) {
    int id;
    graph *g = call_with(__func__, 1, &labels, &id);
    if (!g) {
        return call_failed(labels, labels);
    }
    yk_shape shape = graph_shape(g, id);
    yk_dtype type = graph_node(g, id)->type;
    if (type != YK_I32 || shape.rank == YK_MAX_RANK) {
        return call_result(g, graph_refuse(g, "the %s labels %s are not i32 with at most %d axes",
                                           dtype_name(type), shape_phrase(shape).text,
                                           YK_MAX_RANK - 1));
    }
    int range = build_range(g, classes);
    if (!LIST_TRY_ADD(g->label_checks, (label_check){id, classes, __func__})) {
        graph_fail_memory(g);
    }
    shape.dims[shape.rank++] = 1;
    return call_result(g, FORMULA(g, &op_equal, build_reshape(g, id, shape), range));
}
