/* Ops at the edges of their ranges, and their random bits, against arithmetic. */
#include "base/numbers.h"
#include "base/random.h"
#include "support/contexts.h"
#include "support/testing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static float read_float(yk_tensor x) {
    float value = 0;
    assert_ok(yk_tensor_context(x), yk_read(x, &value, sizeof value));
    return value;
}

static void sums_of_awkward_and_great_lengths_are_exact(void **state) {
    (void)state;
    static const int64_t lengths[] = {1, 7, 33, 65, 1025, 2000000};
    float *ones = malloc(2000000 * sizeof *ones);
    for (size_t i = 0; ones && i < 2000000; i++) {
        ones[i] = 1;
    }
    yk_context *yk = open_devices(1, NULL);
    yk_step_begin(yk);
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        yk_tensor sum = yk_sum(yk_input(yk, ones, YK_F32, YK_SHAPE(lengths[i])), 0);
        assert_int_equal((int64_t)read_float(sum), lengths[i]);
    }
    yk_tensor row = yk_input(yk, ones, YK_F32, YK_SHAPE(1, 200000));
    assert_int_equal((int64_t)read_float(yk_matmul(row, yk_transpose(row, 0, 1))), 200000);
    yk_close(yk);
    free(ones);
}

static void argmax_gives_the_first_maximum_across_devices(void **state) {
    (void)state;
    const float x[4][3] = {
        {1, -2, -INFINITY}, {5, -1, -INFINITY}, {5, -3, -INFINITY}, {0, -1, -INFINITY}};
    int32_t found[3];
    yk_context *yk = open_devices(2, NULL);
    yk_step_begin(yk);
    yk_fetch(yk_argmax(yk_input(yk, x, YK_F32, YK_SHAPE(4, 3)), 0), found, sizeof found);
    assert_ok(yk, yk_step_end(yk));
    assert_memory_equal(found, ((int32_t[]){1, 1, 0}), sizeof found);
    yk_close(yk);
}

static void logsumexp_takes_infinities_as_pytorch_does(void **state) {
    (void)state;
    const float x[3][3] = {
        {INFINITY, -INFINITY, 2}, {INFINITY, -INFINITY, -INFINITY}, {0, -INFINITY, -INFINITY}};
    float found[3];
    yk_context *yk = open_devices(2, NULL);
    yk_step_begin(yk);
    yk_fetch(yk_logsumexp(yk_input(yk, x, YK_F32, YK_SHAPE(3, 3)), 0), found, sizeof found);
    assert_ok(yk, yk_step_end(yk));
    assert_true(found[0] == INFINITY && found[1] == -INFINITY);
    assert_close("logsumexp", &found[2], &(float){2}, 1, 1e-6);
    yk_close(yk);
}

/* A row of n equal logits has the loss log(n), and each the slope 1 / n, less the label's share. */
static void assert_equal_logits_give_log_n(yk_context *yk, int classes, float smoothing) {
    static const float levels[] = {1e6F, -1e9F, 3e38F};
    enum { ROWS = COUNT_OF(levels) };
    size_t count = ROWS * (size_t)classes;
    float *x = malloc(3 * count * sizeof *x);
    assert_non_null(x);
    float *slopes = x + count;
    float *expected = slopes + count;
    for (size_t i = 0; i < count; i++) {
        x[i] = levels[i / (size_t)classes];
        expected[i] = (1 - smoothing) * (1 / (float)classes - (float)(i % (size_t)classes == 0));
    }
    float losses[ROWS];
    yk_step_begin(yk);
    yk_tensor logits = yk_input(yk, x, YK_F32, YK_SHAPE(ROWS, classes));
    yk_tensor loss = yk_cross_entropy(
        logits, yk_input(yk, (int32_t[ROWS]){0}, YK_I32, YK_SHAPE(ROWS)),
        YK_OPTIONS(yk_cross_entropy_options, .smoothing = smoothing, .reduction = YK_REDUCE_NONE));
    yk_fetch(loss, losses, sizeof losses);
    yk_fetch(yk_differentiate(yk_sum(loss, 0), logits), slopes, count * sizeof *x);
    assert_ok(yk, yk_step_end(yk));
    float log_n = logf((float)classes);
    assert_close("losses", losses, (float[]){log_n, log_n, log_n}, ROWS, 1e-6);
    assert_close("slopes", slopes, expected, count, 1e-6);
    free(x);
}

