/* Facts about shapes and element types. */
#ifndef YOKE_BASE_SHAPE_H
#define YOKE_BASE_SHAPE_H

#include "base/text.h"

/* Keeps every count of bytes far inside 64 bits. */
#define SHAPE_MAX_ELEMENTS (INT64_C(1) << 48)

/* Whether the rank is in range, each extent is positive, and the elements are within the limit. */
bool shape_valid(yk_shape shape);
bool shape_equal(yk_shape a, yk_shape b);
int64_t shape_elements(yk_shape shape);

/* The product of the extents from axis `first` up to, and without, `end`. */
int64_t shape_span(yk_shape shape, int first, int end);

/* The last `count` axes, which must exist. */
yk_shape shape_last(yk_shape shape, int count);

/* Adds leading axes of extent 1, or drops leading axes. */
yk_shape shape_with_rank(yk_shape shape, int rank);

/* "[64, 10]" */
phrase shape_phrase(yk_shape shape);

/* Whether a caller's tensor may have the type, and if not, why. Only input nodes are u8. */
bool dtype_valid(yk_dtype type);
phrase dtype_fault(yk_dtype type);

/* The type of a stored value in blocks of 4 bits; see formats/narrow.h. Kernels can load it, but
 * not store it. A copy of it is f32, so that is also the size which dtype_size gives. */
#define DTYPE_NF4 ((yk_dtype)8)
#define NF4_BLOCK 64
#define NF4_BLOCK_BYTES 36

/* Of so many consecutive elements. For DTYPE_NF4 they start a block. */
uint64_t dtype_bytes(yk_dtype type, uint64_t elements);

bool dtype_becomes_i32(yk_dtype type); /* i64 or bool, which the host converts */
bool dtype_is_half(yk_dtype type);     /* f16 or bf16 */
size_t dtype_size(yk_dtype type);
const char *dtype_name(yk_dtype type);

/* The bits of a value cut down to f32, bf16 or f16. For f16 it must be within range or infinite,
 * and what is below the least normal number becomes zero. */
uint32_t dtype_bits(float value, yk_dtype type);

#endif
