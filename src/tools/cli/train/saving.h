/* Writing a run's weights and checkpoints, so that its work is never lost and a run that has
 * diverged replaces no file. All ranks call these together. */
#ifndef YOKE_TOOLS_CLI_TRAIN_SAVING_H
#define YOKE_TOOLS_CLI_TRAIN_SAVING_H

#include "tools/cli/setup/score.h"
#include "tools/cli/train/trainer.h"

/* `what` is not finite. */
yk_status saving_refuse_divergence(const trainer *run, const char *what);

/* Tells whether --checkpoint-every or the clock asks for a checkpoint after this step. */
yk_status saving_is_due(const trainer *run, int64_t step, bool *due);

/* Writes the checkpoint that is due. The run must have counted every step that it has ended. */
yk_status saving_keep_up(trainer *run);

/* Writes --save-best if this score is the best so far. */
yk_status saving_note_score(trainer *run, const score *test);

/* Writes --save before the run's last test pass, which then cannot lose it. A file that cannot be
 * written is no failure yet, since saving_conclude tries again. */
yk_status saving_secure_weights(trainer *run);

/* When the run has reached its end or was told to stop. It tries each output, falls back on a
 * checkpoint if one fails, and tells how to go on. */
yk_status saving_conclude(trainer *run);

/* Passes on the failure that ended the run between two steps, after saving what is sound. All
 * ranks must have that failure. */
yk_status saving_rescue(trainer *run, yk_status status);

/* Adds to the words of a failure what has been saved, and how the run can go on. */
void saving_advise(const trainer *run);

#endif
