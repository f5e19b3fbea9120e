/* Inputs that travel to the devices as bytes. */
#include "support/contexts.h"
#include "support/datasets.h"
#include "support/pictures.h"
#include "support/scratch.h"
#include "support/testing.h"

#include "base/numbers.h"
#include "base/shape.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <yoke/yoke.h>

enum { SAMPLES = 7, MAX_ELEMENTS = 4096 };

/* Any 256 in a row are all the bytes. */
static uint8_t byte_at(size_t i) {
    return (uint8_t)(i * 37 + i / 256);
}

/* Of the open step, over all devices. */
static int64_t input_traffic(yk_context *yk) {
    const char *explanation;
    assert_ok(yk, yk_explain(yk, YK_OPTIONS(yk_explain_options, .json = true), &explanation));
    json_t *facts = json_loads(explanation, 0, NULL);
    const json_t *devices = json_object_get(facts, "devices");
    double bytes = 0;
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const json_t *traffic = json_object_get(json_array_get(devices, i), "traffic");
        bytes += json_number_value(json_object_get(traffic, "input"));
    }
    json_decref(facts);
    return (int64_t)bytes;
}

/* The same pictures as bytes, and as the floats that the host has always made of them. */
typedef struct twins {
    scratch_name bytes;
    scratch_name floats;
} twins;

static twins write_twins(const char *folder, yk_shape shape) {
    twins files = {scratch_file(folder, "bytes.safetensors"),
                   scratch_file(folder, "floats.safetensors")};
    size_t count = (size_t)shape_elements(shape);
    assert_true(count <= MAX_ELEMENTS);
    const int32_t labels[SAMPLES] = {0, 1, 2, 0, 1, 2, 0};
    uint8_t data[sizeof labels + MAX_ELEMENTS];
    float floats[MAX_ELEMENTS];
    memcpy(data, labels, sizeof labels);
    for (size_t i = 0; i < count; i++) {
        data[sizeof labels + i] = byte_at(i);
        floats[i] = (float)byte_at(i) / 255;
    }
    text header = {0};
    text_add(&header,
             "{\"labels\":{\"dtype\":\"I32\",\"shape\":[%d],\"data_offsets\":[0,%zu]},"
             "\"inputs\":{\"dtype\":\"U8\",\"shape\":%s,\"data_offsets\":[%zu,%zu]}}",
             SAMPLES, sizeof labels, shape_phrase(shape).text, sizeof labels,
             sizeof labels + count);
    write_safetensors(files.bytes.path, text_string(&header), data, sizeof labels + count);
    text_free(&header);
    write_samples(files.floats.path, floats, shape, labels, SAMPLES);
    return files;
}

typedef struct taken {
    float values[MAX_ELEMENTS];
    size_t count;
    int64_t traffic;
} taken;

/* Closes the data set. */
static void take_all(yk_dataset *data, yk_context *yk, taken *batch) {
    yk_step_begin(yk);
    yk_tensor inputs = yk_dataset_next(data, yk, SAMPLES).inputs;
    assert_int_equal(yk_tensor_type(inputs), YK_F32);
    assert_int_equal(yk_dataset_describe(data)->input_type, YK_F32);
    batch->count = (size_t)shape_elements(yk_tensor_shape(inputs));
    assert_true(batch->count <= MAX_ELEMENTS);
    yk_fetch(inputs, batch->values, batch->count * sizeof(float));
    batch->traffic = input_traffic(yk);
    assert_ok(yk, yk_step_end(yk));
    yk_dataset_close(data);
}

static void take_twins(const twins *files, yk_transform transform, yk_context *yk,
                       taken batches[2]) {
    transform.size = sizeof transform;
    const yk_dataset_options options = {sizeof options, .shuffle = true, .transform = &transform};
    take_all(open_data(files->bytes.path, &options), yk, &batches[0]);
    take_all(open_data(files->floats.path, &options), yk, &batches[1]);
    assert_int_equal(batches[0].count, batches[1].count);
}

