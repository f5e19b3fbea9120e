#include "injector.h"

#include "support.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_FAULTS 8

typedef struct planted_fault {
    fault_kind kind;
    int device;
    char call[64];
    long calls_left;
} planted_fault;

struct account {
    account *older;
    int generation; /* a hung device goes on calling after a restart */
    int number;
    device_books books;
};

/* Neither API gives a driver's double a pointer of its own, so this has to be global. */
static struct {
    pthread_mutex_t lock;
    int generation; /* 0 until the first call */
    account *newest;
    planted_fault faults[MAX_FAULTS];
    int fault_count;
} ledger = {PTHREAD_MUTEX_INITIALIZER};

static fault_kind parse_kind(const char *word) {
    static const char *const names[] = {
        [FAULT_REFUSE] = "refuse", [FAULT_LOSE] = "lose",    [FAULT_HANG] = "hang",
        [FAULT_BLOCK] = "block",   [FAULT_DROP] = "drop",    [FAULT_ABORT] = "abort",
        [FAULT_SHRINK] = "shrink", [FAULT_EXPAND] = "expand"};
    for (fault_kind kind = FAULT_REFUSE; kind <= FAULT_EXPAND; kind++) {
        if (strcmp(word, names[kind]) == 0) {
            return kind;
        }
    }
    fail_loudly("there is no fault \"%s\"", word);
}

static void plant(const char *faults) {
    while (faults && *faults) {
        planted_fault fault = {0};
        char kind[16];
        int used = 0;
        if (ledger.fault_count == MAX_FAULTS ||
            sscanf(faults, " %15s %d %63s %ld%n", kind, &fault.device, fault.call,
                   &fault.calls_left, &used) != 4 ||
            fault.calls_left < 1) {
            fail_loudly("\"%s\" is not KIND DEVICE CALL N, or is one fault too many", faults);
        }
        fault.kind = parse_kind(kind);
        ledger.faults[ledger.fault_count++] = fault;
        faults += used + (faults[used] == ',');
    }
}

static account *add_account(int number) {
    account *added = allocate(1, sizeof *added);
    *added = (account){ledger.newest, ledger.generation, number};
    return ledger.newest = added;
}

static void restart(void) {
    ledger.generation++;
    ledger.fault_count = 0;
    add_account(0);
}

static void lock(void) {
    pthread_mutex_lock(&ledger.lock);
    if (ledger.generation == 0) {
        restart();
        plant(getenv("YOKE_FAULT"));
    }
}

static void unlock(void) {
    pthread_mutex_unlock(&ledger.lock);
}

static account *find_account(int number) {
    for (account *a = ledger.newest; a && a->generation == ledger.generation; a = a->older) {
        if (a->number == number) {
            return a;
        }
    }
    return NULL;
}

void injector_restart(void) {
    lock();
    restart();
    unlock();
}

void injector_plant(const char *faults) {
    lock();
    plant(faults);
    unlock();
}

int injector_pending(void) {
    lock();
    int count = ledger.fault_count;
    unlock();
    return count;
}

device_books injector_books(int device) {
    lock();
    const account *a = find_account(device);
    device_books books = a ? a->books : (device_books){0};
    unlock();
    return books;
}

account *account_open(void) {
    lock();
    account *opened = add_account(ledger.newest->number + 1);
    unlock();
    return opened;
}

account *account_without_device(void) {
    lock();
    account *found = find_account(0);
    unlock();
    return found;
}

static void count_call(device_books *books, const char *name) {
    call_count *entry = books->calls;
    while (entry->name && strcmp(entry->name, name) != 0) {
        entry++;
    }
    if (entry == books->calls + MAX_CALL_NAMES - 1) {
        fail_loudly("raise MAX_CALL_NAMES for %s", name);
    }
    *entry = (call_count){name, entry->count + 1};
}

static fault_kind take_fault(const account *a, const char *name) {
    fault_kind struck = FAULT_NONE;
    for (int i = ledger.fault_count - 1; i >= 0 && a->generation == ledger.generation; i--) {
        planted_fault *fault = &ledger.faults[i];
        if (fault->device == a->number && strcmp(fault->call, name) == 0 &&
            --fault->calls_left == 0) {
            struck = fault->kind;
            *fault = ledger.faults[--ledger.fault_count];
        }
    }
    return struck;
}

fault_kind account_call(account *a, const char *name) {
    lock();
    count_call(&a->books, name);
    fault_kind struck = take_fault(a, name);
    a->books.lost |= struck == FAULT_LOSE;
    a->books.hung |= struck == FAULT_HANG;
    if (struck == FAULT_SHRINK || struck == FAULT_EXPAND) {
        a->books.shrunk = struck == FAULT_SHRINK;
        a->books.ceiling = a->books.bytes;
    }
    unlock();
    if (struck == FAULT_BLOCK) {
        for (;;) {
            pause();
        }
    }
    return struck;
}

void account_add_objects(account *a, int64_t count) {
    lock();
    a->books.objects += count;
    unlock();
}

bool account_add_bytes(account *a, int64_t bytes, bool staging) {
    lock();
    device_books *books = &a->books;
    bool fits = staging || !books->shrunk || books->bytes + bytes <= books->ceiling;
    *(staging ? &books->staging_bytes : &books->bytes) += fits ? bytes : 0;
    unlock();
    return fits;
}

device_books account_books(account *a) {
    lock();
    device_books books = a->books;
    unlock();
    return books;
}
