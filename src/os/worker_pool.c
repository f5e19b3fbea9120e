#include "os/worker_pool.h"

#include "base/numbers.h"
#include "os/clock.h"

#define POLL_SECONDS 0.1

void worker_pool_init(worker_pool *c) {
    mutex_init(&c->lock);
    condition_init(&c->progress);
    c->made_in = fork_mark();
}

bool worker_pool_is_inherited(const worker_pool *c) {
    return fork_inherited(c->made_in);
}

static void fail_locked(worker_pool *c, const worker *culprit, const yk_failure *failure) {
    if (c->fatal.status == YK_OK) {
        c->fatal = *failure;
        c->culprit = culprit;
    }
    for (int i = 0; i < c->count; i++) {
        condition_wake(&c->workers[i].wake);
    }
    condition_wake(&c->progress);
}

void worker_pool_fail(worker_pool *c, const yk_failure *failure) {
    if (worker_pool_is_inherited(c)) {
        return;
    }
    mutex_lock(&c->lock);
    fail_locked(c, NULL, failure);
    mutex_unlock(&c->lock);
}

static yk_failure with_name(const worker *w, const yk_failure *failure) {
    yk_failure named;
    failure_set(&named, failure->status, "%s: %s", w->name.text, failure->message);
    return named;
}

void worker_fail(worker *w, const yk_failure *failure) {
    yk_failure named = with_name(w, failure);
    mutex_lock(&w->worker_pool->lock);
    fail_locked(w->worker_pool, w, &named);
    mutex_unlock(&w->worker_pool->lock);
}

static void *work(void *argument) {
    worker *w = argument;
    worker_pool *c = w->worker_pool;
    mutex_lock(&c->lock);
    while (w->routine || !c->closing) {
        if (!w->routine) {
            condition_wait(&w->wake, &c->lock);
            continue;
        }
        mutex_unlock(&c->lock);
        yk_status status = w->routine(w, w->argument, &w->failure);
        w->failure.status = status;
        if (status == YK_ERROR_DEVICE) {
            worker_fail(w, &w->failure);
        }
        mutex_lock(&c->lock);
        w->routine = NULL;
        w->limit = 0;
        condition_wake(&c->progress);
    }
    mutex_unlock(&c->lock);
    return NULL;
}

worker *worker_pool_add(worker_pool *c, phrase name, const worker *leader) {
    worker *w = &c->workers[c->count];
    *w = (worker){.worker_pool = c, .name = name, .leader = leader};
    condition_init(&w->wake);
    if (!thread_start(&w->thread, work, w)) {
        condition_destroy(&w->wake);
        return NULL;
    }
    mutex_lock(&c->lock);
    c->count++;
    mutex_unlock(&c->lock);
    return w;
}

void worker_pool_start(worker *w, worker_routine *routine, void *argument) {
    mutex_lock(&w->worker_pool->lock);
    w->routine = routine;
    w->argument = argument;
    condition_wake(&w->wake);
    mutex_unlock(&w->worker_pool->lock);
}

void worker_begin(worker *w, double limit, phrase activity) {
    mutex_lock(&w->worker_pool->lock);
    w->activity = activity;
    w->limit = limit;
    w->stalled = 0;
    mutex_unlock(&w->worker_pool->lock);
}

void worker_end(worker *w) {
    worker_begin(w, 0, (phrase){""});
}

void worker_end_or_stop(worker *w) {
    mutex_lock(&w->worker_pool->lock);
    w->limit = 0;
    while (w->abandoned) {
        condition_wait(&w->wake, &w->worker_pool->lock);
    }
    mutex_unlock(&w->worker_pool->lock);
}

void worker_sleep(worker *w) {
    w->limit = 0;
    condition_wait(&w->wake, &w->worker_pool->lock);
}

