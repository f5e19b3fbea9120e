#include "state/loaded_files.h"

#include "base/filter.h"
#include "graph/graph.h"

#include <stdlib.h>
#include <string.h>

static void free_requirement(requirement *r) {
    free(r->source);
    free(r->scope);
    free(r->filter);
    free(r->reason);
}

bool loaded_files_require(loaded_files *files, const char *source, const char *scope,
                          const char *filter, const char *reason) {
    requirement added = {strdup(source), strdup(scope), strdup(filter), strdup(reason)};
    if (added.source && added.scope && added.filter && added.reason &&
        LIST_TRY_ADD(files->requirements, added)) {
        return true;
    }
    free_requirement(&added);
    return false;
}

static void note_refusal(loaded_files *files, const char *source) {
    for (int i = 0; i < files->unused.count; i++) {
        files->unused.items[i].refused |= strcmp(files->unused.items[i].source, source) == 0;
    }
}

yk_status loaded_files_check_new(loaded_files *files, const char *name, yk_failure *failure) {
    for (int i = 0; i < files->requirements.count; i++) {
        const requirement *r = &files->requirements.items[i];
        if (name_is_under(name, r->scope) && filter_matches(r->filter, name)) {
            note_refusal(files, r->source);
            return FAIL(failure, YK_ERROR_INPUT, "the model uses \"%s\", which %s %s", name,
                        r->source, r->reason);
        }
    }
    return YK_OK;
}

static void free_unused(unused_load *load) {
    free(load->source);
    free(load->parameters.items);
}

static void forget_unused(loaded_files *files, bool (*is_settled)(const unused_load *load)) {
    for (int i = files->unused.count - 1; i >= 0; i--) {
        unused_load *load = &files->unused.items[i];
        if (is_settled(load)) {
            free_unused(load);
            files->unused.count--;
            memmove(load, load + 1, (size_t)(files->unused.count - i) * sizeof *load);
        }
    }
}

static bool was_refused(const unused_load *load) {
    return load->refused;
}

static bool is_used(const unused_load *load) {
    bool used = false;
    for (int i = 0; i < load->parameters.count && !used; i++) {
        used = load->parameters.items[i].parameter->claimed;
    }
    return used;
}

bool loaded_files_expect_use(loaded_files *files, const parameter_table *table, const char *source,
                             const name_list *names) {
    forget_unused(files, was_refused);
    if (names->count == 0) {
        return true;
    }
    unused_load added = {strdup(source)};
    bool complete = added.source != NULL;
    for (int i = 0; complete && i < names->count; i++) {
        complete = LIST_TRY_ADD(added.parameters,
                                (parameter_link){parameter_find(table, names->items[i])});
    }
    if (complete && LIST_TRY_ADD(files->unused, added)) {
        return true;
    }
    free_unused(&added);
    return false;
}

/* One that no file gave if there is any, since that shows the name which a load should have had. */
static const parameter *find_example(const parameter_table *table) {
    const parameter *example = NULL;
    for (int i = 0; i < table->all.count; i++) {
        const parameter *p = parameter_at(table, i);
        if (p->step.current != NO_NODE && (!example || (example->info.source && !p->info.source))) {
            example = p;
        }
    }
    return example;
}

yk_status loaded_files_check_step(loaded_files *files, const parameter_table *table,
                                  yk_failure *failure) {
    forget_unused(files, is_used);
    const parameter *example = files->unused.count > 0 ? find_example(table) : NULL;
    if (!example) {
        return YK_OK;
    }
    unused_load *load = &files->unused.items[0];
    load->refused = true;
    return FAIL(failure, YK_ERROR_INPUT,
                "the step uses nothing that was loaded from %s: its parameters have names like "
                "\"%s\", and the model's like \"%s\". Load it again with the .scope and "
                ".file_scope that give the model's names, or with .used_later if a later step "
                "is to use it",
                load->source, load->parameters.items[0].parameter->info.name, example->info.name);
}

void loaded_files_free(loaded_files *files) {
    for (int i = 0; i < files->requirements.count; i++) {
        free_requirement(&files->requirements.items[i]);
    }
    for (int i = 0; i < files->unused.count; i++) {
        free_unused(&files->unused.items[i]);
    }
    free(files->requirements.items);
    free(files->unused.items);
}
