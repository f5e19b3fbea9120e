/* A device that hangs or runs out of memory, under the discrete-GPU layer or the OpenCL mock. */
#include "devices/runner.h"
#include "executor/device.h"
#include "injector/injector.h"
#include "support/contexts.h"
#include "support/scratch.h"
#include "support/testing.h"
#include "support/tiny_run.h"

#include "base/numbers.h"
#include "runtime/parts.h"

#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FEW_ROWS = 6 };

static bool on_vulkan(void) {
    return strncmp(test_device(), "vulkan", strlen("vulkan")) == 0;
}

/* At the device's next submission. */
static void plant(const char *kind, int number) {
    const char *call = on_vulkan() ? "vkQueueSubmit" : "clEnqueueNDRangeKernel";
    injector_plant(phrase_format("%s %d %s 1", kind, number, call).text);
}

typedef struct session {
    yk_context *yk;
    yk_optimizer *optimizer;
} session;

static session start(const yk_options *options) {
    injector_restart();
    session r = {open_devices(2, options)};
    assert_ok(r.yk, tiny_optimizer(r.yk, &r.optimizer));
    return r;
}

static void step(session r, int64_t rows) {
    assert_ok(r.yk, tiny_step(r.yk, r.optimizer, rows));
    assert_ok(r.yk, yk_wait(r.yk));
}

static void finish_after(session r, int steps) {
    tiny_weights weights;
    assert_ok(r.yk, yk_replicas_check(r.yk));
    assert_ok(r.yk, tiny_read(r.yk, &weights));
    assert_close("weights", weights.values, tiny_expected(steps).values, TINY_FEATURES, 1e-5);
    yk_close(r.yk);
}

static void memory_that_shrinks_refuses_only_the_steps_that_need_more(void **state) {
    (void)state;
    session r = start(NULL);
    step(r, FEW_ROWS);
    plant("shrink", 2);
    step(r, FEW_ROWS);
    assert_int_equal(tiny_step(r.yk, r.optimizer, TINY_MAX_ROWS), YK_ERROR_MEMORY);
    assert_contains(yk_error(r.yk), phrase_format("device 1 (%s", test_device()).text);
    assert_contains(yk_error(r.yk), on_vulkan() ? "now grants this program only" : "out of memory");
    assert_false(yk_device_usage_at(r.yk, 1)->failed);
    plant("expand", 2);
    step(r, FEW_ROWS);
    step(r, TINY_MAX_ROWS);
    finish_after(r, 4);
}

/* Two devices share what is left, and keep a tenth in reserve. */
static void the_budget_leaves_out_what_other_programs_hold(void **state) {
    (void)state;
    if (!on_vulkan()) {
        skip();
    }
    setenv("YOKE_LAYER_TAKEN", phrase_format("%d", 2028 << 20).text, 1);
    session r = start(NULL);
    unsetenv("YOKE_LAYER_TAKEN");
    assert_int_equal(yk_device_at(r.yk, 0)->free_bytes, 20 * MIB);
    assert_int_equal(context_machine(r.yk)->devices[0].memory_bytes, 9 * MIB);
    yk_close(r.yk);
}

static void no_more_allocations_are_made_than_the_driver_allows(void **state) {
    (void)state;
    if (!on_vulkan()) {
        skip();
    }
    setenv("YOKE_LAYER_MAX_ALLOCATIONS", "12", 1);
    session r = start(YK_OPTIONS(yk_options, .max_buffer_bytes = 4096));
    unsetenv("YOKE_LAYER_MAX_ALLOCATIONS");
    assert_int_equal(tiny_step(r.yk, r.optimizer, TINY_MAX_ROWS), YK_ERROR_MEMORY);
    assert_contains(yk_error(r.yk), "the driver allows only 12 allocations");
    step(r, FEW_ROWS);
    finish_after(r, 1);
}

static void imports_that_fail_give_way_to_copies(void **state) {
    (void)state;
    if (!on_vulkan()) {
        skip();
    }
    setenv("YOKE_LAYER_IMPORTS", "fail", 1);
    session r = start(YK_OPTIONS(yk_options, .host_import = "on"));
    unsetenv("YOKE_LAYER_IMPORTS");
    assert_true(context_manager(r.yk)->shared_outboxes);
    step(r, FEW_ROWS);
    step(r, FEW_ROWS);
    assert_false(context_manager(r.yk)->shared_outboxes);
    finish_after(r, 2);
}