/* The longer rows are summed in parts. */
static void cross_entropy_does_not_depend_on_the_level_of_the_logits(void **state) {
    (void)state;
    yk_context *yk = open_devices(1, NULL);
    assert_equal_logits_give_log_n(yk, 3, 0);
    assert_equal_logits_give_log_n(yk, 3, 0.25F);
    assert_equal_logits_give_log_n(yk, 100000, 0);
    yk_close(yk);
}

static void the_gradient_of_logsumexp_is_softmax_at_any_level_across_devices(void **state) {
    (void)state;
    const float x[4][2] = {{1e6F, -1e9F}, {1e6F, -1e9F}, {1e6F, -1e9F}, {1e6F, -1e9F}};
    const float quarter[] = {0.25F, 0.25F, 0.25F, 0.25F, 0.25F, 0.25F, 0.25F, 0.25F};
    float slopes[8];
    yk_context *yk = open_devices(2, NULL);
    yk_step_begin(yk);
    yk_tensor terms = yk_input(yk, x, YK_F32, YK_SHAPE(4, 2));
    yk_fetch(yk_differentiate(yk_sum(yk_logsumexp(terms, 0), 0), terms), slopes, sizeof slopes);
    assert_ok(yk, yk_step_end(yk));
    assert_close("slopes", slopes, quarter, COUNT_OF(slopes), 1e-6);
    yk_close(yk);
}

/* Long rows are read in vectors, and most of those do not raise the maximum. */
static void logsumexp_of_long_rows_sees_late_special_values(void **state) {
    (void)state;
    enum { ROWS = 5, LENGTH = 4096, LATE = LENGTH - 3 };
    static float x[ROWS][LENGTH];
    x[0][LATE] = NAN;
    x[1][LATE] = INFINITY;
    x[2][LATE] = -INFINITY;
    x[3][LATE] = 9;
    for (int i = 0; i < LENGTH; i++) {
        x[4][i] = -INFINITY;
    }
    float found[ROWS];
    yk_context *yk = open_devices(1, NULL);
    yk_step_begin(yk);
    yk_fetch(yk_logsumexp(yk_input(yk, x, YK_F32, YK_SHAPE(ROWS, LENGTH)), 1), found, sizeof found);
    assert_ok(yk, yk_step_end(yk));
    assert_true(isnan(found[0]) && found[1] == INFINITY && found[4] == -INFINITY);
    const float expected[] = {logf(LENGTH - 1), logf(LENGTH - 1 + expf(9))};
    assert_close("logsumexp", &found[2], expected, 2, 1e-6);
    yk_close(yk);
}

static void batch_norm_keeps_bf16_in_training_and_in_evaluation(void **state) {
    (void)state;
    yk_context *yk = open_devices(1, NULL);
    yk_step_begin(yk);
    yk_tensor x = yk_input(yk, (uint16_t[2]){0}, YK_BF16, YK_SHAPE(2, 1));
    assert_int_equal(yk_tensor_type(yk_batch_norm(x, "bn", NULL)), YK_BF16);
    yk_set_training(yk, false);
    assert_int_equal(yk_tensor_type(yk_batch_norm(x, "bn", NULL)), YK_BF16);
    yk_close(yk);
}

static uint16_t nearest_bf16(float x) {
    int exponent;
    float fraction = frexpf(x, &exponent);
    float rounded = ldexpf(nearbyintf(ldexpf(fraction, 8)), exponent - 8);
    uint32_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    return (uint16_t)(bits >> 16);
}

