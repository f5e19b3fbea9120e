#include "devices/selection.h"

#include <string.h>
#include <strings.h>

#define PCI_DOMAIN_LENGTH 5 /* "0000:" */

static bool has_uuid(const hal_info *d) {
    return memcmp(d->uuid, (uint8_t[sizeof d->uuid]){0}, sizeof d->uuid) != 0;
}

/* A driver with two manifests lists each card twice. But one may also give two cards one UUID, or
 * two parts of a card one address. */
bool selection_same_card(const hal_info *a, const hal_info *b) {
    bool same_address = a->pci_address[0] && strcmp(a->pci_address, b->pci_address) == 0;
    bool same_uuid = memcmp(a->uuid, b->uuid, sizeof a->uuid) == 0;
    if (a->api == b->api && strcmp(a->driver, b->driver) == 0) {
        return a->index == b->index || (same_address && same_uuid);
    }
    return a->pci_address[0] && b->pci_address[0] ? same_address : has_uuid(a) && same_uuid;
}

static bool can_tell_apart(const hal_info *a, const hal_info *b) {
    return a->api == b->api || (a->pci_address[0] && b->pci_address[0]) ||
           (has_uuid(a) && has_uuid(b));
}

/* Different UUIDs prove nothing here: Intel's two drivers give one GPU two. */
static bool may_be_integrated(const hal_inventory *inventory, const hal_info *d) {
    bool may_be = false;
    for (size_t i = 0; i < inventory->count; i++) {
        const hal_info *other = &inventory->devices[i];
        if (other->api != HAL_VULKAN || other->type == YK_DEVICE_CPU) {
            continue;
        }
        if (selection_same_card(other, d)) {
            return other->type == YK_DEVICE_INTEGRATED;
        }
        may_be |= other->type == YK_DEVICE_INTEGRATED && other->vendor == d->vendor &&
                  !(other->pci_address[0] && d->pci_address[0]);
    }
    return may_be;
}

void selection_settle_types(hal_inventory *inventory) {
    for (size_t i = 0; i < inventory->count; i++) {
        hal_info *d = &inventory->devices[i];
        if (d->api != HAL_VULKAN && d->type == YK_DEVICE_DISCRETE &&
            may_be_integrated(inventory, d)) {
            d->type = YK_DEVICE_INTEGRATED;
        }
    }
}

/* A chosen device that this one is, or may be; or NULL. */
static const hal_info *chosen_twin(const hal_inventory *inventory, const selection *s,
                                   const hal_info *d) {
    for (int i = 0; i < s->count; i++) {
        const hal_info *other = &inventory->devices[s->chosen[i]];
        if (other->type == d->type &&
            (selection_same_card(other, d) || !can_tell_apart(other, d))) {
            return other;
        }
    }
    return NULL;
}

void selection_describe_unusable(const hal_inventory *inventory, text *lines) {
    for (size_t i = 0; i < inventory->count; i++) {
        const hal_info *d = &inventory->devices[i];
        if (d->unusable[0] && d->type != YK_DEVICE_CPU) {
            text_add(lines, "%s (%s) cannot be used: %s\n", d->id, d->name, d->unusable);
        }
    }
    text_add(lines, "%s", text_string(&inventory->unusable_gpus));
}

yk_status selection_refuse(const hal_inventory *inventory, yk_status status, const char *start,
                           yk_failure *failure) {
    text message = {0};
    text_add(&message, "%s", start);
    for (size_t i = 0; i < inventory->count; i++) {
        const hal_info *d = &inventory->devices[i];
        text_add(&message, "%s%s (%s)", i ? ", " : "; the drivers offer ", d->id, d->name);
    }
    text_add(&message, "\n");
    for (int api = 0; api < HAL_API_COUNT; api++) {
        if (inventory->absent[api][0]) {
            text_add(&message, "%s\n", inventory->absent[api]);
        }
    }
    selection_describe_unusable(inventory, &message);
    int length = message.length ? (int)message.length - 1 : 0;
    failure_set(failure, status, "%.*s", length, text_string(&message));
    text_free(&message);
    return status;
}

static yk_status choose_by_default(const hal_inventory *inventory, selection *s,
                                   yk_failure *failure) {
    for (yk_device_type type = YK_DEVICE_DISCRETE; type <= YK_DEVICE_CPU && s->count == 0; type++) {
        int most = type == YK_DEVICE_DISCRETE ? YK_MAX_LOCAL_DEVICES : 1;
        for (size_t i = 0; i < inventory->count && s->count < most; i++) {
            const hal_info *d = &inventory->devices[i];
            if (d->type == type && !d->unusable[0] && !d->hidden[0] &&
                !chosen_twin(inventory, s, d)) {
                s->chosen[s->count++] = i;
                s->fell_back = type == YK_DEVICE_CPU;
            }
        }
    }
    return s->count
               ? YK_OK
               : selection_refuse(inventory, YK_ERROR_NO_DEVICE, "no device is usable", failure);
}

