/* Cutting a task's loops: among devices, then into tiles that respect each device's limits. */
#ifndef YOKE_PLAN_PLACE_PLACE_H
#define YOKE_PLAN_PLACE_PLACE_H

#include "ops/op_kernel.h"
#include "plan/lower/convert.h"

#define MAX_USES (2 * EXPRESSION_MAX_OPERANDS + EXPRESSION_MAX_RESULTS)

/* A tensor that some work reads or writes. */
typedef struct use {
    int node;
    axis_map map;
} use;

typedef struct placement {
    const node *anchor; /* a reduction or a kernel, or NULL */
    axes axes;
    int split_loop; /* or -1 */
    want want;
    use output;
    uint64_t output_size; /* of an element as it is stored, after any epilogue */
    int use_count;
    use uses[MAX_USES]; /* what it reads */
    LIST(block) tiles;  /* boxes of its loops */
} placement;

/* Sets a task's loops and its uses: the anchor's, then the result's. */
void place_task(const planner *p, const task *t, placement *w);

/* An epilogue needs whole sums. This gives two tasks for where they are cut: the anchor alone, and
 * the epilogue, which is cut like it along the loops that it keeps. */
task *place_separate_epilogue(planner *p, const task *t, const placement *w);

bool place_is_summed(const planner *p, const placement *w, int loop);

/* For work that passes over each element of node `id`. */
void place_begin_elements(const planner *p, placement *w, int id);

/* Adds the tiles of some of the loops on one device. */
void place_tiles(planner *p, placement *w, int device, const box *loops);

box place_box(const planner *p, const use *u, const box *loops);
op_piece place_op_piece(const planner *p, const placement *w, const box *loops);

/* A reduction runs in the order in which its terms lie on the device, so the problem has its axes
 * in their places in that order. */
axis_order place_reduce_order(const planner *p, const placement *w, int device);
reduce_problem place_reduce_problem(const placement *w, const box *loops, const axis_order *order);

/* cuts.c */

cuts cuts_of_elements(const planner *p, int id);
cuts cuts_of_task(const planner *p, const task *t, const placement *w);
bool cuts_take_micro_batches(const planner *p, const cuts *c);

/* Adds each device's tiles of a slab. Work that all of them do is dropped later where nobody uses
 * it. */
void cuts_place(planner *p, placement *w, const cuts *c, const slab *s);

/* Whether a tile covers only part of a summed loop, and what that makes of the result. */
completeness cuts_completeness(const planner *p, const placement *w, const cuts *c);

#endif
