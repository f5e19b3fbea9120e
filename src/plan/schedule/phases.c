/* The phases of urgent work, which is the batch's and the fetches'. It opens one when it needs
 * another device's result, or has filled a bucket with gradients, or has run long enough for one to
 * arrive, since each level of a tree takes a phase. */
#include "plan/schedule/scheduler.h"

#include <math.h>

#define BUCKETS 16
#define MAX_TIMED_PHASES 64
#define MIN_PHASE_SECONDS 2e-3
#define MIN_BUCKET_BYTES (256.0 * KIB)
#define MAX_BUCKET_BYTES (32.0 * MIB)
#define MIN_FILLER_SECONDS 100e-6 /* on each device, to be worth a submission */

/* What is known of an action beforehand. Seconds are of all devices together. */
typedef struct prospect {
    double released;         /* bytes that it leaves to be sent, on average for a device */
    double seconds_to_merge; /* of ordered work, until the next urgent merge over devices */
    bool awaited;            /* by urgent work beyond its own job */
} prospect;

typedef struct placer {
    scheduler *scheduler;
    prospect *prospects;
    double longest_phase; /* while gradients are under way */

    int phase; /* of the latest ordered scheduled_action */
    int job;
    int gathered;   /* the latest phase of gathering that urgent work has waited for */
    double pending; /* bytes that the phase has released */
    double seconds;
    bool sending;

    /* The latest job that nothing urgent waits for, such as a weight's gradient. */
    int spare_first; /* of its actions */
    int spare_end;
    double spare_seconds;
    int merge_phase; /* the first after the latest one that such a job has filled */
} placer;

bool action_keeps_order(const scheduled_action *a) {
    return a->urgent && (a->role == ROLE_ORDERED || a->role == ROLE_BATCH);
}

static bool receives_part(const scheduled_action *a) {
    return a->command.inbox >= 0 && a->command.cause.purpose == PURPOSE_MERGE;
}

static void spread_urgency(scheduler *s) {
    for (int i = s->count - 1; i >= 0; i--) {
        scheduled_action *a = &s->actions[i];
        a->urgent |= a->role == ROLE_BATCH || a->role == ROLE_GATHER;
        for (int d = 0; a->urgent && d < a->after.count; d++) {
            s->actions[a->after.items[d]].urgent = true;
        }
    }
}

/* A fetch that follows the gradients' trees, as the verdict of loss scaling does, would pull them
 * all into the compute queue. */
static void mark_urgent(scheduler *s) {
    spread_urgency(s);
    bool *late = ARENA_NEW(s->scratch, bool, s->count);
    for (int i = 0; i < s->count; i++) {
        scheduled_action *a = &s->actions[i];
        late[i] = !a->urgent && receives_part(a) && a->command.from.bytes >= MIN_BULK_BYTES;
        for (int d = 0; d < a->after.count; d++) {
            late[i] |= late[a->after.items[d]];
        }
        a->urgent |= a->role == ROLE_FETCH && !late[i];
    }
    spread_urgency(s);
}

static void size_buckets(placer *w) {
    scheduler *s = w->scheduler;
    int devices = s->machine->device_count;
    int *ancestor = ARENA_NEW(s->scratch, int, s->count); /* its last ordered one */
    double total = 0;
    double seconds = 0;
    for (int i = 0; i < s->count; i++) {
        const scheduled_action *a = &s->actions[i];
        seconds += a->seconds;
        ancestor[i] = action_keeps_order(a) ? i : 0;
        for (int d = 0; d < a->after.count; d++) {
            ancestor[i] = MAX(ancestor[i], ancestor[a->after.items[d]]);
        }
        if (!a->urgent && a->command.kind == COMMAND_DOWNLOAD) {
            double bytes = (double)a->command.from.bytes / devices;
            w->prospects[ancestor[i]].released += bytes;
            total += bytes;
        }
    }
    s->bucket_bytes = MIN(MAX(total / BUCKETS, MIN_BUCKET_BYTES), MAX_BUCKET_BYTES);
    double shortest = MAX(s->bucket_bytes / LINK_BYTES_PER_SECOND, MIN_PHASE_SECONDS);
    w->longest_phase = MAX(shortest * devices, seconds / MAX_TIMED_PHASES);
}

static void look_ahead(placer *w) {
    const scheduler *s = w->scheduler;
    double seconds = INFINITY;
    for (int i = s->count - 1; i >= 0; i--) {
        const scheduled_action *a = &s->actions[i];
        if (!a->urgent) {
            continue;
        }
        seconds = receives_part(a) ? 0 : seconds + a->seconds;
        w->prospects[i].seconds_to_merge = seconds;
        w->prospects[i].awaited |= a->role != ROLE_BATCH;
        for (int d = 0; d < a->after.count; d++) {
            int before = a->after.items[d];
            w->prospects[before].awaited |=
                w->prospects[i].awaited || s->actions[before].job != a->job;
        }
    }
}

static int earliest_phase(const scheduler *s, const scheduled_action *a) {
    int phase = s->first_phase;
    for (int d = 0; d < a->after.count; d++) {
        const scheduled_action *before = &s->actions[a->after.items[d]];
        phase = MAX(phase, before->phase + (before->device != a->device));
    }
    return phase;
}

