/* Cuts each device's part of some work into tiles that respect the device's limits, and that follow
 * the seams between the pieces of its operands. */
#ifndef YOKE_PLAN_LOWER_TILES_H
#define YOKE_PLAN_LOWER_TILES_H

#include "plan/lower/convert.h"
#include "plan/place/cuts.h"

/* Starts as {.split_loop = NONE}, with its nest filled in. */
typedef struct tiling {
    loop_nest nest;
    int split_loop; /* or NONE */
    want want;
    LIST(block) tiles; /* boxes of its loops */
} tiling;

/* Adds the tiles of some of the loops on one device. */
void tiles_add(lowerer *state, tiling *w, int device, const box *loops);

/* Adds each device's tiles of a slab. Work that all of them do is dropped later where nobody uses
 * it. */
void tiles_add_slab(lowerer *state, tiling *w, const cuts *c, const slab *s);

/* Whether a tile covers only part of a summed loop, and what that makes of the result. */
completeness tiles_completeness(const lowerer *state, const tiling *w, const cuts *c);

#endif
