/* The regions that backward computes again (activation checkpointing). Placing only names them;
 * rewrite/repeat.c copies their nodes. */
#ifndef YOKE_PLAN_PLACE_REGIONS_H
#define YOKE_PLAN_PLACE_REGIONS_H

#include "graph/graph.h"
#include "plan/program.h"

/* Sets the `region` of each node of the program. `ids` has the graph's node for each of them, and
 * `filter` picks the scopes. */
void regions_mark(const char *filter, const graph *g, const int *ids, program *p);

#endif
