/* Unlike drivers in one group: all the devices that YOKE_DEVICES names. */
#include "support/contexts.h"
#include "support/references.h"
#include "support/testing.h"

#include <string.h>

static yk_context *open_unlike_devices(void) {
    yk_context *yk = NULL;
    yk_failure failure;
    if (yk_open(NULL, &yk, &failure) != YK_OK) {
        fail_msg("%s", failure.message);
    }
    bool unlike = false;
    for (size_t i = 1; i < yk_device_count(yk); i++) {
        unlike = unlike || strcmp(yk_device_at(yk, i)->driver, yk_device_at(yk, 0)->driver) != 0;
    }
    if (!unlike) {
        fail_msg("%s", "YOKE_DEVICES must name devices of at least two drivers");
    }
    return yk;
}

static void unlike_devices_match_one_device_and_pytorch(void **state) {
    (void)state;
    reference_case *problem = reference_case_load("cnn");
    reference_run alone = reference_case_train(problem, open_devices(1, NULL));
    reference_run together = reference_case_train(problem, open_unlike_devices());
    assert_matches_pytorch(problem, &together);
    assert_matches_run(problem, &together, &alone);
    reference_run_free(&alone);
    reference_run_free(&together);
    reference_case_free(problem);
}

static void replicas_stay_identical_through_100_adamw_steps(void **state) {
    (void)state;
    reference_case *problem = reference_case_load("cnn");
    yk_context *yk = open_unlike_devices();
    yk_optimizer *adamw = NULL;
    assert_int_equal(yk_optimizer_create(yk, NULL, &adamw), YK_OK);
    float losses[100];
    for (int step = 0; step < 100; step++) {
        losses[step] = reference_case_step(problem, yk, adamw, step);
    }
    /* Replicas that learned nothing, or a device that did nothing, would be identical too. */
    assert_true(losses[100 - REFERENCE_STEPS] < losses[0] / 2);
    for (size_t i = 0; i < yk_device_count(yk); i++) {
        assert_true(yk_device_usage_at(yk, i)->samples > 0);
    }
    yk_close(yk);
    reference_case_free(problem);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unlike_devices_match_one_device_and_pytorch),
        cmocka_unit_test(replicas_stay_identical_through_100_adamw_steps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
