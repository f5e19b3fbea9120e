#include "runtime/autotune/tuning.h"

#include "devices/profile.h"
#include "kernels/matrix.h"
#include "runtime/context.h"

#include <inttypes.h>
#include <string.h>

static phrase devices_hash(const yk_context *yk) {
    return phrase_format("%016" PRIx64, shares_hash_devices(yk));
}

json_t *tuning_export(const yk_context *yk) {
    json_t *devices = json_array();
    for (int d = 0; d < yk->machine.device_count; d++) {
        json_t *names = settings_export(yk->machine.devices[d].target.settings);
        if (json_array_append_new(devices, names) != 0) {
            json_decref(devices);
            return NULL;
        }
    }
    return json_pack("{s:s, s:o}", "for", devices_hash(yk).text, "settings", devices);
}

/* Gives whether any setting changed. */
static bool adopt(yk_context *yk, json_t *devices) {
    bool changed = false;
    for (int d = 0; d < yk->machine.device_count; d++) {
        uint8_t *settings = yk->machine.devices[d].target.settings;
        uint8_t before[KNOB_COUNT];
        memcpy(before, settings, sizeof before);
        if (!settings_import(json_array_get(devices, (size_t)d), settings)) {
            context_notice(yk,
                           "the checkpoint's kernel settings for device %d are unknown to this "
                           "version of Yoke, so the run may round differently from here on",
                           d);
        }
        changed |= memcmp(before, settings, sizeof before) != 0;
    }
    return changed;
}

/* Every rank plans for all devices, so one rank's fault turns the matrices off for all. */
static yk_status vet(yk_context *yk, yk_failure *failure) {
    int first;
    int end;
    bool failed = false;
    manager_local_range(yk->manager, &first, &end);
    yk_status status = manager_vet(yk->manager, yk->machine.devices + first,
                                   (notice_sink){yk->on_notice, yk->user}, &failed, failure);
    if (!manager_has_peers(yk->manager)) {
        return status;
    }
    double any_failed = failed;
    TRY(manager_exchange_status(yk->manager,
                                (status_exchange){"checking its matrix kernels", status, true},
                                &any_failed, failure));
    for (int d = 0; any_failed > 0 && d < yk->machine.device_count; d++) {
        uint8_t *settings = yk->machine.devices[d].target.settings;
        settings[KNOB_MATRIX_PRODUCT] = settings[KNOB_MATRIX_ATTENTION] = MATRIX_OFF;
    }
    return YK_OK;
}

yk_status tuning_import(yk_context *yk, json_t *saved, yk_failure *failure) {
    const char *hash = json_string_value(json_object_get(saved, "for"));
    if (!hash || strcmp(hash, devices_hash(yk).text) != 0 ||
        !adopt(yk, json_object_get(saved, "settings"))) {
        return YK_OK;
    }
    context_notice(yk, "this run keeps the kernel settings of its checkpoint, which a new run "
                       "would not have");
    execute_forget_plans(yk);
    return vet(yk, failure);
}
