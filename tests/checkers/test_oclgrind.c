/* Oclgrind's silence means something only if it would speak, and checkers/oclgrind.sh then fail.
 * Given a kernel's body, this program runs it; the tests start it so, under that script. */
#include "hal/opencl/api.h"
#include "support/child.h"
#include "support/planted.h"
#include "support/testing.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WRONG_CALL "a wrong call"

static void make_a_wrong_call(void) {
    opencl_api cl;
    assert_int_equal(opencl_load(&cl, NULL), YK_OK);
    cl_platform_id platform;
    assert_int_equal(cl.clGetPlatformIDs(1, &platform, NULL), CL_SUCCESS);
    cl.clGetPlatformInfo(platform, CL_PLATFORM_NAME, 1, &(char){0}, NULL);
}

/* A child's action takes no argument. */
static void run_under_script(void) {
    char program[1024] = "";
    assert_true(readlink("/proc/self/exe", program, sizeof program - 1) > 0);
    execl("tests/checkers/oclgrind.sh", "oclgrind.sh", program, getenv("PLANTED"), NULL);
}

static void assert_reported(const char *body, const char *report) {
    setenv("PLANTED", body, 1);
    assert_child_fails(run_under_script, report);
}

static void an_access_past_a_buffer_is_fatal(void **state) {
    (void)state;
    assert_reported("b1[i + 1u] = b0[i];", "Invalid write");
}

static void a_missing_barrier_is_fatal(void **state) {
    (void)state;
    assert_reported("tile[lane] = b0[i]; sync(); tile[63u - lane] = i; b1[i] = tile[lane];",
                    "data race at local memory");
}

static void a_barrier_that_some_skip_is_fatal(void **state) {
    (void)state;
    assert_reported("if (lane < 3u) { sync(); }", "divergence");
}

static void a_wrong_call_is_fatal(void **state) {
    (void)state;
    assert_reported(WRONG_CALL, "OpenCL runtime error detected");
}

static void memory_that_was_never_written_is_fatal(void **state) {
    (void)state;
    if (!getenv("OCLGRIND_UNINITIALIZED")) {
        skip();
    }
    assert_reported("b0[i] = b1[i];", "Uninitialized value");
    assert_reported("b0[i] = tile[lane];", "Uninitialized value");
}

static void a_correct_kernel_passes(void **state) {
    (void)state;
    planted_run("tile[lane] = b0[i]; sync(); b1[i] = tile[63u - lane];");
}

int main(int count, char **arguments) {
    if (count > 1) {
        strcmp(arguments[1], WRONG_CALL) == 0 ? make_a_wrong_call() : planted_run(arguments[1]);
        return 0;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_access_past_a_buffer_is_fatal),
        cmocka_unit_test(a_missing_barrier_is_fatal),
        cmocka_unit_test(a_barrier_that_some_skip_is_fatal),
        cmocka_unit_test(a_wrong_call_is_fatal),
        cmocka_unit_test(memory_that_was_never_written_is_fatal),
        cmocka_unit_test(a_correct_kernel_passes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
