/* The names of the knobs and of their settings, under which profiles and checkpoints keep them. */
#ifndef YOKE_KERNELS_KNOBS_H
#define YOKE_KERNELS_KNOBS_H

#include "kernels/kernel.h"

const char *knob_name(kernel_knob knob);

/* The name of a knob's setting, or NULL past its last. Setting 0 is "default". */
const char *knob_setting(kernel_knob knob, uint32_t number);

/* The number of the setting with this name, or -1. */
int knob_find(kernel_knob knob, const char *setting);

/* Whether the knob steers any kernel of this target, as its other knobs stand. */
bool knob_applies(const kernel_target *target, kernel_knob knob);

#endif
