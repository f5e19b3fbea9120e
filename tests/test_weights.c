/* Loading and saving parameters. */
#include "support/contexts.h"
#include "support/scratch.h"
#include "support/testing.h"

#include "base/text.h"
#include "formats/safetensors.h"

#include <yoke/yoke.h>

/* An F32 [1] of 2.0 under the first name, and an I64 scalar under the second. */
static scratch_name write_weights(const char *folder, const char *first, const char *second,
                                  int64_t counter) {
    scratch_name name = scratch_file(folder, "weights.safetensors");
    text header = {0};
    text_add(&header,
             "{\"%s\":{\"dtype\":\"F32\",\"shape\":[1],\"data_offsets\":[8,12]},"
             "\"%s\":{\"dtype\":\"I64\",\"shape\":[],\"data_offsets\":[0,8]},"
             "\"empty\":{\"dtype\":\"F32\",\"shape\":[0],\"data_offsets\":[0,0]}}",
             first, second);
    write_safetensors(name.path, text_string(&header), (int64_t[]){counter, 0x40000000}, 12);
    text_free(&header);
    return name;
}

static void assert_value(yk_context *yk, const char *name, float expected) {
    float value = 0;
    assert_int_equal(yk_parameter_read(yk, name, &value, sizeof value), YK_OK);
    assert_true(value == expected);
}

static yk_status use_parameter(yk_context *yk, const char *name) {
    yk_step_begin(yk);
    yk_parameter(yk, name, YK_SHAPE(1), NULL);
    return yk_step_end(yk);
}

static void wrapper_prefixes_are_dropped_and_the_scope_is_added(void **state) {
    scratch_name file = write_weights(*state, "_orig_mod.module.a", "module._orig_mod.n", -7);
    yk_context *yk = open_devices(2, NULL);
    assert_int_equal(yk_weights_load(yk, file.path, YK_OPTIONS(yk_weights_options, .scope = "net")),
                     YK_OK);
    assert_int_equal(yk_parameter_count(yk), 2);
    assert_value(yk, "net.a", 2);
    int32_t counter = 0;
    assert_int_equal(yk_parameter_read(yk, "net.n", &counter, sizeof counter), YK_OK);
    assert_true(counter == -7);
    assert_int_equal(use_parameter(yk, "head.a"), YK_OK);
    assert_int_equal(use_parameter(yk, "net.b"), YK_ERROR_INPUT);
    assert_contains(yk_error(yk), file.path);
    yk_close(yk);
}

static void missing_names_can_be_allowed(void **state) {
    scratch_name file = write_weights(*state, "a", "n", 0);
    yk_context *yk = open_devices(1, NULL);
    assert_int_equal(
        yk_weights_load(yk, file.path, YK_OPTIONS(yk_weights_options, .allow_missing = true)),
        YK_OK);
    assert_int_equal(use_parameter(yk, "b"), YK_OK);
    yk_close(yk);
}

static void a_refused_file_changes_nothing(void **state) {
    static const struct {
        const char *second;
        int64_t counter;
        const char *expected;
    } cases[] = {{"n", INT64_C(1) << 40, "32-bit"}, {"module.a", 0, "both"}, {"z", 0, "\"z\""}};
    yk_context *yk = open_devices(1, NULL);
    assert_int_equal(yk_parameter_write(yk, "a", &(float){1}, YK_F32, YK_SHAPE(1)), YK_OK);
    assert_int_equal(yk_parameter_write(yk, "z", (int32_t[2]){0}, YK_I32, YK_SHAPE(2)), YK_OK);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        scratch_name file = write_weights(*state, "a", cases[i].second, cases[i].counter);
        assert_int_equal(yk_weights_load(yk, file.path, NULL), YK_ERROR_INPUT);
        assert_contains(yk_error(yk), file.path);
        assert_contains(yk_error(yk), cases[i].expected);
        assert_value(yk, "a", 1);
        assert_int_equal(yk_parameter_count(yk), 2);
    }
    assert_int_equal(use_parameter(yk, "new"), YK_OK);
    yk_close(yk);
}

static void saving_what_was_loaded_gives_the_same_bytes_on_any_devices(void **state) {
    scratch_name files[] = {write_weights(*state, "a", "n", 5), scratch_file(*state, "one"),
                            scratch_file(*state, "four")};
    for (int i = 0; i < 2; i++) {
        yk_context *yk = open_devices(i ? 4 : 1, NULL);
        assert_int_equal(yk_weights_load(yk, files[i].path, NULL), YK_OK);
        assert_int_equal(yk_weights_save(yk, files[i + 1].path), YK_OK);
        assert_int_equal(yk_weights_save(yk, *state), YK_ERROR_OUTPUT);
        yk_close(yk);
    }
    assert_true(same_bytes(files[1].path, files[2].path));
    safetensors_file saved;
    assert_int_equal(safetensors_open(files[2].path, &saved, NULL), YK_OK);
    const safetensors_entry *entry = safetensors_find(&saved, "n");
    int32_t counter = 0;
    assert_int_equal(entry->type, ELEMENT_I64);
    assert_int_equal(entry->shape.rank, 0);
    assert_int_equal(safetensors_read(&saved, entry, 0, 1, YK_I32, &counter, NULL), YK_OK);
    assert_int_equal(counter, 5);
    safetensors_close(&saved);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(wrapper_prefixes_are_dropped_and_the_scope_is_added),
        SCRATCH_TEST(missing_names_can_be_allowed),
        SCRATCH_TEST(a_refused_file_changes_nothing),
        SCRATCH_TEST(saving_what_was_loaded_gives_the_same_bytes_on_any_devices),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