/* Devices would be idle while the parts of a merge cross the host, and until the slowest has sent
 * its own. So spare work moves to a phase between the downloads and the uploads. */
static void fill_wait(placer *w) {
    scheduler *s = w->scheduler;
    if (w->spare_seconds < MIN_FILLER_SECONDS * s->machine->device_count) {
        return;
    }
    for (int i = w->spare_first; i < w->spare_end; i++) {
        scheduled_action *a = &s->actions[i];
        if (a->urgent && !w->prospects[i].awaited) {
            a->phase = a->due = w->phase + 1;
        }
    }
    w->merge_phase = ++w->phase + 1;
    w->spare_seconds = 0;
}

static void note_spare(placer *w, int index) {
    const scheduled_action *actions = w->scheduler->actions;
    if (w->spare_seconds == 0 || actions[w->spare_first].job != actions[index].job) {
        w->spare_first = index;
        w->spare_seconds = 0;
    }
    w->spare_end = index + 1;
    w->spare_seconds += actions[index].seconds;
}

/* A merge that is near ends the phase anyway. */
static bool phase_is_full(const placer *w, int next) {
    bool full =
        w->pending >= w->scheduler->bucket_bytes || (w->sending && w->seconds >= w->longest_phase);
    return full && w->scheduler->actions[next].job != w->job &&
           w->prospects[next].seconds_to_merge >= w->longest_phase;
}

static void place_in_order(placer *w, int index) {
    scheduled_action *a = &w->scheduler->actions[index];
    a->phase = MAX(a->phase, w->phase + phase_is_full(w, index));
    if (a->phase > w->phase) {
        w->pending = w->seconds = w->spare_seconds = 0;
    }
    w->pending += w->prospects[index].released;
    w->seconds += a->seconds;
    w->sending |= w->pending >= w->scheduler->bucket_bytes;
    w->phase = a->phase;
    w->job = a->job;
    if (!w->prospects[index].awaited) {
        note_spare(w, index);
    }
}

/* A submission waits at its start for all that it needs. So the first reader of a further bucket of
 * weights opens a phase, and the work before it runs while that bucket travels. */
static void await_weights(placer *w, scheduled_action *a) {
    for (int d = 0; d < a->after.count; d++) {
        const scheduled_action *before = &w->scheduler->actions[a->after.items[d]];
        if (before->role == ROLE_GATHER) {
            bool opens = before->queue == QUEUE_TRANSFER && before->phase > w->gathered;
            a->phase = MAX(a->phase, w->phase + (opens && w->seconds > 0));
            w->gathered = opens ? before->phase : w->gathered;
        }
    }
}

static void place_action(placer *w, int index) {
    scheduler *s = w->scheduler;
    scheduled_action *a = &s->actions[index];
    a->phase = earliest_phase(s, a);
    await_weights(w, a);
    /* By the time of the other devices' uploads, the first device's work has left the filled phase.
     */
    if (receives_part(a) && (a->phase >= w->phase || a->phase + 1 == w->merge_phase)) {
        if (a->phase > w->phase) {
            fill_wait(w);
        }
        a->phase = MAX(a->phase, w->merge_phase);
    } else if (action_keeps_order(a)) {
        place_in_order(w, index);
    }
    a->due = a->phase;
    s->last_urgent_phase = MAX(s->last_urgent_phase, a->phase);
}

static void measure_phases(const placer *w) {
    scheduler *s = w->scheduler;
    arena *scratch = s->scratch;
    int devices = s->machine->device_count;
    s->phases = ARENA_NEW(scratch, phase_facts, s->last_urgent_phase + 1);
    double *each = ARENA_NEW(scratch, double, (s->last_urgent_phase + 1) * devices);
    for (int i = 0; i < s->count; i++) {
        const scheduled_action *a = &s->actions[i];
        if (a->urgent) {
            phase_facts *known = &s->phases[a->phase];
            double *seconds = &each[a->phase * devices + a->device];
            *seconds += a->seconds;
            known->seconds = MAX(known->seconds, *seconds);
            known->released += w->prospects[i].released;
        }
    }
}

/* Merges may open many more phases than there are buckets. */
static void choose_sending_phases(const placer *w) {
    const scheduler *s = w->scheduler;
    double pending = 0;
    double seconds = 0;
    bool sending = false;
    for (phase_facts *next = s->phases; next <= s->phases + s->last_urgent_phase; next++) {
        pending += next->released;
        seconds += next->seconds * s->machine->device_count;
        next->sends = pending >= s->bucket_bytes || (sending && seconds >= w->longest_phase);
        if (next->sends) {
            sending = true;
            pending = seconds = 0;
        }
    }
}

void place_urgent_actions(scheduler *s) {
    placer w = {s, ARENA_NEW(s->scratch, prospect, s->count), .phase = s->first_phase, .job = -1,
                .gathered = -1};
    mark_urgent(s);
    size_buckets(&w);
    look_ahead(&w);
    for (int i = 0; i < s->count; i++) {
        if (s->actions[i].urgent && s->actions[i].role != ROLE_GATHER) {
            place_action(&w, i);
        }
    }
    measure_phases(&w);
    choose_sending_phases(&w);
}
