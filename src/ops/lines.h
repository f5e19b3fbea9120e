/* An op along one axis sees its tensors as [outer, length, inner]. A line is the `length` elements
 * that share their places on the other two axes. */
#ifndef YOKE_OPS_LINES_H
#define YOKE_OPS_LINES_H

#include "graph/graph.h"
#include "ops/op_kernel.h"

/* How an op's tensors are folded into lines. */
typedef struct folding {
    int axis;
    /* A reshape keeps the batch axis only if it is the first of the axes that are merged with it,
     * so these two axes are exchanged first. They count from the end if they follow `axis`. */
    int exchanged[2];
} folding;

/* The folding that keeps the batch axis of x. */
folding folding_of(const graph *g, int x, int axis);

int build_fold(graph *g, const folding *how, int x);

/* Undoes build_fold. `shape` may have any number of axes in the place of the folding's axis. */
int build_unfold(graph *g, const folding *how, int lines, yk_shape shape);

/* An op along the batch axis leaves no batch axis. If x has none but `like` has one, this gives a
 * copy of x that the devices share along the same axis. Otherwise it gives x. */
int build_batch_like(graph *g, int x, int like);

/* The broadcast sum of two partial results. It is f32, or i32 if they are, and then wraps round. */
int build_sum_of_two(graph *g, int a, int b);

/* A kernel's operand with three axes, and with a stride of 0 wherever it may be broadcast. */
view lines_operand(const op_piece *piece, const view *operands, int operand);

#endif
