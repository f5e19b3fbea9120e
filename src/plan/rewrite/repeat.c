/* Rewrites the program so that some values are computed again instead of being kept: transient
 * logits for each pass over their classes, and the inside of a marked region for backward. */
#include "plan/planner.h"

enum { FOR_BACKWARD = -1, ORIGINAL = -2 }; /* in place of a pass */

typedef struct repeat {
    int pass;
    int node;
} repeat;

typedef struct history {
    int node; /* its number in the new program */
    bool escapes;
    LIST(repeat) repeats; /* the original among them */
} history;

/* A node of the old program, as some user needs it. */
typedef struct version {
    int id;
    int pass; /* or ORIGINAL or FOR_BACKWARD */
    bool backward;
} version;

typedef struct rewriter {
    planner *planner;
    history *old;
    program *result;
    LIST(note) notes;
    LIST(version) pending;
} rewriter;

/* What forward work outside a region or a stage uses stays, and so do statistics, since both
 * would cost an exchange. */
static bool is_dropped(const rewriter *r, int id) {
    const node *n = planner_node(r->planner, id);
    return n->region && !n->backward && n->input_count > 0 && n->batch_axis >= 0 &&
           !r->old[id].escapes && r->planner->program->mode != PROGRAM_READ;
}

static int pass_of(const rewriter *r, version v) {
    return v.pass < 0 ? r->planner->notes[v.id].pass : v.pass;
}

static version input_version(const rewriter *r, version user, int i) {
    const planner *p = r->planner;
    int input = planner_node(p, user.id)->inputs[i];
    const note *known = &p->notes[input];
    if (classes_walks_with(p, user.id, i) && known->pass != pass_of(r, user)) {
        return (version){input, pass_of(r, user), user.backward};
    }
    bool dropped = user.backward && known->class_loop < 0 && is_dropped(r, input);
    return (version){input, dropped ? FOR_BACKWARD : ORIGINAL, user.backward};
}

/* Its number in the new program, or -1. */
static int find_version(const rewriter *r, version v) {
    const history *h = &r->old[v.id];
    for (int i = 0; i < h->repeats.count; i++) {
        if (h->repeats.items[i].pass == v.pass) {
            return h->repeats.items[i].node;
        }
    }
    return -1;
}

/* Adds the last pending version, or else makes the first input that it lacks pending. */
static void advance(rewriter *r) {
    planner *p = r->planner;
    version v = r->pending.items[r->pending.count - 1];
    node n = *planner_node(p, v.id);
    for (int i = 0; i < n.input_count; i++) {
        version input = input_version(r, v, i);
        n.inputs[i] = find_version(r, input);
        if (n.inputs[i] < 0) {
            LIST_ADD(&p->scratch, r->pending, input);
            return;
        }
    }
    n.backward = v.backward;
    note added = p->notes[v.id];
    added.pass = pass_of(r, v);
    LIST_ADD(&p->scratch, r->old[v.id].repeats, (repeat){v.pass, r->notes.count});
    LIST_ADD(&p->scratch, r->result->nodes, n);
    LIST_ADD(&p->scratch, r->notes, added);
    r->pending.count--;
}

/* Without recursion, since a region may be a loop of any length. */
static int add_with_inputs(rewriter *r, version v) {
    LIST_ADD(&r->planner->scratch, r->pending, v);
    while (r->pending.count > 0) {
        advance(r);
    }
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
        /* Every stored leaf has slots, even a weight of which only the copy is read. */
        numbers[id] |= n->op->kind == OP_UPDATE || n->op->kind == OP_STORED;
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
            const node *input = planner_node(p, n->inputs[i]);
            r.old[n->inputs[i]].escapes |= input->region != n->region || input->stage != n->stage;
        }
    }
    for (int id = 0; id < source->nodes.count; id++) {
        r.old[id].node =
            add_with_inputs(&r, (version){id, ORIGINAL, planner_node(p, id)->backward});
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
