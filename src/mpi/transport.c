/* The transport over MPI, with non-blocking calls of MPI 3.0 alone. */
#include "base/arena.h"
#include "base/options.h"
#include "os/clock.h"
#include "runtime/opening.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>
#include <yoke/mpi.h>

#define NAP_SECONDS 1e-3
#define CLOSING_SECONDS 0.5

/* A pointer with a name, for lists. */
typedef struct message_link {
    rank_message *rank_message;
} message_link;

typedef struct mpi_transport {
    transport base;
    MPI_Comm communicator;
    MPI_Request *requests; /* for each of the pending messages */
    int *finished;
    int capacity;
    LIST(message_link) pending;
} mpi_transport;

static yk_status check(int code, const char *call, yk_failure *failure) {
    if (code == MPI_SUCCESS) {
        return YK_OK;
    }
    char words[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    MPI_Error_string(code, words, &length);
    return FAIL(failure, YK_ERROR_DEVICE, "%s failed: %s", call, words);
}

static bool make_room(mpi_transport *t) {
    if (!LIST_RESERVE(NULL, t->pending)) {
        return false;
    }
    if (t->capacity < t->pending.capacity) {
        size_t capacity = (size_t)t->pending.capacity;
        MPI_Request *requests = realloc(t->requests, capacity * sizeof(MPI_Request));
        t->requests = requests ? requests : t->requests;
        int *finished = realloc(t->finished, capacity * sizeof *finished);
        t->finished = finished ? finished : t->finished;
        t->capacity = requests && finished ? t->pending.capacity : t->capacity;
    }
    return t->pending.count < t->capacity;
}

static yk_status start(transport *base, rank_message *p, yk_failure *failure) {
    mpi_transport *t = (mpi_transport *)base;
    if (!make_room(t)) {
        return FAIL_HOST_MEMORY(failure);
    }
    MPI_Request *request = &t->requests[t->pending.count];
    int peer = p->peer == ANY_RANK ? MPI_ANY_SOURCE : p->peer;
    int bytes = (int)p->bytes;
    TRY(p->receiving
            ? check(MPI_Irecv(p->data, bytes, MPI_BYTE, peer, p->tag, t->communicator, request),
                    "MPI_Irecv", failure)
            : check(MPI_Isend(p->data, bytes, MPI_BYTE, peer, p->tag, t->communicator, request),
                    "MPI_Isend", failure));
    t->pending.items[t->pending.count++].rank_message = p;
    return YK_OK;
}

static yk_status poll(transport *base, bool *progressed, yk_failure *failure) {
    mpi_transport *t = (mpi_transport *)base;
    int count = 0;
    TRY(check(MPI_Testsome(t->pending.count, t->requests, &count, t->finished, MPI_STATUSES_IGNORE),
              "MPI_Testsome", failure));
    *progressed = count != MPI_UNDEFINED && count > 0;
    int left = 0;
    for (int i = 0; i < t->pending.count; i++) {
        t->pending.items[i].rank_message->done = t->requests[i] == MPI_REQUEST_NULL;
        if (!t->pending.items[i].rank_message->done) {
            t->requests[left] = t->requests[i];
            t->pending.items[left++] = t->pending.items[i];
        }
    }
    t->pending.count = left;
    return YK_OK;
}

static bool close_transport(transport *base, bool broken) {
    mpi_transport *t = (mpi_transport *)base;
    for (int i = 0; i < t->pending.count; i++) {
        if (t->pending.items[i].rank_message->receiving) {
            MPI_Cancel(&t->requests[i]);
        }
    }
    double deadline = clock_seconds() + CLOSING_SECONDS;
    while (poll(base, &(bool){false}, NULL) == YK_OK && t->pending.count > 0 &&
           clock_seconds() < deadline) {
        clock_sleep(NAP_SECONDS);
    }
    bool drained = t->pending.count == 0;
    if (drained && !broken) { /* else a later communicator might get its stray messages */
        MPI_Comm_free(&t->communicator);
    }
    free(t->requests);
    free(t->finished);
    free(t->pending.items);
    free(t);
    return drained;
}

/* The blocking call would wait for ever for a rank that never comes. */
static yk_status duplicate(MPI_Comm given, double seconds, MPI_Comm *own, yk_failure *failure) {
    MPI_Request request;
    TRY(check(MPI_Comm_idup(given, own, &request), "MPI_Comm_idup", failure));
    for (double deadline = clock_seconds() + seconds; clock_seconds() < deadline;) {
        int done = 0;
        TRY(check(MPI_Test(&request, &done, MPI_STATUS_IGNORE), "MPI_Test", failure));
        if (done) {
            return check(MPI_Comm_set_errhandler(*own, MPI_ERRORS_RETURN),
                         "MPI_Comm_set_errhandler", failure);
        }
        clock_sleep(NAP_SECONDS);
    }
    return FAIL(failure, YK_ERROR_TIMEOUT, "yk_mpi_open: not every rank has called it within %g s",
                seconds);
}

static yk_status check_communicator(MPI_Comm communicator, yk_failure *failure) {
    int started = 0;
    int ended = 0;
    int between_groups = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    if (!started || ended) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "yk_mpi_open: call MPI_Init_thread first");
    }
    if (communicator == MPI_COMM_NULL ||
        MPI_Comm_test_inter(communicator, &between_groups) != MPI_SUCCESS || between_groups) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "yk_mpi_open: the communicator is null, or an intercommunicator");
    }
    return YK_OK;
}

yk_status yk_mpi_open(MPI_Comm communicator, const yk_options *options, yk_context **yk,
                      yk_failure *failure) {
    if (!yk) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "yk_mpi_open: the place for the context is NULL");
    }
    *yk = NULL;
    TRY(check_communicator(communicator, failure));
    int size = 0;
    TRY(check(MPI_Comm_size(communicator, &size), "MPI_Comm_size", failure));
    if (size == 1) {
        return yk_open(options, yk, failure);
    }
    yk_options chosen;
    OPTIONS_READ(chosen, options);
    mpi_transport *t = calloc(1, sizeof *t);
    if (!t) {
        return FAIL_HOST_MEMORY(failure);
    }
    /* After a failure MPI may still write to it, so it is never freed. */
    TRY(duplicate(communicator, opening_timeout(&chosen), &t->communicator, failure));
    char host[MPI_MAX_PROCESSOR_NAME] = "";
    int length = 0;
    MPI_Get_processor_name(host, &length);
    t->base = (transport){0, size, XXH64(host, (size_t)length, 0), start, poll, close_transport};
    MPI_Comm_rank(t->communicator, &t->base.rank);
    return yk_private_open(&chosen, &t->base, yk, failure);
}
