#include "ops/lines.h"

#include "base/shape.h"
#include "ops/elementwise.h"

folding folding_of(const graph *g, int x, int axis) {
    const node *n = graph_node(g, x);
    int batch = n->batch_axis;
    int first = batch < axis ? 0 : axis + 1;
    if (batch <= first || shape_span(node_shape(n), first, batch) == 1) {
        return (folding){axis};
    }
    int origin = batch < axis ? 0 : n->rank;
    return (folding){axis, {first - origin, batch - origin}};
}

static int exchange_axes(graph *g, const folding *how, int x) {
    if (how->exchanged[0] == how->exchanged[1]) {
        return x;
    }
    return build_transpose(g, x, build_axis(g, x, how->exchanged[0]),
                           build_axis(g, x, how->exchanged[1]));
}

int build_fold(graph *g, const folding *how, int x) {
    x = exchange_axes(g, how, x);
    yk_shape s = graph_shape(g, x);
    return build_reshape(g, x,
                         YK_SHAPE(shape_span(s, 0, how->axis), s.dims[how->axis],
                                  shape_span(s, how->axis + 1, s.rank)));
}

int build_unfold(graph *g, const folding *how, int lines, yk_shape shape) {
    int origin = how->exchanged[0] < 0 ? shape.rank : 0;
    int first = origin + how->exchanged[0];
    int second = origin + how->exchanged[1];
    yk_shape exchanged = shape;
    exchanged.dims[first] = shape.dims[second];
    exchanged.dims[second] = shape.dims[first];
    return exchange_axes(g, how, build_reshape(g, lines, exchanged));
}

int build_batch_like(graph *g, int x, int like) {
    const node *model = graph_node(g, like);
    int axis = model->batch_axis;
    if (axis < 0 || graph_node(g, x)->batch_axis >= 0 || axis >= graph_node(g, x)->rank) {
        return x;
    }
    int copy = build_expand(g, x, graph_shape(g, x));
    if (copy != NO_NODE) {
        node *n = &graph_record(g, copy)->node;
        n->batch_axis = axis;
        n->batch_rows = n->dims[axis] == model->dims[axis] ? model->batch_rows : n->dims[axis];
    }
    return copy;
}

int build_sum_of_two(graph *g, int a, int b) {
    /* OpenCL leaves the overflow of signed integers undefined. */
    static const op op_wrapping_add = {"add", OP_ELEMENTWISE, "TO_INT(TO_UINT($0) + TO_UINT($1))"};
    return graph_node(g, a)->type == YK_I32
               ? build_typed(g, &op_wrapping_add, YK_I32, (int[NODE_MAX_INPUTS]){a, b})
               : FORMULA(g, &op_add, a, b);
}

view lines_operand(const op_piece *piece, const view *operands, int operand) {
    view broadcast = operands[operand];
    for (int axis = 0; axis < 3; axis++) {
        broadcast.stride[axis] *= piece->inputs[operand].extent[axis] > 1;
    }
    return broadcast;
}
