/* Data sets, through the public API. */
#include "support/contexts.h"
#include "support/scratch.h"
#include "support/testing.h"

#include "base/numbers.h"
#include "base/shape.h"

#include <math.h>
#include <string.h>
#include <unistd.h>
#include <yoke/yoke.h>

enum { SAMPLES = 50 };

static yk_dataset *open_part(const char *path, yk_dataset_part part) {
    yk_dataset *data = NULL;
    yk_failure failure;
    if (yk_dataset_open(path, YK_OPTIONS(yk_dataset_options, .part = part), &data, &failure)) {
        fail_msg("%s", failure.message);
    }
    return data;
}

static void assert_refused(const char *path, yk_dataset_part part, const char *expected) {
    yk_dataset *data = NULL;
    yk_failure failure;
    assert_int_equal(
        yk_dataset_open(path, YK_OPTIONS(yk_dataset_options, .part = part), &data, &failure),
        YK_ERROR_INPUT);
    assert_null(data);
    assert_contains(failure.message, path);
    assert_contains(failure.message, expected);
}

static yk_batch fetch_batch(const yk_dataset *data, yk_context *yk, int64_t first, int64_t size,
                            float *inputs, int32_t *labels) {
    yk_step_begin(yk);
    yk_batch batch = yk_dataset_batch(data, yk, first, size);
    size_t count = (size_t)(batch.size * shape_elements(yk_dataset_describe(data)->sample_shape));
    yk_fetch(batch.inputs, inputs, count * sizeof *inputs);
    yk_fetch(batch.labels, labels, (size_t)batch.size * sizeof *labels);
    assert_ok(yk, yk_step_end(yk));
    return batch;
}

static void write_training_part(const char *folder) {
    write_idx(scratch_file(folder, "train-images-idx3-ubyte.gz").path, 0x08, YK_SHAPE(3, 1, 2),
              (uint8_t[]){0, 1, 2, 3, 51, 255}, 6);
    write_idx(scratch_file(folder, "train-labels.idx1-ubyte").path, 0x08, YK_SHAPE(3),
              (uint8_t[]){4, 0, 2}, 3);
}

static void an_idx_folder_gives_scaled_pictures_and_a_short_last_batch(void **state) {
    write_training_part(*state);
    yk_dataset *data = open_part(*state, YK_TRAINING_PART);
    const yk_dataset_info *info = yk_dataset_describe(data);
    assert_int_equal(info->samples, 3);
    assert_int_equal(info->classes, 5);
    assert_true(shape_equal(info->sample_shape, YK_SHAPE(1, 1, 2)));
    yk_context *yk = open_devices(2, NULL);
    float inputs[4];
    int32_t labels[2];
    assert_int_equal(fetch_batch(data, yk, 1, 8, inputs, labels).size, 2);
    assert_memory_equal(inputs, ((float[]){2.0F / 255, 3.0F / 255, 0.2F, 1}), sizeof inputs);
    assert_memory_equal(labels, ((int32_t[]){0, 2}), sizeof labels);
    yk_close(yk);
    yk_dataset_close(data);
}

static void assert_test_part(const char *folder, bool separate, int64_t samples) {
    yk_dataset *data = open_part(folder, YK_TEST_PART);
    assert_int_equal(yk_dataset_describe(data)->has_test_part, separate);
    assert_int_equal(yk_dataset_describe(data)->samples, samples);
    yk_dataset_close(data);
}

static void the_test_part_is_all_the_data_unless_there_is_one(void **state) {
    assert_refused(*state, YK_TRAINING_PART, "train-images-idx3-ubyte");
    write_training_part(*state);
    assert_test_part(*state, false, 3);
    scratch_name labels = scratch_file(*state, "t10k-labels-idx1-ubyte");
    write_idx(scratch_file(*state, "t10k-images.idx3-ubyte.gz").path, 0x08, YK_SHAPE(1, 1, 2), "ab",
              2);
    assert_refused(*state, YK_TEST_PART, "t10k-labels-idx1-ubyte");
    write_idx(labels.path, 0x08, YK_SHAPE(2), "\1\1", 2);
    assert_refused(*state, YK_TEST_PART, "t10k-labels-idx1-ubyte has 2 labels");
    write_idx(labels.path, 0x08, YK_SHAPE(1), "\1", 1);
    assert_test_part(*state, true, 1);
}

