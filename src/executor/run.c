/* The caller's side of a run: queueing it, taking its fetches, and ending it. */
#include "executor/device.h"

#include <string.h>

void *run_staged(const run *r, int id) {
    if (!manager_is_local(r->manager, r->replay->plan->storages.items[id].device)) {
        return exchange_find(r, id);
    }
    hal_range range = memory_locate_staging(r, id);
    return (char *)hal_buffer_host(range.buffer) + range.offset;
}

static bool on_all_devices(const run *r, bool (*holds)(const run_counts *, int)) {
    const manager *m = r->manager;
    for (int d = m->first; d < m->first + m->count; d++) {
        if (!holds(&r->counts, d)) {
            return false;
        }
    }
    return true;
}

static bool has_fetches(const void *r) {
    return on_all_devices(r, progress_has_fetches);
}

static bool is_complete(const void *r) {
    return on_all_devices(r, progress_is_complete);
}

/* Messages move only while the caller carries them, so with other ranks it stays to the end. */
static yk_status await(run *r, bool (*done)(const void *), yk_failure *failure) {
    manager *m = r->manager;
    return m->group ? exchange_carry(r, failure)
                    : worker_pool_wait(&m->worker_pool, done, r, failure);
}

static void unpack_fetches(const run *r, int first, int end) {
    const plan *p = r->replay->plan;
    for (const host_copy *c = p->fetches.items; c < p->fetches.items + p->fetches.count; c++) {
        if (c->which >= first && c->which < end) {
            box_unpack(r->destinations.items[c->which], run_staged(r, c->storage), c->shape,
                       &c->box, c->element_size);
        }
    }
}

static void deliver(run *r) {
    r->replay->has_run = true;
    if (r->delivered) {
        return;
    }
    r->delivered = true;
    unpack_fetches(r, 0, r->data.leading_fetches);
    if (!r->data.refused || *r->data.refused == 0) {
        unpack_fetches(r, r->data.leading_fetches, r->destinations.count);
    }
}

/* Waits for the earlier run's end, after which the later one takes its place. After a failure the
 * runs keep their replays, which an abandoned worker may still read. */
static yk_status end_earlier_run(manager *m, yk_failure *failure) {
    run *r = m->in_flight[0];
    TRY(await(r, is_complete, failure));
    deliver(r);
    timeline_end_run(r);
    mutex_lock(&m->worker_pool.lock);
    m->in_flight[0] = m->in_flight[1];
    m->in_flight[1] = NULL;
    for (int i = 0; m->in_flight[0] && i < m->count; i++) {
        condition_wake(&m->devices[i].worker->wake);
    }
    mutex_unlock(&m->worker_pool.lock);
    r->replay = NULL;
    return YK_OK;
}

yk_status manager_wait(manager *m, yk_failure *failure) {
    TRY(group_health(m->group, failure));
    TRY(manager_health(m, failure));
    TRY(m->in_flight[0] ? end_earlier_run(m, failure) : YK_OK);
    return submission_stop(m, failure);
}

yk_status manager_collect(manager *m, yk_failure *failure) {
    TRY(manager_health(m, failure));
    run *r = m->in_flight[0];
    if (!r || r->delivered) {
        return YK_OK;
    }
    TRY(await(r, has_fetches, failure));
    deliver(r);
    return YK_OK;
}

void manager_drop_fetches(manager *m) {
    if (m->in_flight[0]) {
        m->in_flight[0]->delivered = true;
    }
}

/* Recording needs idle workers, and a plan's first messages may need more room. */
static yk_status prepare_lists(manager *m, run *r, replay *next, yk_failure *failure) {
    if (!replay_is_recorded(m, next, r->data.slots)) {
        TRY(replay_record(m, next, r->data.slots, failure));
    }
    const run *earlier = m->in_flight[0];
    r->bank = earlier && next->doubling.inputs ? 1 - earlier->bank : 0;
    r->fresh = next->fresh;
    return earlier && (r->bank == earlier->bank || !next->has_run) ? manager_wait(m, failure)
                                                                   : YK_OK;
}

static bool keep_destinations(run *r) {
    r->destinations.count = 0;
    bool added = true;
    for (int i = 0; added && i < r->data.fetch_count; i++) {
        added = LIST_TRY_ADD(r->destinations, r->data.fetches[i]);
    }
    r->delivered = false;
    return added;
}

/* The ranks agree last, since a rank that failed after that would leave the others running. */
static yk_status prepare_run(run *r, yk_failure *failure) {
    TRY(keep_destinations(r) ? YK_OK : FAIL_HOST_MEMORY(failure));
    TRY(timeline_begin_run(r, failure));
    return r->manager->group ? exchange_agree(r, failure) : YK_OK;
}

static void enqueue(manager *m, run *r) {
    const run *earlier = m->in_flight[0];
    bool shares = earlier && replay_bank_of(earlier->replay, earlier->bank, AREA_OUTBOX) ==
                                 replay_bank_of(r->replay, r->bank, AREA_OUTBOX);
    progress_begin(&r->counts, r->replay->plan, shares);
    memset(r->inputs, 0, sizeof r->inputs);
    r->room = NULL;
    r->replay->fresh = false;
    mutex_lock(&m->worker_pool.lock);
    m->in_flight[earlier != NULL] = r;
    for (int i = 0; i < m->count; i++) {
        device *d = &m->devices[i];
        d->usage.work += r->replay->work[d->index];
        d->usage.sent_bytes += r->replay->plan->devices[d->index].sent_bytes;
        if (m->count > 1) {
            condition_wake(&d->worker->wake); /* to pack side by side */
        }
    }
    mutex_unlock(&m->worker_pool.lock);
    submission_start(m);
    submission_pack_inputs(r);
}

yk_status manager_start(manager *m, replay *next, const run_data *data, yk_failure *failure) {
    TRY(manager_health(m, failure));
    TRY(timeline_make_room(m, next->plan, failure));
    run *r = &m->runs[m->in_flight[0] == &m->runs[0]];
    r->data = *data;
    TRY(prepare_lists(m, r, next, failure));
    r->replay = next;
    yk_status status = prepare_run(r, failure);
    if (status != YK_OK) {
        timeline_drop_run(r);
        r->replay = NULL;
        return status;
    }
    enqueue(m, r);
    TRY(m->in_flight[1] ? end_earlier_run(m, failure) : YK_OK);
    if (m->group) {
        exchange_start(r);
    }
    return manager_health(m, failure);
}
