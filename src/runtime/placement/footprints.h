/* How much of the devices' capacities a step would take, found without touching a device. */
#ifndef YOKE_RUNTIME_PLACEMENT_FOOTPRINTS_H
#define YOKE_RUNTIME_PLACEMENT_FOOTPRINTS_H

#include "runtime/placement/fitting.h"

/* The part of the fullest device that a plan of the executor's program takes, together with all
 * that the context stores. Without a plan it counts only the stored values. False for lack of host
 * memory. */
bool footprint_weigh(const yk_context *yk, const plan *p, double *load);

/* Plans a demand as if `candidate` had been chosen and all memory were free. It leaves out the
 * weights' 16-bit copies, which a step gives up when memory is short. Nothing changes but the
 * executor's program, which must not be run. */
yk_status footprint_try(yk_context *yk, const demand *d, const fitted *candidate, footprint *result,
                        yk_failure *failure);

#endif
