/* Work on a runner, under a time-out that covers every call of the driver. */
#ifndef YOKE_DEVICES_SUPERVISOR_H
#define YOKE_DEVICES_SUPERVISOR_H

#include "devices/runner.h"

/* Must give the runner's calls this `failure`, or one of its own, and never its caller's. */
typedef yk_status supervised_work(runner *r, void *argument, yk_failure *failure);

/* Opens the device, does the work and closes the device, all on a worker, while the caller waits.
 * A failure starts with the device's id. A `timeout_seconds` of 0 gives yk_options' defaults.
 *
 * After YK_ERROR_TIMEOUT the device stays open, and the work never goes on. */
yk_status supervise(const hal_info *info, double timeout_seconds, supervised_work *work,
                    void *argument, yk_failure *failure);

/* The same, for the device with this id. */
yk_status supervise_named(const char *id, double timeout_seconds, supervised_work *work,
                          void *argument, yk_failure *failure);

#endif
