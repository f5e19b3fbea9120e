#include "tools/cli/train/checkpoints.h"

#include "io/model_folders.h"
#include "os/input.h"
#include "tools/cli/outputs/file_kinds.h"
#include "tools/cli/train/metrics_log.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Whose defaults a run has. A checkpoint that does not say is of release 1.0. */
enum { DEFAULTS_OF_RELEASE_1 = 1, CURRENT_DEFAULTS };

static char *describe_run(const trainer *run) {
    const setup *work = &run->work;
    const yk_dataset_info *data = yk_dataset_describe(work->training);
    yk_dataset_position position = yk_dataset_tell(work->training);
    char *recipe = recipe_encode(data->recipe);
    json_t *described = json_pack(
        "{s:o, s:o, s:s, s:I, s:I, s:I, s:I, s:f, s:I, s:I, s:i, s:f, s:I, s:f, s:f}", "options",
        arguments_remember(work->call->given), "model", model_remember(&work->model), "recipe",
        recipe, "samples", (json_int_t)data->samples, "step", (json_int_t)run->done.step, "epoch",
        (json_int_t)position.epoch, "sample", (json_int_t)position.sample, "loss_sum",
        run->done.loss_sum, "labelled", (json_int_t)run->done.labelled, "cosine_steps",
        (json_int_t)run->cosine_steps, "defaults",
        work->from_release_1 ? DEFAULTS_OF_RELEASE_1 : CURRENT_DEFAULTS, "seconds", run->seconds,
        "best_step", (json_int_t)run->best.step, "best_loss", run->best.loss, "loss",
        run->last_loss);
    char *words = json_dumps(described, JSON_COMPACT);
    json_decref(described);
    free(recipe);
    return words;
}

yk_status checkpoint_save(trainer *run, const char *path) {
    const invocation *call = run->work.call;
    char *extra = describe_run(run);
    if (!extra) {
        return FAIL_HOST_MEMORY(call->failure);
    }
    interrupts_hold(call->signals);
    yk_status status = yk_checkpoint_save(run->work.yk, path, extra, strlen(extra));
    interrupts_release(call->signals);
    free(extra);
    if (status == YK_OK) {
        run->saved = (saved_run){path, run->done.step};
    }
    return setup_check(&run->work, status);
}

static int64_t resumed_count(const trainer *run, const char *key) {
    return json_integer_value(json_object_get(run->resumed, key));
}

/* Gives NULL for extra bytes that are not JSON. */
static yk_status read_description(const char *path, json_t **described, yk_failure *failure) {
    void *extra = NULL;
    size_t bytes = 0;
    TRY(yk_checkpoint_read_extra(path, &extra, &bytes, failure));
    *described = json_loadb(extra, bytes, 0, NULL);
    yk_checkpoint_free_extra(extra);
    return YK_OK;
}

double checkpoint_training_seconds(const char *path) {
    json_t *described = NULL;
    read_description(path, &described, NULL);
    double seconds = json_number_value(json_object_get(described, "seconds"));
    json_decref(described);
    return seconds;
}

json_t *checkpoint_options(const char *path) {
    json_t *described = NULL;
    read_description(path, &described, NULL);
    json_t *options = json_incref(json_object_get(described, "options"));
    json_decref(described);
    return options;
}

static bool holds_weights(const char *path) {
    return path && input_is_folder(path)
               ? folder_has(path, ADAPTER_WEIGHTS_NAME) || folder_has(path, MODEL_WEIGHTS_NAME)
               : file_kind_of(path) != FILE_NOTHING;
}

