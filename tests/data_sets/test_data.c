/* Data sets, through the public API. */
#include "support/contexts.h"
#include "support/datasets.h"
#include "support/scratch.h"
#include "support/testing.h"

#include "base/numbers.h"
#include "base/shape.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <yoke/yoke.h>

enum { SAMPLES = 50 };

static void write_training_part(const char *folder) {
    write_idx(scratch_file(folder, "train-images-idx3-ubyte.gz").path, 0x08, YK_SHAPE(3, 1, 2),
              (uint8_t[]){0, 1, 2, 3, 51, 255}, 6);
    write_idx(scratch_file(folder, "train-labels.idx1-ubyte").path, 0x08, YK_SHAPE(3),
              (uint8_t[]){4, 0, 2}, 3);
}

static void an_idx_folder_gives_scaled_pictures_and_a_short_last_batch(void **state) {
    write_training_part(*state);
    yk_dataset *data = open_part(*state, YK_PART_TRAINING);
    const yk_dataset_info *info = yk_dataset_describe(data);
    assert_int_equal(info->samples, 3);
    assert_int_equal(info->classes, 5);
    assert_true(shape_equal(info->sample_shape, YK_SHAPE(1, 1, 2)));
    yk_context *yk = open_devices(2, NULL);
    float inputs[4];
    int32_t labels[2];
    seek_data(data, 0, 1);
    assert_int_equal(fetch_batch(data, yk, 8, inputs, labels).size, 2);
    assert_memory_equal(inputs, ((float[]){2.0F / 255, 3.0F / 255, 0.2F, 1}), sizeof inputs);
    assert_memory_equal(labels, ((int32_t[]){0, 2}), sizeof labels);
    yk_close(yk);
    yk_dataset_close(data);
}

static void assert_test_part(const char *folder, bool separate, int64_t samples) {
    yk_dataset *data = open_part(folder, YK_PART_TEST);
    assert_int_equal(yk_dataset_describe(data)->has_test_part, separate);
    assert_int_equal(yk_dataset_describe(data)->samples, samples);
    yk_dataset_close(data);
}

static void the_test_part_is_all_the_data_unless_there_is_one(void **state) {
    assert_data_refused(*state, YK_PART_TRAINING, "train-images-idx3-ubyte");
    write_training_part(*state);
    assert_test_part(*state, false, 3);
    scratch_name labels = scratch_file(*state, "t10k-labels-idx1-ubyte");
    write_idx(scratch_file(*state, "t10k-images.idx3-ubyte.gz").path, 0x08, YK_SHAPE(1, 1, 2), "ab",
              2);
    assert_data_refused(*state, YK_PART_TEST, "t10k-labels-idx1-ubyte");
    write_idx(labels.path, 0x08, YK_SHAPE(2), "\1\1", 2);
    assert_data_refused(*state, YK_PART_TEST, "t10k-labels-idx1-ubyte has 2 labels");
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
    yk_dataset *data = open_part(name.path, YK_PART_TRAINING);
    assert_int_equal(yk_dataset_describe(data)->classes, 4);
    yk_context *yk = open_devices(1, NULL);
    float inputs[4];
    int32_t labels[2];
    assert_int_equal(fetch_batch(data, yk, 2, inputs, labels).labelled, 1);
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
        {ARRAY("I16", "[2,1,1]"), ARRAY("I16", "[2]"), "the inputs are I16"},
        {ARRAY("F16", "[2]"), ARRAY("I16", "[2]"), "the inputs are [2]"},
        {ARRAY("U8", "[2,2]"), ARRAY("F16", "[2]"), "the labels are F16 [2]"},
        {ARRAY("I16", "[2,1]"), ARRAY("U8", "[2,2]"), "the labels are U8 [2, 2]"},
        {ARRAY("U8", "[2,2]"), ARRAY("U8", "[4]"), "has 4 labels, but it has 2 samples"},
    };
    scratch_name name = scratch_file(*state, "data");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_pair(name.path, cases[i].inputs, cases[i].labels, (char[8]){0});
        assert_data_refused(name.path, YK_PART_TRAINING, cases[i].expected);
    }
    write_safetensors(name.path, "{}", "", 0);
    assert_data_refused(name.path, YK_PART_TRAINING, "no tensor \"inputs\"");
}

