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
    double submitted; /* with its segment. These three are as clock_seconds gives them. */
    double start;
    double end;
    event_clock clock;
    int run; /* from 1 */
    int device;
    queue_kind queue;
    int caption;
} timeline_event;

/* Gives the caller's number for a command of the plan that is about to run; -1 for lack of memory.
 */
typedef int timeline_captioner(void *user, const plan *p, const command *c);

typedef struct timeline {
    LIST(timeline_event) events;
    int runs;
    bool full; /* a run did not fit, which ended the recording */
    double start;

    bool recording;
    size_t max_events;
    timeline_captioner *captioner;
    void *user;
} timeline;

/* Forgets any earlier timeline. */
yk_status timeline_begin(manager *m, size_t max_events, timeline_captioner *captioner, void *user,
                         yk_failure *failure);

/* Waits for the last run, and stops recording. The result is valid until the next call here. */
yk_status timeline_stop(manager *m, const timeline **result, yk_failure *failure);

/* After it has stopped. */
void timeline_clear(manager *m);

/* The rest is for the manager. */

struct run;

/* What the host saw of a segment. */
typedef struct sighting {
    double submitted;
    double ended;
    bool has_clock; /* the device has timed its commands */
} sighting;

/* One device's times during a run, for each command. Without a timeline the arrays are NULL. */
typedef struct timed_part {
    hal_interval *intervals;
    sighting *sightings; /* at each segment's first command */
    int first_event;
} timed_part;

/* Before a run's lists are recorded, and just before they are submitted. */
yk_status timeline_make_room(manager *m, const plan *p, yk_failure *failure);
yk_status timeline_begin_run(struct run *r, yk_failure *failure);

/* From a worker, before it submits a segment, and from a watcher, once that has ended. */
void timeline_note_submission(struct run *r, int index, const segment *s);
void timeline_note_end(struct run *r, int index, const segment *s, hal_list *list);

/* One of these follows timeline_begin_run, whether that has failed or not. */
void timeline_end_run(struct run *r);
void timeline_drop_run(struct run *r);

#endif
