/* The inside of the device manager. */
#ifndef YOKE_EXECUTOR_DEVICE_H
#define YOKE_EXECUTOR_DEVICE_H

#include "executor/remote.h"
#include "executor/run.h"
#include "executor/timeline.h"
#include "os/worker_pool.h"

/* One allocation of an area. Outboxes that all devices import have `pages`, and a buffer on each.
 */
typedef struct area_chunk {
    uint64_t bytes;
    bool replacing; /* its buffers are being made anew, with that size */
    void *pages;
    hal_buffer *buffers[YK_MAX_DEVICES];
} area_chunk;

/* One allocation that stored values share. Its space is reused once all of them are gone. */
typedef struct pool_chunk {
    lifetime life;
    hal_buffer *buffer;
    uint64_t bytes;
    uint64_t used;
    int tenants;
} pool_chunk;

typedef struct compiled_program {
    uint64_t source_hash[2];
    hal_program *program;
} compiled_program;

/* The first-use check's job: what to check, and how each knob's kernels failed it, if they did. */
typedef struct vetting {
    kernel_target target;
    phrase faults[KNOB_COUNT];
} vetting;

typedef struct device {
    manager *manager;
    int index; /* over all ranks */
    hal_info info;
    uint32_t ordinal; /* among the logical devices of its physical one */
    uint32_t siblings;
    hal_device *hal;
    worker *worker;                /* makes every driver call but the waits */
    worker *watchers[QUEUE_COUNT]; /* wait for submissions; NULL if the device lacks the queue */
    double timeout;                /* seconds without progress */
    double compile_timeout;

    uint64_t budget;
    uint64_t allocated; /* device memory */
    yk_device_usage usage;
    LIST(area_chunk) areas[AREA_COUNT];
    LIST(pool_chunk) pool;
    LIST(compiled_program) programs;
    hal_buffer *bounce; /* staging for transfers outside plans */
    bool import_failed;

    /* The argument of the worker's job, which may outlive its caller. */
    struct {
        pool_chunk *chunk;
        hal_range range;
        bool writing;
    } job;
    vetting vetting;
} device;

struct replay {
    plan *plan;
    hal_range *slots; /* those that it was recorded with */
    uint64_t epoch;   /* likewise; 0 if it has no complete recording */
    bool fresh;       /* it has not run since it was recorded */
    uint64_t work[YK_MAX_DEVICES];
    int *labels[YK_MAX_DEVICES]; /* of its commands, if it was recorded for a timeline */
    hal_list **lists[YK_MAX_DEVICES][QUEUE_COUNT];
    bool has_run;
    message_table message_table;
    replay *next;
};

struct manager {
    worker_pool worker_pool;
    int count; /* of this rank's devices */
    int first; /* the index of the first of them */
    device *devices;
    bool imagined; /* they are not there, and have no workers */
    machine machine;
    uint32_t max_groups;
    bool shared_outboxes;
    uint64_t epoch; /* changes whenever a buffer is destroyed */
    int lacking_device;
    replay *replays;
    replay *subject;     /* that the workers are recording or destroying, or NULL */
    run run;             /* its replay is NULL while no run is in flight */
    double host_seconds; /* see manager_host_seconds; the worker pool's lock guards it */
    timeline timeline;

    rank_group *group;   /* NULL without other ranks, and then the rest is unused */
    known_device *known; /* for each device of the machine */
    bool reads_for_first_rank;
};

/* One of this rank's. */
device *manager_device(const manager *m, int index);

/* Runs a job, whose argument is the device, on one device's worker or on each, and waits. */
yk_status manager_call(device *d, worker_job *job, yk_failure *failure);
yk_status manager_call_all(manager *m, worker_job *job, yk_failure *failure);

/* The two halves of manager_call_all, for a caller that knows that the workers are idle. */
void manager_start_jobs(manager *m, worker_job *job);
yk_status manager_await_jobs(manager *m, yk_failure *failure);

/* Adds one to a count of `d->usage`, from the worker. */
void device_tally(device *d, uint64_t *count);

/* vetting.c: gives the machine's targets their profiles and their checked matrices. `forced` is as
 * for device_kernel_target, and leaves out the profiles, and the notices of matrix units that are
 * out of reach. */
yk_status manager_settle_kernels(manager *m, const hal_inventory *inventory,
                                 const yk_options *options, const kernel_style *forced,
                                 yk_failure *failure);

/* memory.c */

/* Makes the areas large enough for a plan. No run may be in flight. */
yk_status memory_grow_areas(manager *m, const plan *p, yk_failure *failure);

void memory_destroy_buffers(device *d); /* on its worker */
void memory_free(device *d);

/* Where a span lies for device `d`, whose storage it is, or which has imported it. */
hal_range memory_locate(const device *d, const replay *r, span s);

/* Whether an upload from another device goes through its inbox. */
bool memory_needs_inbox(const manager *m, const plan *p, const command *c);

/* run.c: waits for a list without a limit, which is the caller of the worker pool's to set. */
yk_status device_await(hal_list *list, double *busy_seconds, yk_failure *failure);

/* Counts the processor time of a worker since `start`, which is by its thread's clock. */
void run_count_host_time(manager *m, double start);

/* replay.c */
bool replay_is_recorded(const manager *m, const replay *r, const hal_range *slots);

/* Grows the areas, and records the lists unless they are current. No run may be in flight. */
yk_status replay_prepare(manager *m, replay *r, const hal_range *slots, yk_failure *failure);

void replay_destroy_lists(replay *r, const device *d); /* on its worker */
void replay_free(replay *r);

#endif
