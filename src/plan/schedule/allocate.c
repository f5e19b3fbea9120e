/* Gives each storage its place in the chunks of its area. Scratch storages whose lifetimes are
 * apart share memory. Staging is not reused within a plan, since other threads and devices read it.
 */
#include "base/numbers.h"
#include "plan/planner.h"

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
static uint64_t fit_in_chunk(const planner *p, uint64_t address, uint64_t bytes) {
    uint64_t chunk = p->machine->max_chunk_bytes;
    return address % chunk + bytes <= chunk ? address : ROUND_UP(address, chunk);
}

static void settle(planner *p, int id, uint64_t address) {
    storage *s = &p->plan->storages.items[id];
    device_plan *device = &p->plan->devices[s->device];
    s->index = (int)(address / p->machine->max_chunk_bytes);
    s->offset = address % p->machine->max_chunk_bytes;
    while (device->chunks[s->area].count <= s->index) {
        LIST_ADD(&p->plan->memory, device->chunks[s->area], 0);
    }
    uint64_t *size = &device->chunks[s->area].items[s->index];
    *size = MAX(*size, s->offset + ROUND_UP(s->bytes, PLAN_ALIGNMENT));
}

static bool runs_beside(const action *a, const action *later) {
    return later->wave == a->wave || (a->queue == QUEUE_TRANSFER && later->phase < a->due);
}

/* A command may run until its wave ends, and a copy on the transfer queue until the phase in which
 * it is due. */
static int last_position(const planner *p, const index_list *order, int position) {
    const action *a = &p->actions.items[order->items[position]];
    while (position + 1 < order->count &&
           runs_beside(a, &p->actions.items[order->items[position + 1]])) {
        position++;
    }
    return position;
}

/* `numbers` has each storage's place in the list, plus one. */
static tenant_list find_tenants(planner *p, int device, int *numbers) {
    const index_list *order = &p->order[device];
    tenant_list tenants = {0};
    for (int position = 0; position < order->count; position++) {
        const command *c = &p->actions.items[order->items[position]].command;
        int last = last_position(p, order, position);
        access list[KERNEL_MAX_BINDINGS];
        int count = command_accesses(p->plan, c, list);
        if (c->inbox >= 0) {
            list[0].span.storage = c->inbox;
        }
        for (int i = 0; i < count; i++) {
            int id = list[i].span.storage;
            if (!numbers[id]) {
                uint64_t bytes = ROUND_UP(p->plan->storages.items[id].bytes, PLAN_ALIGNMENT);
                LIST_ADD(&p->scratch, tenants, (tenant){id, position, last, bytes});
                numbers[id] = tenants.count;
            } else if (tenants.items) {
                tenant *known = &tenants.items[numbers[id] - 1];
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
static uint64_t place_scratch(const planner *p, tenant *placed, int count, tenant added) {
    for (int i = 0; i < count && placed[i].address < added.address + added.bytes; i++) {
        uint64_t end = placed[i].address + placed[i].bytes;
        if (placed[i].first <= added.last && added.first <= placed[i].last && end > added.address) {
            added.address = fit_in_chunk(p, end, added.bytes);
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

static void allocate_device(planner *p, tenant_list tenants) {
    if (!tenants.items) {
        return;
    }
    qsort(tenants.items, (size_t)tenants.count, sizeof(tenant), compare_largest_first);
    tenant *placed = ARENA_NEW(&p->scratch, tenant, tenants.count);
    int placed_count = 0;
    uint64_t ends[AREA_COUNT] = {0};
    for (int i = 0; i < tenants.count; i++) {
        tenant t = tenants.items[i];
        area where = p->plan->storages.items[t.storage].area;
        if (where == AREA_SCRATCH) {
            settle(p, t.storage, place_scratch(p, placed, placed_count++, t));
        } else if (where != AREA_SLOT) {
            uint64_t address = fit_in_chunk(p, ends[where], t.bytes);
            ends[where] = address + t.bytes;
            settle(p, t.storage, address);
        }
    }
}

static int find_peak(planner *p, int device, const tenant_list *tenants) {
    int64_t *changes = ARENA_NEW(&p->scratch, int64_t, p->order[device].count + 1);
    for (int i = 0; i < tenants->count; i++) {
        const tenant *t = &tenants->items[i];
        if (p->plan->storages.items[t->storage].area == AREA_SCRATCH) {
            changes[t->first] += (int64_t)t->bytes;
            changes[t->last + 1] -= (int64_t)t->bytes;
        }
    }
    int peak = 0;
    for (int position = 1; position < p->order[device].count; position++) {
        changes[position] += changes[position - 1];
        peak = changes[position] > changes[peak] ? position : peak;
    }
    return peak;
}

static void find_largest(planner *p, int device, const tenant_list *tenants) {
    int peak = find_peak(p, device, tenants);
    uint64_t *held = ARENA_NEW(&p->scratch, uint64_t, p->given_count);
    for (int i = 0; i < tenants->count; i++) {
        const tenant *t = &tenants->items[i];
        const storage *s = &p->plan->storages.items[t->storage];
        if (s->area == AREA_SLOT ||
            (s->area == AREA_SCRATCH && t->first <= peak && peak <= t->last)) {
            held[s->node] += s->bytes;
        }
    }
    for (int rank = 0; rank < PLAN_LARGEST; rank++) {
        holding *h = &p->plan->devices[device].largest[rank];
        for (int id = 0; id < p->given_count; id++) {
            *h = held[id] > h->bytes ? (holding){id, held[id]} : *h;
        }
        held[h->node] = 0;
    }
}

void allocate_storages(planner *p) {
    int *numbers = ARENA_NEW(&p->scratch, int, p->plan->storages.count);
    for (int device = 0; device < p->machine->device_count; device++) {
        tenant_list tenants = find_tenants(p, device, numbers);
        allocate_device(p, tenants);
        find_largest(p, device, &tenants);
    }
}
