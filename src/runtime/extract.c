/* The walk stops at what earlier reads kept, so it costs what is new. Nodes and leaves are numbered
 * afresh, so that equal work gives equal programs wherever it stands in a step. */
#include "runtime/context.h"

#include <stdlib.h>
#include <string.h>

static bool reach(yk_context *yk, int id) {
    record *r = graph_record(&yk->graph, id);
    bool known = r->visit == yk->executor.visit;
    r->visit = yk->executor.visit;
    return known || LIST_TRY_ADD(yk->executor.ids, id);
}

static int compare_ids(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

/* A step's end needs most of the graph, and going through that is quicker than sorting. */
static void sort_ids(yk_context *yk) {
    executor *e = &yk->executor;
    if (e->ids.count < yk->graph.count / 4) {
        qsort(e->ids.items, (size_t)e->ids.count, sizeof(int), compare_ids);
        return;
    }
    for (int id = 0, found = 0; found < e->ids.count; id++) {
        if (graph_record(&yk->graph, id)->visit == e->visit) {
            e->ids.items[found++] = id;
        }
    }
}

static bool collect(yk_context *yk, const demand *d) {
    executor *e = &yk->executor;
    bool ok = true;
    for (int i = 0; i < d->fetch_count; i++) {
        ok &= reach(yk, d->fetches[i].node);
    }
    for (int i = 0; i < d->update_count; i++) {
        ok &= reach(yk, d->updates[i]);
    }
    for (int next = 0; ok && next < e->ids.count; next++) {
        const record *r = graph_record(&yk->graph, e->ids.items[next]);
        for (int i = 0; !r->retained && i < r->node.input_count; i++) {
            ok &= reach(yk, r->node.inputs[i]);
        }
    }
    if (ok) {
        sort_ids(yk);
    }
    return ok;
}

static bool number_stored(executor *e, node *n, stored *s) {
    n->op = n->op->kind == OP_STORED ? n->op : &op_stored;
    n->input_count = 0;
    memset(n->inputs, 0, sizeof n->inputs);
    n->attributes = attributes_of_leaf(e->stored.count);
    return LIST_TRY_ADD(e->stored, (stored_link){s}) && LIST_TRY_ADD(e->program.layouts, s->layout);
}

static bool number_leaf(yk_context *yk, const record *r, node *n) {
    executor *e = &yk->executor;
    int which = n->attributes.leaf.index;
    if (r->retained) {
        return number_stored(e, n, yk->retained.items[r->retained - 1].stored);
    }
    switch (n->op->kind) {
    case OP_STORED:
        return number_stored(e, n, yk->leaves.items[which].stored);
    case OP_INPUT:
        n->attributes.leaf.index = e->inputs.count;
        return LIST_TRY_ADD(e->inputs, yk->graph.inputs.items[which].data);
    case OP_SCALAR:
        n->attributes.leaf.index = e->scalars.count;
        return LIST_TRY_ADD(e->scalars, yk->graph.scalars.items[which]);
    default:
        return true;
    }
}

static bool add_node(yk_context *yk, int index) {
    program *p = &yk->executor.program;
    record *r = graph_record(&yk->graph, yk->executor.ids.items[index]);
    r->renumbered = index;
    node n = r->node;
    for (int i = 0; i < n.input_count; i++) {
        n.inputs[i] = graph_record(&yk->graph, n.inputs[i])->renumbered;
    }
    bool wanted = p->mode == PROGRAM_READ && r->has_handle;
    return number_leaf(yk, r, &n) && LIST_TRY_ADD(p->nodes, n) &&
           (!wanted || LIST_TRY_ADD(p->wanted, index));
}

/* The choices are made for the whole step, so they do not depend on what reads have kept. */
static bool choose_precisions(yk_context *yk) {
    executor *e = &yk->executor;
    if (e->chosen_step != yk->graph.step || e->chosen_precision != yk->graph.precision) {
        e->chosen_precision = yk->graph.precision;
        e->chosen_step = yk->graph.step;
        e->step_choices.count = 0;
    }
    bool ok = precision_choose(&yk->graph, &e->step_choices);
    e->choices.count = 0;
    for (int i = 0; ok && i < e->ids.count; i++) {
        ok = LIST_TRY_ADD(e->choices, e->step_choices.items[e->ids.items[i]]);
    }
    return ok;
}

int extract_find_stored(const yk_context *yk, const stored *s) {
    bool recorded = s->step == yk->graph.step && s->node != NO_NODE;
    const record *r = recorded ? graph_record(&yk->graph, s->node) : NULL;
    return r && r->visit == yk->executor.visit ? r->renumbered : -1;
}

bool extract_renumber(yk_context *yk, const int *places, const int *sources) {
    executor *e = &yk->executor;
    int earlier = e->ids.count;
    /* Several nodes can share a record, so all new numbers are found before any is stored. */
    for (int i = 0; i < earlier; i++) {
        int old = graph_record(&yk->graph, e->ids.items[i])->renumbered;
        if (!LIST_TRY_ADD(e->ids, old < 0 ? -1 : places[old])) {
            return false;
        }
    }
    for (int i = 0; i < earlier; i++) {
        graph_record(&yk->graph, e->ids.items[i])->renumbered = e->ids.items[earlier + i];
    }
    e->ids.count = earlier;
    for (int i = 0; i < e->program.nodes.count; i++) {
        int id = e->ids.items[sources[i]];
        if (!LIST_TRY_ADD(e->ids, id)) {
            return false;
        }
    }
    e->ids.count -= earlier;
    memmove(e->ids.items, e->ids.items + earlier, (size_t)e->ids.count * sizeof(int));
    return true;
}

/* The two programs trade their lists, so that both keep their memory for the next step. */
static bool apply_precision(yk_context *yk) {
    executor *e = &yk->executor;
    if (!choose_precisions(yk) || !precision_rewrite(&e->program, e->choices.items, &e->rounded)) {
        return false;
    }
    program extracted = e->program;
    e->program = e->rounded.program;
    e->rounded.program = extracted;
    return extract_renumber(yk, e->rounded.places.items, e->rounded.sources.items);
}

/* Appends the rows that a program with a verdict word takes; see plan/lower/scalars.c. */
static bool add_alternatives(yk_context *yk) {
    executor *e = &yk->executor;
    int count = e->scalars.count;
    for (int i = count; i < PLAN_SCALAR_ROWS * count; i++) {
        if (!LIST_TRY_ADD(e->scalars, 0)) {
            return false;
        }
    }
    for (int i = 0; i < yk->graph.alternatives.count; i++) {
        const scalar_alternative *other = &yk->graph.alternatives.items[i];
        const record *r = graph_record(&yk->graph, other->node);
        if (r->visit == e->visit) {
            int index = e->program.nodes.items[r->renumbered].attributes.leaf.index;
            e->scalars.items[count + index] = other->word;
            e->scalars.items[2 * count + index] = other->verdict_bits;
        }
    }
    return true;
}

static bool has_narrow_values(const yk_context *yk) {
    bool any = yk->graph.precision != YK_F32;
    for (int i = 0; !any && i < yk->executor.stored.count; i++) {
        any = yk->executor.stored.items[i].stored->narrowed;
    }
    return any;
}

bool extract_program(yk_context *yk, const demand *d) {
    executor *e = &yk->executor;
    program *p = &e->program;
    e->visit++;
    e->ids.count = e->stored.count = e->inputs.count = e->scalars.count = e->destinations.count = 0;
    p->nodes.count = p->layouts.count = p->fetches.count = p->wanted.count = 0;
    p->mode = d->mode;
    p->micro_batches = 1;
    bool ok = collect(yk, d);
    for (int i = 0; ok && i < e->ids.count; i++) {
        ok = add_node(yk, i);
    }
    for (int i = 0; ok && i < d->fetch_count; i++) {
        ok = LIST_TRY_ADD(p->fetches, graph_record(&yk->graph, d->fetches[i].node)->renumbered) &&
             LIST_TRY_ADD(e->destinations, d->fetches[i].data);
    }
    p->scalar_count = e->scalars.count;
    ok = ok && (extract_find_stored(yk, &yk->verdict.word) < 0 || add_alternatives(yk));
    return ok && (!has_narrow_values(yk) || apply_precision(yk));
}
