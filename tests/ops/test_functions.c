/* Functions of one tensor over their whole range, noise, and the state of the norm layers, against
 * double precision. */
#include "base/numbers.h"
#include "base/random.h"
#include "support/contexts.h"
#include "support/testing.h"
#include "tools/check/elementwise.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double sigmoid_slope(double x) {
    return sigmoid(x) * sigmoid(-x);
}

static double tanh_slope(double x) {
    return 1 / (cosh(x) * cosh(x));
}

static double erf_slope(double x) {
    return M_2_SQRTPI * exp(-x * x);
}

static double negated_sin(double x) {
    return -sin(x);
}

static double reciprocal(double x) {
    return 1 / x;
}

/* A row of the table of element-wise ops. Differences of the row's reference give its slope, unless
 * they are too coarse, as in a flat tail or at a huge angle. */
typedef struct curve {
    const char *name;
    double floor; /* the absolute error that is allowed beside the relative one */
    double (*slope)(double x);
} curve;

static const formula_row *row_named(const char *name) {
    size_t i = 0;
    while (strcmp(formula_rows[i].head.name, name) != 0) {
        i++;
        assert_true(i < formula_row_count);
    }
    return &formula_rows[i];
}

static double softplus(double x) {
    return row_named("softplus")->reference((formula_point){{x}});
}

static void assert_near(const curve *c, float x, float found, double expected) {
    double relative = 2e-6 + 3e-7 * fmin(fabsf(x), 200); /* exp may be off by 3 + 2|x| ULP */
    if (!(fabs(found - expected) <= relative * fabs(expected) + c->floor)) {
        fail_msg("%s at %.9g gives %.9g, not %.9g", c->name, x, found, expected);
    }
}

static void check_curve(yk_context *yk, const curve *c, const float *points, size_t count) {
    const formula_row *row = row_named(c->name);
    float *found = test_calloc(2 * count, sizeof *found);
    yk_step_begin(yk);
    yk_tensor x = yk_input(yk, points, YK_F32, YK_SHAPE((int64_t)count));
    yk_tensor y = row->build(&x);
    yk_fetch(y, found, count * sizeof *found);
    yk_fetch(yk_differentiate(yk_sum(y, 0), x), found + count, count * sizeof *found);
    assert_ok(yk, yk_step_end(yk));
    for (size_t i = 0; i < count; i++) {
        formula_point p = {{points[i]}};
        assert_near(c, points[i], found[i], row->reference(p));
        assert_near(c, points[i], found[count + i],
                    c->slope ? c->slope(points[i]) : formula_slope(row, p, 0));
    }
    test_free(found);
}

static void activations_and_their_gradients_hold_from_tiny_to_huge_inputs(void **state) {
    (void)state;
    /* These also keep their digits where they or their slopes are nearly zero. */
    static const curve exact_tails[] = {
        {"sigmoid", FLT_MIN, sigmoid_slope},
        {"softplus", FLT_MIN, sigmoid},
        {"tanh", 4 * FLT_MIN, tanh_slope},
        {"erf", 1e-9, erf_slope},
    };
    static const float sizes[] = {1e-20F, 1e-4F, 20.6F, 45, 100, 1e4F, 1e20F, FLT_MAX};
    float points[401 + 2 * COUNT_OF(sizes)];
    for (size_t i = 0; i < COUNT_OF(points); i++) {
        points[i] =
            i <= 400 ? ((float)i - 200) / 20 : sizes[(i - 401) / 2] * (i % 2 ? 1.0F : -1.0F);
    }
    yk_context *yk = open_devices(1, NULL);
    for (const formula_row *row = formula_rows; row < formula_rows + formula_row_count; row++) {
        if (row->extremes) {
            check_curve(yk, &(curve){row->head.name, 2e-7}, points, COUNT_OF(points));
        }
    }
    for (size_t i = 0; i < COUNT_OF(exact_tails); i++) {
        check_curve(yk, &exact_tails[i], points, COUNT_OF(points));
    }
    yk_close(yk);
}

static void sines_hold_far_from_zero_and_logarithms_near_one(void **state) {
    (void)state;
    float angles[401];
    float ratios[401];
    for (int i = 0; i <= 400; i++) {
        angles[i] = powf((float)(i - 200) / 10, 3);
        ratios[i] = expf(powf((float)(i - 200) / 100, 5));
    }
    yk_context *yk = open_devices(1, NULL);
    check_curve(yk, &(curve){"sin", 2e-7, cos}, angles, COUNT_OF(angles));
    check_curve(yk, &(curve){"cos", 2e-7, negated_sin}, angles, COUNT_OF(angles));
    check_curve(yk, &(curve){"log", 0, reciprocal}, ratios, COUNT_OF(ratios));
    yk_close(yk);
}

