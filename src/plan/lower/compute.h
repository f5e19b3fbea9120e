/* Turns a job or an update into kernels on tiles, with the copies and merges that bring their
 * operands. */
#ifndef YOKE_PLAN_LOWER_COMPUTE_H
#define YOKE_PLAN_LOWER_COMPUTE_H

#include "plan/lower/tiles.h"

piece fetch_use(lowerer *state, const tiling *w, const use *u, const block *tile);

/* Gives begun work the recipe's expression, and the views of its operands, which are `uses`. */
void bind_recipe(lowerer *state, const tiling *w, const recipe *r, const use *uses,
                 const block *tile, fused *work);

void lower_job(lowerer *state, const job *j);

/* update.c */
void lower_update(lowerer *state, const task *t);

#endif
