/* yoke check, with faults that the discrete-GPU layer plants. xmllint reads what it writes. */
#include "support/command_runs.h"

#include <stdlib.h>
#include <string.h>

#define WITH(...) ((process_options){.environment = (const char *[]){__VA_ARGS__, NULL}})
#define REPORTING " --json --junit out.xml"
#define WRONG_EXP "YOKE_LAYER_INEXACT=16384"

static void assert_xml(const char *folder, const char *query, const char *expected) {
    text command = {0};
    text_add(&command, "xmllint --xpath 'string(%s)' '%s'", query,
             scratch_file(folder, "out.xml").path);
    FILE *pipe = popen(text_string(&command), "r");
    assert_non_null(pipe);
    char found[2048] = "";
    found[fread(found, 1, sizeof found - 1, pipe)] = '\0';
    assert_int_equal(pclose(pipe), 0);
    assert_contains(found, expected);
    text_free(&command);
}

/* Asserts the status, and the counts in JSON and in XML. Gives the events. */
static json_t *run_counting(const char *folder, const char *line, process_options options,
                            int passed, int failed, int skipped) {
    process_result result = process_run(folder, line, options);
    json_t *events = json_array();
    for (char *rest = result.output; rest && *rest;) {
        assert_int_equal(json_array_append_new(events, json_loads(strsep(&rest, "\n"), 0, NULL)),
                         0);
    }
    const json_t *done = json_array_get(events, json_array_size(events) - 1);
    assert_field(done, "event", "\"done\"");
    assert_int_equal(number(done, "passed"), passed);
    assert_int_equal(number(done, "failed"), failed);
    assert_int_equal(number(done, "skipped"), skipped);
    assert_int_equal(result.status, failed > 0 || passed == 0);
    assert_xml(
        folder,
        "concat(\"<\", /*/@tests, \" \", count(//testcase), \" \", /*/@failures, \" \", "
        "count(//failure), \" \", sum(//testsuite/@skipped), \" \", count(//skipped), \">\")",
        phrase_format("<%d %d %d %d %d %d>", passed + failed + skipped, passed + failed + skipped,
                      failed, failed, skipped, skipped)
            .text);
    return events;
}

static const char *message_of(const json_t *events, const char *name) {
    return string(find_by_field(events, "name", name), "message");
}

static void a_sound_device_passes_and_a_skip_says_why(void **state) {
    json_t *events =
        run_counting(*state, "check *.exp *wise.add.f32 exchange.reduction.small" REPORTING,
                     WITH("YOKE_DEVICES="), 2, 0, 1);
    assert_contains(message_of(events, "exchange.reduction.small.f32"), "needs two devices");
    assert_xml(*state, "//skipped/@message", "--devices vulkan:0,vulkan:0");
    json_decref(events);

    process_result table = process_run(*state, "check *.exp *wise.add.f32", (process_options){0});
    assert_int_equal(table.status, 0);
    assert_contains(table.output, "vulkan:0  Simulated GPU on ");
    assert_contains(table.output, "\n  elementwise        2       0       0 ");
    assert_contains(table.output, "\n2 passed, 0 failed, 0 skipped\n");
}

static void a_run_that_skips_everything_fails(void **state) {
    json_decref(run_counting(*state, "check exchange.reduction.small" REPORTING,
                             WITH("YOKE_DEVICES="), 0, 0, 1));
}

static void a_wrong_kernel_fails_and_its_command_repeats_that(void **state) {
    json_t *events = run_counting(*state, "check *.exp *wise.add.f32 --timeout 77" REPORTING,
                                  WITH(WRONG_EXP), 1, 1, 0);
    const json_t *failure = find_by_field(events, "name", "elementwise.exp.f32");
    const char *command = string(failure, "repeat");
    assert_contains(string(failure, "message"), "the result [7, 73] is wrong in 511 of 511");
    assert_contains(command, "/yoke check elementwise.exp.f32 --devices vulkan:0 --timeout 77");
    assert_xml(*state, "//testcase[@name=\"elementwise.exp.f32\"]/failure", command);

    const char *line = strstr(command, "/yoke check") + strlen("/yoke ");
    process_result again = process_run(*state, line, WITH(WRONG_EXP));
    assert_process_failed(&again, 1, "1 of 1 checks failed");
    assert_contains(again.output, string(failure, "message"));
    assert_contains(again.output, command);
    assert_int_equal(process_run(*state, line, (process_options){0}).status, 0);
    json_decref(events);
}

