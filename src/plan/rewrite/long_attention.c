/* Gives attention two passes where a sequence is too long for some device's loops.
 *
 * A recorded attention walks over all its keys in one kernel, which stores the softmax statistics
 * as a by-product. Lavapipe ends a loop after a fixed number of trips, so it cannot walk far. The
 * first of two passes therefore computes the statistics of each part of the keys, and a few small
 * nodes merge them. The second pass computes the result from those statistics, and is a plain sum
 * that a kernel may cut into parts. All devices run one program, so the lowest limit decides. */
#include "base/numbers.h"
#include "graph/axes.h"
#include "ops/attention.h"
#include "ops/reductions.h"
#include "plan/rewrite/passes.h"

#include <string.h>

enum { LAST_AXIS = 3 };

static const op op_part_total = {"attention's statistics", OP_ELEMENTWISE,
                                 "$1 == 0.0f || $0 - $2 < -104.0f ? 0.0f : exp($0 - $2) / $1"};
static const op op_statistics = {"attention's statistics", OP_ELEMENTWISE,
                                 "$2 == 0 ? $0 : $1 == 0.0f ? 0.0f : 1.0f / $1"};

typedef struct expander {
    arena *memory;
    expanded_program result;
    node attention; /* the latest that took two passes, with its inputs' new numbers */
    int source;     /* its number in the given program */
    int statistics; /* the new node that has its merged statistics */
} expander;

static uint32_t lowest_loop_limit(const machine *m) {
    uint32_t lowest = UINT32_MAX;
    for (int d = 0; d < m->device_count; d++) {
        lowest = MIN(lowest, m->devices[d].target.max_loop_trips);
    }
    return lowest;
}

/* Into how many parts a node's keys must be cut. It is 1 for any node but attention's forward ones.
 */
static int64_t count_parts(const program *p, int id, uint32_t max_loop_trips) {
    const node *n = program_node(p, id);
    if (!attention_node_is(n, ATTENTION_ONLINE) && !attention_node_is(n, ATTENTION_STATISTICS)) {
        return 1;
    }
    const node *keys = program_node(p, n->inputs[ATTENTION_K]);
    return attention_forward_parts(max_loop_trips, keys->dims[2], keys->dims[LAST_AXIS]);
}

static int add_node(expander *e, node n, node_origin origin) {
    LIST_ADD(e->memory, e->result.program.nodes, n);
    LIST_ADD(e->memory, e->result.origins, origin);
    return e->result.origins.count - 1;
}

/* Adds a node that has `columns` numbers for each of the attention's queries, in the attention's
 * region and stage. Of `n` it takes the op, the inputs and the attributes. */
static int add_per_query(expander *e, node n, int64_t columns) {
    node added = e->attention;
    added.op = n.op;
    added.dims[LAST_AXIS] = columns;
    added.input_count = n.input_count;
    memcpy(added.inputs, n.inputs, sizeof added.inputs);
    added.attributes = n.attributes;
    const node *inputs[NODE_MAX_INPUTS] = {0};
    for (int i = 0; i < n.input_count; i++) {
        inputs[i] = program_node(&e->result.program, n.inputs[i]);
    }
    axes_inherit_batch(&added, inputs);
    return add_node(e, added, (node_origin){e->source, .is_intermediate = true});
}

static int add_slice(expander *e, int x, int64_t start, int64_t columns) {
    node n = {&op_slice, .input_count = 1, .inputs = {x}};
    n.attributes.slice.axis = LAST_AXIS;
    n.attributes.slice.start = (int32_t)start;
    return add_per_query(e, n, columns);
}

static int add_reduction(expander *e, const op *reduction, int x) {
    node n = {reduction, .input_count = 1, .inputs = {x},
              .attributes = attributes_of_reduction(1 << LAST_AXIS)};
    return add_per_query(e, n, 1);
}

static int add_formula(expander *e, const op *formula, int a, int b, int c, int64_t columns) {
    return add_per_query(e, (node){formula, .input_count = 3, .inputs = {a, b, c}}, columns);
}

/* The first pass, and the nodes that make the statistics of all the keys from their parts'. */
static int add_statistics(expander *e, int64_t parts) {
    node first_pass = e->attention;
    first_pass.op = attention_op_in_mode(first_pass.op, ATTENTION_STATISTICS);
    int of_parts = add_per_query(e, first_pass, 2 * parts);
    int peaks = add_slice(e, of_parts, 0, parts);
    int inverses = add_slice(e, of_parts, parts, parts);
    int peak = add_reduction(e, &op_max, peaks);
    int totals = add_formula(e, &op_part_total, peaks, inverses, peak, parts);
    int total = add_reduction(e, &op_sum, totals);
    int column = add_node(e, (node){&op_index, {2}, .batch_axis = -1, .rank = 1, .type = YK_I32},
                          (node_origin){e->source, .is_intermediate = true});
    return add_formula(e, &op_statistics, peak, total, column, 2);
}

static bool has_same_operands(const node *a, const node *b) {
    return memcmp(a->inputs, b->inputs, sizeof a->inputs) == 0 &&
           memcmp(a->attributes.words, b->attributes.words, sizeof a->attributes.words) == 0;
}

/* Gives the new node that has the value of `n`. The node of the statistics follows that of the
 * result, and shares its first pass. It stands alone only if a read has computed the result. */
static int expand(expander *e, node n, int source, int64_t parts) {
    bool gives_result = attention_node_is(&n, ATTENTION_ONLINE);
    if (gives_result || !has_same_operands(&n, &e->attention)) {
        e->attention = n;
        e->source = source;
        e->statistics = add_statistics(e, parts);
    }
    if (!gives_result) {
        e->attention = (node){0};
        return e->statistics;
    }
    n.op = attention_op_in_mode(n.op, ATTENTION_SUMS);
    n.inputs[ATTENTION_SAVED] = e->statistics;
    n.input_count = ATTENTION_SAVED + 1;
    return add_node(e, n, (node_origin){source});
}

expanded_program expand_long_attention(const machine *m, const program *given, arena *memory) {
    uint32_t max_loop_trips = lowest_loop_limit(m);
    bool any = false;
    for (int id = 0; !any && id < given->nodes.count; id++) {
        any = count_parts(given, id, max_loop_trips) > 1;
    }
    if (!any) {
        return (expanded_program){*given};
    }
    expander e = {memory,
                  {{given->mode, .layouts = given->layouts, .scalar_count = given->scalar_count,
                    .micro_batches = given->micro_batches}}};
    int *numbers = program_new_marks(given, memory);
    for (int id = 0; id < given->nodes.count; id++) {
        node n = *program_node(given, id);
        for (int i = 0; i < n.input_count; i++) {
            n.inputs[i] = numbers[n.inputs[i]];
        }
        int64_t parts = count_parts(given, id, max_loop_trips);
        numbers[id] = parts > 1 ? expand(&e, n, id, parts) : add_node(&e, n, (node_origin){id});
    }
    for (int i = 0; i < given->fetches.count; i++) {
        LIST_ADD(memory, e.result.program.fetches, numbers[given->fetches.items[i]]);
    }
    for (int i = 0; i < given->wanted.count; i++) {
        LIST_ADD(memory, e.result.program.wanted, numbers[given->wanted.items[i]]);
    }
    return e.result;
}
