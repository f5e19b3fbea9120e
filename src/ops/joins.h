/* Joining tensors along an axis. */
#ifndef YOKE_OPS_JOINS_H
#define YOKE_OPS_JOINS_H

#include "graph/graph.h"

/* A tensor, or a scalar that fills `extent` elements along the axis. */
typedef struct joined {
    int node;
    int64_t extent;
} joined;

/* The parts have one type, and fit `shape` on the other axes. It overwrites them. */
int build_join(graph *g, yk_shape shape, int axis, joined *parts, int count);

/* A scalar to fill with. */
int build_filler(graph *g, yk_dtype type, double value);

#endif
