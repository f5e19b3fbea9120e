/* yoke train: the loop over epochs and steps, and what it reports. */
#include "tools/cli/outputs/file_kinds.h"
#include "tools/cli/outputs/outputs.h"
#include "tools/cli/progress_bar.h"
#include "tools/cli/train/carry_on.h"
#include "tools/cli/train/meter.h"
#include "tools/cli/train/metrics_log.h"
#include "tools/cli/train/saving.h"
#include "tools/cli/train/verify.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "optim/optimizer.h"
#include "os/clock.h"

#include <inttypes.h>
#include <math.h>

/* A step that has been handed to the devices. The next one is recorded while it runs. */
typedef struct queued_step {
    step_metrics metrics;
    float loss;
    int64_t labelled;
    yk_dataset_position position; /* of its batch */
    bool compiles;
} queued_step;

typedef struct session {
    trainer run;
    bool prepared;
    bool started; /* the first step is over, and any that --verify needs after it */
    bool tracing;
    bool stopping; /* as setup_poll_signals says */
    meter first_meter;
    meter later_meter;
    metrics_log log;
    queued_step steps[2];    /* by the parity of their numbers */
    bool has_queued;         /* a step after `run.done.step` has been ended */
    uint64_t finished_steps; /* what yk_finished_steps gives without that step */
    double counted_at;       /* when the last step was counted, or the stretch began */
    step_metrics last;
} session;

static bool goes_on(const session *s) {
    return s->run.done.step < s->run.total_steps && !s->stopping;
}

static bool ended_an_epoch(const session *s) {
    return yk_dataset_tell(s->run.work.training).sample == 0;
}

static double epoch_loss(const session *s) {
    return s->run.done.loss_sum / (double)MAX(s->run.done.labelled, 1);
}

static void introduce(const trainer *run) {
    const setup *work = &run->work;
    const yk_dataset_info *data = yk_dataset_describe(work->training);
    console *out = work->call->out;
    console_line(out, "training %s on %" PRId64 " samples of %s in %" PRId64 " classes, with",
                 work->model.name, data->samples, shape_phrase(data->sample_shape).text,
                 model_classes(&work->model));
    for (size_t i = 0; i < yk_device_count(work->yk); i++) {
        const yk_device_info *device = yk_device_at(work->yk, i);
        console_line(out, "  %s  %s", meter_device_name(work->yk, i).text, device->name);
    }
    if (run->done.step >= run->total_steps) {
        console_notice(out,
                       "the run in %s has reached its end, at step %" PRId64
                       "; --steps and --epochs count from its start, so raise them to go on",
                       work->call->given->resume, run->done.step);
    } else if (run->resumed) {
        console_line(out, "resuming after step %" PRId64, run->done.step);
    } else if (work->call->given->restarts) {
        console_line(out, "starting afresh, since %s holds no checkpoint yet",
                     work->call->given->checkpoint);
    }
}

static yk_status stop_meter(const setup *work, meter *stretches) {
    TRY(setup_check(work, yk_wait(work->yk)));
    meter_stop(stretches, work->yk);
    return YK_OK;
}

/* The first step compiles, so it has a meter of its own. If it overflows in f16 and makes no
 * update, its gradients cannot be verified, and the next step counts as a first one too. */
static yk_status end_first_step(session *s) {
    const setup *work = &s->run.work;
    const arguments *given = work->call->given;
    TRY(given->verify ? verify_open_step(work) : YK_OK);
    int64_t updates = yk_optimizer_update_count(s->run.optimizer);
    TRY(given->trace && !s->tracing ? setup_check(work, yk_trace_begin(work->yk, NULL)) : YK_OK);
    s->tracing = given->trace != NULL;
    meter_start(&s->first_meter, work->yk);
    TRY(setup_check(work, yk_step_end(work->yk)));
    TRY(stop_meter(work, &s->first_meter));
    s->started = !given->verify || yk_optimizer_update_count(s->run.optimizer) > updates;
    TRY(given->verify && s->started ? verify_replicas(work) : YK_OK);
    meter_start(&s->later_meter, work->yk);
    return YK_OK;
}

