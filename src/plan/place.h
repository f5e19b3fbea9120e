/* Cutting a task's loops: among devices, then into tiles that respect each device's limits. */
#ifndef YOKE_PLAN_PLACE_H
#define YOKE_PLAN_PLACE_H

#include "ops/op_kernel.h"
#include "plan/convert.h"

#define MAX_USES (2 * EXPRESSION_MAX_OPERANDS + EXPRESSION_MAX_RESULTS)

/* A tensor that some work reads or writes. */
typedef struct use {
    int node;
    axis_map map;
} use;

typedef struct placement {
    const node *anchor; /* a reduction or a kernel, or NULL */
    axes axes;
    int batch_loop; /* or -1 */
    int64_t batch_rows;
    want want;
    use output;
    int use_count;
    use uses[MAX_USES]; /* what it reads */
    LIST(block) tiles;  /* boxes of its loops */
} placement;

/* For the work of node `id`, which the caller gives its uses. */
void place_begin(const planner *p, placement *w, int id);

/* For work that passes over each element of node `id`. */
void place_begin_elements(const planner *p, placement *w, int id);

/* Adds a recipe's operands, which are broadcast against a tensor of `rank` that follows `map`. */
void place_add_recipe(const planner *p, placement *w, const recipe *r, int rank,
                      const axis_map *map);

/* Adds the tiles of some of the loops on one device. */
void place_tiles(planner *p, placement *w, int device, const box *loops);

/* Shares the batch loop among the devices. Without one, each device does all of the work, and what
 * nobody uses is dropped later. */
void place_on_devices(planner *p, placement *w);

/* Whether a tile covers only part of a summed loop, and what that makes of the result. */
completeness place_completeness(const planner *p, const placement *w);

box place_box(const planner *p, const use *u, const box *loops);
op_piece place_op_piece(const planner *p, const placement *w, const box *loops);
reduce_problem place_reduce_problem(const placement *w, const box *loops);

#endif
