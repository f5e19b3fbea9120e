/* Sends what an owner has computed of a stored value to that value's replicas. */
#ifndef YOKE_PLAN_LOWER_PUBLISH_H
#define YOKE_PLAN_LOWER_PUBLISH_H

#include "plan/lower/emit.h"

/* Where new content for some of a stored value goes on a device. False if it has no such block. */
bool find_target(lowerer *state, int id, int device, const box *b, piece *target);

/* Copies a piece of the stored value `id`, which its owner has just written, to the replicas. */
void publish(lowerer *state, int id, const piece *updated);

/* Fills each 16-bit copy that the program marks as stale, from the shards of its weight. This comes
 * before all other work, and takes the copies in the order of their first use. */
void publish_stale_copies(lowerer *state);

#endif
