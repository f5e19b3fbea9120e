#include "runtime/autotune/dry_run.h"

#include "base/shape.h"
#include "os/clock.h"
#include "runtime/context.h"

#include <stdlib.h>

#define MIN_TIMED_RUNS 2
#define MAX_TIMED_RUNS 20
#define TIMING_SECONDS 0.3

static yk_status run_dry(yk_context *yk, const demand *d, step_timing *timed, yk_failure *failure) {
    for (int i = 0; i < yk->machine.device_count; i++) {
        timed->busy[i] = -manager_usage(yk->manager, i).busy_seconds;
    }
    double start = clock_seconds();
    TRY(execute(yk, &(demand){PROGRAM_DRY_RUN, NULL, 0, d->updates, d->update_count}, failure));
    TRY(manager_wait(yk->manager, failure));
    timed->seconds = clock_seconds() - start;
    TRY(manager_exchange_status(yk->manager, (status_exchange){"timing a step"}, &timed->seconds,
                                failure));
    for (int i = 0; i < yk->machine.device_count; i++) {
        timed->busy[i] += manager_usage(yk->manager, i).busy_seconds;
    }
    return YK_OK;
}

/* The first run plans and compiles. Of the others the fastest counts, since noise only adds time.
 */
yk_status dry_run_time(yk_context *yk, const demand *d, step_timing *t, yk_failure *failure) {
    step_timing timed = *t;
    yk_status status = run_dry(yk, d, &timed, failure);
    double lacking = manager_lacking_device(yk->manager);
    if (status == YK_ERROR_MEMORY) {
        TRY(manager_exchange_status(yk->manager, (status_exchange){"lacking memory"}, &lacking,
                                    failure));
    }
    t->lacking_device = (int)lacking;
    double spent = 0;
    for (int run = 0; status == YK_OK && run < MAX_TIMED_RUNS &&
                      (run < MIN_TIMED_RUNS || spent < TIMING_SECONDS);
         run++) {
        status = run_dry(yk, d, &timed, failure);
        spent += timed.seconds;
        *t = run == 0 || timed.seconds < t->seconds ? timed : *t;
    }
    return status;
}

void dry_run_describe_devices(const yk_context *yk, text *description) {
    for (size_t d = 0; d < yk_device_count(yk); d++) {
        const yk_device_info *info = yk_device_at(yk, d);
        const kernel_target *target = &yk->machine.devices[d].target;
        text_add(description, "%s %s %s %s %u %d\n", info->id, info->name, info->driver,
                 info->pci_address, target->compute_units, (int)target->style);
    }
}

disk_cache_key dry_run_key(const yk_context *yk, const char *topic) {
    text description = {0};
    dry_run_describe_devices(yk, &description);
    placement_describe(yk, &description);
    text_add(&description, "%s %s\n", dtype_name(yk->graph.precision),
             dtype_name(yk->machine.gradient_type));
    const program *p = &yk->executor.program;
    for (const node *n = p->nodes.items; n < p->nodes.items + p->nodes.count; n++) {
        text_add(&description, "%s %s\n", n->op->name, shape_phrase(node_shape(n)).text);
    }
    disk_cache_key key = disk_cache_key_of((const char *[]){topic, text_string(&description)}, 2);
    key.in_profile = true;
    text_free(&description);
    return key;
}

yk_status dry_run_recall(yk_context *yk, disk_cache_key key, text *choice, yk_failure *failure) {
    size_t bytes = 0;
    char *cached = disk_cache_load(key, &bytes);
    if (cached) {
        text_add(choice, "%.*s", (int)bytes, cached);
    }
    free(cached);
    return ranks_follow_first(yk, choice, failure);
}
