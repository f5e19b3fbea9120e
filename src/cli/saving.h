/* Writing a run's weights and checkpoints, unless it has diverged. */
#ifndef YOKE_CLI_SAVING_H
#define YOKE_CLI_SAVING_H

#include "cli/trainer.h"

/* `what` is not finite. */
yk_status saving_refuse_divergence(const trainer *run, const char *what);

/* Writes --checkpoint, and with `finished` also --save, as far as those are given. */
yk_status saving_write(trainer *run, bool finished);

/* Passes on the failure that ended the run between two steps, after writing --checkpoint if the
 * state is sound. All ranks must have that failure. */
yk_status saving_rescue(trainer *run, yk_status status);

/* Adds to the words of a failure how the run can go on, if it has a checkpoint. */
void saving_advise(const trainer *run);

#endif
