/* Runs a recorded plan. Each device's worker submits a segment once what it needs from other
 * devices is in host memory, so a device that fails strands no other's queue. A watcher for each
 * queue waits for the submissions and tells the others.
 *
 * A worker reads the caller's inputs and other devices' outboxes only while it cannot be abandoned,
 * with no driver call in between: one that wakes late must find nothing freed. */
#include "executor/device.h"
#include "os/clock.h"

#include <string.h>

/* A segment of the current run, or one of the next that goes ahead. */
typedef struct flight {
    queue_kind queue;
    int segment;
} flight;

static const device_plan *plan_of(const device *d) {
    return &d->manager->current->plan->devices[d->index];
}

static yk_status flush_staging(const device *d, int id, yk_failure *failure) {
    hal_range written = memory_staging(d->manager, id);
    return hal_buffer_flush(written.buffer, written.offset, written.bytes, failure);
}

void run_pack_input(const manager *m, const run_data *data, const host_copy *c) {
    const void *tensor = c->which < 0 ? data->scalars : data->inputs[c->which];
    box_pack(memory_staged(m, c->storage), tensor, c->shape, &c->box, c->element_size);
}

void run_count_host_time(manager *m, double start) {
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

static void pack_inputs(device *d) {
    manager *m = d->manager;
    const plan *p = m->current->plan;
    int early = 0;
    for (const host_copy *c = p->inputs.items; c < p->inputs.items + p->inputs.count; c++) {
        if (p->storages.items[c->storage].device == d->index &&
            (!c->early || early++ >= d->packed_ahead)) {
            run_pack_input(m, &m->data, c);
        }
    }
    mutex_lock(&m->worker_pool.lock);
    d->inputs_packed = true;
    condition_wake(&m->worker_pool.progress);
    mutex_unlock(&m->worker_pool.lock);
}

static void fill_inboxes(device *d, const segment *s) {
    const manager *m = d->manager;
    const command *commands = plan_of(d)->commands.items + s->first;
    for (const command *c = commands; c < commands + s->count; c++) {
        if (memory_needs_inbox(m, c)) {
            span relayed = command_relayed(m->current->plan, c);
            memcpy((char *)memory_staged(m, c->inbox) + relayed.offset,
                   memory_staged(m, c->from.storage), relayed.bytes);
        }
    }
}

/* What the host has written for a segment's uploads: inputs and inboxes. */
static yk_status flush_uploads(device *d, const segment *s, yk_failure *failure) {
    const command *commands = plan_of(d)->commands.items + s->first;
    for (const command *c = commands; c < commands + s->count; c++) {
        if (c->kind == COMMAND_UPLOAD && c->inbox < 0) {
            TRY(flush_staging(d, c->from.storage, failure));
        } else if (memory_needs_inbox(d->manager, c) &&
                   (c == commands || c[-1].inbox != c->inbox)) {
            TRY(flush_staging(d, c->inbox, failure));
        }
    }
    return YK_OK;
}

static yk_status invalidate_outboxes(device *d, const segment *s, yk_failure *failure) {
    const command *commands = plan_of(d)->commands.items + s->first;
    for (int i = 0; i < s->count; i++) {
        if (commands[i].kind == COMMAND_DOWNLOAD) {
            hal_range written = memory_staging(d->manager, commands[i].to.storage);
            TRY(hal_buffer_invalidate(written.buffer, written.offset, written.bytes, failure));
        }
    }
    return YK_OK;
}

/* The device orders its own two queues, so there a segment need only have been submitted. */
static bool is_ready(const device *d, const segment *s) {
    const manager *m = d->manager;
    for (int i = 0; i < s->needs.count; i++) {
        const need *n = &s->needs.items[i];
        int reached = n->device == d->index ? d->queues[n->queue].submitted
                      : manager_is_local(m, n->device)
                          ? manager_device(m, n->device)->queues[n->queue].completed
                          : m->known[n->device].completed[n->queue];
        if (reached < n->count) {
            return false;
        }
    }
    return true;
}

static bool has_room(const queue_state *state) {
    return state->launched - state->landed < PLAN_MAX_IN_FLIGHT;
}

/* The run's own segments come first, and one piece goes ahead at a time. */
static bool find_flight(const device *d, flight *found) {
    const segment *earliest = NULL;
    for (queue_kind l = 0; l < QUEUE_COUNT; l++) {
        int index = d->queues[l].submitted;
        const segment *next =
            index < plan_of(d)->queues[l].count ? &plan_of(d)->queues[l].items[index] : NULL;
        if (next && has_room(&d->queues[l]) && is_ready(d, next) &&
            (!earliest || next->first < earliest->first)) {
            earliest = next;
            *found = (flight){l, index};
        }
    }
    if (earliest) {
        return true;
    }
    *found = (flight){QUEUE_TRANSFER, d->ahead.submitted};
    return d->ahead.submitted < d->ahead.packed && d->ahead.submitted == d->ahead.completed &&
           has_room(&d->queues[QUEUE_TRANSFER]);
}

/* A worker that can send inputs ahead stays as long as its device has work. */
static bool is_done(const device *d) {
    const device_plan *own = plan_of(d);
    bool done = true;
    for (queue_kind l = 0; l < QUEUE_COUNT; l++) {
        const queue_state *state = &d->queues[l];
        done &= (own->early_segments ? state->completed : state->submitted) == own->queues[l].count;
    }
    return done;
}

/* Sleeps until there is something to submit. False when the run is over or has failed. */
static bool await_flight(device *d, flight *next) {
    worker_pool *c = &d->manager->worker_pool;
    mutex_lock(&c->lock);
    bool found = false;
    while (c->fatal.status == YK_OK && !is_done(d) && !found) {
        found = find_flight(d, next);
        if (!found) {
            worker_sleep(d->worker);
        }
    }
    mutex_unlock(&c->lock);
    return found;
}

/* Some drivers compile a kernel when it first runs. */
static void begin_segment(worker *w, const device *d, queue_kind l, int index, const char *verb) {
    const device_plan *own = plan_of(d);
    const segment *s = &own->queues[l].items[index];
    const char *first_kernel = NULL;
    for (int i = s->first + s->count - 1; i >= s->first; i--) {
        const launch *kernel = own->commands.items[i].launch;
        first_kernel = kernel ? kernel->name : first_kernel;
    }
    bool compiles = d->manager->current->fresh && d->info.type == YK_DEVICE_CPU;
    worker_begin(w, compiles ? d->compile_timeout : d->timeout,
                 phrase_format("%s part %d of %d of a step (%s%s)", verb, index + 1,
                               own->queues[l].count, first_kernel ? "from the kernel " : "copies",
                               first_kernel ? first_kernel : ""));
}

static yk_status submit(device *d, queue_kind l, int index, yk_failure *failure) {
    hal_list **const *lists = d->manager->current->lists[d->index];
    const segment *s = &plan_of(d)->queues[l].items[index];
    queue_kind other = l == QUEUE_COMPUTE ? QUEUE_TRANSFER : QUEUE_COMPUTE;
    const need *needed = segment_find_need(s, d->index, other);
    fill_inboxes(d, s);
    begin_segment(d->worker, d, l, index, "starting");
    TRY(flush_uploads(d, s, failure));
    timeline_note_submission(d->manager, d->index, s);
    TRY(hal_list_submit(lists[l][index], needed ? lists[other][needed->count - 1] : NULL, failure));
    worker_end(d->worker);
    return YK_OK;
}

static void announce_submission(device *d, flight sent) {
    worker_pool *c = &d->manager->worker_pool;
    queue_state *state = &d->queues[sent.queue];
    mutex_lock(&c->lock);
    ++*(sent.segment < state->submitted ? &d->ahead.submitted : &state->submitted);
    state->flights[state->launched++ % PLAN_MAX_IN_FLIGHT] = sent.segment;
    condition_wake(&state->watcher->wake);
    mutex_unlock(&c->lock);
}

static yk_status submit_all(device *d, yk_failure *failure) {
    for (flight next = {0}; await_flight(d, &next);) {
        TRY(submit(d, next.queue, next.segment, failure));
        announce_submission(d, next);
    }
    return YK_OK;
}

static yk_status submit_job(worker *w, void *argument, yk_failure *failure) {
    device *d = argument;
    pack_inputs(d);
    double start = clock_thread_seconds();
    if (submit_all(d, failure) != YK_OK) {
        worker_fail(w, failure);
    }
    run_count_host_time(d->manager, start);
    mutex_lock(&w->worker_pool->lock);
    d->submitting = false;
    for (int l = 0; l < QUEUE_COUNT; l++) {
        if (d->queues[l].watcher) {
            condition_wake(&d->queues[l].watcher->wake);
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

/* Gives the segment of the queue's submission with this number, or -1 if none will come. */
static int await_submission(worker *w, const queue_state *state, int number) {
    mutex_lock(&w->worker_pool->lock);
    while (state->launched <= number && state->device->submitting) {
        worker_sleep(w);
    }
    int index = state->launched > number ? state->flights[number % PLAN_MAX_IN_FLIGHT] : -1;
    mutex_unlock(&w->worker_pool->lock);
    return index;
}

static void announce_completion(queue_state *state, int index, double busy_seconds) {
    manager *m = state->device->manager;
    mutex_lock(&m->worker_pool.lock);
    ++*(index < state->completed ? &state->device->ahead.completed : &state->completed);
    state->landed++;
    state->device->usage.busy_seconds += busy_seconds;
    for (int i = 0; i < m->count; i++) {
        condition_wake(&m->devices[i].worker->wake);
    }
    condition_wake(&m->worker_pool.progress);
    mutex_unlock(&m->worker_pool.lock);
}

/* It waits for all that was submitted, after a failure too, so that memory can then be freed. */
static yk_status watch_job(worker *w, void *argument, yk_failure *failure) {
    queue_state *state = argument;
    device *d = state->device;
    const device_plan *own = plan_of(d);
    double start = clock_thread_seconds();
    for (int number = 0, i; (i = await_submission(w, state, number)) >= 0; number++) {
        begin_segment(w, d, state->queue, i, "running");
        double busy_seconds = 0;
        double *timed = state->queue == QUEUE_COMPUTE ? &busy_seconds : NULL;
        hal_list *list = d->manager->current->lists[d->index][state->queue][i];
        const segment *s = &own->queues[state->queue].items[i];
        yk_status status = device_await(list, timed, failure);
        timeline_note_end(d->manager, d->index, s);
        if (status == YK_OK && invalidate_outboxes(d, s, failure) == YK_OK) {
            announce_completion(state, i, busy_seconds);
        } else {
            worker_fail(w, failure);
        }
    }
    run_count_host_time(d->manager, start);
    return YK_OK;
}

static bool inputs_are_packed(const void *argument) {
    const manager *m = argument;
    for (const device *d = m->devices; d < m->devices + m->count; d++) {
        if (!d->inputs_packed) {
            return false;
        }
    }
    return true;
}

static bool fetches_have_arrived(const void *argument) {
    const manager *m = argument;
    for (const device *d = m->devices; d < m->devices + m->count; d++) {
        if (d->queues[QUEUE_COMPUTE].completed < plan_of(d)->fetch_segments) {
            return false;
        }
    }
    return true;
}

static void start_workers(manager *m) {
    for (device *d = m->devices; d < m->devices + m->count; d++) {
        d->inputs_packed = false;
        d->submitting = true;
        d->usage.work += m->current->work[d->index];
        d->usage.sent_bytes += plan_of(d)->sent_bytes;
        for (int l = 0; l < QUEUE_COUNT; l++) {
            queue_state *state = &d->queues[l];
            state->launched = state->landed = 0;
            state->submitted = state->completed = l == QUEUE_TRANSFER ? d->ahead.completed : 0;
        }
        d->packed_ahead = d->ahead.packed;
        d->ahead = (ahead_state){0};
    }
    for (device *d = m->devices; d < m->devices + m->count; d++) {
        worker_pool_start(d->worker, submit_job, d);
        for (int l = 0; l < QUEUE_COUNT; l++) {
            if (plan_of(d)->queues[l].count > 0) {
                worker_pool_start(d->queues[l].watcher, watch_job, &d->queues[l]);
            }
        }
    }
}

/* Waits for the run in flight. Lists that are recorded anew may have other memory. */
static yk_status prepare(manager *m, replay *r, const run_data *data, yk_failure *failure) {
    ahead_send(m, r, data);
    yk_status status = replay_prepare(m, r, data->slots, failure);
    if (status != YK_OK || r->fresh) {
        ahead_forget(m);
    }
    return status;
}

yk_status manager_run(manager *m, replay *r, const run_data *data, yk_failure *failure) {
    TRY(manager_health(m, failure));
    TRY(timeline_make_room(m, r->plan, failure));
    TRY(prepare(m, r, data, failure));
    TRY(m->group ? exchange_begin(m, r, data, failure) : YK_OK);
    yk_status status = timeline_add_run(m, r, failure);
    if (status != YK_OK && m->group) {
        group_break(m->group,
                    failure); /* the others are running, and no status exchange reaches them */
    }
    TRY(status);
    m->data = *data;
    start_workers(m);
    worker_pool_wait_regardless(&m->worker_pool, inputs_are_packed, m);
    TRY(m->group ? exchange_carry(m, failure)
                 : worker_pool_wait(&m->worker_pool, fetches_have_arrived, m, failure));
    r->has_run = true;
    for (int i = 0; i < r->plan->fetches.count; i++) {
        const host_copy *c = &r->plan->fetches.items[i];
        box_unpack(data->fetches[c->which], memory_staged(m, c->storage), c->shape, &c->box,
                   c->element_size);
    }
    return YK_OK;
}
