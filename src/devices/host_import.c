#include "devices/host_import.h"

#include "base/numbers.h"
#include "devices/profile.h"
#include "os/host_gpus.h"
#include "os/system.h"

#include <stdlib.h>
#include <string.h>

static const hal_info *chosen_device(const yk_device_list *list, int index) {
    return &list->inventory.devices[list->selection.chosen[index]];
}

/* docs/devices.md gives what is known of each driver. AMD's are missing because amdgpu looks up
 * every page of each imported buffer that a submission lists, and RADV lists them all. */
bool host_import_suits(const hal_info *info) {
    bool only_takes_pointers = info->type == YK_DEVICE_CPU || info->api == HAL_OPENCL;
    bool pins_once = info->vendor == PCI_VENDOR_INTEL ||
                     (info->vendor == PCI_VENDOR_NVIDIA && strstr(info->driver, "NVIDIA"));
    return info->limits.host_import && (only_takes_pointers || pins_once);
}

static const hal_info *find_unable(const yk_device_list *list) {
    for (int i = 0; i < list->selection.count; i++) {
        if (!chosen_device(list, i)->limits.host_import) {
            return chosen_device(list, i);
        }
    }
    return NULL;
}

/* VK_EXT_external_memory_host does not promise that one card can import the same pages twice. */
static const hal_info *find_shared_card(const yk_device_list *list) {
    for (int i = 0; i < list->selection.count; i++) {
        const hal_info *info = chosen_device(list, i);
        for (int j = 0; j < i && info->api == HAL_VULKAN && info->type != YK_DEVICE_CPU; j++) {
            const hal_info *other = chosen_device(list, j);
            if (other->api == HAL_VULKAN && selection_same_card(info, other)) {
                return info;
            }
        }
    }
    return NULL;
}

phrase host_import_obstacle(const yk_device_list *list) {
    const hal_info *unable = find_unable(list);
    const hal_info *shared = find_shared_card(list);
    return list->selection.count < 2 ? phrase_format("it needs two devices")
           : unable                  ? phrase_format("%s cannot import host memory", unable->id)
           : shared ? phrase_format("two of the devices are the card %s", shared->id)
                    : (phrase){""};
}

bool host_import_default(const yk_device_list *list) {
    bool suits = !*host_import_obstacle(list).text;
    for (int i = 0; i < list->selection.count; i++) {
        suits &= host_import_suits(chosen_device(list, i));
    }
    return suits;
}

static int compare_models(const void *left, const void *right) {
    const hal_info *a = *(const hal_info *const *)left;
    const hal_info *b = *(const hal_info *const *)right;
    int names = strcmp(a->name, b->name);
    return a->api != b->api ? (int)a->api - (int)b->api
           : names          ? names
                            : strcmp(a->driver, b->driver);
}

/* One slow driver holds up all the devices, so the choice belongs to the set of models. */
static disk_cache_key key_of(const yk_device_list *list) {
    const hal_info *models[YK_MAX_LOCAL_DEVICES];
    size_t count = (size_t)list->selection.count;
    for (size_t i = 0; i < count; i++) {
        models[i] = chosen_device(list, (int)i);
    }
    qsort(models, count, sizeof(const hal_info *), compare_models);
    const char *parts[1 + 3 * YK_MAX_LOCAL_DEVICES] = {"host-import"};
    size_t used = 1;
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || compare_models(&models[i - 1], &models[i]) != 0) {
            parts[used++] = profile_api_name(models[i]->api);
            parts[used++] = models[i]->name;
            parts[used++] = models[i]->driver;
        }
    }
    disk_cache_key key = disk_cache_key_of(parts, used);
    key.in_profile = true;
    return key;
}

static bool entry_is(const char *entry, size_t bytes, const char *word) {
    return entry && bytes == strlen(word) && memcmp(entry, word, bytes) == 0;
}

static bool choose_by_profile(const yk_device_list *list) {
    if (*host_import_obstacle(list).text) {
        return false;
    }
    size_t bytes = 0;
    char *kept = list->imagined ? NULL : disk_cache_load(key_of(list), &bytes);
    bool imports =
        entry_is(kept, bytes, "on") || (!entry_is(kept, bytes, "off") && host_import_default(list));
    free(kept);
    return imports;
}

yk_status host_import_choose(const yk_device_list *list, const char *wanted, bool *imports,
                             yk_failure *failure) {
    wanted = wanted ? wanted : system_variable("YOKE_HOST_IMPORT");
    if (!wanted || strcmp(wanted, "auto") == 0) {
        *imports = choose_by_profile(list);
        return YK_OK;
    }
    bool on = strcmp(wanted, "on") == 0;
    if (!on && strcmp(wanted, "off") != 0) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "host import cannot be \"%.80s\"; use auto, on or off", wanted);
    }
    *imports = on && list->selection.count > 1;
    const hal_info *unable = find_unable(list);
    if (*imports && unable) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "host import is on, but %s cannot import host memory; use auto or off",
                    unable->id);
    }
    return YK_OK;
}

yk_status host_import_keep(const yk_device_list *list, bool imports, char path[PATH_MAX],
                           yk_failure *failure) {
    return profile_store(key_of(list), imports ? "on" : "off", path, failure);
}
