/* JPEG and PNG files, told apart by their content. */
#ifndef YOKE_FORMATS_PICTURE_H
#define YOKE_FORMATS_PICTURE_H

#include "base/failure.h"

#include <stddef.h>

#define PICTURE_MAX_PIXELS (INT64_C(1) << 27)
#define PICTURE_MAX_SIDE 65500 /* libjpeg's own */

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

/* Both fail with YK_ERROR_INPUT, name the file, and then leave no pixels. */

/* Gives the size without pixels. It reads little of a whole file, yet refuses a truncated one. */
yk_status picture_measure(const char *path, picture *measured, yk_failure *failure);

/* Gives the colours that Pillow's convert("RGB") does, but the high bytes of 16-bit grey. */
yk_status picture_read(const char *path, picture *decoded, yk_failure *failure);

#endif
