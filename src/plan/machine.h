/* The devices of a context, as the planner sees them. */
#ifndef YOKE_PLAN_MACHINE_H
#define YOKE_PLAN_MACHINE_H

#include "kernels/kernel.h"

#include <yoke/context.h>

/* The least by which matrix units outrun a GPU's ordinary arithmetic. */
#define MATRIX_SPEEDUP 4

typedef struct machine_device {
    kernel_target target;
    double share;           /* of the batch; the devices' add up to 1 */
    double work_per_second; /* a guess, in multiply-adds; it affects the schedule and no result */
    double max_work;        /* of one dispatch */
    uint64_t memory_bytes;  /* its budget */
    uint64_t taken_bytes;   /* by which other users of its memory have lowered that budget */
    bool transfer_queue;
    int rank;          /* the process that runs it; a rank's devices follow each other */
    int host;          /* counted from 0 */
    double data_share; /* of an input's rows, where each rank has read only its own */
} machine_device;

/* Any device may need any block, so the limits are the lowest of the devices'. */
typedef struct machine {
    int device_count;
    uint64_t max_buffer_bytes; /* of one storage */
    uint64_t max_chunk_bytes;  /* of one allocation */
    yk_dtype gradient_type;    /* in which gradients go up their trees */
    machine_device devices[YK_MAX_DEVICES];
} machine;

/* Sets `work_per_second` and `max_work`. */
void machine_guess_rates(machine_device *d, yk_device_type type);

/* The devices that have a share of the batch, and at least 1. */
int machine_count_workers(const machine *m);

/* A device's budget if all its memory were free. Placement goes by this, so that runs repeat. */
uint64_t machine_capacity(const machine *m, int device);

/* The machine on which one device does all the work. The others only hold stored values. */
machine machine_alone(const machine *m, int device);

/* The first of `count` samples that falls to a device; `count` for the one after the last. */
int64_t machine_first_row(const machine *m, int device, int64_t count);

/* The first device of the rank that has read a row of `count`, and the end of that rank's rows. */
int machine_reader(const machine *m, int64_t row, int64_t count, int64_t *end);

/* As machine_first_row, by the data shares. */
int64_t machine_first_read_row(const machine *m, int device, int64_t count);

int machine_host_count(const machine *m);

/* As machine_first_row, for the rows of a split parameter. It keeps vectors whole. */
int64_t machine_first_class(const machine *m, int device, int64_t count);

/* The device that has the whole batch, or -1 if several share it. */
int machine_only_worker(const machine *m);

#endif
