#include "ranks/group.h"

#include "base/numbers.h"
#include "os/clock.h"
#include "os/forks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define SHORTEST_NAP 20e-6
#define LONGEST_SLICE 0.2 /* so that a process that was suspended does not blame the others */
#define MAX_RANKS_NAMED 8

enum { TAG_LAST_WORDS, TAG_STATUS, TAG_SPREAD };

/* The fields before the union keep their places in all versions, so that any two can disagree
 * in words. */
typedef struct note {
    char topic[48];
    int32_t status;
    uint32_t steps;
    union {
        uint64_t payload[GROUP_MAX_PAYLOAD / sizeof(uint64_t)];
        char message[sizeof((yk_failure){0}.message)];
    };
} note;

struct rank_group {
    transport *transport;
    process_mark made_in;
    double timeout[2];
    group_watch *watch;
    void *user;
    uint32_t steps;
    uint64_t reading;
    bool failure_is_shared;
    yk_failure broken;

    note *notes;            /* one for each rank */
    rank_message *messages; /* two for each rank, then one for each to carry its last words */
    yk_failure heard;       /* another rank's last words */
    yk_failure spoken;
    rank_message listening;
    void *room;
    size_t room_bytes;
};

int group_rank(const rank_group *g) {
    return g ? g->transport->rank : 0;
}

int group_size(const rank_group *g) {
    return g ? g->transport->size : 1;
}

uint64_t group_host(const rank_group *g) {
    return g->transport->host;
}

void group_set_timeout(rank_group *g, double usual, double slow) {
    g->timeout[0] = usual;
    g->timeout[1] = slow;
}

double group_timeout(const rank_group *g, bool slow) {
    return g->timeout[slow];
}

void group_set_watch(rank_group *g, group_watch *watch, void *user) {
    g->watch = watch;
    g->user = user;
}

yk_status group_health(const rank_group *g, yk_failure *failure) {
    yk_status status = g ? g->broken.status : YK_OK;
    return status == YK_OK ? YK_OK : FAIL(failure, status, "%s", g->broken.message);
}

void group_break(rank_group *g, const yk_failure *failure) {
    if (g->broken.status != YK_OK) {
        return;
    }
    g->broken = *failure;
    if (fork_inherited(g->made_in)) {
        return; /* the transport is the parent's, and its ranks go on */
    }
    failure_set(&g->spoken, failure->status, "rank %d: %s", group_rank(g), failure->message);
    rank_message *last_words = g->messages + 2 * (size_t)group_size(g);
    for (int rank = 0; rank < group_size(g); rank++) {
        last_words[rank] =
            (rank_message){false, rank, TAG_LAST_WORDS, &g->spoken, sizeof g->spoken};
        if (rank != group_rank(g)) {
            g->transport->start(g->transport, &last_words[rank], NULL);
        }
    }
    g->transport->poll(g->transport, &(bool){false}, NULL);
}

static yk_status break_if_failed(rank_group *g, yk_status status, const yk_failure *own,
                                 yk_failure *failure) {
    if (status != YK_OK) {
        group_break(g, own);
    }
    return group_health(g, failure);
}

yk_status group_start(rank_group *g, rank_message *p, yk_failure *failure) {
    TRY(group_health(g, failure));
    yk_failure own;
    return break_if_failed(g, g->transport->start(g->transport, p, &own), &own, failure);
}

yk_status group_poll(rank_group *g, bool *progressed, yk_failure *failure) {
    TRY(group_health(g, failure));
    yk_failure own;
    yk_status status = g->transport->poll(g->transport, progressed, &own);
    if (g->listening.done) {
        g->heard.message[sizeof g->heard.message - 1] = '\0';
        failure_set(&g->broken, g->heard.status ? g->heard.status : YK_ERROR_DEVICE, "%s",
                    g->heard.message);
    }
    return break_if_failed(g, status, &own, failure);
}

static yk_status call_watch(rank_group *g, bool *working, yk_failure *failure) {
    yk_failure own;
    return break_if_failed(g, g->watch ? g->watch(g->user, working, &own) : YK_OK, &own, failure);
}

