/* What lasts from step to step: initial values, kept tensors, blended copies and layers' modes. */
#include "base/numbers.h"
#include "base/random.h"
#include "base/text.h"
#include "runtime/parts.h"
#include "support/training.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The caller frees the result. */
static float *initial_values(int devices, uint64_t max_buffer_bytes, int64_t count,
                             const yk_parameter_options *options) {
    yk_context *yk =
        open_devices(devices, YK_OPTIONS(yk_options, .max_buffer_bytes = max_buffer_bytes));
    yk_step_begin(yk);
    yk_parameter(yk, "w", YK_SHAPE(count), options);
    assert_ok(yk, yk_step_end(yk));
    float *values = malloc((size_t)count * sizeof *values);
    assert_ok(yk, yk_parameter_read(yk, "w", values, (size_t)count * sizeof *values));
    assert_ok(yk, yk_replicas_check(yk));
    yk_close(yk);
    return values;
}

/* It has more elements than the host holds at a time, and its tiles end elsewhere. */
static void a_large_uniform_parameter_is_drawn_by_position(void **state) {
    (void)state;
    enum { COUNT = 4500007 };
    float *values =
        initial_values(2, 3 * MIB, COUNT, YK_OPTIONS(yk_parameter_options, .spread = 1));
    uint64_t key = random_key(0, "w", 0, 0);
    for (uint64_t i = 0; i < COUNT; i++) {
        if (values[i] != 2 * random_uniform(key, i) - 1) {
            fail_msg("element %d is wrong", (int)i);
        }
    }
    free(values);
}

static void normal_draws_have_the_right_moments_however_they_are_cut(void **state) {
    (void)state;
    enum { COUNT = 200003 };
    const yk_parameter_options normal = {.initializer = YK_INIT_NORMAL, .center = 3, .spread = 2};
    float *values = initial_values(1, 0, COUNT, &normal);
    float *fewer = initial_values(2, 65536, COUNT / 3, &normal);
    assert_memory_equal(values, fewer, COUNT / 3 * sizeof(float));
    double sums[4] = {0}; /* of z, its square, its fourth power, and its product with a neighbour */
    for (int i = 0; i < COUNT; i++) {
        double z = (values[i] - 3) / 2;
        sums[0] += z;
        sums[1] += z * z;
        sums[2] += z * z * z * z;
        sums[3] += z * (values[(i + 1) % COUNT] - 3) / 2;
    }
    const double means[] = {0, 1, 3, 0};
    const double variances[] = {1, 2, 96, 1};
    for (int i = 0; i < 4; i++) {
        assert_true(fabs(sums[i] / COUNT - means[i]) < 5 * sqrt(variances[i] / COUNT));
    }
    free(values);
    free(fewer);
}

static void constants_and_given_data_initialise_once(void **state) {
    yk_context *yk = *state;
    float data[] = {1, 2, 3};
    const yk_parameter_options given = {.initializer = YK_INIT_DATA, .data = data};
    yk_step_begin(yk);
    yk_parameter(yk, "w", YK_SHAPE(3), YK_OPTIONS(yk_parameter_options, .data = data));
    assert_refused(yk, "needs both YK_INIT_DATA and data");
    yk_parameter(yk, "w", YK_SHAPE(3),
                 YK_OPTIONS(yk_parameter_options, .initializer = YK_INIT_CONSTANT, .spread = 1));
    assert_refused(yk, "draws nothing");
    yk_parameter(yk, "given", YK_SHAPE(3), &given);
    data[0] = 9;
    yk_parameter(yk, "given", YK_SHAPE(3), &given);
    yk_parameter(yk, "flat", YK_SHAPE(2),
                 YK_OPTIONS(yk_parameter_options, .initializer = YK_INIT_CONSTANT, .center = -4));
    assert_ok(yk, yk_step_end(yk));
    assert_values(yk, "given", (float[]){1, 2, 3}, 3);
    assert_values(yk, "flat", (float[]){-4, -4}, 2);
}

/* There are more names than buckets. */
static void names_are_found_and_those_of_a_refused_step_are_forgotten(void **state) {
    yk_context *yk = *state;
    enum { COUNT = 2 * PARAMETER_BUCKETS };
    for (int round = 0; round < 2; round++) {
        yk_step_begin(yk);
        for (int i = 0; i < COUNT; i++) {
            unit_weight(yk, phrase_format("w%d", round * COUNT + i).text);
        }
        assert_ok(yk, round == 0 ? yk_step_end(yk) : YK_OK);
    }
    yk_step_begin(yk);
    for (int i = 0; i < 2 * COUNT; i++) {
        assert_ptr_equal(yk_parameter_find(yk, phrase_format("w%d", i).text),
                         yk_parameter_at(yk, (size_t)i));
    }
    assert_int_equal(yk_parameter_count(yk), COUNT);
}

static void assert_kept(yk_context *yk, const char *name, const float *expected, size_t count) {
    float *values = malloc(count * sizeof *values);
    yk_step_begin(yk);
    yk_fetch(yk_kept(yk, name, YK_NO_TENSOR), values, count * sizeof *values);
    assert_ok(yk, yk_step_end(yk));
    assert_close(name, values, expected, count, 1e-6);
    free(values);
}

