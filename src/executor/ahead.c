/* Sends a step's early inputs while the step before it runs; see plan/lower/inputs.c.
 *
 * The caller packs a piece, and the worker submits it between its own segments. Only a run of the
 * very lists that are in flight does so, and it counts on nothing: the workers pack and send at its
 * start whatever has not gone ahead. */
#include "executor/device.h"

/* The caller's place among a device's early inputs. */
typedef struct cursor {
    device_run *part;
    int next; /* of the plan's inputs */
    bool stopped;
} cursor;

static bool has_taken_inputs(const device_run *part) {
    const device_plan *own = run_plan_of(part);
    return part->queues[QUEUE_COMPUTE].completed >= own->arrival_segments &&
           part->queues[QUEUE_TRANSFER].completed >= own->early_segments;
}

static bool can_decide(const void *argument) {
    const device_run *part = argument;
    return !part->submitting || has_taken_inputs(part);
}

/* Once the run is over the workers pack, which they do side by side. */
static bool await_room(device_run *part) {
    worker_pool *c = &part->run->manager->worker_pool;
    bool healthy = worker_pool_wait(c, can_decide, part, NULL) == YK_OK;
    mutex_lock(&c->lock);
    bool running = part->submitting;
    mutex_unlock(&c->lock);
    return healthy && running;
}

static const host_copy *next_piece(const plan *p, cursor *at) {
    while (at->next < p->inputs.count) {
        const host_copy *c = &p->inputs.items[at->next++];
        if (c->early && p->storages.items[c->storage].device == at->part->device->index) {
            return c;
        }
    }
    return NULL;
}

static bool offer_piece(cursor *at, const run_data *data) {
    device_run *part = at->part;
    manager *m = part->run->manager;
    const host_copy *c = at->stopped ? NULL : next_piece(part->run->replay->plan, at);
    at->stopped = !c || !await_room(part);
    if (at->stopped) {
        return false;
    }
    run_pack_input(part->run, data, c);
    mutex_lock(&m->worker_pool.lock);
    part->ahead.packed++;
    condition_wake(&part->device->worker->wake);
    mutex_unlock(&m->worker_pool.lock);
    return true;
}

void ahead_send(run *r, const replay *next, const run_data *data) {
    const manager *m = r->manager;
    if (next != r->replay || !replay_is_recorded(m, next, data->slots) || m->timeline.recording) {
        return;
    }
    cursor cursors[YK_MAX_LOCAL_DEVICES] = {{0}};
    for (bool any = true; any;) {
        any = false;
        for (int i = 0; i < m->count; i++) {
            cursors[i].part = &r->parts[i];
            any |= offer_piece(&cursors[i], data);
        }
    }
}

void ahead_forget(run *r) {
    manager *m = r->manager;
    mutex_lock(&m->worker_pool.lock);
    for (int i = 0; i < m->count; i++) {
        r->parts[i].ahead = (ahead_state){0};
    }
    mutex_unlock(&m->worker_pool.lock);
}
