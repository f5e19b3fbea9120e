/* The gradients that parameters gather, within a step and across steps. */
#ifndef YOKE_RUNTIME_GRADIENTS_H
#define YOKE_RUNTIME_GRADIENTS_H

#include "state/parameters.h"

/* Adds the gradients of a loss to the parameters that a filter picks and that are not frozen. False
 * if it reaches none. */
bool gradients_add(yk_context *yk, int loss, const char *filter);

/* The gradient that no update has consumed, without the loss scale; or NO_NODE. Any arithmetic is
 * recorded afresh, so that it fuses into its one user. */
int parameter_gradient(yk_context *yk, parameter *p);

/* Records the updates that keep unconsumed gradients for later steps. */
void gradients_keep(yk_context *yk);

/* The parameter that a node is. NULL, and the step fails, for a buffer or any other node. */
parameter *trainable_of_node(yk_context *yk, int id);

#endif