/* An abandoned device stays open, and some of its driver's live objects look leaked. So a sanitized
 * build looks for leaks now, in place of at the exit. */
static void check_leaks_early(void) {
    void (*check)(void) = __extension__(void (*)(void)) dlsym(RTLD_DEFAULT, "__lsan_do_leak_check");
    if (check) {
        check();
    }
}

/* The time-out is set late, so that a slow start cannot meet it. */
static void assert_hang_is_survived(const char *folder, const char *kind, const char *activity) {
    check_leaks_early();
    scratch_name file = scratch_file(folder, "run");
    session r = start(NULL);
    step(r, FEW_ROWS + 1);
    step(r, FEW_ROWS);
    step(r, FEW_ROWS);
    assert_ok(r.yk, yk_checkpoint_save(r.yk, file.path, NULL, 0));
    manager *m = context_manager(r.yk);
    manager_device(m, 1)->timeout = 1;
    plant(kind, 2);
    yk_status status = tiny_step(r.yk, r.optimizer, FEW_ROWS);
    assert_int_equal(status ? status : yk_wait(r.yk), YK_ERROR_TIMEOUT);
    assert_contains(yk_error(r.yk), phrase_format("device 1 (%s", test_device()).text);
    assert_contains(yk_error(r.yk), activity);
    assert_false(yk_device_usage_at(r.yk, 0)->failed);
    assert_true(yk_device_usage_at(r.yk, 1)->failed);

    assert_int_equal(tiny_step(r.yk, r.optimizer, FEW_ROWS), YK_ERROR_TIMEOUT);
    assert_int_equal(yk_weights_save(r.yk, scratch_file(folder, "weights").path, NULL),
                     YK_ERROR_TIMEOUT);
    assert_int_equal(yk_checkpoint_save(r.yk, file.path, NULL, 0), YK_ERROR_TIMEOUT);
    assert_int_equal(scratch_count(folder), 1);
    yk_close(r.yk);
    assert_int_equal(injector_books(1).objects, 0);
    assert_true(injector_books(2).objects > 0);
    /* The hung worker keeps the manager and this one replay. */
    assert_true(m->replays == m->in_flight[0]->replay && !m->replays->next);

    session resumed = start(NULL);
    assert_ok(resumed.yk, yk_checkpoint_load(resumed.yk, file.path));
    step(resumed, FEW_ROWS);
    finish_after(resumed, 4);
}

static void a_queue_that_never_finishes_is_named_and_left_behind(void **state) {
    assert_hang_is_survived(*state, "hang", "made no progress in 1 s while running part");
}

static void a_call_that_never_returns_is_named_and_left_behind(void **state) {
    assert_hang_is_survived(*state, "block", "made no progress in 1 s while ");
}

/* As in yoke tune and yoke bench, where closing the device would wait for ever. */
static void a_runner_leaves_a_hung_device_behind(void **state) {
    (void)state;
    if (!on_vulkan()) {
        skip();
    }
    check_leaks_early();
    injector_restart();
    runner r;
    yk_failure failure;
    assert_int_equal(runner_open(&r, test_device(), &failure), YK_OK);
    r.timeout = INFINITY;
    assert_int_equal(runner_store_nans(&r, 0, 64, &failure), YK_OK);
    int64_t staging = injector_books(1).staging_bytes;
    r.timeout = 0.2;
    plant("hang", 1);
    assert_int_equal(runner_store_nans(&r, 0, 64, &failure), YK_ERROR_TIMEOUT);
    assert_contains(failure.message, "did not finish within 0.2 s");
    assert_true(injector_books(1).staging_bytes > staging); /* the copy's source */
    assert_int_equal(runner_store_nans(&r, 0, 64, &failure), YK_ERROR_TIMEOUT);
    assert_contains(failure.message, "earlier work has not finished");
    runner_close(&r);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(memory_that_shrinks_refuses_only_the_steps_that_need_more),
        cmocka_unit_test(the_budget_leaves_out_what_other_programs_hold),
        cmocka_unit_test(no_more_allocations_are_made_than_the_driver_allows),
        cmocka_unit_test(imports_that_fail_give_way_to_copies),
        SCRATCH_TEST(a_queue_that_never_finishes_is_named_and_left_behind),
        SCRATCH_TEST(a_call_that_never_returns_is_named_and_left_behind),
        cmocka_unit_test(a_runner_leaves_a_hung_device_behind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
