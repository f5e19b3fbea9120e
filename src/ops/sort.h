/* Sorting along lines. */
#ifndef YOKE_OPS_SORT_H
#define YOKE_OPS_SORT_H

#include "graph/graph.h"

/* For i32 keys [outer, length, inner], the positions that sort each line in ascending order. Equal
 * keys keep their order. */
int build_order(graph *g, int keys);

#endif
