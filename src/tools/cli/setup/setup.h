/* What the commands that run a model share: a built-in model on open devices, with its data. */
#ifndef YOKE_TOOLS_CLI_SETUP_SETUP_H
#define YOKE_TOOLS_CLI_SETUP_SETUP_H

#include "tools/cli/commands.h"
#include "tools/cli/setup/model.h"

/* Starts as {.call = call}. The functions report through the invocation's failure. */
typedef struct setup {
    const invocation *call;
    model model;
    yk_weights *weights;     /* the headers of --init, unless the run does without them */
    const yk_recipe *recipe; /* of those weights or of the checkpoint; or NULL */
    bool from_release_1;     /* the checkpoint is of release 1.0, so the run keeps its defaults */
    bool explains;           /* its JSON is one object, so it prints no events */
    yk_transform transform;
    yk_dataset *training; /* either may be NULL */
    yk_dataset *test;
    const char *scored_part; /* the name of `test`, such as "val/", while that is open */
    yk_context *yk;
} setup;

/* Sizes the model for the data that is open, opens the devices, and loads --init unless they
 * are imagined. */
yk_status setup_start(setup *work);
void setup_close(setup *work);

/* Gives every rank the first failure of any, so that the first rank can tell its cause. */
yk_status setup_regroup(const setup *work, yk_status status);

/* One for each row of the model's logits. */
yk_tensor setup_labels(const setup *work, const yk_batch *batch);

/* Passes on the status of a call on the context, with its words. */
yk_status setup_check(const setup *work, yk_status status);

/* Whether any rank should stop: for a signal, or because standard output has failed. The second is
 * an error in a command that does not defer signals to save its work. */
yk_status setup_poll_signals(const setup *work, bool *stopping);

#endif
