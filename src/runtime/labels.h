/* Words for the nodes of the program that was last extracted. */
#ifndef YOKE_RUNTIME_LABELS_H
#define YOKE_RUNTIME_LABELS_H

#include "base/text.h"

/* The node's op, after that of an anchor that is fused with it, unless that is -1: "convolve +
 * relu". */
phrase label_op(const yk_context *yk, int id, int anchor);

/* The scope that the anchor, or else the node, was made in; or for a parameter and its update, its
 * name. It may be empty. */
const char *label_scope(const yk_context *yk, int id, int anchor);

#endif
