#include "tools/cli/setup/setup_weights.h"

#include "base/numbers.h"
#include "formats/preprocessing.h"
#include "runtime/divergence.h"

#include <inttypes.h>
#include <string.h>

static const struct {
    const char *name;
    float mean[3];
    float deviation[3];
} normalizations[] = {{"imagenet", {0.485F, 0.456F, 0.406F}, {0.229F, 0.224F, 0.225F}},
                      {"none", {0, 0, 0}, {1, 1, 1}}};

/* -1 for NULL, or an unknown name. */
static int find_normalization(const char *name) {
    for (size_t i = 0; name && i < COUNT_OF(normalizations); i++) {
        if (strcmp(name, normalizations[i].name) == 0) {
            return (int)i;
        }
    }
    return -1;
}

static bool gives_normalization(const arguments *given) {
    bool gives = given->normalize != NULL;
    for (size_t channel = 0; channel < 3; channel++) {
        gives = gives || given->mean[channel] != 0 || given->deviation[channel] != 0;
    }
    return gives;
}

static yk_status check_normalization(const arguments *given, yk_failure *failure) {
    if (given->normalize && find_normalization(given->normalize) < 0) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "--normalize takes imagenet or none, not \"%s\"; for other numbers use --mean "
                    "and --std",
                    given->normalize);
    }
    if (given->normalize && (given->mean[0] != 0 || given->deviation[0] != 0)) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "give either --normalize, or --mean and --std");
    }
    return YK_OK;
}

/* Every file that the command has saved, since release 1.0, has a recipe with a shape. */
static bool has_own_recipe(const setup *work) {
    return work->model.reads_tokens ||
           yk_weights_describe(work->weights)->recipe->sample_shape.rank > 0;
}

static yk_status read_published_recipe(setup *work) {
    const arguments *given = work->call->given;
    yk_failure *failure = work->call->failure;
    const char *folder = yk_weights_describe(work->weights)->folder;
    stored_recipe *published = &work->model.published;
    published->transform.size = sizeof published->transform;
    published->view = *work->recipe;
    published->view.transform = &published->transform;
    /* With --classes, the folders are numbered in their order. */
    if (published->view.class_name_count == 0 && !given->sizes[MODEL_CLASSES]) {
        TRY(preprocessing_read_classes(folder, work->model.loaded_classes, &published->class_names,
                                       failure));
        published->view.class_names = (const char *const *)published->class_names.items;
        published->view.class_name_count = published->class_names.count;
    }
    work->recipe = &published->view;
    if (gives_normalization(given) && (given->image_size || given->resize)) {
        return YK_OK;
    }
    yk_status status = preprocessing_read(folder, &published->transform, failure);
    return status == YK_ERROR_INPUT
               ? FAIL(failure, status,
                      "%s. With --image-size and --normalize, that file is not read",
                      failure->message)
               : status;
}

/* A resumed run needs the folder too, since its checkpoint may only refer to the base. */
static yk_status open_folder(setup *work) {
    const arguments *given = work->call->given;
    yk_failure *failure = work->call->failure;
    TRY(model_open_folder(&work->model, given, &work->weights, failure));
    const yk_weights *trained = setup_trained_weights(work);
    work->recipe = trained ? yk_weights_describe(trained)->recipe : NULL;
    return work->weights ? model_check_keys(&work->model, work->weights, given->init, failure)
                         : YK_OK;
}

const yk_weights *setup_trained_weights(const setup *work) {
    return work->model.llama.adapter ? work->model.llama.adapter : work->weights;
}