static void unscaled_pixels_give_the_hosts_floats_for_a_quarter_of_the_traffic(void **state) {
    const struct {
        yk_shape shape;
        yk_transform transform;
        int64_t pixel_bytes;
    } cases[] = {
        {{2, {SAMPLES, 41}}, {0}, 1},
        {{4, {SAMPLES, 3, 5, 7}}, {0}, 1},
        {{4, {SAMPLES, 3, 12, 16}}, {.flip = true}, 1},
        {{4, {SAMPLES, 3, 5, 7}}, {.padding = 9, .random_crop = true, .flip = true}, 1},
        {{4, {SAMPLES, 3, 9, 7}}, {.padding = 2, .height = 5, .width = 7, .random_crop = true}, 1},
        {{4, {SAMPLES, 1, 5, 7}}, {.channels = 3, .resize = 5, .height = 4, .width = 3}, 1},
        {{4, {SAMPLES, 3, 5, 7}}, {.channels = 1}, 4},
        {{4, {SAMPLES, 3, 5, 7}}, {.resize = 6}, 4},
    };
    for (int devices = 1; devices <= 3; devices += 2) {
        yk_context *yk = open_devices(devices, NULL);
        for (size_t i = 0; i < COUNT_OF(cases); i++) {
            twins files = write_twins(*state, cases[i].shape);
            taken batches[2];
            take_twins(&files, cases[i].transform, yk, batches);
            size_t count = batches[0].count;
            assert_memory_equal(batches[0].values, batches[1].values, count * sizeof(float));
            assert_int_equal(batches[0].traffic, (int64_t)count * cases[i].pixel_bytes);
            assert_int_equal(batches[1].traffic, count * sizeof(float));
        }
        yk_close(yk);
    }
}

static void the_devices_normalise_each_channel_and_the_padding(void **state) {
    twins files = write_twins(*state, YK_SHAPE(SAMPLES, 3, 5, 7));
    yk_transform transform = {.padding = 2,
                              .random_crop = true,
                              .mean = {0.485F, 0.456F, 0},
                              .deviation = {0.229F, 0, 0.225F}};
    for (int devices = 1; devices <= 3; devices += 2) {
        yk_context *yk = open_devices(devices, NULL);
        taken batches[2];
        take_twins(&files, transform, yk, batches);
        /* Vulkan's division may be off by 2.5 ULP, and the host's by half of one. */
        assert_close("pixels", batches[0].values, batches[1].values, batches[0].count, 3 * 0x1p-23);
        assert_int_equal(batches[0].traffic,
                         batches[0].count + (size_t)devices * 6 * sizeof(float));
        yk_close(yk);
    }
}

/* rgb.png has 13 x 22 pixels, and red.png 4 x 5. test_pictures compares such values with Pillow's.
 */
static void picture_files_travel_as_bytes_unless_one_is_scaled(void **state) {
    const yk_transform transform = {sizeof transform, .resize = 13, .width = 11};
    const yk_dataset_options options = {sizeof options, .transform = &transform};
    yk_context *yk = open_devices(1, NULL);
    put_picture(*state, "a/1.png", "rgb.png");
    put_picture(*state, "a/2.png", "rgb.png");
    taken batches[2];
    take_all(open_data(*state, &options), yk, &batches[0]);
    assert_int_equal(batches[0].traffic, 2 * 3 * 11 * 11);

    yk_dataset *stale = open_data(*state, &options);
    put_picture(*state, "a/2.png", "red.png");
    assert_batch_refused(stale, yk, 2, "2.png: its size has changed");
    yk_dataset_close(stale);

    take_all(open_data(*state, &options), yk, &batches[1]);
    assert_int_equal(batches[1].traffic, 4 * batches[0].traffic);
    assert_memory_equal(batches[0].values, batches[1].values, sizeof(float[3][11][11]));
    yk_close(yk);
}

static void train(const char *path, const yk_options *options, float losses[3]) {
    yk_context *yk = open_devices(3, options);
    assert_ok(yk, yk_set_placement(yk, YK_OPTIONS(yk_placement_options, .micro_batches = 2)));
    yk_optimizer *adamw = create_adamw(yk);
    yk_dataset *data = open_data(path, NULL);
    for (int step = 0; step < 3; step++) {
        yk_step_begin(yk);
        yk_batch batch = yk_dataset_next(data, yk, SAMPLES);
        yk_tensor loss = yk_cross_entropy(yk_linear(batch.inputs, "fc", 3), batch.labels, NULL);
        yk_minimize(adamw, loss);
        yk_fetch(loss, &losses[step], sizeof *losses);
        assert_ok(yk, yk_step_end(yk));
    }
    yk_dataset_close(data);
    yk_close(yk);
}

