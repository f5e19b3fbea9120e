/* Shares, memory and cancelling, on real logical devices. */
#include "base/numbers.h"
#include "os/threads.h"
#include "runtime/autotune/dry_run.h"
#include "runtime/parts.h"
#include "support/contexts.h"
#include "support/references.h"
#include "support/scratch.h"
#include "support/testing.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

static void keep_notice(void *notices, const char *message) {
    text_add(notices, "%s\n", message);
}

static yk_status train_wide_layer(yk_context *yk, yk_optimizer *optimizer, int64_t rows,
                                  int64_t width) {
    static const float zeros[4096];
    yk_step_begin(yk);
    yk_tensor x = yk_linear(yk_input(yk, zeros, YK_F32, YK_SHAPE(rows, 1)), "fc", width);
    yk_minimize(optimizer, yk_mean(yk_square(x), YK_ALL_AXES)); /* logits would be tiled */
    return yk_step_end(yk);
}

static void bad_options_are_refused(void **state) {
    (void)state;
    const yk_options bad[] = {
        {.shares = "1,2"}, {.shares = "0"},     {.shares = "-1"},          {.shares = "fast"},
        {.shares = "[1]"}, {.kernels = "best"}, {.max_buffer_bytes = 100}, {.timeout_seconds = -1}};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        yk_options options = bad[i];
        options.devices = test_device();
        yk_context *yk;
        assert_int_equal(yk_open(&options, &yk, NULL), YK_ERROR_ARGUMENT);
        assert_null(yk);
    }
}

static void an_older_shorter_options_struct_gets_defaults_for_the_rest(void **state) {
    (void)state;
    yk_close(open_devices(
        1, &(yk_options){.size = offsetof(yk_options, shares), .shares = "never read"}));
}

static void what_exceeds_the_budget_is_refused_and_the_next_step_works(void **state) {
    (void)state;
    yk_context *yk = open_devices(2, YK_OPTIONS(yk_options, .max_memory_bytes = 8 * MIB));
    yk_optimizer *optimizer = create_adamw(yk);
    assert_ok(yk, yk_set_placement(yk, YK_OPTIONS(yk_placement_options, .kind = YK_PLACE_DATA_ONLY,
                                                  .micro_batches = 1)));
    assert_int_equal(train_wide_layer(yk, optimizer, 2, 1 << 22), YK_ERROR_MEMORY);
    assert_contains(yk_error(yk), "the parameters need 32.0 MiB, and they have 16.0 MiB in all");
    assert_contains(yk_error(yk), "frozen weights in fewer bits");
    assert_int_equal(train_wide_layer(yk, optimizer, 4096, 2048), YK_ERROR_MEMORY);
    assert_contains(yk_error(yk), "needs 32.0 MiB, and the devices have 16.0 MiB");
    assert_int_equal(train_wide_layer(yk, optimizer, 4096, 1024), YK_ERROR_MEMORY);
    assert_contains(yk_error(yk), "lacks memory: this needs");
    assert_int_equal(yk_parameter_count(yk), 0);
    assert_ok(yk, train_wide_layer(yk, optimizer, 64, 1000));
    assert_in_range(yk_device_usage_at(yk, 0)->peak_bytes, 32 * 1000 * 4, 8 * MIB);
    yk_close(yk);
}

static yk_status read_wide_value(yk_context *yk, int64_t rows) {
    static const float zeros[4096];
    static float value[4096][256];
    yk_step_begin(yk);
    yk_tensor x = yk_linear(yk_input(yk, zeros, YK_F32, YK_SHAPE(rows, 1)), "wide", 256);
    yk_read(x, value, (size_t)rows * sizeof value[0]);
    return yk_step_end(yk);
}

/* Each of these fits the budget, but not beside the memory that the one before it used. */
static void memory_that_earlier_steps_used_is_given_back_when_needed(void **state) {
    (void)state;
    static const float table[5 * MIB / sizeof(float)];
    yk_context *yk = open_devices(1, YK_OPTIONS(yk_options, .max_memory_bytes = 8 * MIB));
    yk_optimizer *optimizer = create_adamw(yk);
    for (int64_t rows = 1280; rows <= 2304; rows += 256) {
        assert_ok(yk, read_wide_value(yk, rows));
    }
    assert_ok(yk, train_wide_layer(yk, optimizer, 768, 1000));
    assert_ok(yk, yk_parameter_write(yk, "table", table, YK_F32, YK_SHAPE(COUNT_OF(table))));
    assert_ok(yk, train_wide_layer(yk, optimizer, 64, 1000));
    assert_in_range(yk_device_usage_at(yk, 0)->peak_bytes, 5 * MIB, 8 * MIB);
    yk_close(yk);
}

static void a_differing_replica_is_found(void **state) {
    (void)state;
    yk_context *yk = open_devices(3, NULL);
    assert_ok(yk, yk_parameter_write(yk, "w", (float[]){1, 0}, YK_F32, YK_SHAPE(2)));
    assert_ok(yk, yk_replicas_check(yk));
    const float other[] = {1, -0.0F};
    assert_int_equal(manager_write(context_manager(yk), 2,
                                   &parameter_at(context_parameters(yk), 0)->value.ranges[2], other,
                                   sizeof other, NULL),
                     YK_OK);
    assert_int_equal(yk_replicas_check(yk), YK_ERROR_DEVICE);
    assert_contains(yk_error(yk), "device 2");
    yk_close(yk);
}

