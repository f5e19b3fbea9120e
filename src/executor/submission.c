/* The workers' side of the runs in flight. Each device's worker submits a segment once what it
 * needs from other devices is in host memory, so a device that fails strands no other's queue. A
 * watcher for each queue waits for the submissions, and tells the workers and the caller. These
 * routines go on from run to run, until the caller needs the workers for something else.
 *
 * A worker reads the caller's inputs and other devices' outboxes only while it cannot be abandoned,
 * with no driver call in between: one that wakes late must find nothing freed. */
#include "executor/device.h"
#include "os/clock.h"

#include <string.h>

static const device_plan *plan_of(const run *r, const device *d) {
    return &r->replay->plan->devices[d->index];
}

static hal_list *list_of(const run *r, const device *d, queue_kind queue, int index) {
    return r->replay->banks[r->bank].lists[d->index][queue][index];
}

void manager_count_host_time(manager *m, double start) {
    double seconds = clock_thread_seconds() - start;
    mutex_lock(&m->worker_pool.lock);
    m->host_seconds += seconds;
    mutex_unlock(&m->worker_pool.lock);
}

double manager_host_seconds(manager *m) {
    mutex_lock(&m->worker_pool.lock);
    double seconds = m->host_seconds;
    mutex_unlock(&m->worker_pool.lock);
    return seconds;
}

static packing *packing_of(run *r, const device *d) {
    return &r->inputs[d - d->manager->devices];
}

/* Call it with the lock. */
static bool claim_inputs(run *r, const device *d) {
    bool waits = *packing_of(r, d) == PACKING_WAITS;
    if (waits) {
        *packing_of(r, d) = PACKING_CLAIMED;
    }
    return waits;
}

static void pack_inputs(run *r, const device *d) {
    worker_pool *pool = &d->manager->worker_pool;
    const plan *p = r->replay->plan;
    for (const host_copy *c = p->inputs.items; c < p->inputs.items + p->inputs.count; c++) {
        if (p->storages.items[c->storage].device == d->index) {
            const void *tensor = c->which < 0 ? r->data.scalars : r->data.inputs[c->which];
            box_pack(run_staged(r, c->storage), tensor, c->shape, &c->box, c->element_size);
        }
    }
    mutex_lock(&pool->lock);
    *packing_of(r, d) = PACKING_DONE;
    condition_wake(&d->worker->wake);
    condition_wake(&pool->progress);
    mutex_unlock(&pool->lock);
}

static bool inputs_are_packed(const void *argument) {
    const run *r = argument;
    for (int i = 0; i < r->manager->count; i++) {
        if (r->inputs[i] != PACKING_DONE) {
            return false;
        }
    }
    return true;
}

void submission_pack_inputs(run *r) {
    manager *m = r->manager;
    for (const device *d = m->devices; d < m->devices + m->count; d++) {
        mutex_lock(&m->worker_pool.lock);
        bool claimed = claim_inputs(r, d);
        mutex_unlock(&m->worker_pool.lock);
        if (claimed) {
            pack_inputs(r, d);
        }
    }
    worker_pool_wait_regardless(&m->worker_pool, inputs_are_packed, r);
}

static bool needs_inbox(const run *r, const command *c) {
    return memory_needs_inbox(r->manager, r->replay->plan, c);
}

static void fill_inboxes(const run *r, const command *commands, int count) {
    for (const command *c = commands; c < commands + count; c++) {
        if (needs_inbox(r, c)) {
            span relayed = command_relayed(r->replay->plan, c);
            memcpy((char *)run_staged(r, c->inbox) + relayed.offset, run_staged(r, c->from.storage),
                   relayed.bytes);
        }
    }
}

static yk_status flush_staging(const run *r, int id, yk_failure *failure) {
    hal_range written = memory_locate_staging(r, id);
    return hal_buffer_flush(written.buffer, written.offset, written.bytes, failure);
}

/* What the host has written for a segment's uploads: inputs and inboxes. */
static yk_status flush_uploads(const run *r, const command *commands, int count,
                               yk_failure *failure) {
    for (const command *c = commands; c < commands + count; c++) {
        if (c->kind == COMMAND_UPLOAD && c->inbox < 0) {
            TRY(flush_staging(r, c->from.storage, failure));
        } else if (needs_inbox(r, c) && (c == commands || c[-1].inbox != c->inbox)) {
            TRY(flush_staging(r, c->inbox, failure));
        }
    }
    return YK_OK;
}

