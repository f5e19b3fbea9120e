/* The copies that are under way in a simulated host's memory. They share its bandwidth equally,
 * and what one of them cannot use goes to the others. */
#ifndef YOKE_TOOLS_BENCH_HOST_MEMORY_H
#define YOKE_TOOLS_BENCH_HOST_MEMORY_H

#include "tools/bench/costs.h"
#include "tools/bench/events.h"

typedef struct flow {
    memory_load left;
    event sequel;   /* what follows the copy, */
    double seconds; /* this long after its end */
    double rate;    /* that it has now */
} flow;

/* Starts as {rate}, where 0 means no limit. Free the items of `flows`. */
typedef struct host_memory {
    double rate;
    double time; /* up to which the flows have been counted */
    LIST(flow) flows;
    int next; /* the flow that ends first */
} host_memory;

/* False for lack of memory. */
bool host_memory_add(host_memory *m, double now, flow added);

/* Removes the flow that ends first, at the time of its end. */
flow host_memory_take(host_memory *m, double now);

/* The time from the latest change until a flow ends. There must be one. */
double host_memory_wait(const host_memory *m);

#endif
