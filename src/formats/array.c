#include "formats/array.h"

#include "base/numbers.h"
#include "base/shape.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static void reverse_each(uint8_t *data, size_t bytes, size_t size) {
    for (size_t start = 0; size > 1 && start < bytes; start += size) {
        for (size_t low = start, high = start + size - 1; low < high; low++, high--) {
            uint8_t swapped = data[low];
            data[low] = data[high];
            data[high] = swapped;
        }
    }
}

static yk_status read_shard(const array_shard *shard, uint64_t skipped, void *raw, size_t bytes,
                            yk_failure *failure) {
    input_file file;
    TRY(input_file_open(shard->path, &file, failure));
    yk_status status = input_file_read(&file, shard->offset + skipped, raw, bytes, failure);
    input_file_close(&file);
    return status;
}

/* Goes backwards, so that each shard takes the end of what is left. */
static yk_status read_files(const file_array *array, uint64_t first, size_t count, uint8_t *raw,
                            yk_failure *failure) {
    size_t size = element_size(array->type);
    for (int i = array->shards.count - 1; i >= 0 && count > 0; i--) {
        const array_shard *shard = &array->shards.items[i];
        uint64_t start = MAX(first, shard->first);
        if (start < first + count) {
            size_t before = (size_t)(start - first);
            TRY(read_shard(shard, (start - shard->first) * size, raw + before * size,
                           (count - before) * size, failure));
            count = before;
        }
    }
    return input_file_read(&array->input, array->offset + first * size, raw, count * size, failure);
}

static yk_status read_raw(const file_array *array, uint64_t first, size_t count, void *raw,
                          yk_failure *failure) {
    size_t size = element_size(array->type);
    if (array->unpacked) {
        memcpy(raw, array->unpacked + first * size, count * size);
    } else {
        TRY(read_files(array, first, count, raw, failure));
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

static bool can_follow(const file_array *array, const file_array *next) {
    int rank = array->shape.rank;
    return array->type == next->type && array->big_endian == next->big_endian && rank > 0 &&
           rank == next->shape.rank &&
           shape_equal(shape_last(array->shape, rank - 1), shape_last(next->shape, rank - 1));
}

yk_status array_append(file_array *array, const file_array *next, yk_failure *failure) {
    if (!can_follow(array, next) || !shape_valid(array->shape) || !shape_valid(next->shape)) {
        return FAIL(
            failure, YK_ERROR_INPUT,
            "%s has %s %s, which cannot be joined to the %s %s of the shards from %s on; "
            "give all shards one type, byte order and shape of a sample, and leave none empty",
            next->input.path, element_name(next->type), shape_phrase(next->shape).text,
            element_name(array->type), shape_phrase(array->shape).text, array->input.path);
    }
    array_shard shard = {strdup(next->input.path), next->offset,
                         (uint64_t)shape_elements(array->shape)};
    if (!shard.path || !LIST_TRY_ADD(array->shards, shard)) {
        free(shard.path);
        return FAIL_HOST_MEMORY(failure);
    }
    array->shape.dims[0] += next->shape.dims[0];
    return YK_OK;
}

void array_drop_first(file_array *array) {
    array->offset += element_size(array->type);
    array->shape.dims[0]--;
    for (int i = 0; i < array->shards.count; i++) {
        array->shards.items[i].first--;
    }
}

void array_close(file_array *array) {
    for (int i = 0; i < array->shards.count; i++) {
        free(array->shards.items[i].path);
    }
    free(array->shards.items);
    input_file_close(&array->input);
    free(array->unpacked);
    *array = (file_array){0};
}
