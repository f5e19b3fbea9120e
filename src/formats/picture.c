#include "formats/picture_decoder.h"

#include "base/names.h"
#include "base/numbers.h"
#include "formats/foreign.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

bool picture_has_ending(const char *path) {
    static const char *const endings[] = {".jpg",  ".jpeg", ".jpe", ".jfif", ".png",
                                          ".webp", ".gif",  ".tif", ".tiff", ".bmp",
                                          ".ppm",  ".pgm",  ".pbm", ".pnm"};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        found = found || name_has_ending(path, endings[i]);
    }
    return found;
}

yk_status decoding_refuse(const decoding *work, const char *cause) {
    return FAIL(work->failure, YK_ERROR_INPUT,
                "cannot read the picture %s: %s; replace or remove it", work->path, cause);
}

yk_status decoding_refuse_kind(const decoding *work, const char *kind) {
    return FAIL(work->failure, YK_ERROR_INPUT,
                "cannot read the picture %s: it is %s; convert it to PNG, or remove it", work->path,
                kind);
}

yk_status decoding_check_size(decoding *work, uint32_t height, uint32_t width) {
    if (height == 0 || width == 0) {
        return decoding_refuse(work, "it has no pixels");
    }
    if (height > PICTURE_MAX_SIDE || width > PICTURE_MAX_SIDE ||
        (int64_t)height * width > PICTURE_MAX_PIXELS) {
        return FAIL(work->failure, YK_ERROR_INPUT,
                    "the picture %s has %" PRIu32 " x %" PRIu32 " pixels, and the limit is %" PRId64
                    " in all and %d a side; scale it down or remove it",
                    work->path, width, height, PICTURE_MAX_PIXELS, PICTURE_MAX_SIDE);
    }
    work->height = height;
    work->width = width;
    return YK_OK;
}

yk_status decoding_take_size(decoding *work, uint32_t height, uint32_t width) {
    TRY(decoding_check_size(work, height, width));
    if (work->header_only) {
        return YK_OK;
    }
    work->pixels = malloc((size_t)height * width * 3);
    return work->pixels ? YK_OK : FAIL_HOST_MEMORY(work->failure);
}

typedef struct tiff {
    const uint8_t *data;
    size_t bytes;
} tiff;

/* 0 outside the data. */
static uint32_t tiff_number(tiff t, uint64_t offset, unsigned size) {
    uint32_t number = 0;
    for (unsigned i = 0; i < size && offset + size <= t.bytes; i++) {
        number = number << 8 | t.data[offset + (t.data[0] == 'M' ? i : size - 1 - i)];
    }
    return number;
}

void decoding_take_exif(decoding *work, const uint8_t *exif, size_t bytes) {
    enum { TIFF_MAGIC = 42, ENTRY_BYTES = 12, ORIENTATION_TAG = 0x0112, LONG_TYPE = 4 };
    tiff t = {exif, bytes};
    uint64_t directory = tiff_number(t, 4, 4);
    uint64_t entries = tiff_number(t, 2, 2) == TIFF_MAGIC ? tiff_number(t, directory, 2) : 0;
    for (uint64_t i = 0; i < entries; i++) {
        uint64_t entry = directory + 2 + i * ENTRY_BYTES;
        if (tiff_number(t, entry, 2) == ORIENTATION_TAG) {
            uint32_t value =
                tiff_number(t, entry + 8, tiff_number(t, entry + 2, 2) == LONG_TYPE ? 4 : 2);
            work->orientation = value <= 8 ? value : 0;
        }
    }
}

