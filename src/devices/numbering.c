#include "devices/numbering.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

bool numbering_is_of(const hal_info *d, uint32_t vendor) {
    return d->vendor == vendor && d->type != YK_DEVICE_CPU;
}

static bool starts_with(const char *words, const char *start) {
    return strncmp(words, start, strlen(start)) == 0;
}

/* Mesa's OpenCL drivers ignore the variables, and AMD's older ones, which are not built on HSA,
 * ignore ROCR_VISIBLE_DEVICES. */
static bool applies_variables(const hal_info *d) {
    return d->api == HAL_OPENCL &&
           (starts_with(d->driver, "NVIDIA CUDA") || starts_with(d->driver, "Intel(R) OpenCL") ||
            (starts_with(d->driver, "AMD Accelerated") && strstr(d->driver, "HSA")));
}

static bool same_address(const char *a, const char *b) {
    return *a && strcmp(a, b) == 0;
}

static void add(numbering *n, numbered_card card) {
    if (n->count < HOST_MAX_CARDS) {
        n->cards[n->count++] = card;
    }
}

static numbered_card card_of_kernel(const host_card *known) {
    numbered_card card = {.model = known->model};
    memcpy(card.pci_address, known->pci_address, sizeof card.pci_address);
    if (known->unique_id) {
        snprintf(card.uuid, sizeof card.uuid, "%016" PRIx64, known->unique_id);
    }
    return card;
}

/* Only NVIDIA's variable takes the UUID that Vulkan and OpenCL report. */
static void attach(numbered_card *card, const hal_info *d) {
    card->device = d;
    memcpy(card->pci_address, d->pci_address, sizeof card->pci_address);
    for (size_t i = 0; d->vendor == PCI_VENDOR_NVIDIA && i < sizeof d->uuid; i++) {
        snprintf(card->uuid + 2 * i, 3, "%02x", d->uuid[i]);
    }
}

static void add_device(numbering *n, const hal_info *d) {
    numbered_card card = {0};
    attach(&card, d);
    add(n, card);
}

static void add_with_address(numbering *n, const hal_info *d, bool complete) {
    for (numbered_card *card = n->cards; card < n->cards + n->count; card++) {
        if (same_address(card->pci_address, d->pci_address)) {
            attach(card, card->device ? card->device : d);
            return;
        }
    }
    if (!complete) {
        add_device(n, d);
    }
}

/* Another driver's devices may be the same cards again, so only one driver's are counted. */
static void add_without_addresses(numbering *n, const hal_inventory *inventory) {
    for (size_t i = 0; i < inventory->count; i++) {
        const hal_info *d = &inventory->devices[i];
        const hal_info *first = n->count ? n->cards[0].device : d;
        if (numbering_is_of(d, n->vendor) && !applies_variables(d) && d->api == first->api &&
            strcmp(d->driver, first->driver) == 0) {
            add_device(n, d);
        }
    }
}

static bool is_integrated(const numbered_card *card) {
    return card->device && card->device->type == YK_DEVICE_INTEGRATED;
}

static bool comes_before(const numbered_card *a, const numbered_card *b, bool discrete_first) {
    if (discrete_first && is_integrated(a) != is_integrated(b)) {
        return is_integrated(b);
    }
    size_t lengths[2] = {strlen(a->pci_address), strlen(b->pci_address)};
    return lengths[0] != lengths[1] ? lengths[0] < lengths[1]
                                    : strcmp(a->pci_address, b->pci_address) < 0;
}

static void sort(numbering *n, bool discrete_first) {
    for (int i = 1; i < n->count; i++) {
        numbered_card card = n->cards[i];
        int place = i;
        for (; place > 0 && comes_before(&card, &n->cards[place - 1], discrete_first); place--) {
            n->cards[place] = n->cards[place - 1];
        }
        n->cards[place] = card;
    }
}

static bool are_alike(const numbered_card *a, const numbered_card *b) {
    return a->model && b->model
               ? a->model == b->model
               : a->device && b->device && strcmp(a->device->name, b->device->name) == 0;
}

static const char *find_doubt(const numbering *n, bool by_address) {
    for (const numbered_card *card = n->cards; card < n->cards + n->count; card++) {
        if (!card->pci_address[0]) {
            return "the driver gives no PCI addresses, so the order of the cards is unknown";
        }
        if (n->vendor == PCI_VENDOR_NVIDIA && !by_address && !are_alike(card, n->cards)) {
            return "CUDA numbers unlike cards by its own guess at their speed; set "
                   "CUDA_DEVICE_ORDER=PCI_BUS_ID to number them as nvidia-smi does, or list their "
                   "UUIDs (nvidia-smi -L)";
        }
        /* Such a card may be integrated, or have several tiles with an index each. */
        if (n->vendor == PCI_VENDOR_INTEL && !card->device) {
            return "Vulkan does not offer every Intel GPU, so their indices are unknown; install "
                   "Intel's OpenCL driver (Debian: intel-opencl-icd)";
        }
    }
    return NULL;
}

