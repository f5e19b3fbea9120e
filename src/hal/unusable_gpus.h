/* Explaining why a GPU that is in the host is not among the drivers' devices. */
#ifndef YOKE_HAL_UNUSABLE_GPUS_H
#define YOKE_HAL_UNUSABLE_GPUS_H

#include "hal/hal.h"

/* Adds a line for each AMD, Intel or NVIDIA GPU under `root` (see host_gpus_visit) that is not
 * among `offered`. */
void unusable_gpus_describe(const char *root, const hal_info *offered, size_t count, text *lines);

#endif
