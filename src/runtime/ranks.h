/* A context's part in a group of ranks. Without a group, these calls leave everything as it is. */
#ifndef YOKE_RUNTIME_RANKS_H
#define YOKE_RUNTIME_RANKS_H

#include "executor/manager.h"

#include <yoke/tensor.h>

/* Checks that the ranks' versions and options agree, and leaves this one its part of the devices
 * that the ranks of a host chose by default. `status` is how listing them went. */
yk_status ranks_greet(yk_context *yk, const yk_options *options, yk_status status,
                      yk_failure *failure);

/* Gives every rank the first failure of any. All call this at the end of a piece of work, and one
 * that fails early need do nothing else to release the others. */
yk_status ranks_conclude(yk_context *yk, const char *topic, yk_status status, yk_failure *failure);

/* Likewise, for a program whose ranks stop at their first failure, which may be in different steps.
 * They can then save together. NULL is allowed. */
yk_status ranks_regroup(yk_context *yk, yk_status status, yk_failure *failure);

/* Fails with the first line in which the ranks' texts differ. */
yk_status ranks_compare_lines(yk_context *yk, const text *lines, yk_failure *failure);

/* Records yk_input_rows in a call that has begun. It gives the input's own node, which may be u8.
 */
int ranks_input_rows(yk_context *yk, yk_dtype type, yk_shape shape, yk_fill_rows *fill, void *user);

/* No rank sees another's rows, so the open step compares how they were read instead. */
void ranks_note_reading(yk_context *yk, const void *facts, size_t bytes);

/* Between these, values are read for the first rank alone, which writes the file. This gives the
 * path there, and NULL elsewhere. */
const char *ranks_begin_saving(yk_context *yk, const char *path);
yk_status ranks_end_saving(yk_context *yk, yk_status status);

/* Replaces a text with the first rank's. */
yk_status ranks_follow_first(yk_context *yk, text *words, yk_failure *failure);

/* Sets the hashes of the executor's stored values, scalars and whole inputs. */
void ranks_fingerprint(const yk_context *yk, run_data *data);

#endif
