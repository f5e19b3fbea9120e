/* Chooses the parameters that are divided among the devices (tensor parallelism) instead of being
 * replicated: those whose gradients would cost far more traffic than their activations, and those
 * that would not fit otherwise. */
#ifndef YOKE_PLAN_PLACE_SPLITTING_H
#define YOKE_PLAN_PLACE_SPLITTING_H

#include "plan/place/rules.h"

/* The place of a new parameter, which may be loaded before any step shows its use. `replica_bytes`
 * is the size of the parameters that are replicated already. */
int splitting_guess(const placement_rules *rules, const char *name, yk_shape shape, uint64_t bytes,
                    uint64_t replica_bytes);

/* Writes a place for every leaf. `after_read` says that a read of this step has kept values. False
 * for lack of memory. */
bool splitting_choose(const placement_rules *rules, const program *source,
                      const parameter_leaves *leaves, bool after_read, int *places);

#endif
