/* yk_step_end_deferred: two steps in flight, with the verdicts kept on the devices. */
#include "support/deferred_runs.h"
#include "support/scratch.h"
#include "support/training.h"

#include <math.h>
#include <stdlib.h>

static void compare_runs(const char *folder, int devices, const yk_options *options,
                         uint64_t seed) {
    scratch_name files[] = {scratch_file(folder, "waiting"), scratch_file(folder, "deferring")};
    eventful_run waiting =
        run_eventfully(open_devices(devices, options), seed, false, files[0].path);
    eventful_run deferring =
        run_eventfully(open_devices(devices, options), seed, true, files[1].path);
    assert_same_runs(&waiting, &deferring);
    assert_true((waiting.skipped_updates > 0) == (options->precision == YK_F16));
    assert_true(same_bytes(files[0].path, files[1].path));
}

static void deferring_changes_no_bit_of_an_eventful_run(void **state) {
    const char *rounds = getenv("YOKE_TEST_ROUNDS");
    for (uint64_t seed = 1; seed <= (rounds ? strtoull(rounds, NULL, 10) : 1); seed++) {
        compare_runs(*state, 1, YK_OPTIONS(yk_options, .precision = YK_F16), seed);
        compare_runs(*state, 2, YK_OPTIONS(yk_options, .precision = YK_F16), seed + 100);
        compare_runs(*state, 2, YK_OPTIONS(yk_options, .precision = YK_F32), seed + 200);
    }
}

/* The gradient of "w" is `slope`, and passes through f16 times the loss scale. */
static void record_half_step(yk_context *yk, yk_optimizer *optimizer, float slope, float *seen) {
    yk_step_begin(yk);
    yk_tensor ones = yk_input(yk, (float[]){1, 1}, YK_F32, YK_SHAPE(2, 1));
    yk_tensor w =
        yk_parameter(yk, "w", YK_SHAPE(1, 1), YK_OPTIONS(yk_parameter_options, .center = 1));
    yk_tensor slopes = yk_input(yk, (float[]){slope / 2, slope / 2}, YK_F32, YK_SHAPE(2, 1));
    yk_fetch(w, seen, sizeof *seen);
    yk_minimize(optimizer, yk_sum(yk_multiply(yk_matmul(ones, w), slopes), YK_ALL_AXES));
}

/* A steady gradient moves a weight by Adam's rate only if the count and the moments are right. A
 * slope of 2 overflows f16 at the first scale and not at half of it. */
static void the_step_behind_an_overflow_has_the_lower_scale_and_the_same_rate(void **state) {
    (void)state;
    for (int devices = 1; devices <= 2; devices++) {
        yk_context *yk = open_devices(devices, YK_OPTIONS(yk_options, .precision = YK_F16));
        yk_optimizer *adam =
            create_optimizer(yk, YK_OPTIONS(yk_optimizer_options, .kind = YK_ADAM,
                                            .learning_rate = 0.1, .warmup_updates = 10));
        const float slopes[] = {2, 2, 2, INFINITY, 2, 2};
        const float expected[] = {1, 1, 0.99F, 0.97F, 0.97F, 0.94F};
        float seen[6];
        for (int step = 0; step < 6; step++) {
            record_half_step(yk, adam, slopes[step], &seen[step]);
            assert_ok(yk, yk_step_end_deferred(yk));
            assert_int_equal(yk_finished_steps(yk), step);
        }
        assert_ok(yk, yk_wait(yk));
        assert_int_equal(yk_finished_steps(yk), 6);
        assert_close("weights", seen, expected, 6, 1e-5);
        assert_value(yk, "w", 0.9);
        assert_int_equal(yk_loss_scale(yk), 16384);
        assert_int_equal(yk_optimizer_update_count(adam), 4);
        yk_close(yk);
    }
}

