/* All that the library yoke_mpi takes from libyoke, beside the public API. The two are built and
 * installed together, so this is no part of the ABI. */
#ifndef YOKE_RUNTIME_OPENING_H
#define YOKE_RUNTIME_OPENING_H

#include "base/numbers.h"
#include "ranks/transport.h"

#include <yoke/context.h>

#define OPENING_SECONDS 600.0 /* ranks open their data first, and their drivers */
#define LEAST_OPENING_SECONDS 60.0

/* As yk_open, with options that have been read. It takes over the transport, which may be NULL. */
yk_status yk_private_open(const yk_options *options, transport *t, yk_context **yk,
                          yk_failure *failure);

/* Seconds to wait for ranks that are still starting. */
static inline double opening_timeout(const yk_options *options) {
    return options->timeout_seconds > 0 ? MAX(options->timeout_seconds, LEAST_OPENING_SECONDS)
                                        : OPENING_SECONDS;
}

#endif
