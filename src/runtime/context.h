/* The inside of a context. Only src/runtime includes this header, which scripts/layers checks.
 * Other folders use parts.h, step.h and the headers beside them. */
#ifndef YOKE_RUNTIME_CONTEXT_H
#define YOKE_RUNTIME_CONTEXT_H

#include "graph/handles.h"
#include "runtime/autotune/shares.h"
#include "runtime/execute.h"
#include "runtime/inspection.h"
#include "runtime/loading.h"
#include "runtime/parts.h"
#include "runtime/pending.h"
#include "runtime/placement/placement.h"
#include "runtime/ranks.h"
#include "runtime/step.h"
#include "runtime/storage.h"
#include "runtime/training.h"
#include "runtime/verdict.h"
#include "runtime/warnings.h"
#include "state/loaded_files.h"
#include "state/parameters.h"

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
    storage_rules storage_rules;
    training_state training;
    loaded_files loaded;
    bool unused_to_report;
    LIST(void *) owned; /* freed with the context */
    executor executor;
    verdict_state verdict;
    pending_step pending;
    warnings warnings;
    inspection inspection;

    /* The open step. */
    int parameters_before; /* the rest are its own, and go if it is refused */
    int labels_checked;
    LIST(stored_link) leaves;   /* what its stored nodes stand for */
    LIST(stored_link) retained; /* what its reads computed; it owns these */
    LIST(fetch) fetches;
    LIST(int) updates;
    uint64_t samples[YK_MAX_DEVICES];
};

/* As parameters_rearrange, after dropping the weights' 16-bit copies. */
yk_status context_move_parameters(yk_context *yk, yk_failure *failure);

#endif
