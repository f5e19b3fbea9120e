/* Drops the actions that no result needs, and finds what each of the others must come after. */
#include "plan/schedule/scheduler.h"

/* Going backwards, an action is needed if it writes a storage that is. */
static bool *find_needed(scheduler *s, const lowered_program *lowered, bool *needed) {
    bool *live = ARENA_NEW(s->scratch, bool, lowered->actions.count);
    for (int i = 0; i < lowered->wanted.count; i++) {
        needed[lowered->wanted.items[i]] = true;
    }
    for (int i = lowered->actions.count - 1; i >= 0; i--) {
        access list[KERNEL_MAX_BINDINGS];
        int count =
            command_accesses(lowered->storages.items, &lowered->actions.items[i].command, list);
        for (int a = 0; a < count; a++) {
            live[i] |= list[a].written && needed[list[a].span.storage];
        }
        for (int a = 0; live[i] && a < count; a++) {
            needed[list[a].span.storage] = true;
        }
    }
    return live;
}

static void take_needed(scheduler *s, const lowered_program *lowered) {
    bool *needed = ARENA_NEW(s->scratch, bool, lowered->storages.count);
    const bool *live = find_needed(s, lowered, needed);
    s->actions = ARENA_NEW(s->scratch, scheduled_action, lowered->actions.count);
    for (int i = 0; i < lowered->actions.count; i++) {
        const action *a = &lowered->actions.items[i];
        if (live[i]) {
            s->actions[s->count++] =
                (scheduled_action){a->command, a->device, a->role, a->job, a->seconds, a->small};
        }
    }
    for (int i = 0; i < lowered->inputs.count; i++) {
        if (needed[lowered->inputs.items[i].storage]) {
            LIST_ADD(&s->space->lasting, s->plan->inputs, lowered->inputs.items[i]);
        }
    }
}

typedef struct visit {
    int action;
    access access;
} visit;

/* Reads and writes are kept apart, since a read need not look at the many other reads. */
typedef struct history {
    LIST(visit) visits[2];
} history;

static void link_access(scheduler *s, history *h, int index, const access *now) {
    scheduled_action *a = &s->actions[index];
    for (int written = !now->written; written < 2; written++) {
        for (int i = 0; i < h->visits[written].count; i++) {
            const visit *earlier = &h->visits[written].items[i];
            if (accesses_conflict(&earlier->access, now)) {
                LIST_ADD(s->scratch, a->after, earlier->action);
            }
        }
    }
    LIST_ADD(s->scratch, h->visits[now->written], (visit){index, *now});
}

void link_actions(scheduler *s, const lowered_program *lowered) {
    take_needed(s, lowered);
    history *histories = ARENA_NEW(s->scratch, history, s->plan->storages.count);
    for (int i = 0; i < s->count; i++) {
        access list[KERNEL_MAX_BINDINGS];
        int count = command_accesses(s->plan->storages.items, &s->actions[i].command, list);
        for (int a = 0; a < count; a++) {
            link_access(s, &histories[list[a].span.storage], i, &list[a]);
        }
    }
}
