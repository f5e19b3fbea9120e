/* Dynamic loss scaling, with gradients that really pass through f16. */
#include "runtime/parts.h"
#include "support/json_fields.h"
#include "support/scratch.h"
#include "support/training.h"

#include <math.h>
#include <string.h>

enum { DEVICES = 3 };

/* The gradient of row i's value is slopes[i] times the loss scale, and is rounded to f16. Each
 * device has one row. */
static yk_tensor half_loss(yk_context *yk, const char *name, const float slopes[DEVICES]) {
    yk_tensor ones = yk_input(yk, (float[]){1, 1, 1}, YK_F32, YK_SHAPE(DEVICES, 1));
    yk_tensor w =
        yk_parameter(yk, name, YK_SHAPE(1, 1), YK_OPTIONS(yk_parameter_options, .center = 1));
    yk_tensor weighted =
        yk_multiply(yk_matmul(ones, w), yk_input(yk, slopes, YK_F32, YK_SHAPE(DEVICES, 1)));
    return yk_sum(weighted, YK_ALL_AXES);
}

static void take_step(yk_context *yk, yk_optimizer *optimizer, const float slopes[DEVICES]) {
    yk_step_begin(yk);
    yk_tensor calm = half_loss(yk, "calm", (float[]){0.25F, 0.25F, 0.5F});
    yk_minimize(optimizer, yk_add(calm, half_loss(yk, "w", slopes)));
    assert_ok(yk, yk_step_end(yk));
    assert_ok(yk, yk_replicas_check(yk));
}

static yk_context *open_half(void) {
    return open_devices(DEVICES, YK_OPTIONS(yk_options, .precision = YK_F16));
}

static void an_overflow_on_one_device_skips_the_update_on_all(void **state) {
    (void)state;
    yk_context *yk = open_half();
    yk_optimizer *adam =
        create_optimizer(yk, YK_OPTIONS(yk_optimizer_options, .kind = YK_ADAM, .learning_rate = 0.1,
                                        .warmup_updates = 4));
    assert_int_equal(yk_loss_scale(yk), 65536);
    double calm = 1;
    for (int device = 0; device < DEVICES; device++) {
        float slopes[DEVICES] = {0.25F, 0.25F, 0.25F};
        take_step(yk, adam, slopes);
        /* Only with intact moments and count does a steady gradient move a weight by the rate. */
        calm -= 0.1 * (device + 1) / 4;
        assert_value(yk, "calm", calm);
        assert_value(yk, "w", calm);

        slopes[device] = 64;
        take_step(yk, adam, slopes);
        assert_value(yk, "calm", calm);
        assert_value(yk, "w", calm);
        assert_int_equal(yk_optimizer_update_count(adam), device + 1);
        assert_int_equal(yk_loss_scale(yk), 32768 >> device);
    }
    yk_close(yk);
}

static void the_scale_keeps_small_gradients_that_f16_would_lose(void **state) {
    (void)state;
    for (int off = 0; off < 2; off++) {
        yk_context *yk = open_half();
        assert_ok(yk, yk_set_loss_scaling(yk, YK_OPTIONS(yk_loss_scaling_options, .off = off)));
        yk_step_begin(yk);
        yk_minimize(sgd(yk, 0x1p26, NULL),
                    half_loss(yk, "w", (float[]){0x1p-28F, 0x1p-28F, 0x1p-28F}));
        assert_ok(yk, yk_step_end(yk));
        assert_value(yk, "w", off ? 1 : 0.25);
        yk_close(yk);
    }
}

static void the_scale_doubles_after_a_run_of_good_updates(void **state) {
    (void)state;
    yk_context *yk = open_half();
    assert_ok(yk, yk_set_loss_scaling(
                      yk, YK_OPTIONS(yk_loss_scaling_options, .scale = 8, .growth_steps = 2)));
    yk_optimizer *adam = create_optimizer(yk, YK_OPTIONS(yk_optimizer_options, .kind = YK_ADAM));
    const float slopes[] = {1, 1, 1, NAN, 1, 1};
    const int scales[] = {8, 16, 16, 8, 8, 16};
    for (int step = 0; step < 6; step++) {
        take_step(yk, adam, (float[]){1, slopes[step], 1});
        assert_int_equal(yk_loss_scale(yk), scales[step]);
    }
    yk_close(yk);
}