static void bad_samples_are_named(void **state) {
    scratch_name name = scratch_file(*state, "data");
    const float inputs[] = {0, 1, 2};
    write_samples(name.path, (float[]){0, 1, NAN}, YK_SHAPE(3, 1), (int32_t[]){0, 1, 0}, 3);
    assert_data_refused(name.path, YK_PART_TRAINING, "sample 2 has an input that is not finite");
    write_samples(name.path, inputs, YK_SHAPE(3, 1), (int32_t[]){0, -1, 0}, 3);
    assert_data_refused(name.path, YK_PART_TRAINING, "sample 1 has the label -1");
    write_samples(name.path, inputs, YK_SHAPE(1, 3), (int32_t[]){YK_IGNORED_LABEL}, 1);
    assert_data_refused(name.path, YK_PART_TRAINING, "every sample is ignored");

    write_samples(name.path, inputs, YK_SHAPE(3, 1), (int32_t[]){0, 1, 7}, 3);
    yk_dataset *data = open_part(name.path, YK_PART_TRAINING);
    yk_failure failure;
    assert_int_equal(yk_dataset_check_labels(data, 8, &failure), YK_OK);
    assert_int_equal(yk_dataset_check_labels(data, 7, &failure), YK_ERROR_INPUT);
    assert_contains(failure.message, name.path);
    assert_contains(failure.message, "sample 2 has the label 7");
    yk_dataset_close(data);
}

/* Each sample's label is its number, and so are its inputs, which are many enough for several
 * threads to share a batch. */
enum { WIDTH = 20000 };

static scratch_name write_numbers(const char *folder) {
    scratch_name name = scratch_file(folder, "numbers");
    float *inputs = calloc(SAMPLES, WIDTH * sizeof *inputs);
    int32_t labels[SAMPLES];
    for (int32_t i = 0; i < SAMPLES * WIDTH; i++) {
        int32_t sample = i / WIDTH;
        inputs[i] = (float)sample;
        labels[sample] = sample;
    }
    write_samples(name.path, inputs, YK_SHAPE(SAMPLES, WIDTH), labels, SAMPLES);
    free(inputs);
    return name;
}

typedef struct order {
    int32_t samples[SAMPLES];
} order;

/* What is left of the epoch, in its place; -1 before that. */
static order take_epoch(yk_dataset *data, yk_context *yk, int64_t batch) {
    order result;
    memset(&result, -1, sizeof result);
    float *inputs = calloc(SAMPLES, WIDTH * sizeof *inputs);
    bool seen[SAMPLES] = {false};
    yk_dataset_position start = yk_dataset_tell(data);
    for (int64_t first = start.sample; first < SAMPLES; first += batch) {
        assert_int_equal(yk_dataset_tell(data).sample, first);
        fetch_batch(data, yk, batch, inputs + first * WIDTH, result.samples + first);
    }
    assert_int_equal(yk_dataset_tell(data).epoch, start.epoch + 1);
    for (int64_t i = start.sample; i < SAMPLES; i++) {
        assert_in_range(result.samples[i], 0, SAMPLES - 1);
        assert_true(inputs[i * WIDTH] == (float)result.samples[i]);
        assert_true(inputs[(i + 1) * WIDTH - 1] == (float)result.samples[i]);
        assert_false(seen[result.samples[i]]);
        seen[result.samples[i]] = true;
    }
    free(inputs);
    return result;
}

static yk_dataset *open_shuffled(const char *path, uint64_t seed, int32_t threads) {
    return open_data(
        path, YK_OPTIONS(yk_dataset_options, .shuffle = true, .seed = seed, .threads = threads));
}

