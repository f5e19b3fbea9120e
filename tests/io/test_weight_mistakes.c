/* Loads and saves that could lose weights or leave random ones, and files that are easy to refuse
 * by mistake. */
#include "support/contexts.h"
#include "support/testing.h"
#include "support/weight_files.h"

#include "base/numbers.h"
#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void write_value(yk_context *yk, const char *name, float value) {
    assert_ok(yk, yk_parameter_write(yk, name, &value, YK_F32, YK_SHAPE(1)));
}

/* What a step sees under the name. */
static float value_in_step(yk_context *yk, const char *name) {
    float value = 0;
    yk_step_begin(yk);
    yk_fetch(yk_parameter(yk, name, YK_SHAPE(1), NULL), &value, sizeof value);
    assert_ok(yk, yk_step_end(yk));
    return value;
}

static yk_context *open_with(const char *path, const yk_weights_options *options) {
    yk_context *yk = open_devices(1, NULL);
    assert_ok(yk, yk_weights_load(yk, path, options));
    return yk;
}

static void assert_file_has(const char *path, const char *name, float expected) {
    yk_context *yk = open_with(path, NULL);
    assert_number(yk, name, expected);
    yk_close(yk);
}

static void values_that_are_not_finite_replace_no_file_unless_asked_to(void **state) {
    scratch_name weights = scratch_file(*state, "weights");
    scratch_name checkpoint = scratch_file(*state, "checkpoint");
    yk_context *yk = open_devices(2, NULL);
    write_value(yk, "a", 1);
    write_value(yk, "w", 2);
    assert_ok(yk, yk_weights_save(yk, weights.path, NULL));
    assert_ok(yk, yk_checkpoint_save(yk, checkpoint.path, NULL, 0));
    const float ruined[] = {NAN, -INFINITY, INFINITY};
    for (size_t i = 0; i < COUNT_OF(ruined); i++) {
        write_value(yk, "w", ruined[i]);
        assert_int_equal(yk_weights_save(yk, weights.path, NULL), YK_ERROR_ARGUMENT);
        assert_contains(yk_error(yk), "\"w\" has a value that is not finite");
        assert_int_equal(yk_checkpoint_save(yk, checkpoint.path, NULL, 0), YK_ERROR_ARGUMENT);
        assert_contains(yk_error(yk), ".allow_not_finite");
    }
    assert_int_equal(scratch_count(*state), 2);
    assert_file_has(weights.path, "w", 2);
    assert_file_has(checkpoint.path, "w", 2);

    assert_ok(yk, yk_weights_save(yk, weights.path, YK_OPTIONS(yk_weights_options, .filter = "a")));
    assert_ok(yk, yk_weights_save(yk, weights.path,
                                  YK_OPTIONS(yk_weights_options, .allow_not_finite = true)));
    assert_ok(yk,
              yk_checkpoint_save_with(yk, checkpoint.path,
                                      YK_OPTIONS(yk_checkpoint_options, .allow_not_finite = true)));
    assert_file_has(weights.path, "w", INFINITY);
    assert_file_has(checkpoint.path, "w", INFINITY);
    yk_close(yk);
}

static void a_buffer_may_be_a_mask_but_not_hold_a_nan(void **state) {
    scratch_name file = scratch_file(*state, "file");
    yk_context *yk = open_devices(1, NULL);
    write_value(yk, "mask", -INFINITY);
    yk_step_begin(yk);
    yk_parameter(yk, "mask", YK_SHAPE(1), YK_OPTIONS(yk_parameter_options, .buffer = true));
    assert_ok(yk, yk_step_end(yk));
    assert_ok(yk, yk_weights_save(yk, file.path, NULL));
    assert_ok(yk, yk_checkpoint_save(yk, file.path, NULL, 0));
    write_value(yk, "mask", NAN);
    assert_int_equal(yk_weights_save(yk, file.path, NULL), YK_ERROR_ARGUMENT);
    assert_int_equal(yk_checkpoint_save(yk, file.path, NULL, 0), YK_ERROR_ARGUMENT);
    yk_close(yk);
}

static void take_step(yk_context *yk, yk_optimizer *optimizer, float gradient) {
    yk_step_begin(yk);
    yk_tensor a = yk_parameter(yk, "a", YK_SHAPE(1), NULL);
    yk_tensor sum = yk_add(a, yk_parameter(yk, "b", YK_SHAPE(1), NULL));
    yk_minimize(optimizer, yk_sum(yk_scale(sum, gradient), YK_ALL_AXES));
    assert_ok(yk, yk_step_end(yk));
}

/* The square of the gradient overflows in AdamW's state, and the weights stay finite. */
static void a_checkpoint_is_refused_for_the_optimizers_state_too(void **state) {
    scratch_name file = scratch_file(*state, "file");
    yk_context *yk = open_devices(1, NULL);
    take_step(yk, create_adamw(yk), 1e30F);
    assert_int_equal(yk_checkpoint_save(yk, file.path, NULL, 0), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), "the optimizer's state for \"a\"");
    yk_close(yk);
}

