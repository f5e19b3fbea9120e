/* A mistyped filter fails every step that it would change, until it is mended. */
#include "support/training.h"

/* Both weights start at 1 and have the slope 2, so an update takes 0.25 off. */
static yk_status train(yk_context *yk, yk_optimizer *optimizer) {
    yk_step_begin(yk);
    yk_tensor body = yk_dropout(unit_weight(yk, "body.w"), "drop", 0);
    yk_minimize(optimizer, yk_add(linear_loss(body, 2), linear_loss(unit_weight(yk, "head.w"), 2)));
    return yk_step_end(yk);
}

static void assert_keeps_failing(yk_context *yk, yk_optimizer *optimizer, const char *words) {
    for (int step = 0; step < 3; step++) {
        assert_int_equal(train(yk, optimizer), YK_ERROR_ARGUMENT);
        assert_contains(yk_error(yk), words);
    }
}

static void a_mistyped_freeze_fails_until_the_right_filter_is_given(void **state) {
    yk_context *yk = *state;
    yk_optimizer *optimizer = sgd(yk, 0.125, NULL);
    assert_ok(yk, yk_freeze(yk, "head", false));
    assert_ok(yk, yk_freeze(yk, "bdy", true));
    assert_keeps_failing(yk, optimizer, "yk_freeze: \"bdy\" in the filter");

    /* Neither the same mistake nor a change to another filter mends it. */
    assert_ok(yk, yk_freeze(yk, "bdy", true));
    assert_ok(yk, yk_freeze(yk, "head", true));
    assert_ok(yk, yk_freeze(yk, "head", false));
    assert_keeps_failing(yk, optimizer, "\"bdy\"");

    assert_ok(yk, yk_freeze(yk, "body", true));
    assert_ok(yk, train(yk, optimizer));
    assert_value(yk, "body.w", 1);
    assert_value(yk, "head.w", 0.75);
}

/* Each filter has a term that is right, or picks every layer, beside its mistake. */
static void the_advised_call_withdraws_a_mistyped_filter(void **state) {
    yk_context *yk = *state;
    yk_optimizer *optimizer = sgd(yk, 0.125, NULL);
    assert_ok(yk, yk_freeze(yk, "body,haed", true));
    assert_keeps_failing(yk, optimizer, "yk_freeze(yk, \"body,haed\", false)");
    assert_ok(yk, yk_freeze(yk, "body,haed", false));

    assert_ok(yk, yk_set_scope_training(yk, "drop,haed", false));
    assert_keeps_failing(yk, optimizer, "yk_set_scope_training(yk, \"drop,haed\", true)");
    assert_ok(yk, yk_set_scope_training(yk, "drop,haed", true));

    assert_ok(yk, yk_set_scope_autocast(yk, "!haed", false));
    assert_keeps_failing(yk, optimizer, "yk_set_scope_autocast(yk, \"!haed\", true)");
    assert_ok(yk, yk_set_scope_autocast(yk, "!haed", true));

    assert_ok(yk, yk_set_scope_training(yk, "drop,head", false));
    assert_ok(yk, train(yk, optimizer));
    assert_value(yk, "body.w", 0.75);
    assert_value(yk, "head.w", 0.75);
}

static void mistyped_filters_of_optimizers_and_placements_keep_failing(void **state) {
    yk_context *yk = *state;
    assert_keeps_failing(yk, sgd(yk, 0.125, "body,haed"), "\"haed\" in the filter");
    yk_optimizer *optimizer = sgd(yk, 0.125, NULL);
    assert_ok(yk, yk_set_placement(yk, YK_OPTIONS(yk_placement_options, .replicate = "body,haed")));
    assert_keeps_failing(yk, optimizer, "`replicate` names \"haed\", which is no parameter");
    assert_ok(yk, yk_set_placement(yk, YK_OPTIONS(yk_placement_options, .recompute = "blokc")));
    assert_keeps_failing(yk, optimizer, "`recompute` names \"blokc\", which is no scope");
    assert_ok(yk, yk_set_placement(yk, YK_OPTIONS(yk_placement_options, .kind = YK_PLACE_AUTO,
                                                  .stages = "body|haed")));
    assert_keeps_failing(yk, optimizer, "`stages` names \"haed\"");
    assert_ok(yk, yk_set_placement(yk, NULL));
    assert_ok(yk, train(yk, optimizer));
    assert_value(yk, "head.w", 0.75);
}

static void a_mistyped_f32_scope_fails_a_step_that_only_evaluates(void **state) {
    (void)state;
    yk_context *yk = open_devices(1, YK_OPTIONS(yk_options, .precision = YK_BF16));
    assert_ok(yk, yk_set_scope_autocast(yk, "haed", false));
    yk_step_begin(yk);
    float result;
    yk_tensor x = yk_input(yk, &(float){1}, YK_F32, YK_SHAPE(1, 1));
    yk_fetch(yk_linear(x, "head", 1), &result, sizeof result);
    assert_refused(yk, "yk_set_scope_autocast: \"haed\" in the filter");
    yk_close(yk);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_TWO(a_mistyped_freeze_fails_until_the_right_filter_is_given),
        ON_TWO(the_advised_call_withdraws_a_mistyped_filter),
        ON_TWO(mistyped_filters_of_optimizers_and_placements_keep_failing),
        cmocka_unit_test(a_mistyped_f32_scope_fails_a_step_that_only_evaluates),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