static void bytes_train_as_their_floats_do_in_micro_batches(void **state) {
    twins files = write_twins(*state, YK_SHAPE(SAMPLES, 41));
    const yk_dtype precisions[] = {YK_F32, YK_BF16};
    for (size_t i = 0; i < COUNT_OF(precisions); i++) {
        const yk_options options = {sizeof options, .precision = precisions[i]};
        float losses[2][3];
        train(files.bytes.path, &options, losses[0]);
        train(files.floats.path, &options, losses[1]);
        assert_memory_equal(losses[0], losses[1], sizeof losses[0]);
        assert_true(losses[0][2] < losses[0][0]);
    }
}

/* A card with a transfer queue gets such an input early, in pieces, and then copies it. */
static void assert_large_input_arrives(int devices, int64_t width) {
    yk_context *yk = open_devices(devices, NULL);
    yk_optimizer *adamw = create_adamw(yk);
    int64_t rows = 3 * (int64_t)devices;
    size_t count = (size_t)(rows * width);
    uint8_t *bytes = malloc(count);
    float *found = malloc(count * sizeof *found);
    assert_true(bytes && found);
    for (size_t step = 0; step < 3; step++) {
        for (size_t i = 0; i < count; i++) {
            bytes[i] = byte_at(i + step);
        }
        yk_step_begin(yk);
        yk_tensor x = yk_input(yk, bytes, YK_U8, YK_SHAPE(rows, width));
        yk_tensor weight = yk_parameter(yk, "weight", YK_SHAPE(1), NULL);
        yk_minimize(adamw, yk_sum(yk_multiply(yk_slice(x, 1, 0, 1), weight), YK_ALL_AXES));
        yk_fetch(x, found, count * sizeof *found);
        assert_ok(yk, yk_step_end(yk));
        size_t wrong = 0;
        for (size_t i = 0; i < count; i++) {
            wrong += found[i] != (float)bytes[i];
        }
        assert_int_equal(wrong, 0);
    }
    free(found);
    free(bytes);
    yk_close(yk);
}

static void a_large_input_of_a_training_step_arrives_whole(void **state) {
    (void)state;
    assert_large_input_arrives(1, 700000);
    assert_large_input_arrives(3, 700001);
}

static void bytes_are_floats_to_reads_reductions_and_gradients(void **state) {
    (void)state;
    const uint8_t bytes[2][3] = {{0, 1, 255}, {128, 7, 30}};
    yk_context *yk = open_devices(2, NULL);
    yk_step_begin(yk);
    yk_tensor x = yk_input(yk, bytes, YK_U8, YK_SHAPE(2, 3));
    yk_tensor squares = yk_sum(yk_multiply(x, x), YK_ALL_AXES);
    float sum = 0;
    assert_ok(yk, yk_read(squares, &sum, sizeof sum));
    assert_true(sum == 1 + 255 * 255 + 128 * 128 + 7 * 7 + 30 * 30);
    float gradient[6];
    yk_fetch(yk_differentiate(squares, x), gradient, sizeof gradient);
    assert_ok(yk, yk_step_end(yk));
    assert_memory_equal(gradient, ((float[]){0, 2, 510, 256, 14, 60}), sizeof gradient);
    yk_close(yk);
}

static void no_tensor_holds_bytes(void **state) {
    (void)state;
    yk_context *yk = open_devices(1, NULL);
    yk_step_begin(yk);
    yk_cast(yk_scalar(yk, 1), YK_U8);
    assert_int_equal(yk_step_end(yk), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), "yk_cast: only yk_input and yk_input_rows take u8");
    yk_step_begin(yk);
    yk_constant(yk, "a", YK_U8, YK_SHAPE(1));
    assert_int_equal(yk_step_end(yk), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), "yk_constant: only yk_input and yk_input_rows take u8");
    yk_close(yk);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(unscaled_pixels_give_the_hosts_floats_for_a_quarter_of_the_traffic),
        SCRATCH_TEST(the_devices_normalise_each_channel_and_the_padding),
        SCRATCH_TEST(picture_files_travel_as_bytes_unless_one_is_scaled),
        SCRATCH_TEST(bytes_train_as_their_floats_do_in_micro_batches),
        cmocka_unit_test(a_large_input_of_a_training_step_arrives_whole),
        cmocka_unit_test(bytes_are_floats_to_reads_reductions_and_gradients),
        cmocka_unit_test(no_tensor_holds_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
