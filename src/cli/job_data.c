#include "cli/job_data.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "cli/job_weights.h"

#include <inttypes.h>

static int64_t choose_sequence(const job *work, const yk_recipe *like) {
    if (work->call->given->sequence || !work->model.reads_tokens) {
        return work->call->given->sequence;
    }
    return like && like->sample_shape.rank == 1 ? like->sample_shape.dims[0]
                                                : work->model.sizes[MODEL_POSITIONS];
}

yk_dataset_options job_data_options(job *work, yk_dataset_part part) {
    const arguments *given = work->call->given;
    const yk_recipe *like =
        work->training ? yk_dataset_describe(work->training)->recipe : work->recipe;
    work->transform = job_choose_transform(work);
    return (yk_dataset_options){.size = sizeof(yk_dataset_options),
                                .part = part,
                                .shuffle = part == YK_PART_TRAINING && !given->no_shuffle,
                                .seed = given->seed,
                                .transform = &work->transform,
                                .like = like,
                                .own_classes = part == YK_PART_TRAINING && job_has_new_head(work),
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

yk_status job_open_training(job *work) {
    const arguments *given = work->call->given;
    TRY(job_open_data(work, YK_PART_TRAINING));
    bool tests =
        yk_dataset_describe(work->training)->has_test_part && (given->epochs || !given->steps);
    return tests ? job_open_data(work, YK_PART_TEST) : YK_OK;
}

static int64_t classes_in(const yk_dataset *data) {
    return data ? yk_dataset_describe(data)->classes : 0;
}

static yk_status check_labels(const job *work, const yk_dataset *data) {
    yk_failure *failure = work->call->failure;
    yk_status status =
        data ? yk_dataset_check_labels(data, model_classes(&work->model), failure) : YK_OK;
    if (status != YK_OK && work->training && work->model.loaded_classes &&
        !job_has_new_head(work)) {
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

yk_status job_fit_classes(job *work) {
    if (model_classes(&work->model) == 0) {
        work->model.sizes[MODEL_CLASSES] = MAX(classes_in(work->training), classes_in(work->test));
    }
    TRY(check_labels(work, work->training));
    TRY(check_labels(work, work->test));
    suggest_new_head(work);
    return YK_OK;
}
