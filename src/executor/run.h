/* A run is one execution of a replay: all that changes while a step is in flight.
 *
 * The caller queues a run behind the one in flight, and then waits until that earlier run has
 * ended. So two runs are in flight only inside manager_start, and the devices have the later run's
 * work before they finish the earlier one's. The caller's side is in run.c, the workers' side in
 * submission.c, and the rules for the order of submissions in progress.h. */
#ifndef YOKE_EXECUTOR_RUN_H
#define YOKE_EXECUTOR_RUN_H

#include "executor/manager.h"
#include "executor/progress.h"
#include "executor/timeline.h"

#define RUNS_IN_FLIGHT 2

/* Whoever comes first, the caller or the device's worker, copies a device's inputs to staging. */
typedef enum packing { PACKING_WAITS, PACKING_CLAIMED, PACKING_DONE } packing;

typedef struct run {
    manager *manager;
    replay *replay; /* NULL unless the run is in flight */
    int bank;
    bool fresh;    /* its lists have not run since they were recorded */
    run_data data; /* its arrays are valid until all inputs are packed */
    LIST(void *) destinations;
    bool delivered; /* the fetches have been written to those destinations */

    /* The worker pool's lock guards these two. */
    run_counts counts;
    packing inputs[YK_MAX_LOCAL_DEVICES];

    /* With other ranks, the messages and the transport's records of them. Only the earlier run has
     * this room, so NULL means that the run's messages have not started. */
    void *room;

    timed_part timed[YK_MAX_LOCAL_DEVICES];
} run;

/* The bytes of one of the plan's staging storages, which may have come from another rank. */
void *run_staged(const run *r, int id);

/* submission.c */

/* Lets the workers and the watchers serve the runs in flight, unless they do so already. */
void submission_start(manager *m);

/* Lets them become idle, and waits for that. No run may be in flight. */
yk_status submission_stop(manager *m, yk_failure *failure);

/* Packs the inputs that no worker has claimed, and returns when all are packed. */
void submission_pack_inputs(run *r);

/* exchange.c */

/* Makes room for the run's messages, and checks that all ranks are about to run the same. */
yk_status exchange_agree(const run *r, yk_failure *failure);

/* Starts the messages of the earlier run. A failure is fatal. */
void exchange_start(run *r);

/* Sends what is ready and tells the workers what has arrived, without waiting. `running` is set
 * while one of this rank's devices has work. */
yk_status exchange_advance(run *r, bool *running, yk_failure *failure);

/* Carries the run's messages, until those and this rank's devices are done. */
yk_status exchange_carry(run *r, yk_failure *failure);

/* Where an outbox of another rank's device has arrived. */
void *exchange_find(const run *r, int outbox);

#endif
