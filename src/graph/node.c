#include "graph/node.h"

#include "base/shape.h"

#include <string.h>

_Static_assert(sizeof(node) == sizeof(op *) + sizeof(int64_t) * (YK_MAX_RANK + 1) +
                                   sizeof(int32_t) * (6 + NODE_MAX_INPUTS + NODE_MAX_ATTRIBUTES),
               "a node has no padding");

const op op_input = {"input", OP_INPUT};
const op op_stored = {"stored value", OP_STORED};
const op op_verdict = {"verdict", OP_STORED};
const op op_scalar = {"scalar", OP_SCALAR};
const op op_update = {"update", OP_UPDATE};

yk_shape node_shape(const node *n) {
    yk_shape shape = {.rank = n->rank};
    memcpy(shape.dims, n->dims, sizeof shape.dims);
    return shape;
}

uint64_t node_bytes(const node *n) {
    return dtype_bytes(n->type, (uint64_t)shape_elements(node_shape(n)));
}

bool node_is_view(const node *n) {
    return n->op->kind == OP_RESHAPE || n->op->kind == OP_PERMUTE || n->op->kind == OP_SLICE;
}

int node_component_axis(const node *n) {
    for (int axis = 0; n->op->kind == OP_REDUCE && axis < n->rank; axis++) {
        if (n->attributes.reduced_axes >> axis & 1 && n->dims[axis] > 1) {
            return axis;
        }
    }
    return -1;
}

node_attributes attributes_of_leaf(int index) {
    node_attributes made = {0};
    made.leaf.index = index;
    return made;
}

node_attributes attributes_of_reduction(int32_t reduced_axes) {
    node_attributes made = {0};
    made.reduced_axes = reduced_axes;
    return made;
}
