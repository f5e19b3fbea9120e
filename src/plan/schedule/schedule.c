/* Orders each device's actions in phases.
 *
 * In a phase a device computes, then its transfer queue downloads, then that uploads. What one
 * device downloads, another can use from the next phase on. Every dependency points backwards in
 * that order, so no schedule can deadlock.
 *
 * phases.c places the urgent work. The rest, the tree reductions and the updates, is placed in the
 * first phase by which its inputs should have arrived, and so overlaps backward. */
#include "plan/schedule/scheduler.h"

#include <stdlib.h>

#define LINK_SECONDS 200e-6

/* The phase by which a bucket that leaves after `phase` should have arrived. */
static int arrival_phase(const scheduler *s, int phase, uint64_t bytes) {
    double left = LINK_SECONDS + MAX((double)bytes, s->bucket_bytes) / LINK_BYTES_PER_SECOND;
    for (phase++; phase <= s->last_urgent_phase && left > 0; phase++) {
        left -= s->phases[phase].seconds;
    }
    return phase;
}

static int earliest_phase(const scheduler *s, const action *a) {
    int phase = 0;
    for (int d = 0; d < a->after.count; d++) {
        const action *before = &s->actions[a->after.items[d]];
        int ready = before->device == a->device ? before->due
                    : a->queue == QUEUE_TRANSFER
                        ? before->phase
                        : arrival_phase(s, before->phase, a->command.from.bytes);
        phase = MAX(phase, ready);
    }
    return phase;
}

/* A transfer queue costs further submissions, which pay if there is work to overlap. */
static void place_download(scheduler *s, action *a) {
    bool has_queue = s->planner->machine->devices[a->device].transfer_queue;
    uint64_t bytes = a->command.from.bytes;
    a->phase = has_queue ? pacing_first_room(s, earliest_phase(s, a)) : earliest_phase(s, a);
    a->due = a->phase;
    a->bulk = bytes >= MIN_BULK_BYTES || a->phase < s->last_urgent_phase;
    if (a->bulk && has_queue) {
        a->queue = QUEUE_TRANSFER;
        int paced = pacing_reserve(s, (int)(a - s->actions), a->phase);
        a->due = MAX(paced, arrival_phase(s, a->phase, bytes));
    }
}

/* An upload follows its download onto the transfer queue. */
static void place_in_background(scheduler *s, action *a) {
    int due = 0;
    for (int d = 0; d < a->after.count; d++) {
        const action *before = &s->actions[a->after.items[d]];
        if (before->device != a->device && before->bulk &&
            s->planner->machine->devices[a->device].transfer_queue) {
            a->queue = QUEUE_TRANSFER;
            due = before->due;
        }
    }
    a->phase = a->due = earliest_phase(s, a);
    if (a->queue == QUEUE_TRANSFER) {
        a->due = MAX(due, arrival_phase(s, a->phase, a->command.from.bytes));
    }
}

int action_stage(const action *a) {
    return 3 * a->phase + (a->queue == QUEUE_COMPUTE             ? 0
                           : a->command.kind == COMMAND_DOWNLOAD ? 1
                                                                 : 2);
}

typedef struct sort_key {
    int stage;
    int rank; /* an ordered action's own index; else that of the last one that it waits for */
    int index;
} sort_key;

static int compare_keys(const void *first, const void *second) {
    const sort_key *a = first;
    const sort_key *b = second;
    if (a->stage != b->stage) {
        return a->stage - b->stage;
    }
    return a->rank != b->rank ? a->rank - b->rank : a->index - b->index;
}

static void sort_actions(scheduler *s) {
    planner *p = s->planner;
    sort_key *keys = ARENA_NEW(&p->scratch, sort_key, s->count);
    for (int i = 0; i < s->count; i++) {
        const action *a = &s->actions[i];
        keys[i] = (sort_key){action_stage(a), action_keeps_order(a) ? i : -1, i};
        for (int d = 0; d < a->after.count; d++) {
            const sort_key *before = &keys[a->after.items[d]];
            if (before->stage == keys[i].stage) {
                keys[i].rank = MAX(keys[i].rank, before->rank);
            }
        }
    }
    qsort(keys, (size_t)s->count, sizeof *keys, compare_keys);
    for (int i = 0; i < s->count; i++) {
        LIST_ADD(&p->scratch, p->order[s->actions[keys[i].index].device], keys[i].index);
    }
}

void schedule_actions(planner *p) {
    scheduler s = {p, p->actions.items, p->actions.count};
    place_urgent_actions(&s);
    pacing_begin(&s);
    for (action *a = s.actions; a < s.actions + s.count; a++) {
        if (a->role == ROLE_EARLY) {
            a->queue = QUEUE_TRANSFER;
            a->phase = -1;
        } else if (!a->urgent && a->command.kind == COMMAND_DOWNLOAD && a->role != ROLE_FETCH) {
            place_download(&s, a);
        } else if (!a->urgent) {
            place_in_background(&s, a);
        }
    }
    sort_actions(&s);
}
