#include "state/rearranging.h"

#include <stdlib.h>
#include <string.h>

/* Parameters are packed anew as they move if they take more than this part of a device. */
#define LARGE_PART 3

typedef struct move {
    parameter *parameter; /* NULL once it has been tried */
    layout next;
    double gain[YK_MAX_DEVICES]; /* as a part of each device's capacity */
} move;

static void forget_owners(parameter_table *table) {
    memset(table->owned, 0, sizeof table->owned);
    table->replica_bytes = 0;
}

/* A parameter that has no replicas gets none on the way to its new owners. */
static bool lay_out(parameter_table *table, const machine *devices, const parameter *p,
                    layout *next) {
    bool done = parameter_lay_out(table, devices, p, next);
    if (done && p->value.layout.owners_only && p->place.where == PLACE_REPLICATED) {
        layout replicated = *next;
        done = layout_without_replicas(next, &replicated);
        layout_free(&replicated);
    }
    return done;
}

static void add_load(const stored *s, const machine *devices, double *load) {
    for (int b = 0; s->ranges && b < s->layout.blocks.count; b++) {
        int d = (int)s->layout.blocks.items[b].device;
        load[d] += (double)stored_block_bytes(s, b) / (double)machine_capacity(devices, d);
    }
}

/* Sets the moves' gains and the devices' present loads. Gives whether any device gains or loses. */
static bool weigh(move *moves, int count, const machine *devices, double *load) {
    bool shifts = false;
    for (move *each = moves; each < moves + count; each++) {
        stored moved = each->parameter->value;
        double before[YK_MAX_DEVICES] = {0};
        add_load(&moved, devices, before);
        moved.layout = each->next;
        add_load(&moved, devices, each->gain);
        for (int d = 0; d < devices->device_count; d++) {
            load[d] += before[d];
            each->gain[d] -= before[d];
            shifts |= each->gain[d] != 0;
        }
    }
    return shifts;
}

static bool is_large(const parameter_table *table, const machine *devices) {
    bool large = false;
    for (int d = 0; d < devices->device_count; d++) {
        large |= table->total_bytes > machine_capacity(devices, d) / LARGE_PART;
    }
    return large;
}

/* The first move that adds nothing to the fullest device, or else the first of all. In the table's
 * order, a pipeline's first device would receive its whole stage before it gave up anything. */
static move *choose_move(move *moves, int count, int device_count, double *load) {
    int fullest = 0;
    for (int d = 1; d < device_count; d++) {
        fullest = load[d] > load[fullest] ? d : fullest;
    }
    move *chosen = NULL;
    for (move *each = moves; each < moves + count && (!chosen || chosen->gain[fullest] > 0);
         each++) {
        chosen = each->parameter && (!chosen || each->gain[fullest] <= 0) ? each : chosen;
    }
    for (int d = 0; chosen && d < device_count; d++) {
        load[d] += chosen->gain[d];
    }
    return chosen;
}

/* A value that stayed where it is would keep its whole chunk of the pool from being freed. */
static yk_status move_out(manager *m, parameter *p, const layout *next, yk_failure *failure) {
    bool stays = p->value.ranges && layout_has_same_blocks(&p->value.layout, next);
    TRY(parameter_move(m, p, next, failure));
    TRY(stays ? stored_relocate(m, &p->value, failure) : YK_OK);
    for (optimizer_state *c = p->optimizer_states; stays && c; c = c->next) {
        for (stored *s = c->values; s < c->values + OPTIMIZER_STATE_VALUES; s++) {
            TRY(s->ranges ? stored_relocate(m, s, failure) : YK_OK);
        }
    }
    return YK_OK;
}

static yk_status move_all(const parameter_table *table, manager *m, const machine *devices,
                          move *moves, yk_failure *failure) {
    int count = table->all.count;
    double load[YK_MAX_DEVICES] = {0};
    bool packs = is_large(table, devices) && weigh(moves, count, devices, load);
    if (packs) {
        manager_seal_pools(m);
    }
    for (int i = 0; i < count; i++) {
        move *next = packs ? choose_move(moves, count, devices->device_count, load) : &moves[i];
        parameter *p = next->parameter;
        next->parameter = NULL;
        TRY((packs ? move_out : parameter_move)(m, p, &next->next, failure));
    }
    return YK_OK;
}

yk_status parameters_rearrange(parameter_table *table, manager *m, const machine *devices,
                               yk_failure *failure) {
    forget_owners(table);
    move *moves = calloc((size_t)table->all.count + 1, sizeof *moves);
    bool laid_out = moves != NULL;
    for (int i = 0; laid_out && i < table->all.count; i++) {
        moves[i].parameter = parameter_at(table, i);
        laid_out = lay_out(table, devices, moves[i].parameter, &moves[i].next);
    }
    yk_status status =
        laid_out ? move_all(table, m, devices, moves, failure) : FAIL_HOST_MEMORY(failure);
    for (int i = 0; moves && i < table->all.count; i++) {
        if (moves[i].parameter) {
            layout_free(&moves[i].next);
        }
    }
    free(moves);
    return status;
}

static bool set_aside(pretence *saved, stored *s) {
    if (!LIST_TRY_ADD(saved->layouts, (true_layout){s, s->layout})) {
        return false;
    }
    s->layout = (layout){0};
    return true;
}

bool parameters_pretend(parameter_table *table, const machine *devices, pretence *saved) {
    saved->replica_bytes = table->replica_bytes;
    memcpy(saved->owned, table->owned, sizeof table->owned);
    forget_owners(table);
    bool done = true;
    for (int i = 0; done && i < table->all.count; i++) {
        parameter *p = parameter_at(table, i);
        done =
            set_aside(saved, &p->value) && parameter_lay_out(table, devices, p, &p->value.layout);
        for (optimizer_state *c = p->optimizer_states; c; c = c->next) {
            for (stored *s = c->values; done && s < c->values + OPTIMIZER_STATE_VALUES; s++) {
                done = set_aside(saved, s) && layout_on_owners(&s->layout, &p->value.layout);
            }
        }
    }
    return done;
}

void parameters_stop_pretending(parameter_table *table, pretence *saved) {
    for (int i = 0; i < saved->layouts.count; i++) {
        const true_layout *each = &saved->layouts.items[i];
        layout_free(&each->value->layout);
        each->value->layout = each->layout;
    }
    free(saved->layouts.items);
    table->replica_bytes = saved->replica_bytes;
    memcpy(table->owned, saved->owned, sizeof table->owned);
}
