/* Rewrites a program to have the types that precision_rules.c chose. */
#include "plan/rewrite/precision.h"

#include "base/shape.h"
#include "ops/build.h"

#include <stdlib.h>
#include <string.h>

/* A cast that changes nothing is kept after more views than this in a row, since it breaks their
 * chain as the copies of ops/views.c do. */
#define MAX_VIEWS_TO_JOIN 4

typedef struct rewriter {
    const program *source;
    const precision_choice *choices;
    rounded_program *result;
    LIST(int) rounded; /* for each new node, its form in 16 bits if products have asked, or 0 */
    jmp_buf out_of_memory;
} rewriter;

#define ADD(r, list, item) (LIST_TRY_ADD(list, item) ? (void)0 : longjmp((r)->out_of_memory, 1))

static const node *new_node(const rewriter *r, int id) {
    return &r->result->program.nodes.items[id];
}

static int add_node(rewriter *r, node n, int source) {
    ADD(r, r->result->program.nodes, n);
    ADD(r, r->result->sources, source);
    ADD(r, r->rounded, 0);
    return r->rounded.count - 1;
}

static int add_cast(rewriter *r, int id, yk_dtype type) {
    node cast = *new_node(r, id);
    memset(cast.inputs, 0, sizeof cast.inputs);
    cast.attributes = (node_attributes){0};
    cast.op = &op_to_float;
    cast.type = type;
    cast.input_count = 1;
    cast.inputs[0] = id;
    return add_node(r, cast, r->result->sources.items[id]);
}

/* All products share one cast of a value. It goes before reshapes and permutations, where it fuses
 * with the work that gives the value, so what only products read is never stored in f32. */
static int as_factor(rewriter *r, int id, yk_dtype type) {
    node n = *new_node(r, id);
    if (dtype_is_half(n.type) || r->rounded.items[id]) {
        return dtype_is_half(n.type) ? id : r->rounded.items[id];
    }
    int rounded;
    if (n.op->kind == OP_RESHAPE || n.op->kind == OP_PERMUTE) {
        n.inputs[0] = as_factor(r, n.inputs[0], type);
        n.type = type;
        rounded = add_node(r, n, r->result->sources.items[id]);
    } else {
        rounded = add_cast(r, id, type);
        r->result->program.nodes.items[rounded].attributes.rounds_factor = true;
    }
    r->rounded.items[id] = rounded;
    return rounded;
}

bool precision_is_factor(const node *n) {
    return n->op == &op_to_float && n->attributes.rounds_factor;
}

/* A source's node in the type that the host, or a stored value, expects of it. */
static int as_recorded(rewriter *r, int source) {
    int id = r->result->places.items[source];
    yk_dtype type = r->source->nodes.items[source].type;
    return new_node(r, id)->type == type ? id : add_cast(r, id, type);
}

/* Fused work loads any type, and so do some kernels. Any other user gets a copy of its own, which
 * therefore lives no longer than that user's work. */
static int from_storage(rewriter *r, int user, int i) {
    const node *n = &r->source->nodes.items[user];
    int id = r->result->places.items[n->inputs[i]];
    yk_dtype wanted = n->op->factors >> i & 1 ? r->choices[user].factors : YK_F32;
    if (node_is_view(n) || n->op->kind == OP_ELEMENTWISE || n->op->kind == OP_REDUCE ||
        n->op->reads_stored >> i & 1 || new_node(r, id)->type == wanted) {
        return id;
    }
    int copy = add_cast(r, id, wanted);
    node *cast = &r->result->program.nodes.items[copy];
    cast->attributes.rounds_factor = true;
    cast->backward = n->backward;
    return copy;
}

/* See node_attributes. */
static int32_t find_roundable(const rewriter *r, int id) {
    const node *n = &r->source->nodes.items[id];
    yk_dtype factors = r->choices[id].factors;
    int32_t bits = 0;
    for (int i = 0; factors != YK_F32 && i < n->input_count; i++) {
        yk_dtype held = r->choices[n->inputs[i]].held;
        bits |= (held != YK_F32 && held != factors) << i;
    }
    return bits;
}

static int rewrite_input(rewriter *r, int user, int i) {
    const node *n = &r->source->nodes.items[user];
    if (r->choices[n->inputs[i]].held != YK_F32) {
        return from_storage(r, user, i);
    }
    if (n->op->kind == OP_UPDATE || n->op->kind == OP_ACCUMULATE) {
        return as_recorded(r, n->inputs[i]);
    }
    int id = r->result->places.items[n->inputs[i]];
    yk_dtype factors = r->choices[user].factors;
    return factors != YK_F32 && n->op->factors >> i & 1 ? as_factor(r, id, factors) : id;
}

