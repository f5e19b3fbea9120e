#include "kernels/knobs.h"

#include "kernels/attention_matrix.h"
#include "kernels/product_kinds.h"
#include "kernels/wide.h"

#include <string.h>

static const struct {
    const char *name;
    const char *(*setting)(uint32_t number);
} knobs[KNOB_COUNT] = {
    [KNOB_PRODUCT] = {"product", product_setting},
    [KNOB_SHARED] = {"shared", product_shared_setting},
    [KNOB_REGISTER] = {"register", product_register_setting},
    [KNOB_PACKED] = {"packed", product_packed_setting},
    [KNOB_ATTENTION] = {"attention", attention_setting},
    [KNOB_MATRIX_PRODUCT] = {"matrix-product", product_matrix_setting},
    [KNOB_MATRIX_ATTENTION] = {"matrix-attention", attention_matrix_setting},
};

const char *knob_name(kernel_knob knob) {
    return knobs[knob].name;
}

const char *knob_setting(kernel_knob knob, uint32_t number) {
    return knobs[knob].setting(number);
}

int knob_find(kernel_knob knob, const char *setting) {
    for (uint32_t number = 0; knob_setting(knob, number); number++) {
        if (strcmp(knob_setting(knob, number), setting) == 0) {
            return (int)number;
        }
    }
    return -1;
}

bool knob_applies(const kernel_target *target, kernel_knob knob) {
    switch (knob) {
    case KNOB_PRODUCT:
        return target->style == KERNEL_REGISTER;
    case KNOB_SHARED:
        return product_style(target) == KERNEL_SHARED;
    case KNOB_REGISTER:
        return product_style(target) == KERNEL_REGISTER && !wide_suits(target);
    case KNOB_PACKED:
        return product_style(target) == KERNEL_REGISTER && wide_suits(target);
    case KNOB_ATTENTION:
        return target->style != KERNEL_PLAIN;
    default:
        return target->matrix.m > 0;
    }
}
