/* yoke predict */
#include "tools/cli/setup/setup.h"
#include "tools/cli/setup/setup_data.h"
#include "tools/cli/setup/setup_weights.h"

#include "base/numbers.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

typedef struct guess {
    int64_t label;
    float logit;
    double probability;
} guess;

typedef struct predictor {
    setup work;
    const char *const *pictures;
    int64_t picture_count;
    int64_t classes;
    int64_t top;
    float *logits;  /* [batch, classes] */
    guess *guesses; /* [classes] */
} predictor;

static yk_status check_request(const setup *work) {
    const arguments *given = work->call->given;
    yk_failure *failure = work->call->failure;
    if (work->model.reads_tokens) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "predict classifies pictures, and %s reads tokens",
                    work->model.name);
    }
    if (!given->init) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "--init is missing; name the weights, such as a file that yoke train --save "
                    "wrote");
    }
    if (given->operand_count < 2) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "name the pictures after the model");
    }
    return setup_check_head(work);
}

static yk_status prepare(predictor *run) {
    setup *work = &run->work;
    const arguments *given = work->call->given;
    TRY(setup_choose_model(work));
    TRY(check_request(work));
    run->pictures = given->operands + 1;
    run->picture_count = (int64_t)given->operand_count - 1;
    yk_dataset_options options = setup_data_options(work, YK_PART_TEST);
    TRY(yk_dataset_open_pictures(run->pictures, (size_t)run->picture_count, &options, &work->test,
                                 work->call->failure));
    TRY(setup_start(work));
    yk_set_training(work->yk, false);
    run->classes = model_classes(&work->model);
    run->top = MIN(given->top, run->classes);
    run->logits =
        calloc((size_t)MIN(given->batch, run->picture_count), (size_t)run->classes * sizeof(float));
    run->guesses = calloc((size_t)run->classes, sizeof *run->guesses);
    return run->logits && run->guesses ? YK_OK : FAIL_HOST_MEMORY(work->call->failure);
}

static int compare_guesses(const void *left, const void *right) {
    const guess *a = left;
    const guess *b = right;
    if (a->logit != b->logit) {
        return a->logit > b->logit ? -1 : 1;
    }
    return (a->label > b->label) - (a->label < b->label);
}

/* Puts the likeliest first. False if a logit is not finite. */
static bool rank(const float *logits, int64_t classes, guess *guesses) {
    for (int64_t label = 0; label < classes; label++) {
        if (!isfinite(logits[label])) {
            return false;
        }
        guesses[label] = (guess){label, logits[label]};
    }
    qsort(guesses, (size_t)classes, sizeof *guesses, compare_guesses);
    double sum = 0;
    for (int64_t i = 0; i < classes; i++) {
        guesses[i].probability = exp((double)guesses[i].logit - guesses[0].logit);
        sum += guesses[i].probability;
    }
    for (int64_t i = 0; i < classes; i++) {
        guesses[i].probability /= sum;
    }
    return true;
}

/* Its number, which is written to `spare`, if the weights do not name it. */
static const char *class_name(const predictor *run, int64_t label, phrase *spare) {
    const yk_recipe *recipe = run->work.recipe;
    *spare = phrase_format("%" PRId64, label);
    return label < recipe->class_name_count ? recipe->class_names[label] : spare->text;
}

static yk_status report(const predictor *run, const char *picture) {
    text line = {0};
    json_t *top = json_array();
    for (const guess *g = run->guesses; g < run->guesses + run->top; g++) {
        phrase number;
        const char *name = class_name(run, g->label, &number);
        text_add(&line, "%s%s %.1f%%", line.length ? ", " : "", name, 100 * g->probability);
        json_array_append_new(top, json_pack("{s:o, s:I, s:f}", "class", json_text(name), "label",
                                             (json_int_t)g->label, "probability", g->probability));
    }
    json_t *event = json_pack("{s:s, s:o}", "event", "prediction", "picture", json_text(picture));
    json_object_update(event, json_array_get(top, 0));
    json_object_set_new(event, "top", top);
    console *out = run->work.call->out;
    console_line(out, "%s: %s", picture, text_string(&line));
    console_json(out, event);
    text_free(&line);
    return console_check(out, run->work.call->failure);
}

static yk_status predict_batch(predictor *run, int64_t *done) {
    setup *work = &run->work;
    yk_step_begin(work->yk);
    yk_batch batch = yk_dataset_next(work->test, work->yk, work->call->given->batch);
    yk_fetch(model_logits(&work->model, batch.inputs), run->logits,
             (size_t)(batch.size * run->classes) * sizeof *run->logits);
    TRY(setup_check(work, yk_step_end(work->yk)));
    for (int64_t row = 0; row < batch.size; row++) {
        const char *picture = run->pictures[(*done)++];
        if (!rank(run->logits + row * run->classes, run->classes, run->guesses)) {
            return FAIL(work->call->failure, YK_ERROR_DEVICE,
                        "the logits of %s are not finite; the weights in %s have diverged", picture,
                        work->call->given->init);
        }
        TRY(report(run, picture));
    }
    return YK_OK;
}

yk_status command_predict(const invocation *call) {
    predictor run = {.work = {.call = call}};
    yk_status status = prepare(&run);
    for (int64_t done = 0; status == YK_OK && done < run.picture_count;) {
        status = predict_batch(&run, &done);
    }
    free(run.logits);
    free(run.guesses);
    setup_close(&run.work);
    return status;
}
