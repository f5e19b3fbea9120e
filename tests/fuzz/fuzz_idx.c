/* An input is an IDX file. It is tried as it is, and with the length that its header asks for; and
 * both again gzipped, whole and damaged. */
#include "base/numbers.h"
#include "formats/idx.h"
#include "harness.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define MAX_REPAIRED_BYTES (20 * KIB) /* more than array_read converts at once */

typedef struct idx_header {
    yk_shape shape;
    const char *type;
    size_t bytes;
    double elements;
    double file_bytes; /* 0 if the header is wrong */
} idx_header;

static idx_header read_header(const uint8_t *data, size_t size) {
    static const struct {
        const char *name;
        int size;
    } types[256] = {[8] = {"U8", 1},   [9] = {"I8", 1},   [11] = {"I16", 2},
                    [12] = {"I32", 4}, [13] = {"F32", 4}, [14] = {"F64", 8}};
    if (size < 4 || data[0] || data[1] || !types[data[2]].name || data[3] < 1 ||
        data[3] > YK_MAX_RANK || size < 4 + 4 * (size_t)data[3]) {
        return (idx_header){0};
    }
    idx_header h = {{.rank = data[3]}, types[data[2]].name, 4 + 4 * (size_t)data[3], 1};
    for (size_t at = 4; at < h.bytes; at++) {
        h.shape.dims[at / 4 - 1] = 256 * h.shape.dims[at / 4 - 1] + data[at];
    }
    for (int axis = 0; axis < h.shape.rank; axis++) {
        h.elements *= (double)h.shape.dims[axis];
    }
    h.file_bytes = h.elements > 0 ? (double)h.bytes + h.elements * types[data[2]].size : 0;
    return h;
}

/* Gives whether the file opens. If it does, it has the contents `plain`, unless that is NULL. */
static bool opens(const uint8_t *file, size_t size, const uint8_t *plain, size_t plain_size) {
    phrase path = fuzz_write("array", file, size);
    file_array array;
    yk_failure failure;
    yk_status status = idx_open(path.text, &array, &failure);
    if (status != YK_OK) {
        require_refusal(status, &failure, YK_ERROR_INPUT, path.text);
        return false;
    }
    if (plain) {
        idx_header h = read_header(plain, plain_size);
        REQUIRE(h.type && h.file_bytes > 0 && h.file_bytes == (double)plain_size);
        REQUIRE(strcmp(element_name(array.type), h.type) == 0 && array.shape.rank == h.shape.rank);
        REQUIRE(memcmp(array.shape.dims, h.shape.dims, sizeof h.shape.dims) == 0);
        require_elements(&array, plain + h.bytes, (size_t)h.elements);
    }
    array_close(&array);
    return true;
}

/* Writes one member of a gzip file, and gives its length. */
static size_t pack(const uint8_t *data, size_t size, uint8_t *packed, size_t room) {
    enum { GZIP_WITH_A_SMALL_WINDOW = 16 + 9 };
    z_stream stream = {.next_in = (uint8_t *)data, .avail_in = (uInt)size};
    stream.next_out = packed;
    stream.avail_out = (uInt)room;
    REQUIRE(deflateInit2(&stream, 1, Z_DEFLATED, GZIP_WITH_A_SMALL_WINDOW, 1, 0) == Z_OK);
    REQUIRE(deflate(&stream, Z_FINISH) == Z_STREAM_END && deflateEnd(&stream) == Z_OK);
    return stream.total_out;
}

static void try_plain_and_packed(const uint8_t *data, size_t size) {
    bool valid = size > 0 && read_header(data, size).file_bytes == (double)size;
    REQUIRE(opens(data, size, data, size) == valid);

    /* Half the files have two members, as from bgzip. */
    size_t chance = crc32(0, data, (uInt)size);
    size_t first = chance % 2 ? size : chance / 2 % (size + 1);
    size_t room = 2 * size + 128;
    uint8_t *packed = malloc(room);
    REQUIRE(packed);
    size_t length = pack(data, first, packed, room);
    length += first < size ? pack(data + first, size - first, packed + length, room - length) : 0;
    REQUIRE(opens(packed, length, data, size) == valid);

    if (valid) {
        REQUIRE(!opens(packed, chance / 2 % length, data, size));
        /* Some bits, such as the date's, mean nothing. */
        packed[chance / 16 % length] ^= (uint8_t)(1U << chance / 2 % 8);
        opens(packed, length, data, size);
    }
    free(packed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int descriptor = fuzz_next_descriptor();
    if (size >= 2 && memcmp(data, "\x1F\x8B", 2) == 0) {
        opens(data, size, NULL, 0);
    } else {
        try_plain_and_packed(data, size);
    }
    double wanted = read_header(data, size).file_bytes;
    if (wanted > 0 && wanted != (double)size && wanted <= MAX_REPAIRED_BYTES) {
        uint8_t *repaired = fuzz_copy(data, size, (size_t)wanted);
        try_plain_and_packed(repaired, (size_t)wanted);
        free(repaired);
    }
    REQUIRE(fuzz_next_descriptor() == descriptor);
    return 0;
}
