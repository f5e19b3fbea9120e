/* Rewrites the program so that some values are computed again instead of being kept: transient
 * logits for each pass over their classes, and the inside of a marked region for backward. */
#include "plan/rewrite/passes.h"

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

typedef struct repeater {
    const program *source;
    const note *known; /* of its nodes */
    arena *memory;
    history *old;
    program *result;
    LIST(note) notes;
    LIST(version) pending;
} repeater;

/* What forward work outside a region or a stage uses stays, and so do statistics, since both
 * would cost an exchange. */
static bool is_dropped(const repeater *r, int id) {
    const node *n = program_node(r->source, id);
    return n->region && !n->backward && n->input_count > 0 && n->batch_axis >= 0 &&
           !r->old[id].escapes && r->source->mode != PROGRAM_READ;
}

static int pass_of(const repeater *r, version v) {
    return v.pass < 0 ? r->known[v.id].pass : v.pass;
}

static version input_version(const repeater *r, version user, int i) {
    int input = program_node(r->source, user.id)->inputs[i];
    const note *known = &r->known[input];
    if (classes_walks_with(r->source, r->known, user.id, i) && known->pass != pass_of(r, user)) {
        return (version){input, pass_of(r, user), user.backward};
    }
    bool dropped = user.backward && known->class_loop < 0 && is_dropped(r, input);
    return (version){input, dropped ? FOR_BACKWARD : ORIGINAL, user.backward};
}

/* Its number in the new program, or -1. */
static int find_version(const repeater *r, version v) {
    const history *h = &r->old[v.id];
    for (int i = 0; i < h->repeats.count; i++) {
        if (h->repeats.items[i].pass == v.pass) {
            return h->repeats.items[i].node;
        }
    }
    return -1;
}

/* Adds the last pending version, or else makes the first input that it lacks pending. */
static void advance(repeater *r) {
    version v = r->pending.items[r->pending.count - 1];
    node n = *program_node(r->source, v.id);
    for (int i = 0; i < n.input_count; i++) {
        version input = input_version(r, v, i);
        n.inputs[i] = find_version(r, input);
        if (n.inputs[i] < 0) {
            LIST_ADD(r->memory, r->pending, input);
            return;
        }
    }
    n.backward = v.backward;
    note added = r->known[v.id];
    added.pass = pass_of(r, v);
    LIST_ADD(r->memory, r->old[v.id].repeats, (repeat){v.pass, r->notes.count});
    LIST_ADD(r->memory, r->result->nodes, n);
    LIST_ADD(r->memory, r->notes, added);
    r->pending.count--;
}

/* Without recursion, since a region may be a loop of any length. */
static int add_with_inputs(repeater *r, version v) {
    LIST_ADD(r->memory, r->pending, v);
    while (r->pending.count > 0) {
        advance(r);
    }
    return r->notes.count - 1;
}

/* A node that only repeats use would otherwise be computed, and hinder fusing. Gives each node's
 * new number, or NONE. */
static int *drop_unused(repeater *r) {
    program *result = r->result;
    bool *used = ARENA_NEW(r->memory, bool, result->nodes.count);
    for (int i = 0; i < r->source->fetches.count; i++) {
        used[r->old[r->source->fetches.items[i]].node] = true;
    }
    for (int id = result->nodes.count - 1; id >= 0; id--) {
        const node *n = &result->nodes.items[id];
        /* Every stored leaf has slots, even a weight of which only the copy is read. */
        used[id] |= n->op->kind == OP_UPDATE || n->op->kind == OP_STORED;
        for (int i = 0; used[id] && i < n->input_count; i++) {
            used[n->inputs[i]] = true;
        }
    }
    int *numbers = program_new_marks(result, r->memory);
    int count = 0;
    for (int id = 0; id < result->nodes.count; id++) {
        node n = result->nodes.items[id];
        for (int i = 0; i < n.input_count; i++) {
            n.inputs[i] = numbers[n.inputs[i]];
        }
        if (used[id]) {
            r->notes.items[count] = r->notes.items[id];
            result->nodes.items[count] = n;
            numbers[id] = count++;
        }
    }
    result->nodes.count = count;
    return numbers;
}

note *repeat_nodes(const program *source, const note *notes, arena *memory, program *result) {
    repeater r = {
        source,
        notes,
        memory,
        ARENA_NEW(memory, history, source->nodes.count),
        result,
        .notes = {ARENA_NEW(memory, note, source->nodes.count), .capacity = source->nodes.count}};
    *result =
        (program){source->mode, .layouts = source->layouts, .scalar_count = source->scalar_count,
                  .micro_batches = source->micro_batches};
    for (int id = 0; id < source->nodes.count; id++) {
        const node *n = program_node(source, id);
        for (int i = 0; !n->backward && i < n->input_count; i++) {
            const node *input = program_node(source, n->inputs[i]);
            r.old[n->inputs[i]].escapes |= input->region != n->region || input->stage != n->stage;
        }
    }
    for (int id = 0; id < source->nodes.count; id++) {
        r.old[id].node =
            add_with_inputs(&r, (version){id, ORIGINAL, program_node(source, id)->backward});
    }
    int *numbers = drop_unused(&r);
    for (int i = 0; i < source->fetches.count; i++) {
        LIST_ADD(memory, result->fetches, numbers[r.old[source->fetches.items[i]].node]);
    }
    for (int i = 0; i < source->wanted.count; i++) {
        int id = source->wanted.items[i];
        if (numbers[r.old[id].node] != NONE && notes[id].class_axis < 0) {
            LIST_ADD(memory, result->wanted, numbers[r.old[id].node]);
        }
    }
    return r.notes.items;
}
