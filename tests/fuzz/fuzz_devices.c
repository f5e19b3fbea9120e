/* An input has four lines: a list of devices, a list of shares, the values of the vendors'
 * variables with semicolons between, and three bytes for each device that the drivers offer. */
#include "base/numbers.h"
#include "devices/card_entries.h"
#include "devices/visibility.h"
#include "harness.h"
#include "idle_back_end.h"
#include "runtime/autotune/shares.h"
#include "runtime/parts.h"

#include <math.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define MAX_OFFERED (YK_MAX_LOCAL_DEVICES + 8)

static void offer(hal_inventory *inventory, uint8_t kind, uint8_t card) {
    hal_api api = kind & 1 ? HAL_OPENCL : HAL_VULKAN;
    uint32_t index = 0;
    for (size_t i = 0; i < inventory->count; i++) {
        index += inventory->devices[i].api == api;
    }
    hal_info *d = &inventory->devices[inventory->count++];
    *d = (hal_info){api, index, .name = "a card", .driver = {kind & 2 ? 'a' : 'b'}};
    d->type = (yk_device_type)(YK_DEVICE_DISCRETE + (kind >> 2 & 3) % 3);
    snprintf(d->id, sizeof d->id, "%s:%u", api == HAL_OPENCL ? "opencl" : "vulkan", index);
    if (kind & 16) {
        snprintf(d->unusable, sizeof d->unusable, "it is too old");
    }
    if (kind & 32) {
        snprintf(d->pci_address, sizeof d->pci_address, "%04x:%02x:00.0", card >> 7, card & 63);
    }
    d->uuid[0] = kind & 64 ? card : 0;
}

/* Gives the latest device a vendor, and perhaps that vendor's own driver, or a place among the
 * kernel's cards. */
static void give_vendor(hal_inventory *inventory, uint8_t kind, host_cards *cards) {
    static const uint32_t ids[] = {PCI_VENDOR_NVIDIA, PCI_VENDOR_AMD, PCI_VENDOR_INTEL, 1};
    static const char *const drivers[] = {"NVIDIA CUDA", "AMD Accelerated (HSA)", "Intel(R) OpenCL",
                                          "another"};
    hal_info *d = &inventory->devices[inventory->count - 1];
    d->vendor = ids[kind & 3];
    d->name[0] = kind & 4 ? 'A' : 'a';
    if (kind & 8) {
        snprintf(d->driver, sizeof d->driver, "%s", drivers[kind & 3]);
    }
    if (kind & 16 && d->pci_address[0]) {
        host_card *known = &cards->items[cards->count++];
        *known = (host_card){.vendor = d->vendor, .model = kind >> 5 & 1, .unique_id = d->uuid[0]};
        memcpy(known->pci_address, d->pci_address, sizeof known->pci_address);
        cards->in_rocm_order |= (kind & 64) != 0;
    }
    inventory->count -= kind >> 7; /* no driver offers it after all */
}

static bool answers_to(const hal_info *d, const char *name) {
    phrase in_first_domain = phrase_format("0000:%s", name);
    return *name && (strcasecmp(name, d->id) == 0 || strcasecmp(name, d->pci_address) == 0 ||
                     strcasecmp(in_first_domain.text, d->pci_address) == 0);
}

static char *trim(char *name) {
    for (size_t length = strlen(name); length > 0 && name[length - 1] == ' '; length--) {
        name[length - 1] = '\0';
    }
    return name + strspn(name, " ");
}

static bool expect_names(const hal_inventory *inventory, char *names, selection *expected) {
    while (names) {
        const char *name = trim(strsep(&names, ","));
        size_t i = 0;
        while (i < inventory->count &&
               (inventory->devices[i].unusable[0] || !answers_to(&inventory->devices[i], name))) {
            i++;
        }
        if (i == inventory->count || expected->count == YK_MAX_LOCAL_DEVICES) {
            return false;
        }
        expected->chosen[expected->count++] = i;
    }
    return true;
}

static void require_reasons(const hal_inventory *inventory, const selection *s) {
    for (size_t i = 0; i < inventory->count; i++) {
        REQUIRE(selection_reason(inventory, s, i).text[0]);
    }
}

static void try_names(const hal_inventory *inventory, char *names) {
    selection s;
    selection expected = {0};
    yk_failure failure;
    yk_status status = selection_make(inventory, names, &s, &failure);
    REQUIRE((status == YK_OK) == expect_names(inventory, names, &expected));
    if (status == YK_OK) {
        REQUIRE(s.count == expected.count);
        REQUIRE(memcmp(s.chosen, expected.chosen, (size_t)s.count * sizeof *s.chosen) == 0);
        require_reasons(inventory, &s);
    } else {
        REQUIRE((status == YK_ERROR_ARGUMENT || status == YK_ERROR_NO_DEVICE) && *failure.message);
    }
}

