/* yoke explain, --verify and --trace, with faults that the discrete-GPU layer plants. */
#include "support/command_runs.h"

#include <math.h>
#include <string.h>

/* fc1.weight is [256, 64], so each of two devices owns 32,768 bytes, and gets as many of the
 * other's gradient. */
#define WIDE_MLP "mlp --data data.safetensors --hidden 256 --batch 8 --json"
#define DAMAGED_SHARDS "YOKE_LAYER_DAMAGE_BYTES=32768"

static void explain_shows_the_shares_and_frozen_parameters(void **state) {
    phrase line =
        phrase_format("explain " WIDE_MLP " --shares 3,1 --freeze fc2 %s", devices_option(2).text);
    json_t *events = process_events(*state, line.text);
    assert_int_equal(json_array_size(events), 1);
    const json_t *facts = json_array_get(events, 0);
    assert_field(find_by_field(json_object_get(facts, "values"), "scope", "fc2"), "rows", "[6,2]");
    const json_t *parameters = json_object_get(facts, "parameters");
    assert_field(find_by_field(parameters, "name", "fc1.weight"), "owned", "[12288,4096]");
    assert_field(find_by_field(parameters, "name", "fc2.bias"), "role", "\"frozen\"");
    json_decref(events);

    line = phrase_format("explain cnn --data idx --batch 9 %s", devices_option(3).text);
    process_result result = process_run(*state, line.text, (process_options){0});
    assert_int_equal(result.status, 0);
    assert_contains(result.output, "split 3+3+3 on axis 0");
    assert_contains(result.output, "to device 2:");
}

static json_int_t bytes_to_first_device(void *folder, const char *exchange) {
    phrase line = phrase_format("explain " WIDE_MLP " --gradient-exchange %s %s", exchange,
                                devices_option(2).text);
    json_t *events = process_events(folder, line.text);
    const json_t *trees = json_object_get(json_array_get(events, 0), "reductions");
    json_int_t bytes = json_integer_value(json_object_get(json_array_get(trees, 0), "bytes"));
    json_decref(events);
    return bytes;
}

/* The other parameters are too small to be rounded. */
static void explain_shows_that_bf16_halves_a_gradients_bytes(void **state) {
    assert_int_equal(bytes_to_first_device(*state, "f32") - bytes_to_first_device(*state, "bf16"),
                     32768 / 2);
}

static void verifying_and_tracing_change_no_bit(void **state) {
    phrase devices = devices_option(2);
    run_well(*state, phrase_format("train " WIDE_MLP " --save a %s", devices.text).text);
    json_t *events = process_events(
        *state,
        phrase_format("train " WIDE_MLP " --save b --verify --trace t %s", devices.text).text);
    assert_string_equal(outline(events).text, "vssssed");
    assert_field(json_array_get(events, 0), "result", "\"passed\"");
    assert_int_equal(json_array_size(json_object_get(json_array_get(events, 0), "differences")), 5);
    assert_true(same_bytes(scratch_file(*state, "a").path, scratch_file(*state, "b").path));
    json_t *trace = json_load_file(scratch_file(*state, "t").path, 0, NULL);
    find_by_field(json_object_get(trace, "traceEvents"), "name", "update in fc1.weight");
    json_decref(trace);
    json_decref(events);
}

/* The list comes from the plan of a first step, and must hold for the later ones too. */
static void the_listed_kernels_are_those_of_a_steady_step(void **state) {
    run_well(*state, "explain " WIDE_MLP " --precision f16 --kernels-to list");
    run_well(*state, "train " WIDE_MLP " --precision f16 --steps 3 --trace t");
    json_t *listed = read_json_lines(scratch_file(*state, "list").path);
    json_t *trace = json_load_file(scratch_file(*state, "t").path, 0, NULL);
    const json_t *events = json_object_get(trace, "traceEvents");
    const json_t *last = json_array_get(events, json_array_size(events) - 1);
    double last_run = number(json_object_get(last, "args"), "run");
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        const json_t *traced = json_object_get(event, "args");
        if (json_object_get(traced, "kernel") && number(traced, "run") == last_run) {
            const json_t *kernel = json_array_get(listed, count++);
            assert_contains(string(event, "name"), string(kernel, "op"));
            assert_true(number(traced, "bytes") > 0);
            assert_true(number(traced, "bytes") == number(kernel, "bytes"));
        }
    }
    assert_true(last_run >= 2 && count > 0);
    assert_int_equal(count, json_array_size(listed));
    json_decref(trace);
    json_decref(listed);
}

