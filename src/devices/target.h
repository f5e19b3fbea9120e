/* Which kernels suit a device. */
#ifndef YOKE_DEVICES_TARGET_H
#define YOKE_DEVICES_TARGET_H

#include "hal/hal.h"
#include "kernels/kernel.h"

/* `forced` may be NULL: CPU drivers then get KERNEL_REGISTER, and GPUs KERNEL_SHARED. */
kernel_target device_kernel_target(const hal_info *info, const kernel_style *forced);

/* Reads "shared", "register" or "plain". False for anything else. */
bool kernel_style_parse(const char *name, kernel_style *style);

#endif
