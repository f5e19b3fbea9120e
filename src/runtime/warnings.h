/* Notices, given once each, about steps that are right but slower than they need be. */
#ifndef YOKE_RUNTIME_WARNINGS_H
#define YOKE_RUNTIME_WARNINGS_H

#include "plan/plan.h"

typedef struct warnings {
    uint32_t recent_evictions; /* a bit for each of the last look-ups in the cache of plans */
    bool told_of_misses;
    bool told_of_repeated_work;
} warnings;

/* After each look-up. `evicted` says that it missed, and found the cache full. */
void warnings_note_look_up(yk_context *yk, bool evicted);

/* For a new plan of the program that was last extracted. */
void warnings_note_plan(yk_context *yk, const plan *p);

#endif
