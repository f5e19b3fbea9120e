#include "plan/rewrite/rewrite.h"

#include "ops/build.h"
#include "plan/division.h"
#include "plan/rewrite/axis_orders.h"
#include "plan/rewrite/passes.h"

/* All the GPUs of a machine get the same orders. */
static const axis_order *choose_orders(const machine *m, const program *p, arena *memory) {
    for (int d = 0; d < m->device_count; d++) {
        if (axis_orders_suit(&m->devices[d].target)) {
            return choose_axis_orders(p, &m->devices[d].target, memory);
        }
    }
    return ARENA_NEW(memory, axis_order, p->nodes.count);
}

/* Notes the work that follows a split parameter. Where that work accumulates a gradient, it becomes
 * a plain addition, which can be fused. */
static void follow_split_parameters(program *p, note *notes, arena *memory) {
    division d = {program_new_marks(p, memory), program_new_marks(p, memory),
                  program_new_marks(p, memory), program_new_marks(p, memory)};
    for (int id = 0; id < p->nodes.count; id++) {
        const node *n = &p->nodes.items[id];
        if (n->op->kind == OP_STORED) {
            d.axis[id] = layout_divided_axis(&p->layouts.items[n->attributes.leaf.index]);
        }
    }
    division_spread(p, &d);
    for (int id = 0; id < p->nodes.count; id++) {
        node *n = &p->nodes.items[id];
        notes[id].split_axis = d.axis[id];
        notes[id].split_loop = d.loop[id];
        if (n->op->kind == OP_ACCUMULATE && d.axis[id] >= 0) {
            n->op = &op_add; /* no device has a whole term */
        }
    }
}

/* Makes the notes, whose sources are nodes of the expanded program, name the given program's. */
static void trace_origins(const expanded_program *expanded, note *notes, int count) {
    for (int id = 0; expanded->origins.count > 0 && id < count; id++) {
        node_origin origin = expanded->origins.items[notes[id].source];
        notes[id].source = origin.source;
        notes[id].is_intermediate = origin.is_intermediate;
    }
}

rewritten_program rewrite_program(workspace *space, const machine *m, const program *given) {
    arena *memory = &space->scratch;
    rewritten_program r = {m, .source_count = given->nodes.count};
    expanded_program expanded = expand_long_attention(m, given, memory);
    const note *class_passes = find_class_passes(m, &expanded.program, memory);
    note *notes = repeat_nodes(&expanded.program, class_passes, memory, &r.program);
    trace_origins(&expanded, notes, r.program.nodes.count);
    r.orders = choose_orders(m, &r.program, memory);
    follow_split_parameters(&r.program, notes, memory);
    r.tasks = fuse_tasks(m, &r.program, notes, memory);
    r.notes = notes;
    return r;
}

axis_order rewritten_order(const rewritten_program *r, int id, int device) {
    return axis_orders_suit(&r->machine->devices[device].target) ? r->orders[id] : (axis_order){0};
}
