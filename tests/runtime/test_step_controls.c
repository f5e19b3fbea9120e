/* Calls that steer a step: seeds of gradients, conditions, random keys, the precision and the batch
 * axis. */
#include "base/numbers.h"
#include "support/training.h"

#include <stdlib.h>
#include <string.h>

static void assert_is(yk_tensor x, const float *expected, size_t count) {
    float found[8];
    assert_ok(x.context, yk_read(x, found, count * sizeof(float)));
    assert_close("value", found, expected, count, 1e-6);
}

static void one_pass_takes_several_seeds_and_stops_at_each_operand(void **state) {
    yk_context *yk = *state;
    yk_step_begin(yk);
    yk_tensor x = yk_input(yk, (float[]){1, 2}, YK_F32, YK_SHAPE(2));
    yk_tensor unused = yk_scale(x, 5);
    yk_tensor tripled = yk_scale(x, 3);
    yk_tensor results[] = {yk_multiply(tripled, x), yk_square(x), tripled};
    yk_tensor seeds[] = {yk_constant(yk, (float[]){10, 100}, YK_F32, YK_SHAPE(2)), YK_NO_TENSOR,
                         YK_NO_TENSOR};
    yk_tensor operands[] = {x, tripled, unused, x, yk_negate(x)};
    yk_tensor gradients[COUNT_OF(operands)];
    yk_differentiate_all(results, seeds, 3, operands, gradients, COUNT_OF(operands));
    assert_is(gradients[0], (float[]){10 * 3 + 2, 100 * 6 + 4}, 2);
    assert_is(gradients[1], (float[]){10 * 1 + 1, 100 * 2 + 1}, 2);
    assert_true(!gradients[2].context && !gradients[3].context && !gradients[4].context);

    seeds[1] = yk_scalar(yk, 1);
    yk_differentiate_all(results, seeds, 3, operands, gradients, 1);
    assert_null(gradients[0].context);
    assert_refused(yk, "yk_differentiate_all: seed 2 is [], and its result is [2]");
    yk_differentiate_all((yk_tensor[]){yk_scalar(yk, 1)}, seeds + 2, 1, operands, gradients, 1);
    assert_refused(yk, "is from a step that has ended");
}

static yk_status step_that_requires(yk_context *yk, yk_optimizer *optimizer, float last) {
    yk_step_begin(yk);
    yk_tensor x = yk_input(yk, (float[]){1, 2, 3, last}, YK_F32, YK_SHAPE(4));
    char message[] = "a sample is negative";
    yk_require(yk_greater(x, yk_scalar(yk, 0)), message);
    memset(message, 'x', sizeof message - 1);
    yk_minimize(optimizer, linear_loss(unit_weight(yk, "w"), 1));
    yk_status status = yk_step_end_deferred(yk);
    return status == YK_OK ? yk_wait(yk) : status;
}

static void a_condition_that_fails_on_one_device_refuses_the_step(void **state) {
    yk_context *yk = *state;
    yk_optimizer *optimizer = sgd(yk, 0.25, NULL);
    assert_ok(yk, step_that_requires(yk, optimizer, 4));
    assert_int_equal(step_that_requires(yk, optimizer, -4), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), "a sample is negative");
    assert_value(yk, "w", 0.75);
}

static void a_key_repeats_a_mask_in_a_later_step_and_serves_once(void **state) {
    yk_context *yk = *state;
    float masks[3][2][64];
    for (int step = 0; step < 3; step++) {
        yk_step_begin(yk);
        yk_set_random_key(yk, step < 2 ? 7 : 8);
        for (int use = 0; use < 2; use++) {
            yk_tensor mask = yk_dropout(yk_full(yk, YK_SHAPE(4, 16), 1), "mask", 0.5);
            yk_fetch(mask, masks[step][use], sizeof masks[0][0]);
        }
        assert_ok(yk, yk_step_end(yk));
    }
    assert_memory_equal(masks[0][0], masks[1][0], sizeof masks[0][0]);
    assert_memory_not_equal(masks[0][0], masks[2][0], sizeof masks[0][0]);
    assert_memory_not_equal(masks[0][1], masks[1][1], sizeof masks[0][0]);
}

/* f16 rounds 2049 to 2048, and bf16 also rounds 257 to 256. */
static void assert_product(yk_context *yk, float first, float second) {
    yk_step_begin(yk);
    yk_tensor x = yk_input(yk, (float[]){257, 2049}, YK_F32, YK_SHAPE(2, 1));
    yk_tensor w =
        yk_parameter(yk, "w", YK_SHAPE(1, 1), YK_OPTIONS(yk_parameter_options, .center = 1));
    assert_is(yk_matmul(x, w), (float[]){first, second}, 2);
    assert_ok(yk, yk_step_end(yk));
}

