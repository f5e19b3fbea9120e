#include "os/latch.h"

#include "os/clock.h"
#include "os/threads.h"

#include <stdatomic.h>
#include <stdlib.h>

struct latch {
    mutex lock;
    condition opened;
    bool open;
    atomic_int holders;
};

latch *latch_create(void) {
    latch *l = calloc(1, sizeof *l);
    if (l) {
        mutex_init(&l->lock);
        condition_init(&l->opened);
        atomic_init(&l->holders, 2);
    }
    return l;
}

void latch_release(latch *l) {
    if (l && atomic_fetch_sub(&l->holders, 1) == 1) {
        condition_destroy(&l->opened);
        mutex_destroy(&l->lock);
        free(l);
    }
}

void latch_open(latch *l) {
    mutex_lock(&l->lock);
    l->open = true;
    mutex_unlock(&l->lock);
    condition_wake(&l->opened);
}

void latch_wait(latch *l, double seconds) {
    double end = clock_seconds() + seconds;
    mutex_lock(&l->lock);
    while (!l->open && seconds > 0) {
        condition_wait_for(&l->opened, &l->lock, seconds);
        seconds = end - clock_seconds();
    }
    mutex_unlock(&l->lock);
}
