/* Frozen parameters in f16, bf16 and NF4: their values, their files and their refusals. */
#include "base/numbers.h"
#include "base/text.h"
#include "support/contexts.h"
#include "support/rounding.h"
#include "support/scratch.h"
#include "support/testing.h"
#include "support/weight_files.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const yk_storage narrow[] = {YK_STORE_F16, YK_STORE_BF16, YK_STORE_NF4};

static void assert_values(yk_context *yk, const char *name, const float *expected, size_t count) {
    float *found = malloc(count * sizeof *found);
    assert_ok(yk, yk_parameter_read(yk, name, found, count * sizeof *found));
    assert_close(name, found, expected, count, 0);
    free(found);
}

static void assert_refused(yk_context *yk, yk_status status, yk_status expected,
                           const char *words) {
    assert_int_equal(status, expected);
    assert_contains(yk_error(yk), words);
}

/* From far below f16's subnormal numbers to near its largest, with exact ties, and a block of
 * zeros. */
static float *varied_floats(size_t count) {
    float *values = random_floats(count, 5);
    for (size_t i = 0; i < count; i++) {
        float value = i % 3 ? values[i] : roundf(values[i] * (i % 2 ? 4096.0F : 512.0F)) / 4096;
        values[i] = i / 64 == 2 ? 0 : ldexpf(value, (int)(i / 64 % 44) - 28);
    }
    return values;
}

/* Three devices divide the rows of 101 in the middle of NF4's blocks. */
static void stored_values_equal_the_reference_in_every_placement(void **state) {
    (void)state;
    const yk_shape shape = YK_SHAPE(67, 101);
    const size_t count = (size_t)67 * 101;
    const yk_placement_options placements[] = {
        {.split = "w"}, {.kind = YK_PLACE_PIPELINE}, {.replicate = "w"}};
    yk_context *yk = open_devices(3, NULL);
    for (size_t i = 0; i < COUNT_OF(narrow); i++) {
        float *values = varied_floats(count);
        assert_ok(yk, yk_set_storage(yk, "w", narrow[i]));
        assert_ok(yk, yk_parameter_write(yk, "w", values, YK_F32, shape));
        assert_int_equal(yk_parameter_find(yk, "w")->storage, narrow[i]);
        assert_int_equal(yk_parameter_find(yk, "w")->stored_bytes,
                         narrow[i] == YK_STORE_NF4 ? (size_t)106 * 36 : 2 * count);
        round_as_stored(narrow[i], values, count);
        float *seen = malloc(count * sizeof *seen);
        for (size_t place = 0; place < COUNT_OF(placements); place++) {
            assert_ok(yk, yk_set_placement(yk, &placements[place]));
            yk_step_begin(yk);
            yk_fetch(yk_parameter(yk, "w", shape, NULL), seen, count * sizeof *seen);
            assert_ok(yk, yk_step_end(yk));
            assert_close("the fetched weight", seen, values, count, 0);
            assert_values(yk, "w", values, count);
            assert_ok(yk, yk_replicas_check(yk));
        }
        assert_ok(yk, yk_parameter_free(yk, "w"));
        free(seen);
        free(values);
    }
    yk_close(yk);
}

/* It has more elements than pass through the host at once. */
static void a_large_parameter_is_converted_and_converted_back(void **state) {
    (void)state;
    const size_t count = (size_t)2051 * 2049;
    float *values = random_floats(count, 2);
    yk_context *yk = open_devices(1, NULL);
    assert_ok(yk, yk_parameter_write(yk, "w", values, YK_F32, YK_SHAPE(2051, 2049)));
    assert_ok(yk, yk_parameter_store(yk, "w", YK_STORE_NF4));
    assert_ok(yk, yk_parameter_store(yk, "w", YK_STORE_F32));
    assert_int_equal(yk_parameter_find(yk, "w")->storage, YK_STORE_F32);
    round_as_stored(YK_STORE_NF4, values, count);
    assert_values(yk, "w", values, count);
    yk_close(yk);
    free(values);
}

/* Values of unlike sizes, as a language model has them, must not leave large gaps. */
static void a_base_takes_little_more_memory_than_its_values(void **state) {
    (void)state;
    static const int64_t rows[] = {1100, 130, 130, 1100, 2900, 2900, 2900, 1};
    float *zeros = calloc((size_t)2900 * 1024, sizeof *zeros);
    yk_context *yk = open_devices(1, NULL);
    assert_ok(yk, yk_set_storage(yk, NULL, YK_STORE_BF16));
    uint64_t before = yk_device_usage_at(yk, 0)->peak_bytes;
    uint64_t bytes = 0;
    for (size_t i = 0; i < 6 * COUNT_OF(rows); i++) {
        yk_shape shape = YK_SHAPE(rows[i % COUNT_OF(rows)], 1024);
        assert_ok(yk, yk_parameter_write(yk, phrase_format("w%zu", i).text, zeros, YK_F32, shape));
        bytes += (uint64_t)shape.dims[0] * 1024 * 2;
    }
    assert_in_range(yk_device_usage_at(yk, 0)->peak_bytes, bytes, before + bytes + bytes / 20);
    yk_close(yk);
    free(zeros);
}

