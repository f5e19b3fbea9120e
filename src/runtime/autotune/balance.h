/* Searching for the fastest division of a batch among unlike devices. */
#ifndef YOKE_RUNTIME_AUTOTUNE_BALANCE_H
#define YOKE_RUNTIME_AUTOTUNE_BALANCE_H

#include <yoke/context.h>

typedef struct step_timing {
    int64_t rows[YK_MAX_DEVICES];
    double seconds;              /* of a step */
    double busy[YK_MAX_DEVICES]; /* seconds of it */
    int lacking_device;          /* after YK_ERROR_MEMORY: which, or -1 */
} step_timing;

/* Times a step with the given rows. */
typedef yk_status step_timer(void *user, step_timing *t);

/* Divides `batch` rows. It fails as `run` does, and for lack of memory only if nothing fits. */
yk_status balance_search(int devices, int64_t batch, step_timer *run, void *user,
                         step_timing *best);

#endif
