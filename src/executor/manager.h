/* The executor runs plans on the devices. Its manager opens the devices, and owns their memory and
 * their threads.
 *
 * A plan becomes a replay: command lists that are recorded once and submitted again in every step.
 * One execution of a replay is a run (run.h). Each device has a worker thread, which makes its
 * driver calls, and a watcher thread for each queue, which waits for submissions. The worker
 * submits a segment of the plan once the data that it needs from other devices is in host memory.
 * The caller never calls a driver, so it can give up on a device that hangs.
 *
 * A run is queued while the one before it is in flight. Any other call that needs the devices first
 * waits for the run in flight. After a device fails or the manager is cancelled, every call gives
 * that failure. In a forked child every call fails at once, and closing does nothing. */
#ifndef YOKE_EXECUTOR_MANAGER_H
#define YOKE_EXECUTOR_MANAGER_H

#include "devices/survey.h"
#include "plan/plan.h"
#include "ranks/group.h"

typedef struct manager manager;

/* A plan with its recorded command lists. */
typedef struct replay replay;

/* If the list is imagined, it opens nothing, and every call that needs a device fails. */
yk_status manager_open(const yk_device_list *list, const yk_options *options, manager **result,
                       yk_failure *failure);

/* If a worker was abandoned, its device stays open, and what it can reach is never freed: the
 * manager, the plan that it was working on, and the pages that all devices import. */
void manager_close(manager *m);

/* With equal shares. */
machine manager_machine(const manager *m);

yk_device_usage manager_usage(manager *m, int index);
void manager_cancel(manager *m);

/* The fatal failure, if there is one, without waiting. */
yk_status manager_health(manager *m, yk_failure *failure);

/* Waits for the run in flight, if there is one, and writes its fetches. */
yk_status manager_wait(manager *m, yk_failure *failure);

/* joining.c. From then on devices are numbered over all ranks, a run's fetches come only when this
 * rank's part is over, and all ranks must run and read together. Writing to another rank's device,
 * or reserving its memory, does nothing: that rank does the same. */
yk_status manager_join(manager *m, rank_group *g, const yk_device_list *list,
                       const yk_options *options, yk_failure *failure);
const yk_device_info *manager_describe(const manager *m, int index);

/* As group_exchange_status. It brings all devices' usage up to date, and replaces `greatest`,
 * unless that is NULL, with the greatest of the ranks'. */
yk_status manager_exchange_status(manager *m, status_exchange what, double *greatest,
                                  yk_failure *failure);

/* Brackets work that each rank does by itself, and whose result all must keep or all discard. The
 * second gives `status`, or else the failure of any other rank. */
void manager_begin_joint_work(manager *m);
yk_status manager_end_joint_work(manager *m, const char *topic, yk_status status,
                                 yk_failure *failure);

int manager_device_count(const manager *m); /* of all ranks */
bool manager_has_peers(const manager *m);
bool manager_is_local(const manager *m, int index);
void manager_local_range(const manager *m, int *first, int *end);

/* vetting.c */

typedef struct notice_sink {
    void (*call)(void *user, const char *message); /* may be NULL */
    void *user;
} notice_sink;

/* Compares the matrix kernels that the targets of this rank's `devices` would use with the plain
 * ones. Where they differ, it turns them off in the target, gives a notice and sets `failed`. */
yk_status manager_vet(manager *m, machine_device *devices, notice_sink to, bool *failed,
                      yk_failure *failure);

/* Gives those targets the matrix units for another precision, and vets them. */
yk_status manager_change_precision(manager *m, const hal_inventory *inventory, yk_dtype precision,
                                   machine_device *devices, notice_sink to, yk_failure *failure);

/* memory.c */

typedef enum lifetime {
    LIFETIME_LASTING,
    LIFETIME_COPY, /* of weights' copies, which can all go while their weights stay */
    LIFETIME_STEP, /* its memory stays allocated for later steps */
    LIFETIME_COUNT,
} lifetime;

yk_status manager_reserve(manager *m, int index, lifetime life, uint64_t bytes, hal_range *range,
                          yk_failure *failure);
void manager_release(manager *m, int index, const hal_range *range);

/* Keeps new lasting values out of the chunks that exist, so that each chunk is freed as soon as its
 * present values have moved out. */
void manager_seal_pools(manager *m);

/* The memory that an empty pool would take for values of these sizes, gaps included, on a device
 * with this budget. It overwrites `sizes`. */
uint64_t manager_foresee_pool(const manager *m, uint64_t budget, uint64_t *sizes, int count);

/* The memory that a plan needs beside its stored values. The device may be another rank's. */
uint64_t manager_foresee_areas(const manager *m, const plan *p, int index, yk_device_type type);

/* Refuses a plan that cannot fit beside `lasting` further bytes on each device. Frees what earlier
 * plans left, if that is in the way. */
yk_status manager_check_room(manager *m, const plan *p, const uint64_t *lasting,
                             yk_failure *failure);

/* The device that was last refused for its budget, or -1. */
int manager_lacking_device(const manager *m);

/* Gives back the scratch, staging and step memory that plans have needed so far. */
yk_status manager_free_areas(manager *m, yk_failure *failure);

/* transfer.c: between the host and the start of a range, outside any plan. */
yk_status manager_write(manager *m, int index, const hal_range *range, const void *data,
                        uint64_t bytes, yk_failure *failure);
yk_status manager_read(manager *m, int index, const hal_range *range, void *data, uint64_t bytes,
                       yk_failure *failure);

/* As manager_read, from one of this rank's devices and without the other ranks. */
yk_status manager_read_own(manager *m, int index, const hal_range *range, void *data,
                           uint64_t bytes, yk_failure *failure);

/* While it is set, manager_read brings other ranks' bytes to the first rank alone. */
void manager_read_for_first_rank(manager *m, bool only);

/* replay.c */

/* Takes over the plan, even if it fails. The manager frees the replays that remain when it closes.
 * A plan that `overlaps` gets two banks of lists and staging, so that it can follow any run. */
yk_status replay_create(manager *m, plan *p, bool overlaps, replay **result, yk_failure *failure);
void replay_destroy(manager *m, replay *r);
const plan *replay_plan(const replay *r);

/* run.c */

typedef struct run_data {
    const hal_range *slots;
    const void *const *inputs;
    const uint32_t *scalars;
    void *const *fetches;
    int fetch_count;

    /* The leading fetches are written first. If `*refused` is not 0 then, the rest are dropped. */
    int leading_fetches;
    const float *refused; /* may be NULL */

    /* Of what all ranks must have alike. */
    uint64_t stored_hash;
    uint64_t inputs_hash;
    uint64_t scalars_hash;
} run_data;

/* The processor time that workers have spent on recording, submitting and awaiting runs, less their
 * copying of inputs. */
double manager_host_seconds(manager *m);

/* Queues a run behind the one in flight. It returns when that earlier run has ended and has written
 * its fetches. Whatever it returns, it no longer needs the arrays of `data`. The new run's fetches
 * are written by the next call that waits for the run. */
yk_status manager_start(manager *m, replay *next, const run_data *data, yk_failure *failure);

/* Waits until the run in flight has written its fetches. The rest of that run may go on. */
yk_status manager_collect(manager *m, yk_failure *failure);

/* Keeps the run in flight from writing any fetch that it has not written yet. */
void manager_drop_fetches(manager *m);

#endif
