/* Each device's part of the batch. */
#ifndef YOKE_RUNTIME_AUTOTUNE_SHARES_H
#define YOKE_RUNTIME_AUTOTUNE_SHARES_H

#include "runtime/execute.h"

typedef struct share_state {
    bool automatic;
    bool settled;
    int steps_watched;
    double busy_before[YK_MAX_DEVICES];
} share_state;

/* Reads yk_options.shares for a context that has just opened its devices. */
yk_status shares_read(yk_context *yk, const char *given, yk_failure *failure);

/* Whether the caller asked for the shares "auto". */
bool shares_are_automatic(const yk_context *yk);

/* Call these two before each step that trains. With "auto", this chooses the shares by rehearsing
 * the first. */
yk_status shares_settle(yk_context *yk, const demand *d, yk_failure *failure);

/* Equal for devices on which shares that were timed once hold again. */
uint64_t shares_hash_devices(const yk_context *yk);

/* Settles automatic shares as an earlier run on these devices had them. */
yk_status shares_restore(yk_context *yk, const double *shares, yk_failure *failure);

/* Suggests "auto", once, if the devices' loads are uneven. */
void shares_watch(yk_context *yk);

#endif
