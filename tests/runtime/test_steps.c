/* The rules of a step: errors, state, reads, gradients, optimizers and replay. */
#include "base/numbers.h"
#include "base/text.h"
#include "support/scratch.h"
#include "support/training.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static yk_tensor zeros(yk_context *yk, yk_shape shape) {
    static const float data[256];
    return yk_input(yk, data, YK_F32, shape);
}

static void the_first_error_names_the_call_the_scope_and_the_shapes(void **state) {
    yk_context *yk = *state;
    yk_step_begin(yk);
    yk_scope_begin(yk, "encoder");
    yk_tensor bad = yk_add(zeros(yk, YK_SHAPE(4, 3)), zeros(yk, YK_SHAPE(5)));
    assert_int_equal(yk_tensor_shape(bad).rank, -1);
    assert_int_equal(yk_tensor_extent(bad, -1), 1);
    yk_backward(yk_linear(yk_relu(bad), "fc", 3));
    assert_refused(yk, "yk_add: the shapes [4, 3] and [5] do not broadcast (in \"encoder\")");
    yk_scope_begin(yk, "decoder");
    assert_int_equal(yk_tensor_extent(zeros(yk, YK_SHAPE(4, 3)), -1), 3);
    assert_refused(yk, "a yk_scope_end is missing (in \"decoder\")");

    yk_linear(zeros(yk, YK_SHAPE(4, 3)), "fc", 2);
    yk_linear(zeros(yk, YK_SHAPE(4, 5)), "fc", 2);
    assert_refused(yk, "the input [4, 5] has 5 features");
    yk_matmul(zeros(yk, YK_SHAPE(4, 3)), zeros(yk, YK_SHAPE(4, 3)));
    assert_refused(yk, "yk_matmul: the shapes [4, 3] and [4, 3]");
    yk_convolve(zeros(yk, YK_SHAPE(1, 2, 4, 4)), zeros(yk, YK_SHAPE(2, 3, 3, 3)), NULL);
    assert_refused(yk, "yk_convolve: the input [1, 2, 4, 4] and the weight [2, 3, 3, 3]");
    yk_max_pool(zeros(yk, YK_SHAPE(1, 2, 4, 4)), 5, NULL);
    assert_refused(yk, "does not fit the input [1, 2, 4, 4]");
    yk_reshape(zeros(yk, YK_SHAPE(4, 3)), YK_SHAPE(5, -1));
    assert_refused(yk, "cannot take the shape [5, -1]");
    yk_sum(zeros(yk, YK_SHAPE(4, 3)), 2);
    assert_refused(yk, "has no axis 2");
    zeros(yk, YK_SHAPE(0, 3));
    assert_refused(yk, "[0, 3]");
    yk_batch_norm(zeros(yk, YK_SHAPE(1, 3)), "bn", NULL);
    assert_refused(yk, "one value in each channel");
    yk_fetch(zeros(yk, YK_SHAPE(4)), &(float){0}, sizeof(float));
    assert_refused(yk, "has 16 bytes, not 4");
    yk_backward(zeros(yk, YK_SHAPE(1)));
    assert_refused(yk, "depends on no parameter");
    yk_add(zeros(yk, YK_SHAPE(1)), YK_NO_TENSOR);
    assert_refused(yk, "operand 2 is absent");
    assert_ok(yk, yk_step_end(yk));
    assert_int_equal(yk_parameter_count(yk), 0);
    assert_int_equal(yk_step_end(yk), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), "no step is open");
}

static void stale_and_foreign_tensors_are_refused(void **state) {
    yk_context *yk = *state;
    yk_context *other = open_devices(1, NULL);
    yk_step_begin(yk);
    yk_tensor old = zeros(yk, YK_SHAPE(2));
    yk_step_begin(yk);
    yk_add(zeros(yk, YK_SHAPE(2)), old);
    assert_refused(yk, "operand 2 is from a step that has ended");
    yk_step_begin(other);
    yk_add(zeros(yk, YK_SHAPE(2)), zeros(other, YK_SHAPE(2)));
    assert_refused(yk, "operand 2 belongs to another context");
    yk_close(other);
}

