/* What reading and writing files needs of a context, beyond the public API. */
#ifndef YOKE_RUNTIME_LOADING_H
#define YOKE_RUNTIME_LOADING_H

#include "base/names.h"
#include "state/stored.h"

#include <yoke/parameters.h>

typedef struct loading_value {
    const char *source; /* the file, or NULL */
    const char *name;
    yk_dtype type;
    yk_shape shape;
    yk_storage storage;
    /* Asked for the elements in order, a few MiB at a time. Its failure becomes the context's. */
    stored_piece *fill;
    void *user;
} loading_value;

/* Checks that a value could be set: outside a step, on a healthy context, with the shape and type
 * of any that exists. Creates it if it is new, with its device memory but no content. If it exists,
 * and its elements may not fit the storage, this reads them all to check that they do. */
yk_status loading_reserve(yk_context *yk, const loading_value *v);

/* Frees all but the first `count` values: those that a failed load has created. */
void loading_truncate(yk_context *yk, size_t count);

/* Sets a value that loading_reserve has passed, and gives it its storage. */
yk_status loading_write(yk_context *yk, const loading_value *v);

/* Reads some elements of a value between steps, as stored_read_wide does. The failure is the
 * context's. */
yk_status loading_read(yk_context *yk, const char *name, int64_t first, int64_t count, void *data);

/* From now on it is an error to create a name that lies under `scope` and that `filter` picks; ""
 * stands for all in both. `reason` ends the message `the model uses "NAME", which SOURCE `. */
yk_status loading_require(yk_context *yk, const char *source, const char *scope, const char *filter,
                          const char *reason);

/* These two are for values that a load has written, and will not take back. */

/* Until a step uses the value, it answers to a second name too. That step's choice stays. */
yk_status loading_add_name(yk_context *yk, const char *name, const char *second);

/* Has the steps that use parameters fail until one uses any of these, if there are any. */
yk_status loading_expect_use(yk_context *yk, const char *source, const name_list *names);

#endif
