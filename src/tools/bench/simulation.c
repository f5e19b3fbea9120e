/* Segments run as the device manager runs them. A device's worker submits one at a time, once what
 * it needs from other devices has arrived, and each queue runs them in that order. A copy gets an
 * equal part of its host's memory, among those under way when it starts. Each direction of a
 * network port serves one message at a time.
 *
 * Steps follow each other, so the plan is played twice: the second time without the uploads that
 * the first has sent ahead. */
#include "tools/bench/simulation.h"

#include "base/numbers.h"

#include <math.h>
#include <stdlib.h>

/* What one segment sends to another host. */
typedef struct message {
    int segment;
    int rank;
    int host;
    uint64_t bytes;
    double arrival;
} message;

typedef struct flight {
    int segment;
    bool ahead; /* it belongs to the next step */
    double submitted;
    double end;
} flight;

/* A time is infinite while it depends on something that has not been played. */
typedef struct queue_run {
    int submitted; /* these two count the step's own segments */
    int completed;
    int launched; /* and these two all flights */
    int landed;
    flight *flights;
    double *ends; /* of its own segments */
    double ready; /* when the next of those can be submitted */
    double start; /* of the next command */
    int next_command;
    double copying_until;
    LIST(message) messages;
} queue_run;

typedef struct device_run {
    double worker_free;
    double copying_until; /* of the worker */
    int ahead;            /* early inputs that it has submitted */
    double ahead_ready;   /* when it can submit the next */
} device_run;

typedef struct host_run {
    double sending_free;
    double receiving_free;
} host_run;

typedef struct player {
    const plan *plan;
    const machine *machine;
    const hardware *hardware;
    queue_run *queues; /* QUEUE_COUNT for each device */
    device_run *devices;
    host_run *hosts;
    simulated result;
} player;

static queue_run *queue_of(const player *p, int device, queue_kind l) {
    return &p->queues[device * QUEUE_COUNT + (int)l];
}

static int count_segments(const player *p, int index) {
    return p->plan->devices[index / QUEUE_COUNT].queues[index % QUEUE_COUNT].count;
}

static const segment *segment_at(const player *p, int index, int number) {
    return &p->plan->devices[index / QUEUE_COUNT].queues[index % QUEUE_COUNT].items[number];
}

static bool add_to_message(queue_run *sender, int segment_index, const machine_device *to,
                           uint64_t bytes) {
    for (int i = sender->messages.count - 1; i >= 0; i--) {
        message *known = &sender->messages.items[i];
        if (known->segment == segment_index && known->rank == to->rank) {
            known->bytes += bytes;
            return true;
        }
    }
    return LIST_TRY_ADD(sender->messages, (message){segment_index, to->rank, to->host, bytes});
}

/* An outbox goes to a rank once, however many of its devices need it. */
static bool find_messages(player *p) {
    outbox_source *sources = plan_find_outbox_sources(p->plan);
    int *sent_to = calloc((size_t)p->plan->storages.count + 1, sizeof *sent_to); /* rank plus one */
    bool done = sources && sent_to;
    for (int d = 0; done && d < p->plan->device_count; d++) {
        const machine_device *to = &p->machine->devices[d];
        for (int i = 0; i < p->plan->devices[d].commands.count; i++) {
            const command *c = &p->plan->devices[d].commands.items[i];
            const outbox_source *from = c->inbox >= 0 ? &sources[c->from.storage] : NULL;
            if (from && sent_to[c->from.storage] != to->rank + 1 &&
                p->machine->devices[from->device].host != to->host) {
                sent_to[c->from.storage] = to->rank + 1;
                done &= add_to_message(queue_of(p, from->device, from->queue), from->segment, to,
                                       c->from.bytes);
            }
        }
    }
    free(sources);
    free(sent_to);
    return done;
}

/* The analyzer follows make_room's loop for a few queues, and takes the rest to have no arrays. */
// NOLINTBEGIN(clang-analyzer-core.NullDereference)

