/* Which storage parameters get, and what a step may not do with those that are not plain f32. */
#ifndef YOKE_RUNTIME_STORAGE_H
#define YOKE_RUNTIME_STORAGE_H

#include "state/parameters.h"

typedef struct storage_rule {
    char *filter;
    yk_storage how;
} storage_rule;

/* The calls of yk_set_storage, the latest last. Starts as {0}. */
typedef LIST(storage_rule) storage_rules;

/* Adds a rule, and removes the earlier rules that it overrides, so that at most two have the same
 * filter. If memory is lacking, it returns false and changes nothing. */
bool storage_rules_add(storage_rules *rules, const char *filter, yk_storage how);

/* Returns the storage that the rules give to a new f32 parameter. */
yk_storage storage_rules_choose(const storage_rules *rules, const char *name, yk_shape shape);

void storage_rules_free(storage_rules *rules);

/* The storage of the parameter with this name, or the one that it would get if it is new. */
yk_storage storage_of_name(const yk_context *yk, const char *name, yk_dtype type, yk_shape shape);

/* Fails the step if the parameter's storage keeps steps from changing it. Says whether it does. */
bool storage_refuse_change(yk_context *yk, const parameter *p);

/* Fails the step if yk_freeze has thawed such a parameter by a filter. */
void storage_refuse_thawing(yk_context *yk);

/* For the end of a message that finds nothing to train: empty, or why that may be. */
const char *storage_hint(const yk_context *yk);

#endif
