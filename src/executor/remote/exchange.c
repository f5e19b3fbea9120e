/* Carries a run's messages between ranks, on the caller's thread, while the workers run it. A
 * message leaves as soon as its segment has ended, so gradients cross the network beside backward.
 * To the workers, another rank's segment has ended once its messages have arrived.
 *
 * Only the earlier run's messages travel, so both runs can use the same tags and the same room. A
 * rank also carries them while it waits in a status exchange, since another rank may need them to
 * get there. */
#include "base/numbers.h"
#include "executor/device.h"

#include <limits.h>
#include <string.h>

/* What all ranks must agree on before a run. */
typedef struct intent {
    uint64_t plan;
    uint64_t scalars;
    uint64_t inputs;
    uint64_t written;
    uint64_t reading;
} intent;

static const char *find_disagreement(const intent *a, const intent *b) {
    if (a->plan != b->plan) {
        return "recorded another step: its ops, shapes or placement differ";
    }
    if (a->written != b->written) {
        return "has other initial or loaded weights";
    }
    if (a->reading != b->reading) {
        return "reads a data set with another size, content, position, order or transform";
    }
    if (a->inputs != b->inputs) {
        return "has other input data; yk_input takes the same whole batch on every rank, and "
               "yk_input_rows asks for a rank's own rows";
    }
    return a->scalars != b->scalars ? "has other numbers in its step, such as the learning rate"
                                    : NULL;
}

static size_t message_bytes(const message_table *sorted) {
    return ((size_t)sorted->planned.count + 1) * sizeof(rank_message);
}

static void *find_room(const run *r) {
    const message_table *sorted = &r->replay->message_table;
    return group_room(r->manager->group, message_bytes(sorted) + sorted->bytes);
}

yk_status exchange_agree(const run *r, yk_failure *failure) {
    manager *m = r->manager;
    const message_table *sorted = &r->replay->message_table;
    const run_data *data = &r->data;
    TRY(find_room(r) ? YK_OK : FAIL_HOST_MEMORY(failure));
    intent own = {sorted->plan_hash, data->scalars_hash, data->inputs_hash, data->stored_hash,
                  group_reading(m->group)};
    TRY(group_exchange_status(
        m->group,
        &(status_exchange){"running a step", YK_OK, !r->replay->has_run, &own, sizeof own},
        failure));
    for (int rank = 1; rank < group_size(m->group); rank++) {
        const char *fault =
            find_disagreement(group_payload(m->group, 0), group_payload(m->group, rank));
        if (fault) {
            group_note_shared_failure(m->group);
            return FAIL(failure, YK_ERROR_ARGUMENT, "the ranks disagree: unlike rank 0, rank %d %s",
                        rank, fault);
        }
    }
    return YK_OK;
}

static char *content_at(const run *r, size_t offset) {
    return (char *)r->room + message_bytes(&r->replay->message_table) + offset;
}

void *exchange_find(const run *r, int outbox) {
    return content_at(r, r->replay->message_table.offsets[outbox]);
}

static rank_message message_of(const run *r, const planned_message *l) {
    int tag = GROUP_FIRST_FREE_TAG + l->device % YK_MAX_LOCAL_DEVICES * QUEUE_COUNT + (int)l->queue;
    return (rank_message){!manager_is_local(r->manager, l->device), l->peer, tag,
                          content_at(r, l->offset), l->bytes};
}

typedef struct survey {
    int completed[YK_MAX_LOCAL_DEVICES][QUEUE_COUNT];
    bool running; /* some device has work */
    bool finished;
} survey;

