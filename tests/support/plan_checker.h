/* Checks a plan as devices would run it, from its addresses, barriers and waits alone. */
#ifndef YOKE_TESTS_PLAN_CHECKER_H
#define YOKE_TESTS_PLAN_CHECKER_H

#include "plan/plan.h"

/* NULL, or the first fault: a deadlock, a race, a read of bytes that hold something else, or a
 * storage beyond the machine's limits. */
const char *plan_find_fault(const plan *p, const machine *m);

#endif
