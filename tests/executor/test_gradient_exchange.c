/* Gradients that travel in bf16. */
#include "support/exchanges.h"
#include "support/training.h"

#include <math.h>
#include <stdlib.h>

static yk_context *open_narrow(int devices) {
    return open_devices(devices, YK_OPTIONS(yk_options, .gradient_exchange = YK_BF16));
}

/* To 8 significant bits, and ties to even. */
static float rounded(float x) {
    int exponent = 0;
    float fraction = frexpf(x, &exponent);
    return ldexpf(nearbyintf(256 * fraction), exponent - 8);
}

static void only_what_travels_is_rounded_and_sums_are_f32(void **state) {
    (void)state;
    yk_context *yk = open_narrow(2);
    float *terms = exchanged_terms(yk);
    float *sums = exchange_terms(yk, terms);
    for (int i = 0; i < EXCHANGED; i++) {
        float first = terms[i];
        float second = terms[EXCHANGED + i];
        assert_true(sums[i] == first + rounded(second) || sums[i] == second + rounded(first));
    }
    uint64_t sent = yk_device_usage_at(yk, 0)->sent_bytes + yk_device_usage_at(yk, 1)->sent_bytes;
    assert_int_equal(sent, (2 + 4) * EXCHANGED); /* the gradient, and the updated weight */
    free(sums);
    free(terms);
    yk_close(yk);
}

static void by_default_nothing_is_rounded(void **state) {
    yk_context *yk = *state;
    float *terms = exchanged_terms(yk);
    float *sums = exchange_terms(yk, terms);
    for (int i = 0; i < EXCHANGED; i++) {
        assert_true(sums[i] == terms[i] + terms[EXCHANGED + i]);
    }
    free(sums);
    free(terms);
}

static void a_tree_rounds_once_at_each_level_under_loss_scaling_too(void **state) {
    (void)state;
    for (int scaled = 0; scaled < 2; scaled++) {
        yk_context *yk = open_narrow(5);
        assert_ok(yk, yk_set_loss_scaling(yk, YK_OPTIONS(yk_loss_scaling_options, .off = !scaled)));
        assert_rounded_on_the_way(yk, 2);
        yk_close(yk);
    }
}

static void an_overflow_survives_the_rounding_and_skips_the_update(void **state) {
    (void)state;
    const float overflows[] = {INFINITY, NAN};
    for (int device = 0; device < 2; device++) {
        yk_context *yk = open_narrow(2);
        assert_ok(yk, yk_set_loss_scaling(yk, NULL));
        float *terms = exchanged_terms(yk);
        /* In the other device's shard. */
        terms[device ? EXCHANGED : EXCHANGED - 1] = overflows[device];
        float *sums = exchange_terms(yk, terms);
        for (int i = 0; i < EXCHANGED; i++) {
            assert_true(sums[i] == 0);
        }
        assert_int_equal(yk_loss_scale(yk), 32768);
        free(sums);
        free(terms);
        yk_close(yk);
    }
}

static void f16_is_refused_with_the_reason(void **state) {
    (void)state;
    yk_context *yk = NULL;
    yk_failure failure;
    assert_int_equal(yk_open(YK_OPTIONS(yk_options, .gradient_exchange = YK_F16), &yk, &failure),
                     YK_ERROR_ARGUMENT);
    assert_contains(failure.message, "gradient_exchange must be YK_F32 or YK_BF16");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_what_travels_is_rounded_and_sums_are_f32),
        ON_TWO(by_default_nothing_is_rounded),
        cmocka_unit_test(a_tree_rounds_once_at_each_level_under_loss_scaling_too),
        cmocka_unit_test(an_overflow_survives_the_rounding_and_skips_the_update),
        cmocka_unit_test(f16_is_refused_with_the_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
