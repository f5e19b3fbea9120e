#include "support/scratch.h"

#include "support/testing.h"

#include "base/shape.h"

#include <dirent.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

int scratch_create(void **state) {
    const char *parent = getenv("TMPDIR");
    scratch_name pattern = scratch_file(parent ? parent : "/tmp", "yoke-test-XXXXXX");
    *state = mkdtemp(pattern.path) ? strdup(pattern.path) : NULL;
    return *state ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts;
    (void)kind;
    (void)place;
    return remove(path);
}

int scratch_remove(void **state) {
    int result = nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return result;
}

scratch_name scratch_file(const char *folder, const char *name) {
    scratch_name file;
    int length = snprintf(file.path, sizeof file.path, "%s/%s", folder, name);
    assert_in_range(length, 1, sizeof file.path - 1);
    return file;
}

size_t scratch_count(const char *folder) {
    DIR *entries = opendir(folder);
    size_t count = 0;
    assert_non_null(entries);
    while (entries && readdir(entries)) {
        count++;
    }
    if (entries) {
        closedir(entries);
    }
    return count - 2; /* "." and ".." */
}

static FILE *open_file(const char *path, const char *mode) {
    FILE *file = fopen(path, mode);
    if (!file) {
        fail_msg("cannot open %s", path);
        abort();
    }
    return file;
}

static void add_bytes(const char *path, const char *mode, const void *data, size_t bytes) {
    FILE *file = open_file(path, mode);
    assert_int_equal(fwrite(data, 1, bytes, file), bytes);
    assert_int_equal(fclose(file), 0);
}

void write_bytes(const char *path, const void *data, size_t bytes) {
    add_bytes(path, "wb", data, bytes);
}

char *read_bytes(const char *path, size_t *bytes) {
    FILE *file = open_file(path, "rb");
    fseek(file, 0, SEEK_END);
    size_t size = (size_t)ftell(file);
    rewind(file);
    char *data = calloc(size + 1, 1);
    assert_non_null(data);
    assert_int_equal(fread(data, 1, size, file), size);
    fclose(file);
    if (bytes) {
        *bytes = size;
    }
    return data;
}

bool same_bytes(const char *path, const char *other_path) {
    size_t sizes[2];
    char *one = read_bytes(path, &sizes[0]);
    char *other = read_bytes(other_path, &sizes[1]);
    bool same = sizes[0] == sizes[1] && memcmp(one, other, sizes[0]) == 0;
    free(one);
    free(other);
    return same;
}

void write_safetensors(const char *path, const char *header, const void *data, size_t bytes) {
    uint64_t length = strlen(header);
    write_bytes(path, &length, sizeof length);
    add_bytes(path, "ab", header, length);
    add_bytes(path, "ab", data, bytes);
}

void write_idx(const char *path, uint8_t type, yk_shape shape, const void *data, size_t bytes) {
    gzFile file = gzopen(path, strcmp(path + strlen(path) - 3, ".gz") == 0 ? "wb" : "wbT");
    assert_non_null(file);
    gzfwrite((uint8_t[]){0, 0, type, (uint8_t)shape.rank}, 1, 4, file);
    for (int axis = 0; axis < shape.rank; axis++) {
        for (int shift = 24; shift >= 0; shift -= 8) {
            gzputc(file, (int)(shape.dims[axis] >> shift & 255));
        }
    }
    assert_int_equal(gzfwrite(data, 1, bytes, file), bytes);
    assert_int_equal(gzclose(file), Z_OK);
}

void write_samples(const char *path, const float *inputs, yk_shape shape, const int32_t *labels,
                   size_t label_count) {
    size_t input_bytes = (size_t)shape_elements(shape) * sizeof *inputs;
    size_t label_bytes = label_count * sizeof *labels;
    text header = {0};
    text_add(&header,
             "{\"inputs\":{\"dtype\":\"F32\",\"shape\":%s,\"data_offsets\":[0,%zu]},"
             "\"labels\":{\"dtype\":\"I32\",\"shape\":[%zu],\"data_offsets\":[%zu,%zu]}}",
             shape_phrase(shape).text, input_bytes, label_count, input_bytes,
             input_bytes + label_bytes);
    write_safetensors(path, text_string(&header), inputs, input_bytes);
    add_bytes(path, "ab", labels, label_bytes);
    text_free(&header);
}
