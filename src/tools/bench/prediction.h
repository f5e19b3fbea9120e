/* Checks the simulator against this machine: it measures the rates of one device, plays the plan of
 * several against them, and then compares that with their measured step. */
#ifndef YOKE_TOOLS_BENCH_PREDICTION_H
#define YOKE_TOOLS_BENCH_PREDICTION_H

#include "tools/bench/resnet.h"
#include "tools/bench/simulation.h"

/* Seconds are of one step, and medians. */
typedef struct prediction {
    int devices;
    hardware rates;         /* of a device beside busy ones */
    double alone_seconds;   /* measured, with one device's batch */
    double crowded_seconds; /* likewise, while each other device does the same by itself */
    double predicted_seconds;
    double measured_seconds;
} prediction;

/* `devices` are two or more that are alike, and the config's batch is each one's. */
yk_status prediction_run(const char *devices, resnet_config config, prediction *result,
                         yk_failure *failure);

#endif