/* Four angles for each exponent, from 2^-10 to the largest float. */
static void sines_hold_for_every_size_of_angle(void **state) {
    (void)state;
    enum { EACH = 4, LOWEST = -10, COUNT = EACH * (FLT_MAX_EXP - LOWEST) };
    float *angles = random_floats(COUNT, 3);
    for (int i = 0; i < COUNT; i++) {
        angles[i] = ldexpf(angles[i] * 0.999F + copysignf(1, angles[i]), LOWEST + i / EACH);
    }
    float found[3];
    yk_context *yk = open_devices(1, NULL);
    check_curve(yk, &(curve){"sin", 2e-7, cos}, angles, COUNT);
    check_curve(yk, &(curve){"cos", 2e-7, negated_sin}, angles, COUNT);
    yk_step_begin(yk);
    yk_fetch(yk_sin(yk_input(yk, (float[]){INFINITY, -INFINITY, NAN}, YK_F32, YK_SHAPE(3))), found,
             sizeof found);
    assert_ok(yk, yk_step_end(yk));
    assert_true(isnan(found[0]) && isnan(found[1]) && isnan(found[2]));
    yk_close(yk);
    free(angles);
}

static void a_cast_to_i32_saturates_and_gives_zero_for_a_nan(void **state) {
    (void)state;
    static const float values[] = {NAN,  -NAN,  INFINITY, -INFINITY,     0x1p31F, -0x1p31F,
                                   3e9F, -3e9F, FLT_MAX,  2147483520.0F, -2.75F,  2.75F};
    static const int32_t expected[] = {0,         0,          INT32_MAX, INT32_MIN,
                                       INT32_MAX, INT32_MIN,  INT32_MAX, INT32_MIN,
                                       INT32_MAX, 2147483520, -2,        2};
    int32_t found[COUNT_OF(values)];
    yk_context *yk = open_devices(1, NULL);
    yk_step_begin(yk);
    yk_fetch(yk_cast(yk_input(yk, values, YK_F32, YK_SHAPE(COUNT_OF(values))), YK_I32), found,
             sizeof found);
    assert_ok(yk, yk_step_end(yk));
    assert_memory_equal(found, expected, sizeof found);
    yk_close(yk);
}

static void assert_values(yk_tensor x, const float *expected, size_t count) {
    float found[8];
    assert_ok(yk_tensor_context(x), yk_read(x, found, count * sizeof *found));
    assert_close("values", found, expected, count, 2e-6);
}

#define ASSERT_VALUES(x, ...) \
    assert_values(x, (const float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float))

static yk_tensor gradient(yk_tensor y, yk_tensor x) {
    return yk_differentiate(yk_sum(y, YK_ALL_AXES), x);
}

static void kinks_ties_and_zeros_follow_pytorch(void **state) {
    (void)state;
    yk_context *yk = open_devices(1, NULL);
    yk_step_begin(yk);
    yk_tensor x = yk_input(yk, (float[]){-2, 0, 1, 3}, YK_F32, YK_SHAPE(4));
    ASSERT_VALUES(gradient(yk_abs(x), x), -1, 0, 1, 1);
    ASSERT_VALUES(gradient(yk_leaky_relu(x, 0.25), x), 0.25F, 0.25F, 1, 1);
    ASSERT_VALUES(gradient(yk_clamp(x, 0, 1), x), 0, 1, 1, 0);
    ASSERT_VALUES(yk_clamp(x, -INFINITY, 1), -2, 0, 1, 1);
    ASSERT_VALUES(gradient(yk_minimum(x, yk_scalar(yk, 1)), x), 1, 1, 0.5F, 0);
    ASSERT_VALUES(yk_power(x, 0), 1, 1, 1, 1);
    ASSERT_VALUES(gradient(yk_power(x, 0), x), 0, 0, 0, 0);
    ASSERT_VALUES(gradient(yk_power(x, 1), x), 1, 1, 1, 1);
    ASSERT_VALUES(gradient(yk_power(x, 2), x), -4, 0, 2, 6);
    ASSERT_VALUES(yk_where(yk_greater(x, yk_scalar(yk, 0)), yk_log(x), x), -2, 0, 0, logf(3));
    ASSERT_VALUES(yk_variance(yk_scalar(yk, 5), YK_ALL_AXES, 0), 0);
    ASSERT_VALUES(yk_cast(yk_arange(yk, 3), YK_F32), 0, 1, 2);
    yk_close(yk);
}

