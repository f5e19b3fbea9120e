/* The state of scheduling, and its passes. Only this folder sees them. */
#ifndef YOKE_PLAN_SCHEDULE_SCHEDULER_H
#define YOKE_PLAN_SCHEDULE_SCHEDULER_H

#include "base/numbers.h"
#include "plan/accesses.h"
#include "plan/lower/lower.h"

#define MIN_BULK_BYTES (64 * KIB)
#define LINK_BYTES_PER_SECOND 4e9 /* down, across the host and up, with a margin */

/* A copy of an action that is needed, followed by what the passes find out about it. */
typedef struct scheduled_action {
    command command;
    int device;
    role role;
    int job;
    double seconds;
    const bundle_member *small;

    LIST(int) after; /* the actions that it depends on */
    bool urgent;     /* batch work or a fetch waits for it */
    bool bulk;       /* a download that is worth a transfer queue */
    queue_kind queue;
    int wave; /* see waves.c */
    int phase;
    int due; /* the first phase that may depend on it, on its own device */
    int segment;
} scheduled_action;

typedef struct phase_facts {
    double seconds;  /* of urgent work, on the slowest device */
    double released; /* bytes that it leaves to be sent, on average for a device */
    bool sends;      /* a bucket leaves after it */
    double room;     /* for further bytes in that bucket, of all devices together */
} phase_facts;

typedef struct scheduler {
    const placed_program *placed;
    const machine *machine;
    workspace *space;
    arena *scratch; /* the workspace's */
    plan *plan;

    scheduled_action *actions;
    int count;
    index_list order[YK_MAX_DEVICES]; /* each device's actions, once they have their phases */

    int first_phase; /* of all but the gathering of weights, which takes the phases before it */
    double bucket_bytes;
    int last_urgent_phase;
    phase_facts *phases; /* up to that one */
    double *traffic;     /* for each download, its bytes and those of its uploads */
} scheduler;

bool action_keeps_order(const scheduled_action *a);

/* Counts the compute, the downloads and the uploads of each phase. */
int action_subphase(const scheduled_action *a);

/* link.c: takes the actions and inputs that are needed, and finds their dependencies. */
void link_actions(scheduler *s, const lowered_program *lowered);

/* gathering.c: gives the actions that gather weights their phases and their queues. Once the urgent
 * actions have their phases too, the second function says when those copies are due. */
void place_gathering(scheduler *s);
void find_gathering_deadlines(scheduler *s);

/* phases.c: finds the urgent actions, gives them their phases, and measures those. */
void place_urgent_actions(scheduler *s);

/* background.c: gives the other actions their phases and their queues. */
void place_background_actions(scheduler *s);

/* These follow once each device has its order. They are in waves.c, bundles.c, allocate.c and
 * segments.c. */
void order_waves(scheduler *s);
void bundle_small_kernels(scheduler *s);
void allocate_storages(scheduler *s);
void build_segments(scheduler *s);

/* pacing.c: gives each phase that sends its room. */
void pacing_begin(scheduler *s);

/* The first phase from this one on after which a download can leave. */
int pacing_first_room(const scheduler *s, int phase);

/* Takes the room for a download from that phase on, and gives the phase in which it is due. */
int pacing_reserve(scheduler *s, int download, int phase);

#endif
