#include "support/token_files.h"

#include "support/scratch.h"
#include "support/testing.h"

#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void write_tokens(const char *path, token_format format, const int32_t *ids, size_t count) {
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    if (format.dictionary) {
        assert_int_equal(fwrite("\x93NUMPY\1\0\x76\0", 1, 10, file), 10);
        assert_int_equal(fprintf(file, "%-117s\n", format.dictionary), 0x76);
    }
    if (format.magic) {
        const uint32_t header[256] = {format.magic, format.bytes == 2 ? 1 : 7, (uint32_t)count};
        assert_int_equal(fwrite(header, sizeof header, 1, file), 1);
    }
    for (size_t i = 0; i < count * format.bytes; i++) {
        size_t place = format.big_endian ? format.bytes - 1 - i % format.bytes : i % format.bytes;
        uint64_t id = (uint64_t)(int64_t)ids[i / format.bytes];
        assert_int_not_equal(fputc((uint8_t)(id >> 8 * place), file), EOF);
    }
    assert_int_equal(fclose(file), 0);
}

void write_sequences(const char *path, const int32_t *ids, const int32_t *labels, size_t count,
                     const int32_t *lengths, size_t samples) {
    const struct {
        const char *name;
        const int32_t *values;
        size_t count;
    } tensors[] = {
        {"input_ids", ids, count}, {"labels", labels, count}, {"lengths", lengths, samples}};
    int32_t *data = calloc(2 * count + samples, sizeof *data);
    assert_non_null(data);
    text header = {0};
    size_t used = 0;
    for (size_t i = 0; i < sizeof tensors / sizeof *tensors; i++) {
        if (tensors[i].values) {
            size_t end = used + tensors[i].count;
            text_add(&header,
                     "%s\"%s\":{\"dtype\":\"I32\",\"shape\":[%zu],\"data_offsets\":[%zu,%zu]}",
                     i ? "," : "{", tensors[i].name, tensors[i].count, used * sizeof *data,
                     end * sizeof *data);
            memcpy(data + used, tensors[i].values, tensors[i].count * sizeof *data);
            used = end;
        }
    }
    text_add(&header, "}");
    write_safetensors(path, text_string(&header), data, used * sizeof *data);
    text_free(&header);
    free(data);
}
