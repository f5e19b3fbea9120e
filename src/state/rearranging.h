/* Bringing all parameters to their places, in fact or only for a trial plan. */
#ifndef YOKE_STATE_REARRANGING_H
#define YOKE_STATE_REARRANGING_H

#include "state/parameters.h"

/* Moves each parameter to its place, and chooses owners for the current shares. Optimizer states
 * move to them. */
yk_status parameters_rearrange(parameter_table *table, manager *m, const machine *devices,
                               yk_failure *failure);

typedef struct true_layout {
    stored *value;
    layout layout;
} true_layout;

/* What parameters_pretend has set aside. Starts as {0}. */
typedef struct pretence {
    LIST(true_layout) layouts;
    uint64_t replica_bytes;
    double owned[YK_MAX_DEVICES];
} pretence;

/* Gives the parameters and their optimizer states the layouts for their places, but moves nothing.
 * Nothing may touch their memory until parameters_stop_pretending, which must follow even if this
 * gives false for lack of memory. */
bool parameters_pretend(parameter_table *table, const machine *devices, pretence *saved);
void parameters_stop_pretending(parameter_table *table, pretence *saved);

#endif
