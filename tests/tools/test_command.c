/* The yoke command's usage, output and failures, as a script sees them. */
#include "support/command_runs.h"

#include "base/numbers.h"

#include <math.h>
#include <string.h>
#include <unistd.h>
#include <yoke/version.h>

static void help_shows_examples_and_options(void **state) {
    static const char *const cases[][2] = {{"--help", "yoke train cnn --data"},
                                           {"train --help", "--weight-decay X"},
                                           {"eval mlp --json -h", "--logits FILE"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        process_result result = process_run(*state, cases[i][0], (process_options){0});
        assert_int_equal(result.status, 0);
        assert_contains(result.output, cases[i][1]);
    }
}

static void the_version_is_that_of_the_headers(void **state) {
    process_result result = process_run(*state, "--version", (process_options){0});
    assert_int_equal(result.status, 0);
    assert_string_equal(result.output, phrase_format("yoke %d.%d.%d\n", YK_VERSION_MAJOR,
                                                     YK_VERSION_MINOR, YK_VERSION_PATCH)
                                           .text);
}

static void bad_usage_gives_status_2(void **state) {
    static const char *const cases[][2] = {
        {"", "yoke --help"},
        {"fly", "\"fly\""},
        {"train --data idx", "mlp, cnn"},
        {"train vgg --data idx", "\"vgg\""},
        {"train mlp", "--data"},
        {"train mlp cnn --data idx", "\"cnn\""},
        {"train mlp --data --json", "--data needs"},
        {"train cnn --data idx --hidden 4", "--hidden"},
        {"eval mlp --data idx", "--init"},
        {"eval mlp --data idx --lr 1", "no option --lr"},
        {"eval mlp --data idx --init out/weights --logits out/../out/weights", "overwrite"},
        {TRAIN_MLP " --save ./data.safetensors", "overwrite"},
        {TRAIN_MLP " --batc 4", "--batc"},
        {TRAIN_MLP " --batch 0", "--batch"},
        {TRAIN_MLP " --steps 4x", "\"4x\""},
        {TRAIN_MLP " --epochs 18446744073709551615", "--epochs"},
        {TRAIN_MLP " --seed -1", "--seed"},
        {TRAIN_MLP " --lr nan", "--lr"},
        {TRAIN_MLP " --lr=-1", "--lr"},
        {TRAIN_MLP " --dropout 1.5", "--dropout"},
        {TRAIN_MLP " --timeout 0", "--timeout"},
        {TRAIN_MLP " --json=1", "--json"},
        {TRAIN_MLP " --optimizer lion", "\"lion\""},
        {TRAIN_MLP " --momentum 0.9", "--optimizer sgd"},
        {TRAIN_MLP " --shares 1,x", "1,x"},
        {TRAIN_MLP " --kernels fastest", "fastest"},
        {TRAIN_MLP " --nesterov", "--momentum"},
        {TRAIN_MLP " --schedule step", "--decay-steps"},
        {TRAIN_MLP " --decay-factor 0.5", "--schedule"},
        {TRAIN_MLP " --checkpoint-every 2", "needs --checkpoint"},
        {TRAIN_MLP " --precision f64", "f32|f16|bf16"},
        {TRAIN_MLP " --mean 1,2", "--mean"},
        {TRAIN_MLP " --std 1,0,1", "--std"},
        {TRAIN_MLP " --normalize cifar", "imagenet"},
        {TRAIN_MLP " --layers 2", "--layers"},
        {TRAIN_MLP " --save new --log ./new", "overwrite"},
        {TRAIN_MLP " --init out/weights --checkpoint out/weights", "overwrite"},
        {"explain mlp --data idx --save a", "no option --save"},
        {"bench nothing", "nothing"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_fails(*state, cases[i][0], 2, cases[i][1]);
    }
}

static void devices_are_listed_as_json(void **state) {
    json_t *devices =
        process_events(*state, phrase_format("devices --json --devices %s", test_device()).text);
    int chosen = 0;
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const json_t *device = json_array_get(devices, i);
        assert_contains("discrete integrated cpu", string(device, "type"));
        assert_true(*string(device, "name") && *string(device, "driver"));
        assert_true(*string(device, "reason"));
        assert_true(number(device, "free_bytes") <= number(device, "memory_bytes"));
        assert_true(number(json_object_get(device, "limits"), "binding_bytes") > 0);
        assert_true(json_is_array(json_object_get(device, "features")));
        if (json_is_true(json_object_get(device, "chosen"))) {
            assert_string_equal(string(device, "id"), test_device());
            chosen++;
        }
    }
    assert_int_equal(chosen, 1);
    json_decref(devices);
}

static void a_terminal_gets_a_bar_and_a_pipe_gets_plain_lines(void **state) {
    const char *const environment[] = {"TERM=xterm", NULL};
    process_result result =
        process_run(*state, TRAIN_MLP,
                    (process_options){.output = OUTPUT_TERMINAL, .environment = environment});
    assert_int_equal(result.status, 0);
    assert_contains(result.output, "\repoch 1/1 [");
    result = process_run(*state, TRAIN_MLP, (process_options){.environment = environment});
    assert_int_equal(result.status, 0);
    assert_contains(result.output, "\nepoch 1  loss ");
    assert_null(strpbrk(result.output, "\r\033"));
}

static void bench_prints_json_or_a_table(void **state) {
    json_t *results = process_events(*state, "bench gemm/f32/128x500x784 --json");
    const json_t *result = json_array_get(results, 0);
    assert_string_equal(string(result, "name"), "gemm/f32/128x500x784");
    assert_string_equal(string(result, "unit"), "GFLOP/s");
    assert_true(0 < number(result, "min") && number(result, "min") <= number(result, "value") &&
                number(result, "value") <= number(result, "max"));
    json_decref(results);
    process_result table = process_run(*state, "bench copy/on-device", (process_options){0});
    assert_int_equal(table.status, 0);
    assert_contains(table.output, "devices\ncopy/on-device ");
}

static void bench_lists_what_names_pick_without_a_driver(void **state) {
    const process_options bare = {.environment = (const char *[]){"VK_DRIVER_FILES=none", NULL}};
    process_result list = process_run(*state, "bench --list step/cnn copy/to-host", bare);
    assert_int_equal(list.status, 0);
    assert_string_equal(list.output, "copy/to-host\nstep/cnn/128\nstep/cnn/4096\n");
    list = process_run(*state, "bench --list host/ --json", bare);
    assert_string_equal(list.output, "{\"name\":\"host/resnet18\"}\n");
    assert_fails(*state, "bench --list copy step/cn", 2, "no benchmark \"step/cn\"");
}

static void an_unnamed_cpu_driver_trains_with_a_notice_but_runs_no_benchmark(void **state) {
    json_t *devices = process_events(*state, "devices --json");
    bool has_gpu = false;
    for (size_t i = 0; i < json_array_size(devices); i++) {
        has_gpu = has_gpu || strcmp(string(json_array_get(devices, i), "type"), "cpu") != 0;
    }
    json_decref(devices);
    if (has_gpu) {
        skip();
    }
    const process_options unnamed = {.environment = (const char *[]){"YOKE_DEVICES=", NULL}};
    process_result result = process_run(*state, TRAIN_MLP, unnamed);
    assert_int_equal(result.status, 0);
    assert_contains(result.errors, "CPU driver");
    result = process_run(*state, "bench copy", unnamed);
    assert_process_failed(&result, 1, "CPU driver");
}

static void no_driver_gives_status_1(void **state) {
    const char *const environment[] = {"VK_DRIVER_FILES=none.json",
                                       "VK_ICD_FILENAMES=none.json",
                                       "OCL_ICD_VENDORS=out",
                                       "OCL_ICD_FILENAMES=",
                                       "YOKE_DEVICES=",
                                       NULL};
    const char *lines[] = {"devices", TRAIN_MLP SAVING, "bench"};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        process_result result =
            process_run(*state, lines[i], (process_options){.environment = environment});
        assert_process_failed(&result, 1, "driver");
    }
    assert_nothing_written(*state);
}

