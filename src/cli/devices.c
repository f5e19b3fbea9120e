/* yoke devices */
#include "cli/commands.h"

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

yk_status command_devices(const invocation *call) {
    yk_device_list *list = NULL;
    TRY(yk_device_list_create(call->given->devices, &list, call->failure));
    for (size_t i = 0; i < yk_device_list_count(list); i++) {
        show_device(call->out, yk_device_list_at(list, i));
        console_json(call->out, device_json(yk_device_list_at(list, i)));
    }
    if (*yk_device_list_unusable(list)) {
        console_message(call->out, yk_device_list_unusable(list));
    }
    yk_device_list_destroy(list);
    return YK_OK;
}
