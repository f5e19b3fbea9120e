/* Labels and indices are checked on the host before anything that uses them runs, so that a bad one
 * changes no state, and no update has to wait for a verdict. */
#ifndef YOKE_RUNTIME_INDICES_H
#define YOKE_RUNTIME_INDICES_H

#include <yoke/types.h>

/* Does the open step's checks that are not done yet. A bad value fails the step. */
void indices_check(yk_context *yk);

#endif
