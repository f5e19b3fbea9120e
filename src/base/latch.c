#include "base/latch.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>

#define NANOSECONDS 1000000000

struct latch {
    pthread_mutex_t mutex;
    pthread_cond_t opened;
    bool open;
    atomic_int holders;
};

latch *latch_create(void) {
    latch *l = calloc(1, sizeof *l);
    if (l) {
        pthread_condattr_t attributes;
        pthread_condattr_init(&attributes);
        pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
        pthread_cond_init(&l->opened, &attributes);
        pthread_condattr_destroy(&attributes);
        pthread_mutex_init(&l->mutex, NULL);
        atomic_init(&l->holders, 2);
    }
    return l;
}

void latch_release(latch *l) {
    if (l && atomic_fetch_sub(&l->holders, 1) == 1) {
        pthread_cond_destroy(&l->opened);
        pthread_mutex_destroy(&l->mutex);
        free(l);
    }
}

void latch_open(latch *l) {
    pthread_mutex_lock(&l->mutex);
    l->open = true;
    pthread_mutex_unlock(&l->mutex);
    pthread_cond_broadcast(&l->opened);
}

void latch_wait(latch *l, double seconds) {
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &end);
    long long nanoseconds = end.tv_nsec + (long long)(seconds * NANOSECONDS);
    end.tv_sec += (time_t)(nanoseconds / NANOSECONDS);
    end.tv_nsec = (long)(nanoseconds % NANOSECONDS);

    pthread_mutex_lock(&l->mutex);
    for (int error = 0; !l->open && !error;) {
        error = pthread_cond_timedwait(&l->opened, &l->mutex, &end);
    }
    pthread_mutex_unlock(&l->mutex);
}