static void *cancel(void *yk) {
    yk_cancel(yk);
    return NULL;
}

static void another_thread_can_cancel(void **state) {
    (void)state;
    yk_context *yk = open_devices(2, NULL);
    yk_optimizer *optimizer = create_adamw(yk);
    assert_ok(yk, train_wide_layer(yk, optimizer, 64, 1000));
    thread other;
    assert_true(thread_start(&other, cancel, yk));
    yk_status status = YK_OK;
    for (int step = 0; status == YK_OK && step < 10000; step++) {
        status = train_wide_layer(yk, optimizer, 64, 1000);
    }
    thread_join(&other);
    assert_int_equal(status, YK_ERROR_CANCELLED);
    assert_int_equal(yk_wait(yk), YK_ERROR_CANCELLED);
    yk_close(yk);
}

/* Matching PyTorch shows that the dry runs changed no weight and no momentum. */
static void automatic_shares_change_no_result_and_are_kept(void **state) {
    assert_int_equal(setenv("YOKE_PROFILE_DIR", *state, 1), 0);
    reference_case *problem = reference_case_load("mlp");
    text notices[2] = {{0}};
    reference_run runs[2];
    for (int i = 0; i < 2; i++) {
        yk_options options = {.shares = "auto", .on_notice = keep_notice, .user = &notices[i]};
        runs[i] = reference_case_train(problem, open_devices(2, &options));
        assert_matches_pytorch(problem, &runs[i]);
    }
    assert_contains(text_string(&notices[0]), "measured now, and kept");
    assert_contains(text_string(&notices[1]), "as measured before");
    assert_memory_equal(notices[0].data, notices[1].data, strcspn(text_string(&notices[0]), "("));
    assert_memory_equal(runs[0].losses, runs[1].losses, sizeof runs[0].losses);
    for (int i = 0; i < 2; i++) {
        reference_run_free(&runs[i]);
        text_free(&notices[i]);
    }
    reference_case_free(problem);
}

/* Shares that fit in 16 bits may not in 32, and links count for less. */
static void timed_choices_are_kept_for_each_precision(void **state) {
    (void)state;
    const yk_options options[] = {{0}, {0}, {.precision = YK_BF16}, {.gradient_exchange = YK_BF16}};
    uint64_t keys[COUNT_OF(options)];
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        yk_context *yk = open_devices(1, &options[i]);
        keys[i] = dry_run_key(yk, "shares").words[0];
        yk_close(yk);
    }
    assert_true(keys[0] == keys[1] && keys[0] != keys[2] && keys[0] != keys[3]);
}

/* One device has four thousand times the other's rows, so no timing can make them even. */
static void uneven_loads_suggest_automatic_shares_once(void **state) {
    (void)state;
    text notices = {0};
    yk_context *yk = open_devices(
        2, YK_OPTIONS(yk_options, .shares = "4095,1", .on_notice = keep_notice, .user = &notices));
    yk_optimizer *optimizer = create_adamw(yk);
    for (int step = 0; step < 15; step++) {
        assert_ok(yk, train_wide_layer(yk, optimizer, 4096, 1024));
    }
    assert_int_equal(yk_device_usage_at(yk, 1)->samples, 15);
    assert_contains(text_string(&notices), "--shares auto");
    assert_int_equal(strcspn(text_string(&notices), "\n") + 1, notices.length);
    text_free(&notices);
    yk_close(yk);
}

/* A driver's threads may outlive the work that they finished. Freed memory is overwritten here, so
 * that one which reads a closed device crashes. */
static void closing_right_after_a_step_frees_nothing_that_a_driver_uses(void **state) {
    (void)state;
    mallopt(M_PERTURB, 0xA5);
    for (int round = 0; round < (strstr(test_device(), "opencl") ? 200 : 3); round++) {
        float sum = 0;
        yk_context *yk = open_devices(2, NULL);
        yk_step_begin(yk);
        yk_fetch(yk_sum(yk_input(yk, (float[]){1, 2, 3, 4}, YK_F32, YK_SHAPE(4)), 0), &sum,
                 sizeof sum);
        assert_ok(yk, yk_step_end(yk));
        yk_close(yk);
        assert_true(sum == 10);
    }
    mallopt(M_PERTURB, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_options_are_refused),
        cmocka_unit_test(an_older_shorter_options_struct_gets_defaults_for_the_rest),
        cmocka_unit_test(what_exceeds_the_budget_is_refused_and_the_next_step_works),
        cmocka_unit_test(memory_that_earlier_steps_used_is_given_back_when_needed),
        cmocka_unit_test(a_differing_replica_is_found),
        cmocka_unit_test(another_thread_can_cancel),
        cmocka_unit_test(closing_right_after_a_step_frees_nothing_that_a_driver_uses),
        SCRATCH_TEST(automatic_shares_change_no_result_and_are_kept),
        cmocka_unit_test(timed_choices_are_kept_for_each_precision),
        cmocka_unit_test(uneven_loads_suggest_automatic_shares_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
