#include "formats/picture_decoder.h"

#include <stdlib.h>
#include <string.h>

/* The header declares functions that this choice of its parts leaves undefined. */
#pragma GCC diagnostic ignored "-Wunused-function"
#define STB_IMAGE_STATIC
#define STBI_ONLY_BMP
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_FAILURE_USERMSG
#ifndef __clang_analyzer__ /* which would report on the library's own code */
#define STB_IMAGE_IMPLEMENTATION
#endif
#include <stb_image.h>

/* stb_image takes zeros for the bytes that a file lacks, so the reader notes that it ran out. */
typedef struct bmp_reader {
    FILE *stream;
    bool ran_out;
} bmp_reader;

static int read_bytes(void *user, char *bytes, int count) {
    bmp_reader *reader = user;
    size_t read = fread(bytes, 1, (size_t)count, reader->stream);
    reader->ran_out = reader->ran_out || read == 0;
    return (int)read;
}

static void skip_bytes(void *user, int count) {
    fseek(((bmp_reader *)user)->stream, count, SEEK_CUR);
}

static int is_at_end(void *user) {
    return feof(((bmp_reader *)user)->stream);
}

typedef struct __attribute__((packed)) bmp_start {
    uint8_t mark_and_size[10];
    uint32_t pixels_offset;
    uint32_t header_bytes;
} bmp_start;

/* stb_image drops the last four colours of the palette that follows the 12-byte header of OS/2. */
static yk_status check_header(const decoding *work) {
    enum { OS2_HEADER_BYTES = 12, OS2_PALETTE_OFFSET = 26 };
    bmp_start start;
    if (work->input->bytes < sizeof start) {
        return decoding_refuse(work, "it is truncated");
    }
    TRY(input_file_read(work->input, 0, &start, sizeof start, work->failure));
    if (start.pixels_offset >= work->input->bytes) {
        return decoding_refuse(work, "it is truncated");
    }
    return start.header_bytes == OS2_HEADER_BYTES && start.pixels_offset > OS2_PALETTE_OFFSET
               ? decoding_refuse_kind(work, "a BMP file of OS/2 with a palette")
               : YK_OK;
}

static yk_status refuse(const decoding *work, const bmp_reader *reader) {
    const char *reason = reader->ran_out ? "it is truncated" : stbi_failure_reason();
    return decoding_refuse(work, reason ? reason : "it is damaged");
}

static bool is_run_length_coded(const decoding *work) {
    enum { COMPRESSION_OFFSET = 30, RLE8 = 1, RLE4 = 2 };
    uint32_t compression = 0;
    input_file_read(work->input, COMPRESSION_OFFSET, &compression, sizeof compression, NULL);
    return compression == RLE8 || compression == RLE4;
}

/* Measuring decodes too. That costs little more than reading, and shows any fault at once. */
yk_status decode_bmp(decoding *work) {
    static const stbi_io_callbacks callbacks = {read_bytes, skip_bytes, is_at_end};
    TRY(check_header(work));
    bmp_reader reader = {work->stream};
    int width = 0;
    int height = 0;
    if (!stbi_info_from_callbacks(&callbacks, &reader, &width, &height, NULL) || reader.ran_out) {
        return is_run_length_coded(work)
                   ? decoding_refuse_kind(work, "a BMP file with run-length coding")
                   : refuse(work, &reader);
    }
    /* A negative height says that the rows run from the top. */
    TRY(decoding_check_size(work, (uint32_t)llabs(height), (uint32_t)width));
    rewind(work->stream);
    work->pixels = stbi_load_from_callbacks(&callbacks, &reader, &width, &height, NULL, 3);
    return work->pixels && !reader.ran_out ? YK_OK : refuse(work, &reader);
}
