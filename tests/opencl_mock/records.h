/* What the mock knows of each object, and the rules of ordering that a CPU driver forgives. One
 * that is broken ends the process, as does a handle that has been released. */
#ifndef YOKE_TESTS_OPENCL_MOCK_RECORDS_H
#define YOKE_TESTS_OPENCL_MOCK_RECORDS_H

#include "injector.h"
#include "real.h"

#include <stdatomic.h>

#define MAX_QUEUES 4 /* of a context */

/* How many commands of each queue are known to come first. */
typedef struct vector_clock {
    uint64_t of[MAX_QUEUES];
} vector_clock;

typedef struct record record;

typedef struct mock_device {
    account *account;
    atomic_bool reset; /* silently: it runs nothing any more */
    int queue_count;
    vector_clock flushed;
    vector_clock finished; /* as far as the host has waited */
    record *mapped;
} mock_device;

struct record {
    mock_device *device;
    int queue;          /* of a queue or an event */
    vector_clock clock; /* likewise */
    bool aborted;       /* of an event */

    /* Of a buffer. The uses of one that is mapped are those of its pointer. */
    size_t bytes;
    bool staging;
    vector_clock written;
    vector_clock used;
    const char *pointer;
    record *next_mapped;
};

/* Does nothing without a handle. */
void record_add(const void *handle, record made);
record *record_of(const void *handle);
void record_remove(const void *handle);

/* What a command touches. Any part may be missing. */
typedef struct command_uses {
    cl_uint wait_count;
    const cl_event *waits;
    cl_mem read;
    cl_mem written;
    const void *host;
} command_uses;

/* Notes an enqueued command, and gives the record for its event. */
record order_command(cl_command_queue queue, const command_uses *uses);
void order_flush(cl_command_queue queue);

/* The host has waited for a queue or an event. */
void order_wait(const void *handle);

void order_map(cl_mem buffer, const void *pointer);
void order_unmap(cl_mem buffer);

/* Counts a call, and gives the error that the injector wants of it. `struck` may be NULL. */
cl_int injected_error(account *a, const char *call, cl_int refusal, fault_kind *struck);

#endif
