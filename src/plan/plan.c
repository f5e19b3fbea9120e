/* Planning is four functions in a row. Each takes the result of the one before it, changes none of
 * it, and gives a new value:
 *
 *     program -> rewritten program -> placed program -> lowered program -> plan
 *
 * Each has a folder, whose header of the same name declares the function and its result. */
#include "plan/plan.h"

#include "plan/schedule/schedule.h"

#include <stdlib.h>

typedef struct commission {
    const machine *machine;
    const program *program;
    plan *result;
} commission;

static void run_stages(workspace *space, void *user) {
    const commission *c = user;
    rewritten_program rewritten = rewrite_program(space, c->machine, c->program);
    placed_program placed = place_program(space, &rewritten);
    lowered_program lowered = lower_program(space, &placed);
    schedule_program(space, &lowered, c->result);
    c->result->memory = (arena){space->lasting.pages};
    space->lasting.pages = NULL;
}

yk_status plan_build(const machine *m, const program *p, plan **result, yk_failure *failure) {
    plan *built = calloc(1, sizeof *built);
    if (!built) {
        return FAIL_HOST_MEMORY(failure);
    }
    yk_status status = workspace_run(run_stages, &(commission){m, p, built}, failure);
    if (status != YK_OK) {
        free(built);
        return status;
    }
    *result = built;
    return YK_OK;
}

void plan_destroy(plan *p) {
    if (p) {
        arena_free(&p->memory);
        free(p);
    }
}

need *segment_find_need(const segment *s, int device, queue_kind queue) {
    for (int i = 0; i < s->needs.count; i++) {
        if (s->needs.items[i].device == device && s->needs.items[i].queue == queue) {
            return &s->needs.items[i];
        }
    }
    return NULL;
}

span command_relayed(const plan *p, const command *c) {
    bool bundled = p->storages.items[c->inbox].area == AREA_BUNDLE;
    return (span){c->inbox, bundled ? c->to.offset : 0, c->to.bytes};
}

bool command_continues(const command *before, const command *c) {
    return c->inbox >= 0 && c->inbox == before->inbox && !c->barrier &&
           c->to.offset == before->to.offset + before->to.bytes;
}

outbox_source *plan_find_outbox_sources(const plan *p) {
    outbox_source *origins = calloc((size_t)p->storages.count + 1, sizeof *origins);
    for (int d = 0; origins && d < p->device_count; d++) {
        const device_plan *own = &p->devices[d];
        for (queue_kind queue = 0; queue < QUEUE_COUNT; queue++) {
            for (int i = 0; i < own->queues[queue].count; i++) {
                const segment *s = &own->queues[queue].items[i];
                for (int at = s->first; at < s->first + s->count; at++) {
                    if (own->commands.items[at].kind == COMMAND_DOWNLOAD) {
                        origins[own->commands.items[at].to.storage] = (outbox_source){d, queue, i};
                    }
                }
            }
        }
    }
    return origins;
}
