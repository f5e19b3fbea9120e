#include "devices/target.h"

#include "base/numbers.h"

#include <string.h>

kernel_target device_kernel_target(const hal_info *info, const kernel_style *forced) {
    const hal_limits *limits = &info->limits;
    kernel_style natural = info->type == YK_DEVICE_CPU ? KERNEL_REGISTER : KERNEL_SHARED;
    return (kernel_target){
        .language = info->api == HAL_OPENCL ? KERNEL_OPENCL : KERNEL_GLSL,
        .style = forced ? *forced : natural,
        .max_group_size = limits->max_group_size,
        .shared_bytes = limits->shared_bytes,
        .subgroup_size = limits->subgroup_size,
        .vector_width = limits->vector_width,
        .compute_units = limits->compute_units,
        .max_loop_trips = limits->max_loop_trips,
        .max_buffer_bytes = MIN(limits->max_binding_bytes, limits->max_allocation_bytes),
    };
}

bool kernel_style_parse(const char *name, kernel_style *style) {
    static const char *const names[] = {
        [KERNEL_SHARED] = "shared", [KERNEL_REGISTER] = "register", [KERNEL_PLAIN] = "plain"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(name, names[i]) == 0) {
            *style = (kernel_style)i;
            return true;
        }
    }
    return false;
}
