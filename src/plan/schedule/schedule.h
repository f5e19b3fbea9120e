/* The last stage of planning. It drops the actions that nothing needs, and orders the others on
 * each device so that transfers overlap compute. That order fixes how long each storage lives, and
 * so its address. Last, the commands are cut into submissions, with their waits and barriers. */
#ifndef YOKE_PLAN_SCHEDULE_SCHEDULE_H
#define YOKE_PLAN_SCHEDULE_SCHEDULE_H

#include "plan/lower/lower.h"

/* All that the plan points to is in the workspace's lasting arena, and its own `memory` is empty.
 */
void schedule_program(workspace *space, const lowered_program *lowered, plan *result);

#endif
