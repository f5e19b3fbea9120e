/* Cuts each device's order into submissions, with their waits and their barriers. */
#include "base/numbers.h"
#include "plan/planner.h"

#include <stdlib.h>

#define MAX_SEGMENT_SECONDS 0.1    /* far below any driver's watchdog */
#define MIN_OVERLAP_SECONDS 200e-6 /* of work after the last fetch, to be worth a submission */
#define MAX_UNFENCED_ACCESSES 256

static action *action_at(const planner *p, int device, int position) {
    return &p->actions.items[p->order[device].items[position]];
}

/* The position after the last fetch, if the caller could use the time that the rest takes. */
static int fetch_boundary(const planner *p, int device) {
    double rest = 0;
    for (int position = p->order[device].count; position > 0; position--) {
        const action *a = action_at(p, device, position - 1);
        if (a->role == ROLE_FETCH) {
            return rest >= MIN_OVERLAP_SECONDS ? position : -1;
        }
        rest += a->seconds;
    }
    return -1;
}

static bool takes_early_input(const planner *p, const action *a) {
    return a->after.count > 0 && p->actions.items[a->after.items[0]].role == ROLE_EARLY;
}

static void cut_segments(planner *p, int device) {
    device_plan *d = &p->plan->devices[device];
    int boundary = fetch_boundary(p, device);
    int stage = -1;
    double seconds = 0;
    for (int position = 0; position < p->order[device].count; position++) {
        action *a = action_at(p, device, position);
        if (action_stage(a) != stage || position == boundary || a->role == ROLE_EARLY ||
            (a->seconds > 0 && seconds + a->seconds > MAX_SEGMENT_SECONDS)) {
            LIST_ADD(&p->plan->memory, d->queues[a->queue], (segment){.first = position});
            stage = action_stage(a);
            seconds = 0;
        }
        seconds += a->seconds;
        a->segment = d->queues[a->queue].count - 1;
        d->queues[a->queue].items[a->segment].count++;
        LIST_ADD(&p->plan->memory, d->commands, a->command);
        if (a->role == ROLE_FETCH) {
            d->fetch_segments = a->segment + 1;
        }
        d->early_segments += a->role == ROLE_EARLY;
        if (takes_early_input(p, a)) {
            d->arrival_segments = a->segment + 1;
        }
    }
}

need *segment_find_need(const segment *s, int device, queue_kind l) {
    for (int i = 0; i < s->needs.count; i++) {
        if (s->needs.items[i].device == device && s->needs.items[i].queue == l) {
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
        for (queue_kind l = 0; l < QUEUE_COUNT; l++) {
            for (int i = 0; i < own->queues[l].count; i++) {
                const segment *s = &own->queues[l].items[i];
                for (int at = s->first; at < s->first + s->count; at++) {
                    if (own->commands.items[at].kind == COMMAND_DOWNLOAD) {
                        origins[own->commands.items[at].to.storage] = (outbox_source){d, l, i};
                    }
                }
            }
        }
    }
    return origins;
}

static void wait_for(planner *p, const action *a, const action *before) {
    if (a->device != before->device || a->queue != before->queue) {
        segment *s = &p->plan->devices[a->device].queues[a->queue].items[a->segment];
        need *known = segment_find_need(s, before->device, before->queue);
        if (known) {
            known->count = MAX(known->count, before->segment + 1);
        } else {
            LIST_ADD(&p->plan->memory, s->needs,
                     (need){before->device, before->queue, before->segment + 1});
        }
    }
}

/* Besides its data, an action waits as the allocator assumed: a transfer for the compute before it,
 * and compute for the transfers that are due. */
static void find_waits(planner *p, int device) {
    const action *last_compute = NULL;
    for (int position = 0; position < p->order[device].count; position++) {
        const action *a = action_at(p, device, position);
        for (int i = 0; i < a->after.count; i++) {
            wait_for(p, a, &p->actions.items[a->after.items[i]]);
        }
        if (a->command.inbox >= 0) {
            int sender = p->plan->storages.items[a->command.from.storage].device;
            p->plan->devices[sender].sent_bytes += a->command.from.bytes;
        }
        if (a->queue == QUEUE_COMPUTE) {
            last_compute = a;
            continue;
        }
        if (last_compute) {
            wait_for(p, a, last_compute);
        }
        for (int later = position + 1; later < p->order[device].count; later++) {
            const action *next = action_at(p, device, later);
            if (next->queue == QUEUE_COMPUTE && next->phase >= a->due) {
                wait_for(p, next, a);
                break;
            }
        }
    }
}

/* Scratch storages share memory, so they conflict by address. Their chunks get negative numbers. */
static access by_address(const plan *p, access a) {
    const storage *s = &p->storages.items[a.span.storage];
    if (s->area == AREA_SCRATCH) {
        a.span.storage = -1 - s->index;
        a.span.offset += s->offset;
    }
    return a;
}

static void place_barriers(const plan *p, command *commands, int count) {
    access unfenced[MAX_UNFENCED_ACCESSES];
    int unfenced_count = 0;
    for (command *c = commands; c < commands + count; c++) {
        access list[KERNEL_MAX_BINDINGS];
        int accesses = command_accesses(p, c, list);
        c->barrier = unfenced_count + accesses > MAX_UNFENCED_ACCESSES;
        for (int i = 0; i < accesses; i++) {
            list[i] = by_address(p, list[i]);
            for (int earlier = 0; earlier < unfenced_count; earlier++) {
                c->barrier |= accesses_conflict(&unfenced[earlier], &list[i]);
            }
        }
        unfenced_count = c->barrier ? 0 : unfenced_count;
        for (int i = 0; i < accesses; i++) {
            unfenced[unfenced_count++] = list[i];
        }
    }
}

void build_segments(planner *p) {
    for (int device = 0; device < p->machine->device_count; device++) {
        cut_segments(p, device);
    }
    for (int device = 0; device < p->machine->device_count; device++) {
        find_waits(p, device);
        device_plan *d = &p->plan->devices[device];
        for (int l = 0; l < QUEUE_COUNT; l++) {
            for (int i = 0; i < d->queues[l].count; i++) {
                const segment *s = &d->queues[l].items[i];
                place_barriers(p->plan, d->commands.items + s->first, s->count);
            }
        }
    }
}
