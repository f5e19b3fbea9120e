/* Words for the nodes of the program that was last extracted. */
#ifndef YOKE_RUNTIME_CAPTIONS_H
#define YOKE_RUNTIME_CAPTIONS_H

#include "base/text.h"
#include "plan/plan.h"

/* The node's op, after that of an anchor that is fused with it, unless that is -1: "convolve +
 * relu". */
phrase caption_op(const yk_context *yk, int id, int anchor);

/* The scope that the anchor, or else the node, was made in; or for a parameter and its update, its
 * name. It may be empty. */
const char *caption_scope(const yk_context *yk, int id, int anchor);

typedef struct command_caption {
    phrase op; /* after what the command does for it, if not computing it: "merge matmul" */
    const char *scope;
    bool backward;
} command_caption;

/* For a command of that program's plan. */
command_caption caption_command(const yk_context *yk, const plan *p, const command *c);

#endif