static void a_nan_goes_where_pytorch_sends_it(void **state) {
    (void)state;
    yk_context *yk = open_devices(1, NULL);
    yk_step_begin(yk);
    yk_tensor x = yk_input(yk, (float[]){NAN, -1, 0, 2}, YK_F32, YK_SHAPE(2, 2));
    ASSERT_VALUES(gradient(yk_relu(x), x), 1, 0, 0, 1);
    float unit[4];
    assert_ok(yk, yk_read(yk_l2_normalize(x), unit, sizeof unit));
    assert_true(isnan(unit[0]) && isnan(unit[1]));
    assert_close("the finite row", &unit[2], (float[]){0, 1}, 2, 2e-6);
    yk_close(yk);
}

static void softmax_variance_and_losses_keep_their_digits_at_large_values(void **state) {
    (void)state;
    yk_context *yk = open_devices(2, NULL);
    yk_step_begin(yk);
    yk_tensor x = yk_input(yk, (float[]){1e6F, -INFINITY, 1e6F + 1}, YK_F32, YK_SHAPE(3));
    ASSERT_VALUES(yk_softmax(x, 0), (float)sigmoid(-1), 0, (float)sigmoid(1));
    x = yk_input(yk, (float[]){1e6F, 1e6F + 1}, YK_F32, YK_SHAPE(2));
    ASSERT_VALUES(yk_log_softmax(x, 0), (float)-softplus(1), (float)-softplus(-1));
    ASSERT_VALUES(yk_variance(x, 0, 1), 0.5F);
    ASSERT_VALUES(yk_normalize_layer(x, 1, YK_NO_TENSOR, YK_NO_TENSOR, 0), -1, 1);
    yk_tensor one = yk_scalar(yk, 1);
    ASSERT_VALUES(yk_binary_cross_entropy_with_logits(yk_scalar(yk, -1e4F), one, NULL), 1e4F);
    ASSERT_VALUES(yk_binary_cross_entropy_with_logits(yk_scalar(yk, 9), one, NULL),
                  (float)softplus(-9));
    yk_close(yk);
}

enum { ROWS = 7, WIDTH = 3000, DRAWS = ROWS * WIDTH };

/* Within four standard errors, for the first four moments and the neighbours' correlation. */
static void assert_standard_normal(const float *values) {
    static const double expected[] = {0, 1, 0, 3, 0};
    static const double variances[] = {1, 2, 15, 96, 1};
    for (int moment = 0; moment < 5; moment++) {
        double sum = 0;
        for (int i = 0; i < DRAWS; i++) {
            sum += moment < 4 ? pow(values[i], moment + 1) : values[i] * values[(i + 1) % DRAWS];
        }
        assert_true(fabs(sum / DRAWS - expected[moment]) < 4 * sqrt(variances[moment] / DRAWS));
    }
}

static void noise_changes_with_each_step_and_not_with_the_devices(void **state) {
    (void)state;
    static float uniform[DRAWS], normal[DRAWS], expected[2][DRAWS];
    for (int devices = 1; devices <= 3; devices += 2) {
        yk_context *yk = open_devices(devices, YK_OPTIONS(yk_options, .seed = 4));
        yk_set_training(yk, devices == 1);
        for (uint64_t step = 1; step <= 2; step++) {
            yk_step_begin(yk);
            yk_fetch(yk_random_uniform(yk, "z", YK_SHAPE(ROWS, WIDTH)), uniform, sizeof uniform);
            yk_fetch(yk_random_normal(yk, "z", YK_SHAPE(ROWS, WIDTH)), normal, sizeof normal);
            assert_ok(yk, yk_step_end(yk));
            uint64_t key = random_key(4, "z", step, 1);
            for (uint64_t i = 0; i < DRAWS; i++) {
                uint64_t counter = i / WIDTH << 32 | i % WIDTH;
                expected[0][i] = random_uniform(random_key(4, "z", step, 0), counter);
                expected[1][i] = (float)(sqrt(-2 * log1p(-(double)random_uniform(key, counter))) *
                                         cos(2 * M_PI * random_uniform(~key, counter)));
            }
            assert_memory_equal(uniform, expected[0], sizeof uniform);
            assert_close("normal noise", normal, expected[1], DRAWS, 2e-6);
            assert_standard_normal(normal);
        }
        assert_ok(yk, yk_wait(yk));
        assert_true(yk_device_usage_at(yk, 0)->samples <= 2 * DIVIDE_UP(ROWS, (uint64_t)devices));
        yk_close(yk);
    }
}

