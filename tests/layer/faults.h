/* Which faults strike a device, and when. The intercepted calls ask here and act on the answer. */
#ifndef YOKE_TESTS_LAYER_FAULTS_H
#define YOKE_TESTS_LAYER_FAULTS_H

#include "settings.h"

typedef struct device_faults {
    uint64_t first_hung_submission; /* counted from 1 over both queues; 0 for none */
    uint64_t dropped_submission;    /* likewise; it signals its semaphores, and runs nothing */
} device_faults;

/* Devices are counted over the process, from 1. A device that is created while no fault is set
 * starts the count again, so one program can test several faults. */
device_faults faults_for_new_device(const layer_settings *settings);

bool submission_hangs(const device_faults *faults, uint64_t submission);

#endif
