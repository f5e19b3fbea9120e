/* What the parts of the schedule share; see schedule.c. */
#ifndef YOKE_PLAN_SCHEDULE_SCHEDULER_H
#define YOKE_PLAN_SCHEDULE_SCHEDULER_H

#include "base/numbers.h"
#include "plan/planner.h"

#define MIN_BULK_BYTES (64 * KIB)
#define LINK_BYTES_PER_SECOND 4e9 /* down, across the host and up, with a margin */

typedef struct phase_facts {
    double seconds;  /* of urgent work, on the slowest device */
    double released; /* bytes that it leaves to be sent, on average for a device */
    bool sends;      /* a bucket leaves after it */
    double room;     /* for further bytes in that bucket, of all devices together */
} phase_facts;

typedef struct scheduler {
    planner *planner;
    action *actions;
    int count;
    double bucket_bytes;
    int last_urgent_phase;
    phase_facts *phases; /* up to that one */
    double *traffic;     /* for each download, its bytes and those of its uploads */
} scheduler;

bool action_keeps_order(const action *a);

/* phases.c: finds the urgent actions, gives them their phases, and fills the rest of `s`. */
void place_urgent_actions(scheduler *s);

/* pacing.c: gives each phase that sends its room. */
void pacing_begin(scheduler *s);

/* The first phase from this one on after which a download can leave. */
int pacing_first_room(const scheduler *s, int phase);

/* Takes the room for a download from that phase on, and gives the phase in which it is due. */
int pacing_reserve(scheduler *s, int download, int phase);

#endif
