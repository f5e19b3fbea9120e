#include "os/forks.h"

#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

process_mark fork_mark(void) {
    return getpid();
}

bool fork_inherited(process_mark made_in) {
    return made_in != fork_mark();
}

#ifdef __GLIBC__

/* The C++ ABI's form of atexit, whose handlers can be taken off again. Only glibc also gives them
 * the exit status. */
// NOLINTBEGIN(bugprone-reserved-identifier)
int __cxa_atexit(void (*handler)(void *argument, int status), void *argument, void *token);
void __cxa_finalize(void *token);
// NOLINTEND(bugprone-reserved-identifier)

static void finish_exit_of_child(void *made_in, int status) {
    if (fork_inherited((process_mark)(intptr_t)made_in)) {
        (void)fflush(NULL);
        _exit(status);
    }
}

void fork_guard_exit(void *token) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the handler turns it back into a number
    __cxa_atexit(finish_exit_of_child, (void *)(intptr_t)fork_mark(), token);
}

void fork_unguard_exit(void *token) {
    __cxa_finalize(token);
}

#else

void fork_guard_exit(void *token) {
    (void)token;
}

void fork_unguard_exit(void *token) {
    (void)token;
}

#endif
