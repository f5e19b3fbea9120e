/* Throughput and each device's part in it, over the stretches of a run that are training. */
#ifndef YOKE_TOOLS_CLI_TRAIN_METER_H
#define YOKE_TOOLS_CLI_TRAIN_METER_H

#include "tools/cli/console.h"

#include <yoke/context.h>

typedef struct meter_totals {
    double seconds;
    uint64_t samples[YK_MAX_DEVICES];
    uint64_t sent_bytes[YK_MAX_DEVICES];
    double busy_seconds[YK_MAX_DEVICES];
} meter_totals;

/* Starts as {0}. */
typedef struct meter {
    meter_totals sum;   /* of the stretches that have ended */
    meter_totals start; /* the readings when this stretch began */
} meter;

/* The devices must be idle at both ends of a stretch. */
void meter_start(meter *stretches, yk_context *yk);
void meter_stop(meter *stretches, yk_context *yk);

/* Prints the "done" event. The first step includes compiling, so it counts towards the rates only
 * if there was no other. */
void meter_report(const meter *first_step, const meter *later_steps, yk_context *yk, console *out);

/* A device's id, after its rank if there are several. */
phrase meter_device_name(const yk_context *yk, size_t device);

#endif
