#include "cli/job.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "runtime/imagining.h"
#include "runtime/ranks.h"
#include "runtime/soundness.h"

#include <inttypes.h>
#include <string.h>

static yk_status check_normalization(const arguments *given, yk_failure *failure) {
    if (given->normalize && strcmp(given->normalize, "imagenet") != 0) {
        return FAIL(
            failure, YK_ERROR_ARGUMENT,
            "--normalize takes imagenet, not \"%s\"; for other numbers use --mean and --std",
            given->normalize);
    }
    if (given->normalize && (given->mean[0] != 0 || given->deviation[0] != 0)) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "give either --normalize, or --mean and --std");
    }
    return YK_OK;
}

yk_status job_choose_model(job *work) {
    const arguments *given = work->call->given;
    yk_failure *failure = work->call->failure;
    TRY(model_choose(&work->model, given, failure));
    TRY(check_normalization(given, failure));
    if (!given->init || given->resume) {
        return YK_OK;
    }
    if (given->imagine && model_has_config(&work->model, given->init)) {
        return model_configure(&work->model, given->init, failure);
    }
    TRY(yk_weights_open(given->init, &work->weights, failure));
    work->recipe = yk_weights_describe(work->weights)->recipe;
    return model_measure(&work->model, work->weights, failure);
}

static yk_transform choose_transform(const arguments *given) {
    static const float imagenet_mean[] = {0.485F, 0.456F, 0.406F};
    static const float imagenet_deviation[] = {0.229F, 0.224F, 0.225F};
    yk_transform t = {.size = sizeof t,
                      .channels = (int32_t)given->channels,
                      .resize = (int32_t)given->resize,
                      .padding = (int32_t)given->padding,
                      .height = (int32_t)given->image_size,
                      .random_crop = given->random_crop,
                      .flip = given->flip};
    memcpy(t.mean, given->normalize ? imagenet_mean : given->mean, sizeof t.mean);
    memcpy(t.deviation, given->normalize ? imagenet_deviation : given->deviation,
           sizeof t.deviation);
    return t;
}

static int64_t choose_sequence(const job *work, const yk_recipe *like) {
    if (work->call->given->sequence || !work->model.reads_tokens) {
        return work->call->given->sequence;
    }
    return like && like->sample_shape.rank == 1 ? like->sample_shape.dims[0]
                                                : work->model.sizes[MODEL_POSITIONS];
}

static bool has_new_head(const job *work) {
    return work->model.loaded_classes && work->model.loaded_classes != model_classes(&work->model);
}

yk_dataset_options job_data_options(job *work, yk_dataset_part part) {
    const arguments *given = work->call->given;
    const yk_recipe *like =
        work->training ? yk_dataset_describe(work->training)->recipe : work->recipe;
    work->transform = choose_transform(given);
    return (yk_dataset_options){.size = sizeof(yk_dataset_options),
                                .part = part,
                                .shuffle = part == YK_PART_TRAINING && !given->no_shuffle,
                                .seed = given->seed,
                                .transform = &work->transform,
                                .like = like,
                                .own_classes = part == YK_PART_TRAINING && has_new_head(work),
                                .sequence_length = choose_sequence(work, like),
                                .threads = (int32_t)given->workers,
                                .on_notice = console_message,
                                .user = work->call->out};
}

static yk_status check_kind_of_data(const job *work, const yk_dataset_info *data) {
    const char *path = work->call->given->data;
    if (work->model.reads_tokens && (data->input_type != YK_I32 || data->label_shape.rank != 1)) {
        return FAIL(work->call->failure, YK_ERROR_INPUT,
                    "%s reads tokens, with a label for each, which %s does not have; give a .bin "
                    "file, or integer inputs and labels [N, T]",
                    work->model.name, path);
    }
    if (!work->model.reads_tokens && (data->input_type == YK_I32 || data->label_shape.rank != 0)) {
        return FAIL(work->call->failure, YK_ERROR_INPUT,
                    "%s has tokens, which %s does not read; use the model gpt2", path,
                    work->model.name);
    }
    return YK_OK;
}

/* One batch of the samples that the options give, else --init, else the model. */
static yk_status open_blank_data(job *work) {
    const arguments *given = work->call->given;
    yk_dataset_options options = job_data_options(work, YK_PART_TRAINING);
    options.shuffle = false;
    yk_shape usual = model_usual_sample(&work->model);
    yk_shape sample = options.like && options.like->sample_shape.rank == usual.rank
                          ? options.like->sample_shape
                          : usual;
    const int64_t *dims = sample.dims;
    int64_t side = given->image_size ? given->image_size : given->resize;
    yk_shape batch =
        work->model.reads_tokens
            ? YK_SHAPE(given->batch, options.sequence_length ? options.sequence_length : dims[0])
            : YK_SHAPE(given->batch, given->channels ? given->channels : dims[0],
                       side ? side : dims[1], side ? side : dims[2]);
    model_take_usual_classes(&work->model);
    return yk_dataset_open_blank(batch, &options, &work->training, work->call->failure);
}

yk_status job_open_data(job *work, yk_dataset_part part) {
    const char *path = work->call->given->data;
    if (!path && work->call->given->imagine) {
        return open_blank_data(work);
    }
    if (!path) {
        return FAIL(work->call->failure, YK_ERROR_ARGUMENT,
                    "--data is missing; name a folder of pictures or IDX files, a .safetensors "
                    "file, or a .bin file of tokens");
    }
    yk_dataset_options options = job_data_options(work, part);
    yk_dataset **opened = part == YK_PART_TEST ? &work->test : &work->training;
    TRY(yk_dataset_open(path, &options, opened, work->call->failure));
    TRY(check_kind_of_data(work, yk_dataset_describe(*opened)));
    if (work->training && work->test) {
        yk_shape training = yk_dataset_describe(work->training)->sample_shape;
        yk_shape test = yk_dataset_describe(work->test)->sample_shape;
        if (!shape_equal(training, test)) {
            return FAIL(work->call->failure, YK_ERROR_INPUT,
                        "%s: the training samples are %s, but the test samples are %s", path,
                        shape_phrase(training).text, shape_phrase(test).text);
        }
    }
    return YK_OK;
}

