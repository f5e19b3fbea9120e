/* Reading and writing a stored value in the type that it has in a step. A narrowed value is
 * converted from and to f32 on the host, a piece at a time. Other values pass as they are. */
#ifndef YOKE_STATE_NARROWED_H
#define YOKE_STATE_NARROWED_H

#include "state/stored.h"

/* As stored_read. */
yk_status stored_read_wide(manager *m, stored *s, int64_t first, int64_t count, void *data,
                           yk_failure *failure);

/* Where the elements come from, and how to refuse one that the value's type cannot hold. */
typedef struct wide_source {
    stored_piece *fill;
    void *user;
    const char *origin; /* the file or the call */
    const char *name;   /* of the parameter, or NULL if it is unknown */
    yk_status refusal;
} wide_source;

/* As stored_write_pieces. */
yk_status stored_write_wide(manager *m, stored *s, const wide_source *source, yk_failure *failure);

/* Makes the checks of stored_write_wide alone. It needs only the value's shape and type. */
yk_status stored_check_wide(const stored *s, const wide_source *source, yk_failure *failure);

#endif
