#include "kernels/product_variant.h"

#include "base/numbers.h"
#include "kernels/matrix.h"
#include "kernels/product_kinds.h"
#include "kernels/wide.h"

/* A shorter part would spend too much of its time on storing its sums. */
#define MIN_PART_DEPTH 128

/* Tiles would be mostly waste in a batch of products with this few rows. */
#define MAX_THIN_ROWS 4

uint64_t product_pieces(product_size size, const uint32_t *piece) {
    return (uint64_t)DIVIDE_UP(size.m, piece[0]) * DIVIDE_UP(size.n, piece[1]) * size.batches;
}

/* No variant makes more than a trip for each k; the other half of the limit is left to the rest. */
uint32_t product_parts(const kernel_target *target, product_size size, uint64_t pieces,
                       uint64_t wanted) {
    uint64_t fitting = target->max_buffer_bytes / sizeof(float) / size.m / size.n / size.batches;
    uint64_t useful = MIN(wanted / pieces, MIN(size.k / MIN_PART_DEPTH, fitting));
    uint32_t needed = DIVIDE_UP(size.k, target->max_loop_trips / 2);
    return (uint32_t)MAX(useful, needed);
}

/* A CPU driver may run the GPUs' variant faster than its own. */
static const char *const settings[] = {"default", "shared"};

const char *product_setting(uint32_t number) {
    return number < COUNT_OF(settings) ? settings[number] : NULL;
}

kernel_style product_style(const kernel_target *target) {
    return target->settings[KNOB_PRODUCT] ? KERNEL_SHARED : target->style;
}

product_variant product_choose(const kernel_target *target, product_size size) {
    if (target->style != KERNEL_PLAIN && size.batches > 1 && size.m <= MAX_THIN_ROWS) {
        return product_choose_thin(target, size);
    }
    product_variant v;
    if (matrix_is_used(target, KNOB_MATRIX_PRODUCT) && product_choose_matrix(target, size, &v)) {
        return v;
    }
    switch (product_style(target)) {
    case KERNEL_SHARED:
        return product_choose_shared(target, size);
    case KERNEL_REGISTER:
        return wide_suits(target) ? product_choose_packed(target, size)
                                  : product_choose_register(target, size);
    default:
        return product_choose_plain(target, size);
    }
}

uint32_t product_group_count(const product_variant *variant, product_size size) {
    if (variant->block[0] > 0) {
        return (uint32_t)(product_pieces(size, variant->block) * variant->parts);
    }
    uint64_t invocations =
        product_pieces(size, variant->tile) * variant->parts * MAX(variant->lanes, 1);
    return (uint32_t)DIVIDE_UP(invocations, variant->group_size);
}
