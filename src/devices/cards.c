#include "devices/cards.h"

#include "base/numbers.h"
#include "os/host_gpus.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <yoke/context.h>

#define COMMON_LIMITS                                                                   \
    .max_binding_bytes = 4 * GIB - 4, .max_allocation_bytes = 4 * GIB - 4,              \
    .max_groups = {65535, 65535}, .max_group_size = 1024, .max_loop_trips = UINT32_MAX, \
    .max_bindings = HAL_MAX_BINDINGS, .host_import = true, .byte_storage = true,        \
    .half_storage = true, .preserve_mode = true

/* RADV shows no transfer queue by default, so its copies go to a second compute queue. */
#define RADV_LIMITS \
    COMMON_LIMITS, .shared_bytes = 64 * KIB, .subgroup_size = 64, .transfer_queue = true

#define NO_MATRICES .matrices.lacking = "the driver offers none"

static const card cards[] = {
    {"rx580",
     {256e9, 6.17e12 / 2},
     {.name = "AMD Radeon RX 580",
      .driver = "radv",
      .vendor = PCI_VENDOR_AMD,
      .memory_bytes = 8 * GIB,
      .limits = {RADV_LIMITS, .compute_units = 36},
      NO_MATRICES}},
    {"rx6800",
     {512e9, 16.17e12 / 2},
     {.name = "AMD Radeon RX 6800",
      .driver = "radv",
      .vendor = PCI_VENDOR_AMD,
      .memory_bytes = 16 * GIB,
      .limits = {RADV_LIMITS, .compute_units = 60, .half_rounding = true},
      NO_MATRICES}},
    {"rx7900xtx",
     {960e9, 61.4e12 / 2, 123e12 / 2},
     {.name = "AMD Radeon RX 7900 XTX",
      .driver = "radv",
      .vendor = PCI_VENDOR_AMD,
      .memory_bytes = 24 * GIB,
      .limits = {RADV_LIMITS, .compute_units = 96, .half_rounding = true},
      .matrices = {1, {{YK_F16, 16, 16, 16}}, .subgroup_size = 32, .offered = true}}},
    /* With the i915 kernel driver, ANV has one queue. The arithmetic is that of 2.1 GHz. */
    {"a770",
     {560e9, 17.2e12 / 2, 137.6e12 / 2},
     {.name = "Intel Arc A770",
      .driver = "Intel open-source Mesa driver",
      .vendor = PCI_VENDOR_INTEL,
      .memory_bytes = 16 * GIB,
      .limits = {COMMON_LIMITS, .shared_bytes = 48 * KIB, .subgroup_size = 32, .compute_units = 32,
                 .half_rounding = true},
      .matrices = {1, {{YK_F16, 8, 8, 16}}, .subgroup_size = 8, .offered = true}}},
    /* It has 20 cores, but Vulkan does not tell that, so a run plans with the usual guess. */
    {"b580",
     {456e9, 13.7e12 / 2, 116e12 / 2},
     {.name = "Intel Arc B580",
      .driver = "Intel open-source Mesa driver",
      .vendor = PCI_VENDOR_INTEL,
      .memory_bytes = 12 * GIB,
      .limits = {COMMON_LIMITS, .shared_bytes = 48 * KIB, .subgroup_size = 32, .compute_units = 32,
                 .transfer_queue = true, .half_rounding = true},
      .matrices =
          {2, {{YK_F16, 8, 16, 16}, {YK_BF16, 8, 16, 16}}, .subgroup_size = 16, .offered = true}}},
    {"h100",
     {3350e9, 67e12 / 2, 989e12 / 2},
     {.name = "NVIDIA H100 SXM",
      .driver = "NVIDIA",
      .vendor = PCI_VENDOR_NVIDIA,
      .memory_bytes = 80 * GIB,
      .limits = {COMMON_LIMITS, .shared_bytes = 48 * KIB, .subgroup_size = 32, .compute_units = 132,
                 .transfer_queue = true, .half_rounding = true},
      .matrices = {2,
                   {{YK_F16, 16, 16, 16}, {YK_BF16, 16, 16, 16}},
                   .subgroup_size = 32,
                   .offered = true}}},
};

yk_status card_find(const char *key, size_t length, const card **found, yk_failure *failure) {
    phrase keys = {""};
    for (size_t i = 0; i < COUNT_OF(cards); i++) {
        if (strlen(cards[i].key) == length && strncmp(cards[i].key, key, length) == 0) {
            *found = &cards[i];
            return YK_OK;
        }
        keys = phrase_format("%s%s%s", keys.text, i ? ", " : "", cards[i].key);
    }
    return FAIL(failure, YK_ERROR_ARGUMENT,
                "there is no card \"%.*s\" to imagine; the cards are %s", (int)MIN(length, 80), key,
                keys.text);
}

yk_status cards_enumerate(const char *keys, hal_inventory *inventory, yk_failure *failure) {
    *inventory = (hal_inventory){calloc(YK_MAX_LOCAL_DEVICES, sizeof(hal_info))};
    TRY(inventory->devices ? YK_OK : FAIL_HOST_MEMORY(failure));
    do {
        if (inventory->count == YK_MAX_LOCAL_DEVICES) {
            return FAIL(failure, YK_ERROR_ARGUMENT, "more than %d cards are named",
                        YK_MAX_LOCAL_DEVICES);
        }
        size_t length = strcspn(keys, ",");
        const card *named = NULL;
        TRY(card_find(keys, length, &named, failure));
        hal_info *info = &inventory->devices[inventory->count];
        *info = named->info;
        info->index = (uint32_t)inventory->count++;
        info->free_bytes = info->memory_bytes;
        snprintf(info->id, sizeof info->id, "%s:%u", named->key, info->index);
        keys += length;
    } while (*keys++ == ',');
    return YK_OK;
}

const card_rates *card_rates_of(const char *id) {
    const card *named = NULL;
    return card_find(id, strcspn(id, ":"), &named, NULL) == YK_OK ? &named->rates : NULL;
}

double card_product_seconds(const card_rates *rates, const command *kernel) {
    const launch *l = kernel->launch;
    bool is_product = strcmp(l->name, "matmul") == 0 || strcmp(l->name, "convolution") == 0 ||
                      strcmp(l->name, "attention") == 0;
    double rate = l->subgroup_size > 0 ? rates->matrix_work_per_second : rates->work_per_second;
    return is_product ? kernel->work / rate : 0;
}
