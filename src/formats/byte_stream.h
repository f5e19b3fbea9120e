/* Reading a file from its start to its end, and unpacking it on the way if it is gzipped. */
#ifndef YOKE_FORMATS_BYTE_STREAM_H
#define YOKE_FORMATS_BYTE_STREAM_H

#include "os/input.h"

#include <zlib.h>

/* It must not move while it is open. */
typedef struct byte_stream {
    const input_file *input;
    uint64_t offset; /* of the first byte that has not been taken from the file */
    bool packed;
    bool ended; /* the last gzip member is over, and its checksum was right */
    z_stream inflater;
    uint8_t buffer[16384];
} byte_stream;

/* Close the stream after a failure too. */
yk_status byte_stream_open(const input_file *input, byte_stream *stream, yk_failure *failure);
void byte_stream_close(byte_stream *stream);

/* Gives fewer than `bytes` only at the file's proper end. Gzip data that is damaged, or that stops
 * before its checksum, fails with YK_ERROR_INPUT. */
yk_status byte_stream_read(byte_stream *stream, void *data, size_t bytes, size_t *given,
                           yk_failure *failure);

#endif
