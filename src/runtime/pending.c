#include "runtime/pending.h"

#include "runtime/context.h"

#include <stdlib.h>

uint32_t pending_doubts(const yk_context *yk) {
    return yk->pending.exists ? yk->pending.doubts : 0;
}

static bool is_refused(const yk_context *yk) {
    return (pending_doubts(yk) & VERDICT_REFUSED) && yk->verdict.refused != 0;
}

/* After the pending step's fetches have been written. */
static uint32_t read_verdict(const yk_context *yk) {
    return is_refused(yk) ? VERDICT_REFUSED : training_find_overflows(yk);
}

uint32_t pending_peek(const yk_context *yk, uint32_t bits) {
    bool known = (pending_doubts(yk) & bits) && manager_collect(yk->manager, NULL) == YK_OK;
    return known ? read_verdict(yk) & bits : 0;
}

void pending_commit(yk_context *yk) {
    pending_step *p = &yk->pending;
    verdict_state *v = &yk->verdict;
    p->exists = true;
    p->doubts = verdict_can_refuse(v) ? VERDICT_REFUSED : 0;
    for (int i = 0; i < v->overflows.count; i++) {
        p->doubts |= v->overflows.items[i].tally->verdict_bit;
    }
    computed_indices emptied = p->indices;
    p->indices = v->indices;
    v->indices = emptied;

    p->earlier_scaling = yk->training.scaling;
    p->earlier_training_steps = yk->graph.training_steps;
    training_commit(yk);
    yk->graph.training_steps += yk->updates.count > 0 || yk->graph.random_streams.count > 0;
    for (int d = 0; d < yk->machine.device_count; d++) {
        p->samples[d] = yk->samples[d];
        yk->usage[d].samples += yk->samples[d];
    }
}

static void take_back(yk_context *yk) {
    pending_step *p = &yk->pending;
    yk->training.scaling = p->earlier_scaling;
    yk->graph.training_steps = p->earlier_training_steps;
    for (int d = 0; d < yk->machine.device_count; d++) {
        yk->usage[d].samples -= p->samples[d];
    }
    yk_failure fault;
    indices_explain(&p->indices, &fault);
    failure_set(&p->refusal, fault.status,
                "a deferred step was refused, and no step after it has taken effect: %s",
                fault.message);
}

void pending_confirm(yk_context *yk) {
    pending_step *p = &yk->pending;
    if (!p->exists) {
        return;
    }
    bool refused = is_refused(yk);
    graph_decide_scalars(&yk->graph, read_verdict(yk));
    bool overflowed = training_confirm(yk, refused);
    if (refused) {
        take_back(yk);
    } else if (overflowed) {
        yk->training.scaling = p->earlier_scaling;
        loss_scaling_advance(yk, true);
    }
    p->finished_steps += !refused;
    p->exists = false;
    indices_forget(&p->indices);
}

yk_status pending_settle(yk_context *yk, yk_failure *failure) {
    TRY(yk->pending.exists ? manager_collect(yk->manager, failure) : YK_OK);
    pending_confirm(yk);
    return YK_OK;
}

yk_status pending_take_refusal(yk_context *yk, yk_failure *failure) {
    yk_failure *held = &yk->pending.refusal;
    yk_status status = held->status;
    held->status = YK_OK;
    return status == YK_OK ? YK_OK : FAIL(failure, status, "%s", held->message);
}

void pending_free(pending_step *p) {
    indices_forget(&p->indices);
    free(p->indices.items);
}

uint64_t yk_finished_steps(const yk_context *yk) {
    return yk ? yk->pending.finished_steps : 0;
}

yk_status yk_wait(yk_context *yk) {
    if (!yk) {
        return YK_ERROR_ARGUMENT;
    }
    TRY(manager_wait(yk->manager, &yk->error));
    pending_confirm(yk);
    yk_status status = pending_take_refusal(yk, &yk->error);
    if (status != YK_OK && yk->graph.open) {
        graph_fail(&yk->graph, &yk->error); /* it was recorded as if there were no refusal */
    }
    return status;
}