/* With equal samples each device has half of the gradient, and one half arrives as 0.8 of itself.
 */
static void assert_nine_tenths_fail(void **state, const char *options) {
    float inputs[8 * PIXELS];
    for (int i = 0; i < 8 * PIXELS; i++) {
        inputs[i] = (float)(i % PIXELS) / PIXELS;
    }
    write_samples(scratch_file(*state, "data.safetensors").path, inputs, YK_SHAPE(8, PIXELS),
                  (int32_t[]){2, 2, 2, 2, 2, 2, 2, 2}, 8);
    phrase line =
        phrase_format("train " WIDE_MLP " --verify %s %s" SAVING, options, devices_option(2).text);
    process_result result =
        process_run(*state, line.text,
                    (process_options){.environment = (const char *[]){DAMAGED_SHARDS, NULL}});
    assert_process_failed(&result, 1, "results: the worst, gradient fc1.weight");
    assert_contains(result.errors, "on 1 of ");
    assert_nothing_written(*state);
    json_t *event = json_loads(strchr(result.output, '\n'), 0, NULL); /* after the event "data" */
    assert_field(event, "result", "\"failed\"");
    const json_t *worst = json_array_get(json_object_get(event, "differences"), 0);
    assert_true(number(worst, "tolerance") < 0.031);
    assert_true(fabs(number(worst, "difference") - 0.1) < 1e-5);
    json_decref(event);
}

static void verify_fails_on_a_reduction_that_scales_a_gradient_by_nine_tenths(void **state) {
    assert_nine_tenths_fail(state, "--precision f32");
    assert_nine_tenths_fail(state, "--precision bf16");
    assert_nine_tenths_fail(state, "--precision f16");
}

static void verify_on_one_device_does_not_say_that_it_passed(void **state) {
    const char *line =
        "train mlp --data data.safetensors --hidden 256 --batch 8 --steps 1 --verify";
    process_result result = process_run(*state, line, (process_options){0});
    assert_int_equal(result.status, 0);
    assert_contains(result.output, "verify: nothing was compared");
    assert_null(strstr(result.output, "passed"));
    result = process_run(*state, phrase_format("%s --json", line).text, (process_options){0});
    assert_contains(result.output, "\"result\":\"skipped\"");
}

static void queues_without_a_clock_show_their_submissions(void **state) {
    phrase line = phrase_format("train " WIDE_MLP " --trace t %s", devices_option(2).text);
    const char *const environment[] = {"YOKE_LAYER_TIMESTAMP_BITS=0", NULL};
    assert_int_equal(
        process_run(*state, line.text, (process_options){.environment = environment}).status, 0);
    json_t *trace = json_load_file(scratch_file(*state, "t").path, 0, NULL);
    const json_t *events = json_object_get(trace, "traceEvents");
    size_t slices = 0;
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        if (strcmp(string(event, "ph"), "X") == 0) {
            assert_contains(string(event, "name"), "by the host's clock");
            slices++;
        }
    }
    assert_true(slices >= 8);
    json_decref(trace);
}

int main(void) {
    name_test_device();
    const struct CMUnitTest tests[] = {
        COMMAND_TEST(explain_shows_the_shares_and_frozen_parameters),
        COMMAND_TEST(explain_shows_that_bf16_halves_a_gradients_bytes),
        COMMAND_TEST(verifying_and_tracing_change_no_bit),
        COMMAND_TEST(the_listed_kernels_are_those_of_a_steady_step),
        COMMAND_TEST(verify_fails_on_a_reduction_that_scales_a_gradient_by_nine_tenths),
        COMMAND_TEST(verify_on_one_device_does_not_say_that_it_passed),
        COMMAND_TEST(queues_without_a_clock_show_their_submissions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