/* It takes the best kind that is usable, and no card twice. */
static void try_default(const hal_inventory *inventory) {
    int best = YK_DEVICE_CPU + 1;
    for (const hal_info *d = inventory->devices; d < inventory->devices + inventory->count; d++) {
        best = d->unusable[0] ? best : MIN(best, (int)d->type);
    }
    selection s;
    yk_status status = selection_make(inventory, NULL, &s, NULL);
    REQUIRE(status == (best > YK_DEVICE_CPU ? YK_ERROR_NO_DEVICE : YK_OK));
    if (status != YK_OK) {
        return;
    }
    REQUIRE(s.count == 1 || (s.count > 1 && best == YK_DEVICE_DISCRETE));
    for (int i = 0; i < s.count; i++) {
        const hal_info *d = &inventory->devices[s.chosen[i]];
        REQUIRE(!d->unusable[0] && (int)d->type == best);
        for (int other = 0; other < i; other++) {
            REQUIRE(!selection_same_card(d, &inventory->devices[s.chosen[other]]));
        }
    }
    require_reasons(inventory, &s);
}

/* Compiled once, as the contexts are opened once: either takes far longer than an input. */
static bool is_number(const char *word) {
    static regex_t grammar;
    static bool compiled;
    const char *pattern = "^[ \t\r]*-?(0|[1-9][0-9]*)(\\.[0-9]+)?([eE][-+]?[0-9]+)?[ \t\r]*$";
    REQUIRE(compiled || regcomp(&grammar, pattern, REG_EXTENDED | REG_NOSUB) == 0);
    compiled = true;
    return regexec(&grammar, word, 0, NULL, 0) == 0;
}

static card_entry_kind expect_kind(const char *word, bool *ends) {
    static const char *const patterns[] = {
        [CARD_ENTRY_INVALID] = "^[ \t]*(-[0-9]{1,6}|NoDevFiles)[ \t]*$", /* the list's end */
        [CARD_ENTRY_INDEX] = "^[ \t]*[0-9]{1,6}[ \t]*$",
        [CARD_ENTRY_UUID] = "^[ \t]*GPU--*([0-9a-fA-F]-*){1,32}[ \t]*$",
        [CARD_ENTRY_MIG] = "^[ \t]*MIG-",
        [CARD_ENTRY_SUB_DEVICE] = "^[ \t]*[0-9]{1,6}\\.[0-9]{1,6}[ \t]*$"};
    static regex_t grammars[COUNT_OF(patterns)];
    static size_t compiled;
    for (; compiled < COUNT_OF(patterns); compiled++) {
        REQUIRE(regcomp(&grammars[compiled], patterns[compiled], REG_EXTENDED | REG_NOSUB) == 0);
    }
    for (card_entry_kind kind = 0; kind < COUNT_OF(patterns); kind++) {
        if (regexec(&grammars[kind], word, 0, NULL, 0) == 0) {
            *ends = kind == CARD_ENTRY_INVALID;
            return kind;
        }
    }
    return CARD_ENTRY_INVALID;
}

/* Gives the number of entries. */
static int try_entries(const char *list) {
    char *copy = fuzz_string((const uint8_t *)list, strlen(list));
    int count = 0;
    for (char *rest = copy;; count++) {
        const char *word = rest ? strsep(&rest, ",") : "";
        bool ends = !rest && word[strspn(word, " \t")] == '\0';
        card_entry_kind kind = expect_kind(word, &ends);
        card_entry entry;
        REQUIRE(card_entries_next(&list, &entry) == !ends);
        if (ends) {
            break;
        }
        REQUIRE(entry.kind == kind);
        REQUIRE(kind != CARD_ENTRY_INDEX || entry.index == strtol(word, NULL, 10));
    }
    free(copy);
    return count;
}

static bool has_variable(const visible_host *host, uint32_t vendor) {
    const char *const *set = host->variables;
    return vendor == PCI_VENDOR_AMD
               ? set[VARIABLE_ROCR] || set[VARIABLE_HIP] || set[VARIABLE_ORDINAL]
               : (vendor == PCI_VENDOR_NVIDIA && set[VARIABLE_CUDA]) ||
                     (vendor == PCI_VENDOR_INTEL && set[VARIABLE_ZE]);
}

/* Counts the addresses of a vendor's chosen GPUs. */
static int count_cards(const hal_inventory *inventory, const selection *s, uint32_t vendor) {
    int count = 0;
    for (int i = 0; i < s->count; i++) {
        const hal_info *d = &inventory->devices[s->chosen[i]];
        bool counts = d->vendor == vendor && d->type != YK_DEVICE_CPU && d->pci_address[0];
        for (int j = 0; counts && j < i; j++) {
            counts = strcmp(d->pci_address, inventory->devices[s->chosen[j]].pci_address) != 0;
        }
        count += counts;
    }
    return count;
}