static void the_errors_that_vulkan_allows_pass_and_somewhat_greater_ones_fail(void **state) {
    const char *line = "check *.exp *.divide *.rsqrt *.tanh.f32 !*.differentiate reductions.min "
                       "*.softmax" REPORTING;
    json_decref(run_counting(*state, line, WITH("YOKE_LAYER_INEXACT=2"), 7, 0, 0));
    json_decref(run_counting(*state, line, WITH("YOKE_LAYER_INEXACT=256"), 0, 7, 0));
}

/* Each of two devices owns half of the weight, and gets so many bytes of the other's gradient. */
static void a_damaged_transfer_fails_the_reduction(void **state) {
    const char *line = "check *.reduction.small *.shards --devices vulkan:0,vulkan:0" REPORTING;
    json_decref(run_counting(*state, line, (process_options){0}, 2, 0, 0));
    json_t *events = run_counting(*state, line, WITH("YOKE_LAYER_DAMAGE_BYTES=32768"), 1, 1, 0);
    assert_contains(message_of(events, "exchange.reduction.shards.f32"), "the weight [16384] is");
    assert_xml(*state, "//failure", "exchange.reduction.shards.f32 --devices vulkan:0,vulkan:0");
    json_decref(events);
}

static void training_on_two_devices_passes_unless_a_kernel_is_wrong(void **state) {
    const char *line =
        "check training.mlp.f32 --kernels plain --devices vulkan:0,vulkan:0" REPORTING;
    json_decref(run_counting(*state, line, (process_options){0}, 1, 0, 0));
    json_decref(run_counting(*state, line, WITH(WRONG_EXP), 0, 1, 0));
    assert_xml(*state, "//failure/@message", "the loss of step 1");
}

static void after_a_loss_or_dropped_work_the_next_check_opens_the_device_again(void **state) {
    const char *line = "check *.exp *wise.add.f32" REPORTING;
    json_t *events = run_counting(*state, line, WITH("YOKE_FAULT=lose 1 vkQueueSubmit 1"), 1, 1, 0);
    assert_contains(message_of(events, "elementwise.add.f32"), "lost");
    json_decref(events);
    events = run_counting(*state, line, WITH("YOKE_FAULT=drop 1 vkQueueSubmit 1"), 1, 1, 0);
    assert_contains(message_of(events, "elementwise.add.f32"), "did not run to its end");
    json_decref(events);
}

static void a_device_that_is_lost_again_and_again_is_left_alone(void **state) {
    text fault = {0};
    for (int device = 1; device <= 5; device++) {
        text_add(&fault, "%slose %d vkQueueSubmit 1", device > 1 ? "," : "YOKE_FAULT=", device);
    }
    json_t *events = run_counting(*state, "check transfers !*.large *wise.add *.exp" REPORTING,
                                  WITH(text_string(&fault)), 0, 8, 0);
    assert_contains(message_of(events, "elementwise.exp.f32"),
                    "not run: vulkan:0 could not finish 5 checks in a row");
    json_decref(events);
    text_free(&fault);
}

/* A second manifest of the driver gives a second device. */
static void a_hung_device_fails_its_checks_and_the_other_goes_on(void **state) {
    const char *manifest = getenv("VK_DRIVER_FILES");
    size_t bytes;
    char *content = read_bytes(manifest, &bytes);
    scratch_name copy = scratch_file(*state, "second.json");
    write_bytes(copy.path, content, bytes);
    text drivers = {0};
    text_add(&drivers, "VK_DRIVER_FILES=%s:%s", manifest, copy.path);
    json_t *events = run_counting(
        *state,
        "check *.input.word *.input.odd *.transfer.odd --devices vulkan:0,vulkan:1 --timeout "
        "3" REPORTING,
        WITH(text_string(&drivers), "YOKE_FAULT=hang 1 vkQueueSubmit 1",
             "ASAN_OPTIONS=detect_leaks=0"), /* the hung device's memory is never freed */
        2, 3, 0);
    assert_contains(message_of(events, "transfers.input.word.f32"), "made no progress in 3 s");
    assert_contains(message_of(events, "exchange.transfer.odd.f32"),
                    "not run: vulkan:0 hung in transfers.input.word.f32");
    assert_xml(*state, "concat(\"<\", //testsuite[@name=\"vulkan:1\"]/@failures, \">\")", "<0>");
    json_decref(events);
    text_free(&drivers);
    free(content);
}

