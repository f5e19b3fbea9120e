/* Picking elements by index. */
#ifndef YOKE_OPS_GATHER_H
#define YOKE_OPS_GATHER_H

#include "graph/graph.h"

/* As yk_gather, for indices that are known to be in range and to fit the other axes exactly. */
int build_gather(graph *g, int x, int axis, int indices);

#endif
