/* Orders each device's actions in phases.
 *
 * In a phase a device computes, then its transfer queue downloads, then that uploads. What one
 * device downloads, another can use from the next phase on. Every dependency points backwards in
 * that order, so no schedule can deadlock.
 *
 * Urgent work is the batch's and the fetches'; it opens a phase when it needs another device's
 * result, or has filled a bucket with gradients, or has run long enough for one to arrive, since
 * each level of a tree takes a phase. The rest, the tree reductions and the updates, is placed in
 * the first phase by which its inputs should have arrived, and so overlaps backward. */
#include "base/numbers.h"
#include "plan/planner.h"

#include <stdlib.h>

#define BUCKETS 16
#define MAX_TIMED_PHASES 64
#define MIN_PHASE_SECONDS 2e-3
#define MIN_BUCKET_BYTES (256.0 * KIB)
#define MAX_BUCKET_BYTES (32.0 * MIB)
#define MIN_BULK_BYTES (64 * KIB)
#define LINK_BYTES_PER_SECOND 4e9 /* down, across the host and up, with a margin */
#define LINK_SECONDS 200e-6

typedef struct scheduler {
    planner *planner;
    action *actions;
    int count;
    double *released; /* bytes that an urgent action leaves to be sent, on average for a device */
    double bucket_bytes;
    double longest_phase; /* seconds of all devices together, while gradients are under way */
    int last_urgent_phase;
    double *phase_seconds; /* of urgent work, on the slowest device */
} scheduler;

static void mark_urgent(scheduler *s) {
    for (int i = s->count - 1; i >= 0; i--) {
        action *a = &s->actions[i];
        a->urgent |= a->role == ROLE_BATCH || a->role == ROLE_FETCH;
        for (int d = 0; a->urgent && d < a->after.count; d++) {
            s->actions[a->after.items[d]].urgent = true;
        }
    }
}

static bool keeps_order(const action *a) {
    return a->urgent && (a->role == ROLE_TASK || a->role == ROLE_BATCH);
}

static void size_buckets(scheduler *s) {
    int *origin = ARENA_NEW(&s->planner->scratch, int, s->count); /* its last ordered ancestor */
    double total = 0;
    double seconds = 0;
    for (int i = 0; i < s->count; i++) {
        const action *a = &s->actions[i];
        seconds += a->seconds;
        origin[i] = keeps_order(a) ? i : 0;
        for (int d = 0; d < a->after.count; d++) {
            origin[i] = MAX(origin[i], origin[a->after.items[d]]);
        }
        if (!a->urgent && a->command.kind == COMMAND_DOWNLOAD) {
            double bytes = (double)a->command.from.bytes / s->planner->machine->device_count;
            s->released[origin[i]] += bytes;
            total += bytes;
        }
    }
    s->bucket_bytes = MIN(MAX(total / BUCKETS, MIN_BUCKET_BYTES), MAX_BUCKET_BYTES);
    double shortest = MAX(s->bucket_bytes / LINK_BYTES_PER_SECOND, MIN_PHASE_SECONDS);
    s->longest_phase =
        MAX(shortest * s->planner->machine->device_count, seconds / MAX_TIMED_PHASES);
}

/* The phase by which a bucket that leaves after `phase` should have arrived. */
static int arrival_phase(const scheduler *s, int phase, uint64_t bytes) {
    double left = LINK_SECONDS + MAX((double)bytes, s->bucket_bytes) / LINK_BYTES_PER_SECOND;
    for (phase++; phase <= s->last_urgent_phase && left > 0; phase++) {
        left -= s->phase_seconds[phase];
    }
    return phase;
}

static int earliest_phase(const scheduler *s, const action *a) {
    int phase = 0;
    for (int d = 0; d < a->after.count; d++) {
        const action *before = &s->actions[a->after.items[d]];
        int ready = before->device == a->device ? before->due
                    : a->lane == LANE_TRANSFER  ? before->phase
                    : a->urgent                 ? before->phase + 1
                                : arrival_phase(s, before->phase, a->command.from.bytes);
        phase = MAX(phase, ready);
    }
    return phase;
}

static void place_urgent(scheduler *s) {
    int current = 0;
    int current_task = -1;
    double pending = 0;
    double seconds = 0; /* of this phase */
    bool sending = false;
    for (int i = 0; i < s->count; i++) {
        action *a = &s->actions[i];
        if (!a->urgent) {
            continue;
        }
        a->phase = earliest_phase(s, a);
        if (keeps_order(a)) {
            bool full = a->task != current_task &&
                        (pending >= s->bucket_bytes || (sending && seconds >= s->longest_phase));
            a->phase = MAX(a->phase, current + full);
            pending = (a->phase > current ? 0 : pending) + s->released[i];
            seconds = (a->phase > current ? 0 : seconds) + a->seconds;
            sending |= s->released[i] > 0;
            current = a->phase;
            current_task = a->task;
        }
        a->due = a->phase;
        s->last_urgent_phase = MAX(s->last_urgent_phase, a->phase);
    }
}

static void time_phases(scheduler *s) {
    arena *scratch = &s->planner->scratch;
    int devices = s->planner->machine->device_count;
    s->phase_seconds = ARENA_NEW(scratch, double, s->last_urgent_phase + 1);
    double *each = ARENA_NEW(scratch, double, (s->last_urgent_phase + 1) * devices);
    for (int i = 0; i < s->count; i++) {
        const action *a = &s->actions[i];
        if (a->urgent) {
            double *seconds = &each[a->phase * devices + a->device];
            *seconds += a->seconds;
            s->phase_seconds[a->phase] = MAX(s->phase_seconds[a->phase], *seconds);
        }
    }
}

/* A transfer queue costs further submissions, which pay if there is work to overlap. */
static void place_in_background(scheduler *s, action *a) {
    uint64_t bytes = a->command.from.bytes;
    if (a->command.kind == COMMAND_DOWNLOAD) {
        a->bulk = bytes >= MIN_BULK_BYTES || earliest_phase(s, a) < s->last_urgent_phase;
    }
    for (int d = 0; d < a->after.count; d++) {
        const action *before = &s->actions[a->after.items[d]];
        a->bulk |= before->device != a->device && before->bulk;
    }
    bool queued = a->bulk && s->planner->machine->devices[a->device].transfer_queue;
    a->lane = queued ? LANE_TRANSFER : LANE_COMPUTE;
    a->phase = earliest_phase(s, a);
    a->due = queued ? arrival_phase(s, a->phase, bytes) : a->phase;
}

int action_stage(const action *a) {
    return 3 * a->phase + (a->lane == LANE_COMPUTE               ? 0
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
        keys[i] = (sort_key){action_stage(a), keeps_order(a) ? i : -1, i};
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
    s.released = ARENA_NEW(&p->scratch, double, s.count);
    mark_urgent(&s);
    size_buckets(&s);
    place_urgent(&s);
    time_phases(&s);
    for (int i = 0; i < s.count; i++) {
        if (!s.actions[i].urgent) {
            place_in_background(&s, &s.actions[i]);
        }
    }
    sort_actions(&s);
}
