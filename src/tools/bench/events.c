#include "tools/bench/events.h"

#include <stdlib.h>

static bool precedes(const timed_event *a, const timed_event *b) {
    return a->time != b->time ? a->time < b->time : a->turn < b->turn;
}

bool events_add(event_queue *q, double seconds, event added) {
    const timed_event timed = {q->now + seconds, q->added++, added};
    if (!LIST_TRY_ADD(q->heap, timed)) {
        return false;
    }
    timed_event *heap = q->heap.items;
    int at = q->heap.count - 1;
    for (; at > 0 && precedes(&timed, &heap[(at - 1) / 2]); at = (at - 1) / 2) {
        heap[at] = heap[(at - 1) / 2];
    }
    heap[at] = timed;
    return true;
}

bool events_take(event_queue *q, event *next) {
    if (q->heap.count == 0) {
        return false;
    }
    timed_event *heap = q->heap.items;
    q->now = heap[0].time;
    *next = heap[0].event;
    const timed_event last = heap[--q->heap.count];
    int at = 0;
    for (int child = 1; child < q->heap.count; at = child, child = 2 * at + 1) {
        child += child + 1 < q->heap.count && precedes(&heap[child + 1], &heap[child]);
        if (!precedes(&heap[child], &last)) {
            break;
        }
        heap[at] = heap[child];
    }
    heap[at] = last;
    return true;
}

void events_free(event_queue *q) {
    free(q->heap.items);
    *q = (event_queue){0};
}
