#include "tools/check/catalog.h"

#include "base/filter.h"

#include <stdlib.h>

#define MANY_UNITS 64

/* Transfers come first, since nothing can be right without them. */
const family *const check_families[] = {
    &transfers_family, &elementwise_family, &reductions_family,
    &norms_family,     &losses_family,      &indexing_family,
    &scatters_family,  &random_family,      &custom_family,
    &products_family,  &pictures_family,    &attention_family,
    &rotary_family,    &storage_family,     &optimizers_family,
    &exchange_family,  &training_family,    NULL,
};

static bool add_row(catalog *all, const family *f, const row_head *row) {
    variant_list variants = {0};
    bool added = variants_list(row->variants, &variants);
    for (int i = 0; i < variants.count; i++) {
        phrase name = phrase_format("%s.%s.%s", f->name, row->name, variants.items[i].name.text);
        added &= LIST_TRY_ADD(*all, (check){name, f, row, variants.items[i]});
    }
    free(variants.items);
    return added;
}

static bool list_all(catalog *all) {
    bool added = true;
    for (const family *const *f = check_families; *f; f++) {
        for (size_t r = 0; r < (*f)->row_count; r++) {
            added &= add_row(all, *f, family_row(*f, r));
        }
    }
    return added;
}

static yk_status check_terms(const char *filter, const catalog *all, yk_failure *failure) {
    filter_term term;
    for (const char *rest = filter; filter_next_term(&rest, &term);) {
        int i = 0;
        while (i < all->count && !filter_term_matches(&term, all->items[i].name.text)) {
            i++;
        }
        if (i == all->count) {
            return FAIL(failure, YK_ERROR_ARGUMENT,
                        "no check matches \"%.*s\"; see yoke check --list", MIN(term.length, 200),
                        term.pattern);
        }
    }
    return YK_OK;
}

yk_status catalog_select(const char *filter, catalog *chosen, yk_failure *failure) {
    TRY(filter_check("check", filter, failure));
    if (!list_all(chosen)) {
        return FAIL_HOST_MEMORY(failure);
    }
    TRY(check_terms(filter, chosen, failure));
    int remaining = 0;
    for (int i = 0; i < chosen->count; i++) {
        if (filter_matches(filter, chosen->items[i].name.text)) {
            chosen->items[remaining++] = chosen->items[i];
        }
    }
    chosen->count = remaining;
    return remaining > 0 ? YK_OK
                         : FAIL(failure, YK_ERROR_ARGUMENT,
                                "\"%.200s\" leaves no check; see yoke check --list", filter);
}

const char *check_aim(const check *c, const hal_info *device, kernel_target *target) {
    if (c->row->splits) {
        target->compute_units = MAX(target->compute_units, MANY_UNITS);
    }
    return variant_force(&c->variant, device, target);
}
