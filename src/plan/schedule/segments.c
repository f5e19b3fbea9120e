/* Cuts each device's order into submissions, with their waits and their barriers. */
#include "base/numbers.h"
#include "plan/schedule/scheduler.h"

#define MAX_SEGMENT_SECONDS 0.1    /* far below any driver's watchdog */
#define MIN_OVERLAP_SECONDS 200e-6 /* of work after the last fetch, to be worth a submission */
#define MAX_UNFENCED_ACCESSES 256

static scheduled_action *action_at(const scheduler *s, int device, int position) {
    return &s->actions[s->order[device].items[position]];
}

/* The position after the last fetch, if the caller could use the time that the rest takes. */
static int fetch_boundary(const scheduler *s, int device) {
    double rest = 0;
    for (int position = s->order[device].count; position > 0; position--) {
        const scheduled_action *a = action_at(s, device, position - 1);
        if (a->role == ROLE_FETCH) {
            return rest >= MIN_OVERLAP_SECONDS ? position : -1;
        }
        rest += a->seconds;
    }
    return -1;
}

static bool takes_early_input(const scheduler *s, const scheduled_action *a) {
    return a->after.count > 0 && s->actions[a->after.items[0]].role == ROLE_EARLY;
}

static void cut_segments(scheduler *s, int device) {
    device_plan *d = &s->plan->devices[device];
    int boundary = fetch_boundary(s, device);
    int subphase = -1;
    double seconds = 0;
    for (int position = 0; position < s->order[device].count; position++) {
        scheduled_action *a = action_at(s, device, position);
        if (action_subphase(a) != subphase || position == boundary || a->role == ROLE_EARLY ||
            (a->seconds > 0 && seconds + a->seconds > MAX_SEGMENT_SECONDS)) {
            LIST_ADD(&s->space->lasting, d->queues[a->queue], (segment){.first = position});
            subphase = action_subphase(a);
            seconds = 0;
        }
        seconds += a->seconds;
        a->segment = d->queues[a->queue].count - 1;
        d->queues[a->queue].items[a->segment].count++;
        LIST_ADD(&s->space->lasting, d->commands, a->command);
        if (a->role == ROLE_FETCH) {
            d->fetch_segments = a->segment + 1;
        }
        d->early_segments += a->role == ROLE_EARLY;
        if (takes_early_input(s, a)) {
            d->arrival_segments = a->segment + 1;
        }
    }
}

static void wait_for(scheduler *s, const scheduled_action *a, const scheduled_action *before) {
    if (a->device != before->device || a->queue != before->queue) {
        segment *waiter = &s->plan->devices[a->device].queues[a->queue].items[a->segment];
        need *known = segment_find_need(waiter, before->device, before->queue);
        if (known) {
            known->count = MAX(known->count, before->segment + 1);
        } else {
            LIST_ADD(&s->space->lasting, waiter->needs,
                     (need){before->device, before->queue, before->segment + 1});
        }
    }
}

/* Besides its data, an action waits as the allocator assumed: a transfer for the compute before it,
 * and compute for the transfers that are due. */
static void find_waits(scheduler *s, int device) {
    const scheduled_action *last_compute = NULL;
    for (int position = 0; position < s->order[device].count; position++) {
        const scheduled_action *a = action_at(s, device, position);
        for (int i = 0; i < a->after.count; i++) {
            wait_for(s, a, &s->actions[a->after.items[i]]);
        }
        if (a->command.inbox >= 0) {
            int sender = s->plan->storages.items[a->command.from.storage].device;
            s->plan->devices[sender].sent_bytes += a->command.from.bytes;
        }
        if (a->queue == QUEUE_COMPUTE) {
            last_compute = a;
            continue;
        }
        if (last_compute) {
            wait_for(s, a, last_compute);
        }
        for (int later = position + 1; later < s->order[device].count; later++) {
            const scheduled_action *next = action_at(s, device, later);
            if (next->queue == QUEUE_COMPUTE && next->phase >= a->due) {
                wait_for(s, next, a);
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
        int accesses = command_accesses(p->storages.items, c, list);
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

void build_segments(scheduler *s) {
    for (int device = 0; device < s->machine->device_count; device++) {
        cut_segments(s, device);
    }
    for (int device = 0; device < s->machine->device_count; device++) {
        find_waits(s, device);
        device_plan *d = &s->plan->devices[device];
        for (int l = 0; l < QUEUE_COUNT; l++) {
            for (int i = 0; i < d->queues[l].count; i++) {
                const segment *part = &d->queues[l].items[i];
                place_barriers(s->plan, d->commands.items + part->first, part->count);
            }
        }
    }
}