static void a_refused_or_abandoned_step_changes_nothing(void **state) {
    yk_context *yk = *state;
    yk_optimizer *optimizer = sgd(yk, 0.25, NULL);
    assert_ok(yk, yk_parameter_write(yk, "w", &(float){1}, YK_F32, YK_SHAPE(1)));
    yk_step_begin(yk);
    yk_minimize(optimizer, linear_loss(unit_weight(yk, "w"), 8));
    yk_step_begin(yk);

    /* Once as given, and once as the devices compute them. */
    for (int computed = 0; computed < 2; computed++) {
        yk_tensor labels = yk_input(yk, (int32_t[]){1, computed ? 2 : 4}, YK_I32, YK_SHAPE(2));
        yk_tensor logits = yk_add(zeros(yk, YK_SHAPE(2, 3)), unit_weight(yk, "w"));
        yk_tensor loss = yk_cross_entropy(logits, computed ? yk_add(labels, labels) : labels, NULL);
        yk_minimize(optimizer, yk_add(loss, linear_loss(unit_weight(yk, "w"), 8)));
        assert_refused(yk, "the label 4 of sample 1 is not a class from 0 to 2");
    }

    yk_tensor w = unit_weight(yk, "w");
    yk_minimize(optimizer, linear_loss(w, 8));
    yk_relu(w);
    assert_refused(yk, "was updated in this step; begin another");

    yk_minimize(optimizer, linear_loss(unit_weight(yk, "w"), 2));
    assert_ok(yk, yk_step_end(yk));
    assert_value(yk, "w", 0.5);
}

static void a_refused_step_does_not_decide_what_is_a_buffer(void **state) {
    yk_context *yk = *state;
    assert_ok(yk, yk_parameter_write(yk, "w", &(float){1}, YK_F32, YK_SHAPE(1)));
    yk_step_begin(yk);
    yk_backward(
        yk_parameter(yk, "w", YK_SHAPE(1), YK_OPTIONS(yk_parameter_options, .buffer = true)));
    assert_refused(yk, "depends on no parameter");
    yk_tensor w = unit_weight(yk, "w");
    yk_minimize(sgd(yk, 0.25, NULL), linear_loss(w, 2));
    assert_int_equal(yk_tensor_shape(w).rank, 1); /* which is no use of its value */
    assert_ok(yk, yk_step_end(yk));
    assert_value(yk, "w", 0.5);

    yk_step_begin(yk);
    yk_parameter(yk, "w", YK_SHAPE(1), YK_OPTIONS(yk_parameter_options, .buffer = true));
    assert_refused(yk, "both as a parameter and as a buffer");
}

static void the_error_is_always_the_latest(void **state) {
    yk_context *yk = *state;
    yk_scalar(yk, 1);
    assert_contains(yk_error(yk), "yk_scalar: no step is open");
    assert_int_equal(yk_parameter_read(yk, "w", &(float){0}, sizeof(float)), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), "there is no parameter \"w\"");
    assert_int_equal(yk_step_end(yk), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), "yk_step_end: no step is open");

    yk_step_begin(yk);
    yk_tensor bad = yk_sum(zeros(yk, YK_SHAPE(2)), 1);
    assert_int_equal(yk_optimizer_set_learning_rate(sgd(yk, 1, NULL), -1), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), "learning rate");
    assert_int_equal(yk_read(bad, &(float){0}, sizeof(float)), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), "has no axis 1");
}

static void a_layer_whose_scope_cannot_open_is_refused(void **state) {
    yk_context *yk = *state;
    char name[600] = "";
    memset(name, 'n', sizeof name - 1);
    yk_step_begin(yk);
    yk_linear(zeros(yk, YK_SHAPE(2, 2)), name, 3);
    assert_refused(yk, "is longer than 510 bytes");
}

