/* Signals end the command at once, except while a file is being written. */
#ifndef YOKE_CLI_INTERRUPTS_H
#define YOKE_CLI_INTERRUPTS_H

#include "base/failure.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

typedef struct interrupts {
    sigset_t signals;
    pthread_mutex_t writing;
    pthread_t watcher;
    atomic_bool stopping;
} interrupts;

/* Call before any other thread exists: threads inherit the mask that leaves signals to the watcher.
 */
yk_status interrupts_start(interrupts *watch, yk_failure *failure);
void interrupts_stop(interrupts *watch);

/* Between these a signal waits, so that it leaves no temporary file. */
void interrupts_hold(interrupts *watch);
void interrupts_release(interrupts *watch);

#endif
