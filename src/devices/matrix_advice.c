#include "devices/matrix_advice.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "devices/selection.h"
#include "devices/target.h"

#include <string.h>

/* No API tells of matrix units that its driver cannot use, but drivers name the chip or the card.
 */
static bool is_named_for_matrices(const hal_info *info) {
    static const char *const marks[] = {
        "GFX11",     "GFX12",     "gfx11", "gfx12", "NAVI3", /* AMD's RDNA 3 and later */
        "Arc(TM) A", "Arc(TM) B", "DG2",   "BMG",            /* Intel's discrete Arc */
        "RTX",       "A100",      "H100",  "H200",           /* NVIDIA's */
    };
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (strstr(info->name, marks[i])) {
            return true;
        }
    }
    return false;
}

/* Another driver of the same card that has matrices for the precision, or else that offers any. */
static const hal_info *better_driver(const hal_inventory *inventory, const hal_info *info,
                                     yk_dtype precision) {
    const hal_info *offering = NULL;
    for (const hal_info *d = inventory->devices; d < inventory->devices + inventory->count; d++) {
        if (!d->unusable[0] && selection_same_card(d, info) && d->matrices.offered) {
            if (device_matrix_unit(d, precision).m > 0) {
                return d;
            }
            offering = d;
        }
    }
    return info->matrices.offered ? NULL : offering;
}

static void advise_on_driver(const hal_info *info, yk_dtype precision, text *words) {
    if (precision == YK_BF16 && device_matrix_unit(info, YK_F16).m > 0) {
        text_add(words, "with this driver and build they take only f16; use that precision "
                        "(--precision f16)");
    } else if (info->matrices.count > 0) {
        text_add(words,
                 "the driver offers no shape that the kernels can use for %s; update the "
                 "driver",
                 dtype_name(precision));
    } else {
        text_add(words, "%s", info->matrices.lacking);
    }
}

void matrix_advice(const hal_inventory *inventory, const hal_info *info, yk_dtype precision,
                   text *words) {
    if (!dtype_is_half(precision) || info->type == YK_DEVICE_CPU ||
        device_matrix_unit(info, precision).m > 0) {
        return;
    }
    const hal_info *other = better_driver(inventory, info, precision);
    if (other) {
        text_add(words, "this driver has no cooperative matrices for %s; use the same card as %s",
                 dtype_name(precision), other->id);
        if (device_matrix_unit(other, precision).m == 0) {
            text_add(words, ". There, ");
            advise_on_driver(other, precision, words);
        }
    } else if (info->matrices.offered) {
        advise_on_driver(info, precision, words);
    } else if (is_named_for_matrices(info) && info->api == HAL_OPENCL) {
        text_add(
            words,
            "OpenCL has no cooperative matrices; use the card through a current Vulkan driver");
    } else if (is_named_for_matrices(info)) {
        text_add(words, "%s. Install a driver with VK_KHR_cooperative_matrix, such as Mesa 25",
                 info->matrices.lacking);
    }
}
