/* How a public call tells a context's caller of a failure or a warning. */
#ifndef YOKE_RUNTIME_REPORTING_H
#define YOKE_RUNTIME_REPORTING_H

#include "base/failure.h"

/* The failure that yk_error reports. A public call writes its own here. NULL for a NULL context,
 * which FAIL allows. */
yk_failure *context_failure(yk_context *yk);

/* Keeps a failure for yk_error, and gives its status. */
yk_status context_report(yk_context *yk, const yk_failure *failure);

/* Passes a warning to the caller's callback. */
void context_notice(yk_context *yk, const char *format, ...) PRINTF_LIKE(2);

/* Refuses `call` inside a step or on a context that has failed, and waits for the devices. */
yk_status context_between_steps(yk_context *yk, const char *call);

#endif
