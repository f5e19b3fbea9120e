/* Finds the logits that are too large to exist whole, and the passes over their classes.
 *
 * Such logits, and the element-wise work on them, are transient: a pass computes them a tile at a
 * time, and hands each tile to all that use it. What needs a sum over all the classes first, as the
 * gradient needs the log-sum-exp, belongs to a later pass, which computes the logits again. */
#include "base/numbers.h"
#include "base/shape.h"
#include "plan/axis_tracing.h"
#include "plan/rewrite/passes.h"

#define MAX_CLASS_TILES 256 /* unless that would make them too large */

static bool is_gpu(const machine *m) {
    return m->devices[0].target.style == KERNEL_SHARED;
}

/* At most `wanted`, within a buffer and a sixteenth of each device's memory. */
static double bytes_within_limits(const machine *m, uint64_t wanted) {
    uint64_t bytes = MIN(wanted, m->max_buffer_bytes);
    for (int d = 0; d < m->device_count; d++) {
        bytes = MIN(bytes, machine_capacity(m, d) / 16);
    }
    return (double)bytes;
}

/* Smaller logits are cheaper to keep than to compute twice. */
static double always_stored_bytes(const machine *m) {
    return bytes_within_limits(m, is_gpu(m) ? 128 * MIB : 32 * MIB);
}

static double bytes_at_once(const machine *m, const program *p, const node *n) {
    double share = n->stage ? 1 : 0;
    for (int d = 0; d < m->device_count; d++) {
        share = MAX(share, m->devices[d].share);
    }
    double rows = MAX(1, (double)n->batch_rows * share);
    /* A product's sums are stored in the type of its operands. */
    yk_dtype type =
        n->op->kind == OP_KERNEL && is_gpu(m) ? program_node(p, n->inputs[0])->type : n->type;
    double bytes = (double)shape_elements(node_shape(n)) * (double)dtype_size(type);
    return bytes * share / MIN(rows, program_micro_batches(p));
}

/* A GPU needs large tiles to be busy, and a CPU's should stay in its cache. */
int rewritten_class_tiles(const rewritten_program *r, int id) {
    const machine *m = r->machine;
    const program *p = &r->program;
    const node *n = program_node(p, id);
    double most = always_stored_bytes(m);
    double filled = bytes_at_once(m, p, n) / most;
    double tiles = MAX(filled, MIN(filled * (is_gpu(m) ? 2 : 8), MAX_CLASS_TILES));
    return (int)MIN(tiles + 1, MIN((double)n->dims[r->notes[id].class_axis], 1e6));
}

/* On a GPU, logits are also kept while they are smaller than the other layers' results together, as
 * a language model's usually are. Computing them twice would then save little of the memory. */
static double most_bytes_to_keep(const machine *m, const program *p, const int *marks) {
    double others = 0;
    for (int id = 0; is_gpu(m) && id < p->nodes.count; id++) {
        const node *n = program_node(p, id);
        bool stays = n->op->kind == OP_KERNEL && n->batch_axis >= 0 && !n->backward && !n->region;
        others += stays && marks[id] < 0 ? bytes_at_once(m, p, n) : 0;
    }
    return MAX(always_stored_bytes(m), MIN(others, bytes_within_limits(m, GIB)));
}

static void drop_small_logits(const machine *m, const program *p, int *marks) {
    double most = most_bytes_to_keep(m, p, marks);
    for (int id = 0; id < p->nodes.count; id++) {
        if (marks[id] >= 0 && bytes_at_once(m, p, program_node(p, id)) <= most) {
            marks[id] = -1;
        }
    }
}

static void spread_to_users(const program *p, int *marks) {
    for (int id = 0; id < p->nodes.count; id++) {
        if (marks[id] < 0 && trace_is_pointwise(program_node(p, id))) {
            axes a = trace_axes(p, id);
            marks[id] = trace_loop(p, id, &a, marks);
        }
    }
}

/* Terms of the logits' size that do not come from them, such as the gradient of a label's pick. */
static void spread_to_terms(const program *p, int *marks) {
    for (int id = p->nodes.count - 1; id >= 0; id--) {
        const node *n = program_node(p, id);
        for (int i = 0; marks[id] >= 0 && trace_is_pointwise(n) && i < n->input_count; i++) {
            const node *input = program_node(p, n->inputs[i]);
            axes a = trace_axes(p, id);
            int axis = axes_find(&a.inputs[i], input->rank, marks[id]);
            bool large = n->op->kind == OP_CONCAT ||
                         shape_elements(node_shape(input)) >= shape_elements(node_shape(n));
            if (marks[n->inputs[i]] < 0 && axis >= 0 && large &&
                (trace_is_pointwise(input) || trace_creates_axis(p, n->inputs[i], axis))) {
                marks[n->inputs[i]] = axis;
            }
        }
    }
}

bool classes_walks_with(const program *p, const note *notes, int id, int input) {
    const note *user = &notes[id];
    int axis = notes[program_node(p, id)->inputs[input]].class_axis;
    return axis >= 0 && user->class_loop >= 0 &&
           trace_axes(p, id).inputs[input].loop[axis] == user->class_loop;
}

static int find_pass(const program *p, const note *notes, int id) {
    const node *n = program_node(p, id);
    int pass = 0;
    for (int i = 0; i < n->input_count; i++) {
        const note *input = &notes[n->inputs[i]];
        pass = MAX(pass,
                   input->pass + (input->class_loop >= 0 && !classes_walks_with(p, notes, id, i)));
    }
    return pass;
}

const note *find_class_passes(const machine *m, const program *p, arena *memory) {
    note *notes = ARENA_NEW(memory, note, p->nodes.count);
    int *marks = program_new_marks(p, memory);
    trace_find_classifiers(p, marks);
    drop_small_logits(m, p, marks);
    spread_to_users(p, marks);
    spread_to_terms(p, marks);
    spread_to_users(p, marks);
    for (int id = 0; id < p->nodes.count; id++) {
        note *n = &notes[id];
        axes a = trace_axes(p, id);
        n->source = id;
        n->by_product = NONE;
        n->class_axis = marks[id];
        n->class_loop = marks[id] >= 0 ? a.output.loop[marks[id]] : trace_loop(p, id, &a, marks);
        n->pass = find_pass(p, notes, id);
    }
    return notes;
}
