#include "faults.h"

#include <stdatomic.h>

device_faults faults_for_new_device(const layer_settings *settings) {
    static _Atomic uint64_t devices_created;
    device_faults faults = {.dropped_submission = settings->drop_submission};
    if (!settings->hang_device) {
        devices_created = 0;
    } else if (++devices_created == settings->hang_device) {
        faults.first_hung_submission = settings->hang_submission;
    }
    return faults;
}

bool submission_hangs(const device_faults *faults, uint64_t submission) {
    return faults->first_hung_submission && submission >= faults->first_hung_submission;
}
