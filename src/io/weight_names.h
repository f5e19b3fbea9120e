/* How the options of loading and saving lead from keys to names, and back. */
#ifndef YOKE_IO_WEIGHT_NAMES_H
#define YOKE_IO_WEIGHT_NAMES_H

#include "base/names.h"

#include <yoke/weights.h>

/* Checks the arguments of `call`, and gives options whose scopes and filter are not NULL. */
yk_status weight_options_read(const char *call, const char *path, const yk_weights_options *given,
                              yk_weights_options *chosen, yk_failure *failure);

/* What follows the scope and its dot, or NULL for a name outside it. The scope may end in a dot. */
const char *weight_name_within(const char *name, const char *scope);

/* What follows a leading "module." or "_orig_mod.", which DistributedDataParallel and torch.compile
 * add in either order. NULL if the key has neither. */
const char *weight_key_unwrap(const char *key);

/* Appends "scope.rest". */
yk_status weight_name_add(name_list *names, const char *scope, const char *rest,
                          yk_failure *failure);

/* Fails with `refusal` if there are no names, or if a term of the filter that includes matches none
 * of them. `owner` is what has the names. */
yk_status weight_names_check(const name_list *names, const char *owner, const char *scope,
                             const char *filter, yk_status refusal, yk_failure *failure);

#endif
