#include "devices/visibility.h"

#include "devices/numbering.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LIST_VARIABLES VARIABLE_CUDA_ORDER
#define SHOWN_CHARACTERS 60
#define NAMING_REMEDY "name the devices with --devices or YOKE_DEVICES"

const char *const card_variable_names[VARIABLE_COUNT] = {
    [VARIABLE_CUDA] = "CUDA_VISIBLE_DEVICES",
    [VARIABLE_ROCR] = "ROCR_VISIBLE_DEVICES",
    [VARIABLE_HIP] = "HIP_VISIBLE_DEVICES",
    [VARIABLE_ORDINAL] = "GPU_DEVICE_ORDINAL",
    [VARIABLE_ZE] = "ZE_AFFINITY_MASK",
    [VARIABLE_CUDA_ORDER] = "CUDA_DEVICE_ORDER",
    [VARIABLE_ZE_ORDER] = "ZE_ENABLE_PCI_ID_DEVICE_ORDER",
};

static const struct {
    uint32_t id;
    const char *name;
} vendors[LIST_VARIABLES] = {
    [VARIABLE_CUDA] = {PCI_VENDOR_NVIDIA, "NVIDIA"}, [VARIABLE_ROCR] = {PCI_VENDOR_AMD, "AMD"},
    [VARIABLE_HIP] = {PCI_VENDOR_AMD, "AMD"},        [VARIABLE_ORDINAL] = {PCI_VENDOR_AMD, "AMD"},
    [VARIABLE_ZE] = {PCI_VENDOR_INTEL, "Intel"},
};

typedef struct restriction {
    hal_inventory *inventory;
    const visible_host *host;
    const char *lists[LIST_VARIABLES]; /* NULL for a variable that restricts nothing */
    yk_failure mismatches[LIST_VARIABLES];
    bool hides[LIST_VARIABLES]; /* the variable leaves out a card */
    bool has_nvidia;
    numbering rocm; /* the cards that ROCR_VISIBLE_DEVICES leaves */
} restriction;

void visibility_read_host(visible_host *host) {
    *host = (visible_host){0};
    bool any = false;
    for (card_variable v = 0; v < VARIABLE_COUNT; v++) {
        host->variables[v] = getenv(card_variable_names[v]);
        any |= host->variables[v] != NULL;
    }
    if (any) {
        host_gpus_reachable("", &host->cards);
    }
}

static bool is(const char *value, const char *other) {
    return value && other && strcmp(value, other) == 0;
}

static phrase setting(const restriction *r, card_variable v) {
    const char *value = r->host->variables[v];
    return phrase_format("%s=\"%.*s%s\"", card_variable_names[v], SHOWN_CHARACTERS, value,
                         strlen(value) > SHOWN_CHARACTERS ? "..." : "");
}

/* Slurm copies one list into every vendor's variable, so a copy of ROCR_VISIBLE_DEVICES means the
 * same cards, and not indices among them. */
static void read_lists(restriction *r) {
    const char **lists = r->lists;
    memcpy(lists, r->host->variables, sizeof r->lists);
    if (is(lists[VARIABLE_HIP], lists[VARIABLE_ROCR])) {
        lists[VARIABLE_HIP] = NULL;
    }
    if (is(lists[VARIABLE_ORDINAL], lists[VARIABLE_ROCR]) || is(lists[VARIABLE_ORDINAL], "")) {
        lists[VARIABLE_ORDINAL] = NULL;
    }
    if (is(lists[VARIABLE_ZE], "") || is(lists[VARIABLE_ZE], "default")) {
        lists[VARIABLE_ZE] = NULL;
    }
}

/* How many devices the vendor's own driver lists if it matches every entry. It joins the
 * sub-devices of a card into one device. */
static int count_wanted(const char *list, bool *parts) {
    bool divided[HOST_MAX_CARDS] = {false};
    int count = 0;
    for (card_entry entry; count <= HOST_MAX_CARDS && card_entries_next(&list, &entry);) {
        bool sub_device = entry.kind == CARD_ENTRY_SUB_DEVICE && entry.index < HOST_MAX_CARDS;
        count += !(sub_device && divided[entry.index]);
        if (sub_device) {
            divided[entry.index] = true;
        }
        *parts |= sub_device || entry.kind == CARD_ENTRY_MIG;
    }
    return count;
}

/* A driver that has applied the list knows best which cards it means. */
static bool take_from_driver(const restriction *r, card_variable v, numbering *given) {
    const char *ordinal = r->host->variables[VARIABLE_ORDINAL];
    if (v == VARIABLE_HIP || (v == VARIABLE_ROCR && ordinal && *ordinal)) {
        return false; /* ROCm's OpenCL ignores the first, and shows only the effect of both others
                       */
    }
    numbering_of_driver(r->inventory, &r->host->cards, vendors[v].id, given);
    given->narrowed = true;
    return given->count > 0 && given->count == count_wanted(r->lists[v], &given->parts);
}

/* ROCm's OpenCL then offers fewer cards than the list has, and often none. */
static bool is_applied_twice(const restriction *r, uint32_t vendor) {
    return vendor == PCI_VENDOR_AMD &&
           is(r->host->variables[VARIABLE_ORDINAL], r->lists[VARIABLE_ROCR]);
}

