/* Finds the work that the devices share otherwise than by the batch: along a split parameter's
 * rows, or by the owners of the parameter whose update it serves. */
#include "base/shape.h"
#include "ops/build.h"
#include "plan/planner.h"
#include "plan/split.h"

#include <string.h>

static void follow_split_parameters(planner *p) {
    program *source = (program *)p->program; /* the planner's own copy */
    division d = {planner_new_marks(p), planner_new_marks(p), planner_new_marks(p),
                  planner_new_marks(p)};
    for (int id = 0; id < source->nodes.count; id++) {
        const node *n = &source->nodes.items[id];
        if (n->op->kind == OP_STORED) {
            d.axis[id] = source->layouts.items[n->attributes[0]].divided - 1;
        }
    }
    split_spread(source, &d);
    for (int id = 0; id < source->nodes.count; id++) {
        node *n = &source->nodes.items[id];
        p->notes[id].split_axis = d.axis[id];
        p->notes[id].split_loop = d.loop[id];
        if (n->op->kind == OP_ACCUMULATE && d.axis[id] >= 0) {
            n->op = &op_add; /* no device has a whole term */
        }
    }
}

static bool can_have_owners(const planner *p, int id, const node *like) {
    const node *n = planner_node(p, id);
    return n->input_count > 0 && n->batch_axis < 0 && !p->notes[id].owners &&
           shape_equal(node_shape(n), node_shape(like));
}

/* Otherwise every device would gather the whole gradient, to clip it or to test it. */
static void follow_updates(planner *p) {
    for (int id = p->program->nodes.count - 1; id >= 0; id--) {
        const node *n = planner_node(p, id);
        const layout *owners = n->op->kind == OP_ELEMENTWISE ? p->notes[id].owners : NULL;
        if (n->op->kind == OP_UPDATE) {
            owners = &p->program->layouts.items[planner_node(p, n->inputs[0])->attributes[0]];
        }
        for (int i = 0; owners && n->rank > 0 && i < n->input_count; i++) {
            if (can_have_owners(p, n->inputs[i], n)) {
                p->notes[n->inputs[i]].owners = owners;
            }
        }
    }
    for (int id = 0; id < p->program->nodes.count; id++) {
        const node *n = planner_node(p, id);
        if (n->op->kind == OP_STORED && n->batch_axis < 0) {
            const layout *l = &p->program->layouts.items[n->attributes[0]];
            bool on_owners =
                p->machine->device_count > 1 && l->shards.count == l->blocks.count &&
                !memcmp(l->shards.items, l->blocks.items, (size_t)l->shards.count * sizeof(block));
            p->notes[id].owners =
                on_owners && !l->divided && !n->stage ? l : NULL; /* a gathered gradient */
        }
        for (int i = 0; n->op->kind == OP_ELEMENTWISE && i < n->input_count; i++) {
            if (can_have_owners(p, id, planner_node(p, n->inputs[i]))) {
                p->notes[id].owners = p->notes[n->inputs[i]].owners;
            }
        }
    }
}

void assign_nodes(planner *p) {
    follow_split_parameters(p);
    follow_updates(p);
}
