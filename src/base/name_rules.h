/* A switch for each name, set through filters: which parameters are frozen, which layers evaluate.
 */
#ifndef YOKE_BASE_NAME_RULES_H
#define YOKE_BASE_NAME_RULES_H

#include "base/arena.h"
#include "base/filter.h"

typedef struct name_rule {
    char *filter;
    bool on;
    bool *matched; /* for each term of the filter: whether any name has matched it yet */
    bool checked;  /* every term has, so the filter has no typing error */
    bool refused;  /* name_rules_find_mistake has reported it, and it still has the mistake */
} name_rule;

/* Starts as {0}, with every name off. */
typedef LIST(name_rule) name_rules;

/* Refuses a malformed filter in the name of `call`. A filter that is given again replaces its rule,
 * so the list stays short.
 *
 * A refused rule stays until it is corrected, by a new filter with the same `on`, or withdrawn, by
 * its own filter with the opposite one. */
yk_status name_rules_set(name_rules *rules, const char *call, const char *filter, bool on,
                         yk_failure *failure);

/* Tells the rules of a name that exists. */
void name_rules_note(name_rules *rules, const char *name);

/* Whether name_rules_find_mistake has yet to pass some rule. */
bool name_rules_need_check(const name_rules *rules);

/* Gives the first rule with a term that no noted name has matched, and that term; or NULL. */
const name_rule *name_rules_find_mistake(name_rules *rules, filter_term *idle);

/* The latest rule that picks the name, or NULL. */
const name_rule *name_rules_find(const name_rules *rules, const char *name);

/* As the latest rule that picks the name says. */
bool name_rules_on(const name_rules *rules, const char *name);

void name_rules_free(name_rules *rules);

#endif
