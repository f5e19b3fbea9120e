/* Makes numbered records on worker threads, ahead of one reader who takes them in order. A record
 * depends on its number alone, so timing decides nothing, not even which failure is reported. */
#ifndef YOKE_DATA_PREFETCH_H
#define YOKE_DATA_PREFETCH_H

#include "base/failure.h"

typedef struct prefetch_spec {
    /* Runs on several threads at once. */
    yk_status (*make)(const void *user, int64_t number, void *record, yk_failure *failure);
    const void *user;
    size_t record_bytes;
    int64_t records;
    int64_t run; /* how many a thread makes at a time: enough to outweigh taking a lock */
    int threads;
} prefetch_spec;

typedef struct prefetcher prefetcher;

/* It starts no thread and makes nothing until it is asked to. */
yk_status prefetch_create(const prefetch_spec *spec, prefetcher **created, yk_failure *failure);

/* NULL is allowed. */
void prefetch_free(prefetcher *p);

/* Makes records from `first` on, for a reader who takes `count` at a time. It keeps twice as many
 * ready, within 256 MiB. */
yk_status prefetch_expect(prefetcher *p, int64_t first, int64_t count, yk_failure *failure);

/* Hands these records to `use`, in order, on the calling thread. After a failure, taking them again
 * makes them again. */
yk_status prefetch_take(prefetcher *p, int64_t first, int64_t count,
                        void (*use)(void *user, int64_t number, const void *record), void *user,
                        yk_failure *failure);

/* Drops what was made. No thread is in `make` after it, so what that reads may then change. */
void prefetch_stop(prefetcher *p);

#endif
