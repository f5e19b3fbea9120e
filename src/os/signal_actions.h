/* Undoing what foreign code does to the process's signal handlers. */
#ifndef YOKE_OS_SIGNAL_ACTIONS_H
#define YOKE_OS_SIGNAL_ACTIONS_H

#include <signal.h>

/* Real-time signals, from 32 on, are left alone. */
typedef struct signal_actions {
    struct sigaction of[32];
} signal_actions;

void signal_actions_save(signal_actions *saved);

/* Touches only the signals whose handler has changed. */
void signal_actions_restore(const signal_actions *saved);

#endif
