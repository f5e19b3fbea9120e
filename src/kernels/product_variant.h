/* Which shader computes a product, with what tiles and in how many parts. The choice depends on the
 * target and the sizes alone, never on timing, so that runs repeat. */
#ifndef YOKE_KERNELS_PRODUCT_VARIANT_H
#define YOKE_KERNELS_PRODUCT_VARIANT_H

#include "kernels/kernel.h"

typedef struct product_size {
    uint32_t m;
    uint32_t n;
    uint32_t k;
    uint32_t batches;
} product_size;

typedef enum product_kind {
    PRODUCT_PLAIN,
    PRODUCT_SHARED,
    PRODUCT_REGISTER,
    PRODUCT_PACKED,
    PRODUCT_MATRIX,
} product_kind;

typedef struct product_variant {
    product_kind kind;
    uint32_t group_size;
    uint32_t tile[2];   /* along m and n: an invocation's sums, or (MATRIX) a subgroup's matrices */
    uint32_t block[3];  /* SHARED, PACKED, MATRIX: a workgroup's sums, and its step along k */
    uint32_t max_block; /* PACKED: what its local memory has room for, along m and n */
    uint32_t lanes;     /* PLAIN: the invocations that share a tile */
    uint32_t stages;    /* MATRIX: the slices that shared memory holds */
    uint32_t parts;
} product_variant;

/* As knob_setting, for KNOB_PRODUCT; and the style that this knob leaves to the products. */
const char *product_setting(uint32_t number);
kernel_style product_style(const kernel_target *target);

/* For operands of the type of the target's matrices, if it has any. */
product_variant product_choose(const kernel_target *target, product_size size);

uint32_t product_group_count(const product_variant *variant, product_size size);

#endif
