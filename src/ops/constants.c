/* Values that do not come from the batch, and labels as vectors. */
#include "base/shape.h"
#include "ops/build.h"

#include <inttypes.h>
#include <string.h>
#include <yoke/ops.h>

yk_tensor yk_constant(yk_context *yk, const void *data, yk_dtype type, yk_shape shape) {
    graph *g = call_begin(yk, __func__);
    if (!g) {
        return (yk_tensor){yk};
    }
    void *copy = NULL;
    int id = call_input(g, type, shape, data != NULL, &copy);
    if (copy && data) {
        node *n = &graph_record(g, id)->node;
        n->batch_axis = -1;
        n->batch_rows = 0;
        memcpy(copy, data, node_bytes(n));
    }
    return call_result(g, id);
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
