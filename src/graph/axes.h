/* A node's loops, and how its operands follow them. This one description drives shape checks, the
 * batch axis, placement and tiling. */
#ifndef YOKE_GRAPH_AXES_H
#define YOKE_GRAPH_AXES_H

#include "graph/node.h"

/* For a tensor's axis that follows no loop: every piece of the work takes all of it. */
#define AXIS_WHOLE (-1)

/* The loop that each axis of a tensor follows. */
typedef struct axis_map {
    int loop[YK_MAX_RANK];
} axis_map;

typedef struct axes {
    yk_shape loops;
    axis_map inputs[NODE_MAX_INPUTS];
    axis_map output;
} axes;

/* For any node with inputs but a view. False if the operands
 * disagree on a rank or an extent. */
bool axes_of(const node *n, const node *const *inputs, axes *result);

/* For a tensor that is broadcast against one whose axes follow `against`. */
axis_map axes_broadcast(const node *n, int rank, const axis_map *against);

/* Each axis follows the loop of its own number. */
axis_map axes_identity(void);

/* The axis of a tensor that follows a loop, or -1. */
int axes_find(const axis_map *map, int rank, int loop);

/* The loop along which devices share the node's work, or -1, and the samples along it. A loop that
 * the result keeps is preferred to one that is summed over. */
int axes_batch_loop(const axes *a, const node *n, const node *const *inputs, int64_t *rows);

/* Sets a new node's batch axis from its inputs'. */
void axes_inherit_batch(node *n, const node *const *inputs);

#endif