/* The matrices "b" in bf16 and "h" in f16, and the vectors "f" in f32 and "d" in f64. */
static scratch_name write_mixed(const char *folder) {
    const struct {
        double d[2];
        float f[2];
        uint16_t b[2];
        uint16_t h[2];
    } data = {{0.25, -8}, {0.1F, 70000}, {0x3F81, 0xC040}, {0x3C01, 0x0001}};
    scratch_name file = scratch_file(folder, "mixed.safetensors");
    write_safetensors(file.path,
                      "{\"d\":{\"dtype\":\"F64\",\"shape\":[2],\"data_offsets\":[0,16]},"
                      "\"f\":{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[16,24]},"
                      "\"b\":{\"dtype\":\"BF16\",\"shape\":[1,2],\"data_offsets\":[24,28]},"
                      "\"h\":{\"dtype\":\"F16\",\"shape\":[1,2],\"data_offsets\":[28,32]}}",
                      &data, sizeof data);
    return file;
}

static void assert_mixed_values(yk_context *yk) {
    assert_values(yk, "b", (float[]){1 + 0x1p-7F, -3}, 2);
    assert_values(yk, "h", (float[]){1 + 0x1p-10F, 0x1p-24F}, 2);
    assert_values(yk, "f", (float[]){0.1F, 70000}, 2);
    assert_values(yk, "d", (float[]){0.25F, -8}, 2);
}

static void loading_chooses_each_storage(void **state) {
    scratch_name file = write_mixed(*state);
    yk_context *yk = open_devices(1, NULL);
    assert_ok(yk, yk_weights_load(yk, file.path,
                                  YK_OPTIONS(yk_weights_options, .storage = YK_STORE_AS_IN_FILE)));
    assert_int_equal(yk_parameter_find(yk, "b")->storage, YK_STORE_BF16);
    assert_int_equal(yk_parameter_find(yk, "h")->storage, YK_STORE_F16);
    assert_int_equal(yk_parameter_find(yk, "f")->storage, YK_STORE_AS_IN_FILE);
    assert_mixed_values(yk);

    assert_ok(yk, yk_weights_load(
                      yk, file.path,
                      YK_OPTIONS(yk_weights_options, .storage = YK_STORE_NF4, .quantize = "!h")));
    assert_int_equal(yk_parameter_find(yk, "b")->storage, YK_STORE_NF4);
    assert_int_equal(yk_parameter_find(yk, "h")->storage, YK_STORE_F16);
    assert_int_equal(yk_parameter_find(yk, "f")->storage, YK_STORE_AS_IN_FILE);
    assert_values(yk, "b", (float[]){3 * 0.33791524171829224F, -3}, 2);
    assert_load_refused(yk, file.path,
                        YK_OPTIONS(yk_weights_options, .storage = YK_STORE_NF4, .quantize = "b,f"),
                        "has no matrix that \"f\"");
    yk_close(yk);
}

static void assert_types(const char *path, const char *const *expected) {
    yk_weights *saved;
    assert_int_equal(yk_weights_open(path, &saved, NULL), YK_OK);
    for (size_t i = 0; i < 4; i++) {
        assert_string_equal(yk_weights_at(saved, i)->type, expected[i]);
    }
    yk_weights_close(saved);
    yk_context *yk = open_devices(1, NULL);
    assert_ok(yk, yk_weights_load(yk, path, NULL));
    assert_mixed_values(yk);
    yk_close(yk);
}

static void saving_keeps_the_types_of_the_file_after_a_checkpoint_too(void **state) {
    static const char *const given[] = {"BF16", "F64", "F32", "F16"};
    const yk_weights_options keeping = {sizeof keeping, .keep_types = true};
    scratch_name saved = scratch_file(*state, "saved.safetensors");
    scratch_name checkpoint = scratch_file(*state, "checkpoint");
    yk_context *yk = open_devices(1, NULL);
    assert_ok(yk, yk_weights_load(yk, write_mixed(*state).path, NULL));
    assert_ok(yk, yk_parameter_store(yk, "b", YK_STORE_F16));
    assert_ok(yk, yk_weights_save(yk, saved.path, NULL));
    assert_types(saved.path, (const char *[]){"F32", "F32", "F32", "F32"});
    assert_ok(yk, yk_weights_save(yk, saved.path, &keeping));
    assert_types(saved.path, given);
    assert_ok(yk, yk_checkpoint_save(yk, checkpoint.path, NULL, 0));
    yk_close(yk);

    yk = open_devices(1, NULL);
    assert_ok(yk, yk_checkpoint_load(yk, checkpoint.path));
    assert_ok(yk, yk_weights_save(yk, saved.path, &keeping));
    assert_ok(yk, yk_parameter_write(yk, "h", (float[]){0, 1e5F}, YK_F32, YK_SHAPE(1, 2)));
    assert_refused(yk, yk_weights_save(yk, saved.path, &keeping), YK_ERROR_ARGUMENT,
                   "\"h\" has 100000 at element 1, which overflows f16");
    assert_types(saved.path, given);
    yk_close(yk);
}