/* When the first `count` of a queue's own segments are over. */
static double end_of(const queue_run *run, int count) {
    return count == 0 ? 0 : run->completed < count ? INFINITY : run->ends[count - 1];
}

/* When a queue can take a further submission. */
static double room_time(const queue_run *run) {
    int oldest = run->launched - PLAN_MAX_IN_FLIGHT;
    return oldest < 0 ? 0 : oldest < run->landed ? run->flights[oldest].end : INFINITY;
}

static double arrival_time(const player *p, const need *n, int receiver) {
    const queue_run *other = queue_of(p, n->device, n->queue);
    double arrival = end_of(other, n->count);
    for (int i = 0; isfinite(arrival) && i < other->messages.count; i++) {
        const message *sent = &other->messages.items[i];
        if (sent->segment < n->count && sent->rank == p->machine->devices[receiver].rank) {
            arrival = MAX(arrival, sent->arrival);
        }
    }
    return arrival;
}

/* A device orders its own two queues, so there a segment need only have been submitted. */
static double ready_time(const player *p, int index) {
    const queue_run *run = &p->queues[index];
    if (run->submitted == count_segments(p, index)) {
        return INFINITY;
    }
    const segment *s = segment_at(p, index, run->submitted);
    int device = index / QUEUE_COUNT;
    double ready = room_time(run);
    for (int i = 0; isfinite(ready) && i < s->needs.count; i++) {
        const need *n = &s->needs.items[i];
        double arrival = n->device != device ? arrival_time(p, n, device)
                         : queue_of(p, device, n->queue)->submitted < n->count ? INFINITY
                                                                               : 0;
        ready = MAX(ready, arrival);
    }
    return ready;
}

static double start_time(const player *p, int index) {
    const queue_run *run = &p->queues[index];
    if (run->landed == run->launched) {
        return INFINITY;
    }
    const flight *next = &run->flights[run->landed];
    queue_kind other = index % QUEUE_COUNT == QUEUE_COMPUTE ? QUEUE_TRANSFER : QUEUE_COMPUTE;
    const need *n =
        segment_find_need(segment_at(p, index, next->segment), index / QUEUE_COUNT, other);
    double awaited = n ? end_of(queue_of(p, n->device, other), n->count) : 0;
    return MAX(MAX(next->submitted, awaited), run->landed ? next[-1].end : 0);
}

/* The caller has the next step once the fetches of all devices have arrived. One piece goes ahead
 * at a time, while the device has work. */
static double ahead_time(const player *p, int device) {
    const device_plan *own = &p->plan->devices[device];
    if (p->devices[device].ahead == own->early_segments) {
        return INFINITY;
    }
    const queue_run *copies = queue_of(p, device, QUEUE_TRANSFER);
    const queue_run *compute = queue_of(p, device, QUEUE_COMPUTE);
    double time = MAX(end_of(copies, own->early_segments), end_of(compute, own->arrival_segments));
    time = MAX(time, room_time(copies));
    for (int d = 0; d < p->plan->device_count; d++) {
        time = MAX(time, end_of(queue_of(p, d, QUEUE_COMPUTE), p->plan->devices[d].fetch_segments));
    }
    for (int i = 0; i < copies->launched; i++) {
        double end = i < copies->landed ? copies->flights[i].end : INFINITY;
        time = copies->flights[i].ahead ? MAX(time, end) : time;
    }
    double over = MAX(end_of(copies, own->queues[QUEUE_TRANSFER].count),
                      end_of(compute, own->queues[QUEUE_COMPUTE].count));
    return time < over ? time : INFINITY;
}

static double occupy(double *free_from, double start, double seconds) {
    *free_from = MAX(*free_from, start) + seconds;
    return *free_from;
}

