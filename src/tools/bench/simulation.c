/* Plays steps in a row as the executor runs them, with two in flight. The executor's own rules
 * (executor/progress.h) decide what a device's worker submits next, and costs.h gives the times.
 *
 * A worker does one thing at a time, and each queue runs its submissions in order. Each direction
 * of a network port serves one message at a time. The caller takes no time to record a step, and a
 * step ends on all ranks at once. */
#include "tools/bench/simulation.h"

#include "base/numbers.h"
#include "executor/progress.h"
#include "tools/bench/host_memory.h"

#include <stdlib.h>

/* The first steps find the devices idle and their inputs unsent, so only the later ones count. */
#define WARMING_STEPS 2
#define TIMED_STEPS 2

#define IN_FLIGHT 2

/* The subject of each is a device, unless this says otherwise. */
typedef enum happening {
    COPIED,    /* a copy may have ended in the memory of the subject, a host */
    PACKED,    /* the subject, a thread, has packed an input */
    SUBMITTED, /* the worker has submitted a segment */
    ADVANCED,  /* the subject, a queue, is ready for its next command */
    ARRIVED,   /* the subject, a message, has reached its rank; the number is its step */
} happening;

/* What one segment sends to another rank. */
typedef struct message {
    int queue; /* counted over all devices */
    int segment;
    int rank;
    int host;
    uint64_t bytes;
} message;

typedef struct flight {
    int step;
    int segment;
    int awaited_flights; /* of the device's other queue, beside what the plan names */
} flight;

typedef struct queue_state {
    flight flights[PLAN_MAX_IN_FLIGHT];
    int launched;
    int landed;
    int next_command;
    bool busy;
    LIST(int) messages;
} queue_state;

/* A device's worker, or a rank's caller. */
typedef struct thread_state {
    bool busy;
    int step;
    int device;     /* whose inputs it packs */
    int next_input; /* of the plan's */
    turn turn;      /* that it submits */
} thread_state;

/* The steps whose inputs have been taken on by a thread, and those whose inputs are in staging. */
typedef struct device_state {
    int claimed;
    int packed;
} device_state;

typedef struct host_state {
    host_memory memory;
    int changes; /* of its flows; each outdates the COPIED events before it */
    double sending_free;
    double receiving_free;
} host_state;

typedef struct player {
    const plan *plan;
    const machine *machine;
    const hardware *hardware;
    doubling doubling;
    int rank_count;

    event_queue events;
    bool lacks_memory;
    int earlier; /* the number of the earlier step in flight */
    int queued;  /* steps so far */

    run_counts *counts;    /* IN_FLIGHT for each rank, which steps take in turn */
    queue_state *queues;   /* QUEUE_COUNT for each device */
    thread_state *threads; /* the workers, and then the callers */
    device_state *devices;
    host_state *hosts;
    LIST(message) messages;
} player;

static int rank_of(const player *p, int device) {
    return p->machine->devices[device].rank;
}

static run_counts *counts_of(const player *p, int rank, int step) {
    return &p->counts[rank * IN_FLIGHT + step % IN_FLIGHT];
}

static const segment *segment_of(const player *p, int queue, int number) {
    return &p->plan->devices[queue / QUEUE_COUNT].queues[queue % QUEUE_COUNT].items[number];
}

static int other_queue(int queue) {
    return queue % QUEUE_COUNT == QUEUE_COMPUTE ? queue + 1 : queue - 1;
}

static void expect(player *p, double seconds, happening what, int subject, int number) {
    p->lacks_memory |= !events_add(&p->events, seconds, (event){(int)what, subject, number});
}

static bool add_to_message(player *p, message added) {
    queue_state *sender = &p->queues[added.queue];
    for (int i = sender->messages.count - 1; i >= 0; i--) {
        message *known = &p->messages.items[sender->messages.items[i]];
        if (known->segment == added.segment && known->rank == added.rank) {
            known->bytes += added.bytes;
            return true;
        }
    }
    return LIST_TRY_ADD(p->messages, added) &&
           LIST_TRY_ADD(sender->messages, p->messages.count - 1);
}

