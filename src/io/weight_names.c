#include "io/weight_names.h"

#include "base/filter.h"
#include "base/options.h"
#include "base/text.h"

#include <string.h>

static bool are_complete(const yk_text_pair *pairs, size_t count) {
    bool complete = pairs || count == 0;
    for (size_t i = 0; complete && i < count; i++) {
        complete = pairs[i].key && pairs[i].value;
    }
    return complete;
}

yk_status weight_options_read(const char *call, const char *path, const yk_weights_options *given,
                              yk_weights_options *chosen, yk_failure *failure) {
    OPTIONS_READ(*chosen, given);
    chosen->scope = chosen->scope ? chosen->scope : "";
    chosen->file_scope = chosen->file_scope ? chosen->file_scope : "";
    chosen->filter = chosen->filter ? chosen->filter : "";
    if (!path) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "%s: the path is NULL", call);
    }
    if (!are_complete(chosen->ties, chosen->tie_count) ||
        !are_complete(chosen->metadata, chosen->metadata_count)) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "%s: the ties or the metadata hold a NULL", call);
    }
    if ((unsigned)chosen->storage > YK_STORE_NF4) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "%s: %d is not a storage", call,
                    (int)chosen->storage);
    }
    TRY(filter_check(call, chosen->quantize, failure));
    return filter_check(call, chosen->filter, failure);
}

static size_t scope_length(const char *scope) {
    return strlen(scope) - name_has_ending(scope, ".");
}

const char *weight_name_within(const char *name, const char *scope) {
    size_t length = scope_length(scope);
    if (length == 0) {
        return name;
    }
    return strncmp(name, scope, length) == 0 && name[length] == '.' ? name + length + 1 : NULL;
}

const char *weight_key_unwrap(const char *key) {
    bool wrapped = strncmp(key, "module.", 7) == 0 || strncmp(key, "_orig_mod.", 10) == 0;
    return wrapped ? strchr(key, '.') + 1 : NULL;
}

yk_status weight_name_add(name_list *names, const char *scope, const char *rest,
                          yk_failure *failure) {
    int length = (int)scope_length(scope);
    text name = {0};
    text_add(&name, "%.*s%s%s", length, scope, length ? "." : "", rest);
    yk_status status =
        name.failed ? FAIL_HOST_MEMORY(failure) : names_add(names, name.data, failure);
    text_free(&name);
    return status;
}

yk_status weight_names_check(const name_list *names, const char *owner, const char *scope,
                             const char *filter, yk_status refusal, yk_failure *failure) {
    if (names->count == 0 && (*scope || *filter)) {
        return FAIL(failure, refusal,
                    "%s has no entry within the scope \"%s\" and the filter \"%s\"", owner, scope,
                    filter);
    }
    for (filter_term term; filter_next_term(&filter, &term);) {
        bool used = term.excludes;
        for (int i = 0; i < names->count && !used; i++) {
            used = filter_term_matches(&term, names->items[i]);
        }
        if (!used) {
            return FAIL(failure, refusal, "%s has no entry that the filter's \"%.*s\" matches",
                        owner, term.length, term.pattern);
        }
    }
    return YK_OK;
}