static void write_pair(const char *path, const char *inputs, const char *labels, const void *data) {
    text header = {0};
    text_add(&header,
             "{\"inputs\":{%s,\"data_offsets\":[0,4]},\"labels\":{%s,\"data_offsets\":[4,8]}}",
             inputs, labels);
    write_safetensors(path, text_string(&header), data, 8);
    text_free(&header);
}

#define ARRAY(type, shape) "\"dtype\":\"" type "\",\"shape\":" shape

static void safetensors_bytes_are_scaled_and_ignored_labels_are_counted(void **state) {
    scratch_name name = scratch_file(*state, "data");
    write_pair(name.path, ARRAY("U8", "[2,2]"), ARRAY("I16", "[2]"), "\0\x33\xFF\0\x9C\xFF\3\0");
    yk_dataset *data = open_part(name.path, YK_TRAINING_PART);
    assert_int_equal(yk_dataset_describe(data)->classes, 4);
    yk_context *yk = open_devices(1, NULL);
    float inputs[4];
    int32_t labels[2];
    assert_int_equal(fetch_batch(data, yk, 0, 2, inputs, labels).labelled, 1);
    assert_memory_equal(inputs, ((float[]){0, 0.2F, 1, 0}), sizeof inputs);
    assert_memory_equal(labels, ((int32_t[]){YK_IGNORED_LABEL, 3}), sizeof labels);
    yk_close(yk);
    yk_dataset_close(data);
}

static void unsuitable_tensors_are_refused(void **state) {
    static const struct {
        const char *inputs;
        const char *labels;
        const char *expected;
    } cases[] = {
        {ARRAY("I16", "[2,1]"), ARRAY("I16", "[2]"), "the inputs are I16"},
        {ARRAY("F16", "[2]"), ARRAY("I16", "[2]"), "the inputs are [2]"},
        {ARRAY("U8", "[2,2]"), ARRAY("F16", "[2]"), "the labels are F16 [2]"},
        {ARRAY("U8", "[2,2]"), ARRAY("U8", "[2,2]"), "the labels are U8 [2, 2]"},
        {ARRAY("U8", "[2,2]"), ARRAY("U8", "[4]"), "has 4 labels, but it has 2 samples"},
    };
    scratch_name name = scratch_file(*state, "data");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_pair(name.path, cases[i].inputs, cases[i].labels, (char[8]){0});
        assert_refused(name.path, YK_TRAINING_PART, cases[i].expected);
    }
    write_safetensors(name.path, "{}", "", 0);
    assert_refused(name.path, YK_TRAINING_PART, "no tensor \"inputs\"");
}

static void bad_samples_are_named(void **state) {
    scratch_name name = scratch_file(*state, "data");
    const float inputs[] = {0, 1, 2};
    write_samples(name.path, (float[]){0, 1, NAN}, YK_SHAPE(3, 1), (int32_t[]){0, 1, 0}, 3);
    assert_refused(name.path, YK_TRAINING_PART, "sample 2 has an input that is not finite");
    write_samples(name.path, inputs, YK_SHAPE(3, 1), (int32_t[]){0, -1, 0}, 3);
    assert_refused(name.path, YK_TRAINING_PART, "sample 1 has the label -1");
    write_samples(name.path, inputs, YK_SHAPE(1, 3), (int32_t[]){YK_IGNORED_LABEL}, 1);
    assert_refused(name.path, YK_TRAINING_PART, "every sample is ignored");

    write_samples(name.path, inputs, YK_SHAPE(3, 1), (int32_t[]){0, 1, 7}, 3);
    yk_dataset *data = open_part(name.path, YK_TRAINING_PART);
    yk_failure failure;
    assert_int_equal(yk_dataset_check_labels(data, 8, &failure), YK_OK);
    assert_int_equal(yk_dataset_check_labels(data, 7, &failure), YK_ERROR_INPUT);
    assert_contains(failure.message, name.path);
    assert_contains(failure.message, "sample 2 has the label 7");
    yk_dataset_close(data);
}

