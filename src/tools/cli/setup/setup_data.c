#include "tools/cli/setup/setup_data.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "formats/tokenizer_mark.h"
#include "tools/cli/setup/data_report.h"
#include "tools/cli/setup/setup_weights.h"

#include <inttypes.h>
#include <string.h>

/* In the order of the library's constants, which count from 1. */
static const char *const token_types[] = {"u16", "u32", "i32", "i64", NULL};
static const char *const channel_axes[] = {"first", "last", NULL};

/* 0 if the word is NULL, or is none of them. */
static int number_of(const char *word, const char *const *words) {
    for (int i = 0; word && words[i]; i++) {
        if (strcmp(word, words[i]) == 0) {
            return i + 1;
        }
    }
    return 0;
}

static yk_status check_data_options(const arguments *given, yk_failure *failure) {
    if (given->token_type && !number_of(given->token_type, token_types)) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "--token-type takes u16|u32|i32|i64, not \"%s\"",
                    given->token_type);
    }
    if (given->channel_axis && !number_of(given->channel_axis, channel_axes)) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "--channel-axis takes first|last, not \"%s\"",
                    given->channel_axis);
    }
    if (given->val && given->val_fraction > 0) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "give either --val or --val-fraction; a resumed run keeps its --val-fraction");
    }
    return given->val_fraction < 1 ? YK_OK
                                   : FAIL(failure, YK_ERROR_ARGUMENT,
                                          "--val-fraction must be below 1, to leave training data");
}

static int64_t choose_sequence(const setup *work, const yk_recipe *like) {
    if (work->call->given->sequence || !work->model.reads_tokens) {
        return work->call->given->sequence;
    }
    return like && like->sample_shape.rank == 1 ? like->sample_shape.dims[0]
                                                : model_usual_sequence(&work->model);
}

yk_dataset_options setup_data_options(setup *work, yk_dataset_part part) {
    const arguments *given = work->call->given;
    const yk_recipe *like =
        work->training ? yk_dataset_describe(work->training)->recipe : work->recipe;
    work->transform = setup_choose_transform(work);
    return (yk_dataset_options){
        .size = sizeof(yk_dataset_options),
        .part = part,
        .shuffle = part == YK_PART_TRAINING && !given->no_shuffle,
        .seed = given->seed,
        .transform = &work->transform,
        .like = like,
        .own_classes = part == YK_PART_TRAINING && setup_has_new_head(work),
        .sequence_length = choose_sequence(work, like),
        .threads = (int32_t)given->workers,
        .on_notice = console_message,
        .user = work->call->out,
        .test_path = given->data ? given->val : NULL,
        .test_fraction = given->val_fraction,
        .token_type = (yk_token_type)number_of(given->token_type, token_types),
        .channel_axis = (yk_channel_axis)number_of(given->channel_axis, channel_axes),
        .skip_damaged = given->skip_damaged,
        .no_parts = given->no_parts,
        .keep_labels = given->keep_labels,
        .as_release_1 = work->from_release_1};
}

static yk_status check_kind_of_data(const setup *work, const char *path,
                                    const yk_dataset_info *data) {
    if (work->model.reads_tokens && (data->input_type != YK_I32 || data->label_shape.rank != 1)) {
        return FAIL(work->call->failure, YK_ERROR_INPUT,
                    "%s reads tokens, with a label for each, which %s does not have; give a .bin "
                    "or .npy file, or integer inputs and labels [N, T]",
                    work->model.name, path);
    }
    if (!work->model.reads_tokens && (data->input_type == YK_I32 || data->label_shape.rank != 0)) {
        return FAIL(work->call->failure, YK_ERROR_INPUT,
                    "%s has tokens, which %s does not read; use the model gpt2 or llama", path,
                    work->model.name);
    }
    return YK_OK;
}

