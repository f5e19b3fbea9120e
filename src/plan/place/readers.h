/* The stages of a pipeline that read each frozen parameter. Each of them gets a replica, so that a
 * weight such as a tied embedding never travels. */
#ifndef YOKE_PLAN_PLACE_READERS_H
#define YOKE_PLAN_PLACE_READERS_H

#include "plan/device_set.h"
#include "plan/program.h"

/* Takes a program whose nodes have their stages. `frozen` and `readers` have an entry for each of
 * its stored leaves, and the sets of the frozen leaves receive the devices that read them.
 *
 * A value that is computed from frozen leaves alone, such as a cast, would travel in their place.
 * Its node therefore moves to the stages that use it, unless it is smaller than its input.
 *
 * False for lack of memory. */
bool readers_find(program *p, const bool *frozen, device_set *readers);

#endif
