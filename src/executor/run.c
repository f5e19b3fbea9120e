/* Runs a recorded plan. Each device's worker submits a segment once what it needs from other
 * devices is in host memory, so a device that fails strands no other's queue. A watcher for each
 * queue waits for the submissions and tells the others.
 *
 * A worker reads the caller's inputs and other devices' outboxes only while it cannot be abandoned,
 * with no driver call in between: one that wakes late must find nothing freed. */
#include "executor/device.h"
#include "os/clock.h"

#include <string.h>

/* A segment of this run, or one of the next that goes ahead. */
typedef struct flight {
    queue_kind queue;
    int segment;
} flight;

const device_plan *run_plan_of(const device_run *part) {
    return &part->run->replay->plan->devices[part->device->index];
}

/* A staging storage, on the device that has it. */
static hal_range locate_staging(const run *r, int id) {
    const storage *s = &r->replay->plan->storages.items[id];
    return memory_locate(manager_device(r->manager, s->device), r->replay, (span){id, 0, s->bytes});
}

void *run_staged(const run *r, int id) {
    if (!manager_is_local(r->manager, r->replay->plan->storages.items[id].device)) {
        return exchange_find(r, id);
    }
    hal_range range = locate_staging(r, id);
    return (char *)hal_buffer_host(range.buffer) + range.offset;
}

static bool needs_inbox(const run *r, const command *c) {
    return memory_needs_inbox(r->manager, r->replay->plan, c);
}

static yk_status flush_staging(const run *r, int id, yk_failure *failure) {
    hal_range written = locate_staging(r, id);
    return hal_buffer_flush(written.buffer, written.offset, written.bytes, failure);
}

