/* Keeps the launches of a plan's kernels. Most share their source with others, and each distinct
 * source is kept once. */
#ifndef YOKE_PLAN_LAUNCHES_H
#define YOKE_PLAN_LAUNCHES_H

#include "plan/plan.h"
#include "plan/workspace.h"

typedef struct launch_pool {
    workspace *space;
    LIST(command) sources; /* one kernel for each distinct source */
} launch_pool;

/* Takes over a launch, and gives the command a lasting copy of it. `built` is what the launch's
 * builder returned. */
void launch_pool_adopt(launch_pool *pool, command *c, bool built, launch *l);

#endif
