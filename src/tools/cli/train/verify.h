/* --verify */
#ifndef YOKE_TOOLS_CLI_TRAIN_VERIFY_H
#define YOKE_TOOLS_CLI_TRAIN_VERIFY_H

#include "tools/cli/setup/setup.h"

/* Compares the open step with one device, and shows the differences, or that there are none to
 * show because the run has one device. */
yk_status verify_open_step(const setup *work);

/* After that step: its update must have left the replicas equal. */
yk_status verify_replicas(const setup *work);

#endif
