/* An input has three lines: a list of devices, a list of shares, and two bytes for each device
 * that the drivers offer. */
#include "base/numbers.h"
#include "devices/selection.h"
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
    hal_info offered[MAX_OFFERED];
    hal_inventory inventory = {offered};
    for (size_t at = 0; at + 1 < size && inventory.count < MAX_OFFERED; at += 2) {
        offer(&inventory, data[at], data[at + 1]);
    }
    try_default(&inventory);
    try_names(&inventory, names);
    try_shares(shares, 1 + (int)(inventory.count % IDLE_MAX_DEVICES));
    free(names);
    free(shares);
    return 0;
}
