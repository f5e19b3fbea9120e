/* A device that hangs, drops work or refuses memory, under the discrete-GPU layer. */
#include "devices/device.h"
#include "runtime/context.h"
#include "support/contexts.h"
#include "support/scratch.h"
#include "support/testing.h"

#include <dlfcn.h>
#include <stdlib.h>

static yk_status train(yk_context *yk, yk_optimizer *optimizer, int64_t rows) {
    static const float zeros[4096];
    float loss;
    yk_step_begin(yk);
    yk_tensor x = yk_linear(yk_input(yk, zeros, YK_F32, YK_SHAPE(rows, 1)), "fc", 2048);
    yk_tensor mean = yk_mean(yk_logsumexp(x, 1), 0);
    yk_minimize(optimizer, mean);
    yk_fetch(mean, &loss, sizeof loss);
    return yk_step_end(yk);
}

/* The budget is set far above the heap, so that the driver is the one to refuse. */
static void a_failed_allocation_refuses_the_step_and_the_next_one_works(void **state) {
    (void)state;
    setenv("YOKE_LAYER_HEAP", "16777216", 1);
    yk_context *yk = open_devices(2, YK_OPTIONS(yk_options, .max_memory_bytes = UINT64_C(1) << 40));
    unsetenv("YOKE_LAYER_HEAP");
    yk_optimizer *optimizer = create_adamw(yk);
    assert_ok(yk, train(yk, optimizer, 8));
    assert_int_equal(train(yk, optimizer, 4096), YK_ERROR_MEMORY);
    assert_contains(yk_error(yk), "device 0 (vulkan:0");
    assert_ok(yk, train(yk, optimizer, 8));
    assert_ok(yk, yk_replicas_check(yk));
    yk_close(yk);
}

/* Gives whether the devices offered imports. */
static bool train_and_read_weights(float *weights, size_t bytes) {
    yk_context *yk = open_devices(2, NULL);
    bool offered = yk->manager->shared_outboxes;
    yk_optimizer *optimizer = create_adamw(yk);
    for (int step = 0; step < 2; step++) {
        assert_ok(yk, train(yk, optimizer, 8));
    }
    assert_ok(yk, yk_replicas_check(yk));
    assert_ok(yk, yk_parameter_read(yk, "fc.bias", weights, bytes));
    yk_close(yk);
    return offered;
}

static void imports_that_fail_give_way_to_copies(void **state) {
    (void)state;
    float weights[2][2048];
    assert_false(train_and_read_weights(weights[0], sizeof weights[0]));
    setenv("YOKE_LAYER_REFUSE_IMPORTS", "1", 1);
    assert_true(train_and_read_weights(weights[1], sizeof weights[1]));
    unsetenv("YOKE_LAYER_REFUSE_IMPORTS");
    assert_memory_equal(weights[0], weights[1], sizeof weights[0]);
}

/* By then each list has run before, so its marker has been written once. */
static void work_that_is_silently_dropped_ends_the_run(void **state) {
    (void)state;
    setenv("YOKE_LAYER_DROP_SUBMISSION", "40", 1);
    yk_context *yk = open_devices(2, NULL);
    unsetenv("YOKE_LAYER_DROP_SUBMISSION");
    yk_optimizer *optimizer = create_adamw(yk);
    int steps = 0;
    while (steps < 40 && train(yk, optimizer, 8) == YK_OK) {
        steps++;
    }
    assert_in_range(steps, 2, 39);
    assert_int_equal(train(yk, optimizer, 8), YK_ERROR_DEVICE);
    assert_contains(yk_error(yk), "did not run to its end");
    yk_close(yk);
}

/* An abandoned device stays open, and some of lavapipe's live objects look leaked. So a sanitized
 * build looks for leaks now, in place of at the exit. */
static void check_leaks_early(void) {
    void (*check)(void) = __extension__(void (*)(void)) dlsym(RTLD_DEFAULT, "__lsan_do_leak_check");
    if (check) {
        check();
    }
}

/* After the tests above, whose kernels it finds compiled. */
static void a_hung_device_is_named_and_nothing_is_saved(void **state) {
    check_leaks_early();
    setenv("YOKE_LAYER_HANG_DEVICE", "2", 1);
    setenv("YOKE_LAYER_HANG_SUBMISSION", "30", 1);
    yk_context *yk = open_devices(2, YK_OPTIONS(yk_options, .timeout_seconds = 3));
    yk_optimizer *optimizer = create_adamw(yk);
    yk_status status = YK_OK;
    for (int step = 0; status == YK_OK && step < 30; step++) {
        status = train(yk, optimizer, 8);
    }
    assert_int_equal(status, YK_ERROR_TIMEOUT);
    assert_contains(yk_error(yk), "device 1 (vulkan:0");
    assert_contains(yk_error(yk), "made no progress in 3 s while running part");
    assert_int_equal(train(yk, optimizer, 8), YK_ERROR_TIMEOUT);
    assert_int_equal(yk_weights_save(yk, scratch_file(*state, "w.safetensors").path),
                     YK_ERROR_TIMEOUT);
    assert_int_equal(yk_checkpoint_save(yk, scratch_file(*state, "run").path, NULL, 0),
                     YK_ERROR_TIMEOUT);
    assert_int_equal(scratch_count(*state), 0);
    yk_close(yk);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_allocation_refuses_the_step_and_the_next_one_works),
        cmocka_unit_test(imports_that_fail_give_way_to_copies),
        cmocka_unit_test(work_that_is_silently_dropped_ends_the_run),
        SCRATCH_TEST(a_hung_device_is_named_and_nothing_is_saved),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