/* A variable hides only its own vendor's GPUs, and gives no more cards than it has entries. The
 * value "!" stands for a variable that is not set. */
static void try_variables(hal_inventory *inventory, visible_host *host, char *values) {
    int entries[VARIABLE_COUNT];
    for (card_variable v = 0; v < VARIABLE_COUNT; v++) {
        const char *value = strsep(&values, ";");
        host->variables[v] = value && strcmp(value, "!") != 0 ? value : NULL;
        entries[v] = host->variables[v] ? try_entries(value) : MAX_OFFERED;
    }
    selection s;
    text notice = {0};
    yk_failure failure;
    yk_status status = visibility_choose(inventory, host, &s, &notice, &failure);
    text_free(&notice);
    require_reasons(inventory, &s);
    if (status != YK_OK) {
        REQUIRE(status == YK_ERROR_NO_DEVICE || status == YK_ERROR_ARGUMENT);
        REQUIRE(s.count == 0);
        REQUIRE(status == YK_ERROR_NO_DEVICE || strstr(failure.message, "change or unset it"));
        return;
    }
    for (const hal_info *d = inventory->devices; d < inventory->devices + inventory->count; d++) {
        REQUIRE(!d->hidden[0] || (d->type != YK_DEVICE_CPU && has_variable(host, d->vendor)));
    }
    for (int i = 0; i < s.count; i++) {
        REQUIRE(!inventory->devices[s.chosen[i]].hidden[0]);
    }
    REQUIRE(count_cards(inventory, &s, PCI_VENDOR_NVIDIA) <= entries[VARIABLE_CUDA]);
    REQUIRE(count_cards(inventory, &s, PCI_VENDOR_AMD) <=
            MIN(entries[VARIABLE_ROCR], entries[VARIABLE_HIP]));
}

/* Gives the total, or 0 if the list is wrong. */
static double expect_weights(char *shares, int count, double *weights) {
    double total = 0;
    for (int d = 0; d < count; d++) {
        const char *word = strsep(&shares, ",");
        weights[d] = word && is_number(word) ? strtod(word, NULL) : -1;
        if (weights[d] < 0) {
            return 0;
        }
        total += weights[d];
    }
    return shares || !isfinite(total) ? 0 : total;
}

static void try_shares(char *shares, int count) {
    static yk_context *contexts[IDLE_MAX_DEVICES];
    if (!contexts[count - 1]) {
        contexts[count - 1] = idle_open(count, (yk_options){0});
    }
    yk_context *yk = contexts[count - 1];
    yk_failure failure;
    yk_status status = shares_read(yk, shares, &failure);
    if (strcmp(shares, "auto") == 0) {
        REQUIRE(status == YK_OK && shares_are_automatic(yk));
        return;
    }
    double weights[IDLE_MAX_DEVICES] = {0};
    double total = expect_weights(shares, count, weights);
    if (total == 0) {
        require_refusal(status, &failure, YK_ERROR_ARGUMENT, "the shares");
        return;
    }
    REQUIRE_OK(status, failure.message);
    for (int d = 0; d < count; d++) {
        REQUIRE(context_machine(yk)->devices[d].share == weights[d] / total);
    }
    /* Whatever the shares, the devices' rows of a batch follow each other and leave none out. */
    layout rows;
    REQUIRE(layout_by_samples(&rows, context_machine(yk), YK_SHAPE(7), YK_F32, 7));
    int64_t end = 0;
    for (const block *b = rows.blocks.items; b < rows.blocks.items + rows.blocks.count; b++) {
        REQUIRE(box_elements(&b->box) == 0 || box_first_element(&b->box, YK_SHAPE(7)) == end);
        REQUIRE(box_elements(&b->box) == 0 || weights[b->device] > 0);
        end += box_elements(&b->box);
    }
    REQUIRE(end == 7);
    layout_free(&rows);
}

static char *take_line(const uint8_t **data, size_t *size) {
    const uint8_t *end = memchr(*data, '\n', *size);
    size_t length = end ? (size_t)(end - *data) : *size;
    char *line = fuzz_string(*data, length);
    *data += length + (end != NULL);
    *size -= length + (end != NULL);
    return line;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *names = take_line(&data, &size);
    char *shares = take_line(&data, &size);
    char *values = take_line(&data, &size);
    visible_host host = {0};
    hal_info offered[MAX_OFFERED];
    hal_inventory inventory = {offered};
    for (size_t at = 0; at + 2 < size && at / 3 < MAX_OFFERED; at += 3) {
        offer(&inventory, data[at], data[at + 1]);
        give_vendor(&inventory, data[at + 2], &host.cards);
    }
    selection_settle_types(&inventory);
    try_default(&inventory);
    try_variables(&inventory, &host, values);
    try_names(&inventory, names);
    try_shares(shares, 1 + (int)(inventory.count % IDLE_MAX_DEVICES));
    free(names);
    free(shares);
    free(values);
    return 0;
}
