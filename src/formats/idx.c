#include "formats/idx.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "formats/byte_stream.h"
#include "os/input.h"

#include <stdlib.h>

/* Deflate expands no further, so a header that promises more is refused before any allocation. */
enum { MAX_DEFLATE_RATIO = 1032 };
#define MAX_UNPACKED_BYTES (4 * GIB)

static yk_status read_exactly(byte_stream *stream, void *data, size_t bytes, yk_failure *failure) {
    size_t given = 0;
    TRY(byte_stream_read(stream, data, bytes, &given, failure));
    return given < bytes ? FAIL(failure, YK_ERROR_INPUT,
                                "%s is truncated; copy or download it again", stream->input->path)
                         : YK_OK;
}

static bool type_from_code(uint8_t code, element_type *type) {
    static const struct {
        uint8_t code;
        element_type type;
    } codes[] = {{0x08, ELEMENT_U8},  {0x09, ELEMENT_I8},  {0x0B, ELEMENT_I16},
                 {0x0C, ELEMENT_I32}, {0x0D, ELEMENT_F32}, {0x0E, ELEMENT_F64}};
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        if (codes[i].code == code) {
            *type = codes[i].type;
            return true;
        }
    }
    return false;
}

static yk_status read_header(byte_stream *stream, file_array *array, yk_failure *failure) {
    uint8_t word[4];
    TRY(read_exactly(stream, word, sizeof word, failure));
    if (word[0] || word[1] || !type_from_code(word[2], &array->type) || word[3] < 1 ||
        word[3] > YK_MAX_RANK) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s is not an IDX file: it starts with the bytes %02x %02x %02x %02x",
                    stream->input->path, word[0], word[1], word[2], word[3]);
    }
    array->shape.rank = word[3];
    for (int axis = 0; axis < array->shape.rank; axis++) {
        TRY(read_exactly(stream, word, sizeof word, failure));
        array->shape.dims[axis] = (int64_t)word[0] << 24 | word[1] << 16 | word[2] << 8 | word[3];
    }
    if (!shape_valid(array->shape)) {
        return FAIL(failure, YK_ERROR_INPUT, "%s has the shape %s, which is empty or impossible",
                    stream->input->path, shape_phrase(array->shape).text);
    }
    return YK_OK;
}

static yk_status refuse_surplus(const file_array *array, yk_failure *failure) {
    return FAIL(failure, YK_ERROR_INPUT,
                "%s is damaged: it holds more than the shape %s in its header", array->input.path,
                shape_phrase(array->shape).text);
}

static yk_status unpack(byte_stream *stream, file_array *array, uint64_t bytes,
                        yk_failure *failure) {
    if (bytes > MAX_UNPACKED_BYTES) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s unpacks to %s, and the limit in memory is %s; gunzip it, and it will be "
                    "read from disk",
                    array->input.path, phrase_bytes(bytes).text,
                    phrase_bytes(MAX_UNPACKED_BYTES).text);
    }
    array->unpacked = malloc((size_t)bytes);
    if (!array->unpacked) {
        return FAIL(failure, YK_ERROR_MEMORY,
                    "the host lacks the %s of memory that %s needs; gunzip it",
                    phrase_bytes(bytes).text, array->input.path);
    }
    TRY(read_exactly(stream, array->unpacked, (size_t)bytes, failure));
    /* Reading past the last element verifies the checksum. */
    size_t surplus = 0;
    TRY(byte_stream_read(stream, &(uint8_t){0}, 1, &surplus, failure));
    return surplus ? refuse_surplus(array, failure) : YK_OK;
}

static yk_status read_array(byte_stream *stream, file_array *array, yk_failure *failure) {
    TRY(read_header(stream, array, failure));
    array->offset = 4 + 4 * (uint64_t)array->shape.rank;
    uint64_t bytes = (uint64_t)shape_elements(array->shape) * element_size(array->type);
    bool packed = stream->packed;
    if ((array->offset + bytes) / (packed ? MAX_DEFLATE_RATIO : 1) > array->input.bytes) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s is truncated: its %s cannot hold the shape %s in its header; copy or "
                    "download it again",
                    array->input.path, phrase_bytes(array->input.bytes).text,
                    shape_phrase(array->shape).text);
    }
    if (packed) {
        return unpack(stream, array, bytes, failure);
    }
    return array->offset + bytes < array->input.bytes ? refuse_surplus(array, failure) : YK_OK;
}

yk_status idx_open(const char *path, file_array *array, yk_failure *failure) {
    *array = (file_array){.name = "the array", .big_endian = true};
    TRY(input_file_open(path, &array->input, failure));
    byte_stream stream;
    yk_status status = byte_stream_open(&array->input, &stream, failure);
    if (status == YK_OK) {
        status = read_array(&stream, array, failure);
    }
    byte_stream_close(&stream);
    if (status != YK_OK) {
        array_close(array);
    }
    return status;
}
