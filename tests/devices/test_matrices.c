/* Cooperative matrices in contexts: when they are used, and their first-use check.
 * test_matrix_products and test_matrix_attention have the kernels. */
#include "base/numbers.h"
#include "base/text.h"
#include "support/contexts.h"
#include "support/matrices.h"
#include "support/testing.h"

#include <stdlib.h>
#include <string.h>

enum { TERMS = 4096 };

/* Of 4,096 products of 8 and 8, which is four times f16's largest number. Without a batch the
 * result is kept in f32. Gives how many kernels with matrices that took. */
static int assert_sum_of_eights(yk_context *yk) {
    static float eights[TERMS];
    for (size_t i = 0; i < TERMS; i++) {
        eights[i] = 8;
    }
    float sum = 0;
    yk_step_begin(yk);
    yk_tensor row = yk_constant(yk, eights, YK_F32, YK_SHAPE(1, TERMS));
    yk_tensor column = yk_constant(yk, eights, YK_F32, YK_SHAPE(TERMS, 1));
    yk_fetch(yk_matmul(row, column), &sum, sizeof sum);
    int kernels = count_matrix_kernels(yk);
    assert_ok(yk, yk_step_end(yk));
    yk_close(yk);
    assert_true(sum == 262144);
    return kernels;
}

static void note(void *user, const char *message) {
    text_add(user, "%s\n", message);
}

/* The layer shows the device as a GPU. */
static void a_gpu_sums_f16_with_matrices_in_f32(void **state) {
    (void)state;
    require_matrices();
    text notices = {0};
    yk_options options = {.precision = YK_F16, .on_notice = note, .user = &notices};
    assert_int_equal(assert_sum_of_eights(open_devices(1, &options)), 1);
    assert_string_equal(text_string(&notices), "");
}

static void f32_and_other_styles_use_no_matrices(void **state) {
    (void)state;
    require_matrices();
    assert_int_equal(assert_sum_of_eights(open_devices(1, NULL)), 0);
    yk_options options = {.precision = YK_F16, .kernels = "shared"};
    assert_int_equal(assert_sum_of_eights(open_devices(1, &options)), 0);
}

/* A reshape gives the new axes odd strides. The window's centre alone meets the pixel, so each
 * result is the sum of its sample's channels. */
static void a_padded_window_finds_the_one_pixel_of_a_reshaped_row(void **state) {
    (void)state;
    require_matrices();
    enum { SAMPLES = 4, CHANNELS = 32, OUTPUTS = 8 };
    static float ones[OUTPUTS * CHANNELS * 9];
    float levels[SAMPLES];
    float expected[SAMPLES * OUTPUTS];
    float found[SAMPLES * OUTPUTS];
    for (size_t i = 0; i < COUNT_OF(ones); i++) {
        ones[i] = 1;
    }
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        size_t sample = i / OUTPUTS;
        levels[sample] = (float)(sample + 1);
        expected[i] = CHANNELS * levels[sample];
    }
    yk_context *yk = open_devices(1, &(yk_options){.precision = YK_F16});
    yk_step_begin(yk);
    yk_tensor rows = yk_matmul(yk_input(yk, levels, YK_F32, YK_SHAPE(SAMPLES, 1)),
                               yk_constant(yk, ones, YK_F32, YK_SHAPE(1, CHANNELS)));
    yk_fetch(yk_convolve(yk_reshape(rows, YK_SHAPE(SAMPLES, CHANNELS, 1, 1)),
                         yk_constant(yk, ones, YK_F32, YK_SHAPE(OUTPUTS, CHANNELS, 3, 3)),
                         YK_OPTIONS(yk_window_options, .padding = 1)),
             found, sizeof found);
    assert_int_equal(count_matrix_kernels(yk), 2);
    assert_ok(yk, yk_step_end(yk));
    assert_memory_equal(found, expected, sizeof found);
    yk_close(yk);
}

