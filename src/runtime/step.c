#include "runtime/step.h"

#include "base/shape.h"
#include "runtime/context.h"
#include "runtime/indices.h"
#include "runtime/loading.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MAX_UNUSED_NAMED 5

int step_leaf(yk_context *yk, stored *s) {
    graph *g = &yk->graph;
    if (s->step != g->step) {
        s->step = g->step;
        s->node = graph_add(g, (node_spec){&op_stored, s->narrowed ? YK_F32 : s->type, s->shape,
                                           .attributes = attributes_of_leaf(yk->leaves.count)});
        if (s->narrowed && !graph_failed(g)) {
            graph_record(g, s->node)->held = s->type;
        }
        if (!LIST_TRY_ADD(yk->leaves, (stored_link){s})) {
            graph_fail_memory(g);
        }
    }
    return s->node;
}

void step_update(yk_context *yk, int count, stored *const *targets, const int *values) {
    node_spec spec = {&op_update, targets[0]->type, targets[0]->shape};
    int *input = spec.inputs;
    for (int i = 0; i < count; i++) {
        *input++ = step_leaf(yk, targets[i]);
        *input++ = values[i];
    }
    if (!LIST_TRY_ADD(yk->updates, graph_add(&yk->graph, spec))) {
        graph_fail_memory(&yk->graph);
    }
}

void step_fetch(yk_context *yk, int id, void *data) {
    if (!LIST_TRY_ADD(yk->fetches, (fetch){id, data})) {
        graph_fail_memory(&yk->graph);
    }
}

demand step_demand(const yk_context *yk, program_mode mode) {
    return (demand){mode, yk->fetches.items, yk->fetches.count, yk->updates.items,
                    yk->updates.count};
}

static void close_step(yk_context *yk) {
    for (int i = 0; i < yk->retained.count; i++) {
        stored_free(yk->manager, yk->retained.items[i].stored);
        free(yk->retained.items[i].stored);
    }
    for (int i = 0; i < yk->parameters.all.count; i++) {
        memset(&parameter_at(&yk->parameters, i)->step, 0,
               sizeof parameter_at(&yk->parameters, i)->step);
    }
    kept_close_step(&yk->training.kept, yk->manager);
    yk->retained.count = yk->leaves.count = yk->fetches.count = yk->updates.count = 0;
    yk->labels_checked = 0;
    verdict_close_step(&yk->verdict);
    memset(yk->samples, 0, sizeof yk->samples);
    yk->graph.open = false;
    yk->graph.failure.status = YK_OK;
    yk->graph.scope[0] = '\0';
}

void step_abandon(yk_context *yk) {
    if (yk->graph.open) {
        parameters_truncate(&yk->parameters, yk->manager, yk->parameters_before);
        placement_abandon(yk);
        for (int i = 0; i < yk->parameters.all.count; i++) {
            parameter *p = parameter_at(&yk->parameters, i);
            if (p->step.claims) {
                p->claimed = p->buffer = false;
            }
        }
        close_step(yk);
    }
}

void yk_step_begin(yk_context *yk) {
    if (!yk) {
        return;
    }
    step_abandon(yk);
    graph_begin(&yk->graph);
    group_begin_step(yk->group);
    yk->parameters_before = yk->parameters.all.count;
    yk_failure failure;
    if (manager_health(yk->manager, &failure) != YK_OK) {
        graph_fail(&yk->graph, &failure);
    }
}

/* The refusal of an earlier step replaces any failure of the open one, which may follow from it. */
static void fail_for_earlier_refusal(yk_context *yk) {
    yk_failure refusal;
    if (pending_take_refusal(yk, &refusal) != YK_OK) {
        yk->graph.failure.status = YK_OK;
        graph_fail(&yk->graph, &refusal);
    }
}

void step_settle_earlier(yk_context *yk) {
    yk_failure failure;
    if (pending_settle(yk, &failure) != YK_OK) {
        graph_fail(&yk->graph, &failure);
    }
    fail_for_earlier_refusal(yk);
}

/* Gives the graph if the tensor can be written to `data`. */
static graph *begin_fetch(const char *call, yk_tensor x, const void *data, size_t bytes, int *id) {
    graph *g = call_with(call, 1, &x, id);
    const node *n = g ? graph_node(g, *id) : NULL;
    if (n && (!data || bytes != node_bytes(n))) {
        graph_refuse(g, "the %s tensor %s has %" PRIu64 " bytes, not %zu", dtype_name(n->type),
                     shape_phrase(node_shape(n)).text, node_bytes(n), data ? bytes : 0);
        return NULL;
    }
    return g;
}

