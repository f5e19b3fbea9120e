#include "base/name_rules.h"

#include "base/filter.h"

#include <stdlib.h>
#include <string.h>

yk_status name_rules_set(name_rules *rules, const char *call, const char *filter, bool on,
                         yk_failure *failure) {
    TRY(filter_check(call, filter, failure));
    char *copy = strdup(filter ? filter : "");
    if (!copy || !LIST_TRY_ADD(*rules, (name_rule){copy, on})) {
        free(copy);
        return FAIL_HOST_MEMORY(failure);
    }
    for (int i = 0; i < rules->count - 1; i++) {
        if (strcmp(rules->items[i].filter, copy) == 0) {
            rules->items[rules->count - 1].checked = rules->items[i].checked;
            name_rules_remove(rules, i);
            break;
        }
    }
    return YK_OK;
}

bool name_rules_on(const name_rules *rules, const char *name) {
    for (int i = rules->count - 1; i >= 0; i--) {
        if (filter_matches(rules->items[i].filter, name)) {
            return rules->items[i].on;
        }
    }
    return false;
}

void name_rules_remove(name_rules *rules, int index) {
    name_rule *rule = &rules->items[index];
    free(rule->filter);
    memmove(rule, rule + 1, (size_t)(--rules->count - index) * sizeof *rule);
}

void name_rules_free(name_rules *rules) {
    while (rules->count > 0) {
        name_rules_remove(rules, rules->count - 1);
    }
    free(rules->items);
    *rules = (name_rules){0};
}
