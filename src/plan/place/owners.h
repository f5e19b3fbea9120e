/* Finds the work that runs on the owners of the parameter whose update it serves. */
#ifndef YOKE_PLAN_PLACE_OWNERS_H
#define YOKE_PLAN_PLACE_OWNERS_H

#include "plan/program.h"

typedef struct ownership {
    const layout *owners; /* of the value whose update the node serves, or NULL */
} ownership;

/* Gives one for each node. */
const ownership *find_owners(const machine *m, const program *p, arena *memory);

#endif
