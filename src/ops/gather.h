/* Picking elements by index, and summing them back into their places. */
#ifndef YOKE_OPS_GATHER_H
#define YOKE_OPS_GATHER_H

#include "ops/bins.h"

/* Refuses indices that are not i32, and makes the step check that they are below `rows`. False if
 * the step has failed. */
bool gather_check_indices(graph *g, int indices, int64_t rows);

/* As yk_gather, for indices that are known to be in range and to fit the other axes exactly. */
int build_gather(graph *g, int x, int axis, int indices);

/* The rest work on lines (ops/lines.h), and their indices may be broadcast along the first and the
 * last axis. An index that is out of range picks zero, and adds nothing. */

int build_gather_lines(graph *g, int x, int indices);

/* As build_gather_lines, but the gradient is a gather too, by the indices `back`. */
int build_gather_both_ways(graph *g, int x, int indices, int back);

/* Sums the values that have equal indices, by the cheaper of the two methods. The sums of integers
 * are i32, and all others f32. */
int build_scatter_sum(graph *g, int values, destinations *to);

#endif