/* One batch of the samples that the options give, else --init, else the model. */
static yk_status open_blank_data(setup *work) {
    const arguments *given = work->call->given;
    yk_dataset_options options = setup_data_options(work, YK_PART_TRAINING);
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

static bool differs_in_length(const yk_dataset *data) {
    return yk_dataset_describe(data)->batch_length_count > 0;
}

/* Nothing is cut off here, since that could take a sample's answer away. */
static yk_status check_longest(const setup *work, const char *path, const yk_dataset *data) {
    int64_t longest = yk_dataset_describe(data)->sample_shape.dims[0];
    int64_t positions = work->model.sizes[MODEL_POSITIONS];
    positions = positions ? positions : model_usual_sample(&work->model).dims[0];
    int64_t sequence = work->call->given->sequence;
    bool by_option = sequence && sequence < positions;
    int64_t limit = by_option ? sequence : positions;
    if (longest <= limit) {
        return YK_OK;
    }
    return FAIL(work->call->failure, YK_ERROR_INPUT,
                "%s has a sample of %" PRId64 " tokens, but %s %" PRId64
                "; make the file again with python -m yoke.text --max-length %" PRId64
                ", and --too-long skip or --too-long cut",
                path, longest, by_option ? "--sequence allows" : "the model's positions end at",
                limit, limit);
}

static yk_status check_parts_agree(const setup *work, const char *path) {
    if (differs_in_length(work->training) || differs_in_length(work->test)) {
        return YK_OK;
    }
    yk_shape training = yk_dataset_describe(work->training)->sample_shape;
    yk_shape test = yk_dataset_describe(work->test)->sample_shape;
    return shape_equal(training, test)
               ? YK_OK
               : FAIL(work->call->failure, YK_ERROR_INPUT,
                      "%s: the training samples are %s, but the test samples are %s", path,
                      shape_phrase(training).text, shape_phrase(test).text);
}

/* Only a notice, since two files may hold the same vocabulary, as a model's base and chat do. */
static void compare_tokenizers(const setup *work, const char *path) {
    const char *folder =
        model_has_folder(&work->model) ? work->model.llama.folder : work->call->given->init;
    if (work->model.reads_tokens && folder && tokenizer_mark_differs(path, folder)) {
        console_notice(work->call->out,
                       "%s was made with another tokenizer.json than that in %s, so its tokens may "
                       "mean other words; make it again with python -m yoke.text and this model",
                       path, folder);
    }
}

static yk_status open_part(setup *work, yk_dataset_part part) {
    const arguments *given = work->call->given;
    TRY(check_data_options(given, work->call->failure));
    const char *named = part == YK_PART_TEST && given->val ? given->val : given->data;
    if (!named) {
        return FAIL(work->call->failure, YK_ERROR_ARGUMENT,
                    "--data is missing; name a folder of pictures or IDX files, a .safetensors "
                    "file, or a .bin or .npy file of tokens");
    }
    yk_dataset_options options = setup_data_options(work, part);
    yk_dataset **opened = part == YK_PART_TEST ? &work->test : &work->training;
    yk_failure *failure = work->call->failure;
    yk_status status =
        yk_dataset_open(given->data ? given->data : named, &options, opened, failure);
    int published = work->training ? 0 : work->model.published.class_names.count;
    if (status == YK_ERROR_INPUT && published > 0) {
        return FAIL(failure, status,
                    "%s. The config.json of --init names the classes; with --classes %d, the "
                    "folders are numbered in their order instead",
                    failure->message, published);
    }
    TRY(status);
    TRY(check_kind_of_data(work, named, yk_dataset_describe(*opened)));
    if (!work->training || !work->test || given->val) {
        compare_tokenizers(work, named);
    }
    TRY(differs_in_length(*opened) ? check_longest(work, named, *opened) : YK_OK);
    work->scored_part = work->test ? yk_dataset_describe(work->test)->part_name : NULL;
    return work->training && work->test ? check_parts_agree(work, named) : YK_OK;
}

yk_status setup_open_scored(setup *work) {
    TRY(open_part(work, YK_PART_TEST));
    data_report(work);
    return YK_OK;
}

static yk_status open_held_out(setup *work) {
    const arguments *given = work->call->given;
    bool needed = given->eval_every || given->save_best;
    if (!yk_dataset_describe(work->training)->has_test_part) {
        return needed ? FAIL(work->call->failure, YK_ERROR_ARGUMENT,
                             "%s needs held-out data, and Yoke finds none in %s; name it with "
                             "--val PATH, or hold some out with --val-fraction 0.1",
                             given->save_best ? "--save-best" : "--eval-every", given->data)
                      : YK_OK;
    }
    bool scores = needed || given->val || given->val_fraction > 0 || given->epochs || !given->steps;
    return scores ? open_part(work, YK_PART_TEST) : YK_OK;
}

yk_status setup_open_training(setup *work) {
    const invocation *call = work->call;
    if (!call->given->data && call->given->imagine) {
        return open_blank_data(work);
    }
    TRY(open_part(work, YK_PART_TRAINING));
    TRY(open_held_out(work));
    data_report(work);
    return YK_OK;
}

static int64_t classes_in(const yk_dataset *data) {
    return data ? yk_dataset_describe(data)->classes : 0;
}

static yk_status check_labels(const setup *work, const yk_dataset *data) {
    yk_failure *failure = work->call->failure;
    yk_status status =
        data ? yk_dataset_check_labels(data, model_classes(&work->model), failure) : YK_OK;
    if (status != YK_OK && work->training && work->model.loaded_classes &&
        !setup_has_new_head(work)) {
        return FAIL(failure, status, "%s; --classes %" PRId64 " gives the model a new head",
                    failure->message, MAX(classes_in(work->training), classes_in(work->test)));
    }
    return status;
}

static int64_t named_classes(const yk_dataset *data) {
    return data ? yk_dataset_describe(data)->recipe->class_name_count : 0;
}

/* Folders that no names tie to the head are labelled by their order, which one missing folder
 * would shift. --classes says that the order is right. */
static yk_status check_count_of_folders(const setup *work) {
    int64_t classes = model_classes(&work->model);
    int64_t known = work->recipe ? work->recipe->class_name_count : 0;
    int64_t training = named_classes(work->training);
    int64_t folders = training ? training : named_classes(work->test);
    if (folders == 0 || folders == classes || folders == known ||
        work->call->given->sizes[MODEL_CLASSES] || (training && !work->model.loaded_classes)) {
        return YK_OK;
    }
    phrase as_they_are = phrase_format(
        "--classes %" PRId64 " takes the folders as the first of its classes", classes);
    if (training) {
        return FAIL(work->call->failure, YK_ERROR_INPUT,
                    "the data has %" PRId64 " classes, and the weights have %" PRId64
                    " that they do not name alike; --classes %" PRId64
                    " gives the model a new head, and %s",
                    folders, classes, folders, as_they_are.text);
    }
    return FAIL(work->call->failure, YK_ERROR_INPUT,
                "the pictures to score have %" PRId64 " classes, and the model has %" PRId64
                " without names, so Yoke cannot tell which is which. Give the training pictures, "
                "which have every class, as --data, and these as --val; or else %s",
                folders, classes, as_they_are.text);
}

yk_status setup_fit_classes(setup *work) {
    if (model_classes(&work->model) == 0) {
        work->model.sizes[MODEL_CLASSES] = MAX(classes_in(work->training), classes_in(work->test));
    }
    TRY(check_labels(work, work->training));
    TRY(check_labels(work, work->test));
    return check_count_of_folders(work);
}