/* As after a yk_open or a yk_optimizer_create whose failure was not checked. */
static void a_null_context_or_optimizer_is_an_error(void **state) {
    (void)state;
    float value = 0;
    yk_optimizer *optimizer = NULL;
    yk_cancel(NULL);
    yk_step_begin(NULL);
    yk_minimize(NULL, yk_mlp(zeros(NULL, YK_SHAPE(2, 2)), NULL));
    const yk_status statuses[] = {
        yk_step_end(NULL),
        yk_wait(NULL),
        yk_open(NULL, NULL, NULL),
        yk_optimizer_create(NULL, NULL, &optimizer),
        yk_optimizer_set_learning_rate(NULL, 1),
        yk_parameter_read(NULL, "w", &value, sizeof value),
        yk_parameter_write(NULL, "w", &value, YK_F32, YK_SHAPE(1)),
        yk_parameter_write(NULL, "w", NULL, YK_F32, YK_SHAPE(1)),
        yk_replicas_check(NULL),
        yk_weights_load(NULL, "absent", NULL),
        yk_weights_save(NULL, NULL, NULL),
    };
    for (size_t i = 0; i < COUNT_OF(statuses); i++) {
        assert_int_equal(statuses[i], YK_ERROR_ARGUMENT);
    }
    assert_contains(yk_error(NULL), "the context is NULL");
    assert_null(yk_device_at(NULL, 0));
    assert_null(yk_device_usage_at(NULL, 0));
    assert_null(yk_parameter_at(NULL, 0));
}

static void count_notice(void *user, const char *message) {
    *(int *)user += strstr(message, "shares") != NULL;
}

static void automatic_shares_wait_for_a_step_that_trains(void **state) {
    assert_int_equal(setenv("YOKE_PROFILE_DIR", *state, 1), 0);
    int notices = 0;
    yk_context *yk = open_devices(
        2, YK_OPTIONS(yk_options, .shares = "auto", .on_notice = count_notice, .user = &notices));
    yk_step_begin(yk);
    yk_assign(
        yk_parameter(yk, "b", YK_SCALAR_SHAPE, YK_OPTIONS(yk_parameter_options, .buffer = true)),
        yk_scalar(yk, 1));
    assert_ok(yk, yk_step_end(yk));
    assert_int_equal(notices, 0);
    yk_step_begin(yk);
    yk_minimize(sgd(yk, 0.25, NULL), linear_loss(unit_weight(yk, "w"), 2));
    assert_ok(yk, yk_step_end(yk));
    assert_int_equal(notices, 1);
    assert_value(yk, "w", 0.5);
    yk_close(yk);
}

/* They fill more than two pages, and their sum is far longer than one kernel's expression. */
static void thousands_of_scalars_and_views_can_form_one_chain(void **state) {
    yk_context *yk = *state;
    yk_step_begin(yk);
    yk_tensor x = zeros(yk, YK_SHAPE(2, 2));
    for (int i = 0; i < 2100; i++) {
        x = yk_add(x, yk_scalar(yk, (float)i));
    }
    for (int i = 0; i < 20000; i++) {
        x = yk_transpose(x, 0, 1);
    }
    float sums[4];
    assert_ok(yk, yk_read(x, sums, sizeof sums));
    assert_int_equal((int)sums[3], 2100 * 2099 / 2);
}

static void gradients_gather_until_an_update_consumes_them(void **state) {
    yk_context *yk = *state;
    yk_optimizer *optimizer = sgd(yk, 0.01, NULL);
    for (int step = 0; step < 2; step++) {
        yk_step_begin(yk);
        yk_backward(linear_loss(unit_weight(yk, "w"), 1));
        yk_backward(linear_loss(unit_weight(yk, "w"), 2));
        assert_ok(yk, yk_step_end(yk));
    }
    assert_value(yk, "w", 1);
    for (int step = 0; step < 2; step++) {
        yk_step_begin(yk);
        yk_minimize(optimizer, linear_loss(unit_weight(yk, "w"), 4));
        assert_ok(yk, yk_step_end(yk));
        assert_value(yk, "w", 0.9 - 0.04 * step);
    }
}