yk_status checkpoint_inherit_options(trainer *run) {
    const invocation *call = run->work.call;
    TRY(read_description(call->given->resume, &run->resumed, call->failure));
    const json_t *options = json_object_get(run->resumed, "options");
    int64_t step = resumed_count(run, "step");
    if (!json_is_object(options) || step < 0 || step > INT64_MAX / 4) {
        return FAIL(call->failure, YK_ERROR_INPUT,
                    "%s is the checkpoint of another program than yoke train; resume it with that",
                    call->given->resume);
    }
    run->saved = (saved_run){call->given->resume, step};
    run->work.from_release_1 = resumed_count(run, "defaults") <= DEFAULTS_OF_RELEASE_1;
    run->last_loss = json_number_value(json_object_get(run->resumed, "loss"));
    run->seconds = json_number_value(json_object_get(run->resumed, "seconds"));
    /* Only the first rank need see that file, and all ranks follow any that finds a new best. */
    if (call->launch->rank > 0 || holds_weights(call->given->save_best)) {
        run->best = (best_score){resumed_count(run, "best_step"),
                                 json_number_value(json_object_get(run->resumed, "best_loss"))};
    }
    if (call->given->log && !call->given->overwrite && run->last_loss != 0 &&
        metrics_log_contradicts(call->given->log, step, run->last_loss)) {
        return FAIL(call->failure, YK_ERROR_ARGUMENT,
                    "--log %s is the log of another run than the one in %s; choose another name, "
                    "or add --overwrite to write on in it",
                    call->given->log, call->given->resume);
    }
    if (!call->given->init) {
        call->given->init = llama_remembered_weights(json_object_get(run->resumed, "model"));
    }
    return arguments_inherit(call->given, options, call->out, call->failure);
}

yk_status checkpoint_inherit_model(trainer *run) {
    const invocation *call = run->work.call;
    const char *path = call->given->resume;
    TRY(model_inherit(&run->work.model, json_object_get(run->resumed, "model"), path,
                      call->failure));
    run->work.recipe = &run->resumed_recipe.view;
    return recipe_decode(json_string_value(json_object_get(run->resumed, "recipe")), path,
                         &run->resumed_recipe, call->failure);
}

static bool has_same_classes(const yk_recipe *now, const yk_recipe *earlier) {
    bool same = now->class_name_count == earlier->class_name_count;
    for (int64_t i = 0; same && i < now->class_name_count; i++) {
        same = strcmp(now->class_names[i], earlier->class_names[i]) == 0;
    }
    return same;
}

yk_status checkpoint_inherit_progress(trainer *run) {
    const invocation *call = run->work.call;
    const yk_dataset_info *data = yk_dataset_describe(run->work.training);
    if (!has_same_classes(data->recipe, run->work.recipe)) {
        return FAIL(call->failure, YK_ERROR_INPUT,
                    "%s has other classes than the run in %s; resume with its data",
                    call->given->data, call->given->resume);
    }
    run->done = (run_progress){resumed_count(run, "step"),
                               json_number_value(json_object_get(run->resumed, "loss_sum")),
                               resumed_count(run, "labelled")};
    yk_dataset_position position = {resumed_count(run, "epoch"), resumed_count(run, "sample")};
    if (data->samples != resumed_count(run, "samples")) {
        console_notice(call->out,
                       "the run in %s had %" PRId64 " samples, and %s has %" PRId64
                       ", so the epoch starts again",
                       call->given->resume, resumed_count(run, "samples"), call->given->data,
                       data->samples);
        run->done = (run_progress){run->done.step};
        position.sample = 0;
    }
    return yk_dataset_seek(run->work.training, position, call->failure);
}

yk_status checkpoint_load(const trainer *run) {
    const invocation *call = run->work.call;
    int64_t earlier = resumed_count(run, "cosine_steps");
    if (earlier && run->cosine_steps && earlier != run->cosine_steps) {
        console_notice(call->out,
                       "with the new total, the cosine schedule takes %" PRId64
                       " steps, not %" PRId64 "; --decay-steps sets its length",
                       run->cosine_steps, earlier);
    }
    return setup_check(&run->work, yk_checkpoint_load(run->work.yk, call->given->resume));
}
