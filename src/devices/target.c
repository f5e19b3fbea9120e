#include "devices/target.h"

#include "base/numbers.h"
#include "kernels/matrix.h"
#include "os/host_gpus.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(MATRIX_MAX_SUBGROUPS <= HAL_MAX_SUBGROUPS, "a device must run any matrix kernel");

/* The side that kernels are laid out for. */
#define USUAL_SIDE 16
#define UNUSABLE 100

/* In doublings; large for a side that kernels cannot use. */
static int distance_from_usual(uint32_t side) {
    bool usable = side >= MATRIX_CHUNK && (side & (side - 1)) == 0;
    return usable ? abs(__builtin_ctz(side) - __builtin_ctz(USUAL_SIDE)) : UNUSABLE;
}

matrix_unit device_matrix_unit(const hal_info *info, yk_dtype type) {
    const hal_matrices *offered = &info->matrices;
    matrix_unit best = {0};
    int least = UNUSABLE;
    for (const hal_matrix_shape *s = offered->shapes; s < offered->shapes + offered->count; s++) {
        int distance =
            distance_from_usual(s->m) + distance_from_usual(s->n) + distance_from_usual(s->k);
        if (s->type == type && distance < least) {
            best = (matrix_unit){type, s->m, s->n, s->k, offered->subgroup_size};
            least = distance;
        }
    }
    return best;
}

static gpu_family family_of(const hal_info *info) {
    switch (info->type == YK_DEVICE_CPU ? 0 : info->vendor) {
    case PCI_VENDOR_AMD:
        return FAMILY_AMD;
    case PCI_VENDOR_INTEL:
        return FAMILY_INTEL;
    case PCI_VENDOR_NVIDIA:
        return FAMILY_NVIDIA;
    default:
        return FAMILY_OTHER;
    }
}

kernel_target device_kernel_target(const hal_info *info, const kernel_style *forced) {
    const hal_limits *limits = &info->limits;
    kernel_style natural = info->type == YK_DEVICE_CPU ? KERNEL_REGISTER : KERNEL_SHARED;
    bool matrices = forced && *forced == KERNEL_MATRIX;
    return (kernel_target){
        .language = info->api == HAL_OPENCL ? KERNEL_OPENCL : KERNEL_GLSL,
        .style = matrices ? KERNEL_SHARED
                 : forced ? *forced
                          : natural,
        .max_group_size = limits->max_group_size,
        .shared_bytes = limits->shared_bytes,
        .subgroup_size = limits->subgroup_size,
        .vector_width = limits->vector_width,
        .compute_units = limits->compute_units,
        .max_loop_trips = limits->max_loop_trips,
        .max_buffer_bytes = MIN(limits->max_binding_bytes, limits->max_allocation_bytes),
        .matrix = matrices ? device_matrix_unit(info, YK_F16) : (matrix_unit){0},
        .max_bindings = limits->max_bindings,
        .family = family_of(info),
        .byte_storage = limits->byte_storage,
        .half_storage = limits->half_storage,
        .half_rounding = limits->half_rounding,
        .preserve_mode = limits->preserve_mode,
    };
}

bool kernel_style_parse(const char *name, kernel_style *style) {
    static const char *const names[] = {[KERNEL_SHARED] = "shared",
                                        [KERNEL_REGISTER] = "register",
                                        [KERNEL_PLAIN] = "plain",
                                        [KERNEL_MATRIX] = "matrix"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(name, names[i]) == 0) {
            *style = (kernel_style)i;
            return true;
        }
    }
    return false;
}
