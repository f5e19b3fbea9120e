#include "support/plan_checker.h"

#include "base/numbers.h"
#include "support/testing.h"

#include <stdlib.h>

/* For each queue, how many of its segments are certainly over. */
typedef struct knowledge {
    int over[YK_MAX_LOCAL_DEVICES][QUEUE_COUNT];
} knowledge;

typedef struct touch {
    int storage;
    int memory; /* tells apart devices, areas, and chunks or slots */
    uint64_t begin;
    uint64_t end;
    bool written;
    int device;
    int queue;
    int segment;
    int command;
    int barriers; /* before it, in its segment */
} touch;

typedef struct checker {
    const plan *plan;
    const machine *machine;
    LIST(touch) touches;
    knowledge *known[YK_MAX_LOCAL_DEVICES][QUEUE_COUNT]; /* at the start of each segment */
    const char *fault;
} checker;

static bool is_ordered(const checker *c, const touch *earlier, const touch *now) {
    if (earlier->device == now->device && earlier->queue == now->queue &&
        earlier->segment == now->segment) {
        return earlier->command == now->command || earlier->barriers < now->barriers;
    }
    return c->known[now->device][now->queue][now->segment].over[earlier->device][earlier->queue] >
           earlier->segment;
}

static void add_touch(checker *c, touch now, span s, bool written) {
    const storage *home = &c->plan->storages.items[s.storage];
    now.storage = s.storage;
    now.memory = (home->index * YK_MAX_DEVICES + home->device) * (AREA_SLOT + 1) + (int)home->area;
    now.begin = home->offset + s.offset;
    now.end = now.begin + s.bytes;
    now.written = written;
    if (home->bytes > c->machine->max_buffer_bytes || now.end > c->machine->max_chunk_bytes ||
        s.offset + s.bytes > home->bytes || home->offset % PLAN_ALIGNMENT != 0) {
        c->fault = "a storage is out of bounds";
    }
    bool defined = written || home->area == AREA_SLOT || home->area == AREA_INPUT;
    for (int i = 0; i < c->touches.count; i++) {
        const touch *earlier = &c->touches.items[i];
        if (earlier->memory != now.memory || earlier->begin >= now.end ||
            now.begin >= earlier->end) {
            continue;
        }
        if ((written || earlier->written) && !is_ordered(c, earlier, &now)) {
            c->fault = "a race";
        }
        if (earlier->written && !written) {
            defined = earlier->storage == now.storage;
        }
    }
    c->fault = defined ? c->fault : "a read of other bytes";
    assert_true(LIST_TRY_ADD(c->touches, now));
}

static void run_segment(checker *c, touch at) {
    const device_plan *d = &c->plan->devices[at.device];
    const segment *s = &d->queues[at.queue].items[at.segment];
    for (at.command = s->first; at.command < s->first + s->count; at.command++) {
        const command *now = &d->commands.items[at.command];
        at.barriers += now->barrier;
        if (now->kind != COMMAND_KERNEL) {
            add_touch(c, at, now->from, false);
            add_touch(c, at, now->to, true);
            continue;
        }
        for (int b = 0; b < now->launch->binding_count; b++) {
            int id = now->launch->storages[b];
            add_touch(c, at, (span){id, 0, c->plan->storages.items[id].bytes},
                      now->launch->written[b]);
        }
    }
}

static void learn(const checker *c, knowledge *k, int device, int queue, int count) {
    for (int d = 0; count > 0 && d < c->plan->device_count; d++) {
        for (int l = 0; l < QUEUE_COUNT; l++) {
            k->over[d][l] = MAX(k->over[d][l], c->known[device][queue][count - 1].over[d][l]);
        }
    }
    k->over[device][queue] = MAX(k->over[device][queue], count);
}

static bool try_next(checker *c, knowledge *done, int device, int queue) {
    int index = done->over[device][queue];
    if (index == c->plan->devices[device].queues[queue].count || !c->known[device][queue]) {
        return false;
    }
    const segment *s = &c->plan->devices[device].queues[queue].items[index];
    knowledge k = {0};
    learn(c, &k, device, queue, index);
    for (int i = 0; i < s->needs.count; i++) {
        const need *n = &s->needs.items[i];
        if (n->count > done->over[n->device][n->queue]) {
            return false;
        }
        learn(c, &k, n->device, (int)n->queue, n->count);
    }
    c->known[device][queue][index] = k;
    run_segment(c, (touch){.device = device, .queue = queue, .segment = index});
    done->over[device][queue]++;
    return true;
}

const char *plan_find_fault(const plan *p, const machine *m) {
    checker c = {p, m};
    int left = 0;
    for (int d = 0; d < p->device_count; d++) {
        for (int l = 0; l < QUEUE_COUNT; l++) {
            c.known[d][l] = calloc((size_t)p->devices[d].queues[l].count + 1, sizeof(knowledge));
            left += p->devices[d].queues[l].count;
        }
    }
    knowledge done = {0};
    for (int before = -1; left != before;) {
        before = left;
        for (int d = 0; d < p->device_count; d++) {
            left -= try_next(&c, &done, d, QUEUE_COMPUTE) + try_next(&c, &done, d, QUEUE_TRANSFER);
        }
    }
    for (int i = 0; i < p->device_count * QUEUE_COUNT; i++) {
        free(c.known[i / QUEUE_COUNT][i % QUEUE_COUNT]);
    }
    free(c.touches.items);
    return left > 0 ? "a deadlock" : c.fault;
}
