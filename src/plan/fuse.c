/* Groups nodes into tasks. An element-wise node that only one task uses is computed inside it, and
 * a kernel that only element-wise work uses has that work as its epilogue. */
#include "ops/op_kernel.h"
#include "plan/planner.h"

#include <string.h>

enum { UNUSED = -1, STORED = -2 }; /* in place of the one task that uses a node */

/* What a task, named by its last node, reads from outside. */
typedef struct frontier {
    int count;
    int nodes[EXPRESSION_MAX_OPERANDS + NODE_MAX_INPUTS];
    int fused_count;
} frontier;

typedef struct fuser {
    planner *planner;
    int *user;
    int *root;    /* the task that computes each node */
    int *updater; /* for a stored leaf, the update that replaces it, plus one */
    frontier *frontiers;
    int *terms; /* while a recipe is written: each node's term, plus one */
} fuser;

static op_kind kind_of(const fuser *f, int id) {
    return planner_node(f->planner, id)->op->kind;
}

/* These cost nothing, so each user computes its own. */
static bool is_free(const node *n) {
    return n->op->kind == OP_INDEX || (n->op->kind == OP_ELEMENTWISE && n->input_count == 0);
}

static void add_inputs(frontier *edge, const node *n) {
    for (int i = 0; i < n->input_count; i++) {
        int at = 0;
        while (at < edge->count && edge->nodes[at] != n->inputs[i]) {
            at++;
        }
        edge->nodes[at] = n->inputs[i];
        edge->count += at == edge->count;
    }
}

static int count_bindings(const fuser *f, const frontier *edge) {
    int bindings = 0;
    for (int i = 0; i < edge->count; i++) {
        const node *n = planner_node(f->planner, edge->nodes[i]);
        bool shared = is_free(n);
        for (int j = 0; n->op->kind == OP_SCALAR && j < i; j++) {
            const node *other = planner_node(f->planner, edge->nodes[j]);
            shared |= other->op->kind == OP_SCALAR && other->attributes[0] / PLAN_PAGE_SCALARS ==
                                                          n->attributes[0] / PLAN_PAGE_SCALARS;
        }
        bindings += !shared;
    }
    return bindings;
}

/* An update works in place, so inside it a node may read a changing value only at the very element
 * that this update replaces. */
static bool safe_in_update(const fuser *f, const node *n, int update) {
    for (int i = 0; i < n->input_count; i++) {
        int base = planner_base(f->planner, n->inputs[i]);
        if (f->updater[base] && (f->updater[base] != update + 1 || base != n->inputs[i])) {
            return false;
        }
    }
    return true;
}

static bool try_to_fuse(fuser *f, int id, int root) {
    const node *n = planner_node(f->planner, id);
    const node *last = planner_node(f->planner, root);
    bool updates = last->op->kind == OP_UPDATE;
    if (updates ? !safe_in_update(f, n, root) : n->stage && n->stage != last->stage) {
        return false;
    }
    frontier grown = {.fused_count = f->frontiers[root].fused_count + 1};
    for (int i = 0; i < f->frontiers[root].count; i++) {
        if (f->frontiers[root].nodes[i] != id) {
            grown.nodes[grown.count++] = f->frontiers[root].nodes[i];
        }
    }
    add_inputs(&grown, n);
    int outputs = updates ? last->input_count / 2 : 1;
    if (grown.count > EXPRESSION_MAX_OPERANDS ||
        grown.count + grown.fused_count + 1 > EXPRESSION_MAX_TERMS ||
        count_bindings(f, &grown) + outputs > KERNEL_MAX_BINDINGS) {
        return false;
    }
    f->frontiers[root] = grown;
    return true;
}

static void note_use(fuser *f, int id, int user) {
    if (!is_free(planner_node(f->planner, id)) || user == STORED) {
        f->user[id] = f->user[id] == UNUSED || f->user[id] == user ? user : STORED;
    }
}

/* Backwards, so that all of a node's users have their tasks before it chooses its own. */
static void assign_roots(fuser *f) {
    for (int id = f->planner->program->nodes.count - 1; id >= 0; id--) {
        const node *n = planner_node(f->planner, id);
        op_kind kind = n->op->kind;
        if (kind == OP_ELEMENTWISE && f->user[id] >= 0 && try_to_fuse(f, id, f->user[id])) {
            f->root[id] = f->user[id];
        } else {
            f->root[id] = id;
            add_inputs(&f->frontiers[id], n);
        }
        bool fuses = kind == OP_ELEMENTWISE || kind == OP_REDUCE || kind == OP_UPDATE;
        for (int i = 0; i < n->input_count; i++) {
            note_use(f, n->inputs[i], fuses ? f->root[id] : STORED);
        }
    }
}

/* A kernel binds each operand, even one that is free or that it takes twice. */
static int count_anchor_bindings(const fuser *f, int id) {
    const node *n = planner_node(f->planner, id);
    int by_products = f->planner->notes[id].by_product > 0;
    return n->op->kind == OP_KERNEL ? n->input_count + by_products
                                    : count_bindings(f, &f->frontiers[id]);
}

static int choose_anchor(const fuser *f, int root) {
    const node *last = planner_node(f->planner, root);
    const frontier *edge = &f->frontiers[root];
    int chosen = -1;
    for (int i = 0; i < edge->count; i++) {
        int id = edge->nodes[i];
        const node *n = planner_node(f->planner, id);
        bool computes = n->op->kind == OP_KERNEL || n->op->kind == OP_REDUCE;
        if (computes && id > chosen && f->user[id] == root && node_component_axis(n) < 0 &&
            n->rank == last->rank && memcmp(n->dims, last->dims, sizeof n->dims) == 0 &&
            n->batch_axis == last->batch_axis && n->stage == last->stage &&
            count_bindings(f, edge) + count_anchor_bindings(f, id) <= KERNEL_MAX_BINDINGS) {
            chosen = id;
        }
    }
    return chosen;
}