/* Each sample's input and label are its number. */
static yk_dataset *open_numbers(const char *path) {
    float inputs[SAMPLES];
    int32_t labels[SAMPLES];
    for (int32_t i = 0; i < SAMPLES; i++) {
        inputs[i] = (float)i;
        labels[i] = i;
    }
    write_samples(path, inputs, YK_SHAPE(SAMPLES, 1), labels, SAMPLES);
    return open_part(path, YK_TRAINING_PART);
}

typedef struct order {
    int32_t samples[SAMPLES];
} order;

static order shuffled(yk_dataset *data, yk_context *yk, uint64_t seed, uint64_t epoch) {
    order result;
    float inputs[SAMPLES];
    bool seen[SAMPLES] = {false};
    yk_dataset_shuffle(data, seed, epoch);
    for (int64_t first = 0; first < SAMPLES; first += 16) {
        fetch_batch(data, yk, first, 16, inputs + first, result.samples + first);
    }
    for (int i = 0; i < SAMPLES; i++) {
        assert_in_range(result.samples[i], 0, SAMPLES - 1);
        assert_true(inputs[i] == (float)result.samples[i]);
        assert_false(seen[result.samples[i]]);
        seen[result.samples[i]] = true;
    }
    return result;
}

static void shuffling_depends_on_seed_and_epoch_alone(void **state) {
    yk_dataset *data = open_numbers(scratch_file(*state, "numbers").path);
    yk_context *one = open_devices(1, NULL);
    yk_context *three = open_devices(3, YK_OPTIONS(yk_options, .seed = 9));
    order first = shuffled(data, one, 1, 0);
    order next_epoch = shuffled(data, one, 1, 1);
    order other_seed = shuffled(data, one, 2, 0);
    order again = shuffled(data, three, 1, 0);
    assert_memory_not_equal(&first, &next_epoch, sizeof first);
    assert_memory_not_equal(&first, &other_seed, sizeof first);
    assert_memory_equal(&first, &again, sizeof first);
    yk_close(one);
    yk_close(three);
    yk_dataset_close(data);
}

static void a_batch_that_cannot_be_read_fails_the_step(void **state) {
    scratch_name name = scratch_file(*state, "numbers");
    yk_dataset *data = open_numbers(name.path);
    yk_context *yk = open_devices(1, NULL);
    yk_step_begin(yk);
    assert_int_equal(yk_dataset_batch(data, yk, SAMPLES, 1).size, 0);
    assert_int_equal(yk_step_end(yk), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), "position 50 of 50");

    assert_int_equal(truncate(name.path, 0), 0);
    yk_step_begin(yk);
    yk_dataset_batch(data, yk, 0, 4);
    assert_int_not_equal(yk_step_end(yk), YK_OK);
    assert_contains(yk_error(yk), name.path);
    yk_close(yk);
    yk_dataset_close(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(an_idx_folder_gives_scaled_pictures_and_a_short_last_batch),
        SCRATCH_TEST(the_test_part_is_all_the_data_unless_there_is_one),
        SCRATCH_TEST(safetensors_bytes_are_scaled_and_ignored_labels_are_counted),
        SCRATCH_TEST(unsuitable_tensors_are_refused),
        SCRATCH_TEST(bad_samples_are_named),
        SCRATCH_TEST(shuffling_depends_on_seed_and_epoch_alone),
        SCRATCH_TEST(a_batch_that_cannot_be_read_fails_the_step),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
