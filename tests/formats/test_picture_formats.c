/* WebP, GIF, TIFF, BMP, Netpbm and damaged JPEG files against Pillow's readings, which
 * tests/reference/make_picture_formats.py packed. */
#include "support/references.h"
#include "support/scratch.h"
#include "support/testing.h"

#include "base/numbers.h"
#include "base/text.h"
#include "formats/picture.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The caller frees the bytes. */
static uint8_t *read_packed(const char *kind, const char *name, yk_shape *shape) {
    safetensors_file file;
    reference_open("picture_formats", &file);
    const safetensors_entry *entry =
        safetensors_find(&file, phrase_format("%s/%s", kind, name).text);
    assert_non_null(entry);
    uint8_t *bytes = malloc(entry->bytes);
    assert_int_equal(input_file_read(&file.input, entry->offset, bytes, entry->bytes, NULL), YK_OK);
    *shape = entry->shape;
    safetensors_close(&file);
    return bytes;
}

/* Gives the file's length. */
static int64_t unpack(const char *name, const char *path) {
    yk_shape shape;
    uint8_t *bytes = read_packed("file", name, &shape);
    write_bytes(path, bytes, (size_t)shape.dims[0]);
    free(bytes);
    return shape.dims[0];
}

static void assert_pillows_pixels(const char *name, const picture *p) {
    yk_shape shape;
    uint8_t *expected = read_packed("pixels", name, &shape);
    assert_int_equal(p->height, shape.dims[0]);
    assert_int_equal(p->width, shape.dims[1]);
    for (int64_t i = 0; i < shape.dims[0] * shape.dims[1]; i++) {
        const uint8_t *pixel =
            p->pixels + p->origin + i / p->width * p->row_step + i % p->width * p->column_step;
        if (memcmp(pixel, expected + 3 * i, 3) != 0) {
            fail_msg("%s: pixel %d starts with %d, and Pillow's with %d", name, (int)i, *pixel,
                     expected[3 * i]);
        }
    }
    free(expected);
}

static void every_format_gives_pillows_pixels_under_any_name(void **state) {
    scratch_name path = scratch_file(*state, "picture.jpg");
    safetensors_file file;
    reference_open("picture_formats", &file);
    int tried = 0;
    for (size_t i = 0; i < file.count; i++) {
        if (strncmp(file.entries[i].name, "pixels/", 7) != 0) {
            continue;
        }
        const char *name = file.entries[i].name + 7;
        unpack(name, path.path);
        picture measured = {0};
        picture decoded = {0};
        yk_failure failure;
        if (picture_measure(path.path, &measured, &failure) != YK_OK ||
            picture_read(path.path, &decoded, &failure) != YK_OK) {
            fail_msg("%s: %s", name, failure.message);
        }
        assert_true(measured.height == decoded.height && measured.width == decoded.width);
        assert_pillows_pixels(name, &decoded);
        assert_true(picture_has_ending(name));
        free(decoded.pixels);
        tried++;
    }
    assert_int_equal(tried, 66);
    safetensors_close(&file);
}

static void what_is_too_large_or_of_another_kind_is_refused_when_measured(void **state) {
    static const char limit[] = "12000 x 12000 pixels, and the limit is 134217728";
    static const char *const cases[][2] = {
        {"vast.webp", limit},
        {"vast.gif", limit},
        {"vast.tif", limit},
        {"vast.bmp", limit},
        {"vast.ppm", limit},
        {"vast_tile.tif", "the limit of 1 GiB"},
        {"floats.tif", "no set range; convert it to PNG"},
        {"run_length.bmp", "run-length coding; convert it to PNG"},
    };
    yk_failure failure;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scratch_name path = scratch_file(*state, cases[i][0]);
        unpack(cases[i][0], path.path);
        assert_int_equal(picture_measure(path.path, &(picture){0}, &failure), YK_ERROR_INPUT);
        assert_contains(failure.message, path.path);
        assert_contains(failure.message, cases[i][1]);
    }
    scratch_name phone = scratch_file(*state, "phone.jpg");
    write_bytes(phone.path, "\0\0\0\030ftypheic\0\0\0\0", 16);
    assert_int_equal(picture_measure(phone.path, &(picture){0}, &failure), YK_ERROR_INPUT);
    assert_contains(failure.message, "AVIF or HEIC");
}

static void a_file_that_is_cut_short_is_refused_when_measured_or_lacks_no_pixel(void **state) {
    const char *names[] = {"lossy.webp", "turned.webp", "keyed.gif", "tiff_lzw.tif", "planes.tif",
                           "P.bmp",      "RGB.bmp",     "raw.ppm",   "raw.pbm",      "plain.pbm"};
    scratch_name path = scratch_file(*state, "cut");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        for (int64_t cut = unpack(names[i], path.path); cut-- > 0;) {
            assert_int_equal(truncate(path.path, cut), 0);
            picture decoded;
            yk_status measured = picture_measure(path.path, &decoded, NULL);
            assert_int_equal(picture_read(path.path, &decoded, NULL), measured);
            if (measured == YK_OK) {
                assert_pillows_pixels(names[i], &decoded);
            }
            free(decoded.pixels);
        }
    }
}

/* Gives NULL if each reading fails with a message about its own file. */
static void *read_often(void *path) {
    for (int i = 0; i < 300; i++) {
        yk_failure failure;
        if (picture_read(path, &(picture){0}, &failure) == YK_OK ||
            !strstr(failure.message, path)) {
            return path;
        }
    }
    return NULL;
}

static void threads_that_meet_damaged_netpbm_files_each_get_their_own_error(void **state) {
    scratch_name paths[] = {scratch_file(*state, "first"), scratch_file(*state, "second")};
    pthread_t threads[COUNT_OF(paths)];
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        assert_int_equal(truncate(paths[i].path, unpack("plain.ppm", paths[i].path) - 20), 0);
    }
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, read_often, paths[i].path), 0);
    }
    void *wrong[COUNT_OF(paths)];
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        pthread_join(threads[i], &wrong[i]);
    }
    assert_true(!wrong[0] && !wrong[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(every_format_gives_pillows_pixels_under_any_name),
        SCRATCH_TEST(what_is_too_large_or_of_another_kind_is_refused_when_measured),
        SCRATCH_TEST(a_file_that_is_cut_short_is_refused_when_measured_or_lacks_no_pixel),
        SCRATCH_TEST(threads_that_meet_damaged_netpbm_files_each_get_their_own_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