static int64_t classes_in(const yk_dataset *data) {
    return data ? yk_dataset_describe(data)->classes : 0;
}

static yk_status check_labels(const job *work, const yk_dataset *data) {
    yk_failure *failure = work->call->failure;
    yk_status status =
        data ? yk_dataset_check_labels(data, model_classes(&work->model), failure) : YK_OK;
    if (status != YK_OK && work->training && work->model.loaded_classes && !has_new_head(work)) {
        return FAIL(failure, status, "%s; --classes %" PRId64 " gives the model a new head",
                    failure->message, MAX(classes_in(work->training), classes_in(work->test)));
    }
    return status;
}

static void suggest_new_head(const job *work) {
    int64_t named =
        work->training ? yk_dataset_describe(work->training)->recipe->class_name_count : 0;
    if (named && named < work->model.loaded_classes && !work->call->given->sizes[MODEL_CLASSES]) {
        console_notice(work->call->out,
                       "the data has %" PRId64 " classes, and the weights keep their "
                       "%" PRId64 "; --classes %" PRId64 " gives the model a new head",
                       named, work->model.loaded_classes, named);
    }
}

static yk_status compare_options(const job *work) {
    text lines = {0};
    text_add(&lines, "the model %s\n", work->model.name);
    arguments_list_common(work->call->given, &lines);
    yk_status status = lines.failed ? FAIL_HOST_MEMORY(work->call->failure)
                                    : ranks_compare_lines(work->yk, &lines, work->call->failure);
    text_free(&lines);
    return status;
}

static yk_status open_devices(job *work) {
    static const yk_dtype precisions[] = {YK_F32, YK_F16, YK_BF16};
    static const yk_placement placements[] = {YK_PLACE_DATA, YK_PLACE_PIPELINE, YK_PLACE_AUTO};
    const arguments *given = work->call->given;
    const yk_options options = {.size = sizeof options,
                                .devices = given->imagine ? given->imagine : given->devices,
                                .shares = given->shares,
                                .seed = given->seed,
                                .timeout_seconds = given->timeout,
                                .kernels = given->kernels,
                                .precision = precisions[given->precision],
                                .gradient_exchange = given->gradient_exchange ? YK_BF16 : YK_F32,
                                .on_notice = console_message,
                                .user = work->call->out};
    yk_failure *failure = work->call->failure;
    TRY(given->imagine ? context_imagine(&options, &work->yk, failure)
                       : launch_open(work->call->launch, &options, &work->yk, failure));
    TRY(compare_options(work));
    if (given->f32_layers) {
        TRY(job_check(work, yk_set_scope_autocast(work->yk, given->f32_layers, false)));
    }
    const yk_placement_options placement = {.size = sizeof placement,
                                            .kind = placements[given->placement],
                                            .micro_batches = (int32_t)given->accumulate,
                                            .stages = given->stages,
                                            .split = given->split,
                                            .replicate = given->replicate,
                                            .recompute = given->recompute};
    return job_check(work, yk_set_placement(work->yk, &placement));
}

static yk_status load_weights(const job *work) {
    const char *path = work->call->given->init;
    bool new_head = work->training && has_new_head(work);
    TRY(job_check(work, model_load(&work->model, work->yk, path, new_head)));
    const char *ruined = NULL;
    TRY(job_check(work, soundness_find_not_finite(work->yk, &ruined, &(bool){false})));
    return ruined ? FAIL(work->call->failure, YK_ERROR_INPUT,
                         "%s: \"%s\" has a value that is not finite; use weights from before that "
                         "run diverged",
                         path, ruined)
                  : YK_OK;
}

yk_status job_start(job *work) {
    if (model_classes(&work->model) == 0) {
        work->model.sizes[MODEL_CLASSES] = MAX(classes_in(work->training), classes_in(work->test));
    }
    TRY(check_labels(work, work->training));
    TRY(check_labels(work, work->test));
    suggest_new_head(work);
    TRY(open_devices(work));
    return work->weights && !work->call->given->imagine ? load_weights(work) : YK_OK;
}

yk_status job_regroup(const job *work, yk_status status) {
    return ranks_regroup(work->yk, status, work->call->failure);
}

void job_close(job *work) {
    yk_close(work->yk);
    yk_dataset_close(work->training);
    yk_dataset_close(work->test);
    yk_weights_close(work->weights);
}

yk_tensor job_labels(const job *work, const yk_batch *batch) {
    return work->model.reads_tokens ? yk_reshape(batch->labels, YK_SHAPE(-1)) : batch->labels;
}

yk_status job_check(const job *work, yk_status status) {
    return status == YK_OK ? YK_OK : FAIL(work->call->failure, status, "%s", yk_error(work->yk));
}

/* Ctrl-C also ends the reader of a pipe, and a hang-up takes the terminal away. */
yk_status job_poll_signals(const job *work, bool *stopping) {
    const invocation *call = work->call;
    TRY(call->given->checkpoint ? YK_OK : console_check(call->out, call->failure));
    *stopping = interrupts_pending(call->signals) || call->out->error;
    return job_check(work, yk_any_rank(work->yk, stopping));
}
