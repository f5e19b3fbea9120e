/* The inside of the device manager. */
#ifndef YOKE_EXECUTOR_DEVICE_H
#define YOKE_EXECUTOR_DEVICE_H

#include "executor/remote/remote.h"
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

/* The first-use check's routine: what to check, and how each knob's kernels failed it, if they did.
 */
typedef struct vetting {
    kernel_target target;
    phrase faults[KNOB_COUNT];
} vetting;

/* A segment that has been submitted. */
typedef struct flight {
    run *run;
    int segment;
} flight;

/* The submissions to one queue, over all runs. The worker pool's lock guards the flights. */
typedef struct device_queue {
    struct device *device;
    queue_kind kind;
    uint64_t launched;
    flight flights[PLAN_MAX_IN_FLIGHT]; /* the latest of those, as a ring */
    const hal_list *latest;
} device_queue;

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
    device_queue queues[QUEUE_COUNT];
    bool submitting; /* the worker serves runs; the worker pool's lock guards it */

    uint64_t budget;
    uint64_t allocated; /* device memory */
    yk_device_usage usage;
    LIST(area_chunk) areas[RUNS_IN_FLIGHT * AREA_COUNT]; /* bank after bank */
    LIST(pool_chunk) pool;
    LIST(compiled_program) programs;
    hal_buffer *bounce; /* staging for transfers outside plans */
    bool import_failed;

    /* The argument of the worker's routine, which may outlive its caller. */
    struct {
        pool_chunk *chunk;
        hal_range range;
        bool writing;
    } routine;
    vetting vetting;
} device;

/* A plan's command lists for one bank of staging. */
typedef struct bank_lists {
    hal_list **lists[YK_MAX_DEVICES][QUEUE_COUNT];
} bank_lists;

struct replay {
    plan *plan;
    hal_range *slots; /* those that it was recorded with */
    uint64_t epoch;   /* likewise; 0 if it has no complete recording */
    bool fresh;       /* it has not run since it was recorded */
    doubling doubling;
    bank_lists banks[RUNS_IN_FLIGHT];
    uint64_t work[YK_MAX_DEVICES];
    int *captions[YK_MAX_DEVICES]; /* of its commands, if it was recorded for a timeline */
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
    bool style_is_forced;
    machine machine;
    uint32_t max_groups;
    bool shared_outboxes;
    uint64_t epoch; /* changes whenever a buffer is destroyed */
    int lacking_device;
    replay *replays;
    replay *subject; /* that the workers are recording or destroying, or NULL */
    run runs[RUNS_IN_FLIGHT];

    /* The caller changes these two under the worker pool's lock. */
    run *in_flight[RUNS_IN_FLIGHT]; /* the earlier one first; NULL for none */
    bool serving;                   /* the workers and the watchers wait for runs */

    double host_seconds; /* see manager_host_seconds; the worker pool's lock guards it */
    timeline timeline;

    rank_group *group;   /* NULL without other ranks, and then the rest is unused */
    known_device *known; /* for each device of the machine */
    bool reads_for_first_rank;
};

/* One of this rank's. */
device *manager_device(const manager *m, int index);

/* Runs a routine, whose argument is the device, on one device's worker or on each, and waits. */
yk_status manager_call(device *d, worker_routine *routine, yk_failure *failure);
yk_status manager_call_all(manager *m, worker_routine *routine, yk_failure *failure);

/* Waits until all workers are idle, and gives the first failure of their routines. */
yk_status manager_await_routines(manager *m, yk_failure *failure);

/* Adds one to a count of `d->usage`, from the worker. */
void device_tally(device *d, uint64_t *count);

/* vetting.c: gives the machine's targets their profiles and their checked matrices. `forced` is as
 * for device_kernel_target, and leaves out the profiles, and the notices of matrix units that are
 * out of reach. */
yk_status manager_settle_kernels(manager *m, const hal_inventory *inventory,
                                 const yk_options *options, const kernel_style *forced,
                                 yk_failure *failure);

/* memory.c */

/* Makes the areas large enough for a replay with so many banks. No run may be in flight. */
yk_status memory_grow_areas(manager *m, const replay *r, int banks, yk_failure *failure);

void memory_destroy_buffers(device *d); /* on its worker */
void memory_free(device *d);

/* Where a span lies for device `d`, whose storage it is, or which has imported it. */
hal_range memory_locate(const device *d, const replay *r, int bank, span s);

/* A whole staging storage, on the device that has it. */
hal_range memory_locate_staging(const run *r, int id);

/* Whether an upload from another device goes through its inbox. */
bool memory_needs_inbox(const manager *m, const plan *p, const command *c);

/* submission.c: waits for a list without a limit, which is the caller of the worker pool's to set.
 */
yk_status device_await(hal_list *list, double *busy_seconds, yk_failure *failure);

/* Counts the processor time of a worker since `start`, which is by its thread's clock. */
void manager_count_host_time(manager *m, double start);

/* replay.c */
bool replay_is_recorded(const manager *m, const replay *r, const hal_range *slots);

/* Waits for the run in flight, grows the areas, and records the lists of each bank. */
yk_status replay_record(manager *m, replay *r, const hal_range *slots, yk_failure *failure);

/* The bank whose area a run in `bank` uses: the first one, unless the area exists twice. */
int replay_bank_of(const replay *r, int bank, area a);

void replay_destroy_lists(replay *r, const device *d); /* on its worker */
void replay_free(replay *r);

#endif
