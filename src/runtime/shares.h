/* Each device's part of the batch. */
#ifndef YOKE_RUNTIME_SHARES_H
#define YOKE_RUNTIME_SHARES_H

#include "runtime/execute.h"

/* Reads yk_options.shares for a context that has just opened its devices. */
yk_status shares_read(yk_context *yk, const char *given, yk_failure *failure);

/* With "auto", chooses the shares before the first step that trains. */
yk_status shares_settle(yk_context *yk, const demand *d, yk_failure *failure);

#endif
