/* Which outboxes of a plan cross between ranks. An outbox goes to a rank once, however many of its
 * devices need it, and fetches go to all. */
#include "base/numbers.h"
#include "executor/remote/remote.h"

#include <stdlib.h>
#include <xxhash.h>

typedef struct item {
    int peer;
    int device;
    int queue;
    int segment;
    int outbox;
} item;

typedef struct sorter {
    const plan *plan;
    const machine *machine;
    int rank;
    outbox_source *origins;
    LIST(item) items;
    bool lacks_memory;
} sorter;

static void deliver(sorter *s, int outbox, int receiver) {
    const outbox_source *from = &s->origins[outbox];
    item added = {0, from->device, (int)from->queue, from->segment, outbox};
    int sender = s->machine->devices[added.device].rank;
    added.peer = sender == s->rank ? receiver : sender;
    if (sender != receiver && (sender == s->rank || receiver == s->rank)) {
        s->lacks_memory |= !LIST_TRY_ADD(s->items, added);
    }
}

static void find_items(sorter *s) {
    for (int d = 0; d < s->plan->device_count; d++) {
        for (int i = 0; i < s->plan->devices[d].commands.count; i++) {
            const command *c = &s->plan->devices[d].commands.items[i];
            if (c->inbox >= 0) {
                deliver(s, c->from.storage, s->machine->devices[d].rank);
            }
        }
    }
    int ranks = s->machine->devices[s->machine->device_count - 1].rank + 1;
    for (int i = 0; i < s->plan->fetches.count; i++) {
        for (int rank = 0; rank < ranks; rank++) {
            deliver(s, s->plan->fetches.items[i].storage, rank);
        }
    }
}

static int compare_items(const void *first, const void *second) {
    const item *a = first;
    const item *b = second;
    const int differences[] = {a->peer - b->peer, a->device - b->device, a->queue - b->queue,
                               a->segment - b->segment};
    for (size_t i = 0; i < COUNT_OF(differences); i++) {
        if (differences[i]) {
            return differences[i];
        }
    }
    return a->outbox - b->outbox;
}

static bool add_item(message_table *result, const item *next, size_t bytes) {
    planned_message *last =
        result->planned.count ? &result->planned.items[result->planned.count - 1] : NULL;
    bool joins = last && last->peer == next->peer && last->device == next->device &&
                 (int)last->queue == next->queue && last->segment == next->segment &&
                 last->bytes + bytes <= MESSAGE_MAX_BYTES;
    if (!joins && !LIST_TRY_ADD(result->planned,
                                (planned_message){next->peer, next->device, (queue_kind)next->queue,
                                                  next->segment, result->outboxes.count,
                                                  .offset = result->bytes})) {
        return false;
    }
    last = &result->planned.items[result->planned.count - 1];
    last->count++;
    last->bytes += bytes;
    result->offsets[next->outbox] = result->bytes;
    result->bytes += bytes;
    return LIST_TRY_ADD(result->outboxes, next->outbox);
}

static void pack_messages(sorter *s, message_table *result) {
    qsort(s->items.items, (size_t)s->items.count, sizeof(item), compare_items);
    for (int i = 0; !s->lacks_memory && i < s->items.count; i++) {
        const item *next = &s->items.items[i];
        if (i == 0 || compare_items(next - 1, next) != 0) {
            s->lacks_memory = !add_item(result, next, s->plan->storages.items[next->outbox].bytes);
        }
    }
}

/* Equal plans compute the same, whatever the addresses in the process that made them. */
static uint64_t hash_plan(const plan *p) {
    uint64_t hash = 0;
    for (int d = 0; d < p->device_count; d++) {
        for (int i = 0; i < p->devices[d].commands.count; i++) {
            const command *c = &p->devices[d].commands.items[i];
            const uint64_t facts[] = {
                c->source_hash[0],         c->from.bytes,          c->from.offset, c->to.offset,
                (uint64_t)c->from.storage, (uint64_t)c->to.storage};
            hash = XXH3_64bits_withSeed(facts, sizeof facts, hash);
            if (c->launch) {
                hash =
                    XXH3_64bits_withSeed(c->launch->arguments, sizeof c->launch->arguments, hash);
                hash = XXH3_64bits_withSeed(c->launch->storages, sizeof c->launch->storages, hash);
            }
        }
    }
    return hash;
}

bool message_table_sort(message_table *result, const plan *p, const machine *m, int rank) {
    size_t storages = (size_t)p->storages.count + 1;
    *result =
        (message_table){.offsets = calloc(storages, sizeof(size_t)), .plan_hash = hash_plan(p)};
    sorter s = {p, m, rank, plan_find_outbox_sources(p)};
    s.lacks_memory = !result->offsets || !s.origins;
    if (!s.lacks_memory) {
        find_items(&s);
    }
    if (s.items.items) {
        pack_messages(&s, result);
    }
    free(s.origins);
    free(s.items.items);
    return !s.lacks_memory;
}

void message_table_free(message_table *sorted) {
    free(sorted->planned.items);
    free(sorted->outboxes.items);
    free(sorted->offsets);
}
