/* Some of a machine's devices. */
#ifndef YOKE_PLAN_DEVICE_SET_H
#define YOKE_PLAN_DEVICE_SET_H

#include <stdbool.h>
#include <stdint.h>
#include <yoke/context.h>

/* It is empty as {0}. */
typedef struct device_set {
    uint64_t words[(YK_MAX_DEVICES + 63) / 64];
} device_set;

bool device_set_has(const device_set *set, int device);
int device_set_count(const device_set *set);

/* The lowest device in the set, or -1 if it is empty. */
int device_set_first(const device_set *set);

void device_set_add(device_set *set, int device);
void device_set_remove(device_set *set, int device);

/* Adds the devices of `other`, and gives whether any of them was new. */
bool device_set_join(device_set *set, const device_set *other);

#endif