static void steps_fail_until_a_mistyped_scope_is_mended(void **state) {
    scratch_name file = WRITE_NAMED(*state, "in", "w 3");
    yk_context *yk = open_with(file.path, YK_OPTIONS(yk_weights_options, .scope = "bakbone"));
    yk_step_begin(yk);
    assert_ok(yk, yk_step_end(yk));
    for (int step = 0; step < 2; step++) {
        assert_int_equal(use_parameter(yk, "backbone.w"), YK_ERROR_INPUT);
        assert_contains(yk_error(yk), file.path);
        assert_contains(yk_error(yk), "like \"bakbone.w\", and the model's like \"backbone.w\"");
    }
    assert_ok(yk,
              yk_weights_load(yk, file.path, YK_OPTIONS(yk_weights_options, .scope = "backbone")));
    assert_true(value_in_step(yk, "backbone.w") == 3);
    yk_close(yk);
}

static void each_load_must_be_used_unless_it_is_for_later(void **state) {
    scratch_name file = WRITE_NAMED(*state, "in", "w 3");
    yk_context *yk = open_with(file.path, YK_OPTIONS(yk_weights_options, .scope = "student"));
    yk_weights_options second = {sizeof second, .scope = "teacher", .allow_missing = true};
    assert_ok(yk, yk_weights_load(yk, file.path, &second));
    assert_int_equal(use_parameter(yk, "student.w"), YK_ERROR_INPUT);
    assert_contains(yk_error(yk), ".used_later");
    second.used_later = true;
    assert_ok(yk, yk_weights_load(yk, file.path, &second));
    assert_ok(yk, use_parameter(yk, "student.w"));

    /* After the model's first step, a load that fits it needs no use, and one that misses fails. */
    assert_ok(yk,
              yk_weights_load(yk, file.path, YK_OPTIONS(yk_weights_options, .scope = "student")));
    assert_ok(yk, use_parameter(yk, "teacher.w"));
    assert_ok(yk,
              yk_weights_load(yk, file.path, YK_OPTIONS(yk_weights_options, .scope = "studnt")));
    assert_int_equal(use_parameter(yk, "student.w"), YK_ERROR_INPUT);
    yk_close(yk);
}

static void a_name_that_starts_like_a_wrapper_survives_yokes_own_files(void **state) {
    scratch_name files[] = {scratch_file(*state, "weights"), scratch_file(*state, "checkpoint")};
    yk_context *yk = open_devices(1, NULL);
    write_value(yk, "module.w", 1);
    assert_ok(yk, yk_weights_save(yk, files[0].path, NULL));
    assert_ok(yk, yk_checkpoint_save(yk, files[1].path, NULL, 0));
    yk_close(yk);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        assert_keys(files[i].path, "module.w");
        yk = open_with(files[i].path, NULL);
        assert_string_equal(yk_parameter_at(yk, 0)->name, "module.w");
        assert_true(value_in_step(yk, "module.w") == 1);
        yk_close(yk);
    }
}

static void an_exact_key_wins_over_a_stripped_one(void **state) {
    scratch_name file = WRITE_NAMED(*state, "in", "module.a 1", "a 2", "module.module.b 3");
    const char *spellings[] = {"b", "module.b", "module.module.b"};
    scratch_name saved = scratch_file(*state, "out");
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        yk_context *yk = open_with(file.path, NULL);
        assert_number(yk, spellings[i], 3);
        assert_true(value_in_step(yk, spellings[i]) == 3);
        assert_true(value_in_step(yk, "module.a") == 1 && value_in_step(yk, "a") == 2);
        assert_int_equal(use_parameter(yk, spellings[(i + 1) % 3]), YK_ERROR_INPUT);
        assert_ok(yk, yk_weights_load(yk, file.path, NULL));
        assert_int_equal(yk_parameter_count(yk), 3);
        assert_ok(yk, yk_weights_save(yk, saved.path,
                                      YK_OPTIONS(yk_weights_options, .filter = "!a,!*.a")));
        assert_keys(saved.path, spellings[i]);
        yk_close(yk);
    }
}

static void options_may_spell_out_a_wrapper(void **state) {
    scratch_name file = WRITE_NAMED(*state, "in", "module.a 1", "module.b 2");
    yk_context *yk = open_with(file.path, YK_OPTIONS(yk_weights_options, .filter = "module.b"));
    assert_int_equal(yk_parameter_count(yk), 1);
    assert_true(value_in_step(yk, "module.b") == 2);
    assert_ok(yk, yk_weights_load(
                      yk, file.path,
                      YK_OPTIONS(yk_weights_options, .file_scope = "module", .scope = "net")));
    assert_true(value_in_step(yk, "net.a") == 1);
    yk_close(yk);
}

