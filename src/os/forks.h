/* Noticing that the process was forked. A child has none of its parent's threads, and a lock that
 * one of them held stays held, so the child must leave alone whatever those threads served. */
#ifndef YOKE_OS_FORKS_H
#define YOKE_OS_FORKS_H

#include <stdbool.h>

/* Identifies the process that made something. It is never 0. */
typedef int process_mark;

process_mark fork_mark(void);

/* Whether this process inherited what bears the mark. */
bool fork_inherited(process_mark made_in);

/* A driver's exit handlers join its threads, so in a child they crash or hang, as Mesa's do. Call
 * this once a driver has started. Until fork_unguard_exit, a child's exit() runs only the handlers
 * that were registered after this call, flushes the streams, and ends with its status. It changes
 * nothing in this process. `token` is any address that names the guard. */
void fork_guard_exit(void *token);
void fork_unguard_exit(void *token);

#endif
