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

static extents convolution_extents(const convolution_problem *p, int tensor) {
    const window *shape = &p->window;
    extents x = {4, {p->batch, p->in_channels, shape->input[0], shape->input[1]}};
    extents w = {4, {p->out_channels, p->in_channels, shape->size[0], shape->size[1]}};
    extents y = {4, {p->batch, p->out_channels, shape->output[0], shape->output[1]}};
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
    return (extents){
        2, {tensor == WORKLOAD_SECOND ? p->k : p->m, tensor == WORKLOAD_FIRST ? p->k : p->n}};
}

extents workload_part_extents(const workload *w, uint32_t parts) {
    extents whole = workload_extents(w, WORKLOAD_RESULT);
    extents split = {whole.rank + 1, {parts}};
    memcpy(split.of + 1, whole.of, (size_t)whole.rank * sizeof *whole.of);
    return split;
}

view workload_operand(const workload *w, int tensor, yk_dtype type) {
    extents e = workload_extents(w, tensor);
    return w->transposed[tensor] ? (view){tensor, type, .stride = {1, e.of[0]}}
                                 : view_dense(tensor, type, e.rank, e.of);
}

double workload_operations(const workload *w) {
    if (!w->convolves) {
        return 2.0 * w->matmul.m * w->matmul.n * w->matmul.k;
    }
    const convolution_problem *p = &w->convolution;
    return 2.0 * p->batch * p->in_channels * p->out_channels * p->window.output[0] *
           p->window.output[1] * p->window.size[0] * p->window.size[1];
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
