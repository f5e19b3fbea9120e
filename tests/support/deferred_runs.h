/* A seeded run that is full of what a deferred step must survive: overflows, computed indices that
 * are out of range, two optimizers, gathered gradients, other plans, reads and questions. */
#ifndef YOKE_TESTS_DEFERRED_RUNS_H
#define YOKE_TESTS_DEFERRED_RUNS_H

#include <yoke/yoke.h>

enum { EVENTFUL_STEPS = 40 };

typedef struct eventful_run {
    float losses[EVENTFUL_STEPS]; /* 0 for a step that was refused */
    double answers[EVENTFUL_STEPS];
    int refusals;
    int skipped_updates;
    int late_refusals; /* those that a later call reported */
} eventful_run;

/* Runs it on a new context, saves a checkpoint, and closes the context. A step that was discarded
 * behind a refused one is recorded again. */
eventful_run run_eventfully(yk_context *yk, uint64_t seed, bool defers, const char *checkpoint);

/* The first run must have used yk_step_end. */
void assert_same_runs(const eventful_run *waiting, const eventful_run *deferring);

#endif
