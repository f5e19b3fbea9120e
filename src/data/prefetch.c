#include "data/prefetch.h"

#include "base/numbers.h"
#include "os/forks.h"
#include "os/threads.h"

#include <stdlib.h>

#define MAX_RING_BYTES (256 * MIB)

/* Record n lies in slot n % slots. Records from `taken` up to `claimed` are made or being made. */
struct prefetcher {
    prefetch_spec spec;
    thread *threads;
    int started;
    uint8_t *ring;
    bool *ready;
    int64_t slots;

    process_mark served_in;
    mutex lock;
    condition for_workers;
    condition for_reader;
    bool running;
    bool closing;
    int busy;
    int64_t taken;
    int64_t claimed;
    int64_t end; /* of the records, or the first that failed */
    yk_failure failure;
};

static uint8_t *record_at(const prefetcher *p, int64_t number) {
    return p->ring + (size_t)(number % p->slots) * p->spec.record_bytes;
}

/* Called with the lock, which it gives up while it works. */
static void make_run(prefetcher *p, int64_t first, int64_t end) {
    p->claimed = end;
    p->busy++;
    mutex_unlock(&p->lock);
    yk_failure failure;
    int64_t made = first;
    while (made < end && p->spec.make(p->spec.user, made, record_at(p, made), &failure) == YK_OK) {
        made++;
    }
    mutex_lock(&p->lock);
    for (int64_t number = first; number < made; number++) {
        p->ready[number % p->slots] = true;
    }
    if (made < MIN(end, p->end)) {
        p->end = made;
        p->failure = failure;
    }
    p->busy--;
    condition_wake(&p->for_reader);
}

static void *work(void *argument) {
    prefetcher *p = argument;
    mutex_lock(&p->lock);
    while (!p->closing) {
        int64_t end = p->running ? MIN(p->end, p->taken + p->slots) : 0;
        if (p->claimed < end) {
            make_run(p, p->claimed, MIN(end, p->claimed + p->spec.run));
        } else {
            condition_wait(&p->for_workers, &p->lock);
        }
    }
    mutex_unlock(&p->lock);
    return NULL;
}

static void begin_without_threads(prefetcher *p) {
    p->served_in = fork_mark();
    p->started = p->busy = 0;
    p->running = false;
    mutex_init(&p->lock);
    condition_init(&p->for_workers);
    condition_init(&p->for_reader);
}

/* A forked child has none of the threads, and one of them may have held the lock. */
static void forget_a_parents_threads(prefetcher *p) {
    if (fork_inherited(p->served_in)) {
        begin_without_threads(p);
    }
}

yk_status prefetch_create(const prefetch_spec *spec, prefetcher **created, yk_failure *failure) {
    prefetcher *p = calloc(1, sizeof *p);
    thread *threads = calloc((size_t)spec->threads, sizeof *threads);
    if (!p || !threads) {
        free(p);
        free(threads);
        return FAIL_HOST_MEMORY(failure);
    }
    p->spec = *spec;
    p->threads = threads;
    begin_without_threads(p);
    *created = p;
    return YK_OK;
}

void prefetch_free(prefetcher *p) {
    if (!p) {
        return;
    }
    forget_a_parents_threads(p);
    mutex_lock(&p->lock);
    p->closing = true;
    condition_wake(&p->for_workers);
    mutex_unlock(&p->lock);
    for (int i = 0; i < p->started; i++) {
        thread_join(&p->threads[i]);
    }
    condition_destroy(&p->for_reader);
    condition_destroy(&p->for_workers);
    mutex_destroy(&p->lock);
    free(p->threads);
    free(p->ring);
    free(p->ready);
    free(p);
}

void prefetch_stop(prefetcher *p) {
    forget_a_parents_threads(p);
    mutex_lock(&p->lock);
    p->running = false;
    while (p->busy > 0) {
        condition_wait(&p->for_reader, &p->lock);
    }
    mutex_unlock(&p->lock);
}

static yk_status clear_ring(prefetcher *p, int64_t slots, yk_failure *failure) {
    if (slots > p->slots) {
        free(p->ring);
        p->ring = malloc((size_t)slots * p->spec.record_bytes);
        p->slots = p->ring ? slots : 0;
    }
    free(p->ready);
    p->ready = p->ring ? calloc((size_t)MAX(slots, p->slots), sizeof *p->ready) : NULL;
    return p->ready ? YK_OK : FAIL_HOST_MEMORY(failure);
}

/* Fewer threads than were asked for give the same records. */
static yk_status start_threads(prefetcher *p, yk_failure *failure) {
    int64_t useful = MIN(p->spec.threads, DIVIDE_UP(p->slots, p->spec.run));
    while (p->started < useful && thread_start(&p->threads[p->started], work, p)) {
        p->started++;
    }
    return p->started > 0 ? YK_OK
                          : FAIL(failure, YK_ERROR_MEMORY, "cannot start a thread to read data");
}

yk_status prefetch_expect(prefetcher *p, int64_t first, int64_t count, yk_failure *failure) {
    forget_a_parents_threads(p);
    int64_t affordable = MAX((int64_t)(MAX_RING_BYTES / p->spec.record_bytes), 1);
    int64_t slots = MIN(MIN(2 * count, p->spec.records), affordable);
    if (p->running && p->taken == first && p->slots >= slots) {
        return YK_OK;
    }
    prefetch_stop(p);
    TRY(clear_ring(p, slots, failure));
    TRY(start_threads(p, failure));
    mutex_lock(&p->lock);
    p->taken = first;
    p->claimed = first;
    p->end = p->spec.records;
    p->running = true;
    condition_wake(&p->for_workers);
    mutex_unlock(&p->lock);
    return YK_OK;
}

/* Gives the end of the ready records from `taken` on, which is `taken` if that one failed. */
static int64_t await_records(prefetcher *p, int64_t wanted_end) {
    mutex_lock(&p->lock);
    while (p->taken < p->end && !p->ready[p->taken % p->slots]) {
        condition_wait(&p->for_reader, &p->lock);
    }
    int64_t end = p->taken;
    for (; end < wanted_end && p->ready[end % p->slots]; end++) {
        p->ready[end % p->slots] = false;
    }
    mutex_unlock(&p->lock);
    return end;
}

yk_status prefetch_take(prefetcher *p, int64_t first, int64_t count,
                        void (*use)(void *user, int64_t number, const void *record), void *user,
                        yk_failure *failure) {
    TRY(prefetch_expect(p, first, count, failure));
    while (p->taken < first + count) {
        int64_t end = await_records(p, first + count);
        if (end == p->taken) {
            prefetch_stop(p);
            return FAIL(failure, p->failure.status, "%s", p->failure.message);
        }
        for (int64_t number = p->taken; number < end; number++) {
            use(user, number, record_at(p, number));
        }
        mutex_lock(&p->lock);
        p->taken = end;
        condition_wake(&p->for_workers);
        mutex_unlock(&p->lock);
    }
    return YK_OK;
}
