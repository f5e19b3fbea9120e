/* The one routine that turns the blocks that a value has into the block that a kernel needs:
 * uploads, transfers, gathers and reductions all come from here. */
#ifndef YOKE_PLAN_LOWER_CONVERT_H
#define YOKE_PLAN_LOWER_CONVERT_H

#include "plan/lower/emit.h"

typedef enum want {
    WANT_VALUE,
    WANT_VALUE_ONCE, /* no other device will ask, so even a small sum goes up the tree */
    WANT_OWN_PART,   /* this device's term of a sum over devices; see convert_has_part */
} want;

typedef struct request {
    int node;
    int device;
    box box; /* fits one storage */
    want want;
} request;

piece convert(lowerer *state, const request *given);

/* Any f32 value can be seen as a sum of devices' parts: one that is not partial is all in one. */
bool convert_has_part(const lowerer *state, int id, int device);

/* Finds a cut through a request that would spare it a gathering copy. */
bool convert_find_seam(const lowerer *state, const request *r, cut *seam);

#endif