static yk_status invalidate_outboxes(const run *r, const command *commands, int count,
                                     yk_failure *failure) {
    for (const command *c = commands; c < commands + count; c++) {
        if (c->kind == COMMAND_DOWNLOAD) {
            hal_range written = memory_locate_staging(r, c->to.storage);
            TRY(hal_buffer_invalidate(written.buffer, written.offset, written.bytes, failure));
        }
    }
    return YK_OK;
}

/* Some drivers compile a kernel when it first runs. */
static void begin_segment(worker *w, const device *d, queue_kind queue, flight f,
                          const char *verb) {
    const device_plan *own = plan_of(f.run, d);
    const segment *s = &own->queues[queue].items[f.segment];
    const char *first_kernel = NULL;
    for (int i = s->first; !first_kernel && i < s->first + s->count; i++) {
        const launch *kernel = own->commands.items[i].launch;
        first_kernel = kernel ? kernel->name : NULL;
    }
    bool compiles = f.run->fresh && d->info.type == YK_DEVICE_CPU;
    worker_begin(w, compiles ? d->compile_timeout : d->timeout,
                 phrase_format("%s part %d of %d of a step (%s%s)", verb, f.segment + 1,
                               own->queues[queue].count,
                               first_kernel ? "from the kernel " : "copies",
                               first_kernel ? first_kernel : ""));
}

/* The list of the device's other queue that a segment waits for, or NULL. */
static const hal_list *find_awaited(const device *d, const run *r, const turn *t) {
    queue_kind other = t->queue == QUEUE_COMPUTE ? QUEUE_TRANSFER : QUEUE_COMPUTE;
    const segment *s = &plan_of(r, d)->queues[t->queue].items[t->segment];
    const need *needed = segment_find_need(s, d->index, other);
    return t->follows_all ? d->queues[other].latest
           : needed       ? list_of(r, d, other, needed->count - 1)
                          : NULL;
}

static yk_status submit(device *d, run *r, const turn *t, yk_failure *failure) {
    const segment *s = &plan_of(r, d)->queues[t->queue].items[t->segment];
    const command *commands = plan_of(r, d)->commands.items + s->first;
    hal_list *list = list_of(r, d, t->queue, t->segment);
    fill_inboxes(r, commands, s->count);
    begin_segment(d->worker, d, t->queue, (flight){r, t->segment}, "starting");
    TRY(flush_uploads(r, commands, s->count, failure));
    timeline_note_submission(r, d->index, s);
    TRY(hal_list_submit(list, find_awaited(d, r, t), failure));
    worker_end(d->worker);

    device_queue *queue = &d->queues[t->queue];
    queue->latest = list;
    mutex_lock(&d->manager->worker_pool.lock);
    r->counts.queues[d->index][t->queue].submitted++;
    queue->flights[queue->launched++ % PLAN_MAX_IN_FLIGHT] = (flight){r, t->segment};
    condition_wake(&d->watchers[t->queue]->wake);
    mutex_unlock(&d->manager->worker_pool.lock);
    return YK_OK;
}

/* A worker's next piece of work: a submission, or else packing the run's inputs. */
typedef struct chore {
    run *run; /* NULL if there is nothing to do */
    bool packs;
    turn turn;
} chore;

/* A worker packs only while it has no segments left, which it would have to keep waiting. */
static chore find_chore(const device *d) {
    run *earlier = d->manager->in_flight[0];
    run *later = d->manager->in_flight[1];
    if (!earlier) {
        return (chore){NULL};
    }
    if (*packing_of(earlier, d) != PACKING_DONE) {
        return (chore){claim_inputs(earlier, d) ? earlier : NULL, true};
    }
    bool later_is_packed = later && *packing_of(later, d) == PACKING_DONE;
    turn next;
    if (progress_next_turn(&earlier->counts, later_is_packed ? &later->counts : NULL, d->index,
                           &next)) {
        return (chore){next.is_later ? later : earlier, false, next};
    }
    bool packs =
        later && progress_is_submitted(&earlier->counts, d->index) && claim_inputs(later, d);
    return (chore){packs ? later : NULL, true};
}

/* Sleeps until there is work. False once the routines are to stop, or something has failed. */
static bool await_chore(const device *d, chore *next) {
    manager *m = d->manager;
    mutex_lock(&m->worker_pool.lock);
    *next = (chore){NULL};
    while (m->worker_pool.fatal.status == YK_OK && m->serving && !next->run) {
        *next = find_chore(d);
        if (!next->run) {
            worker_sleep(d->worker);
        }
    }
    mutex_unlock(&m->worker_pool.lock);
    return next->run != NULL;
}

