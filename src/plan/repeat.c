/* Rewrites the program so that some values are computed again instead of being kept: transient
 * logits for each pass over their classes, and the inside of a marked region for backward. */
#include "plan/planner.h"

#define FOR_BACKWARD (-1) /* in place of a pass */

typedef struct repeat {
    int pass;
    int node;
} repeat;

typedef struct history {
    int node; /* its number in the new program */
    bool escapes;
    LIST(repeat) repeats;
} history;

typedef struct rewriter {
    planner *planner;
    history *old;
    program *result;
    LIST(note) notes;
} rewriter;

/* What forward work outside a region uses stays, and so do statistics, which cost an exchange. */
static bool is_dropped(const rewriter *r, int id) {
    const node *n = planner_node(r->planner, id);
    return n->region && !n->backward && n->input_count > 0 && n->batch_axis >= 0 &&
           !r->old[id].escapes && r->planner->program->mode != PROGRAM_READ;
}

static int add_node(rewriter *r, int id, int pass, bool backward);

static int repeat_of(rewriter *r, int id, int pass, bool backward) {
    history *h = &r->old[id];
    for (int i = 0; i < h->repeats.count; i++) {
        if (h->repeats.items[i].pass == pass) {
            return h->repeats.items[i].node;
        }
    }
    int own_pass = pass == FOR_BACKWARD ? r->planner->notes[id].pass : pass;
    int added = add_node(r, id, own_pass, backward);
    LIST_ADD(&r->planner->scratch, h->repeats, (repeat){pass, added});
    return added;
}

static int add_node(rewriter *r, int id, int pass, bool backward) {
    planner *p = r->planner;
    node n = *planner_node(p, id);
    for (int i = 0; i < n.input_count; i++) {
        int input = n.inputs[i];
        const note *known = &p->notes[input];
        n.inputs[i] = r->old[input].node;
        if (classes_walks_with(p, id, i) && known->pass != pass) {
            n.inputs[i] = repeat_of(r, input, pass, backward);
        } else if (backward && known->class_loop < 0 && is_dropped(r, input)) {
            n.inputs[i] = repeat_of(r, input, FOR_BACKWARD, true);
        }
    }
    n.backward = backward;
    note added = p->notes[id];
    added.pass = pass;

    LIST_ADD(&p->scratch, r->result->nodes, n);
    LIST_ADD(&p->scratch, r->notes, added);
    return r->notes.count - 1;
}

/* A node that only repeats use would otherwise be computed, and hinder fusing. Gives each node's
 * new number plus one, or 0. */
static int *drop_unused(rewriter *r) {
    program *result = r->result;
    int *numbers = ARENA_NEW(&r->planner->scratch, int, result->nodes.count);
    for (int i = 0; i < r->planner->program->fetches.count; i++) {
        numbers[r->old[r->planner->program->fetches.items[i]].node] = 1;
    }
    for (int id = result->nodes.count - 1; id >= 0; id--) {
        const node *n = &result->nodes.items[id];
        numbers[id] |= n->op->kind == OP_UPDATE;
        for (int i = 0; numbers[id] && i < n->input_count; i++) {
            numbers[n->inputs[i]] = 1;
        }
    }
    int count = 0;
    for (int id = 0; id < result->nodes.count; id++) {
        node n = result->nodes.items[id];
        for (int i = 0; i < n.input_count; i++) {
            n.inputs[i] = numbers[n.inputs[i]] - 1;
        }
        if (numbers[id]) {
            r->notes.items[count] = r->notes.items[id];
            result->nodes.items[count] = n;
            numbers[id] = ++count;
        }
    }
    result->nodes.count = count;
    return numbers;
}

void repeat_nodes(planner *p) {
    const program *source = p->program;
    arena *a = &p->scratch;
    rewriter r = {p, ARENA_NEW(a, history, source->nodes.count), ARENA_NEW(a, program, 1)};
    *r.result =
        (program){source->mode, .layouts = source->layouts, .scalar_count = source->scalar_count,
                  .micro_batches = source->micro_batches};
    for (int id = 0; id < source->nodes.count; id++) {
        const node *n = planner_node(p, id);
        for (int i = 0; !n->backward && i < n->input_count; i++) {
            r.old[n->inputs[i]].escapes |= planner_node(p, n->inputs[i])->region != n->region;
        }
    }
    for (int id = 0; id < source->nodes.count; id++) {
        r.old[id].node = add_node(&r, id, p->notes[id].pass, planner_node(p, id)->backward);
    }
    int *numbers = drop_unused(&r);
    for (int i = 0; i < source->fetches.count; i++) {
        LIST_ADD(a, r.result->fetches, numbers[r.old[source->fetches.items[i]].node] - 1);
    }
    for (int i = 0; i < source->wanted.count; i++) {
        int id = source->wanted.items[i];
        if (numbers[r.old[id].node] && p->notes[id].class_axis < 0) {
            LIST_ADD(a, r.result->wanted, numbers[r.old[id].node] - 1);
        }
    }
    p->program = r.result;
    p->notes = r.notes.items;
}
