/* Runs launches straight on one device, without the planner: to check and to time kernels.
 */
#ifndef YOKE_DEVICES_RUNNER_H
#define YOKE_DEVICES_RUNNER_H

#include "hal/hal.h"
#include "kernels/kernel.h"

#define RUNNER_STORAGES 7
#define RUNNER_NAN_BYTE 0xFF /* repeated, a NaN in f32 and in bf16 */

typedef struct runner {
    hal_device *device;
    hal_range storages[RUNNER_STORAGES]; /* what views' storage numbers stand for */
    double timeout; /* seconds for a list, after which the device is abandoned; 0 for 600 */
} runner;

/* Opens the device with this id or PCI address, on the caller's thread, where a driver that hangs
 * would hold it for ever: commands use supervisor.h. A runner that failed to open may be closed. */
yk_status runner_open(runner *r, const char *name, yk_failure *failure);
void runner_close(runner *r);

/* Instead of closing, for a runner that has borrowed its device. */
void runner_free_storages(runner *r);

/* `forced` is as for device_kernel_target. Without it, the device's profile applies. */
kernel_target runner_target(const runner *r, const kernel_style *forced);

/* Gives a storage these bytes. If that changes its size, the sequences that use it must not run
 * again.
 */
yk_status runner_store(runner *r, int storage, const void *data, size_t bytes, yk_failure *failure);

/* Likewise with floats that are NaN, so that a result that is never written shows. */
yk_status runner_store_nans(runner *r, int storage, size_t bytes, yk_failure *failure);

/* Reads a storage's first bytes. */
yk_status runner_fetch(runner *r, int storage, void *data, size_t bytes, yk_failure *failure);

#define SEQUENCE_MAX_PROGRAMS 2

/* Commands that run one after another, and the programs that they own. Starts as {0}. */
typedef struct sequence {
    hal_queue queue;
    hal_program *programs[SEQUENCE_MAX_PROGRAMS];
    int program_count;
    hal_command *commands;
    size_t command_count;
} sequence;

/* Compiles a launch, appends its dispatches, and frees its source. */
yk_status sequence_add_launch(sequence *j, const runner *r, launch *built, yk_failure *failure);

yk_status sequence_add_copy(sequence *j, hal_range source, hal_range destination,
                            yk_failure *failure);

/* Runs the sequence `repeats` times in one list, and gives the seconds of one run by the host's
 * clock.
 */
yk_status sequence_run(const sequence *j, const runner *r, uint32_t repeats, double *seconds,
                       yk_failure *failure);
void sequence_free(sequence *j);

#endif