static yk_status submit_routine(worker *w, void *argument, yk_failure *failure) {
    device *d = argument;
    double start = clock_thread_seconds();
    for (chore next; await_chore(d, &next);) {
        if (next.packs) {
            manager_count_host_time(d->manager, start);
            pack_inputs(next.run, d);
            start = clock_thread_seconds();
        } else if (submit(d, next.run, &next.turn, failure) != YK_OK) {
            worker_fail(w, failure);
        }
    }
    manager_count_host_time(d->manager, start);
    mutex_lock(&w->worker_pool->lock);
    d->submitting = false;
    for (queue_kind q = 0; q < QUEUE_COUNT; q++) {
        if (d->watchers[q]) {
            condition_wake(&d->watchers[q]->wake);
        }
    }
    mutex_unlock(&w->worker_pool->lock);
    return YK_OK;
}

yk_status device_await(hal_list *list, double *busy_seconds, yk_failure *failure) {
    yk_status status;
    do {
        status = hal_list_wait(list, 1.0, busy_seconds, failure);
    } while (status == YK_ERROR_TIMEOUT);
    return status;
}

/* Sleeps until the queue has the submission with this number. False if none will come. */
static bool await_flight(worker *w, const device_queue *queue, uint64_t number, flight *next) {
    mutex_lock(&w->worker_pool->lock);
    while (queue->launched <= number && queue->device->submitting) {
        worker_sleep(w);
    }
    bool found = queue->launched > number;
    *next = queue->flights[number % PLAN_MAX_IN_FLIGHT];
    mutex_unlock(&w->worker_pool->lock);
    return found;
}

static void announce_completion(const device_queue *queue, run *r, double busy_seconds) {
    manager *m = r->manager;
    mutex_lock(&m->worker_pool.lock);
    r->counts.queues[queue->device->index][queue->kind].completed++;
    queue->device->usage.busy_seconds += busy_seconds;
    for (int i = 0; i < m->count; i++) {
        condition_wake(&m->devices[i].worker->wake);
    }
    condition_wake(&m->worker_pool.progress);
    mutex_unlock(&m->worker_pool.lock);
}

static yk_status watch(worker *w, const device_queue *queue, flight f, yk_failure *failure) {
    const device *d = queue->device;
    const segment *s = &plan_of(f.run, d)->queues[queue->kind].items[f.segment];
    hal_list *list = list_of(f.run, d, queue->kind, f.segment);
    begin_segment(w, d, queue->kind, f, "running");
    double busy_seconds = 0;
    TRY(device_await(list, queue->kind == QUEUE_COMPUTE ? &busy_seconds : NULL, failure));
    timeline_note_end(f.run, d->index, s, list);
    TRY(invalidate_outboxes(f.run, plan_of(f.run, d)->commands.items + s->first, s->count,
                            failure));
    announce_completion(queue, f.run, busy_seconds);
    return YK_OK;
}

/* It waits for all that was submitted, after a failure too, so that memory can then be freed. */
static yk_status watch_routine(worker *w, void *argument, yk_failure *failure) {
    const device_queue *queue = argument;
    double start = clock_thread_seconds();
    flight next;
    for (uint64_t number = 0; await_flight(w, queue, number, &next); number++) {
        if (watch(w, queue, next, failure) != YK_OK) {
            worker_fail(w, failure);
        }
    }
    manager_count_host_time(queue->device->manager, start);
    return YK_OK;
}

void submission_start(manager *m) {
    if (m->serving) {
        return;
    }
    m->serving = true;
    for (device *d = m->devices; d < m->devices + m->count; d++) {
        d->submitting = true;
        for (queue_kind q = 0; q < QUEUE_COUNT; q++) {
            d->queues[q] = (device_queue){d, q};
            if (d->watchers[q]) {
                worker_pool_start(d->watchers[q], watch_routine, &d->queues[q]);
            }
        }
        worker_pool_start(d->worker, submit_routine, d);
    }
}

yk_status submission_stop(manager *m, yk_failure *failure) {
    if (m->serving) {
        mutex_lock(&m->worker_pool.lock);
        m->serving = false;
        for (int i = 0; i < m->count; i++) {
            condition_wake(&m->devices[i].worker->wake);
        }
        mutex_unlock(&m->worker_pool.lock);
    }
    return manager_await_routines(m, failure);
}
