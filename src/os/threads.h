/* Threads, locks and conditions. */
#ifndef YOKE_OS_THREADS_H
#define YOKE_OS_THREADS_H

#include <pthread.h>
#include <stdbool.h>

typedef struct thread {
    pthread_t handle;
} thread;

typedef struct mutex {
    pthread_mutex_t handle;
} mutex;

typedef struct condition {
    pthread_cond_t handle;
} condition;

/* The thread, and those that drivers start from it, leave the program's signals to the program. */
bool thread_start(thread *t, void *(*run)(void *), void *argument);
void thread_join(thread *t);
void thread_abandon(thread *t);

void mutex_init(mutex *m);
void mutex_destroy(mutex *m);
void mutex_lock(mutex *m);
void mutex_unlock(mutex *m);

void condition_init(condition *c);
void condition_destroy(condition *c);
void condition_wake(condition *c);

/* Both may return early. */
void condition_wait(condition *c, mutex *m);
void condition_wait_for(condition *c, mutex *m, double seconds);

#endif
