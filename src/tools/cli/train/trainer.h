/* A training run, as train and explain set it up. */
#ifndef YOKE_TOOLS_CLI_TRAIN_TRAINER_H
#define YOKE_TOOLS_CLI_TRAIN_TRAINER_H

#include "formats/recipe.h"
#include "tools/cli/train/autosave.h"
#include "tools/cli/train/batches.h"

/* How far a run has come. With the data's position, a checkpoint keeps this. */
typedef struct run_progress {
    int64_t step;     /* how many have ended */
    double loss_sum;  /* over the labels of this epoch so far */
    int64_t labelled; /* their number */
} run_progress;

/* The checkpoint that a run last wrote, or else resumed. */
typedef struct saved_run {
    const char *path; /* NULL if there is none */
    int64_t step;
} saved_run;

/* What --save-best holds. */
typedef struct best_score {
    int64_t step; /* 0 if it holds nothing of this run */
    double loss;
} best_score;

/* Starts as {.work = {.call = call}}, and for train also with `saves`. */
typedef struct trainer {
    setup work;
    yk_optimizer *optimizer;
    batching batches;
    run_progress done;
    double last_loss; /* by which a resumed run knows its log; 0 if it is unknown */
    double seconds;   /* in steps since the run's very start, but for those that compiled */
    bool is_testing;  /* a test pass has begun, and has not succeeded */
    autosave *saves;
    saved_run saved;
    best_score best;
    bool has_saved_weights;
    yk_dataset_position last_batch; /* of the step that ended last, if `saved` is older */
    int64_t total_steps;
    int64_t cosine_steps; /* the length of that schedule, if the total decides it; else 0 */

    /* Of a resumed run. The arguments point into the first. */
    json_t *resumed;
    stored_recipe resumed_recipe;
} trainer;

/* Whatever needs no device is checked first, so that a mistake costs no time. */
yk_status trainer_prepare(trainer *run);
void trainer_close(trainer *run);

/* Begins a step on the next batch, and records all of it. */
yk_batch trainer_record_step(const trainer *run, float *loss);

/* The loss of the last batch with the weights as they are now. It changes no state. */
yk_status trainer_repeat_loss(const trainer *run, float *loss);

/* Counting the current epoch, if it has begun. */
int64_t trainer_steps_in_epochs(const trainer *run, int64_t epochs);

#endif
