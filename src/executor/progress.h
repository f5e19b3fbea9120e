/* When a segment may be submitted. These rules are plain arithmetic on counts, so the executor
 * follows them on real devices and the simulator follows them in simulated time.
 *
 * Up to two runs are in flight: the earlier one, and the later one that is queued behind it. All
 * plans share the devices' scratch memory, so a device takes the later run's segments only after it
 * has been given all of the earlier run's. Early inputs have memory of their own, and go sooner.
 *
 * Staging memory comes in two banks, which runs use in turn, so that the host can fill the later
 * run's inputs while the earlier run still reads its own. Large outboxes exist only once. A run
 * that shares them with the earlier run leaves them alone until that run has ended everywhere. */
#ifndef YOKE_EXECUTOR_PROGRESS_H
#define YOKE_EXECUTOR_PROGRESS_H

#include "plan/machine.h"
#include "plan/plan.h"

/* Which of a plan's staging areas are small enough to exist in both banks. */
typedef struct doubling {
    bool inputs;   /* without this, a run of the plan starts only after the earlier run has ended */
    bool exchange; /* outboxes, inboxes and bundles */
} doubling;

doubling progress_doubling(const plan *p, const machine *m);

/* How far a queue has got, in segments. */
typedef struct queue_progress {
    int submitted;
    int completed;    /* for another rank's device: those whose messages have arrived */
    int first_shared; /* the first segment that must wait for the earlier run's end */
} queue_progress;

/* How far a run has got, as one rank sees it. */
typedef struct run_counts {
    const plan *plan;
    queue_progress queues[YK_MAX_DEVICES][QUEUE_COUNT];
} run_counts;

/* `shares_exchange` tells that the earlier run uses the same outboxes and inboxes. */
void progress_begin(run_counts *counts, const plan *p, bool shares_exchange);

/* The next submission on a device. */
typedef struct turn {
    bool is_later; /* it belongs to the later run */
    queue_kind queue;
    int segment;
    /* On the device it must wait for all that the other queue has been given so far, and not only
     * for the segment that the plan names. */
    bool follows_all;
} turn;

/* False if the device can take nothing now. `later` is NULL while one run is in flight, and until
 * the later run's inputs for this device are in staging. A run stops being the earlier one when it
 * is complete on all of the rank's devices, and the host has taken its fetches. */
bool progress_next_turn(const run_counts *earlier, const run_counts *later, int device, turn *next);

bool progress_is_submitted(const run_counts *counts, int device);
bool progress_is_complete(const run_counts *counts, int device);
bool progress_has_fetches(const run_counts *counts, int device);

#endif