static void an_overflow_in_a_gathered_gradient_skips_the_later_update(void **state) {
    yk_context *yk = *state;
    assert_ok(yk, yk_set_loss_scaling(yk, NULL));
    yk_optimizer *optimizer = sgd(yk, 0.125, NULL);
    for (int round = 0; round < 2; round++) {
        yk_step_begin(yk);
        yk_backward(linear_loss(unit_weight(yk, "w"), round ? 1 : 1e36F));
        assert_ok(yk, yk_step_end(yk));
        yk_step_begin(yk);
        yk_minimize(optimizer, linear_loss(unit_weight(yk, "w"), 1));
        assert_ok(yk, yk_step_end(yk));
        assert_value(yk, "w", round ? 0.75 : 1);
        assert_int_equal(yk_loss_scale(yk), 32768);
    }
}

static void count_floor_notices(void *user, const char *message) {
    *(int *)user += strstr(message, "lowest loss scale") != NULL;
}

static void gradients_that_no_scale_can_help_give_one_notice(void **state) {
    (void)state;
    int notices = 0;
    yk_context *yk =
        open_devices(2, YK_OPTIONS(yk_options, .on_notice = count_floor_notices, .user = &notices));
    assert_int_equal(yk_set_loss_scaling(yk, YK_OPTIONS(yk_loss_scaling_options, .scale = -1)),
                     YK_ERROR_ARGUMENT);
    assert_ok(yk, yk_set_loss_scaling(yk, YK_OPTIONS(yk_loss_scaling_options, .scale = 0x1p-13)));
    yk_optimizer *optimizer = sgd(yk, 1, NULL);
    for (int step = 0; step < 4; step++) {
        yk_step_begin(yk);
        yk_minimize(optimizer, linear_loss(unit_weight(yk, "w"), NAN));
        assert_ok(yk, yk_step_end(yk));
        assert_int_equal(notices, step > 0);
    }
    assert_true(yk_loss_scale(yk) == 0x1p-14);
    assert_value(yk, "w", 1);
    yk_close(yk);
}

/* Gives how many of the step's kernels there are, and how many ask for the preserve mode. */
static void count_kernels(yk_context *yk, const char *folder, size_t *all, size_t *preserving) {
    scratch_name list = scratch_file(folder, "kernels");
    const char *words = NULL;
    assert_ok(yk,
              yk_explain(yk, YK_OPTIONS(yk_explain_options, .kernels_path = list.path), &words));
    json_t *kernels = read_json_lines(list.path);
    *all = json_array_size(kernels);
    *preserving = 0;
    for (size_t i = 0; i < *all; i++) {
        *preserving +=
            strstr(string(json_array_get(kernels, i), "source"), "#define PRESERVE_MODE") != NULL;
    }
    json_decref(kernels);
}

/* No CPU driver loses an infinity, so this looks at what the devices are asked to do. */
static void an_overflow_is_sought_before_any_root_by_kernels_that_preserve_it(void **state) {
    yk_context *yk = open_devices(DEVICES, NULL);
    yk_optimizer *optimizer = sgd(yk, 1, NULL);
    bool offered = strstr(yk_device_at(yk, 0)->features, "f32-preserve") != NULL;
    assert_true(offered || !strstr(yk_device_at(yk, 0)->driver, "llvmpipe"));
    for (int scaled = 0; scaled < 2; scaled++) {
        assert_ok(yk, yk_set_loss_scaling(yk, YK_OPTIONS(yk_loss_scaling_options, .off = !scaled)));
        yk_step_begin(yk);
        yk_minimize(optimizer, half_loss(yk, "w", (float[]){1, scaled ? INFINITY : 1, 1}));
        size_t all = 0;
        size_t preserving = 0;
        count_kernels(yk, *state, &all, &preserving);
        assert_true(all > 0);
        assert_int_equal(preserving, scaled && offered ? all : 0);
        const program *planned = context_program(yk);
        for (int id = 0; id < planned->nodes.count; id++) {
            const char *formula = planned->nodes.items[id].op->formula;
            assert_true(!formula || !strstr(formula, "sqrt"));
        }
        assert_ok(yk, yk_step_end(yk));
        assert_value(yk, "w", -2);
    }
    yk_close(yk);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_overflow_on_one_device_skips_the_update_on_all),
        cmocka_unit_test(the_scale_keeps_small_gradients_that_f16_would_lose),
        cmocka_unit_test(the_scale_doubles_after_a_run_of_good_updates),
        ON_TWO(an_overflow_in_a_gathered_gradient_skips_the_later_update),
        cmocka_unit_test(gradients_that_no_scale_can_help_give_one_notice),
        SCRATCH_TEST(an_overflow_is_sought_before_any_root_by_kernels_that_preserve_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
