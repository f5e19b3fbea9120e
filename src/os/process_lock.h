/* The process's one lock, for foreign code whose global state is not safe for threads. */
#ifndef YOKE_OS_PROCESS_LOCK_H
#define YOKE_OS_PROCESS_LOCK_H

#include <stdbool.h>

/* Gives up after a while, since the holder may hang in that code for good. The caller goes on
 * either way, and passes the result to process_lock_release. */
bool process_lock_take(void);
void process_lock_release(bool taken);

#endif
