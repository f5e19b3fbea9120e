/* What the decoders of the picture formats share. */
#ifndef YOKE_FORMATS_PICTURE_DECODER_H
#define YOKE_FORMATS_PICTURE_DECODER_H

#include "formats/picture.h"

#include <stdio.h>

typedef struct decoding {
    const char *path;
    FILE *stream;
    bool header_only;
    yk_failure *failure;

    /* As stored: rows of RGB bytes from the top. */
    uint32_t height;
    uint32_t width;
    uint8_t *pixels;
    unsigned orientation; /* EXIF's, from 1 to 8, or 0 */
} decoding;

yk_status decode_jpeg(decoding *work);
yk_status decode_png(decoding *work);

/* Checks the size against the limits, and then makes room for the pixels if they are wanted. */
yk_status decoding_take_size(decoding *work, uint32_t height, uint32_t width);

/* Takes the orientation from EXIF data, which has the layout of TIFF. Damage there is harmless. */
void decoding_take_exif(decoding *work, const uint8_t *exif, size_t bytes);

yk_status decoding_refuse(const decoding *work, const char *cause);

#endif