static bool is_needless_cast(const rewriter *r, const node *n) {
    if (n->op != &op_autocast || new_node(r, n->inputs[0])->type != n->type) {
        return false;
    }
    int views = 0;
    for (n = new_node(r, n->inputs[0]); node_is_view(n); n = new_node(r, n->inputs[0])) {
        views++;
    }
    return views <= MAX_VIEWS_TO_JOIN;
}

/* A product's kernel gives f32, so that its partial sums merge unrounded, and a cast follows it. */
static int rewrite_node(rewriter *r, int id) {
    node n = r->source->nodes.items[id];
    yk_dtype type = r->choices[id].held != YK_F32 ? r->choices[id].held : r->choices[id].type;
    for (int i = 0; i < n.input_count; i++) {
        n.inputs[i] = rewrite_input(r, id, i);
    }
    if (n.op == &op_detach && r->choices[id].held != YK_F32) {
        return n.inputs[0]; /* no step changes such a weight, so it needs no copy */
    }
    if (n.op->factors & n.op->reads_stored) {
        n.attributes.roundable = find_roundable(r, id);
    }
    if (n.op->kind == OP_KERNEL && type != n.type) {
        return add_cast(r, add_node(r, n, id), type);
    }
    n.type = type;
    return is_needless_cast(r, &n) ? n.inputs[0] : add_node(r, n, id);
}

/* Sets `used` to 1 for each node that is no view or has a use, and to 0 for the others. */
static void find_used(const program *p, int *used) {
    memset(used, 0, (size_t)p->nodes.count * sizeof *used);
    for (int i = 0; i < p->fetches.count; i++) {
        used[p->fetches.items[i]] = 1;
    }
    for (int i = 0; i < p->wanted.count; i++) {
        used[p->wanted.items[i]] = 1;
    }
    for (int id = p->nodes.count - 1; id >= 0; id--) {
        const node *n = &p->nodes.items[id];
        used[id] |= !node_is_view(n);
        for (int i = 0; used[id] && i < n->input_count; i++) {
            used[n->inputs[i]] = 1;
        }
    }
}

static void renumber(int *ids, int count, const int *numbers) {
    for (int i = 0; i < count; i++) {
        ids[i] = numbers[ids[i]];
    }
}

/* A view that products have left for its 16-bit form would make the planner store its input.
 * `numbers` is scratch memory for one number for each node. */
static void drop_unused_views(rounded_program *result, int *numbers) {
    program *p = &result->program;
    find_used(p, numbers);
    int count = 0;
    for (int id = 0; id < p->nodes.count; id++) {
        numbers[id] = numbers[id] ? count++ : -1;
        if (numbers[id] >= 0) {
            node n = p->nodes.items[id];
            renumber(n.inputs, n.input_count, numbers);
            p->nodes.items[numbers[id]] = n;
            result->sources.items[numbers[id]] = result->sources.items[id];
        }
    }
    p->nodes.count = result->sources.count = count;
    renumber(p->fetches.items, p->fetches.count, numbers);
    renumber(p->wanted.items, p->wanted.count, numbers);
    renumber(result->places.items, result->places.count, numbers);
}

static bool rewrite(rewriter *r) {
    if (setjmp(r->out_of_memory)) {
        return false;
    }
    const program *source = r->source;
    rounded_program *result = r->result;
    for (int id = 0; id < source->nodes.count; id++) {
        int place = rewrite_node(r, id);
        ADD(r, result->places, place);
    }
    for (int i = 0; i < source->fetches.count; i++) {
        int fetched = as_recorded(r, source->fetches.items[i]);
        ADD(r, result->program.fetches, fetched);
    }
    for (int i = 0; i < source->wanted.count; i++) {
        ADD(r, result->program.wanted, result->places.items[source->wanted.items[i]]);
    }
    if (r->rounded.items) {
        drop_unused_views(result, r->rounded.items);
    }
    return true;
}

bool precision_rewrite(const program *source, const precision_choice *choices,
                       rounded_program *result) {
    program emptied = *source;
    emptied.nodes = result->program.nodes;
    emptied.fetches = result->program.fetches;
    emptied.wanted = result->program.wanted;
    emptied.nodes.count = emptied.fetches.count = emptied.wanted.count = 0;
    result->program = emptied;
    result->sources.count = result->places.count = 0;
    rewriter r = {source, choices, result};
    bool done = rewrite(&r);
    free(r.rounded.items);
    return done;
}

void rounded_program_free(rounded_program *p) {
    free(p->program.nodes.items);
    free(p->program.fetches.items);
    free(p->program.wanted.items);
    free(p->sources.items);
    free(p->places.items);
}
