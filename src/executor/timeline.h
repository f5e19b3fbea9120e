/* When each command of some runs ran, by its device's clock, moved onto the host's. */
#ifndef YOKE_EXECUTOR_TIMELINE_H
#define YOKE_EXECUTOR_TIMELINE_H

#include "executor/manager.h"

typedef enum event_clock {
    EVENT_UNTIMED,
    EVENT_BY_DEVICE,
    /* On a queue without a clock, a segment's first event stands for all of it: from its submission
     * until the host saw its end. */
    EVENT_BY_HOST,
} event_clock;

typedef struct timeline_event {
    double start; /* as clock_seconds gives it */
    double end;
    event_clock clock;
    int run; /* from 1 */
    int device;
    queue_kind queue;
    int label;
} timeline_event;

/* Gives the caller's number for a command of the plan that is about to run; -1 for lack of memory.
 */
typedef int timeline_labeller(void *user, const plan *p, const command *c);

typedef struct timeline {
    LIST(timeline_event) events;
    int runs;
    bool full; /* a run did not fit, which ended the recording */
    double start;

    bool recording;
    size_t max_events;
    timeline_labeller *labeller;
    void *user;
    bool unread;                      /* the devices hold the times of the last run */
    int first_events[YK_MAX_DEVICES]; /* of that run; one follows for each command */
} timeline;

/* Forgets any earlier timeline. */
yk_status timeline_begin(manager *m, size_t max_events, timeline_labeller *labeller, void *user,
                         yk_failure *failure);

/* Waits for the last run, and stops recording. The result is valid until the next call here. */
yk_status timeline_stop(manager *m, const timeline **result, yk_failure *failure);

/* After it has stopped. */
void timeline_clear(manager *m);

/* The rest is for the manager. */

/* Before a run's lists are recorded, and just before they are submitted. */
yk_status timeline_make_room(manager *m, const plan *p, yk_failure *failure);
yk_status timeline_add_run(manager *m, replay *r, yk_failure *failure);

/* From a worker, before it submits a segment, and from a watcher, once it has ended. */
void timeline_note_submission(manager *m, int index, const segment *s);
void timeline_note_end(manager *m, int index, const segment *s);

/* Once all workers are idle. */
yk_status timeline_read_run(manager *m, yk_failure *failure);

#endif
