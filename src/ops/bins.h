/* Combining the values that have equal indices, in time that is nearly proportional to the sizes of
 * the operands and the result. */
#ifndef YOKE_OPS_BINS_H
#define YOKE_OPS_BINS_H

#include "graph/graph.h"
#include "kernels/bins.h"

/* Where a scatter's values go. Several scatters with the same destinations share one sort. */
typedef struct destinations {
    int indices; /* [outer, picks, inner] */
    int64_t rows;
    int order; /* NO_NODE until the indices have been sorted */
} destinations;

/* Combines values [outer, picks, inner] into [outer, rows, inner]. Either the values or the indices
 * may be broadcast along the first and the last axis. Indices that are out of range add nothing. A
 * float sum is f32 and has a gradient, but then the values may not be broadcast. */
int build_bins(graph *g, bin_kind kind, int values, destinations *to);

#endif