static yk_status time_out(rank_group *g, const stall_clock *clock, yk_failure *failure) {
    phrase ranks = {""};
    int named = 0;
    for (int rank = 0; rank < group_size(g) && named <= MAX_RANKS_NAMED; rank++) {
        bool late = false;
        for (int i = 0; i < clock->count; i++) {
            late |= clock->messages[i].peer == rank && !clock->messages[i].done;
        }
        if (late) {
            ranks = named == MAX_RANKS_NAMED
                        ? phrase_format("%s, ...", ranks.text)
                        : phrase_format("%s%s%d", ranks.text, named ? ", " : "", rank);
            named++;
        }
    }
    yk_failure own;
    failure_set(
        &own, YK_ERROR_TIMEOUT,
        "rank%s %s did not answer in %g s while %s; if that is only slow, raise the time-out",
        named > 1 ? "s" : "", ranks.text, clock->limit, clock->activity);
    return break_if_failed(g, own.status, &own, failure);
}

static bool all_done(const rank_message *messages, int count) {
    while (count > 0 && messages[count - 1].done) {
        count--;
    }
    return count == 0;
}

yk_status stall_clock_tick(stall_clock *clock, rank_group *g, bool progressed,
                           yk_failure *failure) {
    double now = clock_seconds();
    double slice = clock->last_tick > 0 ? MIN(now - clock->last_tick, LONGEST_SLICE) : 0;
    clock->stalled = progressed ? 0 : clock->stalled + slice;
    clock->last_tick = now;
    return clock->stalled > clock->limit && !all_done(clock->messages, clock->count)
               ? time_out(g, clock, failure)
               : YK_OK;
}

double stall_clock_nap(const stall_clock *clock) {
    return MIN(MAX(clock->stalled / 16, SHORTEST_NAP), GROUP_LONGEST_NAP);
}

static yk_status exchange(rank_group *g, int count, double limit, const char *activity,
                          yk_failure *failure) {
    for (int i = 0; i < count; i++) {
        TRY(group_start(g, &g->messages[i], failure));
    }
    stall_clock clock = {g->messages, count, limit, activity};
    while (!all_done(g->messages, count)) {
        bool progressed = false;
        yk_status status = group_poll(g, &progressed, failure);
        if (all_done(g->messages, count)) {
            break; /* a rank that has left this status exchange may have failed since */
        }
        TRY(status);
        bool working = false;
        TRY(call_watch(g, &working, failure));
        TRY(stall_clock_tick(&clock, g, progressed || working, failure));
        clock_sleep(stall_clock_nap(&clock));
    }
    return YK_OK;
}

static yk_status read_failures(rank_group *g, yk_failure *failure) {
    const note *first = NULL;
    bool alike = true;
    for (note *n = g->notes; n < g->notes + group_size(g); n++) {
        if (n->status != YK_OK) {
            n->message[sizeof n->message - 1] = '\0';
            first = first ? first : n;
            alike &= strcmp(n->message, first->message) == 0;
        } else {
            alike = false;
        }
    }
    g->failure_is_shared = first != NULL;
    if (!first) {
        return YK_OK;
    }
    return FAIL(failure, (yk_status)first->status, "%s%s",
                alike ? "" : phrase_format("rank %d: ", (int)(first - g->notes)).text,
                first->message);
}

/* Every rank finds this by itself, so nobody needs last words. */
static yk_status check_topics(rank_group *g, yk_failure *failure) {
    const note *first = g->notes;
    for (const note *n = first + 1; n < first + group_size(g); n++) {
        if (strncmp(n->topic, first->topic, sizeof n->topic) != 0 || n->steps != first->steps) {
            failure_set(&g->broken, YK_ERROR_ARGUMENT,
                        "the ranks disagree: rank 0 is %.48s at step %u, and rank %d is %.48s "
                        "at step %u; all must make the same calls in the same order",
                        first->topic, first->steps, (int)(n - first), n->topic, n->steps);
            break;
        }
    }
    return group_health(g, failure);
}

