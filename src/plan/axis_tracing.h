/* Following an axis from node to node of a program. */
#ifndef YOKE_PLAN_AXIS_TRACING_H
#define YOKE_PLAN_AXIS_TRACING_H

#include "graph/axes.h"
#include "plan/program.h"

/* As axes_of, for any node. A view's loops are its axes, and an axis of its input follows one only
 * if the view leaves it as it is. */
axes trace_axes(const program *p, int id);

/* The loop of node `id` that one of its inputs' marked axes follows, or -1. `marks` has an axis or
 * -1 for each node. The loop of the result's first such axis is preferred, and a summed one comes
 * last. */
int trace_loop(const program *p, int id, const axes *a, const int *marks);

/* Whether each of its elements comes from at most one element of each input. */
bool trace_is_pointwise(const node *n);

/* Whether it is a kernel that fills this axis though no input has it, as a scatter does. */
bool trace_creates_axis(const program *p, int id, int axis);

/* Marks with 1 the products whose columns reach a log-sum-exp or a maximum, or did so in an earlier
 * read, and all other nodes with -1. */
void trace_find_classifiers(const program *p, int *marks);

#endif
