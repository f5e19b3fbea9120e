#include "runtime/state/loaded_files.h"

#include "base/filter.h"
#include "runtime/context.h"

#include <stdlib.h>
#include <string.h>

static void free_requirement(requirement *r) {
    free(r->source);
    free(r->scope);
    free(r->filter);
    free(r->reason);
}

yk_status loading_require(yk_context *yk, const char *source, const char *scope, const char *filter,
                          const char *reason) {
    requirement added = {strdup(source), strdup(scope), strdup(filter), strdup(reason)};
    if (added.source && added.scope && added.filter && added.reason &&
        LIST_TRY_ADD(yk->loaded.requirements, added)) {
        return YK_OK;
    }
    free_requirement(&added);
    return FAIL_HOST_MEMORY(&yk->error);
}

static void note_refusal(loaded_files *files, const char *source) {
    for (int i = 0; i < files->unused.count; i++) {
        files->unused.items[i].refused |= strcmp(files->unused.items[i].source, source) == 0;
    }
}

yk_status loaded_files_check_new(yk_context *yk, const char *name, yk_failure *failure) {
    for (int i = 0; i < yk->loaded.requirements.count; i++) {
        const requirement *r = &yk->loaded.requirements.items[i];
        if (name_is_under(name, r->scope) && filter_matches(r->filter, name)) {
            note_refusal(&yk->loaded, r->source);
            return FAIL(failure, YK_ERROR_INPUT, "the model uses \"%s\", which %s %s", name,
                        r->source, r->reason);
        }
    }
    return YK_OK;
}

yk_status loading_add_name(yk_context *yk, const char *name, const char *second) {
    second_name added = {strdup(second), parameter_find(yk, name)};
    if (added.name && LIST_TRY_ADD(yk->loaded.second_names, added)) {
        return YK_OK;
    }
    free(added.name);
    return FAIL_HOST_MEMORY(&yk->error);
}

parameter *loaded_files_find(const yk_context *yk, const char *name) {
    for (int i = 0; i < yk->loaded.second_names.count; i++) {
        const second_name *second = &yk->loaded.second_names.items[i];
        if (!second->parameter->claimed && strcmp(second->name, name) == 0) {
            return second->parameter;
        }
    }
    return NULL;
}

static void free_unused(unused_load *load) {
    free(load->source);
    free(load->parameters.items);
}

static void forget_unused(loaded_files *files, bool (*is_settled)(const unused_load *load)) {
    int kept = 0;
    for (int i = 0; i < files->unused.count; i++) {
        if (is_settled(&files->unused.items[i])) {
            free_unused(&files->unused.items[i]);
        } else {
            files->unused.items[kept++] = files->unused.items[i];
        }
    }
    files->unused.count = kept;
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

yk_status loading_expect_use(yk_context *yk, const char *source, const name_list *names) {
    forget_unused(&yk->loaded, was_refused);
    if (names->count == 0) {
        return YK_OK;
    }
    unused_load added = {strdup(source)};
    bool complete = added.source != NULL;
    for (int i = 0; complete && i < names->count; i++) {
        complete =
            LIST_TRY_ADD(added.parameters, (parameter_link){parameter_find(yk, names->items[i])});
    }
    if (complete && LIST_TRY_ADD(yk->loaded.unused, added)) {
        return YK_OK;
    }
    free_unused(&added);
    return FAIL_HOST_MEMORY(&yk->error);
}

/* One that no file gave if there is any, since that shows the name which a load should have had. */
static const parameter *find_example(const yk_context *yk) {
    const parameter *example = NULL;
    for (int i = 0; i < yk->parameters.all.count; i++) {
        const parameter *p = parameter_at(&yk->parameters, i);
        if (p->step.current != NO_NODE && (!example || (example->info.source && !p->info.source))) {
            example = p;
        }
    }
    return example;
}

void loaded_files_check_step(yk_context *yk) {
    forget_unused(&yk->loaded, is_used);
    const parameter *example = yk->loaded.unused.count > 0 ? find_example(yk) : NULL;
    if (!example) {
        return;
    }
    unused_load *load = &yk->loaded.unused.items[0];
    load->refused = true;
    yk_failure failure;
    failure_set(&failure, YK_ERROR_INPUT,
                "the step uses nothing that was loaded from %s: its parameters have names like "
                "\"%s\", and the model's like \"%s\". Load it again with the .scope and "
                ".file_scope that give the model's names, or with .used_later if a later step "
                "is to use it",
                load->source, load->parameters.items[0].parameter->info.name, example->info.name);
    graph_fail(&yk->graph, &failure);
}

void loaded_files_free(loaded_files *files) {
    for (int i = 0; i < files->requirements.count; i++) {
        free_requirement(&files->requirements.items[i]);
    }
    for (int i = 0; i < files->unused.count; i++) {
        free_unused(&files->unused.items[i]);
    }
    for (int i = 0; i < files->second_names.count; i++) {
        free(files->second_names.items[i].name);
    }
    free(files->requirements.items);
    free(files->unused.items);
    free(files->second_names.items);
}
