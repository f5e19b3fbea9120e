/* `yoke tune`: times the settings of the kernels' knobs on a device, and keeps the fastest. */
#ifndef YOKE_TOOLS_BENCH_TUNE_H
#define YOKE_TOOLS_BENCH_TUNE_H

#include "hal/hal.h"
#include "kernels/kernel.h"

/* How one setting fared. The strings are valid during the callback. */
typedef struct tune_result {
    const char *knob;
    const char *setting;
    double speed;      /* over the default's, or the first right one's; 0 if it is wrong */
    const char *fault; /* how it is wrong, or empty */
    bool chosen;
} tune_result;

typedef struct tune_options {
    bool knobs[KNOB_COUNT]; /* those to turn; the others stay as the profile has them */
    void (*on_start)(void *user, const char *knob);
    void (*on_result)(void *user, const tune_result *result);
    /* For a knob to turn that the device has no use for. May be NULL. */
    void (*on_left_out)(void *user, const char *knob);
    void *user;
    double timeout_seconds; /* for each call of the driver; 0 for the defaults of yk_options */
} tune_options;

/* Gives the settings for the device's profile. A knob without any right setting is YK_ERROR_DEVICE.
 * The callbacks run on another thread, while the caller waits. */
yk_status tune_device(const hal_info *info, const tune_options *options, uint8_t *settings,
                      yk_failure *failure);

#endif
