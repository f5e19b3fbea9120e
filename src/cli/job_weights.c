#include "cli/job_weights.h"

#include "runtime/soundness.h"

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

yk_transform job_choose_transform(const job *work) {
    const arguments *given = work->call->given;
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

bool job_has_new_head(const job *work) {
    return work->model.loaded_classes && work->model.loaded_classes != model_classes(&work->model);
}

yk_status job_load_weights(const job *work) {
    const char *path = work->call->given->init;
    bool new_head = work->training && job_has_new_head(work);
    TRY(job_check(work, model_load(&work->model, work->yk, path, new_head)));
    const char *ruined = NULL;
    TRY(job_check(work, soundness_find_not_finite(work->yk, &ruined, &(bool){false})));
    return ruined ? FAIL(work->call->failure, YK_ERROR_INPUT,
                         "%s: \"%s\" has a value that is not finite; use weights from before that "
                         "run diverged",
                         path, ruined)
                  : YK_OK;
}
