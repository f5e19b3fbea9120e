/* A context on cards that are not there. */
#ifndef YOKE_RUNTIME_IMAGINING_H
#define YOKE_RUNTIME_IMAGINING_H

#include <yoke/context.h>

/* As yk_open, on the cards of devices/cards.h whose keys `options->devices` lists. It opens no
 * driver and reads no profile. Steps can be recorded and explained; whatever needs a device fails.
 */
yk_status context_imagine(const yk_options *options, yk_context **yk, yk_failure *failure);

#endif