static yk_status require_offered(const restriction *r, const numbering *given,
                                 yk_failure *failure) {
    for (int card = 0; card < given->count; card++) {
        bool offered = false;
        for (size_t i = 0; i < r->inventory->count; i++) {
            const hal_info *d = &r->inventory->devices[i];
            offered |= !d->unusable[0] && numbering_matches(given, card, d);
        }
        if (!offered) {
            const numbered_card *c = &given->cards[card];
            bool twice = is_applied_twice(r, given->vendor);
            return FAIL(failure, YK_ERROR_ARGUMENT, "no usable device is known to be the card %s%s",
                        c->pci_address[0] ? c->pci_address : c->device->id,
                        twice ? "; unset GPU_DEVICE_ORDINAL, which ROCm's OpenCL applies on top"
                              : "");
        }
    }
    return YK_OK;
}

static void hide_others(restriction *r, card_variable v, const numbering *given) {
    for (size_t i = 0; i < r->inventory->count; i++) {
        hal_info *d = &r->inventory->devices[i];
        if (numbering_is_of(d, given->vendor) && !d->hidden[0] && !numbering_includes(given, d)) {
            const char *effect = given->parts ? "gives only parts of cards"
                                 : d->pci_address[0] || given->count == 0
                                     ? "leaves it out"
                                     : "may leave it out, and it has no PCI address";
            snprintf(d->hidden, sizeof d->hidden, "%.100s %s", setting(r, v).text, effect);
            r->hides[v] = true;
        }
    }
}

/* Hides the devices that the variable leaves out of `from`, or else notes why it cannot. */
static yk_status apply(restriction *r, card_variable v, const numbering *from, numbering *given) {
    if (!r->lists[v]) {
        *given = *from;
        return YK_OK;
    }
    if (!take_from_driver(r, v, given)) {
        TRY(numbering_pick(from, r->lists[v], given, &r->mismatches[v]));
    }
    if (v != VARIABLE_ROCR || !(r->lists[VARIABLE_HIP] || r->lists[VARIABLE_ORDINAL])) {
        TRY(require_offered(r, given, &r->mismatches[v]));
    }
    r->hides[v] = given->count < from->count;
    hide_others(r, v, given);
    return YK_OK;
}

/* Returns whether the host has any card of the vendor. */
static bool number_cards(const restriction *r, uint32_t vendor, bool by_address, numbering *all) {
    numbering_of_host(r->inventory, &r->host->cards, vendor, by_address, all);
    bool any = all->count > 0;
    for (size_t i = 0; i < r->inventory->count; i++) {
        any |= numbering_is_of(&r->inventory->devices[i], vendor);
    }
    return any;
}

/* HIP_VISIBLE_DEVICES and GPU_DEVICE_ORDINAL each count among the cards that ROCR's leaves. */
static void restrict_amd(restriction *r) {
    numbering all;
    numbering given;
    if (!number_cards(r, PCI_VENDOR_AMD, false, &all)) {
        return;
    }
    numbering_of_driver(r->inventory, &r->host->cards, PCI_VENDOR_AMD, &given);
    bool lists_all = !r->lists[VARIABLE_ROCR] && !r->lists[VARIABLE_ORDINAL] && given.count > 0 &&
                     given.count >= all.count;
    if (apply(r, VARIABLE_ROCR, lists_all ? &given : &all, &r->rocm) == YK_OK) {
        apply(r, VARIABLE_HIP, &r->rocm, &given);
        apply(r, VARIABLE_ORDINAL, &r->rocm, &given);
    }
}

static void restrict_all(restriction *r) {
    const char *const *variables = r->host->variables;
    numbering all;
    numbering given;
    r->has_nvidia =
        number_cards(r, PCI_VENDOR_NVIDIA, is(variables[VARIABLE_CUDA_ORDER], "PCI_BUS_ID"), &all);
    if (r->has_nvidia) {
        apply(r, VARIABLE_CUDA, &all, &given);
    }
    if (number_cards(r, PCI_VENDOR_INTEL, is(variables[VARIABLE_ZE_ORDER], "1"), &all)) {
        apply(r, VARIABLE_ZE, &all, &given);
    }
    restrict_amd(r);
}

static const hal_info *chosen(const restriction *r, const selection *s, int i) {
    return &r->inventory->devices[s->chosen[i]];
}

static bool offers_gpu_of(const hal_inventory *inventory, uint32_t vendor) {
    bool offers = false;
    for (size_t i = 0; i < inventory->count; i++) {
        const hal_info *d = &inventory->devices[i];
        offers |= numbering_is_of(d, vendor) && !d->unusable[0];
    }
    return offers;
}

/* A list need not fit GPUs that would not be used anyway, such as cards that no driver offers, or
 * an integrated GPU beside another vendor's cards, for which Slurm has copied the list. */
static bool matters(const restriction *r, const selection *s, uint32_t vendor) {
    bool used = s->count == 0 || chosen(r, s, 0)->type != YK_DEVICE_DISCRETE;
    for (int i = 0; i < s->count; i++) {
        used |= numbering_is_of(chosen(r, s, i), vendor);
    }
    return used && (offers_gpu_of(r->inventory, vendor) || is_applied_twice(r, vendor));
}

