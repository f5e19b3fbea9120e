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

/* Whether so many bytes of parameters can be loaded only if none is guessed to be replicated. */
bool splitting_needs_all_room(const machine *m, uint64_t total_bytes);

/* Whether the replicas of frozen weights are so large that only a plan can tell if they fit. */
bool splitting_may_overfill(const machine *m, uint64_t frozen_bytes, uint64_t trained_bytes);

/* Writes a place for every leaf, and whether any is split only to save memory. `after_read` says
 * that a read of this step has kept values. False for lack of memory. */
bool splitting_choose(const placement_rules *rules, const program *source,
                      const parameter_leaves *leaves, bool after_read, int *places,
                      bool *for_memory);

#endif