static void each_update_sees_the_old_values_of_the_others(void **state) {
    yk_context *yk = *state;
    const yk_parameter_options buffer = {.buffer = true};
    assert_ok(yk, yk_parameter_write(yk, "a", &(float){2}, YK_F32, YK_SHAPE(1)));
    assert_ok(yk, yk_parameter_write(yk, "b", &(float){3}, YK_F32, YK_SHAPE(1)));
    assert_ok(yk, yk_parameter_write(yk, "left", &(float){5}, YK_F32, YK_SHAPE(1)));
    yk_step_begin(yk);
    yk_minimize(sgd(yk, 1, NULL), yk_multiply(unit_weight(yk, "a"), unit_weight(yk, "b")));
    yk_tensor left = yk_parameter(yk, "left", YK_SHAPE(1), &buffer);
    yk_tensor right = yk_parameter(yk, "right", YK_SHAPE(1), &buffer);
    yk_assign(left, right);
    yk_assign(right, left);
    assert_ok(yk, yk_step_end(yk));
    assert_value(yk, "a", -1);
    assert_value(yk, "b", 1);
    assert_value(yk, "left", 0);
    assert_value(yk, "right", 5);
}

static void adam_and_adamw_follow_their_formulas(void **state) {
    yk_context *yk = *state;
    static const float slopes[] = {0.5F, -2, 0.125F, 0.01F};
    for (yk_optimizer_kind kind = YK_ADAMW; kind <= YK_ADAM; kind++) {
        const char *name = kind == YK_ADAM ? "adam" : "adamw";
        yk_optimizer *optimizer = NULL;
        assert_ok(
            yk, yk_optimizer_create(yk,
                                    YK_OPTIONS(yk_optimizer_options, .kind = kind,
                                               .weight_decay = 0.3, .beta2 = 0.95, .epsilon = 0.01),
                                    &optimizer));
        double w = 1;
        double first = 0;
        double second = 0;
        for (int step = 1; step <= (int)COUNT_OF(slopes); step++) {
            double rate = 0.1 / step;
            assert_ok(yk, yk_optimizer_set_learning_rate(optimizer, rate));
            yk_step_begin(yk);
            yk_minimize(optimizer, linear_loss(unit_weight(yk, name), slopes[step - 1]));
            assert_ok(yk, yk_step_end(yk));

            double gradient = slopes[step - 1] + (kind == YK_ADAM ? 0.3 * w : 0);
            w *= kind == YK_ADAMW ? 1 - rate * 0.3 : 1;
            first = 0.9 * first + 0.1 * gradient;
            second = 0.95 * second + 0.05 * gradient * gradient;
            w -=
                rate * first / (1 - pow(0.9, step)) / (sqrt(second / (1 - pow(0.95, step))) + 0.01);
            assert_value(yk, name, w);
        }
    }
}

static void a_layer_that_runs_twice_updates_its_statistics_twice(void **state) {
    yk_context *yk = *state;
    yk_step_begin(yk);
    yk_batch_norm(yk_input(yk, (float[]){1, 3}, YK_F32, YK_SHAPE(2, 1)), "bn", NULL);
    yk_batch_norm(yk_input(yk, (float[]){10, 30}, YK_F32, YK_SHAPE(2, 1)), "bn", NULL);
    assert_ok(yk, yk_step_end(yk));
    assert_value(yk, "bn.running_mean", 0.9 * 0.2 + 2);
    assert_value(yk, "bn.running_var", 0.9 * (0.9 + 0.2) + 20);
    int32_t batches;
    assert_ok(yk, yk_parameter_read(yk, "bn.num_batches_tracked", &batches, sizeof batches));
    assert_int_equal(batches, 2);
}

/* If a read recomputed the trips before it, each trip would need a longer kernel or more of them.
 */