static void an_unknown_device_gives_status_2(void **state) {
    assert_fails(*state, TRAIN_MLP SAVING " --devices vulkan:99", 2, "vulkan:99");
    assert_fails(*state, "devices --devices cuda:0", 2, "cuda:0");
}

static void missing_truncated_and_mismatched_data_give_status_2(void **state) {
    assert_fails(*state, "train mlp --data absent" SAVING, 2, "absent");
    assert_fails(*state, "train mlp --data out", 2, "train-images-idx3-ubyte");
    assert_fails(*state, TRAIN_MLP " --init absent" SAVING, 2, "absent");
    assert_int_equal(truncate(scratch_file(*state, "data.safetensors").path, 1000), 0);
    assert_fails(*state, TRAIN_MLP SAVING, 2, "data.safetensors is truncated");

    const char *line = "train mlp --data idx" SAVING;
    write_idx(scratch_file(*state, "idx/t10k-images-idx3-ubyte.gz").path, 0x08,
              YK_SHAPE(TEST_SAMPLES, 1, 1), (char[TEST_SAMPLES]){0}, TEST_SAMPLES);
    assert_fails(*state, line, 2, "the test samples are [1, 1, 1]");
    write_idx(scratch_file(*state, "idx/train-labels-idx1-ubyte").path, 0x08, YK_SHAPE(2), "\0", 2);
    assert_fails(*state, line, 2, "train-labels-idx1-ubyte has 2 labels");
    assert_int_equal(truncate(scratch_file(*state, "idx/train-images-idx3-ubyte.gz").path, 99), 0);
    assert_fails(*state, line, 2, "train-images-idx3-ubyte.gz is truncated");
}

