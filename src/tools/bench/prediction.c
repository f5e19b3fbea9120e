#include "tools/bench/prediction.h"

#include "base/numbers.h"
#include "devices/supervisor.h"
#include "os/clock.h"
#include "os/threads.h"
#include "runtime/parts.h"
#include "runtime/step.h"

#include <yoke/yoke.h>

#include <string.h>

#define LARGE_COPY_BYTES (64 * MIB) /* beyond the caches, as a model's gradients are */
#define SMALL_COPIES 200

/* A context, and the plan of its step. */
typedef struct subject {
    resnet_config config;
    trainer trainer;
    plan *plan;
} subject;

typedef struct lineup {
    int devices;
    subject all;
    subject alone[YK_MAX_LOCAL_DEVICES];
} lineup;

/* The median time of one upload, in a submission of `repeats`. */
static yk_status time_upload(const runner *r, hal_buffer *staging, uint64_t bytes, uint32_t repeats,
                             double *seconds, yk_failure *failure) {
    hal_command commands[] = {
        {HAL_COPY, .ranges = {{staging, 0, bytes}, {r->storages[0].buffer, 0, bytes}}},
        {HAL_BARRIER}};
    samples times = {MAX_SAMPLES};
    for (int i = 0; i < times.count; i++) {
        TRY(sequence_run(&(sequence){.commands = commands, .command_count = COUNT_OF(commands)}, r,
                         repeats, &times.values[i], failure));
    }
    *seconds = samples_median(times);
    return YK_OK;
}

/* The rate at which this thread copies one half of a buffer to the other. */
static double time_host_copy(char *memory, size_t half) {
    samples times = {MAX_SAMPLES};
    for (int i = 0; i < times.count; i++) {
        double start = clock_seconds();
        memcpy(memory + half, memory, half);
        times.values[i] = clock_seconds() - start;
    }
    return (double)half / samples_median(times);
}

static yk_status time_uploads(runner *r, hal_buffer **staging, hardware *h, yk_failure *failure) {
    TRY(runner_store_nans(r, 0, LARGE_COPY_BYTES, failure));
    TRY(hal_buffer_create(r->device, HAL_MEMORY_STAGING, LARGE_COPY_BYTES, staging, failure));
    memset(hal_buffer_host(*staging), 1, LARGE_COPY_BYTES);
    h->copy_rate = time_host_copy(hal_buffer_host(*staging), LARGE_COPY_BYTES / 2);
    TRY(hal_buffer_flush(*staging, 0, LARGE_COPY_BYTES, failure));
    double seconds = 0;
    TRY(time_upload(r, *staging, LARGE_COPY_BYTES, 1, &seconds, failure));
    h->link_rate = LARGE_COPY_BYTES / seconds;
    TRY(time_upload(r, *staging, 4, SMALL_COPIES, &h->kernel_seconds, failure));
    return time_upload(r, *staging, 4, 1, &h->submission_seconds, failure);
}

static yk_status measure_link(runner *r, void *rates, yk_failure *failure) {
    hal_buffer *staging = NULL;
    yk_status status = time_uploads(r, &staging, rates, failure);
    hal_buffer_destroy(staging);
    return status;
}

/* The device keeps the part of the hardware that it has beside the others. A pipeline whose other
 * devices have no share leaves them without parameters, and so without traffic. */
static yk_status open_alone(const session *s, int device, int devices, subject *alone) {
    text shares = {0};
    for (int d = 0; d < devices; d++) {
        text_add(&shares, "%s%d", d ? "," : "", d == device);
    }
    yk_status status = resnet_open(s, &(bench_options){s->devices, text_string(&shares)},
                                   &alone->config, &alone->trainer);
    text_free(&shares);
    TRY(status);
    const yk_placement_options *pipeline =
        YK_OPTIONS(yk_placement_options, .kind = YK_PLACE_PIPELINE);
    return trainer_status(s, &alone->trainer, yk_set_placement(alone->trainer.yk, pipeline));
}

/* One device's run, on a thread of its own. */
typedef struct loner {
    thread thread;
    trainer *trainer;
    uint32_t repeats;
    double seconds;
    yk_failure failure;
} loner;

static void *run_loner(void *argument) {
    loner *own = argument;
    trainer_run(&(session){.failure = &own->failure}, own->trainer, own->repeats, &own->seconds);
    return NULL;
}

/* Every device trains a model of its own, and they exchange nothing. Cores share their caches and
 * their memory, and GPUs their power, so a device is slower beside busy ones. The slowest counts.
 */
