/* Places the work that nothing urgent waits for: the tree reductions and the updates. Each action
 * goes to the first phase by which its inputs should have arrived, and so overlaps backward. */
#include "plan/schedule/scheduler.h"

#define LINK_SECONDS 200e-6

/* The phase by which a bucket that leaves after `phase` should have arrived. */
static int arrival_phase(const scheduler *s, int phase, uint64_t bytes) {
    double left = LINK_SECONDS + MAX((double)bytes, s->bucket_bytes) / LINK_BYTES_PER_SECOND;
    for (phase++; phase <= s->last_urgent_phase && left > 0; phase++) {
        left -= s->phases[phase].seconds;
    }
    return phase;
}

static int earliest_phase(const scheduler *s, const scheduled_action *a) {
    int phase = s->first_phase;
    for (int d = 0; d < a->after.count; d++) {
        const scheduled_action *before = &s->actions[a->after.items[d]];
        int ready = before->device == a->device ? before->due
                    : a->queue == QUEUE_TRANSFER
                        ? before->phase
                        : arrival_phase(s, before->phase, a->command.from.bytes);
        phase = MAX(phase, ready);
    }
    return phase;
}

/* A transfer queue costs further submissions, which pay if there is work to overlap. */
static void place_download(scheduler *s, scheduled_action *a) {
    bool has_queue = s->machine->devices[a->device].transfer_queue;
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
static void place_in_background(scheduler *s, scheduled_action *a) {
    int due = 0;
    for (int d = 0; d < a->after.count; d++) {
        const scheduled_action *before = &s->actions[a->after.items[d]];
        if (before->device != a->device && before->bulk &&
            s->machine->devices[a->device].transfer_queue) {
            a->queue = QUEUE_TRANSFER;
            due = before->due;
        }
    }
    a->phase = a->due = earliest_phase(s, a);
    if (a->queue == QUEUE_TRANSFER) {
        a->due = MAX(due, arrival_phase(s, a->phase, a->command.from.bytes));
    }
}

void place_background_actions(scheduler *s) {
    pacing_begin(s);
    for (scheduled_action *a = s->actions; a < s->actions + s->count; a++) {
        if (a->role == ROLE_EARLY) {
            a->queue = QUEUE_TRANSFER;
            a->phase = -1;
        } else if (!a->urgent && a->command.kind == COMMAND_DOWNLOAD && a->role != ROLE_FETCH) {
            place_download(s, a);
        } else if (!a->urgent) {
            place_in_background(s, a);
        }
    }
}
