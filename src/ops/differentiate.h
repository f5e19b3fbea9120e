/* Reverse-mode gradients on the whole-batch graph. */
#ifndef YOKE_OPS_DIFFERENTIATE_H
#define YOKE_OPS_DIFFERENTIATE_H

#include "graph/graph.h"

/* Appends the nodes that compute the gradients of a loss of one element. Gives, for each node up to
 * the loss, its gradient or NO_NODE; the caller frees that. NULL if the step fails. */
int *differentiate(graph *g, int loss);

/* The sum of two gradients of one parameter, either of which may be NO_NODE. */
int accumulate_gradient(graph *g, int first, int second);

#endif
