#include "devices/supervisor.h"

#include "devices/survey.h"
#include "os/worker_pool.h"

#include <math.h>
#include <stdlib.h>

/* All that a driver's call can reach lies here or on the worker's stack, and is leaked with a
 * worker that hangs. */
typedef struct supervision {
    worker_pool worker_pool;
    worker *worker;
    hal_info info;
    double timeout;
    double compile_timeout;
    supervised_work *work;
    void *argument;
} supervision;

static void before_call(void *user, const char *activity, bool compiles) {
    supervision *s = user;
    worker_begin(s->worker, compiles ? s->compile_timeout : s->timeout,
                 phrase_format("%s", activity));
}

static void after_call(void *user) {
    worker_end_or_stop(((supervision *)user)->worker);
}

static yk_status supervised_routine(worker *w, void *argument, yk_failure *failure) {
    (void)w;
    supervision *s = argument;
    runner r = {.timeout = INFINITY}; /* the worker pool sets the limit */
    before_call(s, "being opened", false);
    yk_status status = hal_open(&s->info, 0, 1, &r.device, failure);
    after_call(s);
    TRY(status);
    hal_observe(r.device, (hal_observer){before_call, after_call, s});
    status = s->work(&r, s->argument, failure);
    runner_free_storages(&r);
    before_call(s, "being closed", false);
    hal_close(r.device);
    return status;
}

yk_status supervise(const hal_info *info, double timeout_seconds, supervised_work *work,
                    void *argument, yk_failure *failure) {
    supervision *s = calloc(1, sizeof *s);
    if (!s) {
        return FAIL_HOST_MEMORY(failure);
    }
    double usual = info->type == YK_DEVICE_CPU ? SLOW_TIMEOUT : GPU_TIMEOUT;
    s->info = *info;
    s->timeout = timeout_seconds > 0 ? timeout_seconds : usual;
    s->compile_timeout = timeout_seconds > 0 ? timeout_seconds : SLOW_TIMEOUT;
    s->work = work;
    s->argument = argument;
    worker_pool_init(&s->worker_pool);
    s->worker = worker_pool_add(&s->worker_pool, phrase_format("%s", info->id), NULL);
    if (s->worker) {
        worker_pool_start(s->worker, supervised_routine, s);
    }
    yk_status status =
        s->worker ? worker_pool_finish(&s->worker_pool, failure) : FAIL_HOST_MEMORY(failure);
    if (worker_pool_close(&s->worker_pool)) {
        free(s);
    }
    return status;
}

yk_status supervise_named(const char *id, double timeout_seconds, supervised_work *work,
                          void *argument, yk_failure *failure) {
    hal_info info;
    TRY(survey_find(id, &info, failure));
    return supervise(&info, timeout_seconds, work, argument, failure);
}
