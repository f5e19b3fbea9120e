/* A task as a nest of loops, and which loop each axis of its tensors follows. */
#ifndef YOKE_PLAN_PLACE_LOOPS_H
#define YOKE_PLAN_PLACE_LOOPS_H

#include "graph/axes.h"
#include "ops/op_kernel.h"
#include "plan/place/place.h"

#define MAX_USES (2 * EXPRESSION_MAX_OPERANDS + EXPRESSION_MAX_RESULTS)

/* A tensor that some work reads or writes. */
typedef struct use {
    int node;
    axis_map map;
} use;

typedef struct loop_nest {
    const node *anchor; /* a reduction or a kernel, or NULL */
    axes axes;
    use output;
    uint64_t output_size; /* of an element as it is stored, after any epilogue */
    int use_count;
    use uses[MAX_USES]; /* what it reads */
} loop_nest;

/* Sets a task's loops and its uses: the anchor's, then the result's. */
void loops_of_task(const program *p, const task *t, loop_nest *w);

/* For work that passes over each element of node `id`. */
void loops_of_elements(const program *p, loop_nest *w, int id);

bool loops_is_summed(const program *p, const loop_nest *w, int loop);

/* An epilogue needs whole sums. This gives two jobs for where they are cut: the anchor alone, and
 * the epilogue, which is cut like it along the loops that it keeps. */
void loops_separate_epilogue(const program *p, const loop_nest *w, const job *whole, arena *memory,
                             job halves[2]);

/* The part of a tensor that a box of the loops touches. */
box loops_box(const program *p, const use *u, const box *loops);
op_piece loops_op_piece(const program *p, const loop_nest *w, const box *loops);

/* A reduction runs in the order in which its terms lie on the device, so the problem has its axes
 * in their places in that order. */
axis_order loops_reduce_order(const rewritten_program *r, const loop_nest *w, int device);
reduce_problem loops_reduce_problem(const loop_nest *w, const box *loops, const axis_order *order);

#endif
