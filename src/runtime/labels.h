/* Words for the nodes of the program that was last extracted. */
#ifndef YOKE_RUNTIME_LABELS_H
#define YOKE_RUNTIME_LABELS_H

#include "base/text.h"
#include "plan/plan.h"

/* The node's op, after that of an anchor that is fused with it, unless that is -1: "convolve +
 * relu". */
phrase label_op(const yk_context *yk, int id, int anchor);

/* The scope that the anchor, or else the node, was made in; or for a parameter and its update, its
 * name. It may be empty. */
const char *label_scope(const yk_context *yk, int id, int anchor);

typedef struct command_label {
    phrase op; /* after what the command does for it, if not computing it: "merge matmul" */
    const char *scope;
    bool backward;
} command_label;

/* For a command of that program's plan. */
command_label label_command(const yk_context *yk, const plan *p, const command *c);

#endif