/* Gives the term of node `id` in the recipe of task `root`, whose kernel computes `anchor`. */
static int write_term(fuser *f, recipe *r, int root, int anchor, int id) {
    if (f->terms[id]) {
        return f->terms[id] - 1;
    }
    const node *n = planner_node(f->planner, id);
    term written = {.type = n->type};
    if (id == anchor) {
        written.kind = TERM_VALUE;
    } else if (n->op->kind == OP_ELEMENTWISE && (f->root[id] == root || is_free(n))) {
        written.formula = n->op->formula;
        for (int i = 0; i < n->input_count; i++) {
            written.inputs[i] = write_term(f, r, root, anchor, n->inputs[i]);
        }
    } else {
        written.kind = n->op->kind == OP_INDEX ? TERM_INDEX : TERM_LOAD;
        written.operand = r->expression.operand_count++;
        r->operands[written.operand] = id;
    }
    f->terms[id] = expression_add(&r->expression, written) + 1;
    return f->terms[id] - 1;
}

static void forget_terms(fuser *f, int id) {
    const node *n = planner_node(f->planner, id);
    bool known = f->terms[id];
    f->terms[id] = 0;
    for (int i = 0; known && i < n->input_count; i++) {
        forget_terms(f, n->inputs[i]);
    }
}

/* The results are every `step`th of `count` nodes. */
static void write_recipe(fuser *f, recipe *r, int root, int anchor, const int32_t *results,
                         int count, int step) {
    expression *e = &r->expression;
    for (int i = step - 1; i < count; i += step) {
        int result = write_term(f, r, root, anchor, results[i]);
        e->results[e->result_count++] = result;
    }
    for (int i = 0; i < count; i++) {
        forget_terms(f, results[i]);
    }
}

static void add_task(fuser *f, int id, int anchor) {
    planner *p = f->planner;
    const node *n = planner_node(p, id);
    task added = {.node = id, .anchor = anchor};
    if (anchor >= 0 && kind_of(f, anchor) == OP_REDUCE) {
        const node *reduction = planner_node(p, anchor);
        write_recipe(f, &added.source, anchor, -1, reduction->inputs, reduction->input_count, 1);
    }
    if (n->op->kind == OP_UPDATE) {
        write_recipe(f, &added.result, id, -1, n->inputs, n->input_count, 2);
    } else if (n->op->kind != OP_ACCUMULATE && n->op->kind != OP_CONCAT) {
        write_recipe(f, &added.result, id, anchor, &id, 1, 1);
    }
    LIST_ADD(&p->scratch, p->tasks, added);
}

static void note_outside_uses(fuser *f) {
    const program *source = f->planner->program;
    for (int id = 0; id < source->nodes.count; id++) {
        const node *n = &source->nodes.items[id];
        f->user[id] = UNUSED;
        for (int i = 0; n->op->kind == OP_UPDATE && i < n->input_count; i += 2) {
            f->updater[n->inputs[i]] = id + 1;
        }
    }
    for (int i = 0; i < source->fetches.count; i++) {
        f->user[source->fetches.items[i]] = STORED;
    }
    for (int i = 0; i < source->wanted.count; i++) {
        f->user[source->wanted.items[i]] = STORED;
    }
}

static bool same_operands(const node *a, const node *b) {
    return memcmp(a->inputs, b->inputs, sizeof a->inputs) == 0 &&
           memcmp(a->attributes, b->attributes, sizeof a->attributes) == 0;
}

/* A by-product is stored as it is, so it takes no epilogue. */
static void pair_by_products(fuser *f) {
    planner *p = f->planner;
    for (int id = 0; id < p->program->nodes.count; id++) {
        const node *n = planner_node(p, id);
        const op *wanted = n->op->kind == OP_KERNEL ? n->op->kernel->by_product : NULL;
        for (int other = id + 1; wanted && other < p->program->nodes.count; other++) {
            const node *candidate = planner_node(p, other);
            if (candidate->op == wanted && !p->notes[other].is_by_product &&
                same_operands(n, candidate)) {
                p->notes[id].by_product = other;
                p->notes[other].is_by_product = true;
                f->user[other] = STORED;
                break;
            }
        }
    }
}

void fuse_tasks(planner *p) {
    int count = p->program->nodes.count;
    arena *a = &p->scratch;
    fuser f = {p,
               ARENA_NEW(a, int, count),
               ARENA_NEW(a, int, count),
               ARENA_NEW(a, int, count),
               ARENA_NEW(a, frontier, count),
               ARENA_NEW(a, int, count)};
    note_outside_uses(&f);
    pair_by_products(&f);
    assign_roots(&f);

    int *anchors = ARENA_NEW(a, int, count);
    bool *has_epilogue = ARENA_NEW(a, bool, count);
    for (int id = 0; id < count; id++) {
        op_kind kind = kind_of(&f, id);
        anchors[id] = kind == OP_KERNEL || kind == OP_REDUCE ? id : -1;
        if (kind == OP_ELEMENTWISE && f.root[id] == id) {
            anchors[id] = choose_anchor(&f, id);
            if (anchors[id] >= 0) {
                has_epilogue[anchors[id]] = true;
            }
        }
    }
    for (int id = 0; id < count; id++) {
        const node *n = planner_node(p, id);
        bool computed = is_free(n) ? f.user[id] == STORED : n->input_count > 0 && !node_is_view(n);
        if (computed && f.root[id] == id && !has_epilogue[id]) {
            add_task(&f, id, anchors[id]);
        }
    }
}
