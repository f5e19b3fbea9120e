#include "formats/picture_decoder.h"

#include "base/numbers.h"

#include <gif_lib.h>
#include <stdlib.h>
#include <string.h>

/* Pillow does without the empty block after the last pixel, so the file's end stands for one.
 * giflib refuses such a block anywhere among the pixels. */
static int read_bytes(GifFileType *gif, GifByteType *bytes, int count) {
    int read = (int)fread(bytes, 1, (size_t)count, gif->UserData);
    if (read == 0 && count == 1) {
        bytes[read++] = 0;
    }
    return read;
}

static yk_status refuse(const decoding *work, int error) {
    const char *words = GifErrorString(error);
    return decoding_refuse(work, feof(work->stream) ? "it is truncated"
                                 : words            ? words
                                                    : "it has no frame");
}

static bool read_extension(GifFileType *gif, GraphicsControlBlock *control) {
    int code = 0;
    GifByteType *block = NULL;
    bool read = DGifGetExtension(gif, &code, &block);
    if (read && block && code == GRAPHICS_EXT_FUNC_CODE) {
        DGifExtensionToGCB(block[0], block + 1, control);
    }
    while (read && block) {
        read = DGifGetExtensionNext(gif, &block);
    }
    return read;
}

static bool find_first_frame(GifFileType *gif, GraphicsControlBlock *control) {
    GifRecordType record = UNDEFINED_RECORD_TYPE;
    while (DGifGetRecordType(gif, &record)) {
        if (record != EXTENSION_RECORD_TYPE) {
            return record == IMAGE_DESC_RECORD_TYPE && DGifGetImageDesc(gif);
        }
        if (!read_extension(gif, control)) {
            break;
        }
    }
    return false;
}

/* Without a palette the indices are greys, and those past its end are black. */
static void paint(const GifFileType *gif, GifPixelType index, uint8_t *pixel) {
    const ColorMapObject *palette = gif->Image.ColorMap ? gif->Image.ColorMap : gif->SColorMap;
    GifColorType colour = !palette                      ? (GifColorType){index, index, index}
                          : index < palette->ColorCount ? palette->Colors[index]
                                                        : (GifColorType){0};
    memcpy(pixel, (uint8_t[]){colour.Red, colour.Green, colour.Blue}, 3);
}

static bool read_rows(GifFileType *gif, const decoding *work, int first, int step,
                      GifPixelType *indices) {
    const GifImageDesc *frame = &gif->Image;
    for (int y = first; y < frame->Height; y += step) {
        if (!DGifGetLine(gif, indices, frame->Width)) {
            return false;
        }
        size_t start = (size_t)(frame->Top + y) * work->width + (size_t)frame->Left;
        for (size_t x = 0; x < (size_t)frame->Width; x++) {
            paint(gif, indices[x], work->pixels + 3 * (start + x));
        }
    }
    return true;
}

static yk_status read_frame(GifFileType *gif, const decoding *work) {
    static const int interlaced[][2] = {{0, 8}, {4, 8}, {2, 4}, {1, 2}}; /* first row, and step */
    GifPixelType *indices = calloc((size_t)gif->Image.Width, 1);
    if (!indices) {
        return FAIL_HOST_MEMORY(work->failure);
    }
    bool read = gif->Image.Interlace || read_rows(gif, work, 0, 1, indices);
    for (size_t pass = 0; gif->Image.Interlace && read && pass < COUNT_OF(interlaced); pass++) {
        read = read_rows(gif, work, interlaced[pass][0], interlaced[pass][1], indices);
    }
    free(indices);
    return read ? YK_OK : refuse(work, gif->Error);
}

static yk_status read_open(GifFileType *gif, decoding *work) {
    GraphicsControlBlock control = {.TransparentColor = NO_TRANSPARENT_COLOR};
    const GifImageDesc *frame = &gif->Image;
    if (!find_first_frame(gif, &control) || frame->Width < 1 || frame->Height < 1) {
        return refuse(work, gif->Error);
    }
    TRY(decoding_take_size(work, (uint32_t)MAX(gif->SHeight, frame->Top + frame->Height),
                           (uint32_t)MAX(gif->SWidth, frame->Left + frame->Width)));
    if (work->header_only) {
        return YK_OK;
    }
    /* Around a small frame Pillow has the transparent colour, or else the palette's first. */
    for (size_t i = 0; i < (size_t)work->height * work->width; i++) {
        paint(gif, (GifPixelType)MAX(control.TransparentColor, 0), work->pixels + 3 * i);
    }
    return read_frame(gif, work);
}

yk_status decode_gif(decoding *work) {
    int error = 0;
    GifFileType *gif = DGifOpen(work->stream, read_bytes, &error);
    if (!gif) {
        return refuse(work, error);
    }
    yk_status status = read_open(gif, work);
    DGifCloseFile(gif, &error);
    return status;
}
