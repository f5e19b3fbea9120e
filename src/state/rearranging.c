#include "state/rearranging.h"

#include <stdlib.h>
#include <string.h>

/* Parameters are packed anew as they move if they take more than this part of a device. */
#define LARGE_PART 3

/* A value below this part of a device is small enough to lie in the gap after larger ones. */
#define SMALL_PART 1024

/* Its amounts are parts of each device's capacity. */
typedef struct move {
    parameter *parameter; /* NULL once it has been tried */
    layout next;
    double leaves[YK_MAX_DEVICES];
    double arrives[YK_MAX_DEVICES]; /* before anything leaves */
    bool small;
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

/* Sets the moves' amounts and the devices' present loads. Gives whether any load will change. */
static bool weigh(move *moves, int count, const machine *devices, double *load) {
    bool shifts = false;
    for (move *each = moves; each < moves + count; each++) {
        stored moved = each->parameter->value;
        add_load(&moved, devices, each->leaves);
        moved.layout = each->next;
        add_load(&moved, devices, each->arrives);
        each->small = true;
        for (int d = 0; d < devices->device_count; d++) {
            load[d] += each->leaves[d];
            shifts |= each->arrives[d] != each->leaves[d];
            each->small &= each->leaves[d] < 1.0 / SMALL_PART;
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

/* Small values go first, since they lie in all chunks, and would keep those from being freed. Then
 * come the moves that relieve the fullest device: in the table's order, a pipeline's first device
 * would receive its whole stage before it gave up anything. */
static int urgency(const move *m, int fullest) {
    if (m->small) {
        return 3;
    }
    return m->arrives[fullest] == 0 ? 2 : m->arrives[fullest] <= m->leaves[fullest];
}

static move *choose_move(move *moves, int count, int device_count, double *load) {
    int fullest = 0;
    for (int d = 1; d < device_count; d++) {
        fullest = load[d] > load[fullest] ? d : fullest;
    }
    move *chosen = moves;
    for (move *each = moves; each < moves + count; each++) {
        if (each->parameter &&
            (!chosen->parameter || urgency(each, fullest) > urgency(chosen, fullest))) {
            chosen = each;
        }
    }
    for (int d = 0; d < device_count; d++) {
        load[d] += chosen->arrives[d] - chosen->leaves[d];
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
