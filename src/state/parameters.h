/* The named parameters and buffers of a model, with the state that follows them. A call that may
 * move or free device memory takes the manager, which may be NULL if no value has such memory. */
#ifndef YOKE_STATE_PARAMETERS_H
#define YOKE_STATE_PARAMETERS_H

#include "formats/elements.h"
#include "plan/place/rules.h"
#include "state/narrowed.h"

#include <yoke/parameters.h>

#define OPTIMIZER_STATE_VALUES 3
#define PARAMETER_BUCKETS 4096

typedef struct parameter_placement {
    int where;
    decision decided;
    uint32_t step;       /* that chose it */
    device_set replicas; /* in a pipeline: the other stages that have read it while it was frozen */
} parameter_placement;

/* What one optimizer, or the gathering of gradients, keeps for a parameter, on its owners. */
typedef struct optimizer_state {
    const void *owner;
    stored
        values[OPTIMIZER_STATE_VALUES]; /* zero at first; they take memory only if they are used */
    int64_t updates;
    const struct update_tally *unconfirmed; /* of the pending step, which has counted an update */
    struct optimizer_state *next;
} optimizer_state;

/* An optimizer's count of its updates, which the end of a step advances. */
typedef struct update_tally {
    int64_t count;
    int64_t earlier_count; /* before the last step that made or skipped an update */
    bool unconfirmed;      /* that step is pending */
    uint32_t verdict_bit;  /* see runtime/verdict.h */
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
    bool is_base;             /* it is frozen, and a file of weights has all of its value */
    element_type file_type;   /* for saving it in the type that it came in */
    bool needs_replicas;      /* a program has read it in f32 while only its owners held it */
    bool used_before_loading; /* by the run whose checkpoint it came from */
    optimizer_state *optimizer_states;
    bool has_gathered; /* a gradient from earlier steps is in the optimizer state that it keeps
                          itself */
    bool had_gathered; /* the same, before the pending step */

    struct {
        int current;  /* its node, or the one assigned to it */
        int gradient; /* from this step's backward passes, times the loss scale; not yet consumed */
        int given;    /* by yk_set_gradient, in place of all that it had gathered */
        bool claims;  /* it is the first to use it */
        bool frozen;  /* by the options of a call of yk_parameter */
        bool gathered_consumed;
        bool replaced; /* by yk_replace */
        int offered;   /* its gradient, during a call of yk_update_parameters that lists it */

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

typedef struct second_name {
    char *name;
    parameter *parameter;
} second_name;

/* Starts as {0}. */
typedef struct parameter_table {
    LIST(parameter_link) all;
    LIST(second_name) second_names;
    parameter *buckets[PARAMETER_BUCKETS]; /* by the hash of the name */
    uint64_t total_bytes;
    uint64_t replica_bytes; /* of those that every device holds */
    double owned[YK_MAX_DEVICES];
} parameter_table;

parameter *parameter_at(const parameter_table *table, int index);
parameter *parameter_find(const parameter_table *table, const char *full_name);

/* Until a step uses the parameter, it is found by a second name too. The parameter must not be
 * truncated afterwards. False for lack of memory. */
bool parameter_add_name(parameter_table *table, parameter *p, const char *second);

/* Makes the name that it was found by its own. False for lack of memory. */
bool parameter_rename(parameter_table *table, parameter *p, const char *full_name);

/* The one whose current node this is in the open step, or NULL. */
parameter *parameter_of_node(const parameter_table *table, int id);

/* The type on the devices of a parameter that has this type in a step. */
yk_dtype storage_dtype(yk_storage how, yk_dtype type);

/* As in messages, such as "bf16". */
const char *storage_name(yk_storage how);

/* Adds a parameter under a new name, still without device memory. `where` is as in
 * parameter_placement. It fails if all parameters together would exceed the devices' memory. */
yk_status parameter_create(parameter_table *table, const machine *devices, const char *full_name,
                           yk_dtype type, yk_storage how, yk_shape shape, int where,
                           parameter **result, yk_failure *failure);

/* Gives a parameter another storage, and drops its optimizer states. Its new value comes from
 * `source`, or it is left without memory if that is NULL. After a failure it is as it was. */
yk_status parameter_change_storage(parameter_table *table, manager *m, const machine *devices,
                                   parameter *p, yk_storage how, const wide_source *source,
                                   yk_failure *failure);

/* NULL if the owner has none. */
optimizer_state *parameter_find_optimizer_state(const parameter *p, const void *owner);

/* Whether it holds an optimizer's state or a gathered gradient, which must not be lost. */
bool optimizer_state_has_content(const parameter *p, const optimizer_state *c);

/* Finds or creates it. NULL for lack of memory. */
optimizer_state *parameter_optimizer_state(manager *m, parameter *p, const void *owner);

void parameters_remove(parameter_table *table, manager *m, parameter *p);

/* Frees all but the first `count`. */
void parameters_truncate(parameter_table *table, manager *m, int count);

void parameters_free(parameter_table *table, manager *m);

/* Makes the layout for the parameter's place, and counts it in the table's `replica_bytes` and
 * `owned`. False for lack of memory; the layout needs layout_free in either case. */
bool parameter_lay_out(parameter_table *table, const machine *devices, const parameter *p,
                       layout *l);

/* As stored_rearrange. The optimizer states move to the new owners. */
yk_status parameter_move(manager *m, parameter *p, const layout *next, yk_failure *failure);

/* Drops the replicas of a replicated parameter, so that only its owners hold it, or brings them
 * back. The owners stay the same. Either move drops the parameter's copy. */
yk_status parameter_drop_replicas(manager *m, parameter *p, yk_failure *failure);
yk_status parameter_restore_replicas(manager *m, const machine *devices, parameter *p,
                                     yk_failure *failure);

/* Whether the open step has added or set a gradient that no update has consumed. */
bool gradients_are_new(const parameter *p);
bool parameter_has_gradient(const parameter *p);
void parameter_drop_gradient(parameter *p);

/* Whether a name is `scope`, or lies under it. Every name lies under "". */
bool name_is_under(const char *name, const char *scope);

#endif