static void a_drivers_words_stay_text(void **state) {
    static const struct {
        const char *name;
        const char *in_xml;
        const char *in_json;
    } names[] = {
        {"]]><a b=\"&amp;\">\\\033[2J\t\xC3\xA9\xEF\xBF\xBF.",
         "]]><a b=\"&amp;\">\\?[2J\t\xC3\xA9?.",
         "]]><a b=\"&amp;\">\\\033[2J\t\xC3\xA9\xEF\xBF\xBF."},
        {"a\xFF\xED\xA0\x80z\xC3", "a????z?", "a????z?"},
    };
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        phrase name = phrase_format("YOKE_LAYER_NAME=%s", names[i].name);
        const process_options options = WITH(name.text, "YOKE_FAULT=lose 1 vkQueueSubmit 1");
        json_t *events = run_counting(*state, "check *.input.word" REPORTING, options, 0, 1, 0);
        assert_string_equal(string(json_array_get(events, 0), "name"), names[i].in_json);
        assert_contains(string(json_array_get(events, 1), "message"), names[i].in_json);
        assert_xml(*state, "//property[@name=\"device\"]/@value", names[i].in_xml);
        assert_xml(*state, "//failure/@message", names[i].in_xml);
        assert_null(strchr(process_run(*state, "check *.input.word", options).output, '\033'));
        json_decref(events);
    }
}

static void a_cpu_driver_must_be_named(void **state) {
    write_bytes(scratch_file(*state, "out.xml").path, "<testsuites/>", 13);
    process_result result =
        process_run(*state, "check --junit out.xml", WITH("YOKE_DEVICES=", "VK_INSTANCE_LAYERS="));
    assert_process_failed(&result, 1, "to run on the CPU driver, name the device vulkan:0");
    assert_xml(*state, "//failure/@message", "there is no usable GPU");
}

static void bad_usage_runs_nothing_and_a_list_needs_no_driver(void **state) {
    static const struct {
        const char *line;
        int status;
        const char *message;
    } faults[] = {
        {"check elementwise gelu", 2, "no check matches \"gelu\"; see yoke check --list"},
        {"check !*.huge", 2, "no check matches \"*.huge\""},
        {"check random !random", 2, "leaves no check"},
        {"check  random", 2, "has an empty term"},
        {"check --devices vulkan:9", 2, "vulkan:9"},
        {"check --kernels best", 2, "there are no kernels \"best\""},
        {"check --kernels matrix", 2, "yoke check '*.matrix-*'"},
        {"check --junit missing/out.xml", 1, "missing/out.xml"},
    };
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
        process_result result = process_run(*state, faults[i].line, (process_options){0});
        assert_process_failed(&result, faults[i].status, faults[i].message);
        assert_string_equal(result.output, "");
    }
    process_result list =
        process_run(*state, "check --list *.gelu !*.vectors", WITH("VK_DRIVER_FILES=none"));
    assert_int_equal(list.status, 0);
    assert_string_equal(list.output, "elementwise.gelu.f32\nelementwise.differentiate.gelu.f32\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_sound_device_passes_and_a_skip_says_why),
        SCRATCH_TEST(a_run_that_skips_everything_fails),
        SCRATCH_TEST(a_wrong_kernel_fails_and_its_command_repeats_that),
        SCRATCH_TEST(the_errors_that_vulkan_allows_pass_and_somewhat_greater_ones_fail),
        SCRATCH_TEST(a_damaged_transfer_fails_the_reduction),
        SCRATCH_TEST(training_on_two_devices_passes_unless_a_kernel_is_wrong),
        SCRATCH_TEST(after_a_loss_or_dropped_work_the_next_check_opens_the_device_again),
        SCRATCH_TEST(a_device_that_is_lost_again_and_again_is_left_alone),
        SCRATCH_TEST(a_hung_device_fails_its_checks_and_the_other_goes_on),
        SCRATCH_TEST(a_drivers_words_stay_text),
        SCRATCH_TEST(a_cpu_driver_must_be_named),
        SCRATCH_TEST(bad_usage_runs_nothing_and_a_list_needs_no_driver),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
