/* What --init decides for a setup: the model's sizes and weights, and how pictures are prepared. */
#ifndef YOKE_TOOLS_CLI_SETUP_SETUP_WEIGHTS_H
#define YOKE_TOOLS_CLI_SETUP_SETUP_WEIGHTS_H

#include "tools/cli/setup/setup.h"

/* Checks the model's name and the options that every setup needs, and sizes it for --init. Weights
 * without a recipe get that of the files beside them. */
yk_status setup_choose_model(setup *work);

yk_transform setup_choose_transform(const setup *work);

/* Whether the model has another number of classes than its weights, or they have no last layer and
 * --classes asks for one. */
bool setup_has_new_head(const setup *work);

/* Refuses weights without a last layer, unless the setup trains and was given --classes. */
yk_status setup_check_head(const setup *work);

/* Loads --init into the open context, once the data is open. Refuses to feed pixels to weights
 * whose normalisation is unknown. */
yk_status setup_load_weights(const setup *work);

/* The headers that say how the model was last trained: those of --adapter, else of --init. */
const yk_weights *setup_trained_weights(const setup *work);

#endif
