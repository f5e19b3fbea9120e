#include "formats/picture_decoder.h"

#include <png.h>

static void on_error(png_structp png, png_const_charp message) {
    const decoding *work = png_get_error_ptr(png);
    decoding_refuse(work, feof(work->stream) ? "it is truncated" : message);
    png_longjmp(png, 1);
}

/* libpng's own handler would print. */
static void on_warning(png_structp png, png_const_charp message) {
    (void)png;
    (void)message;
}

static void read_rows(png_structp png, png_infop info, const decoding *work) {
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_strip_alpha(png);
    png_set_gray_to_rgb(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    for (int pass = 0; pass < passes; pass++) {
        for (size_t y = 0; y < work->height; y++) {
            png_read_row(png, work->pixels + y * work->width * 3, NULL);
        }
    }
}

static yk_status read_guarded(png_structp png, png_infop info, decoding *work) {
    if (setjmp(png_jmpbuf(png))) {
        return YK_ERROR_INPUT;
    }
    png_init_io(png, work->stream);
    /* The limits are checked below, with a better message. */
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    /* As in Pillow, the checksum within the compressed pixels is enough. */
    png_set_crc_action(png, PNG_CRC_WARN_USE, PNG_CRC_DEFAULT);
    /* Texts and profiles go unused, and could unpack to any size. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, (png_const_bytep) "eXIf", 1);
    png_read_info(png, info);
    png_uint_32 exif_bytes = 0;
    png_bytep exif = NULL;
    if (png_get_eXIf_1(png, info, &exif_bytes, &exif)) {
        decoding_take_exif(work, exif, exif_bytes);
    }
    TRY(decoding_take_size(work, png_get_image_height(png, info), png_get_image_width(png, info)));
    if (!work->header_only) {
        read_rows(png, info, work);
    }
    return YK_OK;
}

yk_status decode_png(decoding *work) {
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, work, on_error, on_warning);
    png_infop info = png_create_info_struct(png);
    yk_status status = info ? read_guarded(png, info, work) : FAIL_HOST_MEMORY(work->failure);
    png_destroy_read_struct(&png, &info, NULL);
    return status;
}
