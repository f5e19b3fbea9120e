/* Counts the bytes of device memory that one kernel reads and writes, each element once. */
#ifndef YOKE_PLAN_LOWER_TRAFFIC_H
#define YOKE_PLAN_LOWER_TRAFFIC_H

#include "kernels/fused.h"

#define TRAFFIC_MAX_VIEWS 64

/* Starts as zeros. */
typedef struct traffic {
    uint64_t bytes;
    int count;
    struct {
        int storage;
        uint32_t offset;
        bool written;
    } seen[TRAFFIC_MAX_VIEWS];
} traffic;

/* Of so many elements of a view's type. */
uint64_t traffic_bytes(yk_dtype type, uint64_t elements);

/* Reading what the kernel has already read or written adds nothing. */
void traffic_add_read(traffic *t, const view *v, uint64_t elements);
void traffic_add_write(traffic *t, const view *v, uint64_t elements);

/* The operands of fused work, and with `stores` its outputs too. */
void traffic_add_work(traffic *t, const fused *work, bool stores);

#endif
