/* Worker threads, and waiting for them with a limit.
 *
 * Only workers call drivers, since some driver calls never return. A worker that makes no progress
 * is abandoned, so whatever a routine touches must be owned by something that can be leaked with
 * it. */
#ifndef YOKE_OS_WORKER_POOL_H
#define YOKE_OS_WORKER_POOL_H

#include "base/text.h"
#include "os/forks.h"
#include "os/threads.h"

#include <yoke/context.h>

#define WORKER_POOL_MAX_WORKERS (3 * YK_MAX_LOCAL_DEVICES)

/* The default time-outs in seconds: on GPUs, and on CPU drivers and while compiling. */
#define GPU_TIMEOUT 60.0
#define SLOW_TIMEOUT 600.0

typedef struct worker worker;
typedef yk_status worker_routine(worker *w, void *argument, yk_failure *failure);

/* The worker pool's lock guards all of this but `failure`, which is the worker's while it has a
 * routine. */
struct worker {
    struct worker_pool *worker_pool;
    thread thread;
    condition wake;
    phrase name;          /* starts its messages */
    const worker *leader; /* whom its routines wait for, so that it is abandoned with that one */
    worker_routine *routine;
    void *argument;
    yk_failure failure;
    phrase activity;
    double limit;   /* seconds that the activity may take; 0 for no limit */
    double stalled; /* seconds that the caller has waited since the activity began */
    bool abandoned;
};

typedef struct worker_pool {
    mutex lock;
    condition progress; /* wakes the caller */
    int count;
    worker workers[WORKER_POOL_MAX_WORKERS];
    yk_failure fatal;      /* the first failure after which nothing can go on */
    const worker *culprit; /* whose it is, or NULL */
    bool closing;
    process_mark made_in; /* never changes, and needs no lock */
} worker_pool;

void worker_pool_init(worker_pool *c);

/* Whether this is a forked child, which has none of the workers. There worker_pool_wait and
 * worker_pool_finish fail at once, worker_pool_fail does nothing, and nothing else may be called.
 */
bool worker_pool_is_inherited(const worker_pool *c);

/* NULL if no thread can be started. `leader` may be NULL. */
worker *worker_pool_add(worker_pool *c, phrase name, const worker *leader);

/* Gives an idle worker a routine. */
void worker_pool_start(worker *w, worker_routine *routine, void *argument);

/* Waits until `done`, which runs under the lock, is true. Gives the fatal failure if there is one.
 */
yk_status worker_pool_wait(worker_pool *c, bool (*done)(const void *), const void *argument,
                           yk_failure *failure);

/* Waits for a worker's progress, or at most so long. */
void worker_pool_nap(worker_pool *c, double seconds);

/* As worker_pool_wait, whatever has failed. No driver call may stand between the workers and
 * `done`. */
void worker_pool_wait_regardless(worker_pool *c, bool (*done)(const void *), const void *argument);

/* Waits until all are idle, and gives the first failure of their routines. */
yk_status worker_pool_finish(worker_pool *c, yk_failure *failure);

/* Waits until each worker is idle or abandoned, whatever has failed. */
void worker_pool_settle(worker_pool *c);

/* Makes a failure fatal, and wakes everyone. From any thread. */
void worker_pool_fail(worker_pool *c, const yk_failure *failure);

/* Ends the threads. False if one was abandoned: the worker pool's memory must then never be freed.
 */
bool worker_pool_close(worker_pool *c);

/* A routine says what it starts to do, which counts as progress. */
void worker_begin(worker *w, double limit, phrase activity);

/* A routine has left the driver. Until it begins something else, it cannot be abandoned. */
void worker_end(worker *w);

/* As worker_end, for a routine that goes on to use its caller's memory. If the worker was abandoned
 * meanwhile, the caller has left, so this never returns. */
void worker_end_or_stop(worker *w);

/* A routine, holding the lock, waits for other workers. */
void worker_sleep(worker *w);

/* Makes a routine's failure fatal at once. */
void worker_fail(worker *w, const yk_failure *failure);

#endif
