/* The simulator's clock, and the events that it is waiting for. */
#ifndef YOKE_TOOLS_BENCH_EVENTS_H
#define YOKE_TOOLS_BENCH_EVENTS_H

#include "base/arena.h"

#include <stdint.h>

/* The queue's user gives these numbers their meaning. */
typedef struct event {
    int kind;
    int subject;
    int number;
} event;

typedef struct timed_event {
    double time;
    uint64_t turn; /* events of one time happen in the order in which they were added */
    event event;
} timed_event;

/* Starts as {0}. */
typedef struct event_queue {
    double now;
    uint64_t added;
    LIST(timed_event) heap;
} event_queue;

/* Adds an event that happens so many seconds from now. False for lack of memory. */
bool events_add(event_queue *q, double seconds, event added);

/* Moves the clock on to the next event, and removes that event. False if there is none. */
bool events_take(event_queue *q, event *next);

void events_free(event_queue *q);

#endif