static void shuffling_depends_on_seed_and_epoch_alone(void **state) {
    scratch_name name = write_numbers(*state);
    yk_dataset *data[] = {open_shuffled(name.path, 1, 1), open_shuffled(name.path, 2, 1),
                          open_shuffled(name.path, 1, 7)};
    yk_context *one = open_devices(1, NULL);
    yk_context *three = open_devices(3, YK_OPTIONS(yk_options, .seed = 9));
    order first = take_epoch(data[0], one, 16);
    order next_epoch = take_epoch(data[0], one, 16);
    order other_seed = take_epoch(data[1], one, 16);
    assert_memory_not_equal(&first, &next_epoch, sizeof first);
    assert_memory_not_equal(&first, &other_seed, sizeof first);
    order again = take_epoch(data[2], three, 7);
    assert_memory_equal(&first, &again, sizeof first);
    again = take_epoch(data[2], one, SAMPLES + 1);
    assert_memory_equal(&next_epoch, &again, sizeof first);
    yk_close(one);
    yk_close(three);
    for (size_t i = 0; i < COUNT_OF(data); i++) {
        yk_dataset_close(data[i]);
    }
}

static void a_position_continues_in_another_data_set(void **state) {
    scratch_name name = write_numbers(*state);
    yk_dataset *data = open_shuffled(name.path, 1, 2);
    yk_context *yk = open_devices(1, NULL);
    take_epoch(data, yk, 16);
    order straight = take_epoch(data, yk, 16);
    yk_dataset_close(data);
    data = open_shuffled(name.path, 1, 3);
    for (int64_t sample = 32; sample >= 0; sample -= 16) {
        seek_data(data, 1, sample);
        order resumed = take_epoch(data, yk, 16);
        assert_memory_equal(straight.samples + sample, resumed.samples + sample,
                            (size_t)(SAMPLES - sample) * sizeof(int32_t));
    }
    yk_failure failure;
    assert_int_equal(yk_dataset_seek(data, (yk_dataset_position){0, SAMPLES}, &failure),
                     YK_ERROR_ARGUMENT);
    assert_contains(failure.message, "no sample 50");
    yk_close(yk);
    yk_dataset_close(data);
}

static void a_batch_that_cannot_be_read_fails_the_step_and_keeps_the_position(void **state) {
    scratch_name name = write_numbers(*state);
    yk_dataset *data = open_part(name.path, YK_PART_TRAINING);
    yk_context *yk = open_devices(1, NULL);
    yk_step_begin(yk);
    assert_int_equal(yk_dataset_next(data, yk, 0).size, 0);
    assert_int_equal(yk_dataset_next(data, yk, 1).size, 0);
    assert_int_equal(yk_step_end(yk), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), "yk_dataset_next");

    assert_int_equal(truncate(name.path, 0), 0);
    assert_batch_refused(data, yk, 4, name.path);
    write_numbers(*state);
    assert_int_equal(take_epoch(data, yk, 16).samples[0], 0);
    yk_close(yk);
    yk_dataset_close(data);
}

static void assert_tokens(const char *path, const yk_dataset_options *options, yk_shape shape,
                          int64_t classes, const int32_t *inputs, const int32_t *labels) {
    yk_dataset *data = open_data(path, options);
    const yk_dataset_info *info = yk_dataset_describe(data);
    assert_int_equal(info->samples, shape.dims[0]);
    assert_int_equal(info->classes, classes);
    assert_int_equal(info->input_type, YK_I32);
    assert_true(shape_equal(info->label_shape, YK_SHAPE(shape.dims[1])));
    yk_context *yk = open_devices(2, NULL);
    int32_t read[2][8];
    fetch_batch(data, yk, 8, read[0], read[1]);
    assert_memory_equal(read[0], inputs, (size_t)shape_elements(shape) * sizeof *inputs);
    assert_memory_equal(read[1], labels, (size_t)shape_elements(shape) * sizeof *labels);
    yk_failure failure;
    assert_int_equal(yk_dataset_check_labels(data, classes - 1, &failure), YK_ERROR_INPUT);
    assert_contains(failure.message, "has the token");
    yk_close(yk);
    yk_dataset_close(data);
}

