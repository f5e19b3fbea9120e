#include "kernels/matrix.h"

bool matrix_is_used(const kernel_target *target, kernel_knob knob) {
    uint8_t setting = target->settings[knob];
    return target->matrix.m > 0 &&
           (setting == 0 ? target->style == KERNEL_SHARED : setting != MATRIX_OFF);
}

uint32_t matrix_tile_bytes(uint32_t lines, uint32_t width) {
    return lines * (width / MATRIX_CHUNK | 1) * MATRIX_CHUNK_BYTES;
}

void matrix_add(builder *b) {
    const matrix_unit *unit = &b->target->matrix;
    builder_switch(b, "MATRIX_BF16", unit->type == YK_BF16);
    builder_constant(b, "MATRIX_M", unit->m);
    builder_constant(b, "MATRIX_N", unit->n);
    builder_constant(b, "MATRIX_K", unit->k);
    builder_constant(b, "SUBGROUP_SIZE", unit->subgroup_size);
    builder_include(b, "matrix");
    b->launch.subgroup_size = unit->subgroup_size;
}
