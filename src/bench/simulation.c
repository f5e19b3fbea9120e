/* Segments run as the device manager runs them: each lane in order, once their needs have arrived.
 * A copy gets an equal part of its host's memory, among those under way when it starts. Each
 * direction of a network port serves one message at a time. */
#include "bench/simulation.h"

#include "base/numbers.h"

#include <math.h>
#include <stdlib.h>

typedef struct outbox {
    int lane; /* counted over all devices */
    int segment;
    int fresh_for; /* the last rank that it was counted for, plus one */
} outbox;

/* What one segment sends to another host. */
typedef struct message {
    int segment;
    int rank;
    int host;
    double bytes;
    double arrival;
} message;

typedef struct lane_run {
    int next;
    int next_command;
    double clock; /* when the next command can start */
    double copying_until;
    double *ends; /* of its segments */
    LIST(message) messages;
} lane_run;

typedef struct host_run {

    double sending_free;
    double receiving_free;
} host_run;

typedef struct player {
    const plan *plan;
    const machine *machine;
    const hardware *hardware;
    lane_run *lanes;
    host_run *hosts;
    simulated result;
} player;

static double seconds_for(double amount, double rate) {
    return rate > 0 ? amount / rate : 0;
}

static const segment *next_segment(const player *p, int index) {
    const device_plan *own = &p->plan->devices[index / LANE_COUNT];
    int next = p->lanes[index].next;
    return next < own->lanes[index % LANE_COUNT].count ? &own->lanes[index % LANE_COUNT].items[next]
                                                       : NULL;
}

static bool add_to_message(lane_run *sender, int segment_index, const machine_device *to,
                           double bytes) {
    for (int i = sender->messages.count - 1; i >= 0; i--) {
        message *known = &sender->messages.items[i];
        if (known->segment == segment_index && known->rank == to->rank) {
            known->bytes += bytes;
            return true;
        }
    }
    return LIST_TRY_ADD(sender->messages, (message){segment_index, to->rank, to->host, bytes});
}

static bool find_messages(player *p, outbox *outboxes) {
    for (int index = 0; index < p->plan->device_count * LANE_COUNT; index++) {
        const device_plan *own = &p->plan->devices[index / LANE_COUNT];
        for (int i = 0; i < own->lanes[index % LANE_COUNT].count; i++) {
            const segment *s = &own->lanes[index % LANE_COUNT].items[i];
            for (int c = s->first; c < s->first + s->count; c++) {
                if (own->commands.items[c].kind == COMMAND_DOWNLOAD) {
                    outboxes[own->commands.items[c].to.storage] = (outbox){index, i};
                }
            }
        }
    }
    bool done = true;
    for (int d = 0; d < p->plan->device_count; d++) {
        const machine_device *to = &p->machine->devices[d];
        for (int i = 0; i < p->plan->devices[d].commands.count; i++) {
            const command *c = &p->plan->devices[d].commands.items[i];
            outbox *from = c->inbox >= 0 ? &outboxes[c->from.storage] : NULL;
            if (from && from->fresh_for != to->rank + 1 &&
                p->machine->devices[from->lane / LANE_COUNT].host != to->host) {
                from->fresh_for = to->rank + 1;
                done &=
                    add_to_message(&p->lanes[from->lane], from->segment, to, (double)c->from.bytes);
            }
        }
    }
    return done;
}

/* When all that a lane's next segment needs is there; infinity if some of it has not run. */
static double ready_time(const player *p, int index, const segment *s) {
    int device = index / LANE_COUNT;
    double ready = 0;
    for (int i = 0; i < s->needs.count; i++) {
        const need *n = &s->needs.items[i];
        const lane_run *other = &p->lanes[n->device * LANE_COUNT + (int)n->lane];
        if (!other->ends || other->next < n->count) {
            return INFINITY;
        }
        double arrival = other->ends[n->count - 1];
        for (int k = 0; n->device != device && k < other->messages.count; k++) {
            const message *sent = &other->messages.items[k];
            if (sent->segment < n->count && sent->rank == p->machine->devices[device].rank) {
                arrival = MAX(arrival, sent->arrival);
            }
        }
        /* A device orders its own two queues, without the host. */
        ready = MAX(ready, arrival + (n->device == device ? 0 : p->hardware->submission_seconds));
    }
    return ready;
}

static double occupy(double *free_from, double start, double seconds) {
    *free_from = MAX(*free_from, start) + seconds;
    return *free_from;
}

