/* Packed panels, for OpenCL's CPU drivers: shaders/cpu/product_packed.kernel. */
#include "base/numbers.h"
#include "kernels/product_kinds.h"
#include "kernels/wide.h"

/* A strip of B should fit the first cache, and a block the second. */
static const struct {
    const char *name;
    uint32_t depth;
    uint32_t side;
} settings[] = {
    {"default", 256, 256}, {"shallow", 128, 256}, {"small", 128, 128}, {"large", 192, 384}};

const char *product_packed_setting(uint32_t number) {
    return number < COUNT_OF(settings) ? settings[number].name : NULL;
}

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
    uint32_t row = target->settings[KNOB_PACKED];
    product_variant v = {PRODUCT_PACKED, 1, .tile = {wide ? 8 : 4, wide && size.n > 16 ? 32 : 16},
                         .block[2] = settings[row].depth, .max_block = settings[row].side};
    while (packed_bytes(&v) > target->shared_bytes && v.max_block > 32) {
        v.max_block = MAX(v.max_block / 64 * 32, 32);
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

void product_add_packed(builder *b, const product *p, const product_variant *v) {
    product_add_tile(b, p, v);
    builder_include(b, "wide");
    wide_input(b, "a", p->a.view);
    wide_input(b, "b", p->b.view);
    builder_argument(b, "B_EXTENT", p->b_extent);
    builder_argument(b, "BLOCK_M", v->block[0]);
    builder_argument(b, "BLOCK_N", v->block[1]);
    builder_constant(b, "BLOCK_K", v->block[2]);
    builder_constant(b, "MAX_BLOCK", v->max_block);
}

void product_finish_packed(builder *b, const product *p) {
    uint32_t line = 1;
    for (int axis = 0; axis < p->result->rank; axis++) {
        line *= p->coordinate_of[axis] == p->coordinates - 1 ? p->result->extent[axis] : 1;
    }
    builder_argument(b, "LINE", line);
    text_add(&b->defines, "#define FINISH finish_run\n");
    wide_finish(b, "finish_run", p->result, p->coordinate_of, p->coordinates);
}
