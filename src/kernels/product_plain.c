/* The baseline, and batches of products with few rows: shaders/products/product_plain.kernel. */
#include "base/numbers.h"
#include "kernels/map.h"
#include "kernels/product_kinds.h"

#define THIN_LANES 32

product_variant product_choose_plain(const kernel_target *target, product_size size) {
    return (product_variant){PRODUCT_PLAIN, map_group_size(target), .tile = {1, 1}, .lanes = 1,
                             .parts = product_parts(target, size, 1, 1)};
}

/* A long sum with few results, as in a depthwise weight gradient, runs along memory: on a GPU
 * neighbours share it, so that they load neighbouring elements. */
product_variant product_choose_thin(const kernel_target *target, product_size size) {
    bool shares = target->style == KERNEL_SHARED && size.k >= 8 * THIN_LANES && size.k > size.n;
    product_variant v = {PRODUCT_PLAIN, map_group_size(target) / THIN_LANES * THIN_LANES,
                         .tile = {size.m, 1}, .lanes = shares ? THIN_LANES : 1};
    v.parts = product_parts(target, size, product_pieces(size, v.tile) * v.lanes,
                            (uint64_t)target->compute_units * 4 * BUSY_INVOCATIONS);
    return v;
}

void product_add_plain(builder *b, const product *p, const product_variant *v) {
    product_add_tile(b, p, v);
    builder_constant(b, "LANES", v->lanes);
    builder_switch(b, "COOPERATE", v->lanes > 1);
}