static void entries_of_types_that_are_not_read_matter_only_when_used(void **state) {
    scratch_name file = scratch_file(*state, "in");
    write_safetensors(file.path,
                      " \n {\"eight\":{\"dtype\":\"F8_E4M3\",\"shape\":[1],\"data_offsets\":[0,1]},"
                      "\"four\":{\"dtype\":\"F4\",\"shape\":[6],\"data_offsets\":[1,4]},"
                      "\"w\":{\"dtype\":\"F32\",\"shape\":[1],\"data_offsets\":[4,8]},"
                      "\"z\":{\"dtype\":\"C64\",\"shape\":[1],\"data_offsets\":[8,16]}}",
                      (float[]){0, 5, 0, 0}, 16);
    assert_keys(file.path, "eight four w z");
    yk_context *yk = open_with(file.path, YK_OPTIONS(yk_weights_options, .allow_missing = true));
    assert_true(value_in_step(yk, "w") == 5);
    assert_int_equal(use_parameter(yk, "eight"), YK_ERROR_INPUT);
    assert_contains(yk_error(yk), "holds as F8_E4M3");
    write_value(yk, "z", 0);
    assert_load_refused(yk, file.path, NULL, "holds as C64");
    yk_close(yk);
}

static void a_file_without_the_head_gets_a_new_one(void **state) {
    scratch_name file = WRITE_NAMED(*state, "in", "body 1", "fc.1.weight 2");
    yk_context *yk =
        open_with(file.path, YK_OPTIONS(yk_weights_options, .head = "fc", .classes = 3));
    assert_int_equal(yk_parameter_count(yk), 1);
    assert_ok(yk, use_parameter(yk, "body"));
    assert_ok(yk, use_parameter(yk, "fc.weight"));
    assert_int_equal(use_parameter(yk, "other"), YK_ERROR_INPUT);
    yk_close(yk);
}

static void a_checkpoint_gives_its_weights_unless_it_is_damaged(void **state) {
    scratch_name file = scratch_file(*state, "checkpoint");
    yk_context *yk = open_devices(1, NULL);
    take_step(yk, create_adamw(yk), 1);
    write_value(yk, "a", 4);
    write_value(yk, "b", 5);
    assert_ok(yk, yk_checkpoint_save(yk, file.path, "{\"recipe\":\"soup\"}", 17));
    assert_keys(file.path, "a b");
    assert_file_has(file.path, "a", 4);
    assert_file_has(file.path, "b", 5);
    size_t bytes = 0;
    char *content = read_bytes(file.path, &bytes);
    content[bytes - 20] ^= 1;
    write_bytes(file.path, content, bytes);
    free(content);
    assert_load_refused(yk, file.path, NULL, "the checksum of its tensors");
    yk_close(yk);
}

static void a_file_under_other_keys_shows_them(void **state) {
    scratch_name file = WRITE_NAMED(*state, "in", "net.a 1", "net.b", "net.c", "net.d");
    const char *keys = "its first keys are \"net.a\", \"net.b\", \"net.c\", ...";
    yk_context *yk = open_with(file.path, NULL);
    assert_int_equal(use_parameter(yk, "a"), YK_ERROR_INPUT);
    assert_contains(yk_error(yk), keys);
    assert_contains(yk_error(yk), ".file_scope");
    assert_load_refused(yk, file.path, YK_OPTIONS(yk_weights_options, .file_scope = "model"), keys);
    assert_ok(yk,
              yk_weights_load(yk, file.path, YK_OPTIONS(yk_weights_options, .file_scope = "net")));
    assert_true(value_in_step(yk, "a") == 1);
    yk_close(yk);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(values_that_are_not_finite_replace_no_file_unless_asked_to),
        SCRATCH_TEST(a_buffer_may_be_a_mask_but_not_hold_a_nan),
        SCRATCH_TEST(a_checkpoint_is_refused_for_the_optimizers_state_too),
        SCRATCH_TEST(steps_fail_until_a_mistyped_scope_is_mended),
        SCRATCH_TEST(each_load_must_be_used_unless_it_is_for_later),
        SCRATCH_TEST(a_name_that_starts_like_a_wrapper_survives_yokes_own_files),
        SCRATCH_TEST(an_exact_key_wins_over_a_stripped_one),
        SCRATCH_TEST(options_may_spell_out_a_wrapper),
        SCRATCH_TEST(entries_of_types_that_are_not_read_matter_only_when_used),
        SCRATCH_TEST(a_file_without_the_head_gets_a_new_one),
        SCRATCH_TEST(a_checkpoint_gives_its_weights_unless_it_is_damaged),
        SCRATCH_TEST(a_file_under_other_keys_shows_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
