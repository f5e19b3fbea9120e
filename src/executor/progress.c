#include "executor/progress.h"

#include "base/numbers.h"

#include <limits.h>

/* Staging is pinned host memory. Inputs may take this part of a device's memory a second time. */
#define INPUT_PART 16

/* A step that exchanges more than this is so long that one wait for the host does not count. */
#define MAX_DOUBLED_EXCHANGE (4 * MIB)

static uint64_t area_bytes(const device_plan *own, area a) {
    uint64_t bytes = 0;
    for (int i = 0; i < own->chunks[a].count; i++) {
        bytes += own->chunks[a].items[i];
    }
    return bytes;
}

doubling progress_doubling(const plan *p, const machine *m) {
    doubling fits = {true, true};
    for (int d = 0; d < p->device_count; d++) {
        const device_plan *own = &p->devices[d];
        uint64_t room = m->devices[d].memory_bytes / INPUT_PART;
        uint64_t inputs = area_bytes(own, AREA_INPUT);
        uint64_t exchange = area_bytes(own, AREA_OUTBOX) + area_bytes(own, AREA_INBOX) +
                            area_bytes(own, AREA_BUNDLE);
        fits.inputs &= inputs <= room;
        fits.exchange &= exchange <= MAX_DOUBLED_EXCHANGE && inputs + exchange <= room;
    }
    return fits;
}

static int first_exchanging_segment(const device_plan *own, queue_kind queue) {
    for (int i = 0; i < own->queues[queue].count; i++) {
        const segment *s = &own->queues[queue].items[i];
        const command *commands = own->commands.items + s->first;
        for (const command *c = commands; c < commands + s->count; c++) {
            if (c->kind == COMMAND_DOWNLOAD || (c->kind == COMMAND_UPLOAD && c->inbox >= 0)) {
                return i;
            }
        }
    }
    return INT_MAX;
}

void progress_begin(run_counts *counts, const plan *p, bool shares_exchange) {
    counts->plan = p;
    for (int d = 0; d < p->device_count; d++) {
        for (queue_kind q = 0; q < QUEUE_COUNT; q++) {
            int first = shares_exchange ? first_exchanging_segment(&p->devices[d], q) : INT_MAX;
            counts->queues[d][q] = (queue_progress){.first_shared = first};
        }
    }
}

static int count_segments(const run_counts *counts, int device, queue_kind queue) {
    return counts->plan->devices[device].queues[queue].count;
}

bool progress_is_submitted(const run_counts *counts, int device) {
    bool all = true;
    for (queue_kind q = 0; q < QUEUE_COUNT; q++) {
        all &= counts->queues[device][q].submitted == count_segments(counts, device, q);
    }
    return all;
}

bool progress_is_complete(const run_counts *counts, int device) {
    bool all = true;
    for (queue_kind q = 0; q < QUEUE_COUNT; q++) {
        all &= counts->queues[device][q].completed == count_segments(counts, device, q);
    }
    return all;
}

bool progress_has_fetches(const run_counts *counts, int device) {
    return counts->queues[device][QUEUE_COMPUTE].completed >=
           counts->plan->devices[device].fetch_segments;
}

static int count_in_flight(const run_counts *counts, int device, queue_kind queue) {
    return counts
               ? counts->queues[device][queue].submitted - counts->queues[device][queue].completed
               : 0;
}

/* The queue's next segment if it has all that it needs of its own run, or else NULL. A device
 * orders its own two queues, so a segment of the other queue need only have been submitted. */
static const segment *find_ready(const run_counts *counts, int device, queue_kind queue) {
    int index = counts->queues[device][queue].submitted;
    if (index == count_segments(counts, device, queue)) {
        return NULL;
    }
    const segment *s = &counts->plan->devices[device].queues[queue].items[index];
    for (const need *n = s->needs.items; n < s->needs.items + s->needs.count; n++) {
        const queue_progress *other = &counts->queues[n->device][n->queue];
        if ((n->device == device ? other->submitted : other->completed) < n->count) {
            return NULL;
        }
    }
    return s;
}

static int count_early(const run_counts *counts, int device, queue_kind queue) {
    return queue == QUEUE_TRANSFER ? counts->plan->devices[device].early_segments : 0;
}

/* Whether the earlier run has finished with the memory in which early inputs arrive. */
static bool has_taken_inputs(const run_counts *earlier, int device) {
    const device_plan *own = &earlier->plan->devices[device];
    return earlier->queues[device][QUEUE_COMPUTE].completed >= own->arrival_segments &&
           earlier->queues[device][QUEUE_TRANSFER].completed >= own->early_segments;
}

/* Early inputs go one piece at a time while the earlier run may still have gradients to send. */
static bool may_follow(const run_counts *earlier, const run_counts *later, int device,
                       queue_kind queue) {
    const queue_progress *own = &later->queues[device][queue];
    bool is_last = progress_is_submitted(earlier, device);
    if (own->submitted < count_early(later, device, queue)) {
        return has_taken_inputs(earlier, device) && (is_last || own->completed == own->submitted);
    }
    return is_last && own->submitted < own->first_shared;
}

/* The later run's first segment on each queue must come after the earlier run's work on the other
 * queue. Waiting for a segment of its own run does that too, unless that is an early input. */
static bool must_follow_all(const run_counts *earlier, const run_counts *later, int device,
                            const turn *t) {
    queue_kind other = t->queue == QUEUE_COMPUTE ? QUEUE_TRANSFER : QUEUE_COMPUTE;
    const segment *s = &later->plan->devices[device].queues[t->queue].items[t->segment];
    const need *own = segment_find_need(s, device, other);
    return t->segment == count_early(later, device, t->queue) &&
           count_in_flight(earlier, device, other) > 0 &&
           (!own || own->count <= count_early(later, device, other));
}

/* Of the two queues, the one whose next segment comes first in the plan. */
static bool find_turn(const run_counts *earlier, const run_counts *later, int device, turn *next) {
    const run_counts *counts = next->is_later ? later : earlier;
    const segment *first = NULL;
    for (queue_kind q = 0; q < QUEUE_COUNT; q++) {
        const segment *s = find_ready(counts, device, q);
        int in_flight = count_in_flight(earlier, device, q) + count_in_flight(later, device, q);
        if (s && in_flight < PLAN_MAX_IN_FLIGHT && (!first || s->first < first->first) &&
            (!next->is_later || may_follow(earlier, later, device, q))) {
            first = s;
            next->queue = q;
            next->segment = counts->queues[device][q].submitted;
        }
    }
    return first != NULL;
}

bool progress_next_turn(const run_counts *earlier, const run_counts *later, int device,
                        turn *next) {
    *next = (turn){.is_later = false};
    if (find_turn(earlier, later, device, next)) {
        return true;
    }
    next->is_later = true;
    if (!later || !find_turn(earlier, later, device, next)) {
        return false;
    }
    next->follows_all = must_follow_all(earlier, later, device, next);
    return true;
}
