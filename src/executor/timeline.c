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

yk_status timeline_begin(manager *m, size_t max_events, timeline_captioner *captioner, void *user,
                         yk_failure *failure) {
    TRY(manager_wait(m, failure));
    timeline_clear(m);
    m->timeline = (timeline){.start = clock_seconds(),
                             .max_events = MIN(max_events, INT32_MAX / 2),
                             .captioner = captioner,
                             .user = user};
    set_recording(m, true);
    return YK_OK;
}

static size_t count_commands(const manager *m, const plan *p) {
    size_t count = 0;
    for (int d = m->first; d < m->first + m->count; d++) {
        count += (size_t)p->devices[d].commands.count;
    }
    return count;
}

yk_status timeline_make_room(manager *m, const plan *p, yk_failure *failure) {
    timeline *t = &m->timeline;
    if (!t->recording || (size_t)t->events.count + count_commands(m, p) <= t->max_events) {
        return YK_OK;
    }
    TRY(manager_wait(m, failure));
    t->full = true;
    set_recording(m, false);
    return YK_OK;
}

/* Once for each recording, since the devices are idle meanwhile. */
static bool caption_commands(const timeline *t, replay *r, int index) {
    const device_plan *own = &r->plan->devices[index];
    free(r->captions[index]);
    int *captions = r->captions[index] = calloc((size_t)own->commands.count + 1, sizeof *captions);
    bool done = captions != NULL;
    for (int i = 0; done && i < own->commands.count; i++) {
        captions[i] = t->captioner(t->user, r->plan, &own->commands.items[i]);
        done = captions[i] >= 0;
    }
    return done;
}

/* The events are added now, so that ending the run cannot fail. They show only once it has ended.
 */
static bool add_events(timeline *t, run *r, int index) {
    int count = r->replay->plan->devices[index].commands.count;
    timed_part *part = &r->timed[index - r->manager->first];
    *part = (timed_part){calloc((size_t)count + 1, sizeof *part->intervals),
                         calloc((size_t)count + 1, sizeof *part->sightings), t->events.count};
    bool done =
        part->intervals && part->sightings && (!r->fresh || caption_commands(t, r->replay, index));
    for (int i = 0; done && i < count; i++) {
        timeline_event event = {
            .run = t->runs + 1, .device = index, .caption = r->replay->captions[index][i]};
        done = LIST_TRY_ADD(t->events, event);
    }
    return done;
}

yk_status timeline_begin_run(run *r, yk_failure *failure) {
    manager *m = r->manager;
    timeline *t = &m->timeline;
    for (int d = m->first; t->recording && d < m->first + m->count; d++) {
        if (!add_events(t, r, d)) {
            r->replay->epoch = 0; /* its captions may be incomplete */
            return FAIL_HOST_MEMORY(failure);
        }
    }
    t->runs += t->recording;
    return YK_OK;
}

void timeline_drop_run(run *r) {
    for (timed_part *part = r->timed; part < r->timed + r->manager->count; part++) {
        free(part->intervals);
        free(part->sightings);
        *part = (timed_part){0};
    }
}

void timeline_note_submission(run *r, int index, const segment *s) {
    const timed_part *part = &r->timed[index - r->manager->first];
    if (part->sightings) {
        part->sightings[s->first].submitted = clock_seconds();
    }
}

void timeline_note_end(run *r, int index, const segment *s, hal_list *list) {
    const timed_part *part = &r->timed[index - r->manager->first];
    if (part->sightings) {
        part->sightings[s->first].ended = clock_seconds();
        part->sightings[s->first].has_clock = hal_list_times(list, part->intervals + s->first);
    }
}

/* A segment ended before the host saw that, so each gives an upper bound for the offset from the
 * queue's clock to the host's, and the least is off by the shortest time to wake a thread. That
 * needs no extension, follows drift from run to run, and never shows an effect before its cause on
 * another device. False if the queue has no clock. */
static bool find_offset(const timed_part *part, const segment *segments, int count,
                        double *offset) {
    *offset = INFINITY;
    for (const segment *s = segments; s < segments + count; s++) {
        const sighting *seen = &part->sightings[s->first];
        if (!seen->has_clock) {
            return false;
        }
        *offset = MIN(*offset, seen->ended - part->intervals[s->first + s->count - 1].end);
    }
    return true;
}

static void place_queue(const run *r, int index, queue_kind queue) {
    const timed_part *part = &r->timed[index - r->manager->first];
    const segment *segments = r->replay->plan->devices[index].queues[queue].items;
    int count = r->replay->plan->devices[index].queues[queue].count;
    double offset;
    bool has_clock = find_offset(part, segments, count, &offset);
    for (int i = 0; i < count; i++) {
        const segment *s = &segments[i];
        const sighting *seen = &part->sightings[s->first];
        timeline_event *events = r->manager->timeline.events.items + part->first_event + s->first;
        for (int c = 0; c < (has_clock ? s->count : 1); c++) {
            const hal_interval *interval = &part->intervals[s->first + c];
            events[c].submitted = seen->submitted;
            events[c].start = has_clock ? interval->start + offset : seen->submitted;
            events[c].end = has_clock ? interval->end + offset : seen->ended;
            events[c].queue = queue;
            events[c].clock = has_clock ? EVENT_BY_DEVICE : EVENT_BY_HOST;
        }
    }
}

void timeline_end_run(run *r) {
    const manager *m = r->manager;
    for (int d = m->first; r->timed[0].sightings && d < m->first + m->count; d++) {
        for (queue_kind q = 0; q < QUEUE_COUNT; q++) {
            place_queue(r, d, q);
        }
    }
    timeline_drop_run(r);
}
