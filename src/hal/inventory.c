/* Listing the devices of every API. */
#include "base/numbers.h"
#include "hal/back_end.h"
#include "hal/unusable_gpus.h"
#include "os/process_lock.h"
#include "os/signal_actions.h"
#include "os/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const back_end *back_end_of(hal_api api) {
#ifdef YOKE_WITH_OPENCL
    if (api == HAL_OPENCL) {
        return &opencl_back_end;
    }
#endif
    return api == HAL_VULKAN ? &vulkan_back_end : NULL;
}

bool info_is_same_device(const hal_info *a, const hal_info *b) {
    return memcmp(a->uuid, b->uuid, sizeof a->uuid) == 0 && strcmp(a->name, b->name) == 0 &&
           strcmp(a->driver, b->driver) == 0 && strcmp(a->pci_address, b->pci_address) == 0;
}

void info_add_feature(hal_info *info, const char *word) {
    size_t used = strlen(info->features);
    snprintf(info->features + used, sizeof info->features - used, "%s%s", used ? " " : "", word);
}

void info_set_pci_address(hal_info *info, uint32_t domain, uint32_t bus, uint32_t device,
                          uint32_t function) {
    snprintf(info->pci_address, sizeof info->pci_address, "%04x:%02x:%02x.%x", domain & 0xfffff,
             bus & 0xff, device & 0x1f, function & 7);
}

static void round_limits(hal_limits *limits) {
    limits->max_allocation_bytes -= limits->max_allocation_bytes % HAL_ALIGNMENT;
    limits->max_binding_bytes = MIN(limits->max_binding_bytes, limits->max_allocation_bytes);
    limits->max_binding_bytes -= limits->max_binding_bytes % HAL_ALIGNMENT;
}

yk_status inventory_add(hal_inventory *inventory, const hal_info *info, yk_failure *failure) {
    static const char *const api_names[] = {[HAL_VULKAN] = "vulkan", [HAL_OPENCL] = "opencl"};
    hal_info *devices = realloc(inventory->devices, (inventory->count + 1) * sizeof *devices);
    if (!devices) {
        return FAIL_HOST_MEMORY(failure);
    }
    inventory->devices = devices;
    hal_info *added = &devices[inventory->count++];
    *added = *info;
    added->index = added > devices && added[-1].api == info->api ? added[-1].index + 1 : 0;
    snprintf(added->id, sizeof added->id, "%s:%u", api_names[info->api], added->index);
    if (info->type == YK_DEVICE_CPU) {
        system_memory(&added->memory_bytes, &added->free_bytes);
    }
    if (info->limits.transfer_queue) {
        info_add_feature(added, "transfer-queue");
    }
    if (info->limits.host_import) {
        info_add_feature(added, "host-import");
    }
    round_limits(&added->limits);
    return YK_OK;
}

static yk_status fill(hal_inventory *inventory, yk_failure *failure) {
    for (hal_api api = 0; api < HAL_API_COUNT; api++) {
        const back_end *calls = back_end_of(api);
        if (calls) {
            TRY(calls->enumerate(inventory, failure));
        } else {
            snprintf(inventory->absent[api], sizeof inventory->absent[api],
                     "this build lacks OpenCL; install its headers (Debian: opencl-c-headers) and "
                     "build again");
        }
    }
    unusable_gpus_describe("", inventory->devices, inventory->count, &inventory->unusable_gpus);
    return inventory->unusable_gpus.failed ? FAIL_HOST_MEMORY(failure) : YK_OK;
}

yk_status hal_enumerate(hal_inventory *inventory, yk_failure *failure) {
    *inventory = (hal_inventory){0};
    bool locked = process_lock_take();
    /* PoCL takes over SIGINT, SIGTERM and a dozen more when it starts, chosen or not. */
    signal_actions callers;
    signal_actions_save(&callers);
    yk_status status = fill(inventory, failure);
    signal_actions_restore(&callers);
    process_lock_release(locked);
    if (status != YK_OK) {
        hal_inventory_free(inventory);
    }
    return status;
}

const hal_info *hal_find_again(const hal_inventory *inventory, const hal_info *earlier) {
    const hal_info *found = NULL;
    for (size_t i = 0; i < inventory->count; i++) {
        const hal_info *d = &inventory->devices[i];
        if (d->api == earlier->api && !d->unusable[0] && info_is_same_device(d, earlier) &&
            (!found || d->index == earlier->index)) {
            found = d;
        }
    }
    return found;
}

void hal_inventory_free(hal_inventory *inventory) {
    free(inventory->devices);
    text_free(&inventory->unusable_gpus);
    *inventory = (hal_inventory){0};
}
