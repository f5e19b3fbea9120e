/* What the files of the product's variants share. Each product_KIND.c chooses its tiles and parts
 * for a size, and adds the definitions that shaders/product_KIND.kernel needs. */
#ifndef YOKE_KERNELS_PRODUCT_KINDS_H
#define YOKE_KERNELS_PRODUCT_KINDS_H

#include "kernels/product.h"

/* Invocations that keep a GPU's compute unit busy, and twice that to hide latency as well. */
#define BUSY_INVOCATIONS 256

/* How many pieces of piece[0] by piece[1] sums cover the batch. */
uint64_t product_pieces(product_size size, const uint32_t *piece);

/* The parts that bring `pieces` up to `wanted`, as far as the sum's length and the buffers allow.
 */
uint32_t product_parts(const kernel_target *target, product_size size, uint64_t pieces,
                       uint64_t wanted);

/* The neighbours along n that the variant hands to FINISH at once: 1, 4 or 8. */
int product_finish_lanes(const product *p, const product_variant *v);

/* Defines TILE_M and TILE_N, and for each operand X, X_ALONG_DEPTH and X_LINEAR. The latter says
 * that its places are linear within each of the variant's slices. */
void product_add_tile(builder *b, const product *p, const product_variant *v);

product_variant product_choose_plain(const kernel_target *target, product_size size);
product_variant product_choose_thin(const kernel_target *target, product_size size);
void product_add_plain(builder *b, const product *p, const product_variant *v);

/* The name of a setting of KNOB_SHARED; NULL past the end. */
const char *product_shared_setting(uint32_t number);
product_variant product_choose_shared(const kernel_target *target, product_size size);
void product_add_shared(builder *b, const product *p, const product_variant *v);

product_variant product_choose_register(const kernel_target *target, product_size size);
void product_add_register(builder *b, const product *p, const product_variant *v);
const char *product_register_setting(uint32_t number);

product_variant product_choose_packed(const kernel_target *target, product_size size);
void product_add_packed(builder *b, const product *p, const product_variant *v);
void product_finish_packed(builder *b, const product *p); /* defines FINISH for runs of sums */
const char *product_packed_setting(uint32_t number);

/* False if no tile fits the target. */
bool product_choose_matrix(const kernel_target *target, product_size size, product_variant *best);
void product_add_matrix(builder *b, const product *p, const product_variant *v);
const char *product_matrix_setting(uint32_t number);

#endif
