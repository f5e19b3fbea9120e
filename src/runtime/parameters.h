/* A context's named parameters and buffers, with the state that follows them. */
#ifndef YOKE_RUNTIME_PARAMETERS_H
#define YOKE_RUNTIME_PARAMETERS_H

#include "runtime/stored.h"

#include <yoke/parameters.h>

#define COMPANION_VALUES 2
#define PARAMETER_BUCKETS 4096

/* What one optimizer, or the gathering of gradients, keeps for a parameter, on its owners. */
typedef struct companion {
    const void *keeper;
    stored values[COMPANION_VALUES]; /* zero at first; they take memory only if they are used */
    int64_t updates;
    struct companion *next;
} companion;

typedef struct parameter {
    yk_parameter_info info; /* owns its strings */
    uint64_t name_hash;
    struct parameter *next_in_bucket; /* an older one */
    stored value;
    bool claimed; /* a step has used it, and has said whether it is a buffer */
    bool buffer;
    companion *companions;
    bool has_gathered; /* a gradient from earlier steps is in the companion that it keeps itself */

    struct {
        int current;  /* its node, or the one assigned to it */
        int gradient; /* from this step's backward passes, not yet consumed */
        bool claims;  /* it is the first to use it */
        bool gathered_consumed;
        companion *updater;
    } step;
} parameter;

typedef struct parameter_link {
    parameter *parameter;
} parameter_link;

typedef struct parameter_table {
    LIST(parameter_link) all;
    parameter *buckets[PARAMETER_BUCKETS]; /* by the hash of the name */
    uint64_t replica_bytes;
    double owned[YK_MAX_DEVICES];
} parameter_table;

parameter *parameter_at(const yk_context *yk, int index);
parameter *parameter_find(const yk_context *yk, const char *full_name);

/* The one whose current node this is in the open step, or NULL. */
parameter *parameter_of_node(const yk_context *yk, int id);

yk_status parameter_create(yk_context *yk, const char *full_name, yk_dtype type, yk_shape shape,
                           parameter **result, yk_failure *failure);

/* Finds or creates it. NULL, and the step fails, for lack of memory. */
companion *parameter_companion(yk_context *yk, parameter *p, const void *keeper);

/* Frees all but the first `count`. */
void parameters_truncate(yk_context *yk, int count);

/* Chooses owners for the current shares. Companions start again, so none may have content. */
yk_status parameters_choose_owners(yk_context *yk, yk_failure *failure);

/* Whether a name is `scope`, or lies under it. Every name lies under "". */
bool name_is_under(const char *name, const char *scope);

/* gradients.c */

/* The gradient that no update has consumed, or NO_NODE. */
int parameter_gradient(yk_context *yk, parameter *p);

/* Records the updates that keep unconsumed gradients for later steps. */
void gradients_keep(yk_context *yk);

#endif
