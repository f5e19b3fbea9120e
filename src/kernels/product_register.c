/* Tiles in registers, for Vulkan's CPU drivers and Rusticl: shaders/cpu/product_register.kernel. */
#include "base/numbers.h"
#include "kernels/product_kinds.h"

static const struct {
    const char *name;
    uint32_t tile[2];
} settings[] = {{"default", {16, 16}}, {"8x16", {8, 16}}, {"16x32", {16, 32}}};

const char *product_register_setting(uint32_t number) {
    return number < COUNT_OF(settings) ? settings[number].name : NULL;
}

product_variant product_choose_register(const kernel_target *target, product_size size) {
    const uint32_t *tile = settings[target->settings[KNOB_REGISTER]].tile;
    product_variant v = {PRODUCT_REGISTER, MAX(target->subgroup_size, 8),
                         .tile = {tile[0], tile[1]}};
    v.parts = product_parts(target, size, product_pieces(size, v.tile),
                            (uint64_t)target->compute_units * v.group_size * 8);
    return v;
}

void product_add_register(builder *b, const product *p, const product_variant *v) {
    product_add_tile(b, p, v);
    builder_switch(b, "A_VECTORS", p->a.whole_fours);
    builder_switch(b, "B_VECTORS", p->b.whole_fours);
    builder_include(b, "product_tile");
}
