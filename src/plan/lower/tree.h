/* The binary tree over some devices: within each rank first, then each host, then all of them, so
 * that as few edges as possible cross the network. It is turned for each root, and with roots
 * spread evenly every link carries the same. */
#ifndef YOKE_PLAN_LOWER_TREE_H
#define YOKE_PLAN_LOWER_TREE_H

#include "plan/machine.h"

/* Both are places in the list of devices. */
typedef struct tree_edge {
    int parent;
    int child;
} tree_edge;

/* Writes count - 1 edges, from the leaves up, and gives the top. That is `root`, if the list has
 * it.
 */
int tree_build(const machine *m, const int *devices, int count, int root, tree_edge *edges);

#endif