yk_status group_exchange_status(rank_group *g, const status_exchange *m, yk_failure *failure) {
    if (!g || (m->status != YK_OK && g->failure_is_shared)) {
        return m->status;
    }
    TRY(call_watch(g, &(bool){false}, failure));
    note *own = &g->notes[group_rank(g)];
    memset(own->topic, 0, sizeof own->topic);
    (void)snprintf(own->topic, sizeof own->topic, "%s", m->topic);
    own->status = (int32_t)m->status;
    own->steps = g->steps;
    size_t bytes = m->bytes;
    if (m->status != YK_OK) {
        bytes = 1 + (size_t)snprintf(own->message, sizeof own->message, "%s",
                                     failure ? failure->message : "it has failed");
    } else if (bytes > 0) {
        memcpy(own->payload, m->payload, bytes);
    }
    int count = 0;
    for (int rank = 0; rank < group_size(g); rank++) {
        if (rank != group_rank(g)) {
            g->messages[count++] =
                (rank_message){true, rank, TAG_STATUS, &g->notes[rank], sizeof(note)};
            g->messages[count++] =
                (rank_message){false, rank, TAG_STATUS, own, offsetof(note, payload) + bytes};
        }
    }
    TRY(exchange(g, count, g->timeout[m->slow], m->topic, failure));
    TRY(read_failures(g, failure));
    return check_topics(g, failure);
}

const void *group_payload(const rank_group *g, int rank) {
    return g->notes[rank].payload;
}

void group_note_shared_failure(rank_group *g) {
    g->failure_is_shared = true;
}

void group_begin_work(rank_group *g) {
    if (g) {
        g->failure_is_shared = false;
    }
}

void group_begin_step(rank_group *g) {
    if (g) {
        group_begin_work(g);
        g->steps++;
        g->reading = 0;
    }
}

void group_forget_steps(rank_group *g) {
    g->steps = 0;
}

void group_note_reading(rank_group *g, const void *facts, size_t bytes) {
    if (g) {
        g->reading = XXH3_64bits_withSeed(facts, bytes, g->reading);
    }
}

uint64_t group_reading(const rank_group *g) {
    return g->reading;
}

void *group_room(rank_group *g, size_t bytes) {
    if (bytes > g->room_bytes && g->broken.status == YK_OK) {
        free(g->room);
        g->room = malloc(bytes);
        g->room_bytes = g->room ? bytes : 0;
    }
    return bytes <= g->room_bytes ? g->room : NULL;
}

yk_status group_spread(rank_group *g, int source, bool to_all, void *data, size_t bytes,
                       yk_failure *failure) {
    void *room = group_room(g, bytes);
    if (!room) {
        yk_failure own;
        return break_if_failed(g, FAIL_HOST_MEMORY(&own), &own, failure);
    }
    bool sends = group_rank(g) == source;
    int count = 0;
    for (int rank = 0; rank < (to_all ? group_size(g) : 1); rank++) {
        if (rank != source && (sends || rank == group_rank(g))) {
            g->messages[count++] =
                (rank_message){!sends, sends ? rank : source, TAG_SPREAD, room, bytes};
        }
    }
    if (sends) {
        memcpy(room, data, bytes);
    }
    TRY(exchange(g, count, g->timeout[0], "passing a value on", failure));
    if (!sends && count > 0) {
        memcpy(data, room, bytes);
    }
    return YK_OK;
}

static void release(rank_group *g, transport *t) {
    if (t->close(t, g && g->broken.status != YK_OK) && g) {
        free(g->notes);
        free(g->messages);
        free(g->room);
        free(g);
    }
}

yk_status group_open(transport *t, rank_group **result, yk_failure *failure) {
    rank_group *g = calloc(1, sizeof *g);
    yk_status status = g ? YK_OK : FAIL_HOST_MEMORY(failure);
    if (g) {
        g->transport = t;
        g->made_in = fork_mark();
        g->notes = calloc((size_t)t->size, sizeof *g->notes);
        g->messages = calloc(3 * (size_t)t->size, sizeof *g->messages);
        g->listening = (rank_message){true, ANY_RANK, TAG_LAST_WORDS, &g->heard, sizeof g->heard};
        status = g->notes && g->messages ? t->start(t, &g->listening, failure)
                                         : FAIL_HOST_MEMORY(failure);
    }
    if (status != YK_OK) {
        release(g, t);
        return status;
    }
    *result = g;
    return YK_OK;
}

void group_leave(rank_group *g) {
    group_begin_work(g);
    /* A rank that brought a failure has not looked at the topics, and would wait for this one. */
    if (group_exchange_status(g, &(status_exchange){"closing its context"}, NULL) != YK_OK) {
        group_break(g, &(yk_failure){YK_ERROR_ARGUMENT, "it has closed its context"});
    }
}

void group_close(rank_group *g) {
    if (g && !fork_inherited(g->made_in)) {
        release(g, g->transport);
    }
}
