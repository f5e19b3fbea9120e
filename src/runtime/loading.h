/* What reading and writing files needs of a context, beyond the public API. */
#ifndef YOKE_RUNTIME_LOADING_H
#define YOKE_RUNTIME_LOADING_H

#include "base/names.h"

/* Checks that a value could be set: outside a step, on a healthy context, with the shape and type
 * of any that exists. Creates it if it is new, with its device memory but no content. `source` is
 * the file, or NULL. */
yk_status loading_reserve(yk_context *yk, const char *source, const char *name, yk_dtype type,
                          yk_shape shape);

/* Frees all but the first `count` values: those that a failed load has created. */
void loading_truncate(yk_context *yk, size_t count);

/* Writes `count` elements, from row-major position `first`, to `data`. */
typedef yk_status loading_fill(void *user, int64_t first, int64_t count, void *data,
                               yk_failure *failure);

/* Sets a value, and creates it if the name is new. `fill` is asked for its pieces in order, a few
 * MiB at a time, and its failure becomes the context's. A new value goes again after a failure. */
yk_status loading_write_pieces(yk_context *yk, const char *source, const char *name, yk_dtype type,
                               yk_shape shape, loading_fill *fill, void *user);

/* Reads some elements of a value between steps. The failure is the context's. */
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