/* Freezing lets one optimizer make two updates in a step. Only the first of them overflows. */
static void the_host_and_the_devices_agree_on_two_updates_by_one_optimizer(void **state) {
    yk_context *yk = *state;
    assert_ok(yk, yk_set_loss_scaling(yk, YK_OPTIONS(yk_loss_scaling_options, .scale = 8)));
    yk_optimizer *warming =
        create_optimizer(yk, YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD, .learning_rate = 1,
                                        .warmup_updates = 4));
    for (int step = 0; step < 2; step++) {
        yk_step_begin(yk);
        yk_tensor losses[] = {linear_loss(unit_weight(yk, "a"), step ? 1 : INFINITY),
                              linear_loss(unit_weight(yk, "b"), 1)};
        yk_minimize(warming, losses[0]);
        assert_ok(yk, yk_freeze(yk, "a", true));
        yk_minimize(warming, losses[1]);
        assert_ok(yk, yk_freeze(yk, "a", false));
        assert_ok(yk, yk_step_end_deferred(yk));
    }
    assert_int_equal(yk_loss_scale(yk), 4);
    assert_int_equal(yk_optimizer_update_count(warming), 1);
    assert_value(yk, "a", 0.75);
    assert_value(yk, "b", 0.75);
}

/* It takes 1 from the row `id + 1` of a table of three ones, and fetches their sum before that.
 * Without an optimizer, it only gathers that gradient. */
static void record_lookup(yk_context *yk, yk_optimizer *descent, int32_t id, float *sum) {
    yk_step_begin(yk);
    yk_tensor table =
        yk_parameter(yk, "table", YK_SHAPE(3, 1), YK_OPTIONS(yk_parameter_options, .center = 1));
    yk_tensor ids = yk_add(yk_input(yk, (int32_t[]){id, id}, YK_I32, YK_SHAPE(2)),
                           yk_constant(yk, &(int32_t){1}, YK_I32, YK_SHAPE(1)));
    yk_fetch(yk_sum(table, YK_ALL_AXES), sum, sizeof *sum);
    yk_backward(yk_mean(yk_lookup(table, ids), YK_ALL_AXES));
    yk_update(descent);
}

static void a_late_refusal_discards_the_step_behind_it(void **state) {
    yk_context *yk = *state;
    yk_optimizer *descent = sgd(yk, 1, NULL);
    float sums[] = {-1, -1, -1, -1};
    const int32_t ids[] = {-1, 0, 2};
    for (int step = 0; step < 3; step++) {
        record_lookup(yk, descent, ids[step], &sums[step]);
        assert_ok(yk, yk_step_end_deferred(yk));
    }
    record_lookup(yk, descent, 1, &sums[3]);
    assert_int_equal(yk_step_end_deferred(yk), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), "a deferred step was refused");
    assert_contains(yk_error(yk), "yk_lookup: element 0 of the indices [2] is 3");
    assert_ok(yk, yk_wait(yk));
    assert_close("sums", sums, (float[]){3, 2, -1, -1}, 4, 0);
    assert_values(yk, "table", (float[]){0, 0, 1}, 3);
    assert_int_equal(yk_finished_steps(yk), 2);
    assert_int_equal(yk_optimizer_update_count(descent), 2);
}

/* Such a step could not be taken back once the next had been recorded. */
static void a_step_that_creates_parameters_is_refused_at_once(void **state) {
    yk_context *yk = *state;
    float sum = -1;
    record_lookup(yk, sgd(yk, 1, NULL), -2, &sum);
    assert_int_equal(yk_step_end_deferred(yk), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), "is -1, and not from 0 to 2");
    assert_int_equal(yk_parameter_count(yk), 0);
    assert_true(sum == -1);
}

/* A refused step leaves the choice to the next step, whose shapes may call for another. */
static void a_step_that_places_parameters_is_refused_at_once(void **state) {
    yk_context *yk = *state;
    yk_optimizer *descent = sgd(yk, 1, NULL);
    float sum;
    record_lookup(yk, descent, 0, &sum);
    assert_ok(yk, yk_step_end_deferred(yk));
    assert_ok(yk, yk_set_placement(yk, NULL));
    record_lookup(yk, descent, 7, &sum);
    assert_int_equal(yk_step_end_deferred(yk), YK_ERROR_ARGUMENT);
    assert_int_equal(yk_finished_steps(yk), 1);
}

static void a_checkpoint_behind_a_refused_step_lacks_that_step(void **state) {
    scratch_name files[] = {scratch_file(*state, "before"), scratch_file(*state, "behind")};
    yk_context *yk = open_devices(2, NULL);
    yk_optimizer *adam = create_adamw(yk);
    float sum;
    for (int i = 0; i < 2; i++) {
        record_lookup(yk, adam, i ? 7 : 0, &sum);
        assert_ok(yk, yk_step_end_deferred(yk));
        assert_ok(yk, yk_checkpoint_save(yk, files[i].path, NULL, 0));
    }
    assert_true(same_bytes(files[0].path, files[1].path));
    assert_int_equal(yk_wait(yk), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), "is 8, and not from 0 to 2");
    assert_ok(yk, yk_wait(yk));
    yk_close(yk);
}

