/* yoke train */
#include "cli/meter.h"
#include "cli/progress.h"
#include "cli/score.h"

#include "base/numbers.h"
#include "base/shape.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct trainer {
    job work;
    yk_optimizer *optimizer;
    int64_t steps_per_epoch;
    int64_t total_steps;
    int64_t step; /* how many have ended */
    meter first_step;
    meter later_steps;
} trainer;

static double real_zero(double value) {
    return value == 0 ? YK_ZERO : value;
}

static yk_status choose_optimizer(const arguments *given, yk_optimizer_options *options,
                                  yk_failure *failure) {
    static const char *const names[] = {[YK_ADAMW] = "adamw", [YK_ADAM] = "adam", [YK_SGD] = "sgd"};
    size_t kind = 0;
    while (kind < COUNT_OF(names) && strcmp(given->optimizer, names[kind]) != 0) {
        kind++;
    }
    if (kind == COUNT_OF(names)) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "--optimizer takes sgd, adam or adamw, not \"%s\"",
                    given->optimizer);
    }
    if (given->momentum != 0 && kind != YK_SGD) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "%s has no --momentum; add --optimizer sgd",
                    given->optimizer);
    }
    *options = (yk_optimizer_options){
        .size = sizeof *options,
        .kind = (yk_optimizer_kind)kind,
        .learning_rate = real_zero(given->learning_rate),
        .momentum = given->momentum,
        .weight_decay = given->weight_decay < 0 ? 0 : real_zero(given->weight_decay)};
    return YK_OK;
}

static void count_steps(trainer *run) {
    const arguments *given = run->work.call->given;
    run->steps_per_epoch =
        DIVIDE_UP(yk_dataset_describe(run->work.training)->samples, given->batch);
    int64_t in_epochs = MAX(given->epochs, 1) * run->steps_per_epoch;
    run->total_steps = given->steps ? given->steps : in_epochs;
    if (given->epochs) {
        run->total_steps = MIN(run->total_steps, in_epochs);
    }
}

/* Whatever needs no device is checked first, so that a mistake costs no time. */
static yk_status prepare(trainer *run) {
    job *work = &run->work;
    const arguments *given = work->call->given;
    yk_optimizer_options optimizer;
    TRY(job_choose_model(work));
    TRY(choose_optimizer(given, &optimizer, work->call->failure));
    if (given->save) {
        TRY(job_check_output(work, "--save", given->save));
    }
    TRY(job_open_data(work, YK_TRAINING_PART));
    if (yk_dataset_describe(work->training)->has_test_part && (given->epochs || !given->steps)) {
        TRY(job_open_data(work, YK_TEST_PART));
    }
    count_steps(run);
    TRY(job_start(work));
    return job_check(work, yk_optimizer_create(work->yk, &optimizer, &run->optimizer));
}

static void introduce(const trainer *run) {
    const job *work = &run->work;
    const yk_dataset_info *data = yk_dataset_describe(work->training);
    console_line(work->call->out,
                 "training %s on %" PRId64 " samples of %s in %" PRId64 " classes, with",
                 work->call->given->operands[0], data->samples,
                 shape_phrase(data->sample_shape).text, work->model.classes);
    for (size_t i = 0; i < yk_device_count(work->yk); i++) {
        const yk_device_info *device = yk_device_at(work->yk, i);
        console_line(work->call->out, "  %s  %s", device->id, device->name);
    }
}

static yk_status refuse_divergence(const trainer *run, const char *what) {
    return FAIL(run->work.call->failure, YK_ERROR_DEVICE,
                "%s is not finite at step %" PRId64 "%s; lower --lr, or scale the inputs down",
                what, run->step, run->work.call->given->save ? ", so nothing was saved" : "");
}

static yk_status stop_meter(trainer *run, meter *stretches) {
    TRY(job_check(&run->work, yk_wait(run->work.yk)));
    meter_stop(stretches, run->work.yk);
    return YK_OK;
}

static yk_status train_step(trainer *run, yk_batch *batch, float *loss_value) {
    const job *work = &run->work;
    int64_t size = work->call->given->batch;
    yk_step_begin(work->yk);
    *batch = yk_dataset_next(work->training, work->yk, size);
    yk_tensor loss =
        yk_cross_entropy(model_logits(&work->model, batch->inputs), batch->labels, NULL);
    yk_minimize(run->optimizer, loss);
    yk_fetch(loss, loss_value, sizeof *loss_value);
    TRY(job_check(work, yk_step_end(work->yk)));
    if (++run->step == 1) {
        TRY(stop_meter(run, &run->first_step));
        meter_start(&run->later_steps, work->yk);
    }
    if (!isfinite(*loss_value)) {
        return refuse_divergence(run, "the loss");
    }
    console_json(work->call->out, json_pack("{s:s, s:I, s:f}", "event", "step", "step",
                                            (json_int_t)run->step, "loss", (double)*loss_value));
    return console_check(work->call->out, work->call->failure);
}

