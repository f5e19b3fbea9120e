/* The regions that backward computes again (activation checkpointing). Placing only names them;
 * rewrite/repeat.c copies their nodes. */
#ifndef YOKE_PLAN_PLACE_REGIONS_H
#define YOKE_PLAN_PLACE_REGIONS_H

#include "graph/graph.h"
#include "plan/program.h"

/* Sets the `region` of each node of the program. `ids` has the graph's node for each of them, and
 * `filter` picks the scopes. */
void regions_mark(const char *filter, const graph *g, const int *ids, program *p);

/* Adds terms for the model's repeated blocks to `filter`, as far as its `size` allows. A block is a
 * scope whose name differs from another's only in the number that ends it, such as "layers.3". If
 * there are none, the outermost scopes are the blocks. False for lack of memory. */
bool regions_find_blocks(const graph *g, char *filter, size_t size);

#endif
