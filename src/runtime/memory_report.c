/* Why a plan does not fit. */
#include "base/shape.h"
#include "runtime/captions.h"
#include "runtime/context.h"

static phrase name_of(const yk_context *yk, int id) {
    const node *n = &yk->executor.program.nodes.items[id];
    for (int i = 0; n->op->kind == OP_STORED && i < yk->parameters.all.count; i++) {
        const parameter *p = parameter_at(&yk->parameters, i);
        const stored *s = yk->executor.stored.items[n->attributes.leaf.index].stored;
        if (s == &p->value) {
            return phrase_format("\"%.100s\"", p->info.name);
        }
        if (s == p->value.copy) {
            return phrase_format("the 16-bit copy of \"%.100s\"", p->info.name);
        }
        for (const optimizer_state *c = p->optimizer_states; c; c = c->next) {
            if (s == &c->values[0] || s == &c->values[1]) {
                return phrase_format("the optimizer's state for \"%.100s\"", p->info.name);
            }
        }
    }
    const char *scope = caption_scope(yk, id, -1);
    return phrase_format("%s%s%s%.80s%s", caption_op(yk, id, -1).text,
                         n->backward ? " for backward" : "", *scope ? " in \"" : "", scope,
                         *scope ? "\"" : "");
}

static void advise(const yk_context *yk, int device, text *advice) {
    if (fitting_describe_failure(yk, advice)) {
        return;
    }
    text_add(advice, "Micro-batches (--accumulate), recomputing (--recompute), 16 bits "
                     "(--precision) and a pipeline (--placement) save memory too");
    uint64_t taken = yk->machine.devices[device].taken_bytes;
    if (taken > 0) {
        text_add(
            advice,
            ". Yoke chooses a placement as if the device were free, but other programs have "
            "lowered its budget by %s; set the budget (--max-memory) to have it choose by that",
            phrase_bytes(taken).text);
    }
}

void memory_report_explain(yk_context *yk, const plan *p, yk_failure *failure) {
    int device = manager_lacking_device(yk->manager);
    if (!failure || device < 0) {
        return;
    }
    text largest = {0};
    for (int i = 0; i < PLAN_LARGEST && p->devices[device].largest[i].bytes > 0; i++) {
        const holding *h = &p->devices[device].largest[i];
        text_add(&largest, "%s%s of %s %s", i ? ", " : "", phrase_bytes(h->bytes).text,
                 name_of(yk, h->node).text,
                 shape_phrase(node_shape(&yk->executor.program.nodes.items[h->node])).text);
    }
    text advice = {0};
    advise(yk, device, &advice);
    failure_set(failure, failure->status, "%s. %s. The largest tensors at the peak are %s",
                failure->message, text_string(&advice), text_string(&largest));
    text_free(&advice);
    text_free(&largest);
}
