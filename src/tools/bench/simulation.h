/* Plays a real plan on imagined hardware. Its times are simulated, and never a device's. */
#ifndef YOKE_TOOLS_BENCH_SIMULATION_H
#define YOKE_TOOLS_BENCH_SIMULATION_H

#include "tools/bench/costs.h"

typedef struct simulated {
    double seconds;      /* of one step among equal ones, until the last device is done */
    double busy_seconds; /* of all devices' kernels together */
    int submissions;     /* of the first device */
    host_traffic host;
} simulated;

/* False for lack of memory. */
bool simulate_plan(const plan *p, const machine *m, const hardware *h, simulated *result);

#endif