static void a_label_out_of_range_gives_status_2(void **state) {
    assert_fails(*state, TRAIN_MLP " --classes 2" SAVING, 2,
                 "data.safetensors: sample 2 has the label 2");
}

static void weights_that_do_not_fit_give_status_2(void **state) {
    run_well(*state, TRAIN_MLP " --json --save mlp.safetensors");
    write_samples(scratch_file(*state, "flat").path, (float[6]){0}, YK_SHAPE(2, 3),
                  (int32_t[]){0, 1}, 2);
    assert_fails(*state, "train mlp --data flat --init mlp.safetensors" SAVING, 2, "[12, 64]");
    assert_fails(*state, "eval mlp --data idx --init mlp.safetensors --hidden 5 --logits out/z", 2,
                 "mlp.safetensors");
    assert_fails(*state, "train cnn --data idx --init mlp.safetensors" SAVING, 2, "conv1.weight");
    assert_fails(*state, "train cnn --data flat" SAVING, 2, "[2, 3]");
}

/* fc1.weight alone would have 512 GB. */
static void lack_of_memory_gives_status_1(void **state) {
    assert_fails(*state, TRAIN_MLP " --hidden 2000000000" SAVING, 1, "memory");
}

static void an_unwritable_file_is_found_before_training(void **state) {
    process_result result =
        process_run(*state, TRAIN_MLP " --json --save absent/weights", (process_options){0});
    assert_process_failed(&result, 1, "cannot write absent/weights");
    assert_string_equal(result.output, "");
    assert_fails(*state, "eval mlp --data idx --init absent --logits out", 1, "is a folder");
}

static void a_run_that_diverges_saves_nothing(void **state) {
    assert_fails(*state, TRAIN_MLP " --lr 1e30" SAVING, 1, "the loss is not finite at step");
    assert_fails(*state, TRAIN_MLP " --lr 1e30 --weight-decay 1e30 --steps 1" SAVING, 1,
                 "not finite at step 1");
}

/* The value is the last of a tensor that is read in several pieces. */
static void weights_that_are_not_finite_give_status_2(void **state) {
    enum { COUNT = 1100000 };
    float *values = calloc(COUNT, sizeof *values);
    assert_non_null(values);
    values[COUNT - 1] = NAN;
    write_safetensors(scratch_file(*state, "ruined").path,
                      "{\"fc1.weight\":{\"dtype\":\"F32\",\"shape\":[11,100000],"
                      "\"data_offsets\":[0,4400000]}}",
                      values, COUNT * sizeof *values);
    free(values);
    assert_fails(*state, "train mlp --data idx --init ruined" SAVING, 2,
                 "ruined: \"fc1.weight\" has a value that is not finite");
}

static void output_that_nobody_reads_ends_the_run(void **state) {
    const process_output outputs[] = {OUTPUT_UNREAD_PIPE, OUTPUT_CLOSED};
    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        process_result result =
            process_run(*state, TRAIN_MLP " --json --steps 2000000000 --no-checkpoint" SAVING,
                        (process_options){.output = outputs[i]});
        assert_process_failed(&result, 1, "standard output");
        assert_nothing_written(*state);
    }
}

int main(void) {
    name_test_device();
    const struct CMUnitTest tests[] = {
        COMMAND_TEST(help_shows_examples_and_options),
        COMMAND_TEST(the_version_is_that_of_the_headers),
        COMMAND_TEST(bad_usage_gives_status_2),
        COMMAND_TEST(devices_are_listed_as_json),
        COMMAND_TEST(a_terminal_gets_a_bar_and_a_pipe_gets_plain_lines),
        COMMAND_TEST(bench_prints_json_or_a_table),
        COMMAND_TEST(bench_lists_what_names_pick_without_a_driver),
        COMMAND_TEST(an_unnamed_cpu_driver_trains_with_a_notice_but_runs_no_benchmark),
        COMMAND_TEST(no_driver_gives_status_1),
        COMMAND_TEST(an_unknown_device_gives_status_2),
        COMMAND_TEST(missing_truncated_and_mismatched_data_give_status_2),
        COMMAND_TEST(a_label_out_of_range_gives_status_2),
        COMMAND_TEST(weights_that_do_not_fit_give_status_2),
        COMMAND_TEST(lack_of_memory_gives_status_1),
        COMMAND_TEST(an_unwritable_file_is_found_before_training),
        COMMAND_TEST(a_run_that_diverges_saves_nothing),
        COMMAND_TEST(weights_that_are_not_finite_give_status_2),
        COMMAND_TEST(output_that_nobody_reads_ends_the_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
