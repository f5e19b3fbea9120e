/* The command under CUDA_VISIBLE_DEVICES, when three PoCL devices pose as NVIDIA's cards. By
 * address, their order is opencl:2, opencl:1, opencl:0. */
#include "support/command_runs.h"

#include "os/host_gpus.h"

#include <string.h>

#define TRAIN TRAIN_MLP " --optimizer sgd --steps 1 --kernels plain --json"

static process_result run(const char *folder, const char *cards, const char *line,
                          const char *fault) {
    host_cards real;
    host_gpus_reachable("", &real);
    if (real.count > 0) {
        skip();
    }
    phrase given = phrase_format("CUDA_VISIBLE_DEVICES=%s", cards);
    phrase planted = phrase_format("YOKE_FAULT=%s", fault);
    const char *environment[] = {given.text,
                                 planted.text,
                                 "YOKE_DEVICES=",
                                 "YOKE_MOCK_VENDOR=10de",
                                 "POCL_DEVICES=pthread pthread pthread",
                                 NULL};
    return process_run(folder, line, (process_options){.environment = environment});
}

/* The id of each line of `yoke devices --json` in which this field is true. */
static phrase cards_with(const char *output, const char *field) {
    phrase ids = {""};
    for (const char *line = output; *line; line = strchr(line, '\n') + 1) {
        json_t *device = json_loads(line, JSON_DISABLE_EOF_CHECK, NULL);
        if (json_is_true(json_object_get(device, field))) {
            ids = phrase_format("%s%s ", ids.text, string(device, "id"));
        }
        json_decref(device);
    }
    return ids;
}

static void the_list_of_devices_says_why_a_card_is_left_out(void **state) {
    process_result result = run(*state, "0,1", "devices --json", "");
    assert_int_equal(result.status, 0);
    assert_string_equal(cards_with(result.output, "chosen").text, "opencl:1 opencl:2 ");
    assert_string_equal(cards_with(result.output, "hidden").text, "opencl:0 ");
    assert_contains(result.output, "CUDA_VISIBLE_DEVICES=\\\"0,1\\\" leaves it out");
}

static void an_unmatched_list_refuses_runs_unless_devices_are_named(void **state) {
    process_result result = run(*state, "3", TRAIN SAVING, "");
    assert_process_failed(&result, 2, "there is no card 3");
    assert_nothing_written(*state);

    result = run(*state, "3", "devices --json", "");
    assert_int_equal(result.status, 2);
    assert_contains(result.errors, "there is no card 3");
    assert_string_equal(cards_with(result.output, "hidden").text, "opencl:0 opencl:1 opencl:2 ");

    result = run(*state, "3", "devices --json --devices opencl:0", "");
    assert_int_equal(result.status, 0);
    assert_string_equal(cards_with(result.output, "chosen").text, "opencl:0 ");
}

static void a_benchmark_says_that_the_variable_hides_every_gpu(void **state) {
    process_result result = run(*state, "", "bench copy", "");
    assert_process_failed(&result, 1, "CUDA_VISIBLE_DEVICES=\"\" leaves no usable GPU");
}

static void a_run_carries_on_only_on_the_cards_that_it_was_given(void **state) {
    process_result result =
        run(*state, "0,1", TRAIN " --checkpoint run --carry-on", "lose 1 clEnqueueNDRangeKernel 1");
    assert_int_equal(result.status, 0);
    assert_contains(result.errors, "carrying on after step 0 on opencl:2\n");
    assert_null(strstr(result.output, "opencl:0"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        COMMAND_TEST(the_list_of_devices_says_why_a_card_is_left_out),
        COMMAND_TEST(an_unmatched_list_refuses_runs_unless_devices_are_named),
        COMMAND_TEST(a_benchmark_says_that_the_variable_hides_every_gpu),
        COMMAND_TEST(a_run_carries_on_only_on_the_cards_that_it_was_given),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
