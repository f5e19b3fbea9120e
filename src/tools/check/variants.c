#include "tools/check/variants.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "devices/target.h"
#include "kernels/knobs.h"
#include "kernels/matrix.h"
#include "kernels/product_kinds.h"

#include <string.h>

#define USUAL_MATRIX_SIDE 16

/* The target's only shape, or a group size of 0 if it has no such shape or no room for it. */
static product_variant only_shape(const kernel_target *target) {
    static const product_size any = {256, 256, 256, 1};
    product_variant v = {0};
    if (target->matrix.m == 0) {
        return product_choose_shared(target, any);
    }
    product_choose_matrix(target, any, &v);
    return v;
}

/* A shared shape is named after its block and its tile. Matrices differ in size between devices, so
 * such a shape is named after its subgroups, their matrices, and whether its slices are deep. */
static bool add_shapes(variant_list *list, bool matrices) {
    const uint32_t side = USUAL_MATRIX_SIDE;
    kernel_target roomy = {.max_group_size = 1024,
                           .shared_bytes = MIB,
                           .compute_units = 1,
                           .max_loop_trips = UINT32_MAX,
                           .only_shape = 1};
    roomy.matrix = matrices ? (matrix_unit){YK_F16, side, side, side, 32} : (matrix_unit){0};
    bool added = true;
    for (product_variant v = only_shape(&roomy); v.group_size; v = only_shape(&roomy)) {
        uint32_t rows = matrices ? v.block[0] / v.tile[0] / side : v.block[0];
        uint32_t columns = matrices ? v.block[1] / v.tile[1] / side : v.block[1];
        phrase name =
            phrase_format("%s-%ux%u-%ux%u%s", matrices ? "matrix" : "shared", rows, columns,
                          v.tile[0], v.tile[1], matrices && v.block[2] > 2 * side ? "-deep" : "");
        check_variant shaped = {name, matrices ? YK_F16 : YK_F32, true,
                                matrices ? KERNEL_MATRIX : KERNEL_SHARED,
                                .shape = roomy.only_shape++};
        added &= LIST_TRY_ADD(*list, shaped);
    }
    return added;
}

static bool add_settings(variant_list *list, kernel_style style, kernel_knob knob) {
    bool matrices = style == KERNEL_MATRIX;
    bool added = true;
    for (uint8_t row = matrices ? MATRIX_OFF + 1 : 1; knob_setting(knob, row); row++) {
        phrase name = phrase_format("%s-%s", knob_name(knob), knob_setting(knob, row));
        added &= LIST_TRY_ADD(
            *list, (check_variant){name, matrices ? YK_F16 : YK_F32, true, style, knob, row});
    }
    return added;
}

static bool add_styles(variant_list *list) {
    return LIST_TRY_ADD(*list, (check_variant){{"shared"}, YK_F32, true, KERNEL_SHARED}) &&
           LIST_TRY_ADD(*list, (check_variant){{"register"}, YK_F32, true, KERNEL_REGISTER}) &&
           LIST_TRY_ADD(*list, (check_variant){{"plain"}, YK_F32, true, KERNEL_PLAIN});
}

static bool add_halves(variant_list *list, bool matrices) {
    static const yk_dtype halves[] = {YK_F16, YK_BF16};
    bool added = true;
    for (size_t i = 0; i < COUNT_OF(halves); i++) {
        phrase name = phrase_format("%s%s", matrices ? "matrix-" : "", dtype_name(halves[i]));
        added &= LIST_TRY_ADD(*list, (check_variant){name, halves[i], matrices, KERNEL_MATRIX});
    }
    return added;
}

bool variants_list(unsigned flags, variant_list *list) {
    const check_variant turned = {{"matrix-turned"}, YK_F16, true, KERNEL_MATRIX, .turned = true};
    bool replaced = flags & (EACH_STYLE | EACH_SHAPE | EACH_SETTING);
    return (replaced || LIST_TRY_ADD(*list, (check_variant){{"f32"}, YK_F32})) &&
           (!(flags & EACH_STYLE) || add_styles(list)) &&
           (!(flags & EACH_SETTING) || (add_settings(list, KERNEL_SHARED, KNOB_SHARED) &&
                                        add_settings(list, KERNEL_REGISTER, KNOB_REGISTER) &&
                                        add_settings(list, KERNEL_REGISTER, KNOB_PACKED))) &&
           (!(flags & EACH_SHAPE) || add_shapes(list, false)) &&
           (!(flags & EACH_MATRIX_SHAPE) || add_shapes(list, true)) &&
           (!(flags & EACH_HALF) || add_halves(list, false)) &&
           (!(flags & MATRIX_UNITS) || add_halves(list, true)) &&
           (!(flags & TURNED_MATRICES) || LIST_TRY_ADD(*list, turned)) &&
           (!(flags & EACH_MATRIX_ATTENTION) ||
            add_settings(list, KERNEL_MATRIX, KNOB_MATRIX_ATTENTION));
}

static const char *why_no_matrices(const hal_info *device) {
    if (device->api != HAL_VULKAN) {
        return "cooperative matrices need Vulkan";
    }
    return *device->matrices.lacking ? device->matrices.lacking
                                     : "the device has no cooperative matrices of this type";
}

const char *variant_force(const check_variant *v, const hal_info *device, kernel_target *target) {
    if (!v->forced) {
        return NULL;
    }
    bool matrices = v->style == KERNEL_MATRIX;
    target->style = matrices ? KERNEL_SHARED : v->style;
    target->matrix = matrices ? device_matrix_unit(device, v->type) : (matrix_unit){0};
    memset(target->settings, 0, sizeof target->settings);
    target->settings[v->knob] = v->setting;
    target->only_shape = v->shape;
    target->family = v->turned ? FAMILY_AMD : target->family;
    if (matrices && target->matrix.m == 0) {
        return why_no_matrices(device);
    }
    if (v->setting && !knob_applies(target, v->knob)) {
        return "this variant is written for the other API";
    }
    return v->shape && !only_shape(target).group_size
               ? "this block exceeds the device's workgroups or shared memory"
               : NULL;
}
