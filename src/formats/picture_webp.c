#include "formats/picture_decoder.h"

#include <stdlib.h>
#include <string.h>
#include <webp/decode.h>
#include <webp/demux.h>

static void find_exif(decoding *work, const WebPDemuxer *chunks) {
    WebPChunkIterator exif;
    if (WebPDemuxGetChunk(chunks, "EXIF", 1, &exif)) {
        /* Some programs keep the mark that EXIF data has in a JPEG file. */
        size_t mark = exif.chunk.size > 6 && memcmp(exif.chunk.bytes, "Exif\0", 6) == 0 ? 6 : 0;
        decoding_take_exif(work, exif.chunk.bytes + mark, exif.chunk.size - mark);
        WebPDemuxReleaseChunkIterator(&exif);
    }
}

static yk_status read_header(decoding *work, const WebPData *content) {
    WebPDemuxState state = WEBP_DEMUX_PARSE_ERROR;
    WebPDemuxer *chunks = WebPDemuxPartial(content, &state);
    yk_status status = YK_OK;
    if (chunks && state == WEBP_DEMUX_DONE) {
        find_exif(work, chunks);
        status = decoding_take_size(work, WebPDemuxGetI(chunks, WEBP_FF_CANVAS_HEIGHT),
                                    WebPDemuxGetI(chunks, WEBP_FF_CANVAS_WIDTH));
    } else {
        status = decoding_refuse(work, "its WebP chunks are damaged");
    }
    WebPDemuxDelete(chunks);
    return status;
}

/* The decoder of animations also reads still pictures, as their only frame. */
static yk_status read_first_frame(const decoding *work, const WebPData *content) {
    WebPAnimDecoder *decoder = WebPAnimDecoderNew(content, NULL);
    uint8_t *rgba = NULL;
    bool decoded = decoder && WebPAnimDecoderGetNext(decoder, &rgba, &(int){0});
    for (size_t i = 0; decoded && i < (size_t)work->height * work->width; i++) {
        memcpy(work->pixels + 3 * i, rgba + 4 * i, 3);
    }
    WebPAnimDecoderDelete(decoder);
    return decoded ? YK_OK : decoding_refuse(work, "its WebP pixels are damaged");
}

static yk_status read_content(decoding *work, uint8_t *bytes, size_t size) {
    TRY(input_file_read(work->input, 0, bytes, size, work->failure));
    const WebPData content = {bytes, size};
    TRY(read_header(work, &content));
    return work->header_only ? YK_OK : read_first_frame(work, &content);
}

yk_status decode_webp(decoding *work) {
    uint32_t riff[2]; /* the mark, and the number of bytes after these two */
    TRY(input_file_read(work->input, 0, riff, sizeof riff, work->failure));
    uint64_t size = sizeof riff + (uint64_t)riff[1];
    if (size > work->input->bytes) {
        return decoding_refuse(work, "it is truncated");
    }
    if (size > PICTURE_MAX_BUFFER_BYTES) {
        return decoding_refuse(work, "it is larger than the limit of 1 GiB for a WebP file");
    }
    uint8_t *bytes = malloc((size_t)size);
    yk_status status =
        bytes ? read_content(work, bytes, (size_t)size) : FAIL_HOST_MEMORY(work->failure);
    free(bytes);
    return status;
}
