#include "formats/picture_decoder.h"

#include "base/numbers.h"
#include "base/text.h"

#include <stdlib.h>
#include <tiffio.h>

/* What libtiff's fourth byte of a pixel is. */
typedef enum fourth_byte {
    FOURTH_UNUSED,
    FOURTH_PREMULTIPLIED_ALPHA,
    FOURTH_BLACK_INK
} fourth_byte;

/* Keeps the first error, which the later ones follow from. */
__attribute__((format(printf, 4, 0))) static int
on_error(TIFF *tiff, void *user, const char *module, const char *format, va_list arguments) {
    (void)tiff;
    (void)module;
    phrase *error = user;
    if (error && !*error->text) {
        vsnprintf(error->text, sizeof error->text, format, arguments);
    }
    return 1;
}

static uint16_t short_field(TIFF *tiff, uint32_t tag) {
    uint16_t value = 0;
    TIFFGetFieldDefaulted(tiff, tag, &value);
    return value;
}

static yk_status check_strips(TIFF *tiff, const decoding *work) {
    bool tiled = TIFFIsTiled(tiff);
    if ((tiled ? TIFFTileSize64(tiff) : TIFFStripSize64(tiff)) > PICTURE_MAX_BUFFER_BYTES) {
        return decoding_refuse(work, "a strip or tile of it is larger than the limit of 1 GiB");
    }
    uint32_t count = tiled ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
    for (uint32_t i = 0; i < count; i++) {
        uint64_t offset = TIFFGetStrileOffset(tiff, i);
        if (offset > work->input->bytes ||
            TIFFGetStrileByteCount(tiff, i) > work->input->bytes - offset) {
            return decoding_refuse(work, "it is truncated");
        }
    }
    return YK_OK;
}

/* Inks are read as if they were RGBA, since libtiff would round their conversion down. */
static fourth_byte choose_fourth_byte(TIFF *tiff) {
    uint16_t extras = 0;
    const uint16_t *kinds = NULL;
    TIFFGetFieldDefaulted(tiff, TIFFTAG_EXTRASAMPLES, &extras, &kinds);
    if (short_field(tiff, TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_SEPARATED && extras == 0 &&
        short_field(tiff, TIFFTAG_SAMPLESPERPIXEL) == 4) {
        TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_RGB);
        return FOURTH_BLACK_INK;
    }
    return extras > 0 && kinds[0] == EXTRASAMPLE_ASSOCALPHA ? FOURTH_PREMULTIPLIED_ALPHA
                                                            : FOURTH_UNUSED;
}

/* libtiff would multiply colours by their alpha, round 16 bits, and mirror the picture. */
static void keep_stored_values(TIFFRGBAImage *image) {
    for (size_t i = 0; i <= UINT16_MAX; i++) {
        if (image->UaToAa) {
            image->UaToAa[i] = (uint8_t)i; /* indexed by alpha and colour */
        }
        if (image->Bitdepth16To8) {
            image->Bitdepth16To8[i] = (uint8_t)(i >> 8);
        }
    }
    image->req_orientation = image->orientation;
}

static uint8_t to_colour(uint32_t value, uint32_t fourth, fourth_byte meaning) {
    switch (meaning) {
    case FOURTH_BLACK_INK:
        return (uint8_t)(((255 - value) * (255 - fourth) + 127) / 255);
    case FOURTH_PREMULTIPLIED_ALPHA:
        return (uint8_t)(fourth ? MIN(value * 255 / fourth, 255) : 0);
    default:
        return (uint8_t)value;
    }
}

static yk_status read_pixels(TIFFRGBAImage *image, fourth_byte meaning, const decoding *work,
                             const phrase *error) {
    size_t count = (size_t)work->height * work->width;
    uint32_t *packed = calloc(count, sizeof *packed);
    if (!packed) {
        return FAIL_HOST_MEMORY(work->failure);
    }
    keep_stored_values(image);
    bool read = TIFFRGBAImageGet(image, packed, work->width, work->height);
    for (size_t i = 0; read && i < count; i++) {
        for (size_t channel = 0; channel < 3; channel++) {
            work->pixels[3 * i + channel] =
                to_colour(packed[i] >> 8 * channel & 255, packed[i] >> 24, meaning);
        }
    }
    free(packed);
    return read ? YK_OK : decoding_refuse(work, *error->text ? error->text : "it is damaged");
}

static yk_status read_first_page(TIFF *tiff, decoding *work, phrase *error) {
    uint32_t height = 0;
    uint32_t width = 0;
    TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &height);
    TIFFGetField(tiff, TIFFTAG_IMAGEWIDTH, &width);
    TRY(decoding_take_size(work, height, width));
    TRY(check_strips(tiff, work));
    uint16_t bits = short_field(tiff, TIFFTAG_BITSPERSAMPLE);
    if (bits > 16 || (bits > 8 && short_field(tiff, TIFFTAG_SAMPLEFORMAT) != SAMPLEFORMAT_UINT)) {
        return decoding_refuse_kind(work, "a TIFF file of floats, or of signed or 32-bit integers, "
                                          "which have no set range");
    }
    fourth_byte meaning = choose_fourth_byte(tiff);
    TIFFRGBAImage image;
    char reason[1024] = ""; /* libtiff's size */
    if (!TIFFRGBAImageOK(tiff, reason) || !TIFFRGBAImageBegin(&image, tiff, 1, reason)) {
        return decoding_refuse_kind(
            work, phrase_format("a kind of TIFF that libtiff refuses (%.100s)", reason).text);
    }
    work->orientation = image.orientation <= 8 ? image.orientation : 0;
    *error = (phrase){""};
    yk_status status = work->header_only ? YK_OK : read_pixels(&image, meaning, work, error);
    TIFFRGBAImageEnd(&image);
    return status;
}

yk_status decode_tiff(decoding *work) {
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    if (!options) {
        return FAIL_HOST_MEMORY(work->failure);
    }
    phrase error = {""};
    TIFFOpenOptionsSetErrorHandlerExtR(options, on_error, &error);
    TIFFOpenOptionsSetWarningHandlerExtR(options, on_error, NULL);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options, PICTURE_MAX_BUFFER_BYTES);
    TIFF *tiff = TIFFOpenExt(work->path, "r", options);
    TIFFOpenOptionsFree(options);
    if (!tiff) {
        return decoding_refuse(
            work, phrase_format("it is truncated or damaged (%.120s)", error.text).text);
    }
    yk_status status = read_first_page(tiff, work, &error);
    TIFFClose(tiff);
    return status;
}