/* The copies that are under way in the memory of a device's host. */
static int count_copies(const player *p, int device, double now) {
    int host = p->machine->devices[device].host;
    int copies = 0;
    for (int d = 0; d < p->plan->device_count; d++) {
        if (p->machine->devices[d].host == host) {
            copies += (p->devices[d].copying_until > now) +
                      (queue_of(p, d, QUEUE_COMPUTE)->copying_until > now) +
                      (queue_of(p, d, QUEUE_TRANSFER)->copying_until > now);
        }
    }
    return copies;
}

/* The caller has packed an input that goes ahead, and the worker makes every other copy. */
static void submit(player *p, int index, bool ahead, double now) {
    const hardware *h = p->hardware;
    int device = index / QUEUE_COUNT;
    queue_run *run = &p->queues[index];
    device_run *own = &p->devices[device];
    int number = ahead ? own->ahead++ : run->submitted++;
    preparation copied =
        cost_of_preparing(h, p->plan, p->machine, segment_at(p, index, number), device);
    uint64_t bytes = copied.relayed + (ahead ? 0 : copied.packed);
    own->copying_until =
        now + (bytes ? cost_of_host_copy(h, bytes, count_copies(p, device, now)) : 0);
    own->worker_free = own->copying_until + h->submission_seconds;
    run->flights[run->launched++] = (flight){number, ahead, own->worker_free};
    run->ready = INFINITY;
    p->result.submissions += index < QUEUE_COUNT;
}

static void send_messages(player *p, int index, double now) {
    const hardware *h = p->hardware;
    queue_run *sender = &p->queues[index];
    host_run *host = &p->hosts[p->machine->devices[index / QUEUE_COUNT].host];
    for (int i = 0; i < sender->messages.count; i++) {
        message *sent = &sender->messages.items[i];
        if (sent->segment == sender->completed) {
            double seconds = cost_of_message(h, sent->bytes);
            double left = occupy(&host->sending_free, now, seconds);
            sent->arrival = occupy(&p->hosts[sent->host].receiving_free, left - seconds, seconds) +
                            h->network_seconds;
        }
    }
}

static void land(player *p, int index) {
    queue_run *run = &p->queues[index];
    flight *ended = &run->flights[run->landed++];
    ended->end = run->start;
    if (!ended->ahead) {
        send_messages(p, index, ended->end);
        run->ends[run->completed++] = ended->end;
    }
    p->result.seconds = MAX(p->result.seconds, ended->end);
    run->next_command = 0;
    run->start = INFINITY;
}

/* Runs a copy, and the kernels up to the next one, since only copies compete with other queues.
 * Gives whether the segment is over. */
static bool advance(player *p, int index) {
    const hardware *h = p->hardware;
    queue_run *run = &p->queues[index];
    const segment *s = segment_at(p, index, run->flights[run->landed].segment);
    const command *commands = p->plan->devices[index / QUEUE_COUNT].commands.items + s->first;
    do {
        const command *c = &commands[run->next_command++];
        run->start += c > commands && command_continues(c - 1, c) ? 0 : h->kernel_seconds;
        if (c->kind == COMMAND_KERNEL) {
            double seconds = cost_of_kernel(h, c);
            run->start += seconds;
            p->result.busy_seconds += h->kernel_seconds + seconds;
        } else {
            run->start += cost_of_transfer(h, c->from.bytes,
                                           count_copies(p, index / QUEUE_COUNT, run->start));
            run->copying_until = run->start;
        }
    } while (run->next_command < s->count && commands[run->next_command].kind == COMMAND_KERNEL);
    bool over = run->next_command == s->count;
    if (over) {
        land(p, index);
    }
    return over;
}

// NOLINTEND(clang-analyzer-core.NullDereference)

typedef enum event_kind { EVENT_COMMAND, EVENT_SUBMISSION, EVENT_AHEAD } event_kind;

typedef struct event {
    double time;
    event_kind kind;
    int queue;
} event;

static void consider(event *first, event other) {
    *first = other.time < first->time ? other : *first;
}

