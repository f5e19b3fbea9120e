/* The host's devices, and the choice among them: the public yk_device_list. */
#ifndef YOKE_DEVICES_SURVEY_H
#define YOKE_DEVICES_SURVEY_H

#include "devices/selection.h"

typedef struct listed_device {
    yk_device_info info;
    phrase reason;
} listed_device;

struct yk_device_list {
    hal_inventory inventory;
    selection selection;
    listed_device *devices;
    text unusable;
    text notice;   /* of visibility_choose */
    bool imagined; /* its devices are cards that are not there */
};

/* As hal_enumerate, on a worker that is abandoned if a driver hangs. */
yk_status survey_enumerate(hal_inventory *inventory, yk_failure *failure);

/* Describes the device with this id or PCI address. */
yk_status survey_find(const char *name, hal_info *found, yk_failure *failure);

/* As yk_device_list_open, but a default choice that fails may still leave a list, in which no
 * device is chosen. The caller closes it. */
yk_status survey_list(const char *devices, yk_device_list **list, yk_failure *failure);

/* As yk_device_list_open, for cards_enumerate's devices, all of which are chosen. */
yk_status survey_imagine(const char *cards, yk_device_list **list, yk_failure *failure);

#endif