void yk_fetch(yk_tensor x, void *data, size_t bytes) {
    int id;
    if (begin_fetch(__func__, x, data, bytes, &id)) {
        step_fetch(x.context, id, data);
    }
}

/* The other ranks are waiting to run, and the caller may never end this step. As after any other
 * failure, no step stays deferred. */
static yk_status share_refusal(yk_context *yk) {
    step_settle_earlier(yk);
    yk_failure *failure = &yk->graph.failure;
    ranks_conclude(yk, "recording a step", failure->status, failure);
    return context_report(yk, failure);
}

yk_status yk_read(yk_tensor x, void *data, size_t bytes) {
    int id;
    if (begin_fetch(__func__, x, data, bytes, &id)) {
        step_settle_earlier(x.context);
        indices_check(x.context);
        yk_failure failure;
        if (!graph_failed(&x.context->graph) &&
            execute(x.context, &(demand){PROGRAM_READ, &(fetch){id, data}, 1}, &failure) != YK_OK) {
            graph_fail(&x.context->graph, &failure);
        }
    }
    if (!x.context) {
        return YK_ERROR_ARGUMENT;
    }
    return graph_failed(&x.context->graph) ? share_refusal(x.context) : YK_OK;
}

static void record_assignments(yk_context *yk) {
    for (int i = 0; i < yk->parameters.all.count; i++) {
        parameter *p = parameter_at(&yk->parameters, i);
        if (p->step.current != NO_NODE && p->step.current != p->value.node) {
            step_update(yk, 1, (stored *[]){&p->value}, &p->step.current);
        }
    }
}

static void report_unused(yk_context *yk) {
    text names = {0};
    int count = 0;
    const char *source = NULL;
    for (int i = 0; i < yk->parameters.all.count; i++) {
        const parameter *p = parameter_at(&yk->parameters, i);
        if (p->info.source && !p->claimed && count++ < MAX_UNUSED_NAMED) {
            text_add(&names, "%s%s", source ? ", " : "", p->info.name);
            source = p->info.source;
        }
    }
    if (source) {
        context_notice(yk, "the model has not used %d of the entries of %s: %s%s", count, source,
                       text_string(&names), count > MAX_UNUSED_NAMED ? ", ..." : "");
    }
    text_free(&names);
    yk->unused_to_report = false;
}

/* With `to_run`, also measures shares and placements, which takes the devices. */
static demand finish_recording(yk_context *yk, bool to_run) {
    record_assignments(yk);
    training_finish_recording(yk);
    demand recorded = step_demand(yk, PROGRAM_STEP);
    demand d = verdict_add(yk, &recorded);
    yk_failure failure;
    if (to_run && !graph_failed(&yk->graph) && training_step_trains(yk) &&
        (shares_settle(yk, &d, &failure) != YK_OK || placement_choose(yk, &d, &failure) != YK_OK)) {
        graph_fail(&yk->graph, &failure);
    }
    return d;
}

/* Plans the step too if `built` is not NULL. */
static yk_status preview(yk_context *yk, const char *call, bool to_run, plan **built) {
    if (!yk) {
        return YK_ERROR_ARGUMENT;
    }
    yk_status status = YK_OK;
    if (call_begin(yk, call)) {
        int updates = yk->updates.count;
        if (to_run) {
            step_settle_earlier(yk);
            indices_check(yk);
        }
        demand d = finish_recording(yk, to_run);
        if (!graph_failed(&yk->graph) && d.fetch_count + d.update_count == 0) {
            status = FAIL(&yk->error, YK_ERROR_ARGUMENT,
                          "%s: the step fetches and changes nothing; call it just before "
                          "yk_step_end",
                          call);
        } else if (!graph_failed(&yk->graph)) {
            status = built ? execute_plan_only(yk, &d, built, &yk->error)
                           : execute_prepare(yk, &d, &yk->error);
        }
        yk->updates.count = updates;
    }
    if (!graph_failed(&yk->graph)) {
        return status;
    }
    return to_run ? share_refusal(yk) : context_report(yk, &yk->graph.failure);
}

