/* Which device does which part of a task. */
#ifndef YOKE_PLAN_PLACE_CUTS_H
#define YOKE_PLAN_PLACE_CUTS_H

#include "plan/place/loops.h"
#include "plan/place/owners.h"

typedef struct range {
    int64_t first;
    int64_t end;
} range;

/* For work that passes over each element of node `id`. */
cuts cuts_of_elements(const rewritten_program *r, int id);
cuts cuts_of_task(const rewritten_program *r, const ownership *found, const task *t,
                  const loop_nest *w);
bool cuts_take_micro_batches(const program *p, const cuts *c);

/* For cuts with a batch loop: into how many equal units the batch falls, and which of them a device
 * has in this slab. */
int64_t cuts_count_units(const cuts *c, const slab *s);
range cuts_units_of_device(const machine *m, const cuts *c, const slab *s, int device);

/* The box of the loops that a device runs for this slab, unless owners or a stage decide that it
 * runs none. */
box cuts_part_of_device(const machine *m, const loop_nest *w, const cuts *c, const slab *s,
                        int device);

#endif
