/* The ranks of a run. All of them make the same calls in the same order, and they check that in
 * status exchanges: each tells all others what it is about to do, or that it has failed.
 *
 * A failure that a status exchange reports is shared: every rank has it, and they can go on. After
 * a time-out, a rank's last words or a status exchange on different topics, the group is broken for
 * good. */
#ifndef YOKE_RANKS_GROUP_H
#define YOKE_RANKS_GROUP_H

#include "base/text.h"
#include "ranks/transport.h"

#define GROUP_MAX_PAYLOAD 32768
#define GROUP_FIRST_FREE_TAG 8
#define GROUP_LONGEST_NAP 1e-3

typedef struct rank_group rank_group;

/* Does what must go on during a wait, and may start messages. It sets `working` while this rank has
 * work that the others may be waiting for, and gives the failure after which it cannot go on. */
typedef yk_status group_watch(void *user, bool *working, yk_failure *failure);

/* Takes over the transport, even if it fails. */
yk_status group_open(transport *t, rank_group **result, yk_failure *failure);

/* Meets the others for the last time, or tells them why it cannot. Both allow NULL. */
void group_leave(rank_group *g);
void group_close(rank_group *g);

/* NULL is a group of one. */
int group_rank(const rank_group *g);
int group_size(const rank_group *g);
uint64_t group_host(const rank_group *g);

/* Seconds without progress: the usual, and while others may be compiling or writing a file. */
void group_set_timeout(rank_group *g, double usual, double slow);
double group_timeout(const rank_group *g, bool slow);

/* Status exchanges call it. NULL for none. */
void group_set_watch(rank_group *g, group_watch *watch, void *user);

typedef struct status_exchange {
    const char *topic; /* "running a step" */
    yk_status status;  /* of this rank, whose words are in the failure */
    bool slow;
    const void *payload;
    size_t bytes;
} status_exchange;

/* Gives the failure of the first rank that has one. A failure that is shared already needs no
 * status exchange. */
yk_status group_exchange_status(rank_group *g, const status_exchange *m, yk_failure *failure);

/* What a rank brought to the last status exchange, if that succeeded. */
const void *group_payload(const rank_group *g, int rank);

/* For a failure that each rank has found by itself in the payloads. */
void group_note_shared_failure(rank_group *g);

/* Starts work in which no failure is shared yet. NULL is allowed. */
void group_begin_work(rank_group *g);

/* Likewise, and counts it, so that a rank which has abandoned a step is found out. */
void group_begin_step(rank_group *g);

/* For ranks that know they may have stopped at different steps. */
void group_forget_steps(rank_group *g);

/* Adds to the hash of how this step's own rows were read. NULL is allowed. */
void group_note_reading(rank_group *g, const void *facts, size_t bytes);
uint64_t group_reading(const rank_group *g);

/* After a status exchange: copies a rank's bytes to all others, or to the first alone. */
yk_status group_spread(rank_group *g, int source, bool to_all, void *data, size_t bytes,
                       yk_failure *failure);

/* For exchanges with tags of their own. Their memory comes from the group, which may have to leak
 * it; it is valid until the next call of this function. NULL for lack of memory. */
void *group_room(rank_group *g, size_t bytes);
yk_status group_start(rank_group *g, rank_message *p, yk_failure *failure);
yk_status group_poll(rank_group *g, bool *progressed, yk_failure *failure);

/* Counts the time that a wait for messages goes without progress. */
typedef struct stall_clock {
    const rank_message *messages;
    int count;
    double limit;
    const char *activity;
    double stalled; /* these two start as 0 */
    double last_tick;
} stall_clock;

/* Call after each poll. Past the limit it breaks the group, naming the ranks that are late. */
yk_status stall_clock_tick(stall_clock *clock, rank_group *g, bool progressed, yk_failure *failure);

/* The seconds to sleep before the next poll, which grow with the stall. */
double stall_clock_nap(const stall_clock *clock);

/* Breaks it, if it is whole, and tells the others why. */
void group_break(rank_group *g, const yk_failure *failure);

/* Why it is broken, if it is. NULL is allowed. */
yk_status group_health(const rank_group *g, yk_failure *failure);

#endif