/* Once with the batch first, and once in the middle, as recurrent layers have it. */
static void a_recurrent_state_stays_where_its_rows_are(void **state) {
    (void)state;
    enum { ROWS = 7, WIDTH = 600, COUNT = ROWS * WIDTH };
    float *x = random_floats(COUNT, 1);
    static float expected[COUNT];
    for (int axis = 0; axis < 2; axis++) {
        yk_context *yk =
            open_devices(3, YK_OPTIONS(yk_options, .shares = "4,0,1", .max_buffer_bytes = 8192));
        uint64_t recordings = 0;
        for (int step = 0; step < 4; step++) {
            recordings = yk_device_usage_at(yk, 0)->recordings;
            yk_step_begin(yk);
            yk_tensor input = yk_transpose(yk_input(yk, x, YK_F32, YK_SHAPE(ROWS, WIDTH)), 0, axis);
            yk_tensor earlier = yk_kept(yk, "h", yk_scalar(yk, 0));
            yk_keep(yk_add(yk_multiply(earlier, yk_scalar(yk, 0.5F)), input), "h");
            assert_ok(yk, yk_step_end(yk));
            assert_ok(yk, yk_wait(yk));
        }
        assert_int_equal(yk_device_usage_at(yk, 0)->recordings, recordings);
        for (size_t d = 0; d < 3; d++) {
            assert_int_equal(yk_device_usage_at(yk, d)->sent_bytes, 0);
        }
        for (int i = 0; i < COUNT; i++) {
            expected[axis ? i % WIDTH * ROWS + i / WIDTH : i] = 1.875F * x[i];
        }
        assert_kept(yk, "h", expected, COUNT);
        yk_close(yk);
    }
    free(x);
}

static void a_kept_tensor_can_change_shape_and_mix_its_own_rows(void **state) {
    yk_context *yk = *state;
    yk_step_begin(yk);
    yk_keep(yk_input(yk, (float[]){1, 2, 3, 4}, YK_F32, YK_SHAPE(2, 2)), "a");
    assert_ok(yk, yk_step_end(yk));
    yk_step_begin(yk);
    yk_tensor a = yk_kept(yk, "a", YK_NO_TENSOR);
    yk_keep(yk_add(a, yk_transpose(a, 0, 1)), "a");
    yk_keep(yk_sum(a, 0), "sums");
    assert_ok(yk, yk_step_end(yk));
    assert_kept(yk, "a", (float[]){2, 5, 5, 8}, 4);
    assert_kept(yk, "sums", (float[]){4, 6}, 2);
    yk_step_begin(yk);
    yk_keep(yk_sum(yk_kept(yk, "a", YK_NO_TENSOR), 1), "a");
    assert_ok(yk, yk_step_end(yk));
    assert_kept(yk, "a", (float[]){7, 13}, 2);
}

static void keeping_and_releasing_take_effect_only_in_a_step_that_succeeds(void **state) {
    yk_context *yk = *state;
    yk_step_begin(yk);
    yk_scope_begin(yk, "net");
    yk_keep(unit_weight(yk, "w"), "old");
    yk_scope_end(yk);
    assert_ok(yk, yk_step_end(yk));

    yk_step_begin(yk);
    yk_keep(yk_scalar(yk, 5), "new");
    yk_keep(yk_scalar(yk, 6), "net.old");
    assert_ok(yk, yk_release(yk, "net.old"));
    yk_kept(yk, "net.old", YK_NO_TENSOR);
    assert_refused(yk, "yk_kept: nothing is kept as \"net.old\"");
    yk_kept(yk, "new", YK_NO_TENSOR);
    assert_refused(yk, "nothing is kept as \"new\"");
    yk_backward(yk_kept(yk, "net.old", YK_NO_TENSOR));
    assert_refused(yk, "depends on no parameter");
    assert_kept(yk, "net.old", &(float){1}, 1);

    yk_step_begin(yk);
    yk_keep(yk_kept(yk, "net.old", YK_NO_TENSOR), "new");
    assert_ok(yk, yk_release(yk, "net.old"));
    assert_ok(yk, yk_step_end(yk));
    assert_int_equal(yk_release(yk, "net.old"), YK_ERROR_ARGUMENT);
    assert_kept(yk, "new", &(float){1}, 1);
    assert_ok(yk, yk_release(yk, "new"));
    assert_int_equal(yk_release(yk, "new"), YK_ERROR_ARGUMENT);
}

