/* --carry-on: after a device has failed, going on from the last checkpoint on the others. */
#ifndef YOKE_TOOLS_CLI_TRAIN_CARRY_ON_H
#define YOKE_TOOLS_CLI_TRAIN_CARRY_ON_H

#include "tools/cli/train/trainer.h"

/* How the next attempt differs from the command line. Starts as {0}. */
typedef struct survivors {
    text devices;
    text shares;
    const char *resume;
} survivors;

/* The result points into `rest`. */
arguments carry_on_arguments(const arguments *given, const survivors *rest);

/* Whether the run, which has failed and is still open, is to go on. If so, it says that, with the
 * failure's words, and updates `rest`. */
bool carry_on_prepare(const trainer *run, survivors *rest);

void carry_on_free(survivors *rest);

#endif
