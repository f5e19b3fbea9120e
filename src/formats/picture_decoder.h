/* What the decoders of the picture formats share. */
#ifndef YOKE_FORMATS_PICTURE_DECODER_H
#define YOKE_FORMATS_PICTURE_DECODER_H

#include "formats/picture.h"
#include "os/input.h"

#include <stdio.h>

typedef struct decoding {
    const char *path;
    const input_file *input;
    FILE *stream; /* the same file */
    bool header_only;
    yk_failure *failure;

    /* As stored: rows of RGB bytes from the top. */
    uint32_t height;
    uint32_t width;
    uint8_t *pixels;
    unsigned orientation; /* EXIF's, from 1 to 8, or 0 */
} decoding;

yk_status decode_bmp(decoding *work);
yk_status decode_gif(decoding *work);
yk_status decode_jpeg(decoding *work);
yk_status decode_netpbm(decoding *work);
yk_status decode_png(decoding *work);
yk_status decode_tiff(decoding *work);
yk_status decode_webp(decoding *work);

/* Checks the size against the limits, and keeps it. */
yk_status decoding_check_size(decoding *work, uint32_t height, uint32_t width);

/* Does the same, and then makes room for the pixels if they are wanted. */
yk_status decoding_take_size(decoding *work, uint32_t height, uint32_t width);

/* Takes the orientation from EXIF data, which has the layout of TIFF. Damage there is harmless. */
void decoding_take_exif(decoding *work, const uint8_t *exif, size_t bytes);

/* The first is for a damaged file, and the second for a sound one of a kind that is not read. */
yk_status decoding_refuse(const decoding *work, const char *cause);
yk_status decoding_refuse_kind(const decoding *work, const char *kind);

#endif
