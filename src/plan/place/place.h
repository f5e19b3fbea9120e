/* The second stage of planning. It decides which loops of each task the devices share, and in what
 * order the tasks run. A task that runs a micro-batch or a tile of classes at a time gives one job
 * for each of these slabs. */
#ifndef YOKE_PLAN_PLACE_PLACE_H
#define YOKE_PLAN_PLACE_PLACE_H

#include "plan/rewrite/rewrite.h"

/* How a task's loops are shared out. The first of owners, stage, split loop and batch loop that it
 * has decides the devices; without any, each device does all of it. */
typedef struct cuts {
    int batch_loop;
    int64_t batch_rows;
    int split_loop;
    int class_loop;
    int stage; /* the device, or -1 */
    const layout *owners;
} cuts;

/* A micro-batch, and a tile of the classes. Zeros mean the whole. */
typedef struct slab {
    int64_t units; /* equal parts of the batch, which are never cut */
    int batch;
    int batches;
    bool in_shares; /* it has a part of each device's share, instead of consecutive units */
    int class_tile;
    int class_tiles;
} slab;

/* One run of a task: on one slab, by all the devices that its cuts name. */
typedef struct job {
    const task *task;
    cuts cuts;
    slab slab;
} job;

typedef LIST(job) job_list;

typedef struct placed_program {
    const rewritten_program *rewritten;
    job_list jobs;        /* in their order. Updates have none: they run last, on their owners. */
    int whole_batch_node; /* as in a plan */
} placed_program;

/* The result lives in the workspace, and points to the rewritten program. */
placed_program place_program(workspace *space, const rewritten_program *r);

#endif