static void the_precision_can_change_between_steps(void **state) {
    yk_context *yk = *state;
    assert_product(yk, 257, 2049);
    assert_ok(yk, yk_set_precision(yk, YK_BF16));
    assert_product(yk, 256, 2048);
    yk_set_autocast(yk, false);
    assert_product(yk, 257, 2049);
    yk_set_autocast(yk, true);
    assert_ok(yk, yk_set_precision(yk, YK_F16));
    assert_product(yk, 257, 2048);
    assert_ok(yk, yk_set_precision(yk, YK_F32));
    assert_product(yk, 257, 2049);

    assert_int_equal(yk_set_precision(yk, YK_I32), YK_ERROR_ARGUMENT);
    assert_ok(yk, yk_set_loss_scaling(yk, YK_OPTIONS(yk_loss_scaling_options, .scale = 64)));
    yk_step_begin(yk);
    assert_int_equal(yk_set_precision(yk, YK_F16), YK_ERROR_ARGUMENT);
    assert_is(yk_loss_scale_tensor(yk), (float[]){64}, 1);
}

enum { TIMES = 5, SAMPLES = 4, WIDTH = 64, COUNT = TIMES * SAMPLES * WIDTH };

static yk_tensor by_matmul(yk_tensor x) {
    return yk_matmul(x, yk_parameter(x.context, "w", YK_SHAPE(WIDTH, WIDTH),
                                     YK_OPTIONS(yk_parameter_options, .center = 1)));
}

static yk_tensor by_layer(yk_tensor x) {
    const yk_parameter_options *ones = YK_OPTIONS(yk_parameter_options, .center = 1);
    return yk_linear_with(x, "fc", WIDTH,
                          YK_OPTIONS(yk_linear_options, .no_bias = true, .weight = ones));
}

static yk_tensor by_joined_rows(yk_tensor x) {
    return by_matmul(yk_reshape(x, YK_SHAPE(-1, WIDTH)));
}

/* Each result is the sum of its row. The first device's part of the work is returned. */
static double share_of_product(yk_context *yk, yk_tensor (*multiply)(yk_tensor), int batch_axis) {
    float *rows = random_floats(COUNT, 1);
    float expected[COUNT];
    float found[COUNT];
    for (int i = 0; i < COUNT; i++) {
        expected[i] = 0;
        for (int k = 0; k < WIDTH; k++) {
            expected[i] += rows[i / WIDTH * WIDTH + k];
        }
    }
    double work[2];
    for (size_t d = 0; d < 2; d++) {
        work[d] = -(double)yk_device_usage_at(yk, d)->work;
    }
    yk_step_begin(yk);
    yk_tensor x = yk_constant(yk, rows, YK_F32, YK_SHAPE(TIMES, SAMPLES, WIDTH));
    assert_int_equal(yk_tensor_batch_axis(x), -1);
    yk_tensor y = multiply(yk_with_batch_axis(x, 1));
    assert_int_equal(yk_tensor_batch_axis(y), batch_axis);
    yk_fetch(y, found, sizeof found);
    assert_ok(yk, yk_step_end(yk));
    assert_ok(yk, yk_wait(yk));
    assert_close("product", found, expected, COUNT, 1e-5);
    free(rows);
    for (size_t d = 0; d < 2; d++) {
        work[d] += (double)yk_device_usage_at(yk, d)->work;
    }
    return work[0] / (work[0] + work[1]);
}

static void sequence_first_work_is_divided(void **state) {
    yk_context *yk = *state;
    assert_true(share_of_product(yk, by_matmul, 1) == 0.5);
    assert_true(share_of_product(yk, by_layer, 1) == 0.5);
    assert_int_equal(yk_device_usage_at(yk, 0)->sent_bytes, 0);
    double share = share_of_product(yk, by_joined_rows, 0);
    assert_true(share >= 0.39 && share <= 0.61); /* five times are cut into three and two */
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_TWO(one_pass_takes_several_seeds_and_stops_at_each_operand),
        ON_TWO(a_condition_that_fails_on_one_device_refuses_the_step),
        ON_TWO(a_key_repeats_a_mask_in_a_later_step_and_serves_once),
        ON_TWO(the_precision_can_change_between_steps),
        ON_TWO(sequence_first_work_is_divided),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
