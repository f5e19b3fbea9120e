/* Decoding and transforming pictures, against Pillow, torchvision and arithmetic. */
#include "support/contexts.h"
#include "support/datasets.h"
#include "support/pictures.h"
#include "support/references.h"
#include "support/testing.h"

#include "base/numbers.h"
#include "base/random.h"
#include "base/shape.h"
#include "formats/picture.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_ELEMENTS = 1024 };

static yk_dataset *open_picture(const char *path, const yk_dataset_options *options) {
    yk_dataset *data = NULL;
    yk_failure failure;
    if (yk_dataset_open_pictures(&path, 1, options, &data, &failure) != YK_OK) {
        fail_msg("%s", failure.message);
    }
    return data;
}

static yk_shape read_expected(const char *key, float expected[MAX_ELEMENTS]) {
    safetensors_file file;
    reference_open("pictures", &file);
    const safetensors_entry *entry = safetensors_find(&file, key);
    assert_non_null(entry);
    yk_shape shape = entry->shape;
    size_t count = (size_t)shape_elements(shape);
    assert_true(count <= MAX_ELEMENTS);
    assert_int_equal(safetensors_read(&file, entry, 0, count, YK_F32, expected, NULL), YK_OK);
    for (size_t i = 0; i < count && entry->type == ELEMENT_U8; i++) {
        expected[i] /= 255;
    }
    safetensors_close(&file);
    return shape;
}

/* Closes the data. */
static void assert_first_sample(yk_dataset *data, yk_context *yk, const char *key,
                                double tolerance) {
    float expected[MAX_ELEMENTS];
    float values[MAX_ELEMENTS];
    int32_t label;
    yk_shape shape = read_expected(key, expected);
    assert_string_equal(shape_phrase(yk_dataset_describe(data)->sample_shape).text,
                        shape_phrase(shape).text);
    fetch_batch(data, yk, 1, values, &label);
    assert_close(key, values, expected, (size_t)shape_elements(shape), tolerance);
    yk_dataset_close(data);
}

static void every_kind_of_picture_gives_pillows_pixels(void **state) {
    safetensors_file file;
    reference_open("pictures", &file);
    yk_context *yk = open_devices(1, NULL);
    int tried = 0;
    for (size_t i = 0; i < file.count; i++) {
        const char *key = file.entries[i].name;
        if (strncmp(key, "pixels/", 7) == 0) {
            scratch_name name = put_picture(*state, key + 7, key + 7);
            assert_first_sample(open_picture(name.path, NULL), yk, key, 0);
            tried++;
        }
    }
    assert_int_equal(tried, 31);
    yk_close(yk);
    safetensors_close(&file);
}

static void pictures_and_arrays_are_transformed_as_by_torchvision(void **state) {
    static const struct {
        const char *key;
        yk_transform transform;
        double tolerance[2]; /* for the picture and the array; Pillow rounds to bytes */
    } cases[] = {
        {"transform/smaller", {.height = 5}, {1e-5, 1e-5}},
        {"transform/larger", {.resize = 17}, {1e-5, 1e-5}},
        {"transform/cropped",
         {.resize = 9,
          .height = 6,
          .width = 4,
          .mean = {0.485F, 0.456F, 0.406F},
          .deviation = {0.229F, 0.224F, 0.225F}},
         {1e-5, 1e-5}},
        {"transform/wide", {.height = 4, .width = 11}, {1e-5, 1e-5}},
        {"transform/grey", {.channels = 1}, {0, 0.6 / 255}},
        {"transform/pillow", {.height = 5}, {1.5 / 255, 1.5 / 255}},
    };
    scratch_name file = put_picture(*state, "rgb.png", "rgb.png");
    scratch_name array = scratch_file(*state, "array");
    float pixels[MAX_ELEMENTS];
    yk_shape shape = read_expected("pixels/rgb.png", pixels);
    write_samples(array.path, pixels, YK_SHAPE(1, 3, shape.dims[1], shape.dims[2]), &(int32_t){0},
                  1);
    yk_context *yk = open_devices(1, NULL);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const yk_dataset_options options = {.transform = &cases[i].transform};
        assert_first_sample(open_picture(file.path, &options), yk, cases[i].key,
                            cases[i].tolerance[0]);
        assert_first_sample(open_data(array.path, &options), yk, cases[i].key,
                            cases[i].tolerance[1]);
    }
    yk_close(yk);
}

enum { COPIES = 300, SIDE = 3, AREA = SIDE * SIDE };

