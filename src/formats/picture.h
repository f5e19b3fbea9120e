/* JPEG, PNG, WebP, GIF, TIFF, BMP and Netpbm files, told apart by their content. */
#ifndef YOKE_FORMATS_PICTURE_H
#define YOKE_FORMATS_PICTURE_H

#include "base/failure.h"

#include <stddef.h>

#define PICTURE_MAX_PIXELS (INT64_C(1) << 27)
#define PICTURE_MAX_SIDE 65500             /* libjpeg's own */
#define PICTURE_MAX_BUFFER_BYTES (1 << 30) /* of a WebP file, or a TIFF file's strip or tile */

/* For messages. */
#define PICTURE_FORMATS "JPEG, PNG, WebP, GIF, TIFF, BMP, PPM, PGM or PBM"

/* As a viewer shows it: turned and mirrored as its EXIF orientation says. The red byte of a pixel,
 * which green and blue follow, is pixels[origin + y * row_step + x * column_step]. */
typedef struct picture {
    int32_t height;
    int32_t width;
    uint8_t *pixels; /* the caller frees them */
    ptrdiff_t origin;
    ptrdiff_t row_step;
    ptrdiff_t column_step;
} picture;

/* Whether a name ends as those of pictures do, in any case. */
bool picture_has_ending(const char *path);

/* Both fail with YK_ERROR_INPUT, name the file, and then leave no pixels. */

/* Gives the size without pixels. It decodes as little as it can, yet refuses a truncated file. */
yk_status picture_measure(const char *path, picture *measured, yk_failure *failure);

/* Gives the colours that Pillow's convert("RGB") does, but the high bytes of 16-bit grey. Of an
 * animation, or of several pages, it gives the first. */
yk_status picture_read(const char *path, picture *decoded, yk_failure *failure);

#endif
