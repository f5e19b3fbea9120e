/* Runs a recorded plan. Each device's worker submits a segment once what it needs from other
 * devices is in host memory, so a device that fails strands no other's queue. A watcher for each
 * queue waits for the submissions and tells the others.
 *
 * A worker reads the caller's inputs and other devices' outboxes only while it cannot be abandoned,
 * with no driver call in between: one that wakes late must find nothing freed. */
#include "devices/device.h"

#include <string.h>

#define MAX_IN_FLIGHT 4 /* on one queue: some watchdogs count from the submission */

static const device_plan *plan_of(const device *d) {
    return &d->manager->current->plan->devices[d->index];
}

static yk_status flush_staging(const device *d, int id, yk_failure *failure) {
    hal_range written = memory_staging(d->manager, id);
    return hal_buffer_flush(written.buffer, written.offset, written.bytes, failure);
}

static void pack_inputs(device *d) {
    manager *m = d->manager;
    const plan *p = m->current->plan;
    for (int i = 0; i < p->inputs.count; i++) {
        const host_copy *c = &p->inputs.items[i];
        if (p->storages.items[c->storage].device == d->index) {
            const void *tensor = c->which < 0 ? m->data.scalars : m->data.inputs[c->which];
            box_pack(memory_staged(m, c->storage), tensor, c->shape, &c->box, c->element_size);
        }
    }
    mutex_lock(&m->crew.lock);
    d->inputs_packed = true;
    condition_wake(&m->crew.progress);
    mutex_unlock(&m->crew.lock);
}

static yk_status flush_inputs(device *d, yk_failure *failure) {
    const plan *p = d->manager->current->plan;
    worker_begin(d->worker, d->patience, phrase_format("taking a step's inputs"));
    for (int i = 0; i < p->inputs.count; i++) {
        int id = p->inputs.items[i].storage;
        TRY(p->storages.items[id].device == d->index ? flush_staging(d, id, failure) : YK_OK);
    }
    worker_end(d->worker);
    return YK_OK;
}

static void fill_inboxes(device *d, const segment *s) {
    const command *commands = plan_of(d)->commands.items + s->first;
    for (int i = 0; i < s->count; i++) {
        if (memory_needs_inbox(d->manager, &commands[i])) {
            memcpy(memory_staged(d->manager, commands[i].inbox),
                   memory_staged(d->manager, commands[i].from.storage), commands[i].from.bytes);
        }
    }
}