/* Copies of one plane with the values 1 to 9. */
static scratch_name write_copies(const char *folder) {
    float inputs[COPIES * AREA];
    for (int i = 0; i < COPIES * AREA; i++) {
        inputs[i] = (float)(i % AREA + 1);
    }
    scratch_name name = scratch_file(folder, "copies");
    write_samples(name.path, inputs, YK_SHAPE(COPIES, 1, SIDE, SIDE), (int32_t[COPIES]){0}, COPIES);
    return name;
}

/* Which of the 9 shifts and 2 flips gives this sample, less a mean of 1. */
static int find_move(const float *sample) {
    for (int move = 0; move < 18; move++) {
        bool fits = true;
        for (int i = 0; i < AREA; i++) {
            int y = i / SIDE + move % 3 - 1;
            int x = (move / 9 ? SIDE - 1 - i % SIDE : i % SIDE) + move / 3 % 3 - 1;
            bool inside = y >= 0 && y < SIDE && x >= 0 && x < SIDE;
            fits = fits && sample[i] == (float)(inside ? y * SIDE + x : -1);
        }
        if (fits) {
            return move;
        }
    }
    fail_msg("a sample is no shift or flip of its original");
    return 0;
}

typedef struct moves {
    int of_sample[COPIES];
} moves;

static moves take_moves(const char *path, yk_dataset_options options, int64_t epoch,
                        int64_t batch) {
    options.transform =
        YK_OPTIONS(yk_transform, .padding = 1, .random_crop = true, .flip = true, .mean = {1});
    yk_dataset *data = open_data(path, &options);
    seek_data(data, epoch, 0);
    yk_context *yk = open_devices(1, NULL);
    float inputs[COPIES][AREA];
    int32_t labels[COPIES];
    for (int64_t first = 0; first < COPIES; first += batch) {
        fetch_batch(data, yk, batch, inputs[first], labels);
    }
    moves result;
    for (int i = 0; i < COPIES; i++) {
        result.of_sample[i] = find_move(inputs[i]);
    }
    yk_close(yk);
    yk_dataset_close(data);
    return result;
}

static void crops_and_flips_follow_the_seed_and_the_epoch_alone(void **state) {
    scratch_name name = write_copies(*state);
    moves first = take_moves(name.path, (yk_dataset_options){.threads = 1}, 0, COPIES);
    unsigned seen = 0;
    for (int i = 0; i < COPIES; i++) {
        seen |= 1U << first.of_sample[i];
    }
    assert_int_equal(seen, (1U << 18) - 1);
    moves other = take_moves(name.path, (yk_dataset_options){.threads = 5}, 0, 7);
    assert_memory_equal(&first, &other, sizeof first);
    other = take_moves(name.path, (yk_dataset_options){0}, 1, COPIES);
    assert_memory_not_equal(&first, &other, sizeof first);
    other = take_moves(name.path, (yk_dataset_options){.seed = 1}, 0, COPIES);
    assert_memory_not_equal(&first, &other, sizeof first);
    other = take_moves(name.path, (yk_dataset_options){.part = YK_PART_TEST}, 0, COPIES);
    for (int i = 0; i < COPIES; i++) {
        assert_int_equal(other.of_sample[i], 4); /* no shift and no flip */
    }
}

static void one_plane_becomes_three_channels(void **state) {
    const yk_transform colours = {.channels = 3, .mean = {0, 1, 1}, .deviation = {0, 0, 2}};
    yk_dataset *data =
        open_data(write_copies(*state).path, &(yk_dataset_options){.transform = &colours});
    yk_context *yk = open_devices(1, NULL);
    float planes[3][AREA];
    fetch_batch(data, yk, 1, planes, &(int32_t){0});
    for (int i = 0; i < AREA; i++) {
        assert_true(planes[0][i] == (float)i + 1 && planes[1][i] == (float)i &&
                    planes[2][i] == (float)i / 2);
    }
    yk_close(yk);
    yk_dataset_close(data);
}

static void transforms_that_cannot_be_done_are_refused(void **state) {
    const struct {
        yk_shape shape;
        yk_transform transform;
        const char *expected;
    } cases[] = {
        {YK_SHAPE(1, 4), {.flip = true}, "only samples [C, H, W]"},
        {YK_SHAPE(1, 4, 1, 1), {.mean = {1}}, "only 1 or 3 channels"},
        {YK_SHAPE(1, 1, 2, 2), {.channels = 2}, "not 2"},
        {YK_SHAPE(1, 1, 2, 2), {.height = 8193}, "limit of 8192"},
        {YK_SHAPE(1, 1, 2, 2), {.padding = -1}, "from 0"},
        {YK_SHAPE(1, 1, 2, 2), {.resize = 4, .width = 5}, "no room"},
        {YK_SHAPE(1, 1, 2, 2), {.deviation = {-1}}, "positive"},
        {YK_SHAPE(1, 1, 2, 2), {.mean = {NAN}}, "finite"},
    };
    scratch_name name = scratch_file(*state, "data");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_samples(name.path, (float[4]){0}, cases[i].shape, &(int32_t){0}, 1);
        yk_dataset *data = NULL;
        yk_failure failure;
        assert_int_equal(yk_dataset_open(name.path,
                                         &(yk_dataset_options){.transform = &cases[i].transform},
                                         &data, &failure),
                         YK_ERROR_ARGUMENT);
        assert_contains(failure.message, cases[i].expected);
    }
}