static queued_step *step_numbered(session *s, int64_t step) {
    return &s->steps[step % 2];
}

/* Takes the queued step, which has finished, into the run's progress. */
static yk_status count_step(session *s, progress_bar *pass) {
    trainer *run = &s->run;
    const queued_step *done = step_numbered(s, ++run->done.step);
    s->has_queued = false;
    s->finished_steps++;
    run->last_batch = done->position;
    if (!isfinite(done->loss)) {
        return saving_refuse_divergence(run, "the loss");
    }
    run->done.loss_sum += done->loss * (double)done->labelled;
    run->done.labelled += done->labelled;
    double now = clock_seconds();
    s->last = done->metrics;
    s->last.loss = run->last_loss = done->loss;
    s->last.seconds = now - s->counted_at;
    s->counted_at = now;
    run->seconds += done->compiles ? 0 : s->last.seconds;
    console_json(run->work.call->out, json_pack("{s:s, s:I, s:f, s:f}", "event", "step", "step",
                                                (json_int_t)s->last.step, "loss", s->last.loss,
                                                "learning_rate", s->last.learning_rate));
    progress_bar_advance(pass, s->last.samples, epoch_loss(s));
    return YK_OK;
}

static yk_status count_and_log_step(session *s, progress_bar *pass) {
    TRY(count_step(s, pass));
    return metrics_log_write(&s->log, &s->last, NULL, s->run.work.call->failure);
}

/* Reports the epoch's loss so far, and starts a new sum if the epoch has ended. `test` is NULL
 * unless a test pass followed the step. */
static void report_loss(session *s, const score *test) {
    console *out = s->run.work.call->out;
    bool is_epoch = ended_an_epoch(s);
    const char *unit = is_epoch ? "epoch" : "step";
    int64_t number = is_epoch ? s->last.epoch : s->last.step;
    json_t *event = json_pack("{s:s, s:I, s:o}", "event", is_epoch ? "epoch" : "test", unit,
                              (json_int_t)number, "loss", json_measure(epoch_loss(s)));
    phrase line = phrase_format("%s %" PRId64 "  loss %.4f", unit, number, epoch_loss(s));
    if (test) {
        const char *part = s->run.work.scored_part;
        console_line(out, "%s  test loss %.4f  test accuracy %.2f%%  on %s", line.text, test->loss,
                     100 * test->accuracy, part);
        json_object_set_new(event, "test_loss", json_measure(test->loss));
        json_object_set_new(event, "test_accuracy", json_measure(test->accuracy));
        json_object_set_new(event, "scored_on", json_text(part));
    } else {
        console_line(out, "%s", line.text);
    }
    if (is_epoch || test) {
        console_json(out, event);
    } else {
        json_decref(event);
    }
    if (is_epoch) {
        s->run.done = (run_progress){s->run.done.step};
    }
}

/* Passes on a failure, after bringing the run's progress and its place in the data into line with
 * the steps that have taken effect. A checkpoint must neither skip a batch nor repeat one. */
static yk_status stop_at_failure(session *s, progress_bar *pass, yk_status status) {
    const setup *work = &s->run.work;
    if (!s->has_queued || status == YK_ERROR_DEVICE) {
        return status;
    }
    const queued_step *queued = step_numbered(s, s->run.done.step + 1);
    yk_failure first = *work->call->failure;
    yk_wait(work->yk);
    if (yk_finished_steps(work->yk) == s->finished_steps) {
        yk_dataset_seek(work->training, queued->position, NULL);
    } else if (count_step(s, pass) != YK_OK) {
        return work->call->failure->status;
    } else {
        metrics_log_write(&s->log, &s->last, NULL, NULL);
        if (ended_an_epoch(s)) {
            report_loss(s, NULL);
        }
    }
    *work->call->failure = first;
    return status;
}