void numbering_of_host(const hal_inventory *inventory, const host_cards *kernel, uint32_t vendor,
                       bool by_address, numbering *result) {
    *result = (numbering){vendor};
    for (int i = 0; i < kernel->count; i++) {
        if (kernel->items[i].vendor == vendor) {
            add(result, card_of_kernel(&kernel->items[i]));
        }
    }
    bool complete = vendor == PCI_VENDOR_AMD && kernel->in_rocm_order;
    for (size_t i = 0; i < inventory->count; i++) {
        const hal_info *d = &inventory->devices[i];
        if (numbering_is_of(d, vendor) && !applies_variables(d) && d->pci_address[0]) {
            add_with_address(result, d, complete);
        }
    }
    if (result->count == 0) {
        add_without_addresses(result, inventory);
    } else if (!complete) {
        sort(result, vendor == PCI_VENDOR_INTEL && !by_address);
    }
    result->doubt = find_doubt(result, by_address);
}

void numbering_of_driver(const hal_inventory *inventory, const host_cards *kernel, uint32_t vendor,
                         numbering *result) {
    *result = (numbering){vendor};
    for (size_t i = 0; i < inventory->count; i++) {
        const hal_info *d = &inventory->devices[i];
        if (!numbering_is_of(d, vendor) || !applies_variables(d)) {
            continue;
        }
        numbered_card card = {0};
        for (int known = 0; known < kernel->count; known++) {
            if (same_address(kernel->items[known].pci_address, d->pci_address)) {
                card = card_of_kernel(&kernel->items[known]);
            }
        }
        attach(&card, d);
        add(result, card);
    }
}

static yk_status find_uuid(const numbering *n, const card_entry *entry, int *found,
                           yk_failure *failure) {
    int matches = 0;
    for (int i = 0; i < n->count; i++) {
        if (starts_with(n->cards[i].uuid, entry->digits)) {
            *found = i;
            matches++;
        }
    }
    if (matches > 1) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "%d UUIDs start with %s; give more digits", matches,
                    entry->text);
    }
    return matches
               ? YK_OK
               : FAIL(failure, YK_ERROR_ARGUMENT, "no card is known by the UUID %s", entry->text);
}

static yk_status find(const numbering *n, const card_entry *entry, int *found,
                      yk_failure *failure) {
    if (entry->kind == CARD_ENTRY_INDEX) {
        *found = entry->index;
        return entry->index < n->count
                   ? YK_OK
                   : FAIL(failure, YK_ERROR_ARGUMENT,
                          "there is no card %d, because it counts from 0 among the %d that this "
                          "job can reach",
                          entry->index, n->count);
    }
    if (entry->kind == CARD_ENTRY_UUID) {
        return find_uuid(n, entry, found, failure);
    }
    if (entry->kind == CARD_ENTRY_MIG && n->vendor == PCI_VENDOR_NVIDIA) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "%s is a part of a card, which needs NVIDIA's OpenCL driver (Debian: "
                    "nvidia-opencl-icd), and that does not offer every entry",
                    entry->text);
    }
    if (entry->kind == CARD_ENTRY_SUB_DEVICE && n->vendor == PCI_VENDOR_INTEL) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "%s is a part of a card, which needs Intel's OpenCL driver (Debian: "
                    "intel-opencl-icd) and ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE",
                    entry->text);
    }
    return FAIL(failure, YK_ERROR_ARGUMENT, "\"%s\" is neither an index nor a UUID", entry->text);
}

yk_status numbering_pick(const numbering *from, const char *list, numbering *result,
                         yk_failure *failure) {
    *result = (numbering){from->vendor};
    bool taken[HOST_MAX_CARDS] = {false};
    for (card_entry entry; card_entries_next(&list, &entry);) {
        int found = 0;
        TRY(find(from, &entry, &found, failure));
        if (taken[found]) {
            return FAIL(failure, YK_ERROR_ARGUMENT, "it lists the card %s twice", entry.text);
        }
        taken[found] = true;
        add(result, from->cards[found]);
        result->doubt = entry.kind == CARD_ENTRY_INDEX ? from->doubt : result->doubt;
    }
    result->narrowed = from->narrowed || result->count < from->count;
    /* The order makes no difference to a list of all the cards. */
    return result->doubt && result->count < from->count
               ? FAIL(failure, YK_ERROR_ARGUMENT, "%s", result->doubt)
               : YK_OK;
}

bool numbering_matches(const numbering *n, int card, const hal_info *d) {
    const hal_info *known = n->cards[card].device;
    if (known == d) {
        return true;
    }
    /* Parts of a card share its address, so the vendor's driver is taken at its word. */
    if (!numbering_is_of(d, n->vendor) || n->parts ||
        (known && applies_variables(known) && applies_variables(d))) {
        return false;
    }
    if (d->pci_address[0]) {
        return same_address(n->cards[card].pci_address, d->pci_address);
    }
    bool has_uuid = memcmp(d->uuid, (uint8_t[sizeof d->uuid]){0}, sizeof d->uuid) != 0;
    return !n->narrowed || (known && has_uuid && memcmp(known->uuid, d->uuid, sizeof d->uuid) == 0);
}

bool numbering_includes(const numbering *n, const hal_info *d) {
    for (int card = 0; card < n->count; card++) {
        if (numbering_matches(n, card, d)) {
            return true;
        }
    }
    return false;
}
