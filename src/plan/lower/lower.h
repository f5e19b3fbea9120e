/* The third stage of planning. It cuts each job into tiles, and emits a kernel for each tile, after
 * the uploads, transfers and merges that bring the tile its operands. The result is one list of
 * actions for all devices, which is right if it is run one action after the other. Storages have
 * their sizes by then, but no addresses. */
#ifndef YOKE_PLAN_LOWER_LOWER_H
#define YOKE_PLAN_LOWER_LOWER_H

#include "kernels/bundle.h"
#include "plan/place/place.h"
#include "plan/plan.h"

typedef enum role {
    ROLE_SUPPORT, /* moves, merges or updates: runs as early as it can */
    ROLE_ORDERED, /* keeps the program's order, if batch work or a fetch waits for it */
    ROLE_BATCH,   /* a device's share of the batch */
    ROLE_FETCH,
    ROLE_EARLY,  /* uploads an input before all phases */
    ROLE_GATHER, /* brings a 16-bit weight from its owners, beside the work before its first use */
} role;

/* A command, with its device and what lowering can tell the scheduler about it. */
typedef struct action {
    command command;
    int device;
    role role;
    int job;        /* that it was emitted for; the number of jobs for fetches and updates */
    double seconds; /* a guess */
    const bundle_member *small; /* its work, if it could share a kernel; or NULL */
} action;

typedef struct lowered_program {
    const placed_program *placed;
    LIST(action) actions; /* some may serve nothing that is wanted */
    LIST(storage) storages;
    index_list wanted; /* the storages that the plan is run for */

    /* These are as in a plan. */
    int slot_count;
    LIST(host_copy) inputs;
    LIST(host_copy) fetches;
    LIST(retained_value) retained;
    layout *values;
    uint64_t samples[YK_MAX_DEVICES];
} lowered_program;

/* The result lives in the workspace, and points to the placed program. Whatever a plan takes over
 * from it (launches, fetches, kept values and layouts) is in the lasting arena. */
lowered_program lower_program(workspace *space, const placed_program *placed);

#endif
