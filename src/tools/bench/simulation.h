/* Plays a real plan on imagined hardware. Its times are simulated, and never a device's. */
#ifndef YOKE_TOOLS_BENCH_SIMULATION_H
#define YOKE_TOOLS_BENCH_SIMULATION_H

#include "plan/plan.h"

/* Rates are per second, and 0 means no limit. */
typedef struct hardware {
    double work_rate;          /* multiply-adds of a device; see ELEMENT_WORK */
    double kernel_seconds;     /* added to each kernel and copy */
    double submission_seconds; /* of a device's worker, for each segment, before that can start */
    double link_rate;          /* bytes between a device and its host, in each direction */
    double host_rate;          /* bytes into and out of a host's memory, for all its devices */
    double network_rate;       /* bytes of a host, in each direction */
    double network_seconds;    /* of one message */
} hardware;

typedef struct simulated {
    double seconds;      /* of one step among equal ones, until the last device is done */
    double busy_seconds; /* of all devices' kernels together */
    int submissions;     /* of the first device */
} simulated;

/* False for lack of memory. */
bool simulate_plan(const plan *p, const machine *m, const hardware *h, simulated *result);

#endif
