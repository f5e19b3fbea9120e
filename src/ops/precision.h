/* Mixed precision. Nodes stay f32 in the graph, so that neither ops nor callers see it. Some
 * element-wise nodes are marked as narrow: they round to 16 bits, and take 16 bits if they are
 * stored. Those are the results and operands of products (matmul, convolution and attention), the
 * results of public calls between two products, and the gradients of all these.
 *
 * In a graph whose precision is f32, these functions change nothing. */
#ifndef YOKE_OPS_PRECISION_H
#define YOKE_OPS_PRECISION_H

#include "graph/graph.h"

/* What a product takes in place of x. */
int precision_operand(graph *g, int x);

/* What a product's call gives in place of its kernel's node, whose partial sums must stay f32. */
int precision_product(graph *g, int sums);

/* A copy of x. After a kernel, it is an element-wise node that may become narrow. */
int precision_copy(graph *g, int x);

/* What the host fetches in place of x: a node that keeps x's type even if x becomes narrow. */
int precision_fetched(graph *g, int x);

/* The gradient of `value`, narrow if that is. */
int precision_gradient(graph *g, int value, int gradient);

/* Makes a concat of gradients narrow if all its parts but the scalars are, which rounds nothing. */
void precision_join(graph *g, int concat);

/* The type in which the devices hold a node. */
yk_dtype precision_storage(const graph *g, int id);

#endif
