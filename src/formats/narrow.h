/* Floats in fewer than 32 bits: YK_F16, YK_BF16 and DTYPE_NF4. The calls also take YK_F32.
 *
 * NF4 is the 4-bit NormalFloat of QLoRA (Dettmers and others, 2023). A block of 64 consecutive
 * elements has 36 bytes: its largest magnitude as an f32, and then four bits for each element, the
 * low half of a byte first. Those bits number the nearest of 16 levels from -1 to 1, and the
 * element is that level times the magnitude. The last block is padded with zeros. */
#ifndef YOKE_FORMATS_NARROW_H
#define YOKE_FORMATS_NARROW_H

#include "base/text.h"

#include <yoke/types.h>

/* Rounds to nearest, and writes dtype_bytes(type, count) bytes. Returns the index of the first
 * value that the type cannot hold, or `count`. Those are the finite values that would become
 * infinite, and for NF4 the values that are not finite. */
size_t narrow_encode(yk_dtype type, const float *values, size_t count, void *bytes);

void narrow_decode(yk_dtype type, const void *bytes, size_t count, float *values);

/* Says why the type cannot hold a value, as the end of a sentence that starts with its tensor. */
phrase narrow_fault(yk_dtype type, float value, int64_t position);

#endif
