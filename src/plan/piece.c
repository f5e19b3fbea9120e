#include "plan/piece.h"

void box_narrow_extents(const box *b, uint32_t *extent) {
    for (int axis = 0; axis < b->rank; axis++) {
        extent[axis] = (uint32_t)b->extent[axis];
    }
}

axis_order piece_order(const piece *x) {
    uint32_t extent[YK_MAX_RANK];
    box_narrow_extents(&x->block.box, extent);
    return axis_order_of(&x->view, (int)x->block.box.rank, extent);
}

uint32_t piece_aligned_run(const piece *x, int axis) {
    uint32_t extent[YK_MAX_RANK];
    box_narrow_extents(&x->block.box, extent);
    return view_aligned_run(&x->view, (int)x->block.box.rank, extent, axis);
}

box box_in_order(const box *b, const axis_order *order) {
    box result = *b;
    for (int place = 0; place < b->rank; place++) {
        result.start[place] = b->start[axis_order_axis(order, place)];
        result.extent[place] = b->extent[axis_order_axis(order, place)];
    }
    return result;
}

piece piece_within(const piece *whole, const box *b) {
    piece part = {{whole->block.device, *b}, whole->view};
    for (int axis = 0; axis < b->rank; axis++) {
        int64_t skipped = b->start[axis] - whole->block.box.start[axis];
        part.view.offset += (uint32_t)skipped * part.view.stride[axis];
    }
    return part;
}

bool piece_is_dense(const piece *x, int first) {
    const box *b = &x->block.box;
    int64_t expected = 1;
    for (int axis = (int)b->rank - 1; axis >= first; axis--) {
        if (b->extent[axis] > 1 && x->view.stride[axis] != expected) {
            return false;
        }
        expected *= b->extent[axis];
    }
    return true;
}
