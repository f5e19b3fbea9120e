#include "runtime/keeping.h"

#include "base/shape.h"
#include "ops/build.h"
#include "runtime/context.h"

void yk_keep(yk_tensor x, const char *name) {
    int id;
    char full[GRAPH_MAX_NAME];
    graph *g = call_with(__func__, 1, &x, &id);
    if (!g || !graph_full_name(g, name, full)) {
        return;
    }
    kept_list *all = &x.context->training.kept;
    kept_tensor *kept = kept_find(all, full);
    kept = kept ? kept : kept_add(all, full);
    if (!kept) {
        graph_fail_memory(g);
        return;
    }
    const node *n = graph_node(g, id);
    kept->step.value = graph_add(g, (node_spec){&op_detach, n->type, node_shape(n), {id}});
}

/* Between a tensor's order of axes and the stored one, either way. */
static int exchange_axes(graph *g, int id, int batch_axis) {
    return batch_axis > 0 ? build_transpose(g, id, 0, batch_axis) : id;
}

static int leaf_of(yk_context *yk, kept_content *content) {
    int leaf = step_leaf(yk, &content->value);
    if (leaf != NO_NODE && content->form.batch_axis >= 0) {
        node *n = &graph_record(&yk->graph, leaf)->node;
        n->batch_axis = 0;
        n->batch_rows = content->form.batch_rows;
    }
    return leaf;
}

yk_tensor yk_kept(yk_context *yk, const char *name, yk_tensor fallback) {
    char full[GRAPH_MAX_NAME];
    int ids[2] = {NO_NODE, NO_NODE};
    graph *g = call_begin(yk, __func__);
    if (g && fallback.context && fallback.context != yk) {
        graph_refuse(g, "the fallback belongs to another context");
    } else if (g && fallback.context) {
        call_with(__func__, 1, &fallback, ids);
    }
    if (!g || graph_failed(g) || !graph_full_name(g, name, full)) {
        return (yk_tensor){yk};
    }
    kept_tensor *kept = kept_find(&yk->training.kept, full);
    if (!kept_is_present(kept)) {
        if (!fallback.context) {
            graph_refuse(g, "nothing is kept as \"%s\"; call yk_keep first, or give a fallback",
                         full);
        }
        return call_result(g, ids[0]);
    }
    if (kept->step.value != NO_NODE) {
        return call_result(g, kept->step.value);
    }
    return call_result(
        g, exchange_axes(g, leaf_of(yk, kept->content), kept->content->form.batch_axis));
}

yk_status yk_release(yk_context *yk, const char *name) {
    if (!yk) {
        return YK_ERROR_ARGUMENT;
    }
    text full = {0};
    text_add(&full, "%s%s", yk->graph.scope, name ? name : "");
    kept_tensor *kept = kept_find(&yk->training.kept, text_string(&full));
    yk_status status = kept_is_present(kept)
                           ? YK_OK
                           : FAIL(&yk->error, YK_ERROR_ARGUMENT, "%s: nothing is kept as \"%s\"",
                                  __func__, text_string(&full));
    text_free(&full);
    if (status == YK_OK && yk->graph.open) {
        kept->step.value = NO_NODE;
        kept->step.released = true;
    } else if (status == YK_OK) {
        kept_release(yk->manager, kept);
        kept_close_step(&yk->training.kept, yk->manager);
    }
    return status;
}

static bool same_storage(const kept_content *a, const kept_content *b) {
    return a->form.type == b->form.type && shape_equal(a->form.shape, b->form.shape) &&
           a->form.batch_axis == b->form.batch_axis && a->form.batch_rows == b->form.batch_rows &&
           a->value.layout_hash == b->value.layout_hash;
}

static void record_update(yk_context *yk, kept_tensor *kept) {
    graph *g = &yk->graph;
    kept_content_free(yk->manager, kept->step.replacement); /* left by a preview of the step */
    kept->step.replacement = NULL;
    const node *n = graph_node(g, kept->step.value);
    int value = exchange_axes(g, kept->step.value, n->batch_axis);
    if (graph_failed(g)) {
        return;
    }
    kept_content *target = kept_content_create(
        &yk->machine, &(kept_form){graph_shape(g, value), n->type, n->batch_axis, n->batch_rows});
    if (!target) {
        graph_fail_memory(g);
        return;
    }
    if (kept->content && same_storage(kept->content, target)) {
        kept_content_free(yk->manager, target);
        target = kept->content;
    } else {
        kept->step.replacement = target;
    }
    leaf_of(yk, target);
    step_update(yk, 1, (stored *[]){&target->value}, &value);
}

void keeping_record_updates(yk_context *yk) {
    for (int i = 0; i < yk->training.kept.count; i++) {
        if (yk->training.kept.items[i].step.value != NO_NODE) {
            record_update(yk, &yk->training.kept.items[i]);
        }
    }
}
