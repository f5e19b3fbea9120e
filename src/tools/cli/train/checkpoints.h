/* A run's checkpoints. Their extra bytes are JSON: its options, model, recipe and progress. */
#ifndef YOKE_TOOLS_CLI_TRAIN_CHECKPOINTS_H
#define YOKE_TOOLS_CLI_TRAIN_CHECKPOINTS_H

#include "tools/cli/train/trainer.h"

/* The path must outlive the run. */
yk_status checkpoint_save(trainer *run, const char *path);

/* How long the run in that file had trained, or 0 if it does not tell. */
double checkpoint_training_seconds(const char *path);

/* A new reference to the options of the run in that file, or NULL if it is no such checkpoint. */
json_t *checkpoint_options(const char *path);

/* The stages of --resume, in their order: first of all; once the model is chosen; once the data is
 * open; and once the optimizer exists. */
yk_status checkpoint_inherit_options(trainer *run);
yk_status checkpoint_inherit_model(trainer *run);
yk_status checkpoint_inherit_progress(trainer *run);
yk_status checkpoint_load(const trainer *run);

#endif