static void abandon(worker *hung) {
    worker_pool *c = hung->worker_pool;
    for (worker *w = c->workers; w < c->workers + c->count; w++) {
        w->abandoned |= w == hung || (w->leader == hung && w->routine);
    }
    yk_failure failure;
    failure_set(&failure, YK_ERROR_TIMEOUT,
                "%s made no progress in %g s while %s; if it is only slow, raise the time-out",
                hung->name.text, hung->limit, hung->activity.text);
    fail_locked(c, hung, &failure);
}

/* Time counts in short slices, so that a process that was suspended does not blame its devices. */
static void wait_a_little(worker_pool *c, double seconds) {
    double start = clock_seconds();
    condition_wait_for(&c->progress, &c->lock, seconds);
    double waited = clock_seconds() - start;
    for (int i = 0; i < c->count; i++) {
        worker *w = &c->workers[i];
        w->stalled += MIN(waited, 2 * POLL_SECONDS);
        if (w->limit > 0 && w->stalled > w->limit + POLL_SECONDS && !w->abandoned) {
            abandon(w);
        }
    }
}

yk_status worker_pool_wait(worker_pool *c, bool (*done)(const void *), const void *argument,
                           yk_failure *failure) {
    if (worker_pool_is_inherited(c)) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "this process was forked after yk_open, and only its parent can use that "
                    "context; fork before the first call of Yoke, or start the child with exec");
    }
    mutex_lock(&c->lock);
    while (c->fatal.status == YK_OK && !done(argument)) {
        wait_a_little(c, POLL_SECONDS);
    }
    yk_status status = c->fatal.status;
    if (status != YK_OK) {
        failure_set(failure, status, "%s", c->fatal.message);
    }
    mutex_unlock(&c->lock);
    return status;
}

void worker_pool_nap(worker_pool *c, double seconds) {
    mutex_lock(&c->lock);
    wait_a_little(c, seconds);
    mutex_unlock(&c->lock);
}

void worker_pool_wait_regardless(worker_pool *c, bool (*done)(const void *), const void *argument) {
    mutex_lock(&c->lock);
    while (!done(argument)) {
        wait_a_little(c, POLL_SECONDS);
    }
    mutex_unlock(&c->lock);
}

static bool all_idle(const void *argument) {
    const worker_pool *c = argument;
    for (int i = 0; i < c->count; i++) {
        if (c->workers[i].routine && !c->workers[i].abandoned) {
            return false;
        }
    }
    return true;
}

yk_status worker_pool_finish(worker_pool *c, yk_failure *failure) {
    TRY(worker_pool_wait(c, all_idle, c, failure));
    yk_status status = YK_OK;
    for (int i = c->count - 1; i >= 0; i--) {
        worker *w = &c->workers[i];
        if (w->failure.status != YK_OK) {
            status = w->failure.status;
            failure_set(failure, status, "%s", with_name(w, &w->failure).message);
            w->failure.status = YK_OK;
        }
    }
    return status;
}

void worker_pool_settle(worker_pool *c) {
    worker_pool_wait_regardless(c, all_idle, c);
    mutex_lock(&c->lock);
    /* One that came back in the meantime is of use again. */
    for (int i = 0; i < c->count; i++) {
        c->workers[i].abandoned &= c->workers[i].routine != NULL;
    }
    mutex_unlock(&c->lock);
}

bool worker_pool_close(worker_pool *c) {
    worker_pool_settle(c);
    mutex_lock(&c->lock);
    c->closing = true;
    for (int i = 0; i < c->count; i++) {
        condition_wake(&c->workers[i].wake);
    }
    mutex_unlock(&c->lock);

    bool whole = true;
    for (int i = 0; i < c->count; i++) {
        whole &= !c->workers[i].abandoned;
        (c->workers[i].abandoned ? thread_abandon : thread_join)(&c->workers[i].thread);
    }
    for (int i = 0; whole && i < c->count; i++) {
        condition_destroy(&c->workers[i].wake);
    }
    if (whole) {
        condition_destroy(&c->progress);
        mutex_destroy(&c->lock);
    }
    return whole;
}