/* An outbox goes to a rank once, however many of its devices need it. */
static bool find_messages(player *p) {
    outbox_source *sources = plan_find_outbox_sources(p->plan);
    int *sent_to = calloc((size_t)p->plan->storages.count + 1, sizeof *sent_to); /* rank plus one */
    bool done = sources && sent_to;
    for (int d = 0; done && d < p->plan->device_count; d++) {
        const machine_device *to = &p->machine->devices[d];
        for (int i = 0; done && i < p->plan->devices[d].commands.count; i++) {
            const command *c = &p->plan->devices[d].commands.items[i];
            const outbox_source *from = c->inbox >= 0 ? &sources[c->from.storage] : NULL;
            if (from && sent_to[c->from.storage] != to->rank + 1 &&
                rank_of(p, from->device) != to->rank) {
                sent_to[c->from.storage] = to->rank + 1;
                done =
                    add_to_message(p, (message){from->device * QUEUE_COUNT + (int)from->queue,
                                                from->segment, to->rank, to->host, c->from.bytes});
            }
        }
    }
    free(sources);
    free(sent_to);
    return done;
}

static void await_copy(player *p, int host) {
    host_state *own = &p->hosts[host];
    own->changes++;
    if (own->memory.flows.count > 0) {
        expect(p, host_memory_wait(&own->memory), COPIED, host, own->changes);
    }
}

static void begin_copy(player *p, int device, flow copy) {
    int host = p->machine->devices[device].host;
    p->lacks_memory |= !host_memory_add(&p->hosts[host].memory, p->events.now, copy);
    await_copy(p, host);
}

static void end_copy(player *p, int host, int change) {
    if (change == p->hosts[host].changes) {
        flow ended = host_memory_take(&p->hosts[host].memory, p->events.now);
        expect(p, ended.seconds, (happening)ended.sequel.kind, ended.sequel.subject, 0);
        await_copy(p, host);
    }
}

/* Starts on the thread's next input. False if it has packed them all. */
static bool pack_input(player *p, int thread) {
    thread_state *t = &p->threads[thread];
    while (t->next_input < p->plan->inputs.count) {
        const storage *s = &p->plan->storages.items[p->plan->inputs.items[t->next_input++].storage];
        if (s->device == t->device) {
            begin_copy(p, t->device,
                       (flow){cost_of_host_copy(p->hardware, s->bytes), {PACKED, thread}});
            return true;
        }
    }
    return false;
}

/* Has a thread pack a device's inputs for a step, unless another thread has taken that on. */
static bool claim_inputs(player *p, int thread, int device, int step) {
    if (step >= p->queued || p->devices[device].claimed != step) {
        return false;
    }
    p->devices[device].claimed++;
    p->threads[thread] = (thread_state){.busy = true, .step = step, .device = device};
    expect(p, 0, PACKED, thread, 0);
    return true;
}

static void wake_caller(player *p, int rank) {
    int thread = p->plan->device_count + rank;
    for (int d = 0; !p->threads[thread].busy && d < p->plan->device_count; d++) {
        if (rank_of(p, d) == rank) {
            claim_inputs(p, thread, d, p->devices[d].claimed);
        }
    }
}

static void begin_submission(player *p, int device, turn next) {
    const segment *s = segment_of(p, device * QUEUE_COUNT + (int)next.queue, next.segment);
    uint64_t relayed = cost_of_preparing(p->hardware, p->plan, p->machine, s, device).relayed;
    p->threads[device] =
        (thread_state){.busy = true, .step = p->earlier + next.is_later, .turn = next};
    begin_copy(p, device,
               (flow){cost_of_host_copy(p->hardware, relayed),
                      {SUBMITTED, device},
                      p->hardware->submission_seconds});
}

/* As in the executor, a worker packs inputs only while it has nothing to submit. */
static void wake_worker(player *p, int device) {
    int packed = p->devices[device].packed;
    if (p->threads[device].busy || claim_inputs(p, device, device, p->earlier) ||
        packed <= p->earlier) {
        return;
    }
    const run_counts *earlier = counts_of(p, rank_of(p, device), p->earlier);
    const run_counts *later = counts_of(p, rank_of(p, device), p->earlier + 1);
    turn next;
    if (progress_next_turn(earlier, packed > p->earlier + 1 ? later : NULL, device, &next)) {
        begin_submission(p, device, next);
    } else if (progress_is_submitted(earlier, device)) {
        claim_inputs(p, device, device, p->earlier + 1);
    }
}

static void wake_workers(player *p, int rank) {
    for (int d = 0; d < p->plan->device_count; d++) {
        if (rank_of(p, d) == rank) {
            wake_worker(p, d);
        }
    }
}

