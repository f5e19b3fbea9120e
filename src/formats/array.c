#include "formats/array.h"

#include "base/numbers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static void reverse_each(uint8_t *data, size_t bytes, size_t size) {
    for (size_t start = 0; size > 1 && start < bytes; start += size) {
        for (size_t low = start, high = start + size - 1; low < high; low++, high--) {
            uint8_t kept = data[low];
            data[low] = data[high];
            data[high] = kept;
        }
    }
}

static yk_status read_raw(const file_array *array, uint64_t first, size_t count, void *raw,
                          yk_failure *failure) {
    size_t size = element_size(array->type);
    if (array->unpacked) {
        memcpy(raw, array->unpacked + first * size, count * size);
    } else {
        TRY(input_file_read(&array->input, array->offset + first * size, raw, count * size,
                            failure));
    }
    if (array->big_endian) {
        reverse_each(raw, count * size, size);
    }
    return YK_OK;
}

yk_status array_read(const file_array *array, uint64_t first, size_t count, yk_dtype type,
                     void *values, yk_failure *failure) {
    if (type == YK_U8 || array->type == (type == YK_F32 ? ELEMENT_F32 : ELEMENT_I32)) {
        return read_raw(array, first, count, values, failure);
    }
    uint8_t raw[16 * KIB];
    for (size_t done = 0; done < count;) {
        size_t piece = MIN(count - done, sizeof raw / element_size(array->type));
        TRY(read_raw(array, first + done, piece, raw, failure));
        size_t converted = piece;
        if (type == YK_F32) {
            elements_to_f32(array->type, raw, piece, (float *)values + done);
        } else {
            converted = elements_to_i32(array->type, raw, piece, (int32_t *)values + done);
        }
        done += converted;
        if (converted < piece) {
            return FAIL(failure, YK_ERROR_INPUT,
                        "%s: element %" PRIu64 " of \"%s\" is out of the range of 32-bit integers",
                        array->input.path, first + done, array->name);
        }
    }
    return YK_OK;
}

void array_close(file_array *array) {
    input_file_close(&array->input);
    free(array->unpacked);
    *array = (file_array){0};
}
