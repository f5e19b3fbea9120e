/* yoke devices */
#include "tools/cli/commands.h"

#include "base/shape.h"
#include "devices/profile.h"
#include "devices/survey.h"

#include <inttypes.h>
#include <string.h>
#include <yoke/devices.h>

static const char *const type_names[] = {[YK_DEVICE_DISCRETE] = "discrete",
                                         [YK_DEVICE_INTEGRATED] = "integrated",
                                         [YK_DEVICE_CPU] = "cpu"};

static json_t *features_json(const char *features) {
    json_t *words = json_array();
    for (const char *word = features; *word; word += strspn(word, " ")) {
        size_t length = strcspn(word, " ");
        json_array_append_new(words, json_stringn(word, length));
        word += length;
    }
    return words;
}

/* JSON's integers are signed here, and a driver may report "no limit" as all ones. */
static json_int_t bytes_json(uint64_t bytes) {
    return bytes > INT64_MAX ? INT64_MAX : (json_int_t)bytes;
}

static json_t *limits_json(const yk_device_info *device) {
    return json_pack(
        "{s:I, s:I, s:I, s:I, s:I}", "binding_bytes", bytes_json(device->max_binding_bytes),
        "allocation_bytes", bytes_json(device->max_allocation_bytes), "group_size",
        (json_int_t)device->max_group_size, "shared_bytes", (json_int_t)device->shared_bytes,
        "subgroup_size", (json_int_t)device->subgroup_size);
}

static json_t *device_json(const yk_device_info *device) {
    return json_pack("{s:s, s:o, s:s, s:b, s:o, s:o, s:s?, s:I, s:I, s:o, s:o}", "id", device->id,
                     "name", json_text(device->name), "type", type_names[device->type], "chosen",
                     device->chosen, "reason", json_text(device->reason), "driver",
                     json_text(device->driver), "pci_address",
                     *device->pci_address ? device->pci_address : NULL, "memory_bytes",
                     bytes_json(device->memory_bytes), "free_bytes", bytes_json(device->free_bytes),
                     "limits", limits_json(device), "features", features_json(device->features));
}

static void show_device(console *out, const yk_device_info *device) {
    console_line(out, "%s  %s (%s)", device->id, device->name, type_names[device->type]);
    console_line(out, "  %-9s %s", device->chosen ? "chosen" : "skipped", device->reason);
    console_line(out, "  driver    %s", device->driver);
    console_line(out, "  PCI       %s", *device->pci_address ? device->pci_address : "none");
    console_line(out, "  memory    %s free of %s", phrase_bytes(device->free_bytes).text,
                 phrase_bytes(device->memory_bytes).text);
    console_line(out, "  buffers   %s a binding, %s an allocation",
                 phrase_bytes(device->max_binding_bytes).text,
                 phrase_bytes(device->max_allocation_bytes).text);
    phrase subgroups = phrase_format(", subgroups of %" PRIu32, device->subgroup_size);
    console_line(out, "  groups    %" PRIu32 " invocations, %s shared%s", device->max_group_size,
                 phrase_bytes(device->shared_bytes).text,
                 device->subgroup_size ? subgroups.text : "");
    console_line(out, "  features  %s", *device->features ? device->features : "none");
}

static phrase shape_name(const hal_matrix_shape *shape) {
    return phrase_format("%s %" PRIu32 "x%" PRIu32 "x%" PRIu32, dtype_name(shape->type), shape->m,
                         shape->n, shape->k);
}

static void show_kernels(console *out, const hal_matrices *matrices, const profile *tuned) {
    text words = {0};
    for (uint32_t i = 0; i < matrices->count; i++) {
        text_add(&words, "%s%s", i ? ", " : "", shape_name(&matrices->shapes[i]).text);
    }
    if (matrices->count > 0) {
        console_line(out, "  matrices  %s", text_string(&words));
    } else {
        console_line(out, "  matrices  none%s%s", *matrices->lacking ? ": " : "",
                     matrices->lacking);
    }
    text_free(&words);
    profile_describe(tuned, &words);
    console_line(out, "  profile   %s", text_string(&words));
    text_free(&words);
}

static json_t *kernels_json(const hal_matrices *matrices, const profile *tuned) {
    static const char *const states[] = {[PROFILE_ABSENT] = "absent",
                                         [PROFILE_IN_USE] = "in_use",
                                         [PROFILE_DAMAGED] = "damaged",
                                         [PROFILE_STALE] = "stale"};
    json_t *shapes = json_array();
    for (uint32_t i = 0; i < matrices->count; i++) {
        json_array_append_new(shapes, json_string(shape_name(&matrices->shapes[i]).text));
    }
    return json_pack("{s:o, s:s?, s:{s:s, s:o, s:o}}", "matrices", shapes, "matrices_lacking",
                     *matrices->lacking ? matrices->lacking : NULL, "profile", "state",
                     states[tuned->state], "path", json_text(tuned->path), "settings",
                     settings_export(tuned->settings));
}

static void show_listed(console *out, const yk_device_list *list, size_t index) {
    const hal_info *info = &list->inventory.devices[index];
    profile tuned;
    profile_read(info, &tuned);
    show_device(out, yk_device_list_at(list, index));
    show_kernels(out, &info->matrices, &tuned);
    json_t *facts = device_json(yk_device_list_at(list, index));
    json_object_set_new(facts, "hidden", json_boolean(info->hidden[0]));
    json_object_update_new(facts, kernels_json(&info->matrices, &tuned));
    console_json(out, facts);
}

yk_status command_devices(const invocation *call) {
    yk_device_list *list = NULL;
    yk_status status = survey_list(call->given->devices, &list, call->failure);
    for (size_t i = 0; i < yk_device_list_count(list); i++) {
        show_listed(call->out, list, i);
    }
    if (status == YK_OK && list->notice.length) {
        console_message(call->out, text_string(&list->notice));
    }
    if (status == YK_OK && *yk_device_list_unusable(list)) {
        console_message(call->out, yk_device_list_unusable(list));
    }
    yk_device_list_close(list);
    return status;
}