static picture upright(const decoding *work) {
    /* The axes are swapped first; the mirrors are of the result. */
    static const struct {
        bool swapped, mirrored, upside_down;
    } turns[9] = {[2] = {false, true, false}, [3] = {false, true, true}, [4] = {false, false, true},
                  [5] = {true, false, false}, [6] = {true, true, false}, [7] = {true, true, true},
                  [8] = {true, false, true}};
    int32_t height = (int32_t)work->height;
    int32_t width = (int32_t)work->width;
    ptrdiff_t row = (ptrdiff_t)width * 3;
    picture result = turns[work->orientation].swapped
                         ? (picture){width, height, work->pixels, 0, 3, row}
                         : (picture){height, width, work->pixels, 0, row, 3};
    if (turns[work->orientation].mirrored) {
        result.origin += (result.width - 1) * result.column_step;
        result.column_step = -result.column_step;
    }
    if (turns[work->orientation].upside_down) {
        result.origin += (result.height - 1) * result.row_step;
        result.row_step = -result.row_step;
    }
    return result;
}

typedef struct picture_format {
    const char *start; /* "?" stands for any byte, and "0" for a zero */
    yk_status (*decode)(decoding *work);
    /* Without its end mark a file is cut short, or has a trailer, and only decoding tells which.
     * The decoders of formats that have none compare the header with the file's size. */
    const char *end;
} picture_format;

static const picture_format formats[] = {
    {"\xFF\xD8", decode_jpeg, "\xFF\xD9"},
    {"\x89PNG", decode_png, "IEND????"},
    {"GIF8", decode_gif, "0;"},
    {"RIFF????WEBP", decode_webp, ""},
    {"II*0", decode_tiff, ""},
    {"MM0*", decode_tiff, ""},
    {"II+0", decode_tiff, ""},
    {"MM0+", decode_tiff, ""},
    {"BM", decode_bmp, ""},
    {"P1", decode_netpbm, ""},
    {"P2", decode_netpbm, ""},
    {"P3", decode_netpbm, ""},
    {"P4", decode_netpbm, ""},
    {"P5", decode_netpbm, ""},
    {"P6", decode_netpbm, ""},
};

static bool has_mark(const uint8_t *bytes, const char *mark) {
    bool found = true;
    for (size_t i = 0; found && mark[i]; i++) {
        found = mark[i] == '?' || bytes[i] == (mark[i] == '0' ? 0 : (uint8_t)mark[i]);
    }
    return found;
}

static yk_status decode_by_content(decoding *work) {
    const input_file *input = work->input;
    uint8_t start[12] = {0};
    uint8_t end[8];
    if (input->bytes < sizeof end) {
        return decoding_refuse(work, input->bytes ? "it is truncated" : "it is empty");
    }
    TRY(input_file_read(input, 0, start, (size_t)MIN(sizeof start, input->bytes), work->failure));
    TRY(input_file_read(input, input->bytes - sizeof end, end, sizeof end, work->failure));
    for (const picture_format *format = formats; format < formats + COUNT_OF(formats); format++) {
        if (has_mark(start, format->start)) {
            work->header_only =
                work->header_only && has_mark(end + sizeof end - strlen(format->end), format->end);
            return format->decode(work);
        }
    }
    if (has_mark(start, "????ftyp")) {
        return decoding_refuse_kind(work, "an AVIF or HEIC picture, or a film");
    }
    TRY(foreign_check(input, work->failure));
    return decoding_refuse(work, "its content is not " PICTURE_FORMATS);
}

static yk_status decode(const char *path, bool header_only, picture *result, yk_failure *failure) {
    *result = (picture){0};
    input_file input;
    TRY(input_file_open(path, &input, failure));
    decoding work = {path, &input, fopen(path, "rbe"), header_only, failure};
    yk_status status = work.stream ? decode_by_content(&work)
                                   : FAIL(failure, YK_ERROR_INPUT, "cannot open %s", path);
    if (work.stream) {
        fclose(work.stream);
    }
    input_file_close(&input);
    if (status == YK_OK) {
        *result = upright(&work);
    } else {
        free(work.pixels);
    }
    return status;
}

yk_status picture_measure(const char *path, picture *measured, yk_failure *failure) {
    yk_status status = decode(path, true, measured, failure);
    free(measured->pixels);
    measured->pixels = NULL;
    return status;
}

yk_status picture_read(const char *path, picture *decoded, yk_failure *failure) {
    return decode(path, false, decoded, failure);
}
