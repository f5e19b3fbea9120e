/* Two sweeps decide. The first goes from the results to the leaves, and collects what each value's
 * users wish for. The second goes forward: a value takes the order that a kernel demands of it, or
 * else that of its inputs, or else the one that was wished. */
#include "plan/rewrite/axis_orders.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "ops/op_kernel.h"
#include "plan/views.h"

/* A shorter row would be mostly padding. */
#define MIN_PADDED_ROW 32

typedef enum strength {
    WISH_NONE,
    WISH_PASSED_ON, /* by element-wise work or by a reshape, which can do without */
    WISH_DEMANDED,  /* by a kernel, which would otherwise take a copy */
} strength;

typedef struct wish {
    strength strength;
    axis_order order;
    bool aligned_rows; /* a matmul reads it */
} wish;

typedef struct chooser {
    const program *program;
    const kernel_target *target;
    wish *wishes;
    axis_order *orders;
} chooser;

static const node *node_of(const chooser *c, int id) {
    return &c->program->nodes.items[id];
}

static void extents_of(const node *n, uint32_t *extent) {
    for (int axis = 0; axis < n->rank; axis++) {
        extent[axis] = (uint32_t)n->dims[axis];
    }
}

/* The order in which `to` has the elements that `from` has in a given one. One is a view of the
 * other. False if strides cannot express it. */
static bool follow_view(const node *viewer, const node *from, const node *to, axis_order *order) {
    if (viewer->op->kind == OP_SLICE) {
        return true;
    }
    /* Only the strides' order matters, so a tensor that no storage could hold is left alone. */
    if (shape_elements(node_shape(from)) > UINT32_MAX) {
        return false;
    }
    uint32_t extent[YK_MAX_RANK];
    extents_of(from, extent);
    order->padded = false;
    piece source = {{0, box_whole(node_shape(from))},
                    view_in_order(0, YK_F32, from->rank, extent, order, &(uint64_t){0})};
    piece result = {{0, box_whole(node_shape(to))}};
    if (!(viewer == to ? view_apply : view_undo)(viewer, viewer == to ? from : to, &source,
                                                 &result)) {
        return false;
    }
    extents_of(to, extent);
    *order = axis_order_of(&result.view, to->rank, extent);
    return true;
}

static tensor_need need_of(const chooser *c, const node *n, int tensor) {
    op_piece whole = {n, .output = box_whole(node_shape(n))};
    for (int i = 0; i < n->input_count; i++) {
        whole.inputs[i] = box_whole(node_shape(node_of(c, n->inputs[i])));
    }
    return op_tensor_need(c->target, &whole, tensor);
}

/* Users come in reverse, so among equal wishes that of the first user holds. */
static void add_wish(chooser *c, int id, strength how, axis_order order) {
    wish *w = &c->wishes[id];
    if (how != WISH_NONE && how >= w->strength) {
        w->strength = how;
        w->order = order;
    }
}

static void wish_through_view(chooser *c, int id) {
    const node *n = node_of(c, id);
    const node *input = node_of(c, n->inputs[0]);
    wish own = c->wishes[id];
    /* A reshape that joins axes is free only if they lie side by side. */
    bool joins = n->rank < input->rank && node_is_view(input);
    own.strength = MAX(own.strength, joins ? WISH_PASSED_ON : WISH_NONE);
    if (own.strength != WISH_NONE && follow_view(n, n, input, &own.order)) {
        add_wish(c, n->inputs[0], own.strength, own.order);
    }
    bool keeps_rows =
        n->op->kind != OP_RESHAPE ||
        (n->rank > 0 && input->rank > 0 && n->dims[n->rank - 1] == input->dims[input->rank - 1]);
    c->wishes[n->inputs[0]].aligned_rows |= own.aligned_rows && keeps_rows;
}

/* Whether the node's result is laid out like this input, unless something speaks against it. */
static bool follows(const chooser *c, const node *n, int input) {
    const node *given = node_of(c, n->inputs[input]);
    switch (n->op->kind) {
    case OP_ELEMENTWISE:
        return shape_equal(node_shape(given), node_shape(n));
    case OP_REDUCE:
    case OP_CONCAT:
        return given->rank == n->rank;
    case OP_KERNEL:
        return n->op->kernel->follows_operands;
    default:
        return false;
    }
}

static void wish_for_inputs(chooser *c, int id) {
    const node *n = node_of(c, id);
    if (node_is_view(n)) {
        wish_through_view(c, id);
        return;
    }
    for (int i = 0; i < n->input_count; i++) {
        tensor_need asked = n->op->kind == OP_KERNEL ? need_of(c, n, i) : (tensor_need){0};
        if (asked.kind == NEED_ORDER) {
            add_wish(c, n->inputs[i], WISH_DEMANDED, asked.order);
        } else if (follows(c, n, i) && n->op->kind != OP_REDUCE) {
            axis_order order = c->wishes[id].order;
            order.padded = false;
            add_wish(c, n->inputs[i], MIN(c->wishes[id].strength, WISH_PASSED_ON), order);
        }
        c->wishes[n->inputs[i]].aligned_rows |= asked.kind == NEED_ALIGNED_ROWS;
    }
}

static axis_order choose_computed(const chooser *c, int id) {
    const node *n = node_of(c, id);
    const wish *w = &c->wishes[id];
    bool has_own_way = n->op->kind == OP_KERNEL && !n->op->kernel->follows_operands;
    if (has_own_way) {
        tensor_need asked = need_of(c, n, OP_RESULT);
        if (asked.kind != NEED_NOTHING) {
            return asked.order;
        }
        /* Such a kernel stores rows, and takes any order of the axes before them. */
        bool keeps_rows = n->rank == 0 || w->order.shift[n->rank - 1] == 0;
        return keeps_rows ? w->order : (axis_order){0};
    }
    for (int i = 0; w->strength != WISH_DEMANDED && i < n->input_count; i++) {
        axis_order given = c->orders[n->inputs[i]];
        given.padded = false;
        if (follows(c, n, i) && !axis_order_is_row_major(&given)) {
            return given;
        }
    }
    return w->order;
}

static axis_order choose(const chooser *c, int id) {
    const node *n = node_of(c, id);
    op_kind kind = n->op->kind;
    if (kind == OP_STORED) {
        return c->program->layouts.items[n->attributes.leaf.index].order;
    }
    if (node_is_view(n)) {
        axis_order order = c->orders[n->inputs[0]];
        return follow_view(n, node_of(c, n->inputs[0]), n, &order) ? order : (axis_order){0};
    }
    if (kind != OP_ELEMENTWISE && kind != OP_KERNEL && kind != OP_REDUCE && kind != OP_CONCAT) {
        return (axis_order){0};
    }
    axis_order order = choose_computed(c, id);
    order.padded |= c->wishes[id].aligned_rows && dtype_is_half(n->type) &&
                    n->dims[axis_order_axis(&order, n->rank - 1)] >= MIN_PADDED_ROW;
    /* What a read keeps has a slot of exactly its size. */
    order.padded &= c->program->mode != PROGRAM_READ;
    return order;
}

const axis_order *choose_axis_orders(const program *p, const kernel_target *target, arena *memory) {
    int count = p->nodes.count;
    chooser c = {p, target, ARENA_NEW(memory, wish, count), ARENA_NEW(memory, axis_order, count)};
    for (int id = count - 1; id >= 0; id--) {
        wish_for_inputs(&c, id);
    }
    for (int id = 0; id < count; id++) {
        c.orders[id] = choose(&c, id);
    }
    return c.orders;
}
