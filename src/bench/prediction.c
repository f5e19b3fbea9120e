#include "bench/prediction.h"

#include "base/numbers.h"
#include "runtime/context.h"

#include <yoke/yoke.h>

#include <string.h>

#define LARGE_COPY_BYTES (64 * MIB) /* beyond the caches, as a model's gradients are */
#define SMALL_COPIES 200

/* A context, and the plan of its step. */
typedef struct subject {
    resnet_task task;
    trainer trainer;
    plan *plan;
} subject;

yk_status prediction_plan(yk_context *yk, plan **result) {
    TRY(step_preview(yk, "simulate", false));
    return plan_build(&yk->machine, &yk->executor.program, result, &yk->error);
}

/* The median time of one upload, in a submission of `repeats`. */
static yk_status time_upload(const runner *r, hal_buffer *staging, uint64_t bytes, uint32_t repeats,
                             double *seconds, yk_failure *failure) {
    hal_command commands[] = {
        {HAL_COPY, .ranges = {{staging, 0, bytes}, {r->storages[0].buffer, 0, bytes}}},
        {HAL_BARRIER}};
    samples times = {MAX_SAMPLES};
    for (int i = 0; i < times.count; i++) {
        TRY(job_run(&(job){.commands = commands, .command_count = COUNT_OF(commands)}, r, repeats,
                    &times.values[i], failure));
    }
    *seconds = samples_median(times);
    return YK_OK;
}

static yk_status time_uploads(runner *r, hal_buffer **staging, hardware *h, yk_failure *failure) {
    TRY(runner_store_nans(r, 0, LARGE_COPY_BYTES, failure));
    TRY(hal_buffer_create(r->device, HAL_MEMORY_STAGING, LARGE_COPY_BYTES, staging, failure));
    memset(hal_buffer_host(*staging), 1, LARGE_COPY_BYTES);
    TRY(hal_buffer_flush(*staging, 0, LARGE_COPY_BYTES, failure));
    double seconds = 0;
    TRY(time_upload(r, *staging, LARGE_COPY_BYTES, 1, &seconds, failure));
    h->link_rate = LARGE_COPY_BYTES / seconds;
    TRY(time_upload(r, *staging, 4, SMALL_COPIES, &h->kernel_seconds, failure));
    return time_upload(r, *staging, 4, 1, &h->submission_seconds, failure);
}

static yk_status measure_link(const char *id, hardware *h, yk_failure *failure) {
    runner r;
    hal_buffer *staging = NULL;
    yk_status status = runner_open(&r, id, failure);
    status = status == YK_OK ? time_uploads(&r, &staging, h, failure) : status;
    hal_buffer_destroy(staging);
    runner_close(&r);
    return status;
}

/* The first device keeps the part of the hardware that it has beside the others. A pipeline whose
 * other devices have no share leaves them without parameters, and so without traffic. */
static yk_status open_alone(const session *s, int devices, subject *alone) {
    text shares = {0};
    for (int d = 0; d < devices; d++) {
        text_add(&shares, d ? ",0" : "1");
    }
    yk_status status = resnet_open(s, &(bench_options){s->devices, text_string(&shares)},
                                   &alone->task, &alone->trainer);
    text_free(&shares);
    TRY(status);
    return trainer_status(
        s, &alone->trainer,
        yk_placement_set(alone->trainer.yk,
                         YK_OPTIONS(yk_placement_options, .kind = YK_PLACE_PIPELINE)));
}

static yk_status plan_subject(const session *s, subject *timed) {
    trainer *t = &timed->trainer;
    yk_step_begin(t->yk);
    t->record(t);
    return trainer_status(s, t, prediction_plan(t->yk, &timed->plan));
}

static yk_status play(const session *s, const subject *played, const hardware *h,
                      simulated *result) {
    return simulate_plan(played->plan, &played->trainer.yk->machine, h, result)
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
    h->work_rate = work.busy_seconds / (result->alone_seconds - without_work.seconds);
    simulated predicted;
    TRY(play(s, all, h, &predicted));
    result->predicted_seconds = predicted.seconds;
    return YK_OK;
}

/* The two run in turn, so that both see the same disturbances. */
static yk_status compare(const session *s, subject *alone, subject *all, prediction *result) {
    TRY(resnet_open(s, s->options, &all->task, &all->trainer));
    TRY(open_alone(s, result->devices, alone));
    TRY(measure_link(yk_device_at(all->trainer.yk, 0)->id, &result->rates, s->failure));
    contender contenders[] = {{trainer_run, &alone->trainer}, {trainer_run, &all->trainer}};
    TRY(session_measure(s, contenders, COUNT_OF(contenders), STEP_SAMPLE_SECONDS));
    result->alone_seconds = samples_median(contenders[0].seconds);
    result->measured_seconds = samples_median(contenders[1].seconds);
    TRY(plan_subject(s, alone));
    TRY(plan_subject(s, all));
    return predict(s, alone, all, result);
}

yk_status prediction_run(const char *devices, resnet_task task, prediction *result,
                         yk_failure *failure) {
    *result = (prediction){.devices = 1};
    for (const char *comma = strchr(devices, ','); comma; comma = strchr(comma + 1, ',')) {
        result->devices++;
    }
    if (result->devices < 2) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "a prediction needs two devices or more, such as %.40s,%.40s", devices,
                    devices);
    }
    session s = {&(bench_options){devices}, failure, .devices = devices};
    subject subjects[2] = {{task}, {task}};
    subjects[1].task.batch *= result->devices;
    yk_status status = compare(&s, &subjects[0], &subjects[1], result);
    for (size_t i = 0; i < COUNT_OF(subjects); i++) {
        plan_destroy(subjects[i].plan);
        resnet_close(&subjects[i].task, &subjects[i].trainer);
    }
    return status;
}
