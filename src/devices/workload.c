#include "devices/workload.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "kernels/reduce.h"

#include <stdlib.h>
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
    return (workload){WORKLOAD_CONVOLUTION, .convolution = problem};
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

static extents attention_extents(const attention_problem *p, int tensor) {
    uint32_t heads = p->extent[ATTENTION_HEADS];
    uint32_t tokens = p->extent[ATTENTION_QUERIES];
    uint32_t columns = p->key_width;
    switch (tensor) {
    case WORKLOAD_RESULT:
        columns = p->mode == ATTENTION_STATISTICS ? 2 : columns;
        return (extents){4, {1, heads, tokens, columns}};
    case WORKLOAD_BY_PRODUCT:
        columns = p->mode == ATTENTION_KEYS_GRADIENT ? columns : 0;
        return (extents){4, {1, heads, tokens, p->mode == ATTENTION_ONLINE ? 2 : columns}};
    case WORKLOAD_SAVED:
        return (extents){2, {3, heads * tokens}};
    default:
        return (extents){4, {2, heads, tokens, columns}};
    }
}

extents workload_extents(const workload *w, int tensor) {
    if (w->kind == WORKLOAD_ATTENTION) {
        return attention_extents(&w->attention, tensor);
    }
    if (tensor > WORKLOAD_RESULT) {
        return (extents){2, {0, 0}};
    }
    if (w->kind == WORKLOAD_CONVOLUTION) {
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

size_t workload_elements(const workload *w, int tensor) {
    extents e = workload_extents(w, tensor);
    return extents_elements(&e);
}

extents workload_part_extents(const workload *w, uint32_t parts) {
    return with_axis(workload_extents(w, WORKLOAD_RESULT), 0, parts);
}

axis_order workload_order(const workload *w, const kernel_target *target, int tensor) {
    int rank = workload_extents(w, tensor).rank;
    bool transposed = tensor < WORKLOAD_RESULT && w->transposed[tensor];
    axis_order order = w->kind == WORKLOAD_CONVOLUTION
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
    return 2 * (w->kind == WORKLOAD_MATMUL        ? (double)matmul_batches(p) * p->m * p->n * p->k
                : w->kind == WORKLOAD_CONVOLUTION ? convolution_work(&w->convolution)
                                                  : attention_work(&w->attention));
}

uint32_t workload_parts(const workload *w, const kernel_target *target) {
    return w->kind == WORKLOAD_MATMUL        ? matmul_parts(target, &w->matmul)
           : w->kind == WORKLOAD_CONVOLUTION ? convolution_parts(target, &w->convolution)
                                             : attention_parts(target, &w->attention);
}

static bool launch_attention(const workload *w, const kernel_target *target, const view *pair,
                             const fused *result, launch *built) {
    uint32_t heads = w->attention.extent[ATTENTION_HEADS];
    uint32_t tokens = w->attention.extent[ATTENTION_QUERIES];
    view operands[ATTENTION_OPERANDS] = {
        [ATTENTION_Q] = pair[0],
        [ATTENTION_K] = pair[1],
        [ATTENTION_V] = pair[0],
        [ATTENTION_SAVED] =
            view_dense(WORKLOAD_SAVED, YK_F32, 4, (uint32_t[]){1, heads, tokens, 2}),
        [ATTENTION_D] = pair[1],
        [ATTENTION_DELTAS] =
            view_dense(WORKLOAD_SAVED, YK_F32, 4, (uint32_t[]){1, heads, tokens, 1}),
    };
    operands[ATTENTION_V].offset += pair[0].stride[0];
    operands[ATTENTION_D].offset += pair[1].stride[0];
    operands[ATTENTION_DELTAS].offset = 2 * heads * tokens;
    extents beside = workload_extents(w, WORKLOAD_BY_PRODUCT);
    view by_product = view_dense(WORKLOAD_BY_PRODUCT, YK_F32, beside.rank, beside.of);
    return attention_launch(target, &w->attention, operands, result,
                            extents_elements(&beside) > 0 ? &by_product : NULL, built);
}

bool workload_launch(const workload *w, const kernel_target *target, const view *operands,
                     const fused *result, launch *built) {
    switch (w->kind) {
    case WORKLOAD_MATMUL:
        return matmul_launch(target, &w->matmul, operands, operands + 1, result, built);
    case WORKLOAD_CONVOLUTION:
        return convolution_launch(target, &w->convolution, operands, operands + 1, result, built);
    default:
        return launch_attention(w, target, operands, result, built);
    }
}

yk_status workload_store(const workload *w, runner *r, const view *tensor, const float *values,
                         yk_failure *failure) {
    extents e = workload_extents(w, tensor->storage);
    size_t count = extents_elements(&e);
    size_t size = dtype_size(tensor->type);
    char *laid = malloc(count * size);
    if (!laid) {
        return FAIL_HOST_MEMORY(failure);
    }
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = dtype_bits(values[i], tensor->type);
        memcpy(laid + extents_address(&e, tensor, i) * size, &bits, size);
    }
    yk_status status = runner_store(r, tensor->storage, laid, count * size, failure);
    free(laid);
    return status;
}

yk_status workload_clear(const workload *w, runner *r, uint32_t parts, int result,
                         yk_failure *failure) {
    size_t bytes = workload_elements(w, WORKLOAD_RESULT) * sizeof(float);
    TRY(runner_store_nans(r, result, bytes, failure));
    if (parts > 1) {
        TRY(runner_store_nans(r, WORKLOAD_PARTS, parts * bytes, failure));
    }
    size_t beside = workload_elements(w, WORKLOAD_BY_PRODUCT) * sizeof(float);
    return beside > 0 ? runner_store_nans(r, WORKLOAD_BY_PRODUCT, beside, failure) : YK_OK;
}

/* Adds up extent[0] parts of extent[1] floats each. False for lack of memory. */
static bool launch_merge(const kernel_target *target, const uint32_t *extent, int result,
                         launch *built) {
    reduce_problem sum = {
        REDUCE_SUM,        .merging = true, .rank = 2,           {extent[0], extent[1]},
        .reduced = 1 << 0, .components = 1, .component_axis = -1};
    view split = view_dense(WORKLOAD_PARTS, YK_F32, 2, extent);
    fused source;
    fused_begin(&source, 2, extent);
    fused_result(&source, fused_load(&source, &split), NULL);

    uint32_t merged[] = {1, extent[1]};
    view whole = view_dense(result, YK_F32, 2, merged);
    fused store;
    fused_plain_store(&store, 2, merged, &whole);
    return reduce_launch(target, &sum, &source, &store, built);
}

yk_status workload_build(const workload *w, const runner *r, const kernel_target *target,
                         const view *operands, int result, sequence *j, yk_failure *failure) {
    uint32_t parts = workload_parts(w, target);
    uint32_t elements = (uint32_t)workload_elements(w, WORKLOAD_RESULT);
    view part = workload_view(w, target, WORKLOAD_RESULT, YK_F32);
    part.storage = parts > 1 ? WORKLOAD_PARTS : result;
    view output = view_with_lead(&part, elements);
    extents split = workload_part_extents(w, parts);
    fused store;
    fused_plain_store(&store, split.rank, split.of, &output);

    launch built;
    if (!workload_launch(w, target, operands, &store, &built)) {
        return FAIL_HOST_MEMORY(failure);
    }
    TRY(sequence_add_launch(j, r, &built, failure));
    if (parts == 1) {
        return YK_OK;
    }
    return launch_merge(target, (uint32_t[]){parts, elements}, result, &built)
               ? sequence_add_launch(j, r, &built, failure)
               : FAIL_HOST_MEMORY(failure);
}