static void blending_copies_first_then_averages_on_all_replicas(void **state) {
    yk_context *yk = *state;
    enum { COUNT = 20000 };
    float *first = random_floats(COUNT, 1);
    float *second = random_floats(COUNT, 2);
    for (int32_t round = 1; round <= 2; round++) {
        assert_ok(
            yk, yk_parameter_write(yk, "w", round == 1 ? first : second, YK_F32, YK_SHAPE(COUNT)));
        assert_ok(yk, yk_parameter_write(yk, "count", &round, YK_I32, YK_SCALAR_SHAPE));
        assert_ok(yk, yk_parameters_blend(yk, NULL, "ema", 0.25));
    }
    assert_int_equal(yk_parameter_count(yk), 4);
    for (int i = 0; i < COUNT; i++) {
        first[i] = 0.75F * first[i] + 0.25F * second[i];
    }
    assert_values(yk, "ema.w", first, COUNT);
    int32_t count;
    assert_ok(yk, yk_parameter_read(yk, "ema.count", &count, sizeof count));
    assert_int_equal(count, 2);
    assert_ok(yk, yk_parameters_blend(yk, "ema", "", 1));
    assert_values(yk, "w", first, COUNT);
    assert_ok(yk, yk_replicas_check(yk));
    assert_int_equal(graph_of(yk)->training_steps, 0);
    free(first);
    free(second);
}

static void a_refused_blend_changes_nothing(void **state) {
    yk_context *yk = *state;
    assert_ok(yk, yk_parameter_write(yk, "a.x", &(float){1}, YK_F32, YK_SHAPE(1)));
    assert_ok(yk, yk_parameter_write(yk, "a.y", &(float){2}, YK_F32, YK_SHAPE(1)));
    assert_ok(yk, yk_parameter_write(yk, "b.y", (float[]){3, 4}, YK_F32, YK_SHAPE(2)));
    static const struct {
        const char *from;
        double weight;
        const char *words;
    } wrong[] = {{"a", 1, "\"a.y\" is f32 [1], but \"b.y\" is f32 [2]"},
                 {"c", 1, "no parameter lies under \"c.\""},
                 {"b.", 1, "the same"},
                 {"a", 2, "the weight 2"}};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        assert_int_equal(yk_parameters_blend(yk, wrong[i].from, "b", wrong[i].weight),
                         YK_ERROR_ARGUMENT);
        assert_contains(yk_error(yk), wrong[i].words);
    }
    assert_int_equal(yk_parameter_count(yk), 3);
    yk_step_begin(yk);
    assert_int_equal(yk_parameters_blend(yk, "a", "c", 1), YK_ERROR_ARGUMENT);
    assert_ok(yk, yk_step_end(yk));
}

static void a_scope_can_evaluate_while_the_rest_trains(void **state) {
    yk_context *yk = *state;
    yk_optimizer *optimizer = sgd(yk, 0.1, NULL);
    assert_ok(yk, yk_set_scope_training(yk, "body", false));
    assert_ok(yk, yk_set_scope_training(yk, "head.calm", false));
    assert_ok(yk, yk_set_scope_training(yk, "haed", false));
    float dropped[2][2];
    for (int round = 0; round < 2; round++) {
        yk_step_begin(yk);
        yk_tensor x = yk_input(yk, (float[]){1, 3}, YK_F32, YK_SHAPE(2, 1));
        yk_tensor y = yk_add(yk_batch_norm(x, "body.bn", NULL), yk_batch_norm(x, "head.bn", NULL));
        yk_scope_begin(yk, "head");
        yk_fetch(yk_dropout(x, "calm", 1), dropped[0], sizeof dropped[0]);
        yk_fetch(yk_dropout(x, "wild", 1), dropped[1], sizeof dropped[1]);
        yk_scope_end(yk);
        yk_minimize(optimizer, yk_sum(y, YK_ALL_AXES));
        if (round == 0) {
            assert_refused(yk, "yk_set_scope_training: \"haed\" in the filter");
            assert_ok(yk, yk_set_scope_training(yk, "haed", true));
        }
    }
    assert_ok(yk, yk_step_end(yk));
    assert_close("dropped", dropped[0], (float[]){1, 3}, 2, 0);
    assert_close("dropped", dropped[1], (float[]){0, 0}, 2, 0);
    assert_value(yk, "body.bn.running_mean", 0);
    assert_value(yk, "head.bn.running_mean", 0.2);

    yk_step_begin(yk);
    yk_scope_begin(yk, "body");
    assert_false(yk_is_training(yk));
    assert_ok(yk, yk_set_scope_training(yk, "body", true));
    assert_true(yk_is_training(yk));
    yk_set_training(yk, false);
    assert_false(yk_is_training(yk));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_large_uniform_parameter_is_drawn_by_position),
        cmocka_unit_test(normal_draws_have_the_right_moments_however_they_are_cut),
        ON_TWO(constants_and_given_data_initialise_once),
        ON_TWO(names_are_found_and_those_of_a_refused_step_are_forgotten),
        cmocka_unit_test(a_recurrent_state_stays_where_its_rows_are),
        ON_TWO(a_kept_tensor_can_change_shape_and_mix_its_own_rows),
        ON_TWO(keeping_and_releasing_take_effect_only_in_a_step_that_succeeds),
        ON_TWO(blending_copies_first_then_averages_on_all_replicas),
        ON_TWO(a_refused_blend_changes_nothing),
        ON_TWO(a_scope_can_evaluate_while_the_rest_trains),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
