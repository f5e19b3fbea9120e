/* A child that is forked while a context is open, as a data loader's workers are. */
#include "support/contexts.h"
#include "support/scratch.h"
#include "support/testing.h"
#include "support/tiny_run.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROWS = 6, ALL_WELL = 7, SECONDS_UNTIL_A_HANG_ENDS = 120 };

typedef struct run {
    yk_context *yk;
    yk_optimizer *optimizer;
    const char *folder;
    yk_dataset *data;
} run;

static bool is_sanitized(void) {
    return dlsym(RTLD_DEFAULT, "__sanitizer_print_stack_trace") != NULL;
}

/* `action` gives ALL_WELL, or the line of what went wrong. The child calls exit, unless a sanitizer
 * would take what the parent's threads hold for leaks. */
static void assert_child_succeeds(int (*action)(run r), run r) {
    fflush(NULL);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        alarm(SECONDS_UNTIL_A_HANG_ENDS);
        (is_sanitized() ? _exit : exit)(action(r));
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), ALL_WELL);
}

#define EXPECT(condition)    \
    do {                     \
        if (!(condition)) {  \
            return __LINE__; \
        }                    \
    } while (0)

static bool is_refused(run r, yk_status status) {
    return status == YK_ERROR_ARGUMENT && strstr(yk_error(r.yk), "forked after yk_open");
}

static int use_the_parents_context(run r) {
    tiny_weights weights;
    EXPECT(is_refused(r, tiny_step(r.yk, r.optimizer, ROWS)));
    EXPECT(is_refused(r, yk_wait(r.yk)));
    EXPECT(is_refused(r, tiny_read(r.yk, &weights)));
    EXPECT(is_refused(r, yk_parameter_write(r.yk, "new", &weights, YK_F32, YK_SHAPE(1))));
    EXPECT(is_refused(r, yk_replicas_check(r.yk)));
    EXPECT(is_refused(r, yk_checkpoint_save(r.yk, scratch_file(r.folder, "run").path, NULL, 0)));
    EXPECT(is_refused(r, yk_weights_save(r.yk, scratch_file(r.folder, "weights").path, NULL)));
    EXPECT(!yk_device_usage_at(r.yk, 0)->failed);
    yk_cancel(r.yk);
    yk_close(r.yk);
    return ALL_WELL;
}

static int end_the_parents_step(run r) {
    EXPECT(is_refused(r, yk_step_end(r.yk)));
    yk_close(r.yk);
    return ALL_WELL;
}

static int leave_at_once(run r) {
    (void)r;
    return ALL_WELL;
}

static int open_opencl(run r) {
    yk_failure failure;
    EXPECT(yk_open(YK_OPTIONS(yk_options, .devices = test_device()), &r.yk, &failure) != YK_OK);
    EXPECT(strstr(failure.message, "forked after its parent had started the OpenCL drivers"));
    return ALL_WELL;
}

/* The first fork comes while the parent's update may still be running. */
static void a_child_is_refused_at_once_and_the_parent_goes_on(void **state) {
    run r = {open_devices(2, NULL), .folder = *state};
    assert_ok(r.yk, tiny_optimizer(r.yk, &r.optimizer));
    assert_ok(r.yk, tiny_step(r.yk, r.optimizer, ROWS));
    assert_child_succeeds(use_the_parents_context, r);
    assert_int_equal(scratch_count(r.folder), 0);
    assert_ok(r.yk, tiny_step(r.yk, r.optimizer, ROWS));

    float copy[2];
    yk_step_begin(r.yk);
    yk_fetch(yk_input(r.yk, (float[]){3, 4}, YK_F32, YK_SHAPE(2)), copy, sizeof copy);
    assert_child_succeeds(end_the_parents_step, r);
    assert_child_succeeds(leave_at_once, r);
    assert_ok(r.yk, yk_step_end(r.yk));
    assert_close("the copy", copy, (float[]){3, 4}, 2, 0);

    tiny_weights weights;
    assert_ok(r.yk, tiny_read(r.yk, &weights));
    assert_close("weights", weights.values, tiny_expected(2).values, TINY_FEATURES, 1e-5);
    yk_close(r.yk);

    /* ThreadSanitizer lets no child of a process with threads start one. */
    if (strncmp(test_device(), "opencl", strlen("opencl")) == 0 && !is_sanitized()) {
        assert_child_succeeds(open_opencl, r);
    }
}

static int close_the_parents_data(run r) {
    yk_step_begin(r.yk);
    EXPECT(yk_dataset_next(r.data, r.yk, 2).size == 0);
    EXPECT(is_refused(r, yk_step_end(r.yk)));
    EXPECT(yk_dataset_seek(r.data, (yk_dataset_position){1, 0}, NULL) == YK_OK);
    yk_dataset_close(r.data);
    yk_close(r.yk);
    return ALL_WELL;
}

static void a_child_closes_a_data_set_whose_threads_it_lacks(void **state) {
    scratch_name file = scratch_file(*state, "data.safetensors");
    write_samples(file.path, (float[]){1, 2, 3, 4}, YK_SHAPE(4, 1), (int32_t[]){0, 1, 0, 1}, 4);
    run r = {open_devices(1, NULL)};
    assert_int_equal(yk_dataset_open(file.path, NULL, &r.data, NULL), YK_OK);
    for (int step = 0; step < 2; step++) {
        float found[2];
        yk_step_begin(r.yk);
        yk_fetch(yk_dataset_next(r.data, r.yk, 2).inputs, found, sizeof found);
        assert_ok(r.yk, yk_step_end(r.yk));
        assert_close("inputs", found, step ? (float[]){3, 4} : (float[]){1, 2}, 2, 0);
        assert_child_succeeds(close_the_parents_data, r);
    }
    yk_dataset_close(r.data);
    yk_close(r.yk);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_child_is_refused_at_once_and_the_parent_goes_on),
        SCRATCH_TEST(a_child_closes_a_data_set_whose_threads_it_lacks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
