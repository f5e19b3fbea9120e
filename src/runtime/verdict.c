#include "runtime/verdict.h"

#include "ops/build.h"
#include "runtime/context.h"

#include <stdlib.h>

#define WORD_BITS 24 /* that a float holds exactly */

static const op op_gate = {"skipping", OP_ELEMENTWISE, "$0 != 0.0f ? $1 : $2"};
static const op op_either = {"verdict", OP_ELEMENTWISE, "$0 != 0.0f || $1 != 0.0f ? 1.0f : 0.0f"};
static const op op_add_bit = {"verdict", OP_ELEMENTWISE, "$0 + $1 * $2"};

uint32_t verdict_bit_of_optimizer(int index) {
    return index + 1 < WORD_BITS ? VERDICT_REFUSED << (index + 1) : 0;
}

int verdict_gate(graph *g, int condition, int old, int next) {
    const node *n = graph_node(g, old);
    return graph_add(g, (node_spec){&op_gate, n->type, node_shape(n), {condition, old, next}});
}

static int widen_check(yk_context *yk, overflow_check *check, int id) {
    check->node = FORMULA(&yk->graph, &op_either, check->node, id);
    for (fetch *f = yk->fetches.items; f < yk->fetches.items + yk->fetches.count; f++) {
        f->node = f->data == &check->tally->overflowed ? check->node : f->node;
    }
    return check->node;
}

int verdict_note_overflow(yk_context *yk, int id, update_tally *tally) {
    verdict_state *v = &yk->verdict;
    for (int i = 0; i < v->overflows.count; i++) {
        if (v->overflows.items[i].tally == tally) {
            return widen_check(yk, &v->overflows.items[i], id);
        }
    }
    step_fetch(yk, id, &tally->overflowed);
    return LIST_TRY_ADD(v->overflows, (overflow_check){id, tally}) ? id
                                                                   : graph_fail_memory(&yk->graph);
}

/* 1 if this step or the one before it is refused, else 0. */
static int record_refusal(yk_context *yk) {
    graph *g = &yk->graph;
    const computed_indices *checked = &yk->verdict.indices;
    int refused = graph_scalar_unless(g, 0, pending_doubts(yk) & VERDICT_REFUSED, 1);
    for (int i = 0; i < checked->count; i++) {
        refused = FORMULA(g, &op_either, refused, indices_count_faults(g, &checked->items[i]));
    }
    return refused;
}

/* The condition that was last joined with the refusal, and the result. */
typedef struct joined_gate {
    int overflowed;
    int either;
} joined_gate;

/* A value that is gated on an overflow already gets one gate for both, so that its kernel has no
 * further operand. */
static int gate_update(graph *g, int id, int refused, joined_gate *latest) {
    const node *update = graph_node(g, id);
    node_spec spec = {&op_update, update->type, node_shape(update)};
    for (int i = 0; i < update->input_count; i += 2) {
        int old = spec.inputs[i] = update->inputs[i];
        const node *next = graph_node(g, update->inputs[i + 1]);
        if (next->op != &op_gate) {
            spec.inputs[i + 1] = verdict_gate(g, refused, old, update->inputs[i + 1]);
            continue;
        }
        if (latest->overflowed != next->inputs[0]) {
            *latest =
                (joined_gate){next->inputs[0], FORMULA(g, &op_either, refused, next->inputs[0])};
        }
        spec.inputs[i + 1] = verdict_gate(g, latest->either, old, next->inputs[2]);
    }
    return graph_add(g, spec);
}

/* The word has no owner: every device computes its own, so that nothing is published. */
static int record_word(yk_context *yk, int refused) {
    graph *g = &yk->graph;
    verdict_state *v = &yk->verdict;
    if (v->word.layout.blocks.count == 0) {
        v->word.type = YK_F32;
        if (!layout_replicated(&v->word.layout, &yk->machine, v->word.shape, YK_F32)) {
            stored_free(yk->manager, &v->word);
            v->word = (stored){0};
            return graph_fail_memory(g);
        }
        stored_hash_layout(&v->word);
    }
    int value = refused != NO_NODE ? refused : graph_scalar(g, 0);
    for (int i = 0; i < v->overflows.count; i++) {
        const overflow_check *check = &v->overflows.items[i];
        value =
            FORMULA(g, &op_add_bit, value, check->node, graph_scalar(g, check->tally->verdict_bit));
    }
    int leaf = step_leaf(yk, &v->word);
    if (leaf != NO_NODE) {
        graph_record(g, leaf)->node.op = &op_verdict;
    }
    return graph_add(g, (node_spec){&op_update, YK_F32, v->word.shape, {leaf, value}});
}

/* The verdict comes before the caller's fetches, which a refused step does not write. */
static bool list_fetches(verdict_state *v, const demand *d, int refused) {
    v->fetches.count = 0;
    bool ok = refused == NO_NODE || LIST_TRY_ADD(v->fetches, (fetch){refused, &v->refused});
    for (int i = 0; ok && i < v->indices.count; i++) {
        const computed_index *checked = &v->indices.items[i];
        ok = LIST_TRY_ADD(v->fetches, (fetch){checked->check.node, checked->values});
    }
    for (int i = 0; ok && i < d->fetch_count; i++) {
        ok = LIST_TRY_ADD(v->fetches, d->fetches[i]);
    }
    return ok;
}

static bool list_updates(yk_context *yk, const demand *d, int refused) {
    node_list *updates = &yk->verdict.updates;
    updates->count = 0;
    joined_gate latest = {NO_NODE};
    bool ok = true;
    for (int i = 0; ok && i < d->update_count; i++) {
        int id = d->updates[i];
        ok = LIST_TRY_ADD(*updates,
                          refused == NO_NODE ? id : gate_update(&yk->graph, id, refused, &latest));
    }
    return ok && LIST_TRY_ADD(*updates, record_word(yk, refused));
}

demand verdict_add(yk_context *yk, const demand *d) {
    verdict_state *v = &yk->verdict;
    indices_list_computed(yk, &v->indices);
    /* A step that only gathers gradients checks nothing, but its loss scale depends on the word. */
    bool scales = yk->training.scaling.scale != 0 && training_step_trains(yk);
    v->writes_word = scales || verdict_can_refuse(v);
    if (!v->writes_word || graph_failed(&yk->graph)) {
        return *d;
    }
    int refused = verdict_can_refuse(v) ? record_refusal(yk) : NO_NODE;
    if (!list_fetches(v, d, refused) || !list_updates(yk, d, refused)) {
        graph_fail_memory(&yk->graph);
    }
    return (demand){d->mode,
                    v->fetches.items,
                    v->fetches.count,
                    v->updates.items,
                    v->updates.count,
                    v->fetches.count - d->fetch_count,
                    refused != NO_NODE ? &v->refused : NULL};
}

bool verdict_can_refuse(const verdict_state *v) {
    return v->indices.count > 0;
}

bool verdict_fits_word(const verdict_state *v) {
    bool fits = true;
    for (int i = 0; i < v->overflows.count; i++) {
        fits &= v->overflows.items[i].tally->verdict_bit != 0;
    }
    return fits;
}

void verdict_close_step(verdict_state *v) {
    v->overflows.count = 0;
    v->writes_word = false;
    indices_forget(&v->indices);
}

void verdict_free(verdict_state *v) {
    verdict_close_step(v);
    stored_free(NULL, &v->word);
    free(v->overflows.items);
    free(v->indices.items);
    free(v->fetches.items);
    free(v->updates.items);
}
