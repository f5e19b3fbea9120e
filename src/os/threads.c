#include "os/threads.h"

#include "base/numbers.h"
#include "os/clock.h"

#include <signal.h>
#include <time.h>

bool thread_start(thread *t, void *(*run)(void *), void *argument) {
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE,  SIGILL,
                                 SIGTRAP, SIGSYS, SIGABRT, SIGPROF};
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        sigdelset(&blocked, faults[i]);
    }
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    bool started = pthread_create(&t->handle, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

void thread_join(thread *t) {
    pthread_join(t->handle, NULL);
}

void thread_abandon(thread *t) {
    pthread_detach(t->handle);
}

void mutex_init(mutex *m) {
    pthread_mutex_init(&m->handle, NULL);
}

void mutex_destroy(mutex *m) {
    pthread_mutex_destroy(&m->handle);
}

void mutex_lock(mutex *m) {
    pthread_mutex_lock(&m->handle);
}

void mutex_unlock(mutex *m) {
    pthread_mutex_unlock(&m->handle);
}

void condition_init(condition *c) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&c->handle, &attributes);
    pthread_condattr_destroy(&attributes);
}

void condition_destroy(condition *c) {
    pthread_cond_destroy(&c->handle);
}

void condition_wake(condition *c) {
    pthread_cond_broadcast(&c->handle);
}

void condition_wait(condition *c, mutex *m) {
    pthread_cond_wait(&c->handle, &m->handle);
}

void condition_wait_for(condition *c, mutex *m, double seconds) {
    double end = clock_seconds() + seconds;
    struct timespec deadline = {.tv_sec = (time_t)end};
    deadline.tv_nsec = (long)((end - (double)deadline.tv_sec) * 1e9);
    pthread_cond_timedwait(&c->handle, &m->handle, &deadline);
}