static void update_times(player *p, int first_device, int end) {
    for (int index = first_device * QUEUE_COUNT; index < end * QUEUE_COUNT; index++) {
        queue_run *run = &p->queues[index];
        run->ready = isinf(run->ready) ? ready_time(p, index) : run->ready;
        run->start = isinf(run->start) ? start_time(p, index) : run->start;
    }
    for (int d = first_device; d < end; d++) {
        p->devices[d].ahead_ready = ahead_time(p, d);
    }
}

static event next_event(const player *p) {
    event first = {INFINITY};
    for (int index = 0; index < p->plan->device_count * QUEUE_COUNT; index++) {
        const queue_run *run = &p->queues[index];
        const device_run *own = &p->devices[index / QUEUE_COUNT];
        consider(&first, (event){run->start, EVENT_COMMAND, index});
        consider(&first, (event){MAX(run->ready, own->worker_free), EVENT_SUBMISSION, index});
        if (index % QUEUE_COUNT == QUEUE_TRANSFER) {
            consider(&first, (event){MAX(own->ahead_ready, own->worker_free), EVENT_AHEAD, index});
        }
    }
    return first;
}

static void begin_step(player *p) {
    p->result = (simulated){0};
    for (int d = 0; d < p->plan->device_count; d++) {
        for (queue_kind l = 0; l < QUEUE_COUNT; l++) {
            queue_run *run = queue_of(p, d, l);
            run->submitted = run->completed = l == QUEUE_TRANSFER ? p->devices[d].ahead : 0;
            run->launched = run->landed = 0;
            run->ready = run->start = INFINITY;
            run->copying_until = 0;
            for (int i = 0; i < run->completed; i++) {
                run->ends[i] = 0;
            }
        }
        p->devices[d] = (device_run){0};
        p->hosts[d] = (host_run){0};
    }
}

/* Gives whether anything went ahead. */
static bool play_step(player *p) {
    begin_step(p);
    update_times(p, 0, p->plan->device_count);
    bool any_ahead = false;
    for (event e = next_event(p); isfinite(e.time); e = next_event(p)) {
        if (e.kind != EVENT_COMMAND) {
            any_ahead |= e.kind == EVENT_AHEAD;
            submit(p, e.queue, e.kind == EVENT_AHEAD, e.time);
            update_times(p, e.queue / QUEUE_COUNT, e.queue / QUEUE_COUNT + 1);
        } else if (advance(p, e.queue)) {
            update_times(p, 0, p->plan->device_count);
        }
    }
    return any_ahead;
}

static bool make_room(player *p) {
    bool done = p->queues && p->devices && p->hosts;
    for (int index = 0; done && index < p->plan->device_count * QUEUE_COUNT; index++) {
        size_t most = (size_t)count_segments(p, index) +
                      (size_t)p->plan->devices[index / QUEUE_COUNT].early_segments + 1;
        p->queues[index].ends = calloc(most, sizeof(double));
        p->queues[index].flights = calloc(most, sizeof(flight));
        done = p->queues[index].ends && p->queues[index].flights;
    }
    return done;
}

bool simulate_plan(const plan *p, const machine *m, const hardware *h, simulated *result) {
    size_t count = (size_t)p->device_count;
    player game = {p,
                   m,
                   h,
                   calloc(count * QUEUE_COUNT, sizeof(queue_run)),
                   calloc(count, sizeof(device_run)),
                   calloc(count, sizeof(host_run))};
    bool done = make_room(&game) && find_messages(&game);
    if (done && play_step(&game)) {
        play_step(&game);
    }
    *result = game.result;
    result->host = cost_of_step(h, p, m);
    for (size_t i = 0; game.queues && i < count * QUEUE_COUNT; i++) {
        free(game.queues[i].ends);
        free(game.queues[i].flights);
        free(game.queues[i].messages.items);
    }
    free(game.queues);
    free(game.devices);
    free(game.hosts);
    return done;
}
