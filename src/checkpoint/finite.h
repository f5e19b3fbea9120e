/* Keeping the numbers of a run that has diverged out of its files. */
#ifndef YOKE_CHECKPOINT_FINITE_H
#define YOKE_CHECKPOINT_FINITE_H

#include "base/failure.h"

/* Refuses to save a piece of the value `name` to `path` if it holds a NaN or an infinity. A buffer
 * may hold minus infinity, as attention masks do. `what` goes before the name in the message. */
yk_status finite_check_piece(const float *piece, size_t count, bool in_buffer, const char *what,
                             const char *name, const char *path, yk_failure *failure);

#endif
