/* Searching for the fastest division of a batch among unlike devices. */
#ifndef YOKE_RUNTIME_AUTOTUNE_BALANCE_H
#define YOKE_RUNTIME_AUTOTUNE_BALANCE_H

#include <yoke/context.h>

typedef struct trial {
    int64_t rows[YK_MAX_DEVICES];
    double seconds;              /* of a step */
    double busy[YK_MAX_DEVICES]; /* seconds of it */
    int lacking_device;          /* after YK_ERROR_MEMORY: which, or -1 */
} trial;

/* Times a step with the trial's rows. */
typedef yk_status trial_runner(void *user, trial *t);

/* Divides `batch` rows. It fails as `run` does, and for lack of memory only if nothing fits. */
yk_status balance_search(int devices, int64_t batch, trial_runner *run, void *user, trial *best);

#endif