/* Gives the mean loss of the samples that it saw. */
static yk_status train_epoch(trainer *run, int64_t epoch, double *mean_loss) {
    const job *work = &run->work;
    meter_start(run->step ? &run->later_steps : &run->first_step, work->yk);
    int64_t steps = MIN(run->steps_per_epoch, run->total_steps - run->step);
    phrase label = phrase_format("epoch %" PRId64 "/%" PRId64, epoch + 1,
                                 DIVIDE_UP(run->total_steps, run->steps_per_epoch));
    progress pass = progress_begin(work->call->out, label, steps);
    double loss_sum = 0;
    int64_t labelled = 0;
    for (int64_t i = 0; i < steps; i++) {
        yk_batch batch;
        float loss = 0;
        TRY(train_step(run, &batch, &loss));
        loss_sum += loss * (double)batch.labelled;
        labelled += batch.labelled;
        *mean_loss = loss_sum / (double)MAX(labelled, 1);
        progress_advance(&pass, batch.size, *mean_loss);
    }
    return stop_meter(run, &run->later_steps);
}

static yk_status report_epoch(const job *work, int64_t number, double loss) {
    score test = {0};
    phrase test_words = {""};
    if (work->test) {
        TRY(score_model(work, NULL, &test));
        test_words =
            phrase_format("  test loss %.4f  test accuracy %.2f%%", test.loss, 100 * test.accuracy);
    }
    console *out = work->call->out;
    console_line(out, "epoch %" PRId64 "  loss %.4f%s", number, loss, test_words.text);
    console_json(out, json_pack("{s:s, s:I, s:o, s:o*, s:o*}", "event", "epoch", "epoch",
                                (json_int_t)number, "loss", json_measure(loss), "test_loss",
                                work->test ? json_measure(test.loss) : NULL, "test_accuracy",
                                work->test ? json_measure(test.accuracy) : NULL));
    return YK_OK;
}

static yk_status check_finite(const trainer *run, const yk_parameter_info *parameter) {
    size_t count = (size_t)shape_elements(parameter->shape);
    float *values = malloc(count * sizeof *values);
    if (!values) {
        return FAIL_HOST_MEMORY(run->work.call->failure);
    }
    yk_status status = job_check(&run->work, yk_parameter_read(run->work.yk, parameter->name,
                                                               values, count * sizeof *values));
    for (size_t i = 0; i < count && status == YK_OK; i++) {
        status = isfinite(values[i]) ? YK_OK : refuse_divergence(run, parameter->name);
    }
    free(values);
    return status;
}

static yk_status save(const trainer *run, const char *path) {
    const job *work = &run->work;
    /* No loss has seen the last update, and it must not replace good weights with ruined ones. */
    for (size_t i = 0; i < yk_parameter_count(work->yk); i++) {
        const yk_parameter_info *parameter = yk_parameter_at(work->yk, i);
        TRY(parameter->type == YK_F32 ? check_finite(run, parameter) : YK_OK);
    }
    interrupts_hold(work->call->signals);
    yk_status status = yk_weights_save(work->yk, path);
    interrupts_release(work->call->signals);
    TRY(job_check(work, status));
    console_line(work->call->out, "saved %s", path);
    return YK_OK;
}

static yk_status train(trainer *run) {
    const invocation *call = run->work.call;
    TRY(prepare(run));
    introduce(run);
    for (int64_t epoch = 0; run->step < run->total_steps; epoch++) {
        double loss = 0;
        TRY(train_epoch(run, epoch, &loss));
        if (run->step % run->steps_per_epoch == 0) {
            TRY(report_epoch(&run->work, epoch + 1, loss));
        } else {
            console_line(call->out, "step %" PRId64 "  loss %.4f", run->step, loss);
        }
    }
    if (call->given->save) {
        TRY(save(run, call->given->save));
    }
    meter_report(&run->first_step, &run->later_steps, run->work.yk, call->out);
    return YK_OK;
}

yk_status command_train(const invocation *call) {
    trainer run = {.work = {.call = call}};
    yk_status status = train(&run);
    job_close(&run.work);
    return status;
}
