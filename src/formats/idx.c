#include "formats/idx.h"

#include "base/input.h"
#include "base/numbers.h"
#include "base/shape.h"

#include <stdlib.h>
#include <zlib.h>

/* Deflate expands no further, so a header that promises more is refused before any allocation. */
enum { MAX_DEFLATE_RATIO = 1032 };

typedef struct idx_stream {
    const input_file *input;
    gzFile bytes; /* zlib passes a file that is not gzipped through */
} idx_stream;

static yk_status check_stream(const idx_stream *stream, bool ended_early, yk_failure *failure) {
    int error = Z_OK;
    gzerror(stream->bytes, &error);
    const char *path = stream->input->path;
    if (error == Z_MEM_ERROR) {
        return FAIL_HOST_MEMORY(failure);
    }
    if (error == Z_ERRNO) {
        return FAIL(failure, YK_ERROR_INPUT, "cannot read %s: input error", path);
    }
    if (error != Z_OK || ended_early) {
        return FAIL(failure, YK_ERROR_INPUT, "%s is %s; copy or download it again", path,
                    error == Z_DATA_ERROR ? "damaged: its gzip data or checksum is wrong"
                                          : "truncated");
    }
    return YK_OK;
}

static yk_status read_exactly(const idx_stream *stream, void *data, size_t bytes,
                              yk_failure *failure) {
    return check_stream(stream, gzfread(data, 1, bytes, stream->bytes) < bytes, failure);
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

static yk_status read_header(const idx_stream *stream, idx_array *array, yk_failure *failure) {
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

/* Reading past the last element makes zlib verify the checksum. Once it has seen the end of the
 * file it would not look for a missing one, unless it is told to forget that. */
static yk_status check_end(const idx_stream *stream, yk_shape shape, yk_failure *failure) {
    gzclearerr(stream->bytes);
    if (gzgetc(stream->bytes) >= 0) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s is damaged: it holds more than the shape %s in its header",
                    stream->input->path, shape_phrase(shape).text);
    }
    return check_stream(stream, false, failure);
}

static void reverse_each(uint8_t *data, size_t bytes, size_t size) {
    for (size_t start = 0; size > 1 && start < bytes; start += size) {
        for (size_t low = start, high = start + size - 1; low < high; low++, high--) {
            uint8_t kept = data[low];
            data[low] = data[high];
            data[high] = kept;
        }
    }
}

static yk_status read_array(const idx_stream *stream, idx_array *array, yk_failure *failure) {
    TRY(read_header(stream, array, failure));
    size_t bytes = (size_t)shape_elements(array->shape) * element_size(array->type);
    if (bytes / (gzdirect(stream->bytes) ? 1 : MAX_DEFLATE_RATIO) > stream->input->bytes) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s is truncated: its %s cannot hold the shape %s in its header; copy or "
                    "download it again",
                    stream->input->path, phrase_bytes(stream->input->bytes).text,
                    shape_phrase(array->shape).text);
    }
    array->data = malloc(bytes);
    if (!array->data) {
        return FAIL(failure, YK_ERROR_MEMORY, "the host lacks the %s of memory that %s needs",
                    phrase_bytes(bytes).text, stream->input->path);
    }
    TRY(read_exactly(stream, array->data, bytes, failure));
    reverse_each(array->data, bytes, element_size(array->type));
    return check_end(stream, array->shape, failure);
}

yk_status idx_read(const char *path, idx_array *array, yk_failure *failure) {
    *array = (idx_array){0};
    input_file input;
    TRY(input_file_open(path, &input, failure));
    idx_stream stream = {&input, gzopen(path, "rbe")};
    yk_status status = stream.bytes ? read_array(&stream, array, failure)
                                    : FAIL(failure, YK_ERROR_INPUT, "cannot open %s", path);
    gzclose(stream.bytes);
    input_file_close(&input);
    if (status != YK_OK) {
        free(array->data);
        array->data = NULL;
    }
    return status;
}