static void a_driver_that_multiplies_wrongly_is_found_out_before_use(void **state) {
    (void)state;
    require_matrices();
    text notices = {0};
    yk_options options = {.precision = YK_F16, .on_notice = note, .user = &notices};
    setenv("YOKE_LAYER_SKIP_MULTIPLY", "1", 1);
    yk_context *yk = open_devices(1, &options);
    unsetenv("YOKE_LAYER_SKIP_MULTIPLY");
    assert_int_equal(assert_sum_of_eights(yk), 0);
    assert_contains(text_string(&notices), "device 0 (vulkan:0");
    assert_contains(text_string(&notices), "failed a check, and are not used for products");
    assert_contains(text_string(&notices), "failed a check, and are not used for attention");
    text_free(&notices);
}

static void a_driver_with_one_subgroup_size_is_not_asked_for_it(void **state) {
    (void)state;
    require_matrices();
    setenv("YOKE_LAYER_FIXED_SUBGROUPS", "1", 1);
    yk_context *yk = open_devices(1, &(yk_options){.precision = YK_F16});
    unsetenv("YOKE_LAYER_FIXED_SUBGROUPS");
    assert_int_equal(assert_sum_of_eights(yk), 1);
}

static void a_driver_with_one_rounding_mode_still_rounds_f16_itself(void **state) {
    (void)state;
    setenv("YOKE_LAYER_ONE_ROUNDING_MODE", "1", 1);
    yk_context *yk = open_devices(1, &(yk_options){.precision = YK_F16, .kernels = "shared"});
    unsetenv("YOKE_LAYER_ONE_ROUNDING_MODE");
    assert_contains(yk_device_at(yk, 0)->features, "f16-rounding");
    assert_sum_of_eights(yk);
}

/* lavapipe has no matrices for bf16, whatever its version and the build. */
static void a_run_that_misses_its_cards_matrix_units_is_told_once(void **state) {
    (void)state;
    text notices = {0};
    setenv("YOKE_LAYER_NAME", "AMD Radeon Graphics (RADV GFX1100)", 1);
    yk_options options = {.precision = YK_BF16, .on_notice = note, .user = &notices};
    yk_close(open_devices(2, &options));
    options.kernels = "shared";
    yk_close(open_devices(1, &options));
    unsetenv("YOKE_LAYER_NAME");
    assert_contains(text_string(&notices),
                    "GFX1100)): this run does not use the card's matrix units");
    assert_int_equal(strcspn(text_string(&notices), "\n") + 1, notices.length);
    text_free(&notices);
}

static void matrices_cannot_be_forced_where_there_are_none(void **state) {
    (void)state;
    const struct {
        yk_dtype precision;
        const char *message;
    } refusals[] = {
        {YK_F32, "the kernels \"matrix\" are for the precisions f16 and bf16"},
        {YK_BF16, "need cooperative matrices for bf16, which vulkan:0 lacks"}, /* lavapipe does */
    };
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        yk_context *yk;
        yk_failure failure;
        yk_options options = {sizeof options, .devices = test_device(), .kernels = "matrix",
                              .precision = refusals[i].precision};
        assert_int_equal(yk_open(&options, &yk, &failure), YK_ERROR_ARGUMENT);
        assert_contains(failure.message, refusals[i].message);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gpu_sums_f16_with_matrices_in_f32),
        cmocka_unit_test(f32_and_other_styles_use_no_matrices),
        cmocka_unit_test(a_padded_window_finds_the_one_pixel_of_a_reshaped_row),
        cmocka_unit_test(a_driver_that_multiplies_wrongly_is_found_out_before_use),
        cmocka_unit_test(a_driver_with_one_subgroup_size_is_not_asked_for_it),
        cmocka_unit_test(a_driver_with_one_rounding_mode_still_rounds_f16_itself),
        cmocka_unit_test(a_run_that_misses_its_cards_matrix_units_is_told_once),
        cmocka_unit_test(matrices_cannot_be_forced_where_there_are_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