static bool is_word(const char *word, const char *name, size_t length) {
    return strlen(word) == length && strncasecmp(word, name, length) == 0;
}

static bool has_name(const hal_info *d, const char *name, size_t length) {
    bool short_address = strncmp(d->pci_address, "0000:", PCI_DOMAIN_LENGTH) == 0 &&
                         is_word(d->pci_address + PCI_DOMAIN_LENGTH, name, length);
    return length > 0 &&
           (is_word(d->id, name, length) || is_word(d->pci_address, name, length) || short_address);
}

static yk_status choose_name(const hal_inventory *inventory, const char *name, size_t length,
                             selection *s, yk_failure *failure) {
    if (s->count == YK_MAX_LOCAL_DEVICES) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "more than %d devices are named",
                    YK_MAX_LOCAL_DEVICES);
    }
    const hal_info *unusable = NULL;
    for (size_t i = 0; i < inventory->count; i++) {
        const hal_info *d = &inventory->devices[i];
        if (has_name(d, name, length) && !d->unusable[0]) {
            s->chosen[s->count++] = i;
            return YK_OK;
        }
        unusable = has_name(d, name, length) ? d : unusable;
    }
    if (unusable) {
        return FAIL(failure, YK_ERROR_NO_DEVICE, "%s (%s) cannot be used: %s", unusable->id,
                    unusable->name, unusable->unusable);
    }
    phrase start =
        phrase_format("there is no device \"%.*s\"", length < 80 ? (int)length : 80, name);
    return selection_refuse(inventory, YK_ERROR_ARGUMENT, start.text, failure);
}

yk_status selection_make(const hal_inventory *inventory, const char *names, selection *result,
                         yk_failure *failure) {
    *result = (selection){.named = names != NULL};
    if (inventory->count == 0) {
        return selection_refuse(inventory, YK_ERROR_NO_DEVICE, "no driver offers a device",
                                failure);
    }
    if (!names) {
        return choose_by_default(inventory, result, failure);
    }
    do {
        names += strspn(names, " ");
        size_t length = strcspn(names, ",");
        size_t trimmed = length;
        while (trimmed > 0 && names[trimmed - 1] == ' ') {
            trimmed--;
        }
        TRY(choose_name(inventory, names, trimmed, result, failure));
        names += length;
    } while (*names++ == ',');
    return YK_OK;
}

static const char *reason_by_default(const hal_inventory *inventory, const hal_info *d) {
    static const char *const chosen_as[] = {
        [YK_DEVICE_DISCRETE] = "a discrete GPU",
        [YK_DEVICE_INTEGRATED] = "there is no discrete GPU",
        [YK_DEVICE_CPU] = "there is no usable GPU",
    };
    for (size_t i = 0; i < inventory->count; i++) {
        if (inventory->devices[i].hidden[0] && inventory->devices[i].type < d->type) {
            return "the job was given no better device";
        }
    }
    return chosen_as[d->type];
}

phrase selection_reason(const hal_inventory *inventory, const selection *s, size_t index) {
    const hal_info *d = &inventory->devices[index];
    for (int i = 0; i < s->count; i++) {
        if (s->chosen[i] == index) {
            return phrase_format("%s", s->named ? "named" : reason_by_default(inventory, d));
        }
    }
    if (d->unusable[0] || s->named) {
        return phrase_format("%s", d->unusable[0] ? d->unusable : "not named");
    }
    if (d->hidden[0] || s->count == 0) {
        return phrase_format("%s", d->hidden[0] ? d->hidden : "the run is refused");
    }
    const hal_info *twin = d->type == YK_DEVICE_CPU ? NULL : chosen_twin(inventory, s, d);
    if (twin) {
        return phrase_format(selection_same_card(twin, d)
                                 ? "the same card as %s"
                                 : "its driver does not tell it from %s; name it to use it",
                             twin->id);
    }
    return phrase_format("%s is preferred", inventory->devices[s->chosen[0]].id);
}

void selection_take_part(selection *s, int part, int parts) {
    int first = s->count * part / parts;
    int end = s->count * (part + 1) / parts;
    s->count = end > first ? end - first : 1;
    memmove(s->chosen, s->chosen + first, (size_t)s->count * sizeof *s->chosen);
}
