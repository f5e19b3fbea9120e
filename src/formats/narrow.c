#include "formats/narrow.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "formats/elements.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define INFINITE_BITS 0x7F800000U

/* The bits of the least magnitudes that round to infinity. */
#define F16_OVERFLOW 0x477FF000U
#define BF16_OVERFLOW 0x7F7F8000U

enum { LEVELS = 16 };

/* shaders/functions/nf4.kernel has these too. */
static const float levels[LEVELS] = {
    -1.0F,          -0.696192801F, -0.525073051F, -0.394917488F, -0.284441382F, -0.18477343F,
    -0.0910500363F, 0.0F,          0.0795802996F, 0.160930201F,  0.246112302F,  0.337915242F,
    0.440709829F,   0.562617004F,  0.722956836F,  1.0F,
};

static uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static uint32_t magnitude_of(float value) {
    return bits_of(value) & 0x7FFFFFFFU;
}

static uint32_t shift_to_even(uint32_t digits, uint32_t shift) {
    return (digits + (1U << (shift - 1)) - 1 + (digits >> shift & 1)) >> shift;
}

static uint16_t to_bf16(float value) {
    return (uint16_t)(magnitude_of(value) > INFINITE_BITS ? 0x7FC0
                                                          : shift_to_even(bits_of(value), 16));
}

static uint16_t to_f16(float value) {
    uint32_t magnitude = magnitude_of(value);
    uint32_t sign = bits_of(value) >> 16 & 0x8000;
    if (magnitude >= F16_OVERFLOW) {
        return (uint16_t)(magnitude > INFINITE_BITS ? 0x7E00 : sign | 0x7C00);
    }
    if (magnitude >= 0x38800000U) {
        return (uint16_t)(sign | shift_to_even(magnitude - 0x38000000U, 13));
    }
    uint32_t digits = (magnitude & 0x7FFFFFU) | 0x800000U;
    return (uint16_t)(sign | shift_to_even(digits, MIN(126 - (magnitude >> 23), 25)));
}

/* The index of the first value whose magnitude has bits from `least` to before `end`. */
static size_t find_magnitude(const float *values, size_t count, uint32_t least, uint32_t end) {
    size_t i = 0;
    while (i < count && magnitude_of(values[i]) - least >= end - least) {
        i++;
    }
    return i;
}

static void encode_halves(yk_dtype type, const float *values, size_t count, uint16_t *halves) {
    for (size_t i = 0; i < count; i++) {
        halves[i] = type == YK_F16 ? to_f16(values[i]) : to_bf16(values[i]);
    }
}

/* For each level but the last, the largest float that is no nearer to the next level. */
static void find_bounds(float *bounds) {
    for (int i = 0; i + 1 < LEVELS; i++) {
        double middle = ((double)levels[i] + (double)levels[i + 1]) / 2;
        float rounded = (float)middle;
        bounds[i] = (double)rounded > middle ? nextafterf(rounded, -INFINITY) : rounded;
    }
}

/* Each loop runs over a whole block, so that it vectorises. */
static void encode_block(const float *bounds, const float *values, size_t count, uint8_t *block) {
    float scaled[NF4_BLOCK] = {0};
    memcpy(scaled, values, count * sizeof *values);
    uint32_t largest = 0;
    for (size_t i = 0; i < NF4_BLOCK; i++) {
        largest = MAX(largest, magnitude_of(scaled[i]));
    }
    float scale = 1;
    if (largest > 0) {
        memcpy(&scale, &largest, sizeof scale);
    }
    for (size_t i = 0; i < NF4_BLOCK; i++) {
        scaled[i] /= scale;
    }
    int codes[NF4_BLOCK] = {0};
    for (int level = 0; level + 1 < LEVELS; level++) {
        for (size_t i = 0; i < NF4_BLOCK; i++) {
            codes[i] += scaled[i] > bounds[level];
        }
    }
    memcpy(block, &largest, sizeof largest);
    for (size_t i = 0; i < NF4_BLOCK / 2; i++) {
        block[sizeof largest + i] = (uint8_t)(codes[2 * i] | codes[2 * i + 1] << 4);
    }
}

static void encode_blocks(const float *values, size_t count, uint8_t *blocks) {
    float bounds[LEVELS - 1];
    find_bounds(bounds);
    for (size_t first = 0; first < count; first += NF4_BLOCK, blocks += NF4_BLOCK_BYTES) {
        encode_block(bounds, values + first, MIN(NF4_BLOCK, count - first), blocks);
    }
}

size_t narrow_encode(yk_dtype type, const float *values, size_t count, void *bytes) {
    if (type == DTYPE_NF4) {
        encode_blocks(values, count, bytes);
        return find_magnitude(values, count, INFINITE_BITS, 1U << 31);
    }
    if (dtype_is_half(type)) {
        encode_halves(type, values, count, bytes);
        return find_magnitude(values, count, type == YK_F16 ? F16_OVERFLOW : BF16_OVERFLOW,
                              INFINITE_BITS);
    }
    memcpy(bytes, values, count * sizeof *values);
    return count;
}

static void decode_blocks(const uint8_t *blocks, size_t count, float *values) {
    for (size_t first = 0; first < count; first += NF4_BLOCK, blocks += NF4_BLOCK_BYTES) {
        float scale;
        memcpy(&scale, blocks, sizeof scale);
        for (size_t i = 0; i < MIN(NF4_BLOCK, count - first); i++) {
            values[first + i] = scale * levels[blocks[sizeof scale + i / 2] >> (i % 2 * 4) & 15];
        }
    }
}

void narrow_decode(yk_dtype type, const void *bytes, size_t count, float *values) {
    if (type == DTYPE_NF4) {
        decode_blocks(bytes, count, values);
    } else {
        elements_to_f32(element_of_dtype(type), bytes, count, values);
    }
}

phrase narrow_fault(yk_dtype type, float value, int64_t position) {
    const char *reason = type == DTYPE_NF4 ? "but nf4 holds only finite values"
                         : type == YK_F16  ? "which overflows f16; use bf16 or f32 for it"
                                           : "which overflows bf16; use f32 for it";
    return phrase_format("has %g at element %" PRId64 ", %s", (double)value, position, reason);
}
