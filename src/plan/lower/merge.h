/* Merging partial results, always in a fixed order. */
#ifndef YOKE_PLAN_LOWER_MERGE_H
#define YOKE_PLAN_LOWER_MERGE_H

#include "plan/lower/emit.h"

/* Where a kernel that splits its sum leaves the parts. */
typedef struct stack {
    piece first;
    uint32_t count;
    fused store; /* for the kernel: writes part i to layer i */
} stack;

/* Each layer lies in `order`, which has no padding. */
void stack_begin(lowerer *state, stack *s, int device, const box *b, const axis_order *order,
                 uint32_t count);

/* Lets the storage of a dense piece grow into a stack, of which it is the first layer. */
void stack_on(lowerer *state, stack *s, const piece *first, uint32_t count);

/* Merges the layers into `result`, which has a part axis of extent 1, then the box's. */
void stack_merge(lowerer *state, const stack *s, const merging *how, const fused *given);

/* A reduction into `result` over the box `output`, in as many stages as it needs. */
void emit_reduction(lowerer *state, int device, const reduce_problem *problem, const fused *source,
                    const box *output, const fused *result);

/* Brings all the parts to a device, in one hop, and merges them there, its own first. */
piece merge_directly(lowerer *state, const merging *how, const piece *parts, int count, int device);

/* Sums parts, at most one from each device, up a binary tree with `root` at its top. It
 * overwrites them. What leaves a device is rounded to `sent`; the sums and the result are f32. */
piece merge_up_tree(lowerer *state, piece *parts, int count, int root, yk_dtype sent);

#endif