static void go_on_packing(player *p, int thread) {
    thread_state *t = &p->threads[thread];
    if (!pack_input(p, thread)) {
        int device = t->device;
        t->busy = false;
        p->devices[device].packed++;
        wake_worker(p, device);
        wake_caller(p, rank_of(p, device));
    }
}

/* Starts the queue's next submission, if the device's other queue has got far enough. */
static void wake_queue(player *p, int queue) {
    queue_state *own = &p->queues[queue];
    if (own->busy || own->landed == own->launched) {
        return;
    }
    int device = queue / QUEUE_COUNT;
    queue_kind other = (queue_kind)(other_queue(queue) % QUEUE_COUNT);
    const flight *next = &own->flights[own->landed % PLAN_MAX_IN_FLIGHT];
    const need *n = segment_find_need(segment_of(p, queue, next->segment), device, other);
    int completed = counts_of(p, rank_of(p, device), next->step)->queues[device][other].completed;
    if ((!n || completed >= n->count) &&
        p->queues[other_queue(queue)].landed >= next->awaited_flights) {
        own->busy = true;
        own->next_command = 0;
        expect(p, 0, ADVANCED, queue, 0);
    }
}

static void end_submission(player *p, int device) {
    thread_state *worker = &p->threads[device];
    const turn *t = &worker->turn;
    int queue = device * QUEUE_COUNT + (int)t->queue;
    queue_state *own = &p->queues[queue];
    own->flights[own->launched++ % PLAN_MAX_IN_FLIGHT] = (flight){
        worker->step, t->segment, t->follows_all ? p->queues[other_queue(queue)].launched : 0};
    counts_of(p, rank_of(p, device), worker->step)->queues[device][t->queue].submitted++;
    worker->busy = false;
    wake_queue(p, queue);
    wake_worker(p, device);
}

static double occupy(double *free_from, double start, double seconds) {
    *free_from = MAX(*free_from, start) + seconds;
    return *free_from;
}

/* The time from now until a message has arrived. */
static double send(player *p, const message *sent) {
    int host = p->machine->devices[sent->queue / QUEUE_COUNT].host;
    if (host == sent->host) {
        return 0;
    }
    double seconds = cost_of_message(p->hardware, sent->bytes);
    double left = occupy(&p->hosts[host].sending_free, p->events.now, seconds);
    double received = occupy(&p->hosts[sent->host].receiving_free, left - seconds, seconds);
    return received + p->hardware->network_seconds - p->events.now;
}

static void receive(player *p, const message *sent, int step) {
    queue_progress *seen = &counts_of(p, sent->rank, step)
                                ->queues[sent->queue / QUEUE_COUNT][sent->queue % QUEUE_COUNT];
    seen->completed = MAX(seen->completed, sent->segment + 1);
    wake_workers(p, sent->rank);
}

static void end_flight(player *p, int queue) {
    queue_state *own = &p->queues[queue];
    const flight ended = own->flights[own->landed++ % PLAN_MAX_IN_FLIGHT];
    int device = queue / QUEUE_COUNT;
    own->busy = false;
    counts_of(p, rank_of(p, device), ended.step)->queues[device][queue % QUEUE_COUNT].completed++;
    for (int i = 0; i < own->messages.count; i++) {
        const message *sent = &p->messages.items[own->messages.items[i]];
        if (sent->segment == ended.segment) {
            expect(p, send(p, sent), ARRIVED, own->messages.items[i], ended.step);
        }
    }
    wake_queue(p, queue);
    wake_queue(p, other_queue(queue));
    wake_workers(p, rank_of(p, device));
}

/* Runs a copy, and the kernels up to the next one, since only copies compete with other queues.
 * False if the submission has no commands left. */
static bool advance(player *p, int queue) {
    const hardware *h = p->hardware;
    queue_state *own = &p->queues[queue];
    const segment *s = segment_of(p, queue, own->flights[own->landed % PLAN_MAX_IN_FLIGHT].segment);
    const command *commands = p->plan->devices[queue / QUEUE_COUNT].commands.items + s->first;
    if (own->next_command == s->count) {
        return false;
    }
    const command *first = &commands[own->next_command];
    flow run = {cost_of_transfer(h, first->kind == COMMAND_KERNEL ? 0 : first->from.bytes),
                {ADVANCED, queue}};
    do {
        const command *c = &commands[own->next_command++];
        run.seconds += c > commands && command_continues(c - 1, c) ? 0 : h->kernel_seconds;
        run.seconds += c->kind == COMMAND_KERNEL ? cost_of_kernel(h, c) : 0;
    } while (own->next_command < s->count && commands[own->next_command].kind == COMMAND_KERNEL);
    begin_copy(p, queue / QUEUE_COUNT, run);
    return true;
}

