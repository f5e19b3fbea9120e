/* Finds the work that the devices share otherwise than by the batch: along a split parameter's
 * rows, or by the owners of the parameter whose update it serves. */
#include "base/shape.h"
#include "ops/build.h"
#include "plan/place/split.h"
#include "plan/planner.h"

#include <string.h>

static void follow_split_parameters(planner *p) {
    program *source = (program *)p->program; /* the planner's own copy */
    division d = {planner_new_marks(p), planner_new_marks(p), planner_new_marks(p),
                  planner_new_marks(p)};
    for (int id = 0; id < source->nodes.count; id++) {
        const node *n = &source->nodes.items[id];
        if (n->op->kind == OP_STORED) {
            d.axis[id] = source->layouts.items[n->attributes.leaf.index].divided - 1;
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

static const layout *layout_of(const planner *p, int leaf) {
    return &p->program->layouts.items[planner_node(p, leaf)->attributes.leaf.index];
}

static void give_owners_to_inputs(planner *p, const node *n, const layout *owners) {
    for (int i = 0; n->rank > 0 && i < n->input_count; i++) {
        if (can_have_owners(p, n->inputs[i], n)) {
            p->notes[n->inputs[i]].owners = owners;
        }
    }
}

/* As a gradient that was gathered in earlier steps does. */
static bool lies_on_its_owners(const planner *p, int id) {
    const node *n = planner_node(p, id);
    if (n->op->kind != OP_STORED || n->batch_axis >= 0 || n->stage) {
        return false;
    }
    const layout *l = layout_of(p, id);
    return p->machine->device_count > 1 && !l->divided && l->shards.count == l->blocks.count &&
           !memcmp(l->shards.items, l->blocks.items, (size_t)l->shards.count * sizeof(block));
}

/* Otherwise every device would gather the whole gradient, to clip it or to test it. */
static void follow_updates(planner *p) {
    for (int id = p->program->nodes.count - 1; id >= 0; id--) {
        const node *n = planner_node(p, id);
        if (n->op->kind == OP_UPDATE) {
            give_owners_to_inputs(p, n, layout_of(p, n->inputs[0]));
        } else if (n->op->kind == OP_ELEMENTWISE) {
            give_owners_to_inputs(p, n, p->notes[id].owners);
        }
    }
    for (int id = 0; id < p->program->nodes.count; id++) {
        const node *n = planner_node(p, id);
        if (lies_on_its_owners(p, id)) {
            p->notes[id].owners = layout_of(p, id);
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
