/* PBM, PGM and PPM files, raw and plain. */
#include "formats/picture_decoder.h"

#include <math.h>
#include <netpbm/pam.h>
#include <pthread.h>
#include <setjmp.h>

/* libnetpbm reports errors through globals, so one thread uses it at a time. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const decoding *current;

typedef struct netpbm_reader {
    struct pam header;
    tuple *row;
    FILE *lined; /* a plain file's rest, and a line's end after it */
    bool ran_out;
    jmp_buf escape;
} netpbm_reader;

static void on_error(const char *message) {
    decoding_refuse(current, feof(current->stream) ? "it is truncated" : message);
}

/* Pillow widens deep grey to 16 bits, of which the high byte counts here as in other formats. */
static uint8_t to_byte(const struct pam *header, sample value) {
    if (header->maxval == UINT8_MAX) {
        return (uint8_t)value;
    }
    double share = (double)value / (double)header->maxval;
    return (uint8_t)(header->depth == 1 && header->maxval > UINT8_MAX
                         ? lrint(share * UINT16_MAX) >> 8
                         : lrint(share * UINT8_MAX));
}

/* libnetpbm needs a space after the last number of a plain file, and Pillow does not. */
static ssize_t read_lined(void *user, char *bytes, size_t room) {
    netpbm_reader *reader = user;
    size_t count = fread(bytes, 1, room, current->stream);
    if (count == 0 && !reader->ran_out) {
        reader->ran_out = true;
        bytes[count++] = '\n';
    }
    return (ssize_t)count;
}

static void read_rows(netpbm_reader *reader, const decoding *work) {
    const struct pam *header = &reader->header;
    reader->row = pnm_allocpamrow(header);
    uint8_t *next = work->pixels;
    for (size_t y = 0; y < work->height; y++) {
        pnm_readpamrow(header, reader->row);
        for (size_t x = 0; x < work->width; x++) {
            for (size_t channel = 0; channel < 3; channel++) {
                *next++ = to_byte(header, reader->row[x][header->depth == 3 ? channel : 0]);
            }
        }
    }
}

/* The bytes of the pixels, or 0 in a plain file, whose numbers have any length. */
static uint64_t raster_bytes(const struct pam *header) {
    uint64_t width = (uint64_t)header->width;
    uint64_t row = header->format == RPBM_FORMAT ? (width + 7) / 8
                                                 : width * header->depth * header->bytes_per_sample;
    return header->plainformat ? 0 : row * (uint64_t)header->height;
}

static yk_status read_guarded(netpbm_reader *reader, decoding *work) {
    if (setjmp(reader->escape)) {
        return YK_ERROR_INPUT;
    }
    struct pam *header = &reader->header;
    pnm_readpaminit(work->stream, header,
                    offsetof(struct pam, tuple_type) + sizeof header->tuple_type);
    header->plainformat = header->format == PBM_FORMAT || header->format == PGM_FORMAT ||
                          header->format == PPM_FORMAT;
    work->header_only = work->header_only && !header->plainformat;
    TRY(decoding_take_size(work, (uint32_t)header->height, (uint32_t)header->width));
    if ((uint64_t)ftello(work->stream) + raster_bytes(header) > work->input->bytes) {
        return decoding_refuse(work, "it is truncated");
    }
    if (header->plainformat) {
        header->file = reader->lined =
            fopencookie(reader, "r", (cookie_io_functions_t){read_lined});
        TRY(reader->lined ? YK_OK : FAIL_HOST_MEMORY(work->failure));
    }
    if (!work->header_only) {
        read_rows(reader, work);
    }
    return YK_OK;
}

yk_status decode_netpbm(decoding *work) {
    netpbm_reader reader = {0};
    jmp_buf *earlier = NULL;
    pthread_mutex_lock(&lock);
    current = work;
    pm_setusererrormsgfn(on_error);
    pm_setjmpbufsave(&reader.escape, &earlier);
    yk_status status = read_guarded(&reader, work);
    pm_setjmpbuf(earlier);
    pm_setusererrormsgfn(NULL);
    current = NULL;
    pthread_mutex_unlock(&lock);
    if (reader.lined) {
        fclose(reader.lined);
    }
    pnm_freepamrow(reader.row);
    return status;
}
