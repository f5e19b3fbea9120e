/* The types of the numbers in files, and their conversion to the types of tensors. */
#ifndef YOKE_FORMATS_ELEMENTS_H
#define YOKE_FORMATS_ELEMENTS_H

#include <yoke/types.h>

typedef enum element_type {
    ELEMENT_F64,
    ELEMENT_F32,
    ELEMENT_F16,
    ELEMENT_BF16,
    ELEMENT_I64,
    ELEMENT_I32,
    ELEMENT_I16,
    ELEMENT_I8,
    ELEMENT_U64,
    ELEMENT_U32,
    ELEMENT_U16,
    ELEMENT_U8,
    ELEMENT_BOOL,
} element_type;

/* The names are those of safetensors, such as "BF16". */
const char *element_name(element_type type);
bool element_from_name(const char *name, element_type *type);

size_t element_size(element_type type);
bool element_is_float(element_type type);

/* For YK_F32, YK_I32 and the two 16-bit types. */
element_type element_of_dtype(yk_dtype type);

/* YK_F16 or YK_BF16 for those two types, and YK_F32 for any other. */
yk_dtype element_float_dtype(element_type type);

/* Below, `raw` is little-endian and needs no alignment. */

/* For any type; rounds to nearest. */
void elements_to_f32(element_type type, const void *raw, size_t count, float *values);

/* For integer types. Stops at the first value that does not fit, and returns how many did. */
size_t elements_to_i32(element_type type, const void *raw, size_t count, int32_t *values);

#endif