void run_pack_input(const run *r, const run_data *data, const host_copy *c) {
    const void *tensor = c->which < 0 ? data->scalars : data->inputs[c->which];
    box_pack(run_staged(r, c->storage), tensor, c->shape, &c->box, c->element_size);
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

static void pack_inputs(device_run *part) {
    const device *d = part->device;
    manager *m = d->manager;
    const plan *p = part->run->replay->plan;
    int early = 0;
    for (const host_copy *c = p->inputs.items; c < p->inputs.items + p->inputs.count; c++) {
        if (p->storages.items[c->storage].device == d->index &&
            (!c->early || early++ >= part->packed_ahead)) {
            run_pack_input(part->run, &part->run->data, c);
        }
    }
    mutex_lock(&m->worker_pool.lock);
    part->inputs_packed = true;
    condition_wake(&m->worker_pool.progress);
    mutex_unlock(&m->worker_pool.lock);
}

static void fill_inboxes(const device_run *part, const segment *s) {
    const command *commands = run_plan_of(part)->commands.items + s->first;
    for (const command *c = commands; c < commands + s->count; c++) {
        if (needs_inbox(part->run, c)) {
            span relayed = command_relayed(part->run->replay->plan, c);
            memcpy((char *)run_staged(part->run, c->inbox) + relayed.offset,
                   run_staged(part->run, c->from.storage), relayed.bytes);
        }
    }
}

/* What the host has written for a segment's uploads: inputs and inboxes. */
static yk_status flush_uploads(const device_run *part, const segment *s, yk_failure *failure) {
    const command *commands = run_plan_of(part)->commands.items + s->first;
    for (const command *c = commands; c < commands + s->count; c++) {
        if (c->kind == COMMAND_UPLOAD && c->inbox < 0) {
            TRY(flush_staging(part->run, c->from.storage, failure));
        } else if (needs_inbox(part->run, c) && (c == commands || c[-1].inbox != c->inbox)) {
            TRY(flush_staging(part->run, c->inbox, failure));
        }
    }
    return YK_OK;
}

static yk_status invalidate_outboxes(const device_run *part, const segment *s,
                                     yk_failure *failure) {
    const command *commands = run_plan_of(part)->commands.items + s->first;
    for (int i = 0; i < s->count; i++) {
        if (commands[i].kind == COMMAND_DOWNLOAD) {
            hal_range written = locate_staging(part->run, commands[i].to.storage);
            TRY(hal_buffer_invalidate(written.buffer, written.offset, written.bytes, failure));
        }
    }
    return YK_OK;
}

/* The device orders its own two queues, so there a segment need only have been submitted. */
static bool is_ready(const device_run *part, const segment *s) {
    const device *d = part->device;
    const manager *m = d->manager;
    for (int i = 0; i < s->needs.count; i++) {
        const need *n = &s->needs.items[i];
        int reached = n->device == d->index ? part->queues[n->queue].submitted
                      : manager_is_local(m, n->device)
                          ? part->run->parts[n->device - m->first].queues[n->queue].completed
                          : part->run->arrived[n->device][n->queue];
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
static bool find_flight(const device_run *part, flight *found) {
    const segment *earliest = NULL;
    for (queue_kind l = 0; l < QUEUE_COUNT; l++) {
        int index = part->queues[l].submitted;
        const segment *next = index < run_plan_of(part)->queues[l].count
                                  ? &run_plan_of(part)->queues[l].items[index]
                                  : NULL;
        if (next && has_room(&part->queues[l]) && is_ready(part, next) &&
            (!earliest || next->first < earliest->first)) {
            earliest = next;
            *found = (flight){l, index};
        }
    }
    if (earliest) {
        return true;
    }
    *found = (flight){QUEUE_TRANSFER, part->ahead.submitted};
    return part->ahead.submitted < part->ahead.packed &&
           part->ahead.submitted == part->ahead.completed &&
           has_room(&part->queues[QUEUE_TRANSFER]);
}

/* A worker that can send inputs ahead stays as long as its device has work. */
static bool is_done(const device_run *part) {
    const device_plan *own = run_plan_of(part);
    bool done = true;
    for (queue_kind l = 0; l < QUEUE_COUNT; l++) {
        const queue_state *state = &part->queues[l];
        done &= (own->early_segments ? state->completed : state->submitted) == own->queues[l].count;
    }
    return done;
}

/* Sleeps until there is something to submit. False when the run is over or has failed. */
static bool await_flight(device_run *part, flight *next) {
    const device *d = part->device;
    worker_pool *c = &d->manager->worker_pool;
    mutex_lock(&c->lock);
    bool found = false;
    while (c->fatal.status == YK_OK && !is_done(part) && !found) {
        found = find_flight(part, next);
        if (!found) {
            worker_sleep(d->worker);
        }
    }
    mutex_unlock(&c->lock);
    return found;
}

/* Some drivers compile a kernel when it first runs. */
static void begin_segment(worker *w, const device_run *part, queue_kind l, int index,
                          const char *verb) {
    const device *d = part->device;
    const device_plan *own = run_plan_of(part);
    const segment *s = &own->queues[l].items[index];
    const char *first_kernel = NULL;
    for (int i = s->first + s->count - 1; i >= s->first; i--) {
        const launch *kernel = own->commands.items[i].launch;
        first_kernel = kernel ? kernel->name : first_kernel;
    }
    bool compiles = part->run->replay->fresh && d->info.type == YK_DEVICE_CPU;
    worker_begin(w, compiles ? d->compile_timeout : d->timeout,
                 phrase_format("%s part %d of %d of a step (%s%s)", verb, index + 1,
                               own->queues[l].count, first_kernel ? "from the kernel " : "copies",
                               first_kernel ? first_kernel : ""));
}

static yk_status submit(const device_run *part, queue_kind l, int index, yk_failure *failure) {
    const device *d = part->device;
    hal_list **const *lists = part->run->replay->lists[d->index];
    const segment *s = &run_plan_of(part)->queues[l].items[index];
    queue_kind other = l == QUEUE_COMPUTE ? QUEUE_TRANSFER : QUEUE_COMPUTE;
    const need *needed = segment_find_need(s, d->index, other);
    fill_inboxes(part, s);
    begin_segment(d->worker, part, l, index, "starting");
    TRY(flush_uploads(part, s, failure));
    timeline_note_submission(d->manager, d->index, s);
    TRY(hal_list_submit(lists[l][index], needed ? lists[other][needed->count - 1] : NULL, failure));
    worker_end(d->worker);
    return YK_OK;
}

static void announce_submission(device_run *part, flight sent) {
    const device *d = part->device;
    worker_pool *c = &d->manager->worker_pool;
    queue_state *state = &part->queues[sent.queue];
    mutex_lock(&c->lock);
    ++*(sent.segment < state->submitted ? &part->ahead.submitted : &state->submitted);
    state->flights[state->launched++ % PLAN_MAX_IN_FLIGHT] = sent.segment;
    condition_wake(&d->watchers[sent.queue]->wake);
    mutex_unlock(&c->lock);
}

static yk_status submit_all(device_run *part, yk_failure *failure) {
    for (flight next = {0}; await_flight(part, &next);) {
        TRY(submit(part, next.queue, next.segment, failure));
        announce_submission(part, next);
    }
    return YK_OK;
}

static yk_status submit_job(worker *w, void *argument, yk_failure *failure) {
    device_run *part = argument;
    device *d = part->device;
    pack_inputs(part);
    double start = clock_thread_seconds();
    if (submit_all(part, failure) != YK_OK) {
        worker_fail(w, failure);
    }
    run_count_host_time(d->manager, start);
    mutex_lock(&w->worker_pool->lock);
    part->submitting = false;
    for (int l = 0; l < QUEUE_COUNT; l++) {
        if (d->watchers[l]) {
            condition_wake(&d->watchers[l]->wake);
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
    while (state->launched <= number && state->part->submitting) {
        worker_sleep(w);
    }
    int index = state->launched > number ? state->flights[number % PLAN_MAX_IN_FLIGHT] : -1;
    mutex_unlock(&w->worker_pool->lock);
    return index;
}

static void announce_completion(queue_state *state, int index, double busy_seconds) {
    manager *m = state->part->run->manager;
    mutex_lock(&m->worker_pool.lock);
    ++*(index < state->completed ? &state->part->ahead.completed : &state->completed);
    state->landed++;
    state->part->device->usage.busy_seconds += busy_seconds;
    for (int i = 0; i < m->count; i++) {
        condition_wake(&m->devices[i].worker->wake);
    }
    condition_wake(&m->worker_pool.progress);
    mutex_unlock(&m->worker_pool.lock);
}

/* It waits for all that was submitted, after a failure too, so that memory can then be freed. */
static yk_status watch_job(worker *w, void *argument, yk_failure *failure) {
    queue_state *state = argument;
    const device_run *part = state->part;
    const device *d = part->device;
    const device_plan *own = run_plan_of(part);
    double start = clock_thread_seconds();
    for (int number = 0, i; (i = await_submission(w, state, number)) >= 0; number++) {
        begin_segment(w, part, state->queue, i, "running");
        double busy_seconds = 0;
        double *timed = state->queue == QUEUE_COMPUTE ? &busy_seconds : NULL;
        hal_list *list = part->run->replay->lists[d->index][state->queue][i];
        const segment *s = &own->queues[state->queue].items[i];
        yk_status status = device_await(list, timed, failure);
        timeline_note_end(d->manager, d->index, s);
        if (status == YK_OK && invalidate_outboxes(part, s, failure) == YK_OK) {
            announce_completion(state, i, busy_seconds);
        } else {
            worker_fail(w, failure);
        }
    }
    run_count_host_time(d->manager, start);
    return YK_OK;
}

static bool inputs_are_packed(const void *argument) {
    const run *r = argument;
    for (const device_run *part = r->parts; part < r->parts + r->manager->count; part++) {
        if (!part->inputs_packed) {
            return false;
        }
    }
    return true;
}

static bool fetches_have_arrived(const void *argument) {
    const run *r = argument;
    for (const device_run *part = r->parts; part < r->parts + r->manager->count; part++) {
        if (part->queues[QUEUE_COMPUTE].completed < run_plan_of(part)->fetch_segments) {
            return false;
        }
    }
    return true;
}

/* The part starts from the inputs that the run before it has sent ahead. */
static void reset_part(run *r, device_run *part, device *d) {
    ahead_state sent = part->ahead;
    *part = (device_run){r, d, .packed_ahead = sent.packed, .submitting = true};
    for (queue_kind l = 0; l < QUEUE_COUNT; l++) {
        int done = l == QUEUE_TRANSFER ? sent.completed : 0;
        part->queues[l] = (queue_state){part, l, .submitted = done, .completed = done};
    }
}

static void start_workers(run *r) {
    manager *m = r->manager;
    for (int i = 0; i < m->count; i++) {
        device *d = &m->devices[i];
        reset_part(r, &r->parts[i], d);
        d->usage.work += r->replay->work[d->index];
        d->usage.sent_bytes += run_plan_of(&r->parts[i])->sent_bytes;
    }
    for (device_run *part = r->parts; part < r->parts + m->count; part++) {
        worker_pool_start(part->device->worker, submit_job, part);
        for (int l = 0; l < QUEUE_COUNT; l++) {
            if (run_plan_of(part)->queues[l].count > 0) {
                worker_pool_start(part->device->watchers[l], watch_job, &part->queues[l]);
            }
        }
    }
}

/* Has the other ranks agree to the run, and gives it its place on the timeline. */
static yk_status announce(run *r, yk_failure *failure) {
    manager *m = r->manager;
    TRY(m->group ? exchange_begin(r, failure) : YK_OK);
    yk_status status = timeline_add_run(m, r->replay, failure);
    if (status != YK_OK && m->group) {
        /* The other ranks are running, and no status exchange reaches them. */
        group_break(m->group, failure);
    }
    return status;
}

/* Returns once the workers have taken the caller's inputs. After a failure nothing is in flight. */
static yk_status begin(run *r, replay *recorded, const run_data *data, yk_failure *failure) {
    r->replay = recorded;
    r->data = *data;
    yk_status status = announce(r, failure);
    if (status != YK_OK) {
        r->replay = NULL;
        return status;
    }
    start_workers(r);
    worker_pool_wait_regardless(&r->manager->worker_pool, inputs_are_packed, r);
    return YK_OK;
}

static yk_status deliver_fetches(run *r, yk_failure *failure) {
    manager *m = r->manager;
    TRY(m->group ? exchange_carry(r, failure)
                 : worker_pool_wait(&m->worker_pool, fetches_have_arrived, r, failure));
    r->replay->has_run = true;
    const plan *p = r->replay->plan;
    for (int i = 0; i < p->fetches.count; i++) {
        const host_copy *c = &p->fetches.items[i];
        box_unpack(r->data.fetches[c->which], run_staged(r, c->storage), c->shape, &c->box,
                   c->element_size);
    }
    return YK_OK;
}

yk_status run_wait(run *r, yk_failure *failure) {
    TRY(manager_await_jobs(r->manager, failure));
    TRY(timeline_read_run(r->manager, failure));
    r->replay = NULL;
    return YK_OK;
}

/* Overlaps the next run's inputs with the run in flight, and then waits for that to end. Lists that
 * are recorded anew may have other memory, so their inputs must be sent again. */
static yk_status make_way(run *in_flight, replay *next, const run_data *data, yk_failure *failure) {
    ahead_send(in_flight, next, data);
    yk_status status = run_wait(in_flight, failure);
    if (status == YK_OK) {
        status = replay_prepare(in_flight->manager, next, data->slots, failure);
    }
    if (status != YK_OK || next->fresh) {
        ahead_forget(in_flight);
    }
    return status;
}

yk_status manager_run(manager *m, replay *r, const run_data *data, yk_failure *failure) {
    TRY(manager_health(m, failure));
    TRY(timeline_make_room(m, r->plan, failure));
    TRY(make_way(&m->run, r, data, failure));
    TRY(begin(&m->run, r, data, failure));
    return deliver_fetches(&m->run, failure);
}