static void assert_picture_refused(const char *path, const char *expected) {
    picture decoded;
    yk_failure failure;
    assert_int_equal(picture_read(path, &decoded, &failure), YK_ERROR_INPUT);
    assert_null(decoded.pixels);
    assert_contains(failure.message, path);
    assert_contains(failure.message, expected);
}

static void pictures_past_a_limit_are_refused(void **state) {
    const char *names[] = {"vast.jpg", "vast.png", "long.png"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        picture measured;
        yk_failure failure;
        scratch_name name = put_picture(*state, names[i], names[i]);
        assert_int_equal(picture_measure(name.path, &measured, &failure), YK_ERROR_INPUT);
        assert_picture_refused(name.path, "the limit is 134217728 in all and 65500 a side");
    }
    assert_picture_refused(put_picture(*state, "a.jpg", "scans.jpg").path, "limit of 100 scans");
}

static void a_picture_that_lacks_pixels_is_refused_wherever_it_is_cut(void **state) {
    static const struct {
        const char *name;
        size_t spare; /* bytes after the pixels */
    } cases[] = {
        {"rgb.jpg", 2}, {"progressive.jpg", 2}, {"palette.png", 16}, {"interlaced.png", 16}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scratch_name name = put_picture(*state, "cut", cases[i].name);
        size_t bytes = 0;
        free(read_bytes(name.path, &bytes));
        for (size_t cut = bytes - cases[i].spare; cut-- > 0;) {
            assert_int_equal(truncate(name.path, (off_t)cut), 0);
            assert_picture_refused(name.path, cut ? "it is truncated" : "it is empty");
            assert_int_equal(picture_measure(name.path, &(picture){0}, NULL), YK_ERROR_INPUT);
        }
    }
    scratch_name page = scratch_file(*state, "page.jpg");
    write_bytes(page.path, "<html>Not found</html>", 22);
    assert_picture_refused(page.path, "is not JPEG, PNG, WebP");
}

/* Under the sanitizers, this shows that damage leads nowhere outside the buffers. */
static void a_mutated_picture_is_refused_or_has_all_its_pixels(void **state) {
    const char *names[] = {"turned_6.jpg", "ycck.jpg", "progressive.jpg", "turned.png"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        put_picture(*state, names[i], names[i]);
    }
    int accepted = 0;
    for (uint64_t attempt = 0; attempt < 800; attempt++) {
        size_t bytes = 0;
        char *content =
            read_bytes(scratch_file(*state, names[attempt % COUNT_OF(names)]).path, &bytes);
        content[random_bits(1, attempt) % MIN(bytes, 300)] = (char)random_bits(2, attempt);
        scratch_name name = scratch_file(*state, phrase_format("%d", (int)attempt).text);
        write_bytes(name.path, content, bytes);
        free(content);
        picture p;
        if (picture_read(name.path, &p, NULL) == YK_OK) {
            ptrdiff_t corner =
                p.origin + (p.height - 1) * p.row_step + (p.width - 1) * p.column_step;
            assert_in_range(corner, 0, 3 * (p.height * p.width - 1));
            accepted++;
        }
        free(p.pixels);
    }
    assert_in_range(accepted, 1, 799);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(every_kind_of_picture_gives_pillows_pixels),
        SCRATCH_TEST(pictures_and_arrays_are_transformed_as_by_torchvision),
        SCRATCH_TEST(crops_and_flips_follow_the_seed_and_the_epoch_alone),
        SCRATCH_TEST(one_plane_becomes_three_channels),
        SCRATCH_TEST(transforms_that_cannot_be_done_are_refused),
        SCRATCH_TEST(pictures_past_a_limit_are_refused),
        SCRATCH_TEST(a_picture_that_lacks_pixels_is_refused_wherever_it_is_cut),
        SCRATCH_TEST(a_mutated_picture_is_refused_or_has_all_its_pixels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
