#include "bench/workload.h"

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
    size_t address = v->offset;
    for (int axis = e->rank - 1; axis >= 0; axis--) {
        address += index % e->of[axis] * v->stride[axis];
        index /= e->of[axis];
    }
    return address;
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

view workload_operand(const workload *w, int tensor, yk_dtype type) {
    extents e = workload_extents(w, tensor);
    view v = view_dense(tensor, type, e.rank, e.of);
    if (w->transposed[tensor]) {
        v.stride[e.rank - 2] = 1;
        v.stride[e.rank - 1] = e.of[e.rank - 2];
    }
    return v;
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