static void a_loop_can_read_on_each_trip_and_still_train(void **state) {
    yk_context *yk = *state;
    yk_step_begin(yk);
    yk_tensor w =
        yk_parameter(yk, "w", YK_SHAPE(1), YK_OPTIONS(yk_parameter_options, .center = 1.125));
    yk_tensor x = yk_input(yk, (float[]){0.25F, 0.75F}, YK_F32, YK_SHAPE(2));
    uint64_t compilations = 0;
    int trips = 0;
    for (float total = 1; total < 100; trips++) {
        x = yk_multiply(x, w);
        assert_ok(yk, yk_read(yk_sum(x, 0), &total, sizeof total));
        assert_close("total", &total, &(float){powf(1.125F, (float)trips + 1)}, 1, 1e-5);
        compilations = trips == 2 ? yk_device_usage_at(yk, 0)->compilations : compilations;
    }
    assert_int_equal(trips, 40);
    assert_int_equal(yk_device_usage_at(yk, 0)->compilations, compilations);
    yk_minimize(sgd(yk, 1e-5, NULL), yk_sum(x, 0));
    assert_ok(yk, yk_step_end(yk));
    assert_value(yk, "w", 1.125 - 1e-5 * 40 * pow(1.125, 39));
}

static void gradients_of_gradients_are_refused_by_name(void **state) {
    yk_context *yk = *state;
    yk_step_begin(yk);
    yk_tensor w = unit_weight(yk, "w");
    yk_tensor pooled = yk_max_pool(yk_add(zeros(yk, YK_SHAPE(1, 1, 2, 2)), w), 2, NULL);
    yk_backward(yk_exp(pooled));
    yk_backward(yk_gradient(w));
    assert_refused(yk, "gradients of gradients are not supported through max");
}

static void train_mlp(yk_context *yk, yk_optimizer *optimizer, int64_t batch, int step) {
    static const int32_t labels[64];
    float loss;
    assert_ok(yk, yk_optimizer_set_learning_rate(optimizer, 0.01 / (step + 1)));
    yk_step_begin(yk);
    yk_tensor logits = yk_mlp(zeros(yk, YK_SHAPE(batch, 4)),
                              YK_OPTIONS(yk_model_options, .hidden = 8, .dropout = 0.5F));
    yk_tensor mean = yk_cross_entropy(logits, yk_input(yk, labels, YK_I32, YK_SHAPE(batch)), NULL);
    yk_minimize(optimizer, mean);
    yk_fetch(mean, &loss, sizeof loss);
    assert_ok(yk, yk_step_end(yk));
}

static void steady_steps_allocate_compile_and_record_nothing(void **state) {
    yk_context *yk = *state;
    yk_optimizer *adamw = NULL;
    assert_ok(yk, yk_optimizer_create(yk, NULL, &adamw));
    train_mlp(yk, adamw, 32, 0);
    yk_device_usage first = *yk_device_usage_at(yk, 1);
    assert_true(first.allocations > 0 && first.compilations > 0 && first.recordings > 0);
    train_mlp(yk, adamw, 24, 1);
    yk_device_usage second = *yk_device_usage_at(yk, 1);
    assert_int_equal(second.compilations, first.compilations);
    for (int step = 2; step < 8; step++) {
        train_mlp(yk, adamw, step % 2 ? 24 : 32, step);
    }
    const yk_device_usage *last = yk_device_usage_at(yk, 1);
    assert_int_equal(last->allocations, second.allocations);
    assert_int_equal(last->compilations, second.compilations);
    assert_int_equal(last->recordings, second.recordings);
    assert_int_equal(last->samples, 4 * (16 + 12));
}

static void more_shapes_than_the_cache_holds_still_run(void **state) {
    yk_context *yk = *state;
    for (int round = 0; round < 80; round++) {
        int64_t rows = 4 + round % 40;
        float total;
        yk_step_begin(yk);
        yk_fetch(yk_sum(yk_exp(zeros(yk, YK_SHAPE(rows))), 0), &total, sizeof total);
        assert_ok(yk, yk_step_end(yk));
        assert_close("total", &total, &(float){(float)rows}, 1, 1e-6);
    }
}

static void normal_weights_have_a_deviation_of_one_by_default(void **state) {
    yk_context *yk = *state;
    float variance = 0;
    yk_step_begin(yk);
    yk_tensor w = yk_parameter(yk, "w", YK_SHAPE(10000),
                               YK_OPTIONS(yk_parameter_options, .initializer = YK_INIT_NORMAL));
    yk_fetch(yk_variance(w, 0, 1), &variance, sizeof variance);
    assert_ok(yk, yk_step_end(yk));
    assert_float_equal(variance, 1, 0.06); /* four standard errors */
}

