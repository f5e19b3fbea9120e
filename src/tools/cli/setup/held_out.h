/* Weights remember which samples --val-fraction kept from them, so that eval scores no others. */
#ifndef YOKE_TOOLS_CLI_SETUP_HELD_OUT_H
#define YOKE_TOOLS_CLI_SETUP_HELD_OUT_H

#include "tools/cli/setup/setup.h"

/* The metadata for a run's weights. Its value is NULL unless the run has --val-fraction, and
 * otherwise points into `words`. */
yk_text_pair held_out_describe(const arguments *given, phrase *words);

/* For a setup with --init and --val-fraction: takes the seed of the run that trained the weights,
 * and refuses another seed or fraction. */
yk_status held_out_follow_weights(const setup *work);

#endif
