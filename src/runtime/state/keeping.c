#include "runtime/state/keeping.h"

#include "base/shape.h"
#include "ops/build.h"
#include "runtime/context.h"

#include <stdlib.h>
#include <string.h>
#include <yoke/ops.h>

static bool lay_out(layout *l, const machine *m, const kept_form *form) {
    if (form->batch_axis < 0) {
        return layout_replicated(l, m, form->shape, form->type) &&
               layout_choose_owners(l, m, (double[YK_MAX_DEVICES]){0});
    }
    return layout_by_samples(l, m, form->shape, form->type, form->batch_rows);
}

static void free_content(yk_context *yk, kept_content *content) {
    if (content) {
        stored_free(yk->manager, &content->value);
        free(content);
    }
}

static kept_content *create_content(yk_context *yk, const kept_form *form) {
    kept_content *content = malloc(sizeof *content);
    if (!content) {
        return NULL;
    }
    *content = (kept_content){*form, {form->shape, form->type}};
    if (!lay_out(&content->value.layout, &yk->machine, form)) {
        free_content(yk, content);
        return NULL;
    }
    stored_hash_layout(&content->value);
    return content;
}

static kept_tensor *find(const yk_context *yk, const char *name) {
    const kept_list *all = &yk->training.kept;
    for (int i = 0; i < all->count; i++) {
        if (strcmp(all->items[i].name, name) == 0) {
            return &all->items[i];
        }
    }
    return NULL;
}

static kept_tensor *add(yk_context *yk, const char *name) {
    kept_list *all = &yk->training.kept;
    char *copy = strdup(name);
    if (!copy || !LIST_TRY_ADD(*all, (kept_tensor){copy})) {
        free(copy);
        return NULL;
    }
    return &all->items[all->count - 1];
}

static void release(yk_context *yk, kept_tensor *kept) {
    free_content(yk, kept->content);
    kept->content = NULL;
}

static bool is_present(const kept_tensor *kept) {
    return kept && (kept->step.value != NO_NODE || (kept->content && !kept->step.released));
}

void yk_keep(yk_tensor x, const char *name) {
    int id;
    char full[GRAPH_MAX_NAME];
    graph *g = call_with(__func__, 1, &x, &id);
    if (!g || !graph_full_name(g, name, full)) {
        return;
    }
    kept_tensor *kept = find(x.context, full);
    kept = kept ? kept : add(x.context, full);
    if (!kept) {
        graph_fail_memory(g);
        return;
    }
    const node *n = graph_node(g, id);
    kept->step.value = graph_add(g, (node_spec){&op_detach, n->type, node_shape(n), {id}});
}

/* Between a tensor's order of axes and the stored one, either way. */
static int exchange_axes(graph *g, int id, int batch_axis) {
    return batch_axis > 0 ? yk_transpose(call_result(g, id), 0, batch_axis).node : id;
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
    kept_tensor *kept = find(yk, full);
    if (!is_present(kept)) {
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
    kept_tensor *kept = find(yk, text_string(&full));
    yk_status status = is_present(kept)
                           ? YK_OK
                           : FAIL(&yk->error, YK_ERROR_ARGUMENT, "%s: nothing is kept as \"%s\"",
                                  __func__, text_string(&full));
    text_free(&full);
    if (status == YK_OK && yk->graph.open) {
        kept->step.value = NO_NODE;
        kept->step.released = true;
    } else if (status == YK_OK) {
        release(yk, kept);
        kept_close_step(yk);
    }
    return status;
}

yk_status kept_create(yk_context *yk, const char *name, const kept_form *form, stored **value,
                      yk_failure *failure) {
    kept_content *content = create_content(yk, form);
    kept_tensor *kept = content ? add(yk, name) : NULL;
    if (!kept) {
        free_content(yk, content);
        return FAIL_HOST_MEMORY(failure);
    }
    kept->content = content;
    *value = &content->value;
    return YK_OK;
}

void kept_release_all(yk_context *yk) {
    for (int i = 0; i < yk->training.kept.count; i++) {
        release(yk, &yk->training.kept.items[i]);
    }
    kept_close_step(yk);
}

static bool same_storage(const kept_content *a, const kept_content *b) {
    return a->form.type == b->form.type && shape_equal(a->form.shape, b->form.shape) &&
           a->form.batch_axis == b->form.batch_axis && a->form.batch_rows == b->form.batch_rows &&
           a->value.layout_hash == b->value.layout_hash;
}

static void record_update(yk_context *yk, kept_tensor *kept) {
    graph *g = &yk->graph;
    free_content(yk, kept->step.replacement); /* left by a preview of the step */
    kept->step.replacement = NULL;
    const node *n = graph_node(g, kept->step.value);
    int value = exchange_axes(g, kept->step.value, n->batch_axis);
    if (graph_failed(g)) {
        return;
    }
    kept_content *target = create_content(
        yk, &(kept_form){graph_shape(g, value), n->type, n->batch_axis, n->batch_rows});
    if (!target) {
        graph_fail_memory(g);
        return;
    }
    if (kept->content && same_storage(kept->content, target)) {
        free_content(yk, target);
        target = kept->content;
    } else {
        kept->step.replacement = target;
    }
    leaf_of(yk, target);
    step_update(yk, 1, (stored *[]){&target->value}, &value);
}

void kept_record_updates(yk_context *yk) {
    for (int i = 0; i < yk->training.kept.count; i++) {
        if (yk->training.kept.items[i].step.value != NO_NODE) {
            record_update(yk, &yk->training.kept.items[i]);
        }
    }
}

void kept_commit(yk_context *yk) {
    for (int i = 0; i < yk->training.kept.count; i++) {
        kept_tensor *kept = &yk->training.kept.items[i];
        if (kept->step.replacement || !is_present(kept)) {
            release(yk, kept);
            kept->content = kept->step.replacement;
            kept->step.replacement = NULL;
        }
    }
}

void kept_close_step(yk_context *yk) {
    kept_list *all = &yk->training.kept;
    int remaining = 0;
    for (int i = 0; i < all->count; i++) {
        kept_tensor kept = all->items[i];
        free_content(yk, kept.step.replacement);
        if (kept.content) {
            all->items[remaining++] = (kept_tensor){kept.name, kept.content};
        } else {
            free(kept.name);
        }
    }
    all->count = remaining;
}
