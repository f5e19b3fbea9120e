#include "plan/lower/chain.h"

#include "base/numbers.h"
#include "plan/accesses.h"
#include "plan/lower/emit.h"
#include "plan/lower/traffic.h"

/* A chain runs in the place of its last stage, which keeps the first one's operands alive. */
#define MAX_JOBS_APART 8

typedef struct chain {
    row_stage stages[ROWS_MAX_STAGES];
    int count;
    int action; /* that runs them all */
    bool closed;
} chain;

static void adopt(lowerer *state, chain *c, const row_stage *stage) {
    c->stages[c->count++] =
        (row_stage){workspace_keep(state->space, stage->problem, sizeof *stage->problem),
                    workspace_keep(state->space, stage->source, sizeof *stage->source),
                    workspace_keep(state->space, stage->work, sizeof *stage->work)};
    c->action = state->result.actions.count - 1;
    c->closed = c->count == ROWS_MAX_STAGES;
    state->writers.items[stage->work->outputs[0].storage].chain = c;
}

void chain_begin(lowerer *state, int device, const row_stage *stage) {
    if (rows_can_begin(&state->machine->devices[device].target, stage->problem)) {
        adopt(state, ARENA_NEW(state->scratch, chain, 1), stage);
    }
}

void chain_note_action(lowerer *state, const command *c) {
    access list[KERNEL_MAX_BINDINGS];
    int count = command_accesses(state->result.storages.items, c, list);
    for (int i = 0; i < count; i++) {
        writer *known = &state->writers.items[list[i].span.storage];
        known->action = list[i].written ? state->result.actions.count : known->action;
        known->product = NULL;
        if (known->chain) {
            known->chain->closed = true;
        }
    }
}

/* Updates work in place, on what the kernel may have read. */
bool chain_can_move(const lowerer *state, int earlier) {
    const action *a = &state->result.actions.items[earlier];
    bool can = state->current_job - a->job <= MAX_JOBS_APART;
    for (int i = 0; i < a->command.launch->binding_count; i++) {
        can &= state->writers.items[a->command.launch->storages[i]].action <= earlier;
    }
    return can;
}

command *chain_replace(lowerer *state, int earlier, launch *l, double work, uint64_t bytes) {
    action dropped = state->result.actions.items[earlier];
    dropped.command.launch->binding_count = 0; /* it writes nothing now, so nothing needs it */
    emit_kernel(state, dropped.device, true, l, work, bytes);
    action *joined = &state->result.actions.items[state->result.actions.count - 1];
    joined->command.cause.anchor = dropped.command.cause.anchor;
    if (dropped.command.cause.purpose != PURPOSE_COMPUTE) {
        joined->command.cause = dropped.command.cause;
    }
    joined->role = MAX(joined->role, dropped.role);
    return &joined->command;
}

static chain *find_open(const lowerer *state, const fused *reader) {
    for (int i = 0; reader && i < reader->expression.operand_count; i++) {
        int id = reader->operands[i].storage;
        chain *c = id < 0 ? NULL : state->writers.items[id].chain;
        if (c && !c->closed && chain_can_move(state, c->action)) {
            return c;
        }
    }
    return NULL;
}

/* The stage may be an update. */
static bool overwrites_operand(const lowerer *state, const chain *c, const row_stage *stage) {
    const launch *l = state->result.actions.items[c->action].command.launch;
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

bool chain_extend(lowerer *state, int device, const row_stage *stage, double work) {
    chain *c = find_open(state, stage->source);
    c = c ? c : find_open(state, stage->work);
    /* A merge would hold the chain back until other devices' parts arrive. */
    if (!c || state->cause.purpose != PURPOSE_COMPUTE || overwrites_operand(state, c, stage)) {
        return false;
    }
    launch l;
    c->stages[c->count] = *stage;
    if (!rows_launch(&state->machine->devices[device].target, c->stages, c->count + 1, &l)) {
        return false;
    }
    chain_replace(state, c->action, &l,
                  MAX(work, state->result.actions.items[c->action].command.work),
                  count_bytes(c->stages, c->count + 1));
    adopt(state, c, stage);
    return true;
}
