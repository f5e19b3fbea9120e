#include "graph/handles.h"

#include "base/shape.h"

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

int call_input(graph *g, yk_dtype type, yk_shape shape, bool has_source, void **data) {
    if (!has_source) {
        return graph_refuse(g, "the data is NULL");
    }
    if (type != YK_U8 && !dtype_valid(type)) {
        return graph_refuse(g, "%s", dtype_fault(type).text);
    }
    return graph_input(g, type, shape, data);
}

yk_tensor call_input_result(graph *g, int id) {
    static const op widen = {"widen", OP_ELEMENTWISE, "$0"};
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
