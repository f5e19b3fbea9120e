#include "base/numbers.h"
#include "executor/device.h"
#include "os/clock.h"

#include <math.h>
#include <stdlib.h>

/* Only lists that are recorded for a timeline have timers. */
static void set_recording(manager *m, bool recording) {
    m->epoch += m->timeline.recording != recording;
    m->timeline.recording = recording;
}

void timeline_clear(manager *m) {
    free(m->timeline.events.items);
    m->timeline = (timeline){0};
}

yk_status timeline_stop(manager *m, const timeline **result, yk_failure *failure) {
    TRY(manager_wait(m, failure));
    set_recording(m, false);
    *result = &m->timeline;
    return YK_OK;
}

yk_status timeline_begin(manager *m, size_t max_events, timeline_labeller *labeller, void *user,
                         yk_failure *failure) {
    TRY(manager_wait(m, failure));
    timeline_clear(m);
    m->timeline = (timeline){.start = clock_seconds(),
                             .max_events = MIN(max_events, INT32_MAX / 2),
                             .labeller = labeller,
                             .user = user};
    set_recording(m, true);
    return YK_OK;
}

yk_status timeline_make_room(manager *m, const plan *p, yk_failure *failure) {
    timeline *t = &m->timeline;
    if (!t->recording) {
        return YK_OK;
    }
    TRY(manager_wait(m, failure));
    size_t needed = (size_t)t->events.count;
    for (int d = m->first; d < m->first + m->count; d++) {
        needed += (size_t)p->devices[d].commands.count;
    }
    t->full = needed > t->max_events;
    set_recording(m, !t->full);
    return YK_OK;
}

/* Once for each recording, since the devices are idle meanwhile. */
static bool label_commands(const timeline *t, replay *r, int index) {
    const device_plan *own = &r->plan->devices[index];
    free(r->labels[index]);
    int *labels = r->labels[index] = calloc((size_t)own->commands.count + 1, sizeof *labels);
    bool done = labels != NULL;
    for (int i = 0; done && i < own->commands.count; i++) {
        labels[i] = t->labeller(t->user, r->plan, &own->commands.items[i]);
        done = labels[i] >= 0;
    }
    return done;
}

yk_status timeline_add_run(manager *m, replay *r, yk_failure *failure) {
    timeline *t = &m->timeline;
    if (!t->recording) {
        return YK_OK;
    }
    bool done = true;
    for (int d = m->first; done && d < m->first + m->count; d++) {
        done = !r->fresh || label_commands(t, r, d);
        t->first_events[d] = t->events.count;
        for (int i = 0; done && i < r->plan->devices[d].commands.count; i++) {
            timeline_event event = {.run = t->runs + 1, .device = d, .label = r->labels[d][i]};
            done = LIST_TRY_ADD(t->events, event);
        }
    }
    if (!done) {
        r->epoch = 0; /* its labels may be incomplete */
        return FAIL_HOST_MEMORY(failure);
    }
    t->runs++;
    t->unread = true;
    return YK_OK;
}

static timeline_event *events_of(const manager *m, int index, const segment *s) {
    return &m->timeline.events.items[m->timeline.first_events[index] + s->first];
}

void timeline_note_submission(manager *m, int index, const segment *s) {
    if (m->timeline.recording) {
        events_of(m, index, s)->start = clock_seconds();
    }
}

void timeline_note_end(manager *m, int index, const segment *s) {
    if (m->timeline.recording) {
        events_of(m, index, s)->end = clock_seconds();
    }
}

/* A segment ended before the host saw that, so each gives an upper bound for the offset from the
 * queue's clock to the host's, and the least is off by the shortest time to wake a thread. That
 * needs no extension, follows drift from run to run, and never shows an effect before its cause on
 * another device. False if the queue has no clock. */
static bool read_lane(const device *d, queue_kind l, hal_interval *intervals, double *offset) {
    const replay *r = d->manager->run.replay;
    const device_plan *own = &r->plan->devices[d->index];
    *offset = INFINITY;
    for (int i = 0; i < own->queues[l].count; i++) {
        const segment *s = &own->queues[l].items[i];
        if (!hal_list_times(r->lists[d->index][l][i], intervals + s->first)) {
            return false;
        }
        double seen = events_of(d->manager, d->index, s)->end;
        *offset = MIN(*offset, seen - intervals[s->first + s->count - 1].end);
    }
    return true;
}

static void place_lane(const device *d, queue_kind l, hal_interval *intervals) {
    const device_plan *own = &d->manager->run.replay->plan->devices[d->index];
    double offset;
    bool has_clock = read_lane(d, l, intervals, &offset);
    for (int i = 0; i < own->queues[l].count; i++) {
        const segment *s = &own->queues[l].items[i];
        timeline_event *events = events_of(d->manager, d->index, s);
        events->queue = l;
        events->clock = EVENT_BY_HOST;
        for (int c = 0; has_clock && c < s->count; c++) {
            events[c].start = intervals[s->first + c].start + offset;
            events[c].end = intervals[s->first + c].end + offset;
            events[c].queue = l;
            events[c].clock = EVENT_BY_DEVICE;
        }
    }
}

static yk_status read_job(worker *w, void *argument, yk_failure *failure) {
    const device *d = argument;
    size_t count = (size_t)d->manager->run.replay->plan->devices[d->index].commands.count;
    hal_interval *intervals = calloc(count + 1, sizeof *intervals);
    if (!intervals) {
        return FAIL_HOST_MEMORY(failure);
    }
    worker_begin(w, d->timeout, phrase_format("reading timestamps"));
    for (queue_kind l = 0; l < QUEUE_COUNT; l++) {
        place_lane(d, l, intervals);
    }
    free(intervals);
    return YK_OK;
}

yk_status timeline_read_run(manager *m, yk_failure *failure) {
    if (!m->timeline.unread) {
        return YK_OK;
    }
    m->timeline.unread = false;
    manager_start_jobs(m, read_job);
    return manager_await_jobs(m, failure);
}
