/* The simulator's model of what each piece of a step costs on imagined hardware. It knows nothing
 * of the order in which the pieces run. */
#ifndef YOKE_TOOLS_BENCH_COSTS_H
#define YOKE_TOOLS_BENCH_COSTS_H

#include "devices/cards.h"
#include "plan/plan.h"

/* Rates are per second, and 0 means no limit. */
typedef struct hardware {
    double work_rate;          /* multiply-adds of a device without a `card`; see ELEMENT_WORK */
    double kernel_seconds;     /* added to each kernel and copy */
    double submission_seconds; /* of a device's worker, for each segment, before that can start */
    double link_rate;          /* bytes between a device and its host, in each direction */
    double host_rate;          /* bytes into and out of a host's memory, for all its devices */
    double network_rate;       /* bytes of a host, in each direction */
    double network_seconds;    /* of one message */
    double copy_rate;          /* bytes that one of the host's threads copies */
    bool without_imports;      /* the host copies every outbox to the inbox of each receiver */
    const card_rates *card;    /* or NULL */
} hardware;

/* In seconds, without `kernel_seconds`. On a card, a kernel takes as long as its bytes or as its
 * products, whichever is longer. */
double cost_of_kernel(const hardware *h, const command *kernel);

/* The seconds for which a message occupies a network port. */
double cost_of_message(const hardware *h, uint64_t bytes);

/* What a copy asks of its host's memory. */
typedef struct memory_load {
    double bytes;
    double rate; /* the most that it can use, or 0 */
} memory_load;

/* A copy between a device and its host. */
memory_load cost_of_transfer(const hardware *h, uint64_t bytes);

/* A copy by a thread of the host, which both reads and writes the host's memory. */
memory_load cost_of_host_copy(const hardware *h, uint64_t bytes);

/* What the host has to copy before a segment can be submitted. */
typedef struct preparation {
    uint64_t relayed; /* bytes of other devices, into inboxes and bundles */
    uint64_t packed;  /* bytes of the caller's inputs, into staging memory */
} preparation;

preparation cost_of_preparing(const hardware *h, const plan *p, const machine *m, const segment *s,
                              int device);

/* The bytes that one step reads and writes in the first host's memory. */
typedef struct host_traffic {
    uint64_t bytes;         /* of all downloads and uploads, and of the copies that relay them */
    uint64_t packing_bytes; /* of the copies that bring the caller's inputs to staging memory */
} host_traffic;

host_traffic cost_of_step(const hardware *h, const plan *p, const machine *m);

#endif
