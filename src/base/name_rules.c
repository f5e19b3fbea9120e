#include "base/name_rules.h"

#include <stdlib.h>
#include <string.h>

static void free_rule(name_rule *rule) {
    free(rule->filter);
    free(rule->matched);
}

static name_rule take_rule(name_rules *rules, int index) {
    name_rule *place = &rules->items[index];
    name_rule taken = *place;
    memmove(place, place + 1, (size_t)(--rules->count - index) * sizeof *place);
    return taken;
}

static void remove_rule(name_rules *rules, int index) {
    name_rule taken = take_rule(rules, index);
    free_rule(&taken);
}

/* A rule that is given again becomes the latest, and keeps what is known of its terms. */
static void repeat_rule(name_rules *rules, int index, bool on) {
    name_rule rule = take_rule(rules, index);
    if (rule.refused && rule.on != on) {
        free_rule(&rule);
    } else {
        rule.on = on;
        rules->items[rules->count++] = rule;
    }
}

yk_status name_rules_set(name_rules *rules, const char *call, const char *filter, bool on,
                         yk_failure *failure) {
    TRY(filter_check(call, filter, failure));
    filter = filter ? filter : "";
    for (int i = 0; i < rules->count; i++) {
        if (strcmp(rules->items[i].filter, filter) == 0) {
            repeat_rule(rules, i, on);
            return YK_OK;
        }
    }
    name_rule added = {strdup(filter), on, calloc(strlen(filter) + 1, sizeof(bool))};
    if (!added.filter || !added.matched || !LIST_TRY_ADD(*rules, added)) {
        free_rule(&added);
        return FAIL_HOST_MEMORY(failure);
    }
    for (int i = 0; i < rules->count; i++) {
        if (rules->items[i].refused && rules->items[i].on == on) {
            remove_rule(rules, i);
            break;
        }
    }
    return YK_OK;
}

void name_rules_note(name_rules *rules, const char *name) {
    for (int i = 0; i < rules->count; i++) {
        name_rule *rule = &rules->items[i];
        const char *rest = rule->checked ? NULL : rule->filter;
        filter_term term;
        for (int t = 0; filter_next_term(&rest, &term); t++) {
            rule->matched[t] = rule->matched[t] || filter_term_matches(&term, name);
        }
    }
}

bool name_rules_need_check(const name_rules *rules) {
    for (int i = 0; i < rules->count; i++) {
        if (!rules->items[i].checked) {
            return true;
        }
    }
    return false;
}

const name_rule *name_rules_find_mistake(name_rules *rules, filter_term *idle) {
    for (int i = 0; i < rules->count; i++) {
        name_rule *rule = &rules->items[i];
        const char *rest = rule->filter;
        for (int t = 0; filter_next_term(&rest, idle); t++) {
            if (!rule->matched[t]) {
                rule->refused = true;
                return rule;
            }
        }
        rule->checked = true;
        rule->refused = false;
    }
    return NULL;
}

const name_rule *name_rules_find(const name_rules *rules, const char *name) {
    for (int i = rules->count - 1; i >= 0; i--) {
        if (filter_matches(rules->items[i].filter, name)) {
            return &rules->items[i];
        }
    }
    return NULL;
}

bool name_rules_on(const name_rules *rules, const char *name) {
    const name_rule *rule = name_rules_find(rules, name);
    return rule && rule->on;
}

void name_rules_free(name_rules *rules) {
    while (rules->count > 0) {
        remove_rule(rules, rules->count - 1);
    }
    free(rules->items);
    *rules = (name_rules){0};
}
