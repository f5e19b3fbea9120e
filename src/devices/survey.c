#include "devices/survey.h"

#include "devices/cards.h"
#include "devices/visibility.h"
#include "os/system.h"
#include "os/worker_pool.h"

#include <stdlib.h>
#include <string.h>

#define ENUMERATION_SECONDS 60

typedef struct enumeration {
    worker_pool worker_pool;
    hal_inventory inventory;
} enumeration;

static yk_status enumerate_routine(worker *w, void *inventory, yk_failure *failure) {
    worker_begin(w, ENUMERATION_SECONDS, phrase_format("listing its devices"));
    return hal_enumerate(inventory, failure);
}

yk_status survey_enumerate(hal_inventory *inventory, yk_failure *failure) {
    enumeration *e = calloc(1, sizeof *e);
    if (!e) {
        return FAIL_HOST_MEMORY(failure);
    }
    worker_pool_init(&e->worker_pool);
    worker *w = worker_pool_add(&e->worker_pool, phrase_format("a driver"), NULL);
    if (w) {
        worker_pool_start(w, enumerate_routine, &e->inventory);
    }
    yk_status status = w ? worker_pool_finish(&e->worker_pool, failure) : FAIL_HOST_MEMORY(failure);
    if (status == YK_ERROR_TIMEOUT) {
        failure_set(failure, status,
                    "a driver did not list its devices within %d s; VK_DRIVER_FILES and "
                    "OCL_ICD_VENDORS can leave it out",
                    ENUMERATION_SECONDS);
    }
    if (worker_pool_close(&e->worker_pool)) {
        *inventory = e->inventory;
        selection_settle_types(inventory);
        free(e);
    }
    return status;
}

static yk_status find_named(const hal_inventory *inventory, const char *name, hal_info *found,
                            yk_failure *failure) {
    for (size_t i = 0; i < inventory->count; i++) {
        const hal_info *info = &inventory->devices[i];
        if (strcmp(info->id, name) == 0 || strcmp(info->pci_address, name) == 0) {
            *found = *info;
            return YK_OK;
        }
    }
    return FAIL(failure, YK_ERROR_NO_DEVICE, "there is no device %s", name);
}

yk_status survey_find(const char *name, hal_info *found, yk_failure *failure) {
    hal_inventory inventory = {0};
    yk_status status = survey_enumerate(&inventory, failure);
    if (status == YK_OK) {
        status = find_named(&inventory, name, found, failure);
    }
    hal_inventory_free(&inventory);
    return status;
}

static void describe(yk_device_list *list, size_t index) {
    const hal_info *d = &list->inventory.devices[index];
    listed_device *listed = &list->devices[index];
    listed->reason = selection_reason(&list->inventory, &list->selection, index);
    listed->info = (yk_device_info){
        .id = d->id,
        .name = d->name,
        .driver = d->driver,
        .pci_address = d->pci_address,
        .features = d->features,
        .reason = listed->reason.text,
        .type = d->type,
        .memory_bytes = d->memory_bytes,
        .free_bytes = d->free_bytes,
        .max_binding_bytes = d->limits.max_binding_bytes,
        .max_allocation_bytes = d->limits.max_allocation_bytes,
        .max_group_size = d->limits.max_group_size,
        .shared_bytes = d->limits.shared_bytes,
        .subgroup_size = d->limits.subgroup_size,
    };
    for (int i = 0; i < list->selection.count; i++) {
        listed->info.chosen |= list->selection.chosen[i] == index;
    }
}

static yk_status choose_by_default(yk_device_list *list, yk_failure *failure) {
    visible_host host;
    visibility_read_host(&host);
    return visibility_choose(&list->inventory, &host, &list->selection, &list->notice, failure);
}

static yk_status choose_real(yk_device_list *list, const char *devices, yk_failure *failure) {
    TRY(survey_enumerate(&list->inventory, failure));
    const char *names = devices ? devices : system_variable("YOKE_DEVICES");
    if (!names) {
        return choose_by_default(list, failure);
    }
    yk_status status = selection_make(&list->inventory, names, &list->selection, failure);
    if (status == YK_ERROR_ARGUMENT && !devices && failure) {
        failure_set(failure, status, "YOKE_DEVICES: %s", failure->message);
    }
    return status;
}

static yk_status choose_imagined(yk_device_list *list, const char *cards, yk_failure *failure) {
    TRY(cards_enumerate(cards, &list->inventory, failure));
    list->selection = (selection){.count = (int)list->inventory.count, .named = true};
    for (size_t i = 0; i < list->inventory.count; i++) {
        list->selection.chosen[i] = i;
    }
    return YK_OK;
}

static yk_status describe_all(yk_device_list *list, yk_failure *failure) {
    selection_describe_unusable(&list->inventory, &list->unusable);
    list->devices = calloc(list->inventory.count + 1, sizeof *list->devices);
    if (!list->devices || list->unusable.failed || list->notice.failed) {
        return FAIL_HOST_MEMORY(failure);
    }
    for (size_t i = 0; i < list->inventory.count; i++) {
        describe(list, i);
    }
    return YK_OK;
}

static void discard(yk_device_list **list) {
    yk_device_list_close(*list);
    *list = NULL;
}

static yk_status create(const char *devices, bool imagined, yk_device_list **list,
                        yk_failure *failure) {
    *list = calloc(1, sizeof **list);
    if (!*list) {
        return FAIL_HOST_MEMORY(failure);
    }
    (*list)->imagined = imagined;
    yk_status status = (imagined ? choose_imagined : choose_real)(*list, devices, failure);
    if (status != YK_OK && (imagined || (*list)->selection.named)) {
        discard(list);
    } else if (describe_all(*list, failure) != YK_OK) {
        discard(list);
        return YK_ERROR_MEMORY;
    }
    return status;
}

yk_status survey_list(const char *devices, yk_device_list **list, yk_failure *failure) {
    return create(devices, false, list, failure);
}

yk_status yk_device_list_open(const char *devices, yk_device_list **list, yk_failure *failure) {
    if (!list) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "%s: the place for the list is NULL", __func__);
    }
    yk_status status = survey_list(devices, list, failure);
    if (status != YK_OK) {
        discard(list);
    }
    return status;
}

yk_status survey_imagine(const char *cards, yk_device_list **list, yk_failure *failure) {
    return create(cards, true, list, failure);
}

void yk_device_list_close(yk_device_list *list) {
    if (list) {
        hal_inventory_free(&list->inventory);
        text_free(&list->unusable);
        text_free(&list->notice);
        free(list->devices);
        free(list);
    }
}

size_t yk_device_list_count(const yk_device_list *list) {
    return list ? list->inventory.count : 0;
}

const yk_device_info *yk_device_list_at(const yk_device_list *list, size_t index) {
    return index < yk_device_list_count(list) ? &list->devices[index].info : NULL;
}

const char *yk_device_list_unusable(const yk_device_list *list) {
    return list ? text_string(&list->unusable) : "";
}