/* Odd rows put two devices' elements, and two invocations', in one word; even ones use vectors. */
static void bf16_is_loaded_and_stored_exactly(void **state) {
    (void)state;
    enum { ROWS = 6, MOST = ROWS * 2048 };
    static uint16_t given[MOST], expected[MOST], doubled[MOST], rounded[MOST];
    float *x = random_floats(MOST, 5);
    x[0] = 1 + 0x1p-8F; /* ties */
    x[1] = 1 + 0x3p-8F;
    for (size_t i = 0; i < MOST; i++) {
        given[i] = nearest_bf16(x[i]);
        expected[i] = nearest_bf16(2 * x[i]);
    }
    yk_context *yk = open_devices(2, NULL);
    for (int64_t width = 2047; width <= 2048; width++) {
        size_t bytes = (size_t)(ROWS * width) * sizeof(uint16_t);
        yk_step_begin(yk);
        yk_tensor half = yk_input(yk, given, YK_BF16, YK_SHAPE(ROWS, width));
        yk_tensor sum = yk_add(half, half);
        assert_int_equal(yk_tensor_type(sum), YK_BF16);
        yk_fetch(yk_reshape(sum, YK_SHAPE(width, ROWS)), doubled, bytes);
        yk_fetch(yk_cast(yk_input(yk, x, YK_F32, YK_SHAPE(ROWS, width)), YK_BF16), rounded, bytes);
        assert_ok(yk, yk_step_end(yk));
        assert_memory_equal(doubled, expected, bytes);
        assert_memory_equal(rounded, given, bytes);
    }

    for (size_t i = 0; i < 4096; i++) {
        given[i] = nearest_bf16(8);
    }
    yk_step_begin(yk);
    yk_tensor eights = yk_input(yk, given, YK_BF16, YK_SHAPE(1, 4096));
    assert_int_equal(
        (int64_t)read_float(yk_cast(yk_matmul(eights, yk_transpose(eights, 0, 1)), YK_F32)),
        262144);
    yk_close(yk);
    free(x);
}

/* The known answers of the generator's authors. */
static void random_bits_are_threefry(void **state) {
    (void)state;
    assert_int_equal(random_bits(0, 0), 0x99BA4EFE6B200159U);
    assert_int_equal(random_bits(0x0370734413198A2EU, 0x85A308D3243F6A88U), 0x483DF7A0C4923A9CU);
}

static void dropout_masks_depend_on_the_step_and_the_use_but_not_on_devices(void **state) {
    (void)state;
    enum { ROWS = 5, WIDTH = 40 };
    for (int devices = 1; devices <= 3; devices++) {
        yk_context *yk = open_devices(devices, YK_OPTIONS(yk_options, .seed = 9));
        for (uint64_t step = 1; step <= 2; step++) {
            float out[3][ROWS * WIDTH] = {{0}};
            yk_step_begin(yk);
            yk_tensor w = yk_parameter(yk, step == 1 ? "a" : "b", YK_SHAPE(ROWS, WIDTH),
                                       YK_OPTIONS(yk_parameter_options, .center = 1));
            yk_tensor x = yk_add(yk_input(yk, out[0], YK_F32, YK_SHAPE(ROWS, WIDTH)), w);
            yk_tensor first = yk_dropout(x, "drop", 0.75F);
            yk_fetch(first, out[0], sizeof out[0]);
            yk_fetch(yk_dropout(x, "drop", 0.75F), out[1], sizeof out[1]);
            yk_backward(yk_sum(first, YK_ALL_AXES));
            yk_fetch(yk_gradient(w), out[2], sizeof out[2]);
            assert_ok(yk, yk_step_end(yk));
            for (uint64_t i = 0; i < 3; i++) {
                float expected[ROWS * WIDTH];
                for (uint64_t at = 0; at < COUNT_OF(expected); at++) {
                    float draw = random_uniform(random_key(9, "drop", step, i % 2),
                                                at / WIDTH << 32 | at % WIDTH);
                    expected[at] = draw >= 0.75F ? 4 : 0;
                }
                assert_close("dropout", out[i], expected, COUNT_OF(expected), 1e-6);
            }
            assert_memory_not_equal(out[0], out[1], sizeof out[0]);
        }
        yk_set_training(yk, false);
        yk_step_begin(yk);
        assert_true(read_float(yk_dropout(yk_scalar(yk, 3), "drop", 0.75F)) == 3);
        yk_close(yk);
    }
}

