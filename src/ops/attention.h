/* What planning needs to know of attention's nodes, to give a long sequence two passes. */
#ifndef YOKE_OPS_ATTENTION_H
#define YOKE_OPS_ATTENTION_H

#include "graph/node.h"
#include "kernels/attention.h"

/* Whether the node is the one of an attention that gives what `mode` says. */
bool attention_node_is(const node *n, attention_mode mode);

/* Given one of attention's ops, the op for another mode with the same grouping of heads. */
const op *attention_op_in_mode(const op *o, attention_mode mode);

#endif
