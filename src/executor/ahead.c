/* Sends a step's early inputs while the step before it runs; see plan/lower/inputs.c.
 *
 * The caller packs a piece, and the worker submits it between its own segments. Only a run of the
 * very lists that are in flight does so, and it counts on nothing: the workers pack and send at its
 * start whatever has not gone ahead. */
#include "executor/device.h"

/* The caller's place among a device's early inputs. */
typedef struct cursor {
    device *device;
    int next; /* of the plan's inputs */
    bool stopped;
} cursor;

static bool has_taken_inputs(const device *d) {
    const device_plan *own = &d->manager->current->plan->devices[d->index];
    return d->queues[QUEUE_COMPUTE].completed >= own->arrival_segments &&
           d->queues[QUEUE_TRANSFER].completed >= own->early_segments;
}

static bool can_decide(const void *argument) {
    const device *d = argument;
    return !d->submitting || has_taken_inputs(d);
}

/* Once the run is over the workers pack, which they do side by side. */
static bool await_room(device *d) {
    worker_pool *c = &d->manager->worker_pool;
    bool healthy = worker_pool_wait(c, can_decide, d, NULL) == YK_OK;
    mutex_lock(&c->lock);
    bool running = d->submitting;
    mutex_unlock(&c->lock);
    return healthy && running;
}

static const host_copy *next_piece(const plan *p, cursor *at) {
    while (at->next < p->inputs.count) {
        const host_copy *c = &p->inputs.items[at->next++];
        if (c->early && p->storages.items[c->storage].device == at->device->index) {
            return c;
        }
    }
    return NULL;
}

static bool offer_piece(cursor *at, const run_data *data) {
    device *d = at->device;
    manager *m = d->manager;
    const host_copy *c = at->stopped ? NULL : next_piece(m->current->plan, at);
    at->stopped = !c || !await_room(d);
    if (at->stopped) {
        return false;
    }
    run_pack_input(m, data, c);
    mutex_lock(&m->worker_pool.lock);
    d->ahead.packed++;
    condition_wake(&d->worker->wake);
    mutex_unlock(&m->worker_pool.lock);
    return true;
}

void ahead_send(manager *m, const replay *r, const run_data *data) {
    if (r != m->current || !replay_is_recorded(m, r, data->slots) || m->timeline.recording) {
        return;
    }
    cursor cursors[YK_MAX_LOCAL_DEVICES] = {{0}};
    for (bool any = true; any;) {
        any = false;
        for (int i = 0; i < m->count; i++) {
            cursors[i].device = &m->devices[i];
            any |= offer_piece(&cursors[i], data);
        }
    }
}

void ahead_forget(manager *m) {
    mutex_lock(&m->worker_pool.lock);
    for (int i = 0; i < m->count; i++) {
        m->devices[i].ahead = (ahead_state){0};
    }
    mutex_unlock(&m->worker_pool.lock);
}
