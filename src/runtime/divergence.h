/* Finding out whether a run has diverged, without changing it. All ranks call these together, and
 * the failures are the context's. */
#ifndef YOKE_RUNTIME_DIVERGENCE_H
#define YOKE_RUNTIME_DIVERGENCE_H

#include "base/text.h"

/* Between steps, names the first parameter with an element that is not finite, or gives NULL.
 * `in_state` tells that the element is in an optimizer's state or a gathered gradient. */
yk_status divergence_find_not_finite(yk_context *yk, const char **name, bool *in_state);

/* Computes the open step's fetches, and abandons the step. */
yk_status divergence_try_step(yk_context *yk);

#endif
