/* Timing a step without changing any state, for the choices that are made by timing. */
#ifndef YOKE_RUNTIME_AUTOTUNE_DRY_RUN_H
#define YOKE_RUNTIME_AUTOTUNE_DRY_RUN_H

#include "os/disk_cache.h"
#include "runtime/autotune/balance.h"
#include "runtime/execute.h"

/* Sets the times in `t`, or its lacking device. */
yk_status dry_run_time(yk_context *yk, const demand *d, step_timing *t, yk_failure *failure);

void dry_run_describe_devices(const yk_context *yk, text *description);

/* Where the profile keeps a choice for this topic, these devices, and the executor's program in
 * this precision. */
disk_cache_key dry_run_key(const yk_context *yk, const char *topic);

/* Gives what the first rank's profile has, or nothing. */
yk_status dry_run_recall(yk_context *yk, disk_cache_key key, text *choice, yk_failure *failure);

#endif
