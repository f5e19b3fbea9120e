/* What matmul and convolution share: a batch of products, each the sum over k of A(m, k) B(k, n),
 * in one of several variants.
 *
 * A shader of operands says where the elements are. Each address has one term for the outer index
 * (m or n) and one for the depth (k), so that variants compute each only once:
 *
 *     A(m, k) = load_a(outer_a(batch, m) + depth_a(batch, k))
 *     B(k, n) = inside_b(place) ? load_b(place.x) : 0
 *
 * where `place` is the uint4 outer_b(batch, n) + depth_b(batch, k). B_WINDOWED says that it takes
 * divisions to find. A_LINEAR and B_LINEAR say that depth_a or depth_b is k times a constant. A
 * product has depth_of(batch) terms, at most K. put(part, batch, m, n, value) hands a sum to
 * FINISH, with the result's own coordinates. */
#ifndef YOKE_KERNELS_PRODUCT_H
#define YOKE_KERNELS_PRODUCT_H

#include "kernels/builder.h"
#include "kernels/fused.h"
#include "kernels/product_variant.h"

typedef struct product_operand {
    const view *view;
    bool along_depth; /* neighbours in k are closer in memory than neighbours in m or n */
    bool vectors;     /* along that index, elements come in whole and aligned runs of four */
    bool chunks;      /* and of eight */
} product_operand;

typedef struct product {
    const char *shader; /* of the operands; it names the launch */
    product_size size;
    product_operand a;
    product_operand b;
    uint32_t b_extent;        /* B's highest address plus one */
    const fused *result;      /* its first axis is the part */
    const int *coordinate_of; /* as for generate_finish; the last coordinate runs along n */
    int coordinates;
    bool scatters; /* neighbours in n are not neighbours in the result */
} product;

/* Begins a builder, to which the caller adds what the shader of operands needs. */
void product_begin(builder *b, const kernel_target *target, const product *p);

/* As builder_end. */
bool product_end(builder *b, const product *p, launch *built);

#endif