/* Tells the workers what has arrived, and looks at how far they are. */
static survey sync_with_workers(run *r, const rank_message *messages) {
    manager *m = r->manager;
    const message_table *sorted = &r->replay->message_table;
    survey seen = {.finished = true};
    bool news = false;
    mutex_lock(&m->worker_pool.lock);
    for (int i = 0, end = 0; i < sorted->planned.count; i = end) {
        const planned_message *l = &sorted->planned.items[i];
        int arrived = INT_MAX;
        for (; end < sorted->planned.count && messages[end].tag == messages[i].tag &&
               messages[end].peer == l->peer && messages[end].receiving == messages[i].receiving;
             end++) {
            arrived =
                messages[end].done ? arrived : MIN(arrived, sorted->planned.items[end].segment);
            seen.finished &= messages[end].done;
        }
        if (messages[i].receiving) {
            queue_progress *remote = &r->counts.queues[l->device][l->queue];
            news |= remote->completed != arrived;
            remote->completed = arrived;
        }
    }
    for (int i = 0; i < m->count; i++) {
        const queue_progress *queues = r->counts.queues[m->first + i];
        for (int l = 0; l < QUEUE_COUNT; l++) {
            seen.completed[i][l] = queues[l].completed;
            seen.running |= queues[l].submitted > queues[l].completed;
        }
        seen.finished &= progress_is_complete(&r->counts, m->first + i);
        if (news) {
            condition_wake(&m->devices[i].worker->wake);
        }
    }
    mutex_unlock(&m->worker_pool.lock);
    return seen;
}

/* A message that has not been started has no data. */
static yk_status send_ready(run *r, rank_message *messages, const survey *seen, bool *sending,
                            yk_failure *failure) {
    manager *m = r->manager;
    const message_table *sorted = &r->replay->message_table;
    for (int i = 0; i < sorted->planned.count; i++) {
        const planned_message *l = &sorted->planned.items[i];
        if (!messages[i].data && l->segment < seen->completed[l->device - m->first][l->queue]) {
            messages[i] = message_of(r, l);
            char *next = messages[i].data;
            for (int k = l->first; k < l->first + l->count; k++) {
                size_t bytes = r->replay->plan->storages.items[sorted->outboxes.items[k]].bytes;
                memcpy(next, run_staged(r, sorted->outboxes.items[k]), bytes);
                next += bytes;
            }
            TRY(group_start(m->group, &messages[i], failure));
        }
        *sending |= !messages[i].receiving && messages[i].data && !messages[i].done;
    }
    return YK_OK;
}

yk_status exchange_advance(run *r, bool *running, yk_failure *failure) {
    survey seen = sync_with_workers(r, r->room);
    *running = seen.running;
    return send_ready(r, r->room, &seen, &(bool){false}, failure);
}

/* MPI makes progress only when it is called. A device that ends a segment wakes the caller anyway,
 * so a rank that only computes can nap for long. */
static yk_status carry(run *r, rank_message *messages, int count, yk_failure *failure) {
    manager *m = r->manager;
    double limit = group_timeout(m->group, !r->replay->has_run || r->fresh);
    stall_clock clock = {messages, count, limit, "running a step"};
    for (;;) {
        survey seen = sync_with_workers(r, messages);
        if (seen.finished) {
            return YK_OK;
        }
        bool sending = false;
        bool progressed = false;
        TRY(send_ready(r, messages, &seen, &sending, failure));
        TRY(group_poll(m->group, &progressed, failure));
        if (manager_health(m, failure) != YK_OK) {
            group_break(m->group, failure);
            return failure->status;
        }
        TRY(stall_clock_tick(&clock, m->group, progressed || seen.running, failure));
        if (!progressed) {
            worker_pool_nap(&m->worker_pool,
                            seen.running && !sending ? GROUP_LONGEST_NAP : stall_clock_nap(&clock));
        }
    }
}

void exchange_start(run *r) {
    manager *m = r->manager;
    const message_table *sorted = &r->replay->message_table;
    rank_message *messages = r->room = find_room(r);
    yk_failure own;
    for (int i = 0; i < sorted->planned.count; i++) {
        messages[i] = message_of(r, &sorted->planned.items[i]);
        if (!messages[i].receiving) {
            messages[i].data = NULL;
        } else if (group_start(m->group, &messages[i], &own) != YK_OK) {
            worker_pool_fail(&m->worker_pool, &own);
        }
    }
}

yk_status exchange_carry(run *r, yk_failure *failure) {
    manager *m = r->manager;
    yk_failure own;
    if (carry(r, r->room, r->replay->message_table.planned.count, &own) != YK_OK) {
        worker_pool_fail(&m->worker_pool, &own);
    }
    return manager_health(m, failure);
}