static yk_status refuse(restriction *r, card_variable v, uint32_t vendor, const char *why,
                        selection *s, yk_failure *failure) {
    *s = (selection){0};
    for (size_t i = 0; i < r->inventory->count; i++) {
        hal_info *d = &r->inventory->devices[i];
        if (numbering_is_of(d, vendor) && !d->hidden[0]) {
            snprintf(d->hidden, sizeof d->hidden, "%.100s cannot be matched to cards",
                     setting(r, v).text);
        }
    }
    yk_failure start;
    failure_set(&start, YK_ERROR_ARGUMENT,
                "%s cannot be matched to %s cards: %s\nchange or unset it, or " NAMING_REMEDY,
                setting(r, v).text, vendors[v].name, why);
    return selection_refuse(r->inventory, YK_ERROR_ARGUMENT, start.message, failure);
}

/* ROCm reads CUDA_VISIBLE_DEVICES where HIP_VISIBLE_DEVICES is not set. So on a host without
 * NVIDIA's cards, a list in it was probably meant for AMD's. */
static bool cuda_means_amd(const restriction *r) {
    const char *list = r->lists[VARIABLE_CUDA];
    card_entry first;
    return list && !r->has_nvidia && !r->host->variables[VARIABLE_HIP] &&
           !is(list, r->lists[VARIABLE_ROCR]) && !is(list, r->lists[VARIABLE_ORDINAL]) &&
           card_entries_next(&list, &first);
}

static bool rocm_would_choose_otherwise(const restriction *r, const selection *s) {
    numbering given;
    bool matched = numbering_pick(&r->rocm, r->lists[VARIABLE_CUDA], &given, NULL) == YK_OK;
    for (int i = 0; i < s->count; i++) {
        const hal_info *d = chosen(r, s, i);
        if (numbering_is_of(d, PCI_VENDOR_AMD) && !(matched && numbering_includes(&given, d))) {
            return true;
        }
    }
    return false;
}

static yk_status refuse_mismatches(restriction *r, selection *s, yk_failure *failure) {
    for (card_variable v = 0; v < LIST_VARIABLES; v++) {
        if (r->mismatches[v].status != YK_OK && matters(r, s, vendors[v].id)) {
            return refuse(r, v, vendors[v].id, r->mismatches[v].message, s, failure);
        }
    }
    if (cuda_means_amd(r) && rocm_would_choose_otherwise(r, s)) {
        return refuse(r, VARIABLE_CUDA, PCI_VENDOR_AMD,
                      "this job can reach none; to choose among AMD's cards, put the list in "
                      "HIP_VISIBLE_DEVICES",
                      s, failure);
    }
    return YK_OK;
}

static void tell_of_hiding(const restriction *r, text *notice) {
    for (card_variable v = 0; v < LIST_VARIABLES; v++) {
        if (r->hides[v]) {
            text_add(notice, "%s%s", notice->length ? " with " : "", setting(r, v).text);
        }
    }
    if (notice->length) {
        text_add(notice, " leaves no usable GPU");
    }
}

static bool is_governed(const restriction *r, const hal_info *d) {
    bool governed = d->vendor == PCI_VENDOR_AMD && cuda_means_amd(r);
    for (card_variable v = 0; v < LIST_VARIABLES; v++) {
        governed |= r->lists[v] && d->vendor == vendors[v].id;
    }
    return governed;
}

static void tell_of_other_vendors(const restriction *r, const selection *s, text *notice) {
    card_variable v = 0;
    while (v < LIST_VARIABLES && !r->lists[v]) {
        v++;
    }
    for (int i = 0; v < LIST_VARIABLES && i < s->count; i++) {
        const hal_info *d = chosen(r, s, i);
        if (is_governed(r, d)) {
            continue;
        }
        if (notice->length == 0) {
            text_add(notice, "%s restricts only %s cards, so this run uses %s (%s)",
                     setting(r, v).text, vendors[v].name, d->id, d->name);
        } else {
            text_add(notice, ", %s (%s)", d->id, d->name);
        }
    }
    if (notice->length) {
        text_add(notice, "; to choose otherwise, " NAMING_REMEDY);
    }
}

static yk_status choose(restriction *r, selection *s, text *notice, yk_failure *failure) {
    read_lists(r);
    restrict_all(r);
    yk_status status = selection_make(r->inventory, NULL, s, failure);
    TRY(refuse_mismatches(r, s, failure));
    if (status == YK_OK && !s->fell_back) {
        tell_of_other_vendors(r, s, notice);
        return YK_OK;
    }
    tell_of_hiding(r, notice);
    if (status != YK_OK && notice->length && failure) {
        failure_set(failure, status, "%s, so %s", text_string(notice), failure->message);
    }
    return status;
}

yk_status visibility_choose(hal_inventory *inventory, const visible_host *host, selection *result,
                            text *notice, yk_failure *failure) {
    return choose(&(restriction){inventory, host}, result, notice, failure);
}
