/* A device that stops answering or runs out of memory, under the discrete-GPU layer. */
#include "support/contexts.h"
#include "support/scratch.h"
#include "support/testing.h"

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

static yk_optimizer *adamw(yk_context *yk) {
    yk_optimizer *optimizer = NULL;
    assert_ok(yk, yk_optimizer_create(yk, NULL, &optimizer));
    return optimizer;
}

/* The budget is set far above the heap, so that the driver is the one to refuse. */
static void a_failed_allocation_refuses_the_step_and_the_next_one_works(void **state) {
    (void)state;
    setenv("YOKE_LAYER_HEAP", "16777216", 1);
    yk_context *yk = open_devices(2, YK_OPTIONS(yk_options, .max_memory_bytes = UINT64_C(1) << 40));
    unsetenv("YOKE_LAYER_HEAP");
    yk_optimizer *optimizer = adamw(yk);
    assert_ok(yk, train(yk, optimizer, 8));
    assert_int_equal(train(yk, optimizer, 4096), YK_ERROR_MEMORY);
    assert_contains(yk_error(yk), "device 0 (vulkan:0");
    assert_ok(yk, train(yk, optimizer, 8));
    assert_ok(yk, yk_replicas_check(yk));
    yk_close(yk);
}

/* After the test above, whose kernels it finds compiled. */
static void a_hung_device_is_named_and_nothing_is_saved(void **state) {
    setenv("YOKE_LAYER_HANG_DEVICE", "2", 1);
    setenv("YOKE_LAYER_HANG_SUBMISSION", "30", 1);
    yk_context *yk = open_devices(2, YK_OPTIONS(yk_options, .timeout_seconds = 3));
    yk_optimizer *optimizer = adamw(yk);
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
    assert_int_equal(scratch_count(*state), 0);
    yk_close(yk);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_allocation_refuses_the_step_and_the_next_one_works),
        SCRATCH_TEST(a_hung_device_is_named_and_nothing_is_saved),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