yk_status step_preview(yk_context *yk, const char *call, bool to_run) {
    return preview(yk, call, to_run, NULL);
}

yk_status step_plan(yk_context *yk, const char *call, plan **built) {
    return preview(yk, call, false, built);
}

yk_status step_end_uncounted(yk_context *yk) {
    demand d = step_demand(yk, PROGRAM_STEP);
    yk_status status = graph_failed(&yk->graph) ? context_report(yk, &yk->graph.failure)
                                                : pending_settle(yk, &yk->error);
    status = status == YK_OK ? execute(yk, &d, &yk->error) : status;
    if (status == YK_OK) {
        yk->parameters_before = yk->parameters.all.count;
    }
    step_abandon(yk);
    return status;
}

/* Whether the devices can apply the pending step's verdict to the open step by themselves. */
static bool can_follow_unheard(const yk_context *yk) {
    const verdict_state *v = &yk->verdict;
    if ((pending_doubts(yk) & VERDICT_REFUSED) && !verdict_can_refuse(v)) {
        return false;
    }
    return v->writes_word || yk->graph.alternatives.count == 0;
}

/* Queues the open step, and confirms the step before it. */
static void start_step(yk_context *yk) {
    graph *g = &yk->graph;
    if (g->scope_depth > 0) {
        graph_refuse(g, "a scope is still open: a yk_scope_end is missing");
        return;
    }
    yk_failure failure;
    if (loaded_files_check_step(&yk->loaded, &yk->parameters, &failure) != YK_OK) {
        graph_fail(g, &failure);
    }
    indices_check_on_host(yk);
    demand d = finish_recording(yk, true);
    if (!graph_failed(g) && training_step_trains(yk)) {
        shares_watch(yk);
    }
    bool has_work = d.fetch_count + d.update_count > 0;
    if (!has_work || !can_follow_unheard(yk) || !yk->pending.exists) {
        step_settle_earlier(yk);
    }
    if (!has_work || graph_failed(g)) {
        return;
    }
    if (execute_start(yk, &d, &failure) != YK_OK) {
        graph_fail(g, &failure);
        return;
    }
    pending_confirm(yk);
    fail_for_earlier_refusal(yk);
    if (graph_failed(g)) {
        manager_drop_fetches(yk->manager); /* the devices discard this step by themselves */
        manager_wait(yk->manager, NULL);
    }
}

/* A step that the devices may refuse is deferred only if the host could take it back. */
static bool can_defer(const yk_context *yk) {
    const verdict_state *v = &yk->verdict;
    return verdict_fits_word(v) && (!verdict_can_refuse(v) || training_can_be_taken_back(yk));
}

static void await_verdict(yk_context *yk) {
    yk_failure failure;
    if (manager_collect(yk->manager, &failure) != YK_OK) {
        graph_fail(&yk->graph, &failure);
    } else if (verdict_can_refuse(&yk->verdict) && yk->verdict.refused != 0) {
        indices_explain(&yk->verdict.indices, &failure);
        graph_fail(&yk->graph, &failure);
    }
}

/* After a failure no step is pending, and the failed step writes no fetch later. */
static yk_status fail_step(yk_context *yk) {
    step_settle_earlier(yk);
    manager_drop_fetches(yk->manager);
    yk_status status = context_report(yk, &yk->graph.failure);
    step_abandon(yk);
    return status;
}

static yk_status end_step(yk_context *yk, const char *call, bool defers) {
    if (!yk) {
        return YK_ERROR_ARGUMENT;
    }
    graph *g = &yk->graph;
    if (call_begin(yk, call)) {
        start_step(yk);
    }
    defers = defers && can_defer(yk);
    if (!graph_failed(g) && !defers) {
        await_verdict(yk);
    }
    ranks_conclude(yk, "ending a step", g->failure.status, &g->failure);
    if (graph_failed(g)) {
        return fail_step(yk);
    }
    pending_commit(yk);
    if (!defers) {
        pending_confirm(yk);
    }
    if (yk->unused_to_report) {
        report_unused(yk);
    }
    close_step(yk);
    return YK_OK;
}

yk_status yk_step_end(yk_context *yk) {
    return end_step(yk, __func__, false);
}

yk_status yk_step_end_deferred(yk_context *yk) {
    return end_step(yk, __func__, true);
}