static yk_status run_side_by_side(const session *s, void *field, uint32_t repeats,
                                  double *seconds) {
    lineup *f = field;
    loner loners[YK_MAX_LOCAL_DEVICES];
    int started = 0;
    for (; started < f->devices; started++) {
        loners[started] = (loner){.trainer = &f->alone[started].trainer, .repeats = repeats};
        if (!thread_start(&loners[started].thread, run_loner, &loners[started])) {
            break;
        }
    }
    yk_status status = started == f->devices ? YK_OK : FAIL_HOST_MEMORY(s->failure);
    *seconds = 0;
    for (loner *own = loners; own < loners + started; own++) {
        thread_join(&own->thread);
        *seconds = MAX(*seconds, own->seconds);
        if (own->failure.status != YK_OK) {
            status = FAIL(s->failure, own->failure.status, "%s", own->failure.message);
        }
    }
    return status;
}

static yk_status plan_subject(const session *s, subject *timed) {
    trainer *t = &timed->trainer;
    yk_step_begin(t->yk);
    t->record(t);
    return trainer_status(s, t, step_plan(t->yk, "simulate", &timed->plan));
}

static yk_status play(const session *s, const subject *played, const hardware *h,
                      simulated *result) {
    return simulate_plan(played->plan, context_machine(played->trainer.yk), h, result)
               ? YK_OK
               : FAIL_HOST_MEMORY(s->failure);
}

/* The rate of work is the one at which the simulator gives one device its measured time. */
static yk_status predict(const session *s, const subject *alone, const subject *all,
                         prediction *result) {
    hardware *h = &result->rates;
    simulated without_work;
    TRY(play(s, alone, h, &without_work));
    simulated work;
    TRY(play(s, alone, &(hardware){.work_rate = 1}, &work));
    h->work_rate = work.busy_seconds / (result->crowded_seconds - without_work.seconds);
    simulated predicted;
    TRY(play(s, all, h, &predicted));
    result->predicted_seconds = predicted.seconds;
    return YK_OK;
}

static yk_status open_lineup(const session *s, resnet_config config, lineup *f) {
    f->all.config = config;
    for (const char *comma = strchr(s->devices, ','); comma; comma = strchr(comma + 1, ',')) {
        f->all.config.batch += config.batch;
    }
    if (f->all.config.batch == config.batch) {
        return FAIL(s->failure, YK_ERROR_ARGUMENT,
                    "a prediction needs two devices or more, such as %.40s,%.40s", s->devices,
                    s->devices);
    }
    TRY(resnet_open(s, s->options, &f->all.config, &f->all.trainer));
    f->devices = (int)yk_device_count(f->all.trainer.yk);
    for (int d = 0; d < f->devices; d++) {
        f->alone[d].config = config;
        TRY(open_alone(s, d, f->devices, &f->alone[d]));
    }
    return YK_OK;
}

/* The runs take turns, so that all see the same disturbances. */
static yk_status compare(const session *s, lineup *f, prediction *result) {
    *result = (prediction){f->devices};
    TRY(supervise_named(yk_device_at(f->all.trainer.yk, 0)->id, s->options->timeout_seconds,
                        measure_link, &result->rates, s->failure));
    const yk_device_list *list = context_device_list(f->all.trainer.yk);
    result->rates.without_imports =
        !list->inventory.devices[list->selection.chosen[0]].limits.host_import;
    contender contenders[] = {
        {trainer_run, &f->alone[0].trainer}, {run_side_by_side, f}, {trainer_run, &f->all.trainer}};
    TRY(session_measure(s, contenders, COUNT_OF(contenders), STEP_SAMPLE_SECONDS));
    result->alone_seconds = samples_median(contenders[0].seconds);
    result->crowded_seconds = samples_median(contenders[1].seconds);
    result->measured_seconds = samples_median(contenders[2].seconds);
    TRY(plan_subject(s, &f->alone[0]));
    TRY(plan_subject(s, &f->all));
    return predict(s, &f->alone[0], &f->all, result);
}

static void close_subject(subject *timed) {
    plan_destroy(timed->plan);
    resnet_close(&timed->config, &timed->trainer);
}

yk_status prediction_run(const char *devices, resnet_config config, prediction *result,
                         yk_failure *failure) {
    session s = {&(bench_options){devices}, failure, .devices = devices};
    lineup f = {0};
    yk_status status = open_lineup(&s, config, &f);
    status = status == YK_OK ? compare(&s, &f, result) : status;
    close_subject(&f.all);
    for (int d = 0; d < f.devices; d++) {
        close_subject(&f.alone[d]);
    }
    return status;
}
