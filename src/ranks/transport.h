/* Messages between the processes of a run. No call blocks, and one thread makes them all. */
#ifndef YOKE_RANKS_TRANSPORT_H
#define YOKE_RANKS_TRANSPORT_H

#include "base/failure.h"

#define ANY_RANK (-1)
#define MESSAGE_MAX_BYTES (INT32_C(1) << 30)

/* It and its data must stay until it is done. Those of one sender and tag arrive in their order. */
typedef struct rank_message {
    bool receiving;
    int peer; /* a receiver's may be ANY_RANK */
    int tag;
    void *data;
    size_t bytes; /* for a receiver, the most that it takes */
    bool done;
} rank_message;

typedef struct transport transport;

struct transport {
    int rank;
    int size;
    uint64_t host; /* equal for the ranks of one host */

    yk_status (*start)(transport *t, rank_message *p, yk_failure *failure);

    /* Marks the messages that are done, and says whether there were any. */
    yk_status (*poll)(transport *t, bool *progressed, yk_failure *failure);

    /* Cancels what it can, and frees itself. False if some message's memory must never be freed. */
    bool (*close)(transport *t, bool broken);
};

#endif
