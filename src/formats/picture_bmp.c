#include "formats/picture_decoder.h"

#include "base/numbers.h"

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

enum { FILE_HEADER_BYTES = 14, OS2_BYTES = 12, INFO_BYTES = 40, V4_BYTES = 108, COLOURS = 256 };

/* All that precedes the pixels, with the header of version 4. */
typedef struct __attribute__((packed)) bmp_front {
    uint8_t mark_and_size[10];
    uint32_t pixels_offset;
    uint32_t header_bytes;
    int32_t width;
    int32_t height; /* negative if the rows run from the top */
    uint16_t planes;
    uint16_t bits;
    uint32_t compression;
    uint8_t unused[20];
    uint32_t masks[3];
    uint8_t colour_space[56];
    uint8_t palette[COLOURS][4];
} bmp_front;

/* stb_image misreads several of the format's headers, short palettes and gaps before the pixels.
 * So it is given a front of one form, and then the file's pixels. */
typedef struct bmp_reader {
    bmp_front front;
    size_t front_bytes;
    size_t front_given;
    FILE *stream;
} bmp_reader;

static int read_bytes(void *user, char *bytes, int room) {
    bmp_reader *reader = user;
    size_t count = MIN((size_t)room, reader->front_bytes - reader->front_given);
    memcpy(bytes, (const char *)&reader->front + reader->front_given, count);
    reader->front_given += count;
    count += fread(bytes + count, 1, (size_t)room - count, reader->stream);
    return (int)count;
}

/* It skips only the padding of rows. */
static void skip_bytes(void *user, int count) {
    fseek(((bmp_reader *)user)->stream, count, SEEK_CUR);
}

static int is_at_end(void *user) {
    return feof(((bmp_reader *)user)->stream);
}

static yk_status read_header(decoding *work, bmp_front *front) {
    size_t bytes = (size_t)MIN(offsetof(bmp_front, colour_space), work->input->bytes);
    TRY(input_file_read(work->input, 0, front, bytes, work->failure));
    if (bytes < FILE_HEADER_BYTES + OS2_BYTES || front->pixels_offset >= work->input->bytes) {
        return decoding_refuse(work, "it is truncated");
    }
    if ((front->header_bytes != OS2_BYTES && front->header_bytes < INFO_BYTES) ||
        front->pixels_offset < (uint64_t)FILE_HEADER_BYTES + front->header_bytes) {
        return decoding_refuse(work, "its BMP header is damaged");
    }
    if (front->header_bytes == OS2_BYTES) {
        uint16_t fields[4];
        memcpy(fields, (const char *)front + offsetof(bmp_front, width), sizeof fields);
        *front = (bmp_front){
            "BM", front->pixels_offset, OS2_BYTES, fields[0], fields[1], fields[2], fields[3]};
    }
    if (front->bits == 0 || (front->bits > 8 && front->bits % 8 != 0)) {
        return decoding_refuse(work, "its BMP header is damaged");
    }
    enum { RLE8 = 1, RLE4 = 2 };
    if (front->compression == RLE8 || front->compression == RLE4) {
        return decoding_refuse_kind(work, "a BMP file with run-length coding");
    }
    TRY(decoding_check_size(work, (uint32_t)llabs(front->height), (uint32_t)front->width));
    /* stb_image would take zeros for the bytes that a file lacks. */
    uint64_t row = DIVIDE_UP((uint64_t)work->width * front->bits, 8);
    uint64_t end = front->pixels_offset + ROUND_UP(row, 4) * (work->height - 1) + row;
    return end <= work->input->bytes ? YK_OK : decoding_refuse(work, "it is truncated");
}

/* Colours that the file lacks stay black. */
static yk_status read_palette(const decoding *work, bmp_front *front) {
    uint8_t stored[sizeof front->palette];
    size_t stride = front->header_bytes == OS2_BYTES ? 3 : 4;
    size_t start = (size_t)FILE_HEADER_BYTES + front->header_bytes;
    size_t count = MIN((front->pixels_offset - start) / stride, COLOURS);
    TRY(input_file_read(work->input, start, stored, count * stride, work->failure));
    for (size_t i = 0; i < count; i++) {
        memcpy(front->palette[i], stored + i * stride, 3);
    }
    return YK_OK;
}

/* Measuring decodes too, which costs little more than reading. */
yk_status decode_bmp(decoding *work) {
    static const stbi_io_callbacks callbacks = {read_bytes, skip_bytes, is_at_end};
    bmp_reader reader = {.stream = work->stream};
    bmp_front *front = &reader.front;
    TRY(read_header(work, front));
    bool has_palette = front->bits <= 8;
    TRY(has_palette ? read_palette(work, front) : YK_OK);
    fseeko(work->stream, front->pixels_offset, SEEK_SET);
    reader.front_bytes = has_palette ? sizeof *front : offsetof(bmp_front, palette);
    front->pixels_offset = (uint32_t)reader.front_bytes;
    front->header_bytes = V4_BYTES;
    work->pixels = stbi_load_from_callbacks(&callbacks, &reader, &(int){0}, &(int){0}, NULL, 3);
    if (work->pixels) {
        return YK_OK;
    }
    const char *reason = stbi_failure_reason();
    return decoding_refuse(work, reason ? reason : "it is damaged");
}
