/* Gives each storage its place in the chunks of its area. Scratch storages whose lifetimes are
 * apart share memory. Staging is not reused within a plan, since other threads and devices read it.
 */
#include "base/numbers.h"
#include "plan/schedule/scheduler.h"

#include <stdlib.h>
#include <string.h>

typedef struct tenant {
    int storage;
    int first; /* positions in the device's order */
    int last;
    uint64_t bytes;
    uint64_t address; /* counted through all the chunks */
} tenant;

typedef LIST(tenant) tenant_list;

/* The first address from here on at which `bytes` lie within one chunk. */
static uint64_t fit_in_chunk(const scheduler *s, uint64_t address, uint64_t bytes) {
    uint64_t chunk = s->machine->max_chunk_bytes;
    return address % chunk + bytes <= chunk ? address : ROUND_UP(address, chunk);
}

static void settle(scheduler *s, int id, uint64_t address) {
    storage *home = &s->plan->storages.items[id];
    device_plan *device = &s->plan->devices[home->device];
    home->index = (int)(address / s->machine->max_chunk_bytes);
    home->offset = address % s->machine->max_chunk_bytes;
    while (device->chunks[home->area].count <= home->index) {
        LIST_ADD(&s->space->lasting, device->chunks[home->area], 0);
    }
    uint64_t *size = &device->chunks[home->area].items[home->index];
    *size = MAX(*size, home->offset + ROUND_UP(home->bytes, PLAN_ALIGNMENT));
}

static bool runs_beside(const scheduled_action *a, const scheduled_action *later) {
    return later->wave == a->wave || (a->queue == QUEUE_TRANSFER && later->phase < a->due);
}

/* A command may run until its wave ends, and a copy on the transfer queue until the phase in which
 * it is due. */
static int last_position(const scheduler *s, const index_list *order, int position) {
    const scheduled_action *a = &s->actions[order->items[position]];
    while (position + 1 < order->count && runs_beside(a, &s->actions[order->items[position + 1]])) {
        position++;
    }
    return position;
}

/* `numbers` has each storage's place in the list, or NONE. */
static tenant_list find_tenants(scheduler *s, int device, int *numbers) {
    const index_list *order = &s->order[device];
    tenant_list tenants = {0};
    for (int position = 0; position < order->count; position++) {
        const command *c = &s->actions[order->items[position]].command;
        int last = last_position(s, order, position);
        access list[KERNEL_MAX_BINDINGS];
        int count = command_accesses(s->plan->storages.items, c, list);
        if (c->inbox >= 0) {
            list[0].span.storage = c->inbox;
        }
        for (int i = 0; i < count; i++) {
            int id = list[i].span.storage;
            if (numbers[id] == NONE) {
                uint64_t bytes = ROUND_UP(s->plan->storages.items[id].bytes, PLAN_ALIGNMENT);
                LIST_ADD(s->scratch, tenants, (tenant){id, position, last, bytes});
                numbers[id] = tenants.count - 1;
            } else if (tenants.items) {
                tenant *known = &tenants.items[numbers[id]];
                known->last = MAX(known->last, last);
            }
        }
    }
    return tenants;
}

static int compare_largest_first(const void *first, const void *second) {
    const tenant *a = first;
    const tenant *b = second;
    if (a->bytes != b->bytes) {
        return a->bytes > b->bytes ? -1 : 1;
    }
    return a->storage - b->storage;
}

/* Takes the lowest gap among the tenants that live at the same time. `placed` is sorted by address.
 */
static uint64_t place_scratch(const scheduler *s, tenant *placed, int count, tenant added) {
    for (int i = 0; i < count && placed[i].address < added.address + added.bytes; i++) {
        uint64_t end = placed[i].address + placed[i].bytes;
        if (placed[i].first <= added.last && added.first <= placed[i].last && end > added.address) {
            added.address = fit_in_chunk(s, end, added.bytes);
        }
    }
    int at = count;
    while (at > 0 && placed[at - 1].address > added.address) {
        at--;
    }
    memmove(placed + at + 1, placed + at, (size_t)(count - at) * sizeof *placed);
    placed[at] = added;
    return added.address;
}

static void allocate_device(scheduler *s, tenant_list tenants) {
    if (!tenants.items) {
        return;
    }
    qsort(tenants.items, (size_t)tenants.count, sizeof(tenant), compare_largest_first);
    tenant *placed = ARENA_NEW(s->scratch, tenant, tenants.count);
    int placed_count = 0;
    uint64_t ends[AREA_COUNT] = {0};
    for (int i = 0; i < tenants.count; i++) {
        tenant t = tenants.items[i];
        area where = s->plan->storages.items[t.storage].area;
        if (where == AREA_SCRATCH) {
            settle(s, t.storage, place_scratch(s, placed, placed_count++, t));
        } else if (where != AREA_SLOT) {
            uint64_t address = fit_in_chunk(s, ends[where], t.bytes);
            ends[where] = address + t.bytes;
            settle(s, t.storage, address);
        }
    }
}

static int find_peak(scheduler *s, int device, const tenant_list *tenants) {
    int64_t *changes = ARENA_NEW(s->scratch, int64_t, s->order[device].count + 1);
    for (int i = 0; i < tenants->count; i++) {
        const tenant *t = &tenants->items[i];
        if (s->plan->storages.items[t->storage].area == AREA_SCRATCH) {
            changes[t->first] += (int64_t)t->bytes;
            changes[t->last + 1] -= (int64_t)t->bytes;
        }
    }
    int peak = 0;
    for (int position = 1; position < s->order[device].count; position++) {
        changes[position] += changes[position - 1];
        peak = changes[position] > changes[peak] ? position : peak;
    }
    return peak;
}

static void find_largest(scheduler *s, int device, const tenant_list *tenants) {
    int peak = find_peak(s, device, tenants);
    uint64_t *held = ARENA_NEW(s->scratch, uint64_t, s->placed->rewritten->source_count);
    for (int i = 0; i < tenants->count; i++) {
        const tenant *t = &tenants->items[i];
        const storage *home = &s->plan->storages.items[t->storage];
        if (home->area == AREA_SLOT ||
            (home->area == AREA_SCRATCH && t->first <= peak && peak <= t->last)) {
            held[home->node] += home->bytes;
        }
    }
    for (int rank = 0; rank < PLAN_LARGEST; rank++) {
        holding *h = &s->plan->devices[device].largest[rank];
        for (int id = 0; id < s->placed->rewritten->source_count; id++) {
            *h = held[id] > h->bytes ? (holding){id, held[id]} : *h;
        }
        held[h->node] = 0;
    }
}

void allocate_storages(scheduler *s) {
    int *numbers = workspace_new_marks(s->space, s->plan->storages.count);
    for (int device = 0; device < s->machine->device_count; device++) {
        tenant_list tenants = find_tenants(s, device, numbers);
        allocate_device(s, tenants);
        find_largest(s, device, &tenants);
    }
}