static void each_token_of_a_bin_file_is_labelled_with_the_next(void **state) {
    const uint16_t tokens[] = {65535, 1, 2, 300, 4, 5, 6, 7};
    const int32_t wide[] = {65535, 1, 2, 300, 4, 5, 6, 7};
    const yk_dataset_options *threes = YK_OPTIONS(yk_dataset_options, .sequence_length = 3);
    scratch_name training = scratch_file(*state, "train.bin");
    write_bytes(training.path, tokens, sizeof tokens);
    assert_tokens(training.path, threes, YK_SHAPE(2, 3), 65536, wide, wide + 1);
    assert_tokens(*state, NULL, YK_SHAPE(1, 7), 65536, wide, wide + 1);

    uint32_t with_header[256 + 2] = {20240520, 1, 4};
    memcpy(with_header + 256, tokens + 4, 8);
    write_bytes(scratch_file(*state, "val.bin").path, with_header, sizeof with_header);
    assert_tokens(*state, YK_OPTIONS(yk_dataset_options, .part = YK_PART_TEST), YK_SHAPE(1, 3), 8,
                  wide + 4, wide + 5);

    write_bytes(training.path, with_header, sizeof with_header - 2);
    assert_data_refused(training.path, YK_PART_TRAINING, "another count");
    write_bytes(training.path, tokens, 7);
    assert_data_refused(training.path, YK_PART_TRAINING, "odd number of bytes");
    write_bytes(training.path, tokens, 2);
    assert_data_refused(training.path, YK_PART_TRAINING, "too few");
    write_bytes(training.path, "PK\3\4 and so on.", 16);
    assert_data_refused(training.path, YK_PART_TRAINING, "PyTorch pickle");
}

static void safetensors_tokens_keep_their_own_labels(void **state) {
    scratch_name name = scratch_file(*state, "data");
    write_pair(name.path, ARRAY("U8", "[2,2]"), ARRAY("I8", "[2,2]"), "\1\xC8\3\4\2\x9C\4\5");
    assert_tokens(name.path, NULL, YK_SHAPE(2, 2), 201, (int32_t[]){1, 200, 3, 4},
                  (int32_t[]){2, YK_IGNORED_LABEL, 4, 5});
    write_pair(name.path, ARRAY("I8", "[2,2]"), ARRAY("I8", "[2,2]"), "\1\2\x9C\4\2\3\4\5");
    assert_data_refused(name.path, YK_PART_TRAINING, "sample 1 has the token -100");
}

/* The files are holes, which take no room on disk. */
static void data_past_a_limit_is_refused_unread(void **state) {
    scratch_name name = scratch_file(*state, "wide");
    write_safetensors(
        name.path,
        "{\"labels\":{" ARRAY("U8", "[1]") ",\"data_offsets\":[0,1]},"
                                           "\"inputs\":{" ARRAY(
                                               "U8",
                                               "[1,268435457]") ",\"data_offsets\":[1,268435458]}}",
        "", 0);
    size_t bytes = 0;
    free(read_bytes(name.path, &bytes));
    assert_int_equal(truncate(name.path, (off_t)bytes + 268435458), 0);
    assert_data_refused(name.path, YK_PART_TRAINING, "the limit is 268435456 elements");

    write_training_part(*state);
    name = scratch_file(*state, "train-images-idx3-ubyte.gz");
    write_idx(name.path, 0x08, YK_SHAPE(5000, 1024, 1024), "abcd", 4);
    assert_int_equal(truncate(name.path, 8 * MIB), 0);
    assert_data_refused(*state, YK_PART_TRAINING, "gunzip it");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(an_idx_folder_gives_scaled_pictures_and_a_short_last_batch),
        SCRATCH_TEST(the_test_part_is_all_the_data_unless_there_is_one),
        SCRATCH_TEST(safetensors_bytes_are_scaled_and_ignored_labels_are_counted),
        SCRATCH_TEST(unsuitable_tensors_are_refused),
        SCRATCH_TEST(bad_samples_are_named),
        SCRATCH_TEST(shuffling_depends_on_seed_and_epoch_alone),
        SCRATCH_TEST(a_position_continues_in_another_data_set),
        SCRATCH_TEST(a_batch_that_cannot_be_read_fails_the_step_and_keeps_the_position),
        SCRATCH_TEST(each_token_of_a_bin_file_is_labelled_with_the_next),
        SCRATCH_TEST(safetensors_tokens_keep_their_own_labels),
        SCRATCH_TEST(data_past_a_limit_is_refused_unread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
