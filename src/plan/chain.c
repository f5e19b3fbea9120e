#include "plan/chain.h"

#include "base/numbers.h"
#include "plan/emit.h"
#include "plan/traffic.h"

#include <string.h>

/* A chain runs in the place of its last stage, which keeps the first one's operands alive. */
#define MAX_TASKS_APART 8

typedef struct chain {
    row_stage stages[ROWS_MAX_STAGES];
    int count;
    int action; /* that runs them all */
    bool closed;
} chain;

static const void *keep(planner *p, const void *given, size_t size) {
    return given ? memcpy(ARENA_NEW(&p->scratch, char, size), given, size) : NULL;
}

static void adopt(planner *p, chain *c, const row_stage *stage) {
    c->stages[c->count++] = (row_stage){keep(p, stage->problem, sizeof *stage->problem),
                                        keep(p, stage->source, sizeof *stage->source),
                                        keep(p, stage->work, sizeof *stage->work)};
    c->action = p->actions.count - 1;
    c->closed = c->count == ROWS_MAX_STAGES;
    p->writers.items[stage->work->outputs[0].storage].chain = c;
}

void chain_begin(planner *p, int device, const row_stage *stage) {
    if (rows_can_begin(&p->machine->devices[device].target, stage->problem)) {
        adopt(p, ARENA_NEW(&p->scratch, chain, 1), stage);
    }
}

void chain_note_action(planner *p, const command *c) {
    access list[KERNEL_MAX_BINDINGS];
    int count = command_accesses(p->plan, c, list);
    for (int i = 0; i < count; i++) {
        writer *known = &p->writers.items[list[i].span.storage];
        known->action = list[i].written ? p->actions.count : known->action;
        if (known->chain) {
            known->chain->closed = true;
        }
    }
}

static chain *find_open(const planner *p, const fused *reader) {
    for (int i = 0; reader && i < reader->expression.operand_count; i++) {
        int id = reader->operands[i].storage;
        chain *c = id < 0 ? NULL : p->writers.items[id].chain;
        if (c && !c->closed &&
            p->current_task - p->actions.items[c->action].task <= MAX_TASKS_APART) {
            return c;
        }
    }
    return NULL;
}

/* Updates work in place, on what the chain may have read: one since, or the stage itself. */
static bool operands_stay(const planner *p, const chain *c, const row_stage *stage) {
    const launch *l = p->actions.items[c->action].command.launch;
    bool stay = true;
    for (int i = 0; i < l->binding_count; i++) {
        stay &= p->writers.items[l->storages[i]].action <= c->action &&
                l->storages[i] != stage->work->outputs[0].storage;
    }
    return stay;
}

static uint64_t count_bytes(const row_stage *stages, int count) {
    traffic moved = {0};
    for (const row_stage *s = stages; s < stages + count; s++) {
        if (s->source) {
            traffic_add_work(&moved, s->source, false);
        }
        traffic_add_work(&moved, s->work, true);
    }
    return moved.bytes;
}

bool chain_extend(planner *p, int device, const row_stage *stage, double work) {
    chain *c = find_open(p, stage->source);
    c = c ? c : find_open(p, stage->work);
    if (!c || !operands_stay(p, c, stage)) {
        return false;
    }
    launch l;
    c->stages[c->count] = *stage;
    if (!rows_launch(&p->machine->devices[device].target, c->stages, c->count + 1, &l)) {
        return false;
    }
    action earlier = p->actions.items[c->action];
    earlier.command.launch->binding_count = 0; /* it writes nothing now, and is dropped */
    emit_kernel(p, device, true, &l, MAX(work, earlier.command.work),
                count_bytes(c->stages, c->count + 1));
    action *joined = &p->actions.items[p->actions.count - 1];
    joined->command.cause.anchor = earlier.command.cause.anchor;
    joined->role = MAX(joined->role, earlier.role);
    adopt(p, c, stage);
    return true;
}
