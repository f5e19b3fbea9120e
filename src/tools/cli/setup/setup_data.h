/* Opening the data of a setup, and checking it against the model. */
#ifndef YOKE_TOOLS_CLI_SETUP_SETUP_DATA_H
#define YOKE_TOOLS_CLI_SETUP_SETUP_DATA_H

#include "tools/cli/setup/setup.h"

/* For a part of the data. They point into the setup. */
yk_dataset_options setup_data_options(setup *work, yk_dataset_part part);

/* Both open data, and report what they found. */

/* Opens what eval scores: --val, else the held-out part of --data, else all of that. */
yk_status setup_open_scored(setup *work);

/* Opens the training part, and the held-out part if the run will score it. --imagine needs no data,
 * and then gets one blank batch. */
yk_status setup_open_training(setup *work);

/* Gives the model its number of classes if it has none yet, and checks the labels against it. */
yk_status setup_fit_classes(setup *work);

#endif
