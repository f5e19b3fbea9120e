/* This calls inflate itself, since zlib's releases differ in what gzread reports at a file's end.
 */
#include "formats/byte_stream.h"

#include "base/numbers.h"

enum { GZIP_ONLY = 16 + MAX_WBITS };

static yk_status starts_member(const input_file *input, uint64_t offset, bool *starts,
                               yk_failure *failure) {
    uint8_t magic[2] = {0};
    TRY(input_file_read(input, offset, magic, (size_t)MIN(sizeof magic, input->bytes - offset),
                        failure));
    *starts = magic[0] == 0x1F && magic[1] == 0x8B;
    return YK_OK;
}

yk_status byte_stream_open(const input_file *input, byte_stream *stream, yk_failure *failure) {
    *stream = (byte_stream){input};
    TRY(starts_member(input, 0, &stream->packed, failure));
    return stream->packed && inflateInit2(&stream->inflater, GZIP_ONLY) != Z_OK
               ? FAIL_HOST_MEMORY(failure)
               : YK_OK;
}

void byte_stream_close(byte_stream *stream) {
    inflateEnd(&stream->inflater);
}

static yk_status take(byte_stream *stream, void *data, size_t bytes, size_t *given,
                      yk_failure *failure) {
    *given = (size_t)MIN(bytes, stream->input->bytes - stream->offset);
    TRY(input_file_read(stream->input, stream->offset, data, *given, failure));
    stream->offset += *given;
    return YK_OK;
}

/* Another member may follow, as from bgzip. Other bytes are ignored, as gzip does. */
static yk_status end_member(byte_stream *stream, yk_failure *failure) {
    bool another = false;
    TRY(starts_member(stream->input, stream->offset - stream->inflater.avail_in, &another,
                      failure));
    stream->ended = !another;
    inflateReset(&stream->inflater);
    return YK_OK;
}

static yk_status inflate_some(byte_stream *stream, yk_failure *failure) {
    z_stream *inflater = &stream->inflater;
    if (inflater->avail_in == 0) {
        size_t taken = 0;
        TRY(take(stream, stream->buffer, sizeof stream->buffer, &taken, failure));
        inflater->next_in = stream->buffer;
        inflater->avail_in = (uInt)taken;
    }
    int result = inflate(inflater, Z_NO_FLUSH);
    if (result == Z_OK || result == Z_STREAM_END) {
        return result == Z_OK ? YK_OK : end_member(stream, failure);
    }
    return result == Z_MEM_ERROR
               ? FAIL_HOST_MEMORY(failure)
               : FAIL(failure, YK_ERROR_INPUT, "%s is %s; copy or download it again",
                      stream->input->path,
                      result == Z_BUF_ERROR ? "truncated"
                                            : "damaged: its gzip data or checksum is wrong");
}

yk_status byte_stream_read(byte_stream *stream, void *data, size_t bytes, size_t *given,
                           yk_failure *failure) {
    if (!stream->packed) {
        return take(stream, data, bytes, given, failure);
    }
    for (*given = 0; *given < bytes && !stream->ended;) {
        uInt room = (uInt)MIN(bytes - *given, GIB);
        stream->inflater.next_out = (uint8_t *)data + *given;
        stream->inflater.avail_out = room;
        TRY(inflate_some(stream, failure));
        *given += room - stream->inflater.avail_out;
    }
    return YK_OK;
}
