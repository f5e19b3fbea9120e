/* Choosing devices from those that the drivers offer. */
#ifndef YOKE_DEVICES_SELECTION_H
#define YOKE_DEVICES_SELECTION_H

#include "hal/hal.h"

#include <yoke/context.h>

typedef struct selection {
    int count;
    size_t chosen[YK_MAX_LOCAL_DEVICES]; /* in the inventory; one may repeat */
    bool named;
    bool fell_back; /* to a CPU driver */
} selection;

/* OpenCL only tells whether a GPU's memory is the host's, and older ROCm gets that wrong. So a
 * device becomes integrated if it is, or may be, a GPU that Vulkan calls integrated. */
void selection_settle_types(hal_inventory *inventory);

/* `names` is as in yk_options.devices, or NULL for the default choice, which takes no hidden
 * device. */
yk_status selection_make(const hal_inventory *inventory, const char *names, selection *result,
                         yk_failure *failure);

/* Fails with a message that goes on from `start` to what the host does offer, and what it would
 * offer with a remedy. */
yk_status selection_refuse(const hal_inventory *inventory, yk_status status, const char *start,
                           yk_failure *failure);

/* Keeps one of so many equal parts of the choice. Where it has too few devices, parts share them.
 */
void selection_take_part(selection *s, int part, int parts);

/* Why a device of the inventory is chosen or skipped. */
phrase selection_reason(const hal_inventory *inventory, const selection *s, size_t index);

/* Whether two entries are one card, seen through two drivers or APIs. */
bool selection_same_card(const hal_info *a, const hal_info *b);

/* Appends a line for each GPU that is present but cannot be used, with the remedy. */
void selection_describe_unusable(const hal_inventory *inventory, text *lines);

#endif
