/* Orders each device's actions in phases.
 *
 * In a phase a device computes, then its transfer queue downloads, then that uploads. What one
 * device downloads, another can use from the next phase on. Every dependency points backwards in
 * that order, so no schedule can deadlock. */
#include "plan/schedule/schedule.h"

#include "plan/schedule/scheduler.h"

#include <stdlib.h>

typedef struct sort_key {
    int subphase;
    int rank; /* an ordered action's own index; else that of the last one that it waits for */
    int index;
} sort_key;

static int compare_keys(const void *first, const void *second) {
    const sort_key *a = first;
    const sort_key *b = second;
    if (a->subphase != b->subphase) {
        return a->subphase - b->subphase;
    }
    return a->rank != b->rank ? a->rank - b->rank : a->index - b->index;
}

static void sort_actions(scheduler *s) {
    sort_key *keys = ARENA_NEW(s->scratch, sort_key, s->count);
    for (int i = 0; i < s->count; i++) {
        const scheduled_action *a = &s->actions[i];
        keys[i] = (sort_key){action_subphase(a), action_keeps_order(a) ? i : -1, i};
        for (int d = 0; d < a->after.count; d++) {
            const sort_key *before = &keys[a->after.items[d]];
            if (before->subphase == keys[i].subphase) {
                keys[i].rank = MAX(keys[i].rank, before->rank);
            }
        }
    }
    qsort(keys, (size_t)s->count, sizeof *keys, compare_keys);
    for (int i = 0; i < s->count; i++) {
        LIST_ADD(s->scratch, s->order[s->actions[keys[i].index].device], keys[i].index);
    }
}

int action_subphase(const scheduled_action *a) {
    return 3 * a->phase + (a->queue == QUEUE_COMPUTE             ? 0
                           : a->command.kind == COMMAND_DOWNLOAD ? 1
                                                                 : 2);
}

/* The storages are copied, since they get their addresses here. */
static void begin_plan(plan *p, const lowered_program *lowered, arena *lasting) {
    *p = (plan){
        .device_count = lowered->placed->rewritten->machine->device_count,
        .slot_count = lowered->slot_count,
        .storages = {ARENA_NEW(lasting, storage, lowered->storages.count), lowered->storages.count},
        .fetches = {lowered->fetches.items, lowered->fetches.count},
        .retained = {lowered->retained.items, lowered->retained.count},
        .values = lowered->values,
        .whole_batch_node = lowered->placed->whole_batch_node,
    };
    for (int i = 0; i < lowered->storages.count; i++) {
        p->storages.items[i] = lowered->storages.items[i];
    }
    for (int d = 0; d < p->device_count; d++) {
        p->devices[d].samples = lowered->samples[d];
    }
}

void schedule_program(workspace *space, const lowered_program *lowered, plan *result) {
    begin_plan(result, lowered, &space->lasting);
    scheduler s = {lowered->placed, lowered->placed->rewritten->machine, space, &space->scratch,
                   result};
    link_actions(&s, lowered);
    place_gathering(&s);
    place_urgent_actions(&s);
    find_gathering_deadlines(&s);
    place_background_actions(&s);
    sort_actions(&s);
    order_waves(&s);
    bundle_small_kernels(&s);
    allocate_storages(&s);
    build_segments(&s);
}
