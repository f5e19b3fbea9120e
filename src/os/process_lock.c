#include "os/process_lock.h"

#include <pthread.h>
#include <time.h>

#define TIMEOUT_SECONDS 20

/* Global, like the state that it guards. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

bool process_lock_take(void) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += TIMEOUT_SECONDS;
    return pthread_mutex_timedlock(&lock, &deadline) == 0;
}

void process_lock_release(bool taken) {
    if (taken) {
        pthread_mutex_unlock(&lock);
    }
}
