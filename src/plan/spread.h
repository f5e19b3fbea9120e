/* How a finished plan spreads each node's value and work over the devices. */
#ifndef YOKE_PLAN_SPREAD_H
#define YOKE_PLAN_SPREAD_H

#include "plan/plan.h"

typedef enum spread_kind {
    SPREAD_NOWHERE, /* a view, or fused into another node */
    SPREAD_SINGLE,
    SPREAD_SPLIT,
    SPREAD_REPLICATED,
    SPREAD_PARTIAL, /* each device has a term of a sum, or of another merge */
} spread_kind;

typedef struct spread {
    spread_kind kind;
    int anchor;                   /* as in a cause */
    int axis;                     /* along which it is split; else 0 */
    int64_t rows[YK_MAX_DEVICES]; /* each device's positions along that axis; 1 for a scalar */
    double work[YK_MAX_DEVICES];  /* to compute it, without moving or merging */
} spread;

/* One for each node of the program, which the caller frees. NULL for lack of memory. */
spread *spread_of_nodes(const plan *p, const program *source);

/* As above, for a stored value, and without the work. False for lack of memory. */
bool spread_of_layout(const layout *l, yk_shape shape, int devices, spread *result);

#endif
