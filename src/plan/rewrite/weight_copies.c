#include "plan/rewrite/weight_copies.h"

#include "base/shape.h"
#include "ops/build.h"

#include <stdlib.h>

/* The stored f32 leaf that a node rounds to `type`, or NULL. */
static const node *rounded_leaf(const program *p, const node *n, yk_dtype type) {
    if (n->op != &op_to_float || n->type != type) {
        return NULL;
    }
    const node *input = &p->nodes.items[n->inputs[0]];
    return input->op->kind == OP_STORED && input->type == YK_F32 ? input : NULL;
}

void weight_copies_find_casts(const program *p, yk_dtype type, int *casts) {
    for (int i = 0; i < p->layouts.count; i++) {
        casts[i] = -1;
    }
    for (const node *n = p->nodes.items; n < p->nodes.items + p->nodes.count; n++) {
        for (int i = 0; n->op->factors >> i; i++) {
            if (i >= n->input_count || !(n->op->factors >> i & 1)) {
                continue;
            }
            int id = n->inputs[i];
            while (node_is_view(&p->nodes.items[id])) {
                id = p->nodes.items[id].inputs[0];
            }
            const node *leaf = rounded_leaf(p, &p->nodes.items[id], type);
            if (leaf) {
                casts[leaf->attributes.leaf.index] = id;
            }
        }
    }
}

/* Going backwards, a node stays unexposed while all its users work element by element towards
 * updates. Such work runs on the owners of those updates, and needs no replica. */
static bool *find_exposed(const program *p, yk_dtype type, arena *memory) {
    bool *exposed = ARENA_NEW(memory, bool, p->nodes.count);
    for (int i = 0; i < p->fetches.count; i++) {
        exposed[p->fetches.items[i]] = true;
    }
    for (int id = p->nodes.count - 1; id >= 0; id--) {
        const node *n = &p->nodes.items[id];
        bool for_update = n->op->kind == OP_UPDATE ||
                          (n->op->kind == OP_ELEMENTWISE && n->batch_axis < 0 && !exposed[id]);
        for (int i = 0; !rounded_leaf(p, n, type) && i < n->input_count; i++) {
            const node *input = &p->nodes.items[n->inputs[i]];
            exposed[n->inputs[i]] |= !for_update || !shape_equal(node_shape(input), node_shape(n));
        }
    }
    return exposed;
}

weight_use *weight_copies_find_uses(const program *p, yk_dtype type, arena *memory) {
    weight_use *uses = ARENA_NEW(memory, weight_use, p->layouts.count);
    const bool *exposed = find_exposed(p, type, memory);
    for (int id = 0; id < p->nodes.count; id++) {
        const node *n = &p->nodes.items[id];
        const node *leaf = rounded_leaf(p, n, type);
        if (leaf) {
            uses[leaf->attributes.leaf.index].rounded = true;
        } else if (n->op->kind == OP_UPDATE) {
            uses[p->nodes.items[n->inputs[0]].attributes.leaf.index].updated = true;
        } else if (n->op->kind == OP_STORED) {
            uses[n->attributes.leaf.index].exposed = exposed[id];
        }
    }
    /* Only a product gives a weight a copy, so any other cast may have to read the weight. */
    int *casts = ARENA_NEW(memory, int, p->layouts.count);
    weight_copies_find_casts(p, type, casts);
    for (int i = 0; i < p->layouts.count; i++) {
        uses[i].exposed |= uses[i].rounded && casts[i] < 0;
    }
    return uses;
}

static bool add_leaf(program *p, node leaf, yk_dtype type, const layout *l) {
    leaf.type = type;
    leaf.attributes.leaf.index = p->layouts.count;
    return LIST_TRY_ADD(p->nodes, leaf) && LIST_TRY_ADD(p->layouts, *l);
}

typedef struct rewriter {
    const program *source;
    yk_dtype type;
    const weight_copy *copies;
    copied_program *result;
} rewriter;