/* Sums of squares around zero would lose every digit of this variance. */
static void batch_statistics_cover_all_shards_and_survive_a_large_mean(void **state) {
    (void)state;
    float x[8];
    for (int i = 0; i < 8; i++) {
        x[i] = 4096 + (i < 7 ? 10.0F : -10.0F);
    }
    yk_context *yk = open_devices(2, YK_OPTIONS(yk_options, .shares = "7,1"));
    yk_step_begin(yk);
    yk_tensor y = yk_batch_norm(yk_input(yk, x, YK_F32, YK_SHAPE(8, 1)), "bn",
                                YK_OPTIONS(yk_batch_norm_options, .momentum = 1));
    yk_fetch(y, x, sizeof x);
    assert_ok(yk, yk_step_end(yk));
    float found[4] = {x[0], x[7]};
    assert_ok(yk, yk_parameter_read(yk, "bn.running_mean", &found[2], sizeof(float)));
    assert_ok(yk, yk_parameter_read(yk, "bn.running_var", &found[3], sizeof(float)));
    const float expected[4] = {2.5F / sqrtf(43.75F), -17.5F / sqrtf(43.75F), 4103.5F, 50};
    for (int i = 0; i < 4; i++) {
        assert_close("batch norm", &found[i], &expected[i], 1,
                     i < 2 ? 4e-4 : 1e-5); /* 1 ULP of the mean */
    }
    yk_close(yk);
}

/* The weight is zero, so all logits of a row are equal, and the mask of -1e9 on the last row
 * changes nothing. With the label 0, each row adds [-2, 1, 1] / 9 times its feature, of 1, 2 or 3.
 */
static void a_masked_row_has_its_share_of_a_heads_gradient(void **state) {
    (void)state;
    float slopes[3];
    yk_context *yk = open_devices(1, NULL);
    yk_step_begin(yk);
    yk_tensor weight = yk_parameter(yk, "head", YK_SHAPE(1, 3), NULL);
    yk_tensor logits =
        yk_add(yk_matmul(yk_input(yk, (float[]){1, 2, 3}, YK_F32, YK_SHAPE(3, 1)), weight),
               yk_input(yk, (float[]){0, 0, -1e9F}, YK_F32, YK_SHAPE(3, 1)));
    yk_backward(yk_cross_entropy(logits, yk_input(yk, (int32_t[3]){0}, YK_I32, YK_SHAPE(3)), NULL));
    yk_fetch(yk_gradient(weight), slopes, sizeof slopes);
    assert_ok(yk, yk_step_end(yk));
    assert_close("slopes", slopes, (float[]){-4.0F / 3, 2.0F / 3, 2.0F / 3}, 3, 1e-6);
    yk_close(yk);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sums_of_awkward_and_great_lengths_are_exact),
        cmocka_unit_test(argmax_gives_the_first_maximum_across_devices),
        cmocka_unit_test(logsumexp_takes_infinities_as_pytorch_does),
        cmocka_unit_test(cross_entropy_does_not_depend_on_the_level_of_the_logits),
        cmocka_unit_test(the_gradient_of_logsumexp_is_softmax_at_any_level_across_devices),
        cmocka_unit_test(logsumexp_of_long_rows_sees_late_special_values),
        cmocka_unit_test(batch_norm_keeps_bf16_in_training_and_in_evaluation),
        cmocka_unit_test(bf16_is_loaded_and_stored_exactly),
        cmocka_unit_test(random_bits_are_threefry),
        cmocka_unit_test(dropout_masks_depend_on_the_step_and_the_use_but_not_on_devices),
        cmocka_unit_test(batch_statistics_cover_all_shards_and_survive_a_large_mean),
        cmocka_unit_test(a_masked_row_has_its_share_of_a_heads_gradient),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