/* Records and ends the next step, and then counts the one that was queued before it. */
static yk_status queue_step(session *s, progress_bar *pass) {
    trainer *run = &s->run;
    const setup *work = &run->work;
    int64_t number = run->done.step + s->has_queued + 1;
    queued_step *next = step_numbered(s, number);
    yk_dataset_position position = yk_dataset_tell(work->training);
    *next =
        (queued_step){{number, position.epoch + 1}, .position = position, .compiles = !s->started};
    yk_batch batch = trainer_record_step(run, &next->loss);
    yk_status status =
        s->started ? setup_check(work, yk_step_end_deferred(work->yk)) : end_first_step(s);
    if (status != YK_OK) {
        yk_dataset_seek(work->training, position, NULL);
        return status;
    }
    next->labelled = batch.labelled;
    next->metrics.samples = batch.size;
    next->metrics.learning_rate = optimizer_last_rate(run->optimizer);
    status = s->has_queued ? count_and_log_step(s, pass) : YK_OK;
    s->has_queued = true;
    return status;
}

static progress_bar begin_pass(const trainer *run) {
    int64_t left = run->total_steps - run->done.step;
    int64_t steps = MIN(trainer_steps_in_epochs(run, 1), left);
    int64_t whole = trainer_steps_in_epochs(run, 2) - trainer_steps_in_epochs(run, 1);
    int64_t epoch = yk_dataset_tell(run->work.training).epoch + 1;
    phrase title =
        phrase_format("epoch %" PRId64 "/%" PRId64, epoch, epoch + DIVIDE_UP(left - steps, whole));
    return progress_bar_begin(run->work.call->out, title, steps);
}

/* A run that asks for scores gets one for its last weights, wherever it ends. */
static bool is_time_to_test(const session *s, int64_t step) {
    const arguments *given = s->run.work.call->given;
    bool asks = given->val || given->val_fraction > 0 || given->eval_every || given->save_best;
    return s->run.work.test && (ended_an_epoch(s) || (asks && step == s->run.total_steps) ||
                                (given->eval_every && step % given->eval_every == 0));
}

static yk_status run_test_pass(trainer *run, score *result) {
    TRY(saving_secure_weights(run));
    run->is_testing = true;
    TRY(score_model(&run->work, NULL, result));
    run->is_testing = false;
    return YK_OK;
}

/* The log and the best weights come first, so that they lack nothing that a checkpoint has. */
static yk_status record_step(session *s, const score *test) {
    TRY(metrics_log_write(&s->log, &s->last, test, s->run.work.call->failure));
    TRY(test ? saving_note_score(&s->run, test) : YK_OK);
    bool due = false;
    TRY(goes_on(s) ? saving_is_due(&s->run, s->run.done.step, &due) : YK_OK);
    return due ? saving_keep_up(&s->run) : YK_OK;
}

/* After a step that ends an epoch or the run, or is to be tested. */
static yk_status take_stock(session *s) {
    score result = {0};
    bool tests = is_time_to_test(s, s->run.done.step);
    yk_status status = tests ? run_test_pass(&s->run, &result) : YK_OK;
    s->stopping |= status == YK_ERROR_CANCELLED;
    const score *test = tests && status == YK_OK ? &result : NULL;
    report_loss(s, test);
    if (status != YK_OK && status != YK_ERROR_CANCELLED) {
        metrics_log_write(&s->log, &s->last, NULL, NULL);
        return status;
    }
    return record_step(s, test);
}

/* Queues steps up to one after which the run takes stock (`ends`) or writes a checkpoint. It waits
 * for that step and counts it, so that a checkpoint or a stop finds no step in flight. */
static yk_status train_without_pause(session *s, progress_bar *pass, bool *ends) {
    const setup *work = &s->run.work;
    s->counted_at = clock_seconds();
    s->finished_steps = yk_finished_steps(work->yk);
    for (bool saves = false; !*ends && !saves;) {
        TRY(queue_step(s, pass));
        TRY(setup_poll_signals(work, &s->stopping));
        int64_t step = s->run.done.step + 1;
        *ends = s->stopping || step >= s->run.total_steps || ended_an_epoch(s) ||
                is_time_to_test(s, step);
        TRY(*ends ? YK_OK : saving_is_due(&s->run, step, &saves));
    }
    TRY(setup_check(work, yk_wait(work->yk)));
    TRY(*ends ? setup_poll_signals(work, &s->stopping) : YK_OK);
    return *ends ? count_step(s, pass) : count_and_log_step(s, pass);
}

