#include "state/kept.h"

#include "graph/graph.h"

#include <stdlib.h>
#include <string.h>

static bool lay_out(layout *l, const machine *m, const kept_form *form) {
    if (form->batch_axis < 0) {
        return layout_replicated(l, m, form->shape, form->type) &&
               layout_choose_owners(l, m, (double[YK_MAX_DEVICES]){0});
    }
    return layout_by_samples(l, m, form->shape, form->type, form->batch_rows);
}

void kept_content_free(manager *m, kept_content *content) {
    if (content) {
        stored_free(m, &content->value);
        free(content);
    }
}

kept_content *kept_content_create(const machine *devices, const kept_form *form) {
    kept_content *content = malloc(sizeof *content);
    if (!content) {
        return NULL;
    }
    *content = (kept_content){*form, {form->shape, form->type}};
    if (!lay_out(&content->value.layout, devices, form)) {
        kept_content_free(NULL, content);
        return NULL;
    }
    stored_hash_layout(&content->value);
    return content;
}

kept_tensor *kept_find(const kept_list *all, const char *name) {
    for (int i = 0; i < all->count; i++) {
        if (strcmp(all->items[i].name, name) == 0) {
            return &all->items[i];
        }
    }
    return NULL;
}

kept_tensor *kept_add(kept_list *all, const char *name) {
    char *copy = strdup(name);
    if (!copy || !LIST_TRY_ADD(*all, (kept_tensor){copy})) {
        free(copy);
        return NULL;
    }
    return &all->items[all->count - 1];
}

void kept_release(manager *m, kept_tensor *kept) {
    kept_content_free(m, kept->content);
    kept->content = NULL;
}

bool kept_is_present(const kept_tensor *kept) {
    return kept && (kept->step.value != NO_NODE || (kept->content && !kept->step.released));
}

yk_status kept_create(kept_list *all, const machine *devices, const char *name,
                      const kept_form *form, stored **value, yk_failure *failure) {
    kept_content *content = kept_content_create(devices, form);
    kept_tensor *kept = content ? kept_add(all, name) : NULL;
    if (!kept) {
        kept_content_free(NULL, content);
        return FAIL_HOST_MEMORY(failure);
    }
    kept->content = content;
    *value = &content->value;
    return YK_OK;
}

void kept_release_all(kept_list *all, manager *m) {
    for (int i = 0; i < all->count; i++) {
        kept_release(m, &all->items[i]);
    }
    kept_close_step(all, m);
}

void kept_commit(kept_list *all, manager *m) {
    for (int i = 0; i < all->count; i++) {
        kept_tensor *kept = &all->items[i];
        if (kept->step.replacement || !kept_is_present(kept)) {
            kept_release(m, kept);
            kept->content = kept->step.replacement;
            kept->step.replacement = NULL;
        }
    }
}

void kept_close_step(kept_list *all, manager *m) {
    int remaining = 0;
    for (int i = 0; i < all->count; i++) {
        kept_tensor kept = all->items[i];
        kept_content_free(m, kept.step.replacement);
        if (kept.content) {
            all->items[remaining++] = (kept_tensor){kept.name, kept.content};
        } else {
            free(kept.name);
        }
    }
    all->count = remaining;
}