static void a_step_that_is_refused_at_once_leaves_the_one_before_it_whole(void **state) {
    yk_context *yk = *state;
    yk_optimizer *descent = sgd(yk, 1, NULL);
    float sums[] = {-1, -1, -1};
    for (int step = 0; step < 3; step++) {
        record_lookup(yk, descent, 0, &sums[step]);
        if (step == 2) {
            yk_refuse(yk, "no more");
        }
        assert_int_equal(yk_step_end_deferred(yk), step == 2 ? YK_ERROR_ARGUMENT : YK_OK);
    }
    assert_close("sums", sums, (float[]){3, 2, -1}, 3, 0);
    assert_int_equal(yk_finished_steps(yk), 2);
}

/* The refused step would have consumed the gradient, and the step behind it moves the table. */
static void a_gathered_gradient_outlives_a_refusal_and_a_new_placement(void **state) {
    yk_context *yk = *state;
    yk_optimizer *descent = sgd(yk, 1, NULL);
    float sum;
    record_lookup(yk, NULL, -1, &sum);
    assert_ok(yk, yk_step_end_deferred(yk));
    record_lookup(yk, descent, 7, &sum);
    assert_ok(yk, yk_step_end_deferred(yk));
    assert_ok(yk, yk_set_placement(yk, YK_OPTIONS(yk_placement_options, .split = "table")));
    for (int attempt = 0; attempt < 2; attempt++) {
        record_lookup(yk, descent, 1, &sum);
        assert_int_equal(yk_step_end_deferred(yk), attempt ? YK_OK : YK_ERROR_ARGUMENT);
    }
    assert_values(yk, "table", (float[]){0, 1, 0}, 3);
}

/* A caller that gives up here may free the place of the earlier step's fetch. */
static void a_read_or_a_verification_that_fails_leaves_no_step_deferred(void **state) {
    yk_context *yk = *state;
    yk_optimizer *descent = sgd(yk, 1, NULL);
    for (int step = 0; step < 3; step++) {
        float sum = -1;
        record_lookup(yk, descent, 0, &sum);
        assert_ok(yk, yk_step_end_deferred(yk));
        yk_step_begin(yk);
        yk_tensor refused = yk_refuse(yk, "no more");
        assert_int_equal(step == 1 ? yk_read(refused, &(float){0}, sizeof(float))
                                   : yk_verify(yk, NULL),
                         YK_ERROR_ARGUMENT);
        assert_int_equal(yk_finished_steps(yk), step + 1);
        assert_true(sum == (float)(3 - step));
    }
}

static void closing_writes_no_fetch(void **state) {
    (void)state;
    yk_context *yk = open_devices(1, NULL);
    float sum = -1;
    yk_step_begin(yk);
    yk_fetch(yk_sum(yk_full(yk, YK_SHAPE(3), 1), YK_ALL_AXES), &sum, sizeof sum);
    assert_ok(yk, yk_step_end_deferred(yk));
    yk_close(yk);
    assert_true(sum == -1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(deferring_changes_no_bit_of_an_eventful_run),
        cmocka_unit_test(the_step_behind_an_overflow_has_the_lower_scale_and_the_same_rate),
        ON_TWO(the_host_and_the_devices_agree_on_two_updates_by_one_optimizer),
        ON_TWO(a_late_refusal_discards_the_step_behind_it),
        ON_TWO(a_step_that_creates_parameters_is_refused_at_once),
        ON_TWO(a_step_that_places_parameters_is_refused_at_once),
        SCRATCH_TEST(a_checkpoint_behind_a_refused_step_lacks_that_step),
        ON_TWO(a_step_that_is_refused_at_once_leaves_the_one_before_it_whole),
        ON_TWO(a_gathered_gradient_outlives_a_refusal_and_a_new_placement),
        ON_TWO(a_read_or_a_verification_that_fails_leaves_no_step_deferred),
        cmocka_unit_test(closing_writes_no_fetch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