static bool earlier_is_complete(const player *p) {
    for (int d = 0; d < p->plan->device_count; d++) {
        if (!progress_is_complete(counts_of(p, rank_of(p, d), p->earlier), d)) {
            return false;
        }
    }
    return true;
}

/* A plan whose inputs exist only once in staging has one step in flight. */
static void queue_steps(player *p) {
    for (; p->queued < p->earlier + (p->doubling.inputs ? IN_FLIGHT : 1); p->queued++) {
        for (int rank = 0; rank < p->rank_count; rank++) {
            progress_begin(counts_of(p, rank, p->queued), p->plan,
                           p->queued > p->earlier && !p->doubling.exchange);
        }
    }
    for (int rank = 0; rank < p->rank_count; rank++) {
        wake_workers(p, rank);
        wake_caller(p, rank);
    }
}

/* Plays until the earlier step has ended, and gives that time. */
static double play_step(player *p) {
    queue_steps(p);
    bool ended = false;
    for (event e; !ended && events_take(&p->events, &e);) {
        switch ((happening)e.kind) {
        case COPIED:
            end_copy(p, e.subject, e.number);
            break;
        case PACKED:
            go_on_packing(p, e.subject);
            break;
        case SUBMITTED:
            end_submission(p, e.subject);
            break;
        case ARRIVED:
            receive(p, &p->messages.items[e.subject], e.number);
            break;
        case ADVANCED:
            if (!advance(p, e.subject)) {
                end_flight(p, e.subject);
                ended = earlier_is_complete(p);
            }
            break;
        }
    }
    p->earlier++;
    return p->events.now;
}

static double play(player *p) {
    for (int host = 0; host < p->plan->device_count; host++) {
        p->hosts[host].memory.rate = p->hardware->host_rate;
    }
    double start = 0;
    double end = 0;
    for (int step = 0; step < WARMING_STEPS + TIMED_STEPS; step++) {
        end = play_step(p);
        start = step < WARMING_STEPS ? end : start;
    }
    return (end - start) / TIMED_STEPS;
}

static double count_busy_seconds(const plan *p, const hardware *h) {
    double seconds = 0;
    for (const device_plan *own = p->devices; own < p->devices + p->device_count; own++) {
        for (const command *c = own->commands.items; c < own->commands.items + own->commands.count;
             c++) {
            seconds += c->kind == COMMAND_KERNEL ? h->kernel_seconds + cost_of_kernel(h, c) : 0;
        }
    }
    return seconds;
}

bool simulate_plan(const plan *p, const machine *m, const hardware *h, simulated *result) {
    size_t devices = (size_t)p->device_count;
    int ranks = m->devices[p->device_count - 1].rank + 1;
    player game = {p,
                   m,
                   h,
                   progress_doubling(p, m),
                   ranks,
                   .counts = calloc((size_t)ranks * IN_FLIGHT, sizeof(run_counts)),
                   .queues = calloc(devices * QUEUE_COUNT, sizeof(queue_state)),
                   .threads = calloc(devices + (size_t)ranks, sizeof(thread_state)),
                   .devices = calloc(devices, sizeof(device_state)),
                   .hosts = calloc(devices, sizeof(host_state))};
    bool ready = game.counts && game.queues && game.threads && game.devices && game.hosts &&
                 find_messages(&game);
    *result = (simulated){
        .seconds = ready ? play(&game) : 0,
        .busy_seconds = count_busy_seconds(p, h),
        .submissions =
            p->devices[0].queues[QUEUE_COMPUTE].count + p->devices[0].queues[QUEUE_TRANSFER].count,
        .host = cost_of_step(h, p, m),
    };
    for (size_t i = 0; game.queues && i < devices * QUEUE_COUNT; i++) {
        free(game.queues[i].messages.items);
    }
    for (size_t i = 0; game.hosts && i < devices; i++) {
        free(game.hosts[i].memory.flows.items);
    }
    events_free(&game.events);
    free(game.messages.items);
    free(game.counts);
    free(game.queues);
    free(game.threads);
    free(game.devices);
    free(game.hosts);
    return ready && !game.lacks_memory;
}
