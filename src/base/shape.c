#include "base/shape.h"

#include "base/numbers.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

bool shape_valid(yk_shape shape) {
    if (shape.rank < 0 || shape.rank > YK_MAX_RANK) {
        return false;
    }
    int64_t room = SHAPE_MAX_ELEMENTS;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[axis] < 1 || shape.dims[axis] > room) {
            return false;
        }
        room /= shape.dims[axis];
    }
    return true;
}

bool shape_equal(yk_shape a, yk_shape b) {
    bool equal = a.rank == b.rank;
    for (int axis = 0; equal && axis < a.rank; axis++) {
        equal = a.dims[axis] == b.dims[axis];
    }
    return equal;
}

int64_t shape_span(yk_shape shape, int first, int end) {
    int64_t product = 1;
    for (int axis = first; axis < end; axis++) {
        product *= shape.dims[axis];
    }
    return product;
}

int64_t shape_elements(yk_shape shape) {
    return shape_span(shape, 0, shape.rank);
}

yk_shape shape_last(yk_shape shape, int count) {
    yk_shape last = {count};
    for (int axis = 0; axis < count; axis++) {
        last.dims[axis] = shape.dims[shape.rank - count + axis];
    }
    return last;
}

yk_shape shape_with_rank(yk_shape shape, int rank) {
    yk_shape padded = {rank};
    for (int axis = 0; axis < rank; axis++) {
        int from = axis + shape.rank - rank;
        padded.dims[axis] = from < 0 ? 1 : shape.dims[from];
    }
    return padded;
}

phrase shape_phrase(yk_shape shape) {
    phrase dims = {""};
    for (int axis = 0; axis < shape.rank && axis < YK_MAX_RANK; axis++) {
        dims = phrase_format("%s%s%" PRId64, dims.text, axis ? ", " : "", shape.dims[axis]);
    }
    return phrase_format("[%s]", dims.text);
}

bool dtype_valid(yk_dtype type) {
    return type == YK_F32 || type == YK_I32 || dtype_is_half(type);
}

bool dtype_becomes_i32(yk_dtype type) {
    return type == YK_I64 || type == YK_BOOL;
}

phrase dtype_fault(yk_dtype type) {
    if (dtype_becomes_i32(type)) {
        return phrase_format("only yk_input, yk_input_rows and yk_constant take %s",
                             dtype_name(type));
    }
    return type == YK_U8 ? phrase_format("only yk_input and yk_input_rows take u8")
                         : phrase_format("%d is not an element type", (int)type);
}

bool dtype_is_half(yk_dtype type) {
    return type == YK_BF16 || type == YK_F16;
}

size_t dtype_size(yk_dtype type) {
    return type == YK_U8 || type == YK_BOOL ? 1 : type == YK_I64 ? 8 : dtype_is_half(type) ? 2 : 4;
}

uint64_t dtype_bytes(yk_dtype type, uint64_t elements) {
    return type == DTYPE_NF4 ? DIVIDE_UP(elements, NF4_BLOCK) * NF4_BLOCK_BYTES
                             : elements * dtype_size(type);
}

const char *dtype_name(yk_dtype type) {
    static const char *const names[] = {
        [YK_F32] = "f32", [YK_I32] = "i32", [YK_BF16] = "bf16", [YK_F16] = "f16",
        [YK_U8] = "u8",   [YK_I64] = "i64", [YK_BOOL] = "bool"};
    return type == DTYPE_NF4 ? "nf4" : names[type];
}

uint32_t dtype_bits(float value, yk_dtype type) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    if (type != YK_F16) {
        return type == YK_BF16 ? bits >> 16 : bits;
    }
    uint32_t sign = bits >> 16 & 0x8000;
    if (isinf(value)) {
        return sign | 0x7C00;
    }
    return fabsf(value) < 0x1p-14F ? sign : sign | ((bits & 0x7FFFFFFF) - 0x38000000) >> 13;
}
