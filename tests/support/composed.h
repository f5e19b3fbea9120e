/* Small models that take the planner's less usual paths: tied and split weights, large logits,
 * groups of samples, and work across the batch. Their ops are smooth, so that rounding cannot make
 * two runs part. */
#ifndef YOKE_TESTS_COMPOSED_H
#define YOKE_TESTS_COMPOSED_H

#include "support/random_graphs.h"

#define COMPOSED_MODELS 4

/* Records the loss on a batch that depends on its size alone. Each model has the scopes `first` and
 * `second`, and then `head`. */
yk_tensor composed_loss(yk_context *yk, int model, int64_t rows);

/* Any placement that suits so many devices, and the models' names. */
yk_placement_options random_placement(dice *d, int devices);

#endif
