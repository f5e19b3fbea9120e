/* Drops the actions that no result needs, and finds what each of the others must come after. */
#include "plan/planner.h"

int command_accesses(const plan *p, const command *c, access list[KERNEL_MAX_BINDINGS]) {
    if (c->kind != COMMAND_KERNEL) {
        list[0] = (access){c->from, false};
        list[1] = (access){c->to, true};
        return 2;
    }
    for (int i = 0; i < c->launch->binding_count; i++) {
        int id = c->launch->storages[i];
        list[i] = (access){{id, 0, p->storages.items[id].bytes}, c->launch->written[i]};
    }
    return c->launch->binding_count;
}

bool accesses_conflict(const access *a, const access *b) {
    return (a->written || b->written) && a->span.storage == b->span.storage &&
           a->span.offset < b->span.offset + b->span.bytes &&
           b->span.offset < a->span.offset + a->span.bytes;
}

static void drop_unneeded(planner *p) {
    plan *result = p->plan;
    bool *needed = ARENA_NEW(&p->scratch, bool, result->storages.count);
    for (int i = 0; i < p->results.count; i++) {
        needed[p->results.items[i]] = true;
    }
    int first = p->actions.count;
    for (int i = p->actions.count - 1; i >= 0; i--) {
        access list[KERNEL_MAX_BINDINGS];
        int count = command_accesses(result, &p->actions.items[i].command, list);
        bool live = false;
        for (int a = 0; a < count; a++) {
            live |= list[a].written && needed[list[a].span.storage];
        }
        for (int a = 0; live && a < count; a++) {
            needed[list[a].span.storage] = true;
        }
        if (live) {
            p->actions.items[--first] = p->actions.items[i];
        }
    }
    p->actions.items += first;
    p->actions.count -= first;

    int inputs = 0;
    for (int i = 0; i < result->inputs.count; i++) {
        if (needed[result->inputs.items[i].storage]) {
            result->inputs.items[inputs++] = result->inputs.items[i];
        }
    }
    result->inputs.count = inputs;
}

typedef struct visit {
    int action;
    access access;
} visit;

/* Reads and writes are kept apart, since a read need not look at the many other reads. */
typedef struct history {
    LIST(visit) visits[2];
} history;

static void link_access(planner *p, history *h, int index, const access *now) {
    action *a = &p->actions.items[index];
    for (int written = !now->written; written < 2; written++) {
        for (int i = 0; i < h->visits[written].count; i++) {
            const visit *earlier = &h->visits[written].items[i];
            if (accesses_conflict(&earlier->access, now)) {
                LIST_ADD(&p->scratch, a->after, earlier->action);
            }
        }
    }
    LIST_ADD(&p->scratch, h->visits[now->written], (visit){index, *now});
}

void link_actions(planner *p) {
    drop_unneeded(p);
    history *histories = ARENA_NEW(&p->scratch, history, p->plan->storages.count);
    for (int i = 0; i < p->actions.count; i++) {
        access list[KERNEL_MAX_BINDINGS];
        int count = command_accesses(p->plan, &p->actions.items[i].command, list);
        for (int a = 0; a < count; a++) {
            link_access(p, &histories[list[a].span.storage], i, &list[a]);
        }
    }
}
