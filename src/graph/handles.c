#include "graph/handles.h"

#include "base/shape.h"

#include <inttypes.h>
#include <string.h>
#include <yoke/context.h>

graph *call_begin(yk_context *yk, const char *name) {
    graph *g = graph_of(yk);
    if (!g) {
        return NULL;
    }
    g->call = name;
    if (!g->open) {
        g->failure.status = YK_OK; /* errors stick only within a step */
        graph_refuse(g, "no step is open; call yk_step_begin first");
    }
    return graph_failed(g) ? NULL : g;
}

static bool is_current(yk_tensor x) {
    const graph *g = graph_of(x.context);
    return g && g->open && x.step == g->step && x.node > NO_NODE && x.node < g->count;
}

graph *call_with(const char *name, int count, const yk_tensor *operands, int *ids) {
    yk_context *yk = NULL;
    for (int i = 0; i < count && !yk; i++) {
        yk = operands[i].context;
    }
    graph *g = call_begin(yk, name);
    for (int i = 0; g && i < count; i++) {
        if (operands[i].context != yk || !is_current(operands[i])) {
            const char *fault = !operands[i].context        ? "is absent"
                                : operands[i].context != yk ? "belongs to another context"
                                                            : "is from a step that has ended";
            graph_refuse(g, "operand %d %s", i + 1, fault);
            return NULL;
        }
        if (graph_record(g, operands[i].node)->updated) {
            graph_refuse(g, "operand %d was updated in this step; begin another to use it", i + 1);
            return NULL;
        }
        ids[i] = operands[i].node;
    }
    return g;
}

yk_tensor call_result(graph *g, int id) {
    if (graph_failed(g)) {
        return (yk_tensor){(yk_context *)g, g->step, NO_NODE};
    }
    graph_record(g, id)->has_handle = true;
    return (yk_tensor){(yk_context *)g, g->step, id};
}

yk_tensor call_failed(yk_tensor a, yk_tensor b) {
    return (yk_tensor){a.context ? a.context : b.context, 0, NO_NODE};
}

/* The memory has room for the data both before and after its conversion. It starts as zeros,
 * because a rank may fill only its own rows. */
static int input_to_convert(graph *g, yk_dtype type, yk_shape shape, void **data) {
    int id = graph_input(g, type == YK_BOOL ? YK_I32 : type, shape, data);
    if (id != NO_NODE) {
        node *n = &graph_record(g, id)->node;
        n->type = type;
        memset(*data, 0, node_bytes(n));
    }
    return id;
}

int call_input(graph *g, yk_dtype type, yk_shape shape, bool has_source, void **data) {
    if (!has_source) {
        return graph_refuse(g, "the data is NULL");
    }
    if (dtype_becomes_i32(type)) {
        return input_to_convert(g, type, shape, data);
    }
    if (type != YK_U8 && !dtype_valid(type)) {
        return graph_refuse(g, "%s", dtype_fault(type).text);
    }
    return graph_input(g, type, shape, data);
}

static void narrow_integers(graph *g, char *data, yk_shape shape) {
    int64_t count = shape_elements(shape);
    for (int64_t i = 0; i < count; i++) {
        int64_t wide;
        memcpy(&wide, data + (size_t)i * sizeof wide, sizeof wide);
        if (wide < INT32_MIN || wide > INT32_MAX) {
            graph_refuse(g,
                         "element %" PRId64 " of the i64 data %s is %" PRId64
                         ", which does not fit in an i32",
                         i, shape_phrase(shape).text, wide);
            return;
        }
        memcpy(data + (size_t)i * sizeof(int32_t), &(int32_t){(int32_t)wide}, sizeof(int32_t));
    }
}

/* It goes backwards, so that no byte is overwritten before it is read. */
static void widen_booleans(char *data, yk_shape shape) {
    for (int64_t i = shape_elements(shape) - 1; i >= 0; i--) {
        memcpy(data + (size_t)i * sizeof(int32_t), &(int32_t){data[i] != 0}, sizeof(int32_t));
    }
}

void call_convert_input(graph *g, int id) {
    if (id == NO_NODE || !dtype_becomes_i32(graph_node(g, id)->type)) {
        return;
    }
    node *n = &graph_record(g, id)->node;
    char *data = g->inputs.items[n->attributes.leaf.index].data;
    if (n->type == YK_I64) {
        narrow_integers(g, data, node_shape(n));
    } else {
        widen_booleans(data, node_shape(n));
    }
    n->type = YK_I32;
}

yk_tensor call_input_result(graph *g, int id) {
    static const op widen = {"widen", OP_ELEMENTWISE, "$0"};
    call_convert_input(g, id);
    bool has_bytes = id != NO_NODE && graph_node(g, id)->type == YK_U8;
    return call_result(
        g, has_bytes ? graph_add(g, (node_spec){&widen, YK_F32, graph_shape(g, id), {id}}) : id);
}

yk_tensor yk_input(yk_context *yk, const void *data, yk_dtype type, yk_shape shape) {
    graph *g = call_begin(yk, __func__);
    if (!g) {
        return (yk_tensor){yk};
    }
    void *copy = NULL;
    int id = call_input(g, type, shape, data != NULL, &copy);
    if (copy && data) {
        memcpy(copy, data, node_bytes(graph_node(g, id)));
    }
    return call_input_result(g, id);
}

yk_tensor yk_scalar(yk_context *yk, double value) {
    graph *g = call_begin(yk, __func__);
    return g ? call_result(g, graph_scalar(g, (float)value)) : (yk_tensor){yk};
}

yk_shape yk_tensor_shape(yk_tensor x) {
    graph *g = call_begin(x.context, __func__);
    if (g && !is_current(x)) {
        graph_refuse(g, "the tensor is from a step that has ended");
    }
    return g && !graph_failed(g) ? graph_shape(g, x.node) : (yk_shape){-1, {1, 1, 1, 1, 1, 1}};
}

yk_dtype yk_tensor_type(yk_tensor x) {
    return is_current(x) ? graph_node(graph_of(x.context), x.node)->type : YK_F32;
}

int yk_tensor_batch_axis(yk_tensor x) {
    return is_current(x) ? graph_node(graph_of(x.context), x.node)->batch_axis : -1;
}

yk_context *yk_tensor_context(yk_tensor x) {
    return x.context;
}

yk_tensor yk_accept(yk_tensor x, const char *call) {
    int id;
    graph *g = call_with(call, 1, &x, &id);
    if (graph_of(x.context)) {
        graph_of(x.context)->call = NULL; /* the caller's text may not last */
    }
    return g ? x : call_failed(x, x);
}

yk_tensor yk_refuse(yk_context *yk, const char *message) {
    graph *g = graph_of(yk);
    if (g) {
        g->call = NULL;
        graph_refuse(g, "%s", message ? message : "a layer refused its arguments");
    }
    return (yk_tensor){yk};
}

void yk_scope_begin(yk_context *yk, const char *name) {
    graph *g = call_begin(yk, __func__);
    char full[GRAPH_MAX_NAME];
    if (g && g->scope_depth == GRAPH_MAX_SCOPES) {
        graph_refuse(g, "more than %d scopes are open", GRAPH_MAX_SCOPES);
    } else if (g && graph_full_name(g, name, full)) {
        graph_enter_scope(g, full);
    }
}

void yk_scope_end(yk_context *yk) {
    graph *g = call_begin(yk, __func__);
    if (g && g->scope_depth == 0) {
        graph_refuse(g, "no scope is open");
    } else if (g) {
        graph_leave_scope(g);
    }
}
