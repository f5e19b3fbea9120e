/* Updates that a program steers itself: given gradients, options that change, and the state. The
 * expected values are worked out by hand. */
#include "support/scratch.h"
#include "support/training.h"

#include <math.h>
#include <stdlib.h>

static void update_with(yk_context *yk, yk_optimizer *optimizer, double gradient) {
    yk_step_begin(yk);
    yk_tensor weight = unit_weight(yk, "w");
    yk_tensor given = yk_full(yk, YK_SHAPE(1), gradient);
    yk_update_parameters(optimizer, &weight, &given, 1);
    assert_ok(yk, yk_step_end(yk));
}

static void given_gradients_update_only_their_parameters(void **state) {
    yk_context *yk = *state;
    yk_optimizer *optimizer = sgd(yk, 0.5, NULL);
    yk_step_begin(yk);
    yk_tensor weights[] = {unit_weight(yk, "w"), unit_weight(yk, "v"), unit_weight(yk, "idle")};
    yk_backward(yk_add(linear_loss(weights[0], 8), linear_loss(weights[2], 2)));
    yk_tensor given = yk_full(yk, YK_SHAPE(1), 4);
    yk_update_parameters(optimizer, &weights[0], &given, 1);
    assert_ok(yk, yk_optimizer_set_options(optimizer,
                                           YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD,
                                                      .learning_rate = 0.25, .maximize = true)));
    yk_update_parameters(optimizer, &weights[1], &given, 1);
    assert_ok(yk, yk_step_end(yk));
    assert_value(yk, "w", 1 - 0.5 * 4);
    assert_value(yk, "v", 1 + 0.25 * 4);
    assert_value(yk, "idle", 1);

    yk_step_begin(yk);
    yk_update(optimizer);
    assert_ok(yk, yk_step_end(yk));
    assert_value(yk, "w", -1 + 0.25 * 8);
    assert_value(yk, "idle", 1 + 0.25 * 2);
}

static void dampening_spares_the_first_update_that_happens(void **state) {
    yk_context *yk = *state;
    assert_ok(yk, yk_set_loss_scaling(yk, NULL));
    yk_optimizer *optimizer =
        create_optimizer(yk, YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD, .learning_rate = 1,
                                        .momentum = 0.5, .dampening = 0.75));
    const double gradients[] = {INFINITY, 4, 8};
    for (int step = 0; step < 3; step++) {
        yk_step_begin(yk);
        yk_tensor weight = unit_weight(yk, "w");
        yk_tensor given = yk_full(yk, YK_SHAPE(1), gradients[step]);
        yk_update_parameters(optimizer, &weight, &given, 1);
        assert_ok(yk, yk_step_end_deferred(yk));
    }
    assert_value(yk, "w", 1 - 4 - (0.5 * 4 + 0.25 * 8));
}

/* With both betas at 0, an update is the gradient over the largest gradient so far. */
static yk_optimizer *create_amsgrad(yk_context *yk) {
    return create_optimizer(yk, YK_OPTIONS(yk_optimizer_options, .kind = YK_ADAM, .amsgrad = true,
                                           .learning_rate = 1, .beta1 = YK_ZERO, .beta2 = YK_ZERO));
}

static int version_of(const char *path) {
    char *bytes = read_bytes(path, NULL);
    int version = (unsigned char)bytes[8];
    free(bytes);
    return version;
}

static void amsgrad_remembers_its_peak_across_a_checkpoint(void **state) {
    scratch_name file = scratch_file(*state, "run.checkpoint");
    scratch_name start = scratch_file(*state, "start.checkpoint");
    yk_context *yk = open_devices(2, NULL);
    yk_optimizer *optimizer = create_amsgrad(yk);
    assert_ok(yk, yk_parameter_write(yk, "w", &(float){1}, YK_F32, YK_SHAPE(1)));
    assert_ok(yk, yk_checkpoint_save(yk, start.path, NULL, 0));
    update_with(yk, optimizer, 8);
    assert_ok(yk, yk_checkpoint_save(yk, file.path, NULL, 0));
    yk_close(yk);
    assert_int_equal(version_of(start.path), 1);
    assert_int_equal(version_of(file.path), 2);

    yk = open_devices(1, NULL);
    optimizer = create_amsgrad(yk);
    assert_ok(yk, yk_checkpoint_load(yk, file.path));
    update_with(yk, optimizer, 2);
    assert_value(yk, "w", 1 - 1 - 2.0 / 8);
    assert_ok(yk, yk_checkpoint_load(yk, start.path));
    update_with(yk, optimizer, 2);
    assert_value(yk, "w", 1 - 1);
    yk_close(yk);
}