static void values_that_do_not_fit_are_refused_and_change_nothing(void **state) {
    scratch_name file = write_mixed(*state);
    const yk_weights_options as_f16 = {sizeof as_f16, .storage = YK_STORE_F16};
    const char *overflow = "\"f\" has 70000 at element 1, which overflows f16";
    yk_context *yk = open_devices(1, NULL);
    assert_load_refused(yk, file.path, &as_f16, overflow);
    assert_int_equal(yk_parameter_count(yk), 0);
    assert_ok(yk, yk_weights_load(yk, file.path, NULL));
    assert_load_refused(yk, file.path, &as_f16, overflow);
    assert_int_equal(yk_parameter_find(yk, "b")->storage, YK_STORE_F32);
    assert_refused(yk, yk_parameter_store(yk, "f", YK_STORE_F16), YK_ERROR_ARGUMENT, overflow);
    assert_refused(yk, yk_parameter_store(yk, "f", YK_STORE_NF4), YK_ERROR_ARGUMENT, "matrices");
    assert_refused(yk, yk_parameter_store(yk, "g", YK_STORE_F16), YK_ERROR_ARGUMENT, "\"g\"");
    assert_refused(yk, yk_set_storage(yk, NULL, (yk_storage)5), YK_ERROR_ARGUMENT, "not 5");
    assert_ok(yk, yk_parameter_store(yk, "h", YK_STORE_F16));
    assert_refused(yk, yk_parameter_write(yk, "h", (float[]){1, 65520}, YK_F32, YK_SHAPE(1, 2)),
                   YK_ERROR_ARGUMENT, "65520");
    assert_mixed_values(yk);
    assert_ok(yk, yk_parameter_write(yk, "h", (float[]){1, 65519}, YK_F32, YK_SHAPE(1, 2)));
    assert_values(yk, "h", (float[]){1, 65504}, 2);
    assert_ok(yk, yk_parameter_store(yk, "h", YK_STORE_NF4));
    assert_refused(yk, yk_parameter_write(yk, "h", (float[]){1, NAN}, YK_F32, YK_SHAPE(1, 2)),
                   YK_ERROR_ARGUMENT, "only finite values");
    yk_close(yk);
}

static yk_tensor begin_with_weight(yk_context *yk) {
    yk_step_begin(yk);
    return yk_parameter(yk, "base.w", YK_SHAPE(2), NULL);
}

static void training_a_stored_parameter_is_refused(void **state) {
    (void)state;
    const char *words = "\"base.w\" is stored as bf16, so a step can neither train nor change it";
    yk_context *yk = open_devices(1, NULL);
    yk_optimizer *optimizer = create_adamw(yk);
    assert_ok(yk, yk_set_storage(yk, "base", YK_STORE_BF16));
    assert_ok(yk, yk_parameter_write(yk, "base.w", (float[]){1, 2}, YK_F32, YK_SHAPE(2)));
    assert_ok(yk, yk_parameter_write(yk, "other.w", (float[]){3, 4}, YK_F32, YK_SHAPE(2)));
    yk_minimize(optimizer, yk_sum(begin_with_weight(yk), YK_ALL_AXES));
    assert_refused(yk, yk_step_end(yk), YK_ERROR_ARGUMENT, "is always frozen");
    yk_gradient(begin_with_weight(yk));
    assert_refused(yk, yk_step_end(yk), YK_ERROR_ARGUMENT, words);
    yk_tensor weight = begin_with_weight(yk);
    yk_replace(weight, yk_add(weight, weight));
    assert_refused(yk, yk_step_end(yk), YK_ERROR_ARGUMENT, words);
    assert_refused(yk, yk_parameters_blend(yk, "other", "base", 1), YK_ERROR_ARGUMENT, words);
    assert_ok(yk, yk_freeze(yk, "base", false));
    weight = begin_with_weight(yk);
    weight = yk_multiply(weight, yk_parameter(yk, "other.w", YK_SHAPE(2), NULL));
    yk_minimize(optimizer, yk_sum(weight, YK_ALL_AXES));
    assert_refused(yk, yk_step_end(yk), YK_ERROR_ARGUMENT, words);
    assert_values(yk, "base.w", (float[]){1, 2}, 2);

    assert_ok(yk, yk_parameter_store(yk, "base.w", YK_STORE_F32));
    weight = begin_with_weight(yk);
    yk_replace(weight, yk_add(weight, weight));
    assert_ok(yk, yk_step_end(yk));
    assert_values(yk, "base.w", (float[]){2, 4}, 2);
    yk_close(yk);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stored_values_equal_the_reference_in_every_placement),
        cmocka_unit_test(a_large_parameter_is_converted_and_converted_back),
        cmocka_unit_test(a_base_takes_little_more_memory_than_its_values),
        SCRATCH_TEST(loading_chooses_each_storage),
        SCRATCH_TEST(saving_keeps_the_types_of_the_file_after_a_checkpoint_too),
        SCRATCH_TEST(values_that_do_not_fit_are_refused_and_change_nothing),
        cmocka_unit_test(training_a_stored_parameter_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
