/* What matmul and convolution share: a batch of products, each the sum over k of A(m, k) B(k, n),
 * in one of several variants.
 *
 * A shader of operands says where the elements are. Each address has one term for the outer index
 * (m or n) and one for the depth (k), so that variants compute each only once:
 *
 *     A(m, k) = inside_a(place) ? load_a(place.x) : 0
 *
 * where `place` is the uint4 outer_a(batch, m) + depth_a(batch, k), and likewise for B and n. A
 * product has depth_of(batch) terms, at most K. put(part, batch, m, n, value) hands a sum to
 * FINISH, with the result's own coordinates. */
#ifndef YOKE_KERNELS_PRODUCT_H
#define YOKE_KERNELS_PRODUCT_H

#include "kernels/builder.h"
#include "kernels/fused.h"
#include "kernels/product_variant.h"

/* The `linear_depth` of an operand whose depth_a or depth_b is k times a constant. */
#define ALWAYS_LINEAR (1U << 31)

typedef struct product_operand {
    const view *view;
    bool along_depth; /* neighbours in k are closer in memory than neighbours in m or n */
    /* Along that index, elements come in aligned runs of 1, 4 or 8. The last run may reach past the
     * end, unless `whole_fours` says that runs of four do not. */
    uint32_t run;
    bool whole_fours;
    /* A power of two. For k a multiple of it and j below it, the depth's place of k + j is that of
     * k plus that of j. */
    uint32_t linear_depth;
    bool roundable; /* it is f16, bf16 or NF4, and matrix units may round it to their own type */
} product_operand;

typedef struct product {
    const char *name;   /* of the launch */
    const char *shader; /* of the operands */
    product_size size;
    uint32_t depth_unit; /* divides every depth_of(batch) */
    /* Some k stand for no term. Their places are not inside, and terms_at(place) says how many
     * elements of a run along k count. */
    bool depth_gaps;
    product_operand a;
    product_operand b;
    uint32_t b_extent;        /* B's highest address plus one */
    const fused *result;      /* its first axis is the part */
    const int *coordinate_of; /* as for generate_finish; the last coordinate runs along n */
    int coordinates;
    bool scatters;        /* neighbours in n are not neighbours in the result */
    bool reduces_columns; /* `put` gives what FINISH returns, so it can serve a column_reduction */
} product;

/* Begins a builder, to which the caller adds what the shader of operands needs. */
void product_begin(builder *b, const kernel_target *target, const product *p);

/* As builder_end. False too if the variant cannot serve the result's column reduction. */
bool product_end(builder *b, const product *p, launch *built);

#endif
