#include "tools/cli/train/trainer.h"

#include "base/numbers.h"
#include "runtime/divergence.h"
#include "tools/cli/outputs/output_folders.h"
#include "tools/cli/outputs/outputs.h"
#include "tools/cli/setup/setup_data.h"
#include "tools/cli/setup/setup_weights.h"
#include "tools/cli/train/checkpoints.h"

static const yk_optimizer_kind optimizers[] = {YK_SGD, YK_ADAM, YK_ADAMW};
static const yk_schedule schedules[] = {YK_SCHEDULE_CONSTANT, YK_SCHEDULE_COSINE, YK_SCHEDULE_STEP};

static yk_status check_options(const invocation *call) {
    const arguments *given = call->given;
    yk_schedule schedule = schedules[given->schedule];
    const struct {
        bool broken;
        const char *rule;
    } rules[] = {
        {given->momentum != 0 && optimizers[given->optimizer] != YK_SGD,
         "only sgd has --momentum; add --optimizer sgd"},
        {given->nesterov && given->momentum == 0,
         "--nesterov needs momentum; add --optimizer sgd --momentum 0.9"},
        {schedule == YK_SCHEDULE_CONSTANT && (given->decay_steps || given->decay_factor >= 0),
         "--decay-steps and --decay-factor shape a schedule; add --schedule cosine or step"},
        {schedule == YK_SCHEDULE_STEP && !given->decay_steps,
         "--schedule step needs --decay-steps, the steps between its drops"},
        {given->checkpoint_every && !given->checkpoint,
         "--checkpoint-every needs --checkpoint, the file to write"},
        {given->carry_on && !given->checkpoint,
         "--carry-on needs --checkpoint, and --checkpoint-every to lose less work"},
        {given->carry_on && call->launch->joined,
         "--carry-on works in one process; after a failure, start the ranks again with --resume"},
        {given->imagine && given->devices, "give either --imagine or --devices"},
        {given->imagine && call->launch->joined,
         "--imagine works in one process; start it without the launcher, and name every card"},
    };
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        if (rules[i].broken) {
            return FAIL(call->failure, YK_ERROR_ARGUMENT, "%s", rules[i].rule);
        }
    }
    return YK_OK;
}

int64_t trainer_steps_in_epochs(const trainer *run, int64_t epochs) {
    if (epochs <= 0) {
        return 0;
    }
    int64_t samples = yk_dataset_describe(run->work.training)->samples;
    int64_t taken = yk_dataset_tell(run->work.training).sample;
    int64_t whole = batches_count(run->batches, samples);
    return batches_count(run->batches, samples - taken) +
           MIN(epochs - 1, INT64_MAX / 4 / whole) * whole;
}

static void count_steps(trainer *run) {
    const arguments *given = run->work.call->given;
    int64_t epochs_left = MAX(given->epochs, 1) - yk_dataset_tell(run->work.training).epoch;
    int64_t in_epochs = run->done.step + trainer_steps_in_epochs(run, epochs_left);
    run->total_steps = given->steps ? given->steps : in_epochs;
    if (given->epochs) {
        run->total_steps = MIN(run->total_steps, in_epochs);
    }
    if (schedules[given->schedule] == YK_SCHEDULE_COSINE && !given->decay_steps) {
        run->cosine_steps = MAX(run->total_steps - given->warmup, 1);
    }
}

/* The library's form of a number that is -1 if it was not given. */
static double as_option(double value) {
    return value == 0 ? YK_ZERO : MAX(value, 0);
}

static yk_status create_optimizer(trainer *run) {
    const arguments *given = run->work.call->given;
    yk_context *yk = run->work.yk;
    const yk_optimizer_options options = {.size = sizeof options,
                                          .kind = optimizers[given->optimizer],
                                          .learning_rate = as_option(given->learning_rate),
                                          .momentum = given->momentum,
                                          .nesterov = given->nesterov,
                                          .weight_decay = as_option(given->weight_decay),
                                          .clip_norm = given->clip,
                                          .warmup_updates = given->warmup,
                                          .schedule = schedules[given->schedule],
                                          .decay_updates = given->decay_steps ? given->decay_steps
                                                                              : run->cosine_steps,
                                          .decay_factor = as_option(given->decay_factor)};
    TRY(yk_optimizer_create(yk, &options, &run->optimizer));
    if (given->no_decay) {
        TRY(yk_optimizer_add_group(run->optimizer, YK_OPTIONS(yk_optimizer_group_options,
                                                              .parameters = given->no_decay,
                                                              .weight_decay = YK_ZERO)));
    }
    TRY(given->freeze ? yk_freeze(yk, given->freeze, true) : YK_OK);
    return given->eval_layers ? yk_set_scope_training(yk, given->eval_layers, false) : YK_OK;
}

yk_status trainer_prepare(trainer *run) {
    setup *work = &run->work;
    const invocation *call = work->call;
    bool resumes = call->given->resume != NULL;
    TRY(resumes ? checkpoint_inherit_options(run) : YK_OK);
    TRY(check_options(call));
    /* After a device has failed, the outputs may hold what this very run has written. */
    bool carries_on = call->claims->count > 0;
    TRY(outputs_check(call));
    TRY(setup_choose_model(work));
    TRY(resumes ? checkpoint_inherit_model(run) : YK_OK);
    if (model_has_folder(&work->model)) {
        model_folder saved;
        TRY(model_plan_folder(&work->model, &saved, call->failure));
        TRY(carries_on ? YK_OK : output_folders_check(call, saved.original, saved.for_adapter));
    }
    TRY(setup_open_training(work));
    TRY(resumes ? checkpoint_inherit_progress(run) : YK_OK);
    TRY(setup_start(work));
    TRY(batches_choose(work, &run->batches));
    count_steps(run);
    TRY(setup_check(work, create_optimizer(run)));
    return resumes ? checkpoint_load(run) : YK_OK;
}

void trainer_close(trainer *run) {
    setup_close(&run->work);
    json_decref(run->resumed);
    names_free(&run->resumed_recipe.class_names);
}

static yk_tensor record_loss(const trainer *run, yk_batch *batch) {
    const setup *work = &run->work;
    int64_t left =
        yk_dataset_describe(work->training)->samples - yk_dataset_tell(work->training).sample;
    yk_step_begin(work->yk);
    *batch = yk_dataset_next(work->training, work->yk, batches_next_size(run->batches, left));
    yk_tensor logits = model_logits(&work->model, batch->inputs);
    return yk_cross_entropy(logits, setup_labels(work, batch), NULL);
}

yk_status trainer_repeat_loss(const trainer *run, float *loss) {
    const setup *work = &run->work;
    yk_dataset_position next = yk_dataset_tell(work->training);
    yk_dataset_seek(work->training, run->last_batch, NULL);
    yk_fetch(record_loss(run, &(yk_batch){0}), loss, sizeof *loss);
    yk_status status = divergence_try_step(work->yk);
    yk_dataset_seek(work->training, next, NULL);
    return setup_check(work, status);
}

yk_batch trainer_record_step(const trainer *run, float *loss) {
    yk_batch batch;
    yk_tensor mean = record_loss(run, &batch);
    yk_minimize(run->optimizer, mean);
    yk_fetch(mean, loss, sizeof *loss);
    return batch;
}