static yk_status flush_inboxes(device *d, const segment *s, yk_failure *failure) {
    const command *commands = plan_of(d)->commands.items + s->first;
    for (int i = 0; i < s->count; i++) {
        TRY(memory_needs_inbox(d->manager, &commands[i])
                ? flush_staging(d, commands[i].inbox, failure)
                : YK_OK);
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
static bool is_ready(const device *d, lane l, const segment *s) {
    const manager *m = d->manager;
    for (int i = 0; i < s->needs.count; i++) {
        const need *n = &s->needs.items[i];
        int reached = n->device == d->index ? d->lanes[n->lane].submitted
                      : manager_is_local(m, n->device)
                          ? manager_device(m, n->device)->lanes[n->lane].completed
                          : m->known[n->device].completed[n->lane];
        if (reached < n->count) {
            return false;
        }
    }
    return d->lanes[l].submitted - d->lanes[l].completed < MAX_IN_FLIGHT;
}

/* Sleeps until a lane has a segment that is ready. LANE_COUNT when the run is over or has failed.
 */
static lane await_ready_lane(device *d) {
    crew *c = &d->manager->crew;
    mutex_lock(&c->lock);
    lane chosen = LANE_COUNT;
    while (c->fatal.status == YK_OK) {
        const segment *earliest = NULL;
        bool pending = false;
        for (lane l = 0; l < LANE_COUNT; l++) {
            if (d->lanes[l].submitted < plan_of(d)->lanes[l].count) {
                const segment *next = &plan_of(d)->lanes[l].items[d->lanes[l].submitted];
                pending = true;
                if (is_ready(d, l, next) && (!earliest || next->first < earliest->first)) {
                    earliest = next;
                    chosen = l;
                }
            }
        }
        if (earliest || !pending) {
            break;
        }
        worker_sleep(d->worker);
    }
    mutex_unlock(&c->lock);
    return chosen;
}

/* Some drivers compile a kernel when it first runs. */
static void begin_segment(worker *w, const device *d, lane l, int index, const char *verb) {
    const device_plan *own = plan_of(d);
    const segment *s = &own->lanes[l].items[index];
    const char *first_kernel = NULL;
    for (int i = s->first + s->count - 1; i >= s->first; i--) {
        const launch *kernel = own->commands.items[i].launch;
        first_kernel = kernel ? kernel->name : first_kernel;
    }
    bool compiles = d->manager->current->fresh && d->info.type == YK_DEVICE_CPU;
    worker_begin(w, compiles ? d->compile_patience : d->patience,
                 phrase_format("%s part %d of %d of a step (%s%s)", verb, index + 1,
                               own->lanes[l].count, first_kernel ? "from the kernel " : "copies",
                               first_kernel ? first_kernel : ""));
}

static yk_status submit_next(device *d, lane l, yk_failure *failure) {
    hal_list **const *lists = d->manager->current->lists[d->index];
    int index = d->lanes[l].submitted;
    const segment *s = &plan_of(d)->lanes[l].items[index];
    lane other = l == LANE_COMPUTE ? LANE_TRANSFER : LANE_COMPUTE;
    const need *needed = segment_find_need(s, d->index, other);
    fill_inboxes(d, s);
    begin_segment(d->worker, d, l, index, "starting");
    TRY(flush_inboxes(d, s, failure));
    timeline_note_submission(d->manager, d->index, s);
    TRY(hal_list_submit(lists[l][index], needed ? lists[other][needed->count - 1] : NULL, failure));
    worker_end(d->worker);
    return YK_OK;
}

static yk_status submit_all(device *d, yk_failure *failure) {
    manager *m = d->manager;
    pack_inputs(d);
    TRY(flush_inputs(d, failure));
    for (lane l = await_ready_lane(d); l != LANE_COUNT; l = await_ready_lane(d)) {
        TRY(submit_next(d, l, failure));
        mutex_lock(&m->crew.lock);
        d->lanes[l].submitted++;
        condition_wake(&d->lanes[l].watcher->wake);
        mutex_unlock(&m->crew.lock);
    }
    return YK_OK;
}

static yk_status submit_job(worker *w, void *argument, yk_failure *failure) {
    device *d = argument;
    if (submit_all(d, failure) != YK_OK) {
        worker_fail(w, failure);
    }
    mutex_lock(&w->crew->lock);
    d->submitting = false;
    for (int l = 0; l < LANE_COUNT; l++) {
        if (d->lanes[l].watcher) {
            condition_wake(&d->lanes[l].watcher->wake);
        }
    }
    mutex_unlock(&w->crew->lock);
    return YK_OK;
}

yk_status device_await(hal_list *list, double *busy_seconds, yk_failure *failure) {
    yk_status status;
    do {
        status = hal_list_wait(list, 1.0, busy_seconds, failure);
    } while (status == YK_ERROR_TIMEOUT);
    return status;
}

static bool await_submission(worker *w, const lane_state *state, int index) {
    mutex_lock(&w->crew->lock);
    while (state->submitted <= index && state->device->submitting) {
        worker_sleep(w);
    }
    bool submitted = state->submitted > index;
    mutex_unlock(&w->crew->lock);
    return submitted;
}

static void announce_completion(lane_state *state, double busy_seconds) {
    manager *m = state->device->manager;
    mutex_lock(&m->crew.lock);
    state->completed++;
    state->device->usage.busy_seconds += busy_seconds;
    for (int i = 0; i < m->count; i++) {
        condition_wake(&m->devices[i].worker->wake);
    }
    condition_wake(&m->crew.progress);
    mutex_unlock(&m->crew.lock);
}

/* It waits for all that was submitted, after a failure too, so that memory can then be freed. */
static yk_status watch_job(worker *w, void *argument, yk_failure *failure) {
    lane_state *state = argument;
    device *d = state->device;
    const device_plan *own = plan_of(d);
    for (int i = 0; i < own->lanes[state->lane].count && await_submission(w, state, i); i++) {
        begin_segment(w, d, state->lane, i, "running");
        double busy_seconds = 0;
        double *timed = state->lane == LANE_COMPUTE ? &busy_seconds : NULL;
        hal_list *list = d->manager->current->lists[d->index][state->lane][i];
        const segment *s = &own->lanes[state->lane].items[i];
        yk_status status = device_await(list, timed, failure);
        timeline_note_end(d->manager, d->index, s);
        if (status == YK_OK && invalidate_outboxes(d, s, failure) == YK_OK) {
            announce_completion(state, busy_seconds);
        } else {
            worker_fail(w, failure);
        }
    }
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
        if (d->lanes[LANE_COMPUTE].completed < plan_of(d)->fetch_segments) {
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
        for (int l = 0; l < LANE_COUNT; l++) {
            d->lanes[l].submitted = d->lanes[l].completed = 0;
        }
    }
    for (device *d = m->devices; d < m->devices + m->count; d++) {
        crew_start(d->worker, submit_job, d);
        for (int l = 0; l < LANE_COUNT; l++) {
            if (plan_of(d)->lanes[l].count > 0) {
                crew_start(d->lanes[l].watcher, watch_job, &d->lanes[l]);
            }
        }
    }
}

yk_status manager_run(manager *m, replay *r, const run_data *data, yk_failure *failure) {
    TRY(timeline_make_room(m, r->plan, failure));
    TRY(replay_prepare(m, r, data->slots, failure));
    TRY(m->group ? exchange_begin(m, r, data, failure) : YK_OK);
    yk_status status = timeline_add_run(m, r, failure);
    if (status != YK_OK && m->group) {
        group_break(m->group, failure); /* the others are running, and no meeting reaches them */
    }
    TRY(status);
    m->data = *data;
    start_workers(m);
    crew_insist(&m->crew, inputs_are_packed, m);
    TRY(m->group ? exchange_carry(m, failure)
                 : crew_wait(&m->crew, fetches_have_arrived, m, failure));
    r->has_run = true;
    for (int i = 0; i < r->plan->fetches.count; i++) {
        const host_copy *c = &r->plan->fetches.items[i];
        box_unpack(data->fetches[c->which], memory_staged(m, c->storage), c->shape, &c->box,
                   c->element_size);
    }
    return YK_OK;
}
