#include "kernels/axis_order.h"

#include "base/numbers.h"

#include <string.h>

bool axis_orders_suit(const kernel_target *target) {
    return target->style == KERNEL_SHARED;
}

uint32_t padded_extent(uint32_t extent) {
    return extent <= 4 ? 4 : ROUND_UP(extent, 8);
}

int axis_order_axis(const axis_order *order, int place) {
    return place + order->shift[place];
}

int axis_order_place(const axis_order *order, int axis) {
    int place = 0;
    while (axis_order_axis(order, place) != axis) {
        place++;
    }
    return place;
}

bool axis_order_is_row_major(const axis_order *order) {
    return memcmp(order->shift, (axis_order){0}.shift, sizeof order->shift) == 0;
}

axis_order axis_order_moving_last(int rank, int first, int count) {
    axis_order order = {0};
    for (int place = first; place < rank; place++) {
        order.shift[place] = (int8_t)(place < rank - count ? count : first + count - rank);
    }
    return order;
}

axis_order axis_order_of(const view *v, int rank, const uint32_t *extent) {
    int places[YK_MAX_RANK];
    int sorted[YK_MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < rank; axis++) {
        if (extent[axis] == 1 || v->stride[axis] == 0) {
            continue;
        }
        int at = count;
        for (; at > 0 && v->stride[sorted[at - 1]] < v->stride[axis]; at--) {
            sorted[at] = sorted[at - 1];
        }
        sorted[at] = axis;
        places[count++] = axis;
    }
    axis_order order = {0};
    for (int i = 0; i < count; i++) {
        order.shift[places[i]] = (int8_t)(sorted[i] - places[i]);
    }
    return order;
}

view view_in_order(int storage, yk_dtype type, int rank, const uint32_t *extent,
                   const axis_order *order, uint64_t *elements) {
    view result = {.storage = storage, .type = type};
    *elements = 1;
    for (int place = rank - 1; place >= 0; place--) {
        int axis = axis_order_axis(order, place);
        result.stride[axis] = (uint32_t)*elements;
        *elements *=
            order->padded && place == rank - 1 ? padded_extent(extent[axis]) : extent[axis];
    }
    return result;
}

uint32_t aligned_run(uint32_t steps) {
    return steps % 8 == 0 ? 8 : steps % 4 == 0 ? 4 : 1;
}

uint32_t view_aligned_run(const view *v, int rank, const uint32_t *extent, int axis) {
    uint32_t steps = v->stride[axis] == 1 || extent[axis] == 1 ? v->offset : 1;
    for (int other = 0; other < rank; other++) {
        steps |= other != axis && extent[other] > 1 ? v->stride[other] : 0;
    }
    return aligned_run(steps);
}

static void reorder(uint32_t *numbers, int rank, const axis_order *order) {
    uint32_t given[YK_MAX_RANK];
    memcpy(given, numbers, (size_t)rank * sizeof *numbers);
    for (int place = 0; place < rank; place++) {
        numbers[place] = given[axis_order_axis(order, place)];
    }
}

void fused_reorder(fused *work, int lead, const axis_order *order) {
    int rank = work->rank - lead;
    reorder(work->extent + lead, rank, order);
    for (int i = 0; i < work->expression.operand_count; i++) {
        reorder(work->operands[i].stride + lead, rank, order);
    }
    for (int i = 0; i < work->expression.result_count; i++) {
        reorder(work->outputs[i].stride + lead, rank, order);
    }
}
