/* A context's named parameters and buffers, with the state that follows them. */
#ifndef YOKE_RUNTIME_STATE_PARAMETERS_H
#define YOKE_RUNTIME_STATE_PARAMETERS_H

#include "runtime/placement/placement.h"

#include <yoke/parameters.h>

#define OPTIMIZER_STATE_VALUES 2
#define PARAMETER_BUCKETS 4096

/* What one optimizer, or the gathering of gradients, keeps for a parameter, on its owners. */
typedef struct optimizer_state {
    const void *owner;
    stored
        values[OPTIMIZER_STATE_VALUES]; /* zero at first; they take memory only if they are used */
    int64_t updates;
    struct optimizer_state *next;
} optimizer_state;

/* An optimizer's count of its updates, which the end of a step advances. */
typedef struct update_tally {
    int64_t count;
    uint32_t counted_step;
    float overflowed; /* with loss scaling, the devices' verdict on the step's update: 0 or 1 */
} update_tally;

typedef struct parameter {
    yk_parameter_info info; /* owns its strings */
    uint64_t name_hash;
    struct parameter *next_in_bucket; /* an older one */
    stored value;
    parameter_placement place;
    bool claimed; /* a step has used it, and has said whether it is a buffer */
    bool buffer;
    bool used_before_loading; /* by the run whose checkpoint it came from */
    optimizer_state *optimizer_states;
    bool has_gathered; /* a gradient from earlier steps is in the optimizer state that it keeps
                          itself */

    struct {
        int current;  /* its node, or the one assigned to it */
        int gradient; /* from this step's backward passes, times the loss scale; not yet consumed */
        int given;    /* by yk_set_gradient, in place of all that it had gathered */
        bool claims;  /* it is the first to use it */
        bool gathered_consumed;

        /* Of its update, if it has one. */
        optimizer_state *updater;
        update_tally *tally;
        int consumed; /* the gradient, before clipping */
        const char *optimizer_name;
        const char *group; /* the filter of the last group that picks it, or NULL */
    } step;
} parameter;

typedef struct parameter_link {
    parameter *parameter;
} parameter_link;

typedef struct parameter_table {
    LIST(parameter_link) all;
    parameter *buckets[PARAMETER_BUCKETS]; /* by the hash of the name */
    uint64_t total_bytes;
    uint64_t replica_bytes; /* of those that every device holds */
    double owned[YK_MAX_DEVICES];
} parameter_table;

parameter *parameter_at(const parameter_table *table, int index);
parameter *parameter_find(const yk_context *yk, const char *full_name);

/* Makes the name that it was found by its own. False for lack of memory. */
bool parameter_rename(yk_context *yk, parameter *p, const char *full_name);

/* The one whose current node this is in the open step, or NULL. */
parameter *parameter_of_node(const yk_context *yk, int id);

yk_status parameter_create(yk_context *yk, const char *full_name, yk_dtype type, yk_shape shape,
                           parameter **result, yk_failure *failure);

/* NULL if the owner has none. */
optimizer_state *parameter_find_optimizer_state(const parameter *p, const void *owner);

/* Whether it holds an optimizer's state or a gathered gradient, which must not be lost. */
bool optimizer_state_has_content(const parameter *p, const optimizer_state *c);

/* Finds or creates it. NULL, and the step fails, for lack of memory. */
optimizer_state *parameter_optimizer_state(yk_context *yk, parameter *p, const void *owner);

/* Frees all but the first `count`. */
void parameters_truncate(yk_context *yk, int count);

/* Moves each parameter to its place, and chooses owners for the current shares. Optimizer states
 * move to them. */
yk_status parameters_rearrange(yk_context *yk, yk_failure *failure);

/* Whether a name is `scope`, or lies under it. Every name lies under "". */
bool name_is_under(const char *name, const char *scope);

/* gradients.c */

/* Adds the gradients of a loss to the parameters that a filter picks and that are not frozen. False
 * if it reaches none. */
bool gradients_add(yk_context *yk, int loss, const char *filter);

/* Whether the open step has added or set one that no update has consumed. */
bool gradients_are_new(const parameter *p);
bool parameter_has_gradient(const parameter *p);

/* The gradient that no update has consumed, without the loss scale; or NO_NODE. Any arithmetic is
 * recorded afresh, so that it fuses into its one user. */
int parameter_gradient(yk_context *yk, parameter *p);
void parameter_drop_gradient(parameter *p);

/* Records the updates that keep unconsumed gradients for later steps. */
void gradients_keep(yk_context *yk);

#endif
