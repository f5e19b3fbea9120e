/* The floating-point execution modes that a kernel needs for two widths. glslang keeps only the
 * last width that the source gives for a mode, so the other is added to its SPIR-V. */
#ifndef YOKE_HAL_VULKAN_FLOAT_MODES_H
#define YOKE_HAL_VULKAN_FLOAT_MODES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A kernel that rounds to f16 by the device's conversion must also preserve f16's infinities, and
 * with `rounds_all_widths` must round f32 alike. *code is from malloc, and may move. False for lack
 * of memory; it is then as it was. */
bool float_modes_complete(uint32_t **code, size_t *bytes, bool rounds_all_widths);

#endif
