/* Runs launches straight on one device, without the planner: for tests and benchmarks of kernels.
 */
#ifndef YOKE_BENCH_RIG_H
#define YOKE_BENCH_RIG_H

#include "hal/hal.h"
#include "kernels/kernel.h"

#define RIG_STORAGES 5

typedef struct rig {
    hal_device *device;
    hal_range storages[RIG_STORAGES]; /* what views' storage numbers stand for */
} rig;

/* Opens the device with this id or PCI address. A rig that failed to open may be closed. */
yk_status rig_open(rig *r, const char *name, yk_failure *failure);
void rig_close(rig *r);

/* `forced` is as for device_kernel_target. */
kernel_target rig_target(const rig *r, const kernel_style *forced);

/* Replaces a storage with one that holds these bytes. Jobs that use the old one must not run. */
yk_status rig_store(rig *r, int storage, const void *data, size_t bytes, yk_failure *failure);

/* Reads a storage's first bytes. */
yk_status rig_fetch(rig *r, int storage, void *data, size_t bytes, yk_failure *failure);

#define JOB_MAX_PROGRAMS 2

/* Commands that run one after another, and the programs that they own. Starts as {0}. */
typedef struct job {
    hal_queue queue;
    hal_program *programs[JOB_MAX_PROGRAMS];
    int program_count;
    hal_command *commands;
    size_t command_count;
} job;

/* Compiles a launch, appends its dispatches, and frees its source. */
yk_status job_add_launch(job *j, const rig *r, launch *built, yk_failure *failure);
yk_status job_add_copy(job *j, hal_range source, hal_range destination, yk_failure *failure);

/* Runs the job `repeats` times in one list, and gives the seconds of one run by the host's clock.
 */
yk_status job_run(const job *j, const rig *r, uint32_t repeats, double *seconds,
                  yk_failure *failure);
void job_free(job *j);

#endif
