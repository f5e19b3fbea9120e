/* The other ranks' devices, as a manager knows them. */
#ifndef YOKE_EXECUTOR_REMOTE_REMOTE_H
#define YOKE_EXECUTOR_REMOTE_REMOTE_H

#include "executor/manager.h"

/* What a rank tells the others of each of its devices. */
typedef struct remote_device {
    machine_device planned;
    yk_device_info info; /* its strings are below */
    char id[32];
    char name[256];
    char driver[256];
    char pci_address[16];
    bool budget_is_default;
} remote_device;

typedef struct known_device {
    remote_device remote;
    yk_device_usage usage; /* as of the last step */
} known_device;

/* One message: some outboxes that a segment fills, packed for another rank. */
typedef struct planned_message {
    int peer;
    int device; /* that sends */
    queue_kind queue;
    int segment;
    int first; /* of the table's outboxes */
    int count;
    size_t offset; /* in the group's room, after the transport's records */
    size_t bytes;
} planned_message;

/* A plan's messages to and from this rank, by peer, device, queue and segment. */
typedef struct message_table {
    LIST(planned_message) planned;
    LIST(int) outboxes;
    size_t *offsets; /* for each storage that arrives, as in a message */
    size_t bytes;
    uint64_t plan_hash;
} message_table;

/* messages.c. False for lack of memory; it needs message_table_free in either case. */
bool message_table_sort(message_table *result, const plan *p, const machine *m, int rank);
void message_table_free(message_table *sorted);

#endif
