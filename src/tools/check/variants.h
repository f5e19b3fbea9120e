/* The kernel variants that a check can force onto a device. */
#ifndef YOKE_TOOLS_CHECK_VARIANTS_H
#define YOKE_TOOLS_CHECK_VARIANTS_H

#include "base/arena.h"
#include "hal/hal.h"
#include "kernels/kernel.h"

/* What a row runs with. The first three replace the device's own choice. */
enum {
    EACH_STYLE = 1,
    EACH_SHAPE = 2,    /* of the shared product's blocks */
    EACH_SETTING = 4,  /* of the knobs that change a product's kernel */
    EACH_HALF = 8,     /* also with operands of f16 and of bf16 */
    MATRIX_UNITS = 16, /* also with those on cooperative matrices */
    /* Also with f16 on each setting of attention with cooperative matrices. */
    EACH_MATRIX_ATTENTION = 32,
    EACH_MATRIX_SHAPE = 64, /* also with f16 on each of the matrix product's blocks */
    TURNED_MATRICES = 128, /* also with f16 on matrices whose tiles are turned, as on AMD's cards */
};

typedef struct check_variant {
    phrase name;
    yk_dtype type; /* of the operands */
    bool forced;   /* without this, the rest is unused */
    kernel_style style;
    kernel_knob knob;
    uint8_t setting; /* of that knob */
    uint8_t shape;   /* as kernel_target.only_shape */
    bool turned;
} check_variant;

/* The caller frees `items`. */
typedef LIST(check_variant) variant_list;

/* For some of the flags above. The list does not depend on any device. False for lack of memory. */
bool variants_list(unsigned flags, variant_list *list);

/* Changes a device's target to the variant. Gives NULL, or why the device cannot run that. */
const char *variant_force(const check_variant *v, const hal_info *device, kernel_target *target);

#endif
