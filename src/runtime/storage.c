#include "runtime/storage.h"

#include "base/filter.h"
#include "base/shape.h"
#include "runtime/context.h"

#include <stdlib.h>
#include <string.h>

/* A rule for NF4 selects only matrices, so an earlier rule may still hold for the other shapes. */
static bool overrides(const storage_rule *later, const storage_rule *earlier) {
    return (!*later->filter || strcmp(later->filter, earlier->filter) == 0) &&
           (later->how != YK_STORE_NF4 || earlier->how == YK_STORE_NF4);
}

bool storage_rules_add(storage_rules *rules, const char *filter, yk_storage how) {
    storage_rule added = {strdup(filter ? filter : ""), how};
    if (!added.filter || !LIST_TRY_ADD(*rules, added)) {
        free(added.filter);
        return false;
    }
    int remaining = 0;
    for (int i = 0; i < rules->count - 1; i++) {
        if (overrides(&added, &rules->items[i])) {
            free(rules->items[i].filter);
        } else {
            rules->items[remaining++] = rules->items[i];
        }
    }
    rules->items[remaining] = added;
    rules->count = remaining + 1;
    return true;
}

yk_storage storage_rules_choose(const storage_rules *rules, const char *name, yk_shape shape) {
    for (int i = rules->count - 1; i >= 0; i--) {
        const storage_rule *rule = &rules->items[i];
        if ((rule->how != YK_STORE_NF4 || shape.rank == 2) && filter_matches(rule->filter, name)) {
            return rule->how;
        }
    }
    return YK_STORE_F32;
}

void storage_rules_free(storage_rules *rules) {
    for (int i = 0; i < rules->count; i++) {
        free(rules->items[i].filter);
    }
    free(rules->items);
}

static yk_status check_storage(yk_context *yk, const char *call, yk_storage how) {
    TRY(context_between_steps(yk, call));
    return (unsigned)how > YK_STORE_NF4 || how == YK_STORE_AS_IN_FILE
               ? FAIL(&yk->error, YK_ERROR_ARGUMENT,
                      "%s: the storage must be YK_STORE_F32, YK_STORE_F16, YK_STORE_BF16 or "
                      "YK_STORE_NF4, not %d",
                      call, (int)how)
               : YK_OK;
}

yk_status yk_set_storage(yk_context *yk, const char *filter, yk_storage how) {
    TRY(check_storage(yk, __func__, how == YK_STORE_AS_IN_FILE ? YK_STORE_F32 : how));
    TRY(filter_check(__func__, filter, &yk->error));
    return storage_rules_add(&yk->storage_rules, filter, how) ? YK_OK
                                                              : FAIL_HOST_MEMORY(&yk->error);
}

yk_storage storage_of_name(const yk_context *yk, const char *name, yk_dtype type, yk_shape shape) {
    const parameter *p = parameter_find(&yk->parameters, name);
    if (p) {
        return p->info.storage;
    }
    return type == YK_F32 ? storage_rules_choose(&yk->storage_rules, name, shape) : YK_STORE_F32;
}

typedef struct conversion {
    manager *manager;
    stored *value;
} conversion;

static yk_status read_old_value(void *user, int64_t first, int64_t count, void *data,
                                yk_failure *failure) {
    const conversion *c = user;
    return stored_read_wide(c->manager, c->value, first, count, data, failure);
}

yk_status yk_parameter_store(yk_context *yk, const char *name, yk_storage how) {
    TRY(check_storage(yk, __func__, how));
    parameter *p = name ? parameter_find(&yk->parameters, name) : NULL;
    if (!p || p->buffer || p->info.type != YK_F32) {
        return FAIL(&yk->error, YK_ERROR_ARGUMENT, "%s: there is no parameter \"%s\"%s", __func__,
                    name ? name : "", p ? ", only a buffer" : "");
    }
    if (how == YK_STORE_NF4 && p->info.shape.rank != 2) {
        return FAIL(&yk->error, YK_ERROR_ARGUMENT, "%s: nf4 is for matrices, but \"%s\" is %s",
                    __func__, name, shape_phrase(p->info.shape).text);
    }
    if (how == p->info.storage) {
        return YK_OK;
    }
    const wide_source old = {read_old_value, &(conversion){yk->manager, &p->value}, __func__, name,
                             YK_ERROR_ARGUMENT};
    /* A value without memory will be drawn when it is first needed. */
    return parameter_change_storage(&yk->parameters, yk->manager, &yk->machine, p, how,
                                    p->value.ranges ? &old : NULL, &yk->error);
}

bool storage_refuse_change(yk_context *yk, const parameter *p) {
    if (p->info.storage == YK_STORE_F32) {
        return false;
    }
    graph_refuse(&yk->graph,
                 "\"%s\" is stored as %s, so a step can neither train nor change it; load it with "
                 "the default storage, or convert it with yk_parameter_store and YK_STORE_F32",
                 p->info.name, storage_name(p->info.storage));
    return true;
}

void storage_refuse_thawing(yk_context *yk) {
    for (int i = 0; i < yk->parameters.all.count && !graph_failed(&yk->graph); i++) {
        const parameter *p = parameter_at(&yk->parameters, i);
        const name_rule *rule = p->info.storage == YK_STORE_F32 || p->buffer
                                    ? NULL
                                    : name_rules_find(&yk->training.frozen, p->info.name);
        if (rule && !rule->on && *rule->filter) {
            yk->graph.call = "yk_freeze";
            storage_refuse_change(yk, p);
        }
    }
}

const char *storage_hint(const yk_context *yk) {
    for (int i = 0; i < yk->parameters.all.count; i++) {
        if (parameter_at(&yk->parameters, i)->info.storage != YK_STORE_F32) {
            return ". A parameter with any storage but YK_STORE_F32 is always frozen";
        }
    }
    return "";
}
