#include "plan/place/owners.h"

#include "base/shape.h"

#include <string.h>

static bool can_have_owners(const program *p, const ownership *found, int id, const node *like) {
    const node *n = program_node(p, id);
    return n->input_count > 0 && n->batch_axis < 0 && !found[id].owners &&
           shape_equal(node_shape(n), node_shape(like));
}

static const layout *layout_of(const program *p, int leaf) {
    return &p->layouts.items[program_node(p, leaf)->attributes.leaf.index];
}

static void give_owners_to_inputs(const program *p, ownership *found, const node *n,
                                  const layout *owners) {
    for (int i = 0; n->rank > 0 && i < n->input_count; i++) {
        if (can_have_owners(p, found, n->inputs[i], n)) {
            found[n->inputs[i]].owners = owners;
        }
    }
}

/* As a gradient that was gathered in earlier steps does. */
static bool lies_on_its_owners(const machine *m, const program *p, int id) {
    const node *n = program_node(p, id);
    if (n->op->kind != OP_STORED || n->batch_axis >= 0 || n->stage) {
        return false;
    }
    const layout *l = layout_of(p, id);
    return m->device_count > 1 && l->divided == NOT_DIVIDED && l->shards.count == l->blocks.count &&
           !memcmp(l->shards.items, l->blocks.items, (size_t)l->shards.count * sizeof(block));
}

/* Otherwise every device would gather the whole gradient, to clip it or to test it. */
const ownership *find_owners(const machine *m, const program *p, arena *memory) {
    ownership *found = ARENA_NEW(memory, ownership, p->nodes.count);
    for (int id = p->nodes.count - 1; id >= 0; id--) {
        const node *n = program_node(p, id);
        if (n->op->kind == OP_UPDATE) {
            give_owners_to_inputs(p, found, n, layout_of(p, n->inputs[0]));
        } else if (n->op->kind == OP_ELEMENTWISE) {
            give_owners_to_inputs(p, found, n, found[id].owners);
        }
    }
    for (int id = 0; id < p->nodes.count; id++) {
        const node *n = program_node(p, id);
        if (lies_on_its_owners(m, p, id)) {
            found[id].owners = layout_of(p, id);
        }
        for (int i = 0; n->op->kind == OP_ELEMENTWISE && i < n->input_count; i++) {
            if (can_have_owners(p, found, id, program_node(p, n->inputs[i]))) {
                found[id].owners = found[n->inputs[i]].owners;
            }
        }
    }
    return found;
}
