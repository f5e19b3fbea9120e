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

/* `names` is as in yk_options.devices, or NULL for the default choice. */
yk_status selection_make(const hal_inventory *inventory, const char *names, selection *result,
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
