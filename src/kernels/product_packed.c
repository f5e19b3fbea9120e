/* Packed panels, for OpenCL's CPU drivers: shaders/product_packed.kernel. */
#include "base/numbers.h"
#include "kernels/product_kinds.h"

static uint64_t packed_bytes(const product_variant *v) {
    uint64_t side = v->max_block;
    return ((side + v->tile[1]) * v->block[2] + side * (side + 16)) * sizeof(float);
}

/* Cuts `extent` into equal blocks of at most `limit`, a multiple of 32. */
static uint32_t even_block(uint32_t extent, uint32_t limit) {
    uint32_t blocks = DIVIDE_UP(extent, limit);
    return ROUND_UP(DIVIDE_UP(extent, blocks), 32);
}

product_variant product_choose_packed(const kernel_target *target, product_size size) {
    /* The tile takes half of the registers: AVX-512 has 32 of 16 floats, and AVX2 16 of 8. */
    bool wide = target->vector_width >= 16;
    product_variant v = {PRODUCT_PACKED, 1, .tile = {wide ? 8 : 4, wide ? 32 : 16}, .block[2] = 256,
                         .max_block = 256};
    while (packed_bytes(&v) > target->shared_bytes) {
        v.max_block /= 2;
        v.block[2] = MIN(v.block[2], v.max_block);
    }
    v.block[0] = even_block(size.m, v.max_block);
    v.block[1] = even_block(size.n, v.max_block);
    while (product_pieces(size, v.block) < target->compute_units &&
           MAX(v.block[0], v.block[1]) > 64) {
        int axis = v.block[0] > v.block[1] ? 0 : 1;
        v.block[axis] = ROUND_UP(v.block[axis] / 2, 32);
    }
    v.parts = product_parts(target, size, product_pieces(size, v.block), target->compute_units);
    return v;
}

static void add_wide_load(builder *b, const char *name, const view *input) {
    text_add(&b->defines, "#define load16_%s(i) LOAD16_%s(BUFFER_%s, OFFSET_%s + (i))\n", name,
             builder_type_suffix(input->type), name, name);
}

void product_add_packed(builder *b, const product *p, const product_variant *v) {
    product_add_tile(b, p, v);
    add_wide_load(b, "a", p->a.view);
    add_wide_load(b, "b", p->b.view);
    builder_argument(b, "B_EXTENT", p->b_extent);
    builder_argument(b, "BLOCK_M", v->block[0]);
    builder_argument(b, "BLOCK_N", v->block[1]);
    builder_constant(b, "BLOCK_K", v->block[2]);
    builder_constant(b, "MAX_BLOCK", v->max_block);
}
