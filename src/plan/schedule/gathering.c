/* Places the gathering of 16-bit weights from their owners, which is an all-gather beside the
 * forward pass. The owners round all their shards in the first phase. The weights then travel in
 * buckets, one in each phase, in the order of their first use. No other work has these phases, so
 * a transfer queue runs through them while the compute queue goes on with the later ones. */
#include "plan/schedule/scheduler.h"

/* The first bucket is small, so that the forward pass starts early. Each later one is as large as
 * all before it, up to this part of the whole. */
#define BUCKETS 8
#define FIRST_BUCKET_BYTES (256 * KIB)

static bool is_rounding(const scheduled_action *a) {
    return a->role == ROLE_GATHER && a->command.kind == COMMAND_KERNEL;
}

/* A kernel reads four bytes and writes two for each element. */
static uint64_t rounded_bytes(const scheduled_action *a) {
    return is_rounding(a) ? a->command.bytes / 3 : 0;
}

/* Without a transfer queue nothing overlaps, and further buckets would only cost submissions. */
static uint64_t largest_bucket(const scheduler *s) {
    bool overlaps = false;
    for (int d = 0; d < s->machine->device_count; d++) {
        overlaps |= s->machine->devices[d].transfer_queue;
    }
    uint64_t total = 0;
    for (int i = 0; i < s->count; i++) {
        total += rounded_bytes(&s->actions[i]);
    }
    return overlaps ? total / BUCKETS : 0;
}

/* A copy comes in a later part of a phase than what it depends on, or else in the next phase. */
static void place_copy(scheduler *s, scheduled_action *a, int bucket) {
    a->queue = s->machine->devices[a->device].transfer_queue ? QUEUE_TRANSFER : QUEUE_COMPUTE;
    a->phase = bucket;
    for (int d = 0; d < a->after.count; d++) {
        const scheduled_action *before = &s->actions[a->after.items[d]];
        a->phase = MAX(a->phase, before->phase);
        a->phase += action_subphase(a) < action_subphase(before) + (before->device != a->device);
    }
    a->due = a->phase;
}

void place_gathering(scheduler *s) {
    const uint64_t largest = largest_bucket(s);
    uint64_t earlier = 0; /* bytes of the buckets before this one */
    uint64_t filled = 0;
    int bucket = 0;
    int weight = NONE;
    for (scheduled_action *a = s->actions; a < s->actions + s->count; a++) {
        if (a->role != ROLE_GATHER) {
            continue;
        }
        if (a->command.cause.node != weight && largest > 0 &&
            filled >= MAX(MIN(earlier, largest), FIRST_BUCKET_BYTES)) {
            bucket++;
            earlier += filled;
            filled = 0;
        }
        weight = a->command.cause.node;
        filled += rounded_bytes(a);
        if (!is_rounding(a)) {
            place_copy(s, a, bucket);
        }
        s->first_phase = MAX(s->first_phase, a->phase + 1);
    }
    s->last_urgent_phase = s->first_phase;
}

static bool travels_aside(const scheduled_action *a) {
    return a->role == ROLE_GATHER && a->queue == QUEUE_TRANSFER;
}

/* A copy is due when urgent work first needs it, and otherwise after all urgent work. */
void find_gathering_deadlines(scheduler *s) {
    for (scheduled_action *a = s->actions; a < s->actions + s->count; a++) {
        a->due = travels_aside(a) ? s->last_urgent_phase + 1 : a->due;
        for (int d = 0; a->urgent && a->role != ROLE_GATHER && d < a->after.count; d++) {
            scheduled_action *before = &s->actions[a->after.items[d]];
            before->due = travels_aside(before) ? MIN(before->due, a->phase) : before->due;
        }
    }
}
