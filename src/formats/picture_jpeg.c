#include "formats/picture_decoder.h"

#include "base/text.h"

#include <jpeglib.h>
#include <setjmp.h>
#include <string.h>

#include <jerror.h> /* needs jpeglib.h first */

/* Encoders write about ten. Each costs a pass over the picture, however few bytes it has. */
enum { MAX_SCANS = 100 };

typedef struct jpeg_reader {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    decoding *work;
} jpeg_reader;

static _Noreturn void give_up(jpeg_reader *reader, const char *cause) {
    decoding_refuse(reader->work, cause);
    longjmp(reader->escape, 1);
}

static void on_error(j_common_ptr jpeg) {
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    give_up(jpeg->client_data, jpeg->err->msg_code == JWRN_JPEG_EOF ? "it is truncated" : message);
}

/* As in Pillow, a file that ends early is refused, and libjpeg reads on past other damage. */
static void on_message(j_common_ptr jpeg, int level) {
    if (level < 0 && jpeg->err->msg_code == JWRN_JPEG_EOF) {
        on_error(jpeg);
    }
}

static void on_progress(j_common_ptr jpeg) {
    jpeg_reader *reader = jpeg->client_data;
    if (reader->jpeg.input_scan_number > MAX_SCANS) {
        give_up(reader, phrase_format("it has more than the limit of %d scans", MAX_SCANS).text);
    }
}

static void find_exif(const jpeg_reader *reader) {
    static const char mark[6] = "Exif\0";
    for (jpeg_saved_marker_ptr marker = reader->jpeg.marker_list; marker; marker = marker->next) {
        if (marker->data_length > sizeof mark && memcmp(marker->data, mark, sizeof mark) == 0) {
            decoding_take_exif(reader->work, marker->data + sizeof mark,
                               marker->data_length - sizeof mark);
            return;
        }
    }
}

/* The inks are stored inverted, as Adobe's programs began to do. */
static void cmyk_to_rgb(const uint8_t *inks, size_t width, uint8_t *colours) {
    for (size_t x = 0; x < width; x++) {
        for (size_t channel = 0; channel < 3; channel++) {
            colours[3 * x + channel] =
                (uint8_t)((inks[4 * x + channel] * inks[4 * x + 3] + 127) / 255);
        }
    }
}

static void read_rows(struct jpeg_decompress_struct *jpeg, uint8_t *pixels) {
    bool inks = jpeg->jpeg_color_space == JCS_CMYK || jpeg->jpeg_color_space == JCS_YCCK;
    jpeg->out_color_space = inks ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(jpeg);
    JSAMPARRAY ink_row =
        jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, 4 * jpeg->output_width, 1);
    while (jpeg->output_scanline < jpeg->output_height) {
        JSAMPROW row = pixels + (size_t)jpeg->output_scanline * jpeg->output_width * 3;
        jpeg_read_scanlines(jpeg, inks ? ink_row : &row, 1);
        if (inks) {
            cmyk_to_rgb(ink_row[0], jpeg->output_width, row);
        }
    }
}

static yk_status read_guarded(jpeg_reader *reader) {
    if (setjmp(reader->escape)) {
        return YK_ERROR_INPUT;
    }
    struct jpeg_decompress_struct *jpeg = &reader->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &reader->progress;
    jpeg_stdio_src(jpeg, reader->work->stream);
    jpeg_save_markers(jpeg, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(jpeg, TRUE);
    find_exif(reader);
    TRY(decoding_take_size(reader->work, jpeg->image_height, jpeg->image_width));
    if (!reader->work->header_only) {
        read_rows(jpeg, reader->work->pixels);
    }
    return YK_OK;
}

yk_status decode_jpeg(decoding *work) {
    jpeg_reader reader = {.progress = {.progress_monitor = on_progress}, .work = work};
    reader.jpeg.err = jpeg_std_error(&reader.errors);
    reader.jpeg.client_data = &reader;
    reader.errors.error_exit = on_error;
    reader.errors.emit_message = on_message;
    yk_status status = read_guarded(&reader);
    jpeg_destroy_decompress(&reader.jpeg);
    return status;
}
