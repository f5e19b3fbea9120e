/* Groups nodes into tasks. An element-wise node that only one task uses is computed inside it, and
 * a kernel that only element-wise work uses has that work as its epilogue. */
#include "base/shape.h"
#include "ops/build.h"
#include "ops/op_kernel.h"
#include "plan/plan.h"
#include "plan/rewrite/passes.h"

#include <string.h>

enum { UNUSED = -1, STORED = -2 }; /* in place of the one task that uses a node */

/* What a task, named by its last node, reads from outside. */
typedef struct frontier {
    int count;
    int nodes[EXPRESSION_MAX_OPERANDS + NODE_MAX_INPUTS];
    int fused_count;
    bool rounds_kernel; /* one of those fused nodes does; see rounds_a_kernel */
} frontier;

typedef struct fuser {
    const machine *machine;
    const program *program;
    note *notes;
    arena *memory;
    int *user;
    int *root;    /* the task that computes each node */
    int *updater; /* for a stored leaf, the update that replaces it, or NONE */
    frontier *frontiers;
    int *first_reader; /* the first node but a view that reads each one, or NONE */
    int *terms;        /* while a recipe is written: each node's term, or NONE */
    task_list tasks;
} fuser;

static op_kind kind_of(const fuser *f, int id) {
    return program_node(f->program, id)->op->kind;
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
        const node *n = program_node(f->program, edge->nodes[i]);
        bool shared = is_free(n);
        for (int j = 0; n->op->kind == OP_SCALAR && j < i; j++) {
            const node *other = program_node(f->program, edge->nodes[j]);
            shared |=
                other->op->kind == OP_SCALAR && other->attributes.leaf.index / PLAN_PAGE_SCALARS ==
                                                    n->attributes.leaf.index / PLAN_PAGE_SCALARS;
        }
        bindings += !shared;
    }
    return bindings;
}

/* An update works in place, so inside it a node may read a changing value only at the very element
 * that this update replaces. */
static bool safe_in_update(const fuser *f, const node *n, int update) {
    for (int i = 0; i < n->input_count; i++) {
        int base = program_base(f->program, n->inputs[i]);
        if (f->updater[base] != NONE && (f->updater[base] != update || base != n->inputs[i])) {
            return false;
        }
    }
    return true;
}

/* Whether the node rounds a kernel's sums to 16 bits. A task is the epilogue of one kernel at most.
 * Any other kernel keeps its rounding as its own epilogue, and so stores half as much. */
static bool rounds_a_kernel(const fuser *f, const node *n) {
    return n->input_count == 1 && dtype_is_half(n->type) && kind_of(f, n->inputs[0]) == OP_KERNEL;
}

static bool try_to_fuse(fuser *f, int id, int root) {
    const node *n = program_node(f->program, id);
    const node *last = program_node(f->program, root);
    bool updates = last->op->kind == OP_UPDATE;
    if (updates ? !safe_in_update(f, n, root) : n->stage && n->stage != last->stage) {
        return false;
    }
    bool rounds = rounds_a_kernel(f, n);
    if (rounds && (f->frontiers[root].rounds_kernel || last->op->kind != OP_ELEMENTWISE)) {
        return false;
    }
    frontier grown = {.fused_count = f->frontiers[root].fused_count + 1,
                      .rounds_kernel = f->frontiers[root].rounds_kernel || rounds};
    for (int i = 0; i < f->frontiers[root].count; i++) {
        if (f->frontiers[root].nodes[i] != id) {
            grown.nodes[grown.count++] = f->frontiers[root].nodes[i];
        }
    }
    add_inputs(&grown, n);
    /* A weight's copy is in the frontier, but changes no choice: it takes the binding that the
     * weight, which is counted both there and here, leaves free. */
    int outputs = updates ? last->input_count / 2 - last->input_count % 2 : 1;
    if (grown.count > EXPRESSION_MAX_OPERANDS ||
        grown.count + grown.fused_count + 1 > EXPRESSION_MAX_TERMS ||
        count_bindings(f, &grown) + outputs > KERNEL_USUAL_BINDINGS) {
        return false;
    }
    f->frontiers[root] = grown;
    return true;
}

