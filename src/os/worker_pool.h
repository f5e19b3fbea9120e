/* Worker threads, and waiting for them with a limit.
 *
 * Only workers call drivers, since some driver calls never return. A worker that makes no progress
 * is abandoned, so whatever a job touches must be owned by something that can be leaked with it. */
#ifndef YOKE_OS_WORKER_POOL_H
#define YOKE_OS_WORKER_POOL_H

#include "base/text.h"
#include "os/forks.h"
#include "os/threads.h"

#include <yoke/context.h>

#define CREW_MAX_WORKERS (3 * YK_MAX_LOCAL_DEVICES)

/* The default time-outs in seconds: on GPUs, and on CPU drivers and while compiling. */
#define GPU_PATIENCE 60.0
#define SLOW_PATIENCE 600.0

typedef struct worker worker;
typedef yk_status worker_job(worker *w, void *argument, yk_failure *failure);

/* The crew's lock guards all of this but `failure`, which is the worker's while it has a job. */
struct worker {
    struct crew *crew;
    thread thread;
    condition wake;
    phrase label;         /* starts its messages */
    const worker *leader; /* whom its jobs wait for, so that it is abandoned with that one */
    worker_job *job;
    void *argument;
    yk_failure failure;
    phrase activity;
    double limit;   /* seconds that the activity may take; 0 for no limit */
    double stalled; /* seconds that the caller has waited since the activity began */
    bool abandoned;
};

typedef struct crew {
    mutex lock;
    condition progress; /* wakes the caller */
    int count;
    worker workers[CREW_MAX_WORKERS];
    yk_failure fatal;      /* the first failure after which nothing can go on */
    const worker *culprit; /* whose it is, or NULL */
    bool closing;
    process_mark made_in; /* never changes, and needs no lock */
} crew;

void crew_init(crew *c);

/* Whether this is a forked child, which has none of the workers. There crew_wait and crew_finish
 * fail at once, crew_fail does nothing, and nothing else may be called. */
bool crew_is_inherited(const crew *c);

/* NULL if no thread can be started. `leader` may be NULL. */
worker *crew_hire(crew *c, phrase label, const worker *leader);

/* Gives an idle worker a job. */
void crew_start(worker *w, worker_job *job, void *argument);

/* Waits until `done`, which runs under the lock, is true. Gives the fatal failure if there is one.
 */
yk_status crew_wait(crew *c, bool (*done)(const void *), const void *argument, yk_failure *failure);

/* Waits for a worker's progress, or at most so long. */
void crew_nap(crew *c, double seconds);

/* As crew_wait, whatever has failed. No driver call may stand between the workers and `done`. */
void crew_insist(crew *c, bool (*done)(const void *), const void *argument);

/* Waits until all are idle, and gives the first failure of their jobs. */
yk_status crew_finish(crew *c, yk_failure *failure);

/* Waits until each worker is idle or abandoned, whatever has failed. */
void crew_settle(crew *c);

/* Makes a failure fatal, and wakes everyone. From any thread. */
void crew_fail(crew *c, const yk_failure *failure);

/* Ends the threads. False if one was abandoned: the crew's memory must then never be freed. */
bool crew_close(crew *c);

/* A job says what it starts to do, which counts as progress. */
void worker_begin(worker *w, double limit, phrase activity);

/* A job has left the driver. Until it begins something else, it cannot be abandoned. */
void worker_end(worker *w);

/* As worker_end, for a job that goes on to use its caller's memory. If the worker was abandoned
 * meanwhile, the caller has left, so this never returns. */
void worker_end_or_stop(worker *w);

/* A job, holding the lock, waits for other workers. */
void worker_sleep(worker *w);

/* Makes a job's failure fatal at once. */
void worker_fail(worker *w, const yk_failure *failure);

#endif
