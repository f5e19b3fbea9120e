/* Signals end the command at once, except while a file is being written, or if it has asked for
 * time to save its work. */
#ifndef YOKE_TOOLS_CLI_INTERRUPTS_H
#define YOKE_TOOLS_CLI_INTERRUPTS_H

#include "base/failure.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

typedef struct interrupts {
    sigset_t signals;
    bool in_background; /* SIGINT was ignored at the start */
    pthread_mutex_t writing;
    pthread_t watcher;
    atomic_bool stopping;
    atomic_bool deferring;
    atomic_int pending; /* the signal that was deferred, or 0 */
} interrupts;

/* Call before any other thread exists: threads inherit the mask that leaves signals to the watcher.
 */
yk_status interrupts_start(interrupts *watch, yk_failure *failure);

/* Ends the process if a signal is pending and the command has `succeeded`. */
void interrupts_stop(interrupts *watch, bool succeeded);

/* From now on the first signal only becomes pending. */
void interrupts_defer(interrupts *watch);
bool interrupts_are_deferred(const interrupts *watch);
bool interrupts_pending(const interrupts *watch);

/* Between these a signal waits, so that it leaves no temporary file. */
void interrupts_hold(interrupts *watch);
void interrupts_release(interrupts *watch);

#endif
