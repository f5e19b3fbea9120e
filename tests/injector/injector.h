/* Plants faults in the test drivers, and keeps the books on their devices.
 *
 * A fault is "KIND DEVICE CALL N", as in "lose 2 vkQueueSubmit 30": it strikes at that device's Nth
 * such call from now on. Devices count from 1 in the order of their opening, over both APIs, and 0
 * stands for the calls before there is one. Commas separate faults. A process starts with those in
 * YOKE_FAULT. Any thread may call these functions. */
#ifndef YOKE_TESTS_INJECTOR_INJECTOR_H
#define YOKE_TESTS_INJECTOR_INJECTOR_H

#include <stdbool.h>
#include <stdint.h>

#define MAX_CALL_NAMES 32

typedef enum fault_kind {
    FAULT_NONE,
    FAULT_REFUSE, /* the call lacks memory, once */
    FAULT_LOSE,   /* the device is lost from the call on */
    FAULT_HANG,   /* work that is submitted from the call on never finishes */
    FAULT_BLOCK,  /* the call never returns */
    FAULT_DROP,   /* the work is reported as done, and does not run */
    FAULT_ABORT,  /* OpenCL: the command ends with an error, and its queue goes on */
    FAULT_SHRINK, /* another program takes the device's free memory */
    FAULT_EXPAND, /* and gives it back */
} fault_kind;

typedef struct call_count {
    const char *name;
    uint64_t count;
} call_count;

typedef struct device_books {
    call_count calls[MAX_CALL_NAMES]; /* of those that a fault can strike; a NULL name ends them */
    int64_t objects;                  /* that exist, with the device itself */
    int64_t bytes;                    /* of their memory on the device */
    int64_t staging_bytes;
    bool lost;
    bool hung;
    bool shrunk;
    int64_t ceiling; /* of `bytes`, while it is shrunk */
} device_books;

/* For tests. */

/* Forgets all faults and devices, so that the next device is number 1. */
void injector_restart(void);
void injector_plant(const char *faults);

/* The planted faults that have not struck yet. */
int injector_pending(void);

/* Zeros for a device that has not been opened. */
device_books injector_books(int device);

/* For drivers. An account lasts as long as the process. */
typedef struct account account;

account *account_open(void);
account *account_without_device(void);

/* Counts a call, whose name must last, and gives the fault that strikes it. */
fault_kind account_call(account *a, const char *name);

void account_add_objects(account *a, int64_t count);

/* False if the memory has shrunk too far for that. Negative bytes give memory back. */
bool account_add_bytes(account *a, int64_t bytes, bool staging);

device_books account_books(account *a);

#endif
