/* Which kernels suit a device. */
#ifndef YOKE_DEVICES_TARGET_H
#define YOKE_DEVICES_TARGET_H

#include "hal/hal.h"
#include "kernels/kernel.h"

/* The device's matrices that suit the kernels best for operands of this type, if it has any. */
matrix_unit device_matrix_unit(const hal_info *info, yk_dtype type);

/* `forced` may be NULL: CPU drivers then get KERNEL_REGISTER, and GPUs KERNEL_SHARED. The
 * target has no matrices, except that KERNEL_MATRIX gives it those for f16.  */
kernel_target device_kernel_target(const hal_info *info, const kernel_style *forced);

/* Reads "shared", "register", "plain" or "matrix". False for anything else. */
bool kernel_style_parse(const char *name, kernel_style *style);

#endif
