/* The inside of a context. */
#ifndef YOKE_RUNTIME_CONTEXT_H
#define YOKE_RUNTIME_CONTEXT_H

#include "graph/handles.h"
#include "runtime/autotune/shares.h"
#include "runtime/execute.h"
#include "runtime/inspection.h"
#include "runtime/loading.h"
#include "runtime/ranks.h"
#include "runtime/state/loaded_files.h"
#include "runtime/state/parameters.h"
#include "runtime/training.h"
#include "runtime/warnings.h"

struct yk_context {
    graph graph; /* first: see graph_of */
    yk_failure error;
    void (*on_notice)(void *user, const char *message);
    void *user;

    yk_device_list *device_list;
    rank_group *group; /* NULL without other ranks */
    manager *manager;
    machine machine;
    share_state shares;
    placement_state placement;
    yk_device_usage usage[YK_MAX_DEVICES]; /* snapshots; `samples` is counted here */

    parameter_table parameters;
    training_state training;
    loaded_files loaded;
    bool unused_to_report;
    LIST(void *) owned; /* freed with the context */
    executor executor;
    warnings warnings;
    inspection inspection;

    /* The open step. */
    int parameters_before; /* the rest are its own, and go if it is refused */
    int labels_checked;
    LIST(stored_link) leaves; /* what its stored nodes stand for */
    LIST(stored_link) kept;   /* what its reads computed; it owns these */
    LIST(fetch) fetches;
    LIST(int) updates;
    uint64_t samples[YK_MAX_DEVICES];
};

/* The node that stands for a stored value in the open step. */
int step_leaf(yk_context *yk, stored *s);

/* Has the step replace up to three stored values of one shape and one set of owners. Only the first
 * may have replicas. */
void step_update(yk_context *yk, int count, stored *const *targets, const int *values);

/* Makes the executor's program the one that the step's end would run now. `to_run` also checks
 * indices and settles the shares. Failures are reported, under the name of the public `call`. */
yk_status step_preview(yk_context *yk, const char *call, bool to_run);

/* Closes the open step, if there is one, without running it. */
void step_abandon(yk_context *yk);

#endif
