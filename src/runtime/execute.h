/* From some results of the recorded graph to a run on the devices, through the cache of plans. */
#ifndef YOKE_RUNTIME_EXECUTE_H
#define YOKE_RUNTIME_EXECUTE_H

#include "plan/rewrite/precision.h"
#include "plan/rewrite/weight_copies.h"
#include "state/stored.h"

#define CACHED_PLANS 32

typedef struct fetch {
    int node;
    void *data;
} fetch;

typedef LIST(int) node_list;

/* A program without inputs or fetches that takes the place of the executor's for one run. */
typedef struct side_program {
    program program;
    node_list ids;
    stored_list stored;
} side_program;

typedef struct cached_plan {
    uint64_t key[2];
    replay *replay;
    uint64_t last_use;
    bool fits; /* it has been weighed since the last new plan, which may have added stored values */
} cached_plan;

/* Its lists are reused from step to step. */
typedef struct executor {
    cached_plan cache[CACHED_PLANS];
    uint64_t uses;

    /* The program that was last extracted, and what its leaves and fetches stand for. */
    program program;
    uint32_t visit;
    node_list ids; /* in the graph, for each of its nodes; a cast has that of its input */
    stored_list stored;
    LIST(const void *) inputs;
    LIST(uint32_t) scalars;
    LIST(void *) destinations;
    LIST(hal_range) slots;

    /* With mixed precision: the choices for the nodes of the step `chosen_step`, those for the
     * extracted program, and what the pass made of that. */
    uint32_t chosen_step;
    yk_dtype chosen_precision; /* yk_verify changes it within a step */
    precision_choices step_choices;
    precision_choices choices;
    rounded_program rounded;

    /* What the pass for the weights' copies made. Once copies have crowded a device, programs cast
     * their weights instead, until the parameters move or a step fails. */
    copied_program copied;
    bool without_copies;
} executor;

typedef struct demand {
    program_mode mode;
    const fetch *fetches;
    int fetch_count;
    const int *updates;
    int update_count;
    int leading_fetches; /* these two as in run_data */
    const float *refused;
} demand;

/* extract.c: makes the executor's program from the nodes that a demand needs. False for lack of
 * memory. */
bool extract_program(yk_context *yk, const demand *d);

/* The program's leaf for a stored value that the step has recorded, or -1 if it has none. */
int extract_find_stored(const yk_context *yk, const stored *s);

/* After a pass has replaced the executor's program, makes the graph and `ids` speak of the new
 * nodes. `places` has a new node, or -1, for each old one, and `sources` an old node for each new
 * one. False for lack of memory. */
bool extract_renumber(yk_context *yk, const int *places, const int *sources);

/* Runs a demand, and returns when its fetches have been written. */
yk_status execute(yk_context *yk, const demand *d, yk_failure *failure);

/* Only queues the run, as manager_start does. */
yk_status execute_start(yk_context *yk, const demand *d, yk_failure *failure);

/* The first and last parts of `execute`: making the program that is planned, and running a plan of
 * that. */
yk_status execute_prepare(yk_context *yk, const demand *d, yk_failure *failure);
yk_status execute_replay(yk_context *yk, replay *r, yk_failure *failure);

/* Makes the plan that `execute` would run, which the caller destroys, without the cache. */
yk_status execute_plan_only(yk_context *yk, const demand *d, plan **built, yk_failure *failure);

/* Tells the graph what a read's plan keeps, and adds that to the context's `retained`, still
 * without memory. False for lack of host memory. */
bool execute_note_retained(yk_context *yk, const plan *p);

/* For when the machine's shares have changed. */
void execute_forget_plans(yk_context *yk);

void executor_free(executor *e);

#endif
