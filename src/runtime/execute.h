/* From some results of the recorded graph to a run on the devices, through the cache of plans. */
#ifndef YOKE_RUNTIME_EXECUTE_H
#define YOKE_RUNTIME_EXECUTE_H

#include "plan/precision.h"
#include "runtime/stored.h"

#define CACHED_PLANS 32

typedef struct fetch {
    int node;
    void *data;
} fetch;

/* A pointer with a name, for lists. */
typedef struct stored_link {
    stored *stored;
} stored_link;

typedef struct cached_plan {
    uint64_t key[2];
    replay *replay;
    uint64_t last_use;
} cached_plan;

/* Its lists are reused from step to step. */
typedef struct executor {
    cached_plan cache[CACHED_PLANS];
    uint64_t uses;

    /* The program that was last extracted, and what its leaves and fetches stand for. */
    program program;
    uint32_t visit;
    LIST(int) ids; /* in the graph, for each of its nodes; a cast has that of its input */
    LIST(stored_link) stored;
    LIST(const void *) inputs;
    LIST(uint32_t) scalars;
    LIST(void *) destinations;
    LIST(hal_range) slots;

    /* With mixed precision: the choices for the nodes of the step `chosen_step`, those for the
     * extracted program, and what the pass made of that. */
    uint32_t chosen_step;
    precision_choices step_choices;
    precision_choices choices;
    rounded_program rounded;
} executor;

typedef struct demand {
    program_mode mode;
    const fetch *fetches;
    int fetch_count;
    const int *updates;
    int update_count;
} demand;

/* extract.c: makes the executor's program from the nodes that a demand needs. False for lack of
 * memory. */
bool extract_program(yk_context *yk, const demand *d);

yk_status execute(yk_context *yk, const demand *d, yk_failure *failure);

/* Its first and last parts: making the program that is planned, and running a plan of that. */
yk_status execute_prepare(yk_context *yk, const demand *d, yk_failure *failure);
yk_status execute_replay(yk_context *yk, replay *r, yk_failure *failure);

/* Tells the graph what a read's plan keeps, and adds that to the context's `kept`, still without
 * memory. False for lack of host memory. */
bool execute_note_kept(yk_context *yk, const plan *p);

/* For when the machine's shares have changed. */
void execute_forget_plans(yk_context *yk);

void executor_free(executor *e);

#endif