/* The groups {1, 3}, {10, 20} and {6}: 52 in squares, and 5 values less 3 groups. */
static void groups_of_samples_pool_their_running_statistics(void **state) {
    (void)state;
    yk_context *yk = open_devices(2, NULL);
    float found[5];
    yk_step_begin(yk);
    yk_tensor x = yk_input(yk, (float[]){1, 3, 10, 20, 6}, YK_F32, YK_SHAPE(5, 1));
    yk_fetch(
        yk_batch_norm(x, "bn", YK_OPTIONS(yk_batch_norm_options, .momentum = 0.5, .group_size = 2)),
        found, sizeof found);
    assert_ok(yk, yk_step_end(yk));
    assert_close("the result", found, (float[]){-1, 1, -1, 1, 0}, 5, 1e-5);
    assert_ok(yk, yk_parameter_read(yk, "bn.running_mean", &found[0], sizeof(float)));
    assert_ok(yk, yk_parameter_read(yk, "bn.running_var", &found[1], sizeof(float)));
    assert_close("the statistics", found, (float[]){4, 13.5F}, 2, 1e-6);
    yk_close(yk);
}

static uint64_t bytes_sent_by_a_norm(int64_t group_size) {
    enum { BATCH = 8, CHANNELS = 3 };
    float *values = random_floats((size_t)BATCH * CHANNELS, 1);
    yk_context *yk = open_devices(2, NULL);
    yk_step_begin(yk);
    yk_tensor x = yk_input(yk, values, YK_F32, YK_SHAPE(BATCH, CHANNELS));
    yk_tensor y = yk_normalize_batch(x, group_size, YK_NO_TENSOR, YK_NO_TENSOR, 0.1, NULL, NULL);
    yk_fetch(gradient(yk_sin(y), x), values, sizeof(float) * BATCH * CHANNELS);
    assert_ok(yk, yk_step_end(yk));
    assert_ok(yk, yk_wait(yk));
    uint64_t sent = yk_device_usage_at(yk, 0)->sent_bytes + yk_device_usage_at(yk, 1)->sent_bytes;
    assert_true(yk_device_usage_at(yk, 1)->samples > 0);
    yk_close(yk);
    free(values);
    return sent;
}

static void groups_within_shares_need_no_exchange(void **state) {
    (void)state;
    assert_true(bytes_sent_by_a_norm(0) > 0);
    assert_int_equal(bytes_sent_by_a_norm(2), 0);
    assert_int_equal(bytes_sent_by_a_norm(4), 0);
}

static void norm_layers_have_pytorchs_keys_and_defaults(void **state) {
    (void)state;
    static const char *const keys[] = {"ln.weight", "ln.bias", "rms.weight", "gn.weight"};
    yk_context *yk = open_devices(1, NULL);
    yk_step_begin(yk);
    yk_tensor x = yk_input(yk, (float[]){0, 0.002F}, YK_F32, YK_SHAPE(1, 2));
    float standard = 0.001F / sqrtf(1e-6F + 1e-5F);
    ASSERT_VALUES(yk_layer_norm(x, "ln", NULL), -standard, standard);
    ASSERT_VALUES(yk_rms_norm(x, "rms", NULL), 0, 0.002F / sqrtf(2e-6F + FLT_EPSILON));
    ASSERT_VALUES(yk_group_norm(x, "gn", 1, YK_OPTIONS(yk_norm_options, .no_bias = true)),
                  -standard, standard);
    yk_layer_norm(x, "bare", YK_OPTIONS(yk_norm_options, .no_parameters = true));
    assert_ok(yk, yk_step_end(yk));
    assert_int_equal(yk_parameter_count(yk), COUNT_OF(keys));
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        assert_string_equal(yk_parameter_at(yk, i)->name, keys[i]);
    }
    yk_close(yk);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(activations_and_their_gradients_hold_from_tiny_to_huge_inputs),
        cmocka_unit_test(sines_hold_far_from_zero_and_logarithms_near_one),
        cmocka_unit_test(sines_hold_for_every_size_of_angle),
        cmocka_unit_test(a_cast_to_i32_saturates_and_gives_zero_for_a_nan),
        cmocka_unit_test(kinks_ties_and_zeros_follow_pytorch),
        cmocka_unit_test(a_nan_goes_where_pytorch_sends_it),
        cmocka_unit_test(softmax_variance_and_losses_keep_their_digits_at_large_values),
        cmocka_unit_test(noise_changes_with_each_step_and_not_with_the_devices),
        cmocka_unit_test(groups_of_samples_pool_their_running_statistics),
        cmocka_unit_test(groups_within_shares_need_no_exchange),
        cmocka_unit_test(norm_layers_have_pytorchs_keys_and_defaults),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