/* As a class token, and a recurrent layer's first state. */
static void filled_and_repeated_values_are_shared_among_the_devices(void **state) {
    (void)state;
    yk_context *yk = open_devices(3, NULL);
    float gradient[2];
    yk_step_begin(yk);
    yk_tensor token = yk_parameter(yk, "token", YK_SHAPE(1, 2), NULL);
    yk_tensor rows[] = {yk_expand(token, YK_SHAPE(7, 2)), yk_full(yk, YK_SHAPE(7, 1), 3)};
    yk_tensor x = yk_multiply(yk_concat(rows, 2, 1), rows[1]);
    yk_fetch(yk_differentiate(yk_sum(x, YK_ALL_AXES), token), gradient, sizeof gradient);
    assert_ok(yk, yk_step_end(yk));
    assert_close("the gradient", gradient, (float[]){21, 21}, 2, 0);
    assert_ok(yk, yk_wait(yk));
    assert_in_range(yk_device_usage_at(yk, 2)->samples, 2, 3);
    yk_close(yk);
}

static void initial_weights_are_uniform_and_depend_on_seed_and_name_alone(void **state) {
    (void)state;
    enum { COUNT = 100 * 64 };
    static float values[3][COUNT];
    for (int run = 0; run < 3; run++) {
        yk_context *yk = open_devices(run ? 2 : 1, YK_OPTIONS(yk_options, .seed = run == 2,
                                                              .max_buffer_bytes = run ? 4096 : 0));
        yk_step_begin(yk);
        if (run) {
            unit_weight(yk, "earlier");
        }
        yk_linear(zeros(yk, YK_SHAPE(1, 64)), "fc", 100);
        assert_ok(yk, yk_step_end(yk));
        assert_ok(yk, yk_parameter_read(yk, "fc.weight", values[run], sizeof values[run]));
        yk_close(yk);
    }
    assert_memory_equal(values[0], values[1], sizeof values[0]);
    assert_memory_not_equal(values[0], values[2], sizeof values[0]);
    double sum = 0;
    double squares = 0;
    for (int i = 0; i < COUNT; i++) {
        assert_true(fabsf(values[0][i]) <= 0.125F);
        sum += 8 * values[0][i];
        squares += 64 * values[0][i] * values[0][i];
    }
    /* Within five standard errors. */
    assert_true(fabs(sum / COUNT) < 0.036 && fabs(squares / COUNT - 1.0 / 3) < 0.019);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_TWO(the_first_error_names_the_call_the_scope_and_the_shapes),
        ON_TWO(stale_and_foreign_tensors_are_refused),
        ON_TWO(a_refused_or_abandoned_step_changes_nothing),
        ON_TWO(a_refused_step_does_not_decide_what_is_a_buffer),
        ON_TWO(the_error_is_always_the_latest),
        ON_TWO(a_layer_whose_scope_cannot_open_is_refused),
        cmocka_unit_test(a_null_context_or_optimizer_is_an_error),
        SCRATCH_TEST(automatic_shares_wait_for_a_step_that_trains),
        ON_TWO(thousands_of_scalars_and_views_can_form_one_chain),
        ON_TWO(gradients_gather_until_an_update_consumes_them),
        ON_TWO(each_update_sees_the_old_values_of_the_others),
        ON_TWO(adam_and_adamw_follow_their_formulas),
        ON_TWO(a_layer_that_runs_twice_updates_its_statistics_twice),
        ON_TWO(a_loop_can_read_on_each_trip_and_still_train),
        ON_TWO(gradients_of_gradients_are_refused_by_name),
        ON_TWO(steady_steps_allocate_compile_and_record_nothing),
        ON_TWO(more_shapes_than_the_cache_holds_still_run),
        ON_TWO(normal_weights_have_a_deviation_of_one_by_default),
        cmocka_unit_test(filled_and_repeated_values_are_shared_among_the_devices),
        cmocka_unit_test(initial_weights_are_uniform_and_depend_on_seed_and_name_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
