/* A profile is an entry of the profile folder, named after the API and the device's name. It holds
 * a JSON object with the settings for each driver. */
#include "devices/profile.h"

#include "base/numbers.h"
#include "formats/json.h"
#include "kernels/knobs.h"
#include "os/input.h"

#include <stdlib.h>
#include <string.h>

json_t *settings_export(const uint8_t *settings) {
    json_t *names = json_object();
    for (kernel_knob knob = 0; knob < KNOB_COUNT; knob++) {
        if (settings[knob] > 0 &&
            json_object_set_new(names, knob_name(knob),
                                json_string(knob_setting(knob, settings[knob]))) != 0) {
            json_decref(names);
            return NULL;
        }
    }
    return names;
}

bool settings_import(json_t *names, uint8_t *settings) {
    uint8_t numbers[KNOB_COUNT] = {0};
    size_t known = 0;
    for (kernel_knob knob = 0; knob < KNOB_COUNT; knob++) {
        const char *name = json_string_value(json_object_get(names, knob_name(knob)));
        int number = name ? knob_find(knob, name) : -1;
        known += number >= 0;
        numbers[knob] = (uint8_t)MAX(number, 0);
    }
    if (!json_is_object(names) || known != json_object_size(names)) {
        return false;
    }
    memcpy(settings, numbers, sizeof numbers);
    return true;
}

void settings_describe(json_t *names, text *out) {
    const char *separator = "";
    const char *knob = NULL;
    json_t *setting = NULL;
    json_object_foreach(names, knob, setting) {
        text_add(out, "%s%s %s", separator, knob, json_string_value(setting));
        separator = ", ";
    }
    text_add(out, "%s", *separator ? "" : "the default settings");
}

const char *profile_api_name(hal_api api) {
    return api == HAL_VULKAN ? "vulkan" : "opencl";
}

static disk_cache_key key_of(const hal_info *info) {
    const char *parts[] = {"kernels", profile_api_name(info->api), info->name};
    disk_cache_key key = disk_cache_key_of(parts, COUNT_OF(parts));
    key.in_profile = true;
    return key;
}

/* NULL unless it is there and sound. */
static json_t *load_drivers(const hal_info *info) {
    size_t bytes = 0;
    char *cached = disk_cache_load(key_of(info), &bytes);
    json_t *drivers = cached ? json_loadb(cached, bytes, 0, NULL) : NULL;
    free(cached);
    if (!json_is_object(drivers)) {
        json_decref(drivers);
        return NULL;
    }
    return drivers;
}

void profile_read(const hal_info *info, profile *found) {
    *found = (profile){PROFILE_ABSENT};
    if (!disk_cache_path(key_of(info), found->path) || !input_exists(found->path)) {
        return;
    }
    json_t *drivers = load_drivers(info);
    json_t *driver = json_text(info->driver);
    bool fits =
        settings_import(json_object_get(drivers, json_string_value(driver)), found->settings);
    found->state = fits ? PROFILE_IN_USE : drivers ? PROFILE_STALE : PROFILE_DAMAGED;
    json_decref(driver);
    json_decref(drivers);
}

void profile_describe(const profile *p, text *out) {
    if (p->state == PROFILE_ABSENT) {
        text_add(out, "none, so the default settings; yoke tune makes one");
    } else if (p->state == PROFILE_IN_USE) {
        json_t *names = settings_export(p->settings);
        text_add(out, "%s is in use, with ", p->path);
        settings_describe(names, out);
        json_decref(names);
    } else {
        text_add(out, "%s %s, so the default settings are used; run yoke tune again, or delete it",
                 p->path,
                 p->state == PROFILE_DAMAGED ? "is damaged or unreadable"
                                             : "is for another driver or version of Yoke");
    }
}

yk_status profile_store(disk_cache_key key, const char *content, char path[PATH_MAX],
                        yk_failure *failure) {
    if (!disk_cache_path(key, path)) {
        return FAIL(failure, YK_ERROR_OUTPUT,
                    "there is no folder for profiles; set YOKE_PROFILE_DIR");
    }
    if (!disk_cache_store(key, content, strlen(content))) {
        return FAIL(failure, YK_ERROR_OUTPUT,
                    "cannot write the profile %s; YOKE_PROFILE_DIR names another folder", path);
    }
    return YK_OK;
}

yk_status profile_write(const hal_info *info, const uint8_t *settings, yk_failure *failure) {
    json_t *drivers = load_drivers(info);
    drivers = drivers ? drivers : json_object();
    json_t *driver = json_text(info->driver);
    bool added =
        json_object_set_new(drivers, json_string_value(driver), settings_export(settings)) == 0;
    char *content = added ? json_dumps(drivers, JSON_INDENT(2)) : NULL;
    char path[PATH_MAX];
    yk_status status =
        content ? profile_store(key_of(info), content, path, failure) : FAIL_HOST_MEMORY(failure);
    free(content);
    json_decref(driver);
    json_decref(drivers);
    return status;
}
