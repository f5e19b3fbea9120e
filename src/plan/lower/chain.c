#include "plan/lower/chain.h"

#include "base/numbers.h"
#include "plan/lower/emit.h"
#include "plan/lower/traffic.h"

/* A chain runs in the place of its last stage, which keeps the first one's operands alive. */
#define MAX_TASKS_APART 8

typedef struct chain {
    row_stage stages[ROWS_MAX_STAGES];
    int count;
    int action; /* that runs them all */
    bool closed;
} chain;

static void adopt(planner *p, chain *c, const row_stage *stage) {
    c->stages[c->count++] = (row_stage){planner_keep(p, stage->problem, sizeof *stage->problem),
                                        planner_keep(p, stage->source, sizeof *stage->source),
                                        planner_keep(p, stage->work, sizeof *stage->work)};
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
        known->product = NULL;
        if (known->chain) {
            known->chain->closed = true;
        }
    }
}

/* Updates work in place, on what the kernel may have read. */
bool chain_can_move(const planner *p, int earlier) {
    const action *a = &p->actions.items[earlier];
    bool can = p->current_task - a->task <= MAX_TASKS_APART;
    for (int i = 0; i < a->command.launch->binding_count; i++) {
        can &= p->writers.items[a->command.launch->storages[i]].action <= earlier;
    }
    return can;
}

command *chain_replace(planner *p, int earlier, launch *l, double work, uint64_t bytes) {
    action dropped = p->actions.items[earlier];
    dropped.command.launch->binding_count = 0; /* it writes nothing now, so nothing needs it */
    emit_kernel(p, dropped.device, true, l, work, bytes);
    action *joined = &p->actions.items[p->actions.count - 1];
    joined->command.cause.anchor = dropped.command.cause.anchor;
    if (dropped.command.cause.purpose != PURPOSE_COMPUTE) {
        joined->command.cause = dropped.command.cause;
    }
    joined->role = MAX(joined->role, dropped.role);
    return &joined->command;
}

static chain *find_open(const planner *p, const fused *reader) {
    for (int i = 0; reader && i < reader->expression.operand_count; i++) {
        int id = reader->operands[i].storage;
        chain *c = id < 0 ? NULL : p->writers.items[id].chain;
        if (c && !c->closed && chain_can_move(p, c->action)) {
            return c;
        }
    }
    return NULL;
}

/* The stage may be an update. */
static bool overwrites_operand(const planner *p, const chain *c, const row_stage *stage) {
    const launch *l = p->actions.items[c->action].command.launch;
    bool overwrites = false;
    for (int i = 0; i < l->binding_count; i++) {
        overwrites |= l->storages[i] == stage->work->outputs[0].storage;
    }
    return overwrites;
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
    /* A merge would hold the chain back until other devices' parts arrive. */
    if (!c || p->cause.purpose != PURPOSE_COMPUTE || overwrites_operand(p, c, stage)) {
        return false;
    }
    launch l;
    c->stages[c->count] = *stage;
    if (!rows_launch(&p->machine->devices[device].target, c->stages, c->count + 1, &l)) {
        return false;
    }
    chain_replace(p, c->action, &l, MAX(work, p->actions.items[c->action].command.work),
                  count_bytes(c->stages, c->count + 1));
    adopt(p, c, stage);
    return true;
}
