#include "os/signal_actions.h"

#include "base/numbers.h"

#include <stddef.h>

void signal_actions_save(signal_actions *saved) {
    *saved = (signal_actions){0};
    for (int number = 1; number < (int)COUNT_OF(saved->of); number++) {
        sigaction(number, NULL, &saved->of[number]);
    }
}

void signal_actions_restore(const signal_actions *saved) {
    signal_actions now;
    signal_actions_save(&now);
    for (int number = 1; number < (int)COUNT_OF(saved->of); number++) {
        if (now.of[number].sa_handler != saved->of[number].sa_handler) {
            sigaction(number, &saved->of[number], NULL);
        }
    }
}
