#include "formats/elements.h"

#include "base/numbers.h"

#include <math.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are copied without swapping");

typedef enum element_kind { KIND_FLOAT, KIND_SIGNED, KIND_UNSIGNED } element_kind;

static const struct {
    const char *name;
    size_t size;
    element_kind kind;
} types[] = {
    [ELEMENT_F64] = {"F64", 8, KIND_FLOAT},      [ELEMENT_F32] = {"F32", 4, KIND_FLOAT},
    [ELEMENT_F16] = {"F16", 2, KIND_FLOAT},      [ELEMENT_BF16] = {"BF16", 2, KIND_FLOAT},
    [ELEMENT_I64] = {"I64", 8, KIND_SIGNED},     [ELEMENT_I32] = {"I32", 4, KIND_SIGNED},
    [ELEMENT_I16] = {"I16", 2, KIND_SIGNED},     [ELEMENT_I8] = {"I8", 1, KIND_SIGNED},
    [ELEMENT_U64] = {"U64", 8, KIND_UNSIGNED},   [ELEMENT_U32] = {"U32", 4, KIND_UNSIGNED},
    [ELEMENT_U16] = {"U16", 2, KIND_UNSIGNED},   [ELEMENT_U8] = {"U8", 1, KIND_UNSIGNED},
    [ELEMENT_BOOL] = {"BOOL", 1, KIND_UNSIGNED},
};

const char *element_name(element_type type) {
    return types[type].name;
}

bool element_from_name(const char *name, element_type *type) {
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (strcmp(name, types[i].name) == 0) {
            *type = (element_type)i;
            return true;
        }
    }
    return false;
}

size_t element_size(element_type type) {
    return types[type].size;
}

bool element_is_float(element_type type) {
    return types[type].kind == KIND_FLOAT;
}

element_type element_of_dtype(yk_dtype type) {
    return type == YK_F16    ? ELEMENT_F16
           : type == YK_BF16 ? ELEMENT_BF16
           : type == YK_I32  ? ELEMENT_I32
                             : ELEMENT_F32;
}

yk_dtype element_float_dtype(element_type type) {
    return type == ELEMENT_F16 ? YK_F16 : type == ELEMENT_BF16 ? YK_BF16 : YK_F32;
}

static float from_f16(uint32_t bits) {
    int exponent = (int)(bits >> 10 & 31);
    float fraction = (float)(bits & 1023);
    float magnitude = 0;
    if (exponent == 31) {
        magnitude = fraction == 0 ? INFINITY : NAN;
    } else if (exponent == 0) {
        magnitude = fraction * 0x1p-24F;
    } else {
        magnitude = (1024 + fraction) * 0x1p-25F * (float)(1U << exponent);
    }
    return bits >> 15 ? -magnitude : magnitude;
}

typedef union element {
    uint64_t bits;
    int64_t integer;
    double f64;
    float f32;
} element;

/* Signed integers come back extended to 64 bits. */
static element element_at(element_type type, const void *raw, size_t index) {
    size_t size = types[type].size;
    const uint8_t *bytes = (const uint8_t *)raw + index * size;
    bool negative = types[type].kind == KIND_SIGNED && bytes[size - 1] >> 7;
    element value = {.bits = negative ? UINT64_MAX : 0};
    for (size_t i = size; i-- > 0;) {
        value.bits = value.bits << 8 | bytes[i];
    }
    return value;
}

static float to_f32(element_type type, element value) {
    switch (type) {
    case ELEMENT_F64:
        return (float)value.f64;
    case ELEMENT_F16:
        return from_f16((uint32_t)value.bits);
    case ELEMENT_BF16:
        return (element){.bits = value.bits << 16}.f32;
    default:
        return types[type].kind == KIND_SIGNED ? (float)value.integer : (float)value.bits;
    }
}

void elements_to_f32(element_type type, const void *raw, size_t count, float *values) {
    if (type == ELEMENT_F32) {
        memcpy(values, raw, count * sizeof *values);
    } else if (type == ELEMENT_BF16) {
        /* A language model has billions of these, and this loop vectorises. */
        for (size_t i = 0; i < count; i++) {
            uint16_t half;
            memcpy(&half, (const uint8_t *)raw + i * sizeof half, sizeof half);
            memcpy(&values[i], &(uint32_t){(uint32_t)half << 16}, sizeof *values);
        }
    } else if (type == ELEMENT_U8) {
        /* Pixels pass through here in every step, and this loop vectorises. */
        for (size_t i = 0; i < count; i++) {
            values[i] = ((const uint8_t *)raw)[i];
        }
    } else {
        for (size_t i = 0; i < count; i++) {
            values[i] = to_f32(type, element_at(type, raw, i));
        }
    }
}

size_t elements_to_i32(element_type type, const void *raw, size_t count, int32_t *values) {
    if (type == ELEMENT_U16) {
        /* Files of billions of tokens pass through here, and this loop vectorises. */
        const uint8_t *bytes = raw;
        for (size_t i = 0; i < count; i++) {
            values[i] = bytes[2 * i] | bytes[2 * i + 1] << 8;
        }
        return count;
    }
    int64_t lowest = types[type].kind == KIND_SIGNED ? INT32_MIN : 0;
    for (size_t i = 0; i < count; i++) {
        int64_t value = element_at(type, raw, i).integer;
        if (value < lowest || value > INT32_MAX) {
            return i;
        }
        values[i] = (int32_t)value;
    }
    return count;
}
