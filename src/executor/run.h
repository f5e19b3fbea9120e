/* A run is one execution of a replay: all that changes while a step is in flight.
 *
 * The caller begins a run, and goes on as soon as its fetches have arrived. The workers finish it
 * in the background, and run_wait ends it. Each job of a run reaches the plan and the counts
 * through its argument. The manager holds a single run, because all plans share the devices' areas.
 */
#ifndef YOKE_EXECUTOR_RUN_H
#define YOKE_EXECUTOR_RUN_H

#include "executor/manager.h"

typedef struct run run;

/* How far a queue has got, in segments. The worker pool's lock guards the counts. */
typedef struct queue_state {
    struct device_run *part;
    queue_kind queue;
    int submitted;
    int completed;

    /* These count the submissions that go ahead too. */
    int launched;
    int landed;
    int flights[PLAN_MAX_IN_FLIGHT]; /* the segments of those in between, as a ring */
} queue_state;

/* How many of the next run's early inputs have got so far. The worker pool's lock guards it. */
typedef struct ahead_state {
    int packed;
    int submitted;
    int completed;
} ahead_state;

/* One device's part of a run. */
typedef struct device_run {
    run *run;
    struct device *device;
    queue_state queues[QUEUE_COUNT];
    ahead_state ahead;
    int packed_ahead; /* how many of this run's early inputs were packed during the run before */
    bool inputs_packed;
    bool submitting;
} device_run;

struct run {
    manager *manager;
    replay *replay;                         /* NULL unless the run is in flight */
    run_data data;                          /* valid until manager_run returns */
    device_run parts[YK_MAX_LOCAL_DEVICES]; /* for this rank's devices */

    /* With other ranks: the room for the messages and for the transport's records of them, and for
     * each remote queue the segments whose messages have arrived. The worker pool's lock guards
     * those counts. */
    void *room;
    int arrived[YK_MAX_DEVICES][QUEUE_COUNT];
};

/* Waits until every device has finished the run, if it is in flight, and ends it. After a failure
 * the run keeps its replay, which an abandoned worker may still read. */
yk_status run_wait(run *r, yk_failure *failure);

const device_plan *run_plan_of(const device_run *part);

/* The bytes of one of the plan's staging storages, which may have come from another rank. */
void *run_staged(const run *r, int id);

/* Copies a box of an input to its staging. `data` is that of this run, or of the next. */
void run_pack_input(const run *r, const run_data *data, const host_copy *c);

/* ahead.c: sends the early inputs of the run of `next` beside this run. It returns when the devices
 * have them all, or can take no more. A failure shows at the next wait. */
void ahead_send(run *r, const replay *next, const run_data *data);

/* Call it if the run whose inputs were sent does not follow. */
void ahead_forget(run *r);

/* exchange.c: checks that all ranks are about to run the same, and makes room for the messages. */
yk_status exchange_begin(run *r, yk_failure *failure);

/* Carries a started run's messages, until those and this rank's devices are done. */
yk_status exchange_carry(run *r, yk_failure *failure);

/* Where another rank's outbox is, once it has arrived. */
void *exchange_find(const run *r, int outbox);

#endif