static void note_use(fuser *f, int id, int user) {
    if (!is_free(program_node(f->program, id)) || user == STORED) {
        f->user[id] = f->user[id] == UNUSED || f->user[id] == user ? user : STORED;
    }
}

/* Backwards, so that all of a node's users have their tasks before it chooses its own. */
static void assign_roots(fuser *f) {
    for (int id = f->program->nodes.count - 1; id >= 0; id--) {
        const node *n = program_node(f->program, id);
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
    const node *n = program_node(f->program, id);
    int by_products = f->notes[id].by_product != NONE;
    return n->op->kind == OP_KERNEL ? n->input_count + by_products
                                    : count_bindings(f, &f->frontiers[id]);
}

/* Whether two nodes have the same elements, on the same devices. */
static bool same_places(const node *a, const node *b) {
    return a->rank == b->rank && memcmp(a->dims, b->dims, sizeof a->dims) == 0 &&
           a->batch_axis == b->batch_axis && a->stage == b->stage;
}

/* A by-product exists only once its kernel has run, so that must come before its first reader. */
static bool can_wait_until(const fuser *f, int id, int root) {
    int by_product = f->notes[id].by_product;
    return by_product == NONE || f->first_reader[by_product] == NONE ||
           root < f->first_reader[by_product];
}

static int choose_anchor(const fuser *f, int root) {
    const node *last = program_node(f->program, root);
    const frontier *edge = &f->frontiers[root];
    int chosen = -1;
    for (int i = 0; i < edge->count; i++) {
        int id = edge->nodes[i];
        const node *n = program_node(f->program, id);
        bool computes = n->op->kind == OP_KERNEL || n->op->kind == OP_REDUCE;
        if (computes && id > chosen && f->user[id] == root && node_component_axis(n) < 0 &&
            same_places(n, last) && can_wait_until(f, id, root) &&
            count_bindings(f, edge) + count_anchor_bindings(f, id) <= KERNEL_USUAL_BINDINGS) {
            chosen = id;
        }
    }
    return chosen;
}

/* Gives the term of node `id` in the recipe of task `root`, whose kernel computes `anchor`. */
static int write_term(fuser *f, recipe *r, int root, int anchor, int id) {
    if (f->terms[id] != NONE) {
        return f->terms[id];
    }
    const node *n = program_node(f->program, id);
    term written = {.type = n->type};
    if (id == anchor) {
        written.kind = TERM_VALUE;
    } else if (n->op->kind == OP_ELEMENTWISE && (f->root[id] == root || is_free(n))) {
        written.formula = n->op->formula;
        written.sign_inputs = n->op->sign_inputs;
        for (int i = 0; i < n->input_count; i++) {
            written.inputs[i] = write_term(f, r, root, anchor, n->inputs[i]);
        }
    } else {
        written.kind = n->op->kind == OP_INDEX ? TERM_INDEX : TERM_LOAD;
        written.operand = r->expression.operand_count++;
        r->operands[written.operand] = id;
    }
    f->terms[id] = expression_add(&r->expression, written);
    return f->terms[id];
}

static void forget_terms(fuser *f, int id) {
    const node *n = program_node(f->program, id);
    bool known = f->terms[id] != NONE;
    f->terms[id] = NONE;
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
    const node *n = program_node(f->program, id);
    task added = {.node = id, .anchor = anchor};
    if (anchor >= 0 && kind_of(f, anchor) == OP_REDUCE) {
        const node *reduction = program_node(f->program, anchor);
        write_recipe(f, &added.source, anchor, -1, reduction->inputs, reduction->input_count, 1);
    }
    if (n->op->kind == OP_UPDATE) {
        write_recipe(f, &added.result, id, -1, n->inputs, n->input_count, 2);
    } else if (n->op->kind != OP_ACCUMULATE && n->op->kind != OP_CONCAT) {
        write_recipe(f, &added.result, id, anchor, &id, 1, 1);
    }
    LIST_ADD(f->memory, f->tasks, added);
}

static void note_outside_uses(fuser *f) {
    const program *source = f->program;
    for (int id = 0; id < source->nodes.count; id++) {
        const node *n = &source->nodes.items[id];
        f->user[id] = UNUSED;
        for (int i = 0; n->op->kind == OP_UPDATE && i < n->input_count; i += 2) {
            f->updater[n->inputs[i]] = id;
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
           memcmp(a->attributes.words, b->attributes.words, sizeof a->attributes.words) == 0;
}

/* Notes each node's first reader, and in `only_user` the one node that takes it, or STORED. */
static void find_readers(fuser *f, int *only_user) {
    for (int id = f->program->nodes.count - 1; id >= 0; id--) {
        const node *n = program_node(f->program, id);
        for (int i = 0; i < n->input_count; i++) {
            int input = n->inputs[i];
            only_user[input] = only_user[input] == UNUSED ? id : STORED;
            if (!node_is_view(n)) {
                f->first_reader[program_base(f->program, input)] = id;
            }
        }
    }
}

static bool only_converts(const node *n, const node *input) {
    return (n->op == &op_identity || n->op == &op_to_float) && same_places(n, input);
}

/* The first later node of the op `wanted` with the operands of node `id`, or NONE. */
static int find_sibling(const fuser *f, int id, const op *wanted, const bool *paired) {
    for (int other = id + 1; other < f->program->nodes.count; other++) {
        const node *candidate = program_node(f->program, other);
        if (candidate->op == wanted && !paired[other] &&
            same_operands(program_node(f->program, id), candidate)) {
            return other;
        }
    }
    return NONE;
}

/* The op whose result the node's kernel can store beside its own on every device, or NULL. */
static const op *by_product_of(const fuser *f, const node *n) {
    const op_kernel *kernel = n->op->kind == OP_KERNEL ? n->op->kernel : NULL;
    for (int d = 0; kernel && kernel->has_by_product && d < f->machine->device_count; d++) {
        if (!kernel->has_by_product(&f->machine->devices[d].target)) {
            return NULL;
        }
    }
    return kernel ? kernel->by_product : NULL;
}

/* A by-product takes no epilogue, but a copy that is its only user is stored in its place. */
static void pair_by_products(fuser *f) {
    int count = f->program->nodes.count;
    bool *paired = ARENA_NEW(f->memory, bool, count);
    int *only_user = ARENA_NEW(f->memory, int, count);
    memcpy(only_user, f->user, (size_t)count * sizeof *only_user);
    find_readers(f, only_user);
    for (int id = 0; id < count; id++) {
        const op *wanted = by_product_of(f, program_node(f->program, id));
        int other = wanted ? find_sibling(f, id, wanted, paired) : NONE;
        if (other != NONE) {
            int user = only_user[other];
            bool converted = user >= 0 && only_converts(program_node(f->program, user),
                                                        program_node(f->program, other));
            int stored = converted ? user : other;
            paired[other] = true;
            f->notes[id].by_product = stored;
            f->notes[stored].is_by_product = true;
            f->user[stored] = STORED;
        }
    }
}

/* The task of a by-product follows that of its kernel, and so finds its work done. */
static void add_tasks(fuser *f, const int *anchors, const bool *has_epilogue) {
    for (int id = 0; id < f->program->nodes.count; id++) {
        const node *n = program_node(f->program, id);
        bool computed = is_free(n) ? f->user[id] == STORED : n->input_count > 0 && !node_is_view(n);
        if (!computed || f->root[id] != id || has_epilogue[id] || f->notes[id].is_by_product) {
            continue;
        }
        add_task(f, id, anchors[id]);
        int by_product = anchors[id] < 0 ? NONE : f->notes[anchors[id]].by_product;
        if (by_product != NONE) {
            add_task(f, by_product, anchors[by_product]);
        }
    }
}

task_list fuse_tasks(const machine *m, const program *p, note *notes, arena *memory) {
    int count = p->nodes.count;
    fuser f = {m,
               p,
               notes,
               memory,
               .user = ARENA_NEW(memory, int, count),
               .root = ARENA_NEW(memory, int, count),
               .updater = program_new_marks(p, memory),
               .frontiers = ARENA_NEW(memory, frontier, count),
               .first_reader = program_new_marks(p, memory),
               .terms = program_new_marks(p, memory)};
    note_outside_uses(&f);
    pair_by_products(&f);
    assign_roots(&f);

    int *anchors = ARENA_NEW(memory, int, count);
    bool *has_epilogue = ARENA_NEW(memory, bool, count);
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
    add_tasks(&f, anchors, has_epilogue);
    return f.tasks;
}
