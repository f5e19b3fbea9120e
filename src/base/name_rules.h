/* A switch for each name, set through filters: which parameters are frozen, which layers evaluate.
 */
#ifndef YOKE_BASE_NAME_RULES_H
#define YOKE_BASE_NAME_RULES_H

#include "base/arena.h"
#include "base/failure.h"

typedef struct name_rule {
    char *filter;
    bool on;
    bool checked; /* for typing errors, by the owner of the rules */
} name_rule;

/* Starts as {0}, with every name off. */
typedef LIST(name_rule) name_rules;

/* Refuses a malformed filter in the name of `call`. A filter that is given again replaces its rule,
 * so the list stays short. */
yk_status name_rules_set(name_rules *rules, const char *call, const char *filter, bool on,
                         yk_failure *failure);

/* As the latest rule that picks the name says. */
bool name_rules_on(const name_rules *rules, const char *name);

void name_rules_remove(name_rules *rules, int index);
void name_rules_free(name_rules *rules);

#endif
