#include "tools/cli/interrupts.h"

#include "base/numbers.h"
#include "os/clock.h"

#include <string.h>

/* Wakes the watcher, so that it sees `stopping`. By default this signal does nothing. */
enum { WAKE_UP = SIGURG };

/* Programs like timeout send one signal twice: to the process, and to its group. */
#define REPEAT_SECONDS 1.0

/* Dying of the signal, and not exiting, tells a shell's loop to stop too. */
static void die_of(int number) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    signal(number, SIG_DFL); /* drivers that embed LLVM install handlers */
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
}

/* Gives 0 if there is nothing to act on. A shell makes its background jobs ignore SIGINT to shield
 * them from the terminal's Ctrl-C; a script that sends one with kill means it. */
static int take_signal(const interrupts *watch) {
    siginfo_t origin;
    int number = sigwaitinfo(&watch->signals, &origin);
    bool shielded = number == SIGINT && watch->in_background && origin.si_code == SI_KERNEL;
    return number < 0 || shielded ? 0 : number;
}

/* The kernel repeats SIGXCPU for each further second of processor time. */
static bool insists(int number, double deferred_at) {
    return number != SIGXCPU && clock_seconds() - deferred_at > REPEAT_SECONDS;
}

static void *await_signal(void *user) {
    interrupts *watch = user;
    double deferred_at = 0;
    for (;;) {
        int number = take_signal(watch);
        if (number == 0 || number == WAKE_UP) {
            if (atomic_load(&watch->stopping)) {
                break;
            }
        } else if (atomic_load(&watch->deferring) && !interrupts_pending(watch)) {
            atomic_store(&watch->pending, number);
            deferred_at = clock_seconds();
        } else if (!interrupts_pending(watch) || insists(number, deferred_at)) {
            interrupts_hold(watch);
            die_of(number);
        }
    }
    return NULL;
}

yk_status interrupts_start(interrupts *watch, yk_failure *failure) {
    /* Batch schedulers send the last three as a warning that the job's time is running out. */
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU};
    *watch = (interrupts){.writing = PTHREAD_MUTEX_INITIALIZER};
    sigemptyset(&watch->signals);
    sigaddset(&watch->signals, WAKE_UP);
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        struct sigaction inherited;
        sigaction(endings[i], NULL, &inherited);
        bool ignored = inherited.sa_handler == SIG_IGN; /* as under nohup */
        watch->in_background |= ignored && endings[i] == SIGINT;
        if (!ignored || endings[i] == SIGINT) {
            sigaddset(&watch->signals, endings[i]);
        }
    }
    /* Blocked, these two become errors of the write that caused them, whatever handlers exist. */
    sigset_t blocked = watch->signals;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &blocked, NULL);
    int error = pthread_create(&watch->watcher, NULL, await_signal, watch);
    return error ? FAIL(failure, YK_ERROR_MEMORY, "cannot start a thread: %s", strerror(error))
                 : YK_OK;
}

void interrupts_stop(interrupts *watch, bool succeeded) {
    atomic_store(&watch->stopping, true);
    pthread_kill(watch->watcher, WAKE_UP);
    pthread_join(watch->watcher, NULL);
    if (succeeded && interrupts_pending(watch)) {
        die_of(atomic_load(&watch->pending));
    }
}

void interrupts_defer(interrupts *watch) {
    atomic_store(&watch->deferring, true);
}

bool interrupts_are_deferred(const interrupts *watch) {
    return atomic_load(&watch->deferring);
}

bool interrupts_pending(const interrupts *watch) {
    return atomic_load(&watch->pending) != 0;
}

void interrupts_hold(interrupts *watch) {
    pthread_mutex_lock(&watch->writing);
}

void interrupts_release(interrupts *watch) {
    pthread_mutex_unlock(&watch->writing);
}
