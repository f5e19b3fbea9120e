#include "tools/bench/workload.h"

#include "base/numbers.h"

#include <string.h>

size_t extents_elements(const extents *e) {
    size_t elements = 1;
    for (int axis = 0; axis < e->rank; axis++) {
        elements *= e->of[axis];
    }
    return elements;
}

size_t extents_address(const extents *e, const view *v, size_t index) {
    return view_address(v, e->rank, e->of, index);
}

workload workload_of_convolution(convolution_problem problem) {
    window *w = &problem.window;
    for (int axis = 0; axis < 2; axis++) {
        w->stride[axis] = MAX(w->stride[axis], 1);
        w->dilation[axis] = MAX(w->dilation[axis], 1);
        uint32_t reach = (w->size[axis] - 1) * w->dilation[axis] + 1;
        w->output[axis] = (w->input[axis] + 2 * w->padding[axis] - reach) / w->stride[axis] + 1;
    }
    return (workload){.convolves = true, .convolution = problem};
}

static extents with_axis(extents e, int axis, uint32_t extent) {
    memmove(e.of + axis + 1, e.of + axis, (size_t)(e.rank++ - axis) * sizeof *e.of);
    e.of[axis] = extent;
    return e;
}

static extents convolution_extents(const convolution_problem *p, int tensor) {
    const window *shape = &p->window;
    extents x = {4, {p->batch, p->in_channels, shape->input[0], shape->input[1]}};
    extents w = {4, {p->out_channels, p->in_channels, shape->size[0], shape->size[1]}};
    extents y = {4, {p->batch, p->out_channels, shape->output[0], shape->output[1]}};
    if (p->groups) {
        x = with_axis(x, 1, p->groups);
        w = with_axis(w, 0, p->groups);
        y = with_axis(y, 1, p->groups);
    }
    const extents *roles[][3] = {
        [CONVOLUTION_FORWARD] = {&x, &w, &y},
        [CONVOLUTION_INPUT_GRADIENT] = {&y, &w, &x},
        [CONVOLUTION_WEIGHT_GRADIENT] = {&x, &y, &w},
    };
    return *roles[p->direction][tensor];
}

extents workload_extents(const workload *w, int tensor) {
    if (w->convolves) {
        return convolution_extents(&w->convolution, tensor);
    }
    const matmul_problem *p = &w->matmul;
    extents e = {2,
                 {tensor == WORKLOAD_SECOND ? p->k : p->m, tensor == WORKLOAD_FIRST ? p->k : p->n}};
    for (int axis = 0; axis < p->batch_rank; axis++) {
        e = with_axis(e, axis, p->batch[axis]);
    }
    return e;
}

extents workload_part_extents(const workload *w, uint32_t parts) {
    return with_axis(workload_extents(w, WORKLOAD_RESULT), 0, parts);
}

axis_order workload_order(const workload *w, const kernel_target *target, int tensor) {
    int rank = workload_extents(w, tensor).rank;
    bool transposed = tensor != WORKLOAD_RESULT && w->transposed[tensor];
    axis_order order = w->convolves
                           ? convolution_order(target, &w->convolution, (convolution_tensor)tensor)
                           : axis_order_moving_last(rank, rank - 2, transposed ? 1 : 2);
    order.padded = false;
    return order;
}

view workload_view(const workload *w, const kernel_target *target, int tensor, yk_dtype type) {
    extents e = workload_extents(w, tensor);
    axis_order order = workload_order(w, target, tensor);
    return view_in_order(tensor, type, e.rank, e.of, &order, &(uint64_t){0});
}

double workload_operations(const workload *w) {
    const matmul_problem *p = &w->matmul;
    return 2 * (w->convolves ? convolution_work(&w->convolution)
                             : (double)matmul_batches(p) * p->m * p->n * p->k);
}

uint32_t workload_parts(const workload *w, const kernel_target *target) {
    return w->convolves ? convolution_parts(target, &w->convolution)
                        : matmul_parts(target, &w->matmul);
}

bool workload_launch(const workload *w, const kernel_target *target, const view *operands,
                     const fused *result, launch *built) {
    return w->convolves
               ? convolution_launch(target, &w->convolution, operands, operands + 1, result, built)
               : matmul_launch(target, &w->matmul, operands, operands + 1, result, built);
}

reference_sum workload_reference(const workload *w, const float *first, const float *second,
                                 size_t index) {
    return w->convolves ? reference_convolution(&w->convolution, first, second, index)
                        : reference_matmul(&w->matmul, first, second, index);
}