static void state_can_be_read_written_and_discarded(void **state) {
    yk_context *yk = *state;
    yk_optimizer *optimizer = create_amsgrad(yk);
    update_with(yk, optimizer, 4);
    float values[3];
    yk_optimizer_state held = {0, {&values[0], &values[1], &values[2]}};
    assert_ok(yk, yk_optimizer_state_read(optimizer, "w", &held, 1));
    assert_int_equal(held.updates, 1);
    assert_close("state", values, (float[]){4, 16, 16}, 3, 1e-6);

    yk_optimizer_state peak = {7, {NULL, NULL, &(float){100}}};
    assert_ok(yk, yk_optimizer_state_write(optimizer, "w", &peak, 1));
    update_with(yk, optimizer, 5);
    assert_value(yk, "w", 1 - 1 - 5.0 / 10);
    assert_ok(yk, yk_optimizer_state_read(optimizer, "w", &held, 1));
    assert_int_equal(held.updates, 8);

    assert_ok(yk, yk_optimizer_state_write(optimizer, "w", &(yk_optimizer_state){0}, 1));
    assert_ok(yk, yk_optimizer_state_read(optimizer, "w", &held, 1));
    assert_true(held.updates == 0 && values[0] == 0 && values[2] == 0);
    assert_int_equal(yk_optimizer_state_read(optimizer, "w", &held, 2), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), "\"w\" has 1 elements, not 2");
    assert_int_equal(yk_optimizer_state_write(optimizer, "x", &held, 1), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), "there is no parameter \"x\"");
}

static void replaced_parameters_take_values_from_before_the_step(void **state) {
    yk_context *yk = *state;
    yk_step_begin(yk);
    yk_tensor w = unit_weight(yk, "w");
    yk_tensor v = unit_weight(yk, "v");
    yk_tensor next[] = {yk_scale(v, 3), yk_shift(w, 4)};
    yk_replace(w, next[0]);
    yk_replace(v, next[1]);
    assert_ok(yk, yk_step_end(yk));
    assert_value(yk, "w", 3);
    assert_value(yk, "v", 5);
    assert_ok(yk, yk_replicas_check(yk));
}

static void a_freed_parameter_starts_again_without_its_state(void **state) {
    yk_context *yk = *state;
    yk_optimizer *optimizer = create_amsgrad(yk);
    update_with(yk, optimizer, 8);
    assert_ok(yk, yk_parameter_write(yk, "later", &(float){5}, YK_F32, YK_SHAPE(1)));
    assert_ok(yk, yk_parameter_free(yk, "w"));
    assert_int_equal(yk_parameter_count(yk), 1);
    assert_int_equal(yk_parameter_free(yk, "w"), YK_ERROR_ARGUMENT);
    update_with(yk, optimizer, 2);
    assert_value(yk, "w", 1 - 1);
    assert_value(yk, "later", 5);
}

static void misuses_are_refused_by_name(void **state) {
    yk_context *yk = *state;
    yk_optimizer *optimizer = sgd(yk, 0.5, NULL);
    yk_step_begin(yk);
    yk_tensor w = unit_weight(yk, "w");
    yk_update_parameters(optimizer, (yk_tensor[]){w, w}, (yk_tensor[]){w, w}, 2);
    assert_refused(yk, "\"w\" is listed twice");
    w = unit_weight(yk, "w");
    yk_update_parameters(optimizer, &w, (yk_tensor[]){yk_scalar(yk, 1)}, 1);
    assert_refused(yk, "does not have the shape [1] of \"w\"");
    w = unit_weight(yk, "w");
    yk_replace(w, yk_scale(w, 2));
    unit_weight(yk, "w");
    assert_refused(yk, "\"w\" was updated in this step");
    w = unit_weight(yk, "w");
    yk_minimize(optimizer, linear_loss(w, 1));
    yk_replace(w, yk_full(yk, YK_SHAPE(1), 0));
    assert_refused(yk, "was updated in this step");
    w = unit_weight(yk, "w");
    yk_backward(linear_loss(w, 1));
    yk_replace(w, yk_scale(w, 2));
    yk_update(optimizer);
    assert_refused(yk, "\"w\" was replaced in this step");

    assert_int_equal(yk_optimizer_set_options(optimizer, NULL), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), "its kind to or from SGD");
    const yk_optimizer_options wrong[] = {
        {.size = sizeof *wrong, .kind = YK_SGD, .amsgrad = true},
        {.size = sizeof *wrong, .kind = YK_ADAM, .dampening = 0.5}};
    for (int i = 0; i < 2; i++) {
        assert_int_equal(yk_optimizer_create(yk, &wrong[i], &optimizer), YK_ERROR_ARGUMENT);
        assert_contains(yk_error(yk), i ? "dampening needs SGD" : "amsgrad needs Adam");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_TWO(given_gradients_update_only_their_parameters),
        ON_TWO(dampening_spares_the_first_update_that_happens),
        SCRATCH_TEST(amsgrad_remembers_its_peak_across_a_checkpoint),
        ON_TWO(state_can_be_read_written_and_discarded),
        ON_TWO(replaced_parameters_take_values_from_before_the_step),
        ON_TWO(a_freed_parameter_starts_again_without_its_state),
        ON_TWO(misuses_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