/* The new node of the copy of a source's stored leaf, or -1 if it has none. */
static int copy_of(const rewriter *r, int leaf) {
    bool exists = r->copies[r->source->nodes.items[leaf].attributes.leaf.index].layout;
    return exists ? r->result->places.items[leaf] + 1 : -1;
}

static bool rewrite_leaf(const rewriter *r, int id) {
    const node *n = &r->source->nodes.items[id];
    const weight_copy *copy = &r->copies[n->attributes.leaf.index];
    copied_program *result = r->result;
    if (!add_leaf(&result->program, *n, n->type,
                  &r->source->layouts.items[n->attributes.leaf.index]) ||
        !LIST_TRY_ADD(result->sources, id)) {
        return false;
    }
    node rounded = *n;
    rounded.attributes.leaf.is_stale_copy = copy->stale;
    return !copy->layout || (add_leaf(&result->program, rounded, r->type, copy->layout) &&
                             LIST_TRY_ADD(result->sources, id));
}

/* The new node of the copy that an update writes beside its weight, or -1. */
static int written_copy(const rewriter *r, const node *update) {
    int weight = update->inputs[0];
    int index = r->source->nodes.items[weight].attributes.leaf.index;
    return r->source->layouts.items[index].owners_only ? -1 : copy_of(r, weight);
}

static bool rewrite_node(const rewriter *r, int id) {
    copied_program *result = r->result;
    node n = r->source->nodes.items[id];
    int replacement = rounded_leaf(r->source, &n, r->type) ? copy_of(r, n.inputs[0]) : -1;
    if (replacement >= 0) {
        return LIST_TRY_ADD(result->places, replacement);
    }
    if (!LIST_TRY_ADD(result->places, result->program.nodes.count)) {
        return false;
    }
    if (n.op->kind == OP_STORED) {
        return rewrite_leaf(r, id);
    }
    int written = n.op->kind == OP_UPDATE ? written_copy(r, &n) : -1;
    for (int i = 0; i < n.input_count; i++) {
        n.inputs[i] = result->places.items[n.inputs[i]];
    }
    if (written >= 0) {
        n.inputs[n.input_count++] = written;
    }
    return LIST_TRY_ADD(result->program.nodes, n) && LIST_TRY_ADD(result->sources, id);
}

bool weight_copies_rewrite(const program *source, yk_dtype type, const weight_copy *copies,
                           copied_program *result) {
    program *p = &result->program;
    p->mode = source->mode;
    p->scalar_count = source->scalar_count;
    p->micro_batches = source->micro_batches;
    p->nodes.count = p->layouts.count = p->fetches.count = p->wanted.count = 0;
    result->sources.count = result->places.count = 0;
    const rewriter r = {source, type, copies, result};
    bool ok = true;
    for (int id = 0; ok && id < source->nodes.count; id++) {
        ok = rewrite_node(&r, id);
    }
    for (int i = 0; ok && i < source->fetches.count; i++) {
        ok = LIST_TRY_ADD(p->fetches, result->places.items[source->fetches.items[i]]);
    }
    for (int i = 0; ok && i < source->wanted.count; i++) {
        ok = LIST_TRY_ADD(p->wanted, result->places.items[source->wanted.items[i]]);
    }
    return ok;
}

void copied_program_free(copied_program *p) {
    free(p->program.nodes.items);
    free(p->program.layouts.items);
    free(p->program.fetches.items);
    free(p->program.wanted.items);
    free(p->sources.items);
    free(p->places.items);
}

bool weight_copies_add_refresh(program *refresh, const program *source, int weight, yk_dtype type,
                               const layout *copy) {
    node leaf = source->nodes.items[weight];
    leaf.region = 0;
    node update = leaf;
    update.op = &op_update;
    update.type = type;
    update.attributes = (node_attributes){0};
    update.input_count = 2;
    update.inputs[0] = refresh->nodes.count + 1;
    update.inputs[1] = refresh->nodes.count;
    return add_leaf(refresh, leaf, leaf.type, &source->layouts.items[leaf.attributes.leaf.index]) &&
           add_leaf(refresh, leaf, type, copy) && LIST_TRY_ADD(refresh->nodes, update);
}