/* Up to the next step after which the run takes stock. */
static yk_status train_stretch(session *s, progress_bar *pass) {
    const setup *work = &s->run.work;
    meter_start(&s->later_meter, work->yk);
    for (bool ends = false; !ends;) {
        yk_status status = train_without_pause(s, pass, &ends);
        TRY(status == YK_OK ? YK_OK : stop_at_failure(s, pass, status));
        TRY(ends ? YK_OK : saving_keep_up(&s->run));
    }
    return stop_meter(work, &s->later_meter);
}

static yk_status train_epochs(session *s) {
    while (goes_on(s)) {
        progress_bar pass = begin_pass(&s->run);
        do {
            TRY(train_stretch(s, &pass));
            TRY(take_stock(s));
        } while (goes_on(s) && !ended_an_epoch(s));
    }
    return YK_OK;
}

/* A failure of the run keeps its words. */
static yk_status write_trace(const session *s, yk_status status) {
    const setup *work = &s->run.work;
    interrupts_hold(work->call->signals);
    yk_status written = s->tracing ? yk_trace_end(work->yk, work->call->given->trace) : YK_OK;
    interrupts_release(work->call->signals);
    return status == YK_OK ? setup_check(work, written) : status;
}

static yk_status train(session *s) {
    trainer *run = &s->run;
    const invocation *call = run->work.call;
    TRY(trainer_prepare(run));
    s->prepared = true;
    introduce(run);
    if (call->given->checkpoint || !call->given->no_checkpoint) {
        interrupts_defer(call->signals);
    }
    autosave_schedule(run->saves, call->given, 0);
    int64_t first_step = run->done.step;
    yk_status status = setup_regroup(&run->work, train_epochs(s));
    if (status != YK_OK) {
        bool has_run = run->done.step > first_step || status == YK_ERROR_DEVICE;
        return has_run ? write_trace(s, saving_rescue(run, status)) : status;
    }
    TRY(write_trace(s, saving_conclude(run)));
    if (run->done.step >= run->total_steps) {
        meter_report(&s->first_meter, &s->later_meter, run->work.yk, call->out);
    }
    return YK_OK;
}

/* Trains on the devices that are left. `again` tells that it has failed, and fewer are to go on. */
static yk_status attempt(invocation call, autosave *saves, survivors *rest, bool *again) {
    arguments given = carry_on_arguments(call.given, rest);
    call.given = &given;
    session s = {.run = {.work = {.call = &call}, .saves = saves}, .log = {given.log}};
    yk_status status = setup_regroup(&s.run.work, train(&s));
    *again = status != YK_OK && carry_on_prepare(&s.run, rest);
    bool is_retry = rest->devices.length > 0;
    if (status != YK_OK && (s.prepared || is_retry)) {
        saving_advise(&s.run);
    }
    metrics_log_close(&s.log);
    trainer_close(&s.run);
    return status;
}

/* A job that is requeued runs one command, both before it has a checkpoint and after. */
static void start_afresh_if_unsaved(arguments *given) {
    given->restarts = given->resume && given->checkpoint &&
                      outputs_are_same(given->resume, given->checkpoint) &&
                      file_kind_of(given->resume) == FILE_NOTHING;
    if (given->restarts) {
        given->resume = NULL;
        arguments_forget(given, "--resume");
    }
}

yk_status command_train(const invocation *call) {
    start_afresh_if_unsaved(call->given);
    autosave saves = {0};
    survivors rest = {0};
    yk_status status = YK_OK;
    for (bool again = true; again;) {
        status = attempt(*call, &saves, &rest, &again);
    }
    carry_on_free(&rest);
    autosave_free(&saves);
    return status;
}