static void send_messages(player *p, lane_run *sender, host_run *host) {
    const hardware *h = p->hardware;
    for (int i = 0; i < sender->messages.count; i++) {
        message *sent = &sender->messages.items[i];
        if (sent->segment == sender->next) {
            double seconds = seconds_for(sent->bytes, h->network_rate);
            double left = occupy(&host->sending_free, sender->clock, seconds);
            sent->arrival = occupy(&p->hosts[sent->host].receiving_free, left - seconds, seconds) +
                            h->network_seconds;
        }
    }
}

static double copy_seconds(const player *p, int index, double bytes) {
    int copies = 1;
    for (int other = 0; other < p->plan->device_count * LANE_COUNT; other++) {
        copies += p->lanes[other].copying_until > p->lanes[index].clock &&
                  p->machine->devices[other / LANE_COUNT].host ==
                      p->machine->devices[index / LANE_COUNT].host;
    }
    return MAX(seconds_for(bytes, p->hardware->link_rate),
               seconds_for(copies * bytes, p->hardware->host_rate));
}

/* Runs a copy, or the kernels up to the next one, since only copies compete with other lanes. */
static void advance(player *p, int index, double start) {
    const hardware *h = p->hardware;
    lane_run *run = &p->lanes[index];
    const segment *s = next_segment(p, index);
    const command *commands = p->plan->devices[index / LANE_COUNT].commands.items + s->first;
    host_run *host = &p->hosts[p->machine->devices[index / LANE_COUNT].host];
    run->clock = start;
    do {
        const command *c = &commands[run->next_command++];
        double seconds = h->kernel_seconds + (c->kind == COMMAND_KERNEL
                                                  ? seconds_for(c->work, h->work_rate)
                                                  : copy_seconds(p, index, (double)c->from.bytes));
        run->clock += seconds;
        if (c->kind == COMMAND_KERNEL) {
            p->result.busy_seconds += seconds;
        } else {
            run->copying_until = run->clock;
        }
    } while (run->next_command < s->count && commands[run->next_command].kind == COMMAND_KERNEL);
    if (run->next_command == s->count) {
        send_messages(p, run, host);
        run->ends[run->next++] = run->clock;
        run->next_command = 0;
        p->result.seconds = MAX(p->result.seconds, run->clock);
    }
}

static void play(player *p, double *starts) {
    int count = p->plan->device_count * LANE_COUNT;
    for (int index = 0; index < count; index++) {
        starts[index] = INFINITY;
        p->lanes[index].clock = p->hardware->submission_seconds;
    }
    for (bool ended = true;;) {
        int first = 0;
        for (int index = 0; index < count; index++) {
            const segment *s = ended && isinf(starts[index]) ? next_segment(p, index) : NULL;
            if (s) {
                double ready = ready_time(p, index, s);
                starts[index] = MAX(p->lanes[index].clock, ready);
            }
            first = starts[index] < starts[first] ? index : first;
        }
        if (isinf(starts[first])) {
            return;
        }
        advance(p, first, starts[first]);
        ended = p->lanes[first].next_command == 0;
        starts[first] = ended ? INFINITY : p->lanes[first].clock;
    }
}

bool simulate_plan(const plan *p, const machine *m, const hardware *h, simulated *result) {
    size_t count = (size_t)p->device_count * LANE_COUNT;
    player game = {p, m, h, calloc(count, sizeof(lane_run)), calloc(count, sizeof(host_run))};
    outbox *outboxes = calloc((size_t)p->storages.count + 1, sizeof *outboxes);
    double *starts = calloc(count, sizeof *starts);
    bool done = game.lanes && game.hosts && outboxes && starts;
    for (size_t i = 0; done && i < count; i++) {
        int segments = p->devices[i / LANE_COUNT].lanes[i % LANE_COUNT].count;
        game.lanes[i].ends = calloc((size_t)segments + 1, sizeof(double));
        done = game.lanes[i].ends != NULL;
    }
    done = done && find_messages(&game, outboxes);
    if (done) {
        play(&game, starts);
        *result = game.result;
    }
    for (size_t i = 0; game.lanes && i < count; i++) {
        free(game.lanes[i].ends);
        free(game.lanes[i].messages.items);
    }
    free(game.lanes);
    free(game.hosts);
    free(outboxes);
    free(starts);
    return done;
}
