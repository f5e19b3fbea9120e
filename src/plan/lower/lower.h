/* What the parts of lowering share. */
#ifndef YOKE_PLAN_LOWER_LOWER_H
#define YOKE_PLAN_LOWER_LOWER_H

#include "plan/place/place.h"

/* compute.c */
piece fetch_use(planner *p, const placement *w, const use *u, const block *tile);

/* Gives begun work the recipe's expression, and the views of its operands, which are `uses`. */
void bind_recipe(planner *p, const placement *w, const recipe *r, const use *uses,
                 const block *tile, fused *work);

void lower_job(planner *p, const job *j);

/* update.c */
void lower_update(planner *p, const task *t);

#endif
