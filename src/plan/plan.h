/* From a program on the whole batch to the commands of each device. Plain data in, plain data out:
 * no device is involved. */
#ifndef YOKE_PLAN_PLAN_H
#define YOKE_PLAN_PLAN_H

#include "base/failure.h"
#include "plan/program.h"

/* Storages start at multiples of this. */
#define PLAN_ALIGNMENT 256

/* Scalars travel in pages, which fit any binding. */
#define PLAN_PAGE_SCALARS 1024

/* A program with a verdict word takes its scalars in so many rows; see lower/scalars.c. */
#define PLAN_SCALAR_ROWS 3

/* Submissions on one queue at a time: some watchdogs count from the submission. */
#define PLAN_MAX_IN_FLIGHT 4

typedef enum area {
    AREA_SCRATCH, /* device memory */
    AREA_ARRIVAL, /* device memory for early inputs; see inputs.c */
    AREA_INPUT,   /* staging, from the host */
    AREA_OUTBOX,  /* staging, to the host or to other devices */
    AREA_INBOX,   /* staging, for copies of others' outboxes where they cannot be shared */
    AREA_BUNDLE,  /* staging, where the host lays small outboxes side by side for one upload */
    AREA_COUNT,
    AREA_SLOT = AREA_COUNT, /* device memory that outlives the plan */
} area;

typedef struct storage {
    int device;
    area area;
    int index; /* of the slot, or of the area's chunk */
    int node;  /* of the program: whose value it holds */
    uint64_t offset;
    uint64_t bytes;
} storage;

/* Some bytes of a storage. */
typedef struct span {
    int storage;
    uint64_t offset;
    uint64_t bytes;
} span;

typedef enum command_kind { COMMAND_KERNEL, COMMAND_UPLOAD, COMMAND_DOWNLOAD } command_kind;

typedef enum purpose {
    PURPOSE_COMPUTE,
    PURPOSE_INPUT,   /* brings host data */
    PURPOSE_MOVE,    /* gathers a value, or brings it from another device */
    PURPOSE_MERGE,   /* brings or combines partial results */
    PURPOSE_PUBLISH, /* an owner's update */
    PURPOSE_FETCH,
} purpose;

/* Why a command exists, in terms of the program's nodes. */
typedef struct cause {
    purpose purpose;
    int node;   /* whose value it computes or carries */
    int anchor; /* for computing, the reduction or the kernel that the node is fused with; or -1 */
    int root;   /* for merging, the device that gets the result */
} cause;

typedef struct command {
    command_kind kind;
    bool barrier; /* it conflicts with a command since the last barrier */
    cause cause;
    double work;    /* of a kernel, in multiply-adds; see ELEMENT_WORK */
    uint64_t bytes; /* of device memory that a kernel reads and writes, each element once */
    launch *launch;
    uint64_t source_hash[2];
    span from;
    span to;
    int inbox; /* for an upload from another device's outbox, the storage that relays it; or -1 */
} command;

typedef enum queue_kind { QUEUE_COMPUTE, QUEUE_TRANSFER, QUEUE_COUNT } queue_kind;

/* So many segments of a queue must come first. */
typedef struct need {
    int device;
    queue_kind queue;
    int count;
} need;

/* One submission. */
typedef struct segment {
    int first; /* of the device's commands */
    int count;
    LIST(need) needs; /* at most one for each queue */
} segment;

#define PLAN_LARGEST 3

/* What a device holds of a node. */
typedef struct holding {
    int node;
    uint64_t bytes;
} holding;

typedef struct device_plan {
    LIST(command) commands; /* in an order that one queue could run */
    LIST(segment) queues[QUEUE_COUNT];
    LIST(uint64_t) chunks[AREA_COUNT]; /* their sizes */
    int fetch_segments;                /* compute segments up to the last that serves a fetch */
    int early_segments;                /* the first transfer segments: one for each early input */
    int arrival_segments;              /* compute segments up to the last that reads those */
    uint64_t samples;
    uint64_t sent_bytes;
    holding largest[PLAN_LARGEST]; /* when it holds the most; the largest first */
} device_plan;

/* A box of a host tensor, and the staging storage that holds it densely. */
typedef struct host_copy {
    int which; /* the input or the fetch; -1 for the scalars */
    yk_shape shape;
    size_t element_size;
    box box;
    int storage;
    bool early; /* it may be uploaded while the run before is in flight */
} host_copy;

/* A node that a read keeps. Its blocks take the next slots. */
typedef struct retained_value {
    int node;
    layout layout;
} retained_value;

typedef struct plan {
    arena memory;
    int device_count;
    int slot_count;
    LIST(storage) storages;
    LIST(host_copy) inputs;
    LIST(host_copy) fetches;
    LIST(retained_value) retained;
    /* For each node of the program, the blocks in which it was computed or stored: none if it is a
     * view, host data or fused away. Work that every device could do is listed for each of them,
     * but has commands only where it is used. */
    layout *values;
    /* A node of which micro-batches need more than their own rows, so that they save less; or -1.
     */
    int whole_batch_node;
    device_plan devices[YK_MAX_DEVICES];
} plan;

/* NULL if it does not wait for that queue. */
need *segment_find_need(const segment *s, int device, queue_kind queue);

/* What an upload from another device reads if its inbox relays it. A bundle mirrors the target. */
span command_relayed(const plan *p, const command *c);

/* Whether it follows the command before it in one bundle, so that one copy can do both. */
bool command_continues(const command *before, const command *c);

/* The segment whose download fills an outbox. */
typedef struct outbox_source {
    int device;
    queue_kind queue;
    int segment;
} outbox_source;

/* One for each storage, which the caller frees; zeros for any but an outbox. NULL for lack of
 * memory. */
outbox_source *plan_find_outbox_sources(const plan *p);

yk_status plan_build(const machine *m, const program *p, plan **result, yk_failure *failure);
void plan_destroy(plan *p);

#endif
