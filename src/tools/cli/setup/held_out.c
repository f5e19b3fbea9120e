#include "tools/cli/setup/held_out.h"

#include "tools/cli/setup/setup_weights.h"
#include "tools/cli/train/checkpoints.h"

#include <inttypes.h>
#include <stdlib.h>

/* Its value has the form of a checkpoint's options. */
#define HELD_OUT_KEY "yoke.held_out"

yk_text_pair held_out_describe(const arguments *given, phrase *words) {
    *words = phrase_format("{\"--val-fraction\":\"%.17g\",\"--seed\":\"%" PRIu64 "\"}",
                           given->val_fraction, given->seed);
    return (yk_text_pair){HELD_OUT_KEY, given->val_fraction > 0 ? words->text : NULL};
}

static const char *word_of(const json_t *options, const char *name) {
    const char *word = json_string_value(json_object_get(options, name));
    return word ? word : "0";
}

yk_status held_out_follow_weights(const setup *work) {
    arguments *given = work->call->given;
    if (given->val_fraction == 0) {
        return YK_OK;
    }
    const char *stated = yk_weights_metadata(setup_trained_weights(work), HELD_OUT_KEY);
    json_t *options = stated ? json_loads(stated, 0, NULL) : checkpoint_options(given->init);
    double fraction = strtod(word_of(options, "--val-fraction"), NULL);
    uint64_t seed = strtoull(word_of(options, "--seed"), NULL, 10);
    json_decref(options);
    if (fraction == 0) {
        return YK_OK;
    }
    if (fraction != given->val_fraction ||
        (arguments_has(given, "--seed") && seed != given->seed)) {
        return FAIL(work->call->failure, YK_ERROR_ARGUMENT,
                    "%s was trained with --val-fraction %.15g --seed %" PRIu64
                    ", so another choice would score samples that it has learnt; give those, or "
                    "name other data with --val",
                    given->adapter ? given->adapter : given->init, fraction, seed);
    }
    given->seed = seed;
    return YK_OK;
}