yk_status setup_choose_model(setup *work) {
    const arguments *given = work->call->given;
    yk_failure *failure = work->call->failure;
    TRY(model_choose(&work->model, given, failure));
    TRY(check_normalization(given, failure));
    if (model_has_folder(&work->model)) {
        return open_folder(work);
    }
    if (!given->init || given->resume) {
        return YK_OK;
    }
    if (given->imagine && model_has_config(&work->model, given->init)) {
        return model_configure(&work->model, given->init, failure);
    }
    TRY(yk_weights_open(given->init, &work->weights, failure));
    work->recipe = yk_weights_describe(work->weights)->recipe;
    TRY(given->imagine ? YK_OK
                       : model_check_keys(&work->model, work->weights, given->init, failure));
    TRY(model_measure(&work->model, work->weights, failure));
    return has_own_recipe(work) ? YK_OK : read_published_recipe(work);
}

yk_transform setup_choose_transform(const setup *work) {
    const arguments *given = work->call->given;
    yk_transform t = {.size = sizeof t,
                      .channels = (int32_t)given->channels,
                      .resize = (int32_t)given->resize,
                      .padding = (int32_t)given->padding,
                      .height = (int32_t)given->image_size,
                      .random_crop = given->random_crop,
                      .flip = given->flip};
    int named = find_normalization(given->normalize);
    memcpy(t.mean, named >= 0 ? normalizations[named].mean : given->mean, sizeof t.mean);
    memcpy(t.deviation, named >= 0 ? normalizations[named].deviation : given->deviation,
           sizeof t.deviation);
    return t;
}

static bool lacks_head(const setup *work) {
    return work->weights && model_last_layer(&work->model) && !work->model.loaded_classes;
}

bool setup_has_new_head(const setup *work) {
    return (lacks_head(work) && work->call->given->sizes[MODEL_CLASSES]) ||
           (work->model.loaded_classes &&
            work->model.loaded_classes != model_classes(&work->model));
}

yk_status setup_check_head(const setup *work) {
    const arguments *given = work->call->given;
    if (!lacks_head(work) || (work->training && setup_has_new_head(work))) {
        return YK_OK;
    }
    return FAIL(work->call->failure, YK_ERROR_INPUT, "%s lacks the last layer of %s, \"%s\"; %s",
                given->init, work->model.name, model_last_layer(&work->model),
                work->training ? phrase_format("--classes %" PRId64 " gives the model a new one",
                                               model_classes(&work->model))
                                     .text
                               : "train a new one first, with yoke train --init and --classes");
}

/* Floats have been prepared by someone. Bytes in an array, as in MNIST's files, are usually only
 * divided by 255, unless they are for a published model. */
static bool needs_normalization(const setup *work) {
    const char *type =
        yk_dataset_describe(work->training ? work->training : work->test)->stored_type;
    return !type || (strcmp(type, "u8") == 0 && model_is_published(&work->model));
}

static yk_status check_normalization_is_known(const setup *work) {
    const arguments *given = work->call->given;
    if (has_own_recipe(work) || gives_normalization(given) ||
        work->recipe->transform->deviation[0] != 0 || !needs_normalization(work)) {
        return YK_OK;
    }
    return FAIL(work->call->failure, YK_ERROR_ARGUMENT,
                "%s does not say how its pictures were normalised, and no config.json or "
                "preprocessor_config.json beside it does. Give --normalize imagenet, which most "
                "published ResNets expect with --resize 256 --image-size 224; or --mean and --std; "
                "or --normalize none for pixels from 0 to 1",
                given->init);
}

yk_status setup_load_weights(const setup *work) {
    TRY(check_normalization_is_known(work));
    const char *path = work->call->given->init;
    bool new_head = work->training && setup_has_new_head(work);
    TRY(setup_check(work, model_load(&work->model, work->yk, path, new_head)));
    const char *ruined = NULL;
    TRY(setup_check(work, divergence_find_not_finite(work->yk, &ruined, &(bool){false})));
    return ruined ? FAIL(work->call->failure, YK_ERROR_INPUT,
                         "%s: \"%s\" has a value that is not finite; use weights from before that "
                         "run diverged",
                         path, ruined)
                  : setup_check_head(work);
}
