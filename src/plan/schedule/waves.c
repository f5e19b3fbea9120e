/* Orders a GPU's commands in waves. The commands of a wave do not depend on each other, so no
 * barrier comes between them, and the device runs them side by side.
 *
 * The work on the batch sets the pace, and keeps its order. Whatever else there is, such as the
 * merge of a weight's gradient, joins the first wave in which it can run. Small updates and sums
 * wait for the end of their phase instead, where many of them share a kernel (see bundles.c). */
#include "plan/schedule/scheduler.h"

#include <stdlib.h>

/* Memory is not reused within a wave, so one takes on no more once it moves this part of it. */
#define WAVE_PART 32

typedef struct pace {
    int wave; /* of the latest action that set the pace */
    uint64_t bytes;
    int job;
} pace;

/* Micro-batches and tiles of classes exist to save memory, so they never share a wave. */
static bool starts_slab(const scheduler *s, int earlier_job, int later_job) {
    const slab *earlier = &s->placed->jobs.items[MIN(earlier_job, s->placed->jobs.count - 1)].slab;
    const slab *now = &s->placed->jobs.items[MIN(later_job, s->placed->jobs.count - 1)].slab;
    return earlier->batch != now->batch || earlier->class_tile != now->class_tile;
}

static bool can_wait(const scheduled_action *a) {
    return a->small && a->role == ROLE_SUPPORT && a->command.cause.purpose == PURPOSE_COMPUTE;
}

/* Gives the last wave. `tail` is the first for work that can wait. */
static int number_waves(scheduler *s, const int *order, int count, int tail) {
    pace now = {0};
    int last = 0;
    int last_ordered = -1;
    for (int i = 0; i < count; i++) {
        scheduled_action *a = &s->actions[order[i]];
        bool sets_pace = action_keeps_order(a);
        if (sets_pace && starts_slab(s, now.job, a->job)) {
            now = (pace){last_ordered + 1, 0, a->job};
        }
        a->wave = can_wait(a) ? MAX(now.wave, tail) : now.wave;
        for (int d = 0; d < a->after.count; d++) {
            const scheduled_action *before = &s->actions[a->after.items[d]];
            if (before->device == a->device && action_subphase(before) == action_subphase(a)) {
                a->wave = MAX(a->wave, before->wave + 1);
                sets_pace &= before->job != a->job || !action_keeps_order(before);
            }
        }
        if (sets_pace) {
            bool full = now.bytes > s->machine->devices[a->device].memory_bytes / WAVE_PART;
            a->wave += a->wave == now.wave && full;
            now = (pace){a->wave, (a->wave == now.wave ? now.bytes : 0) + a->command.bytes, a->job};
        }
        last = MAX(last, a->wave);
        last_ordered = action_keeps_order(a) ? MAX(last_ordered, a->wave) : last_ordered;
    }
    return last;
}

typedef struct sort_key {
    int wave;
    int position;
    int action;
} sort_key;

static int compare_keys(const void *first, const void *second) {
    const sort_key *a = first;
    const sort_key *b = second;
    return a->wave != b->wave ? a->wave - b->wave : a->position - b->position;
}

/* Waves are counted from `first_wave`. Gives the one after the last. */
static int order_subphase(scheduler *s, int *order, int count, int first_wave) {
    int last = number_waves(s, order, count, 0);
    int tail = 0;
    for (int i = 0; i < count; i++) {
        const scheduled_action *a = &s->actions[order[i]];
        tail = a->role == ROLE_BATCH ? MAX(tail, a->wave) : tail;
    }
    last = tail > 0 ? number_waves(s, order, count, tail) : last;
    sort_key *keys = ARENA_NEW(s->scratch, sort_key, count);
    for (int i = 0; i < count; i++) {
        s->actions[order[i]].wave += first_wave;
        keys[i] = (sort_key){s->actions[order[i]].wave, i, order[i]};
    }
    qsort(keys, (size_t)count, sizeof *keys, compare_keys);
    for (int i = 0; i < count; i++) {
        order[i] = keys[i].action;
    }
    return first_wave + last + 1;
}

static int subphase_length(const scheduler *s, const int *order, int count) {
    int subphase = action_subphase(&s->actions[order[0]]);
    int length = 1;
    while (length < count && action_subphase(&s->actions[order[length]]) == subphase) {
        length++;
    }
    return length;
}

/* A CPU driver runs one kernel at a time, and so does a transfer queue with its copies. There each
 * command is a wave of its own. */
void order_waves(scheduler *s) {
    for (int device = 0; device < s->machine->device_count; device++) {
        const index_list *order = &s->order[device];
        bool is_gpu = s->machine->devices[device].target.style == KERNEL_SHARED;
        for (int at = 0, wave = 0, length; at < order->count; at += length) {
            int *rest = order->items + at;
            bool overlaps = is_gpu && s->actions[rest[0]].queue == QUEUE_COMPUTE;
            length = overlaps ? subphase_length(s, rest, order->count - at) : 1;
            if (overlaps) {
                wave = order_subphase(s, rest, length, wave);
            } else {
                s->actions[rest[0]].wave = wave++;
            }
        }
    }
}
