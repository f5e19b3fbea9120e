/* The yoke command, run as a script would run it. */
#include "support/contexts.h"
#include "support/process.h"
#include "support/scratch.h"
#include "support/testing.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "formats/safetensors.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SAMPLES = 30, TEST_SAMPLES = 9, SIDE = 8, PIXELS = SIDE * SIDE, CLASSES = 3 };

#define TRAIN_MLP "train mlp --data data.safetensors --hidden 12 --batch 8"
#define SAVING " --save out/weights"

/* A sample's class is the row of its picture that is bright. */
static void draw_samples(float *inputs, int32_t *labels) {
    float *noise = random_floats((size_t)SAMPLES * PIXELS, 1);
    for (int i = 0; i < SAMPLES * PIXELS; i++) {
        labels[i / PIXELS] = i / PIXELS % CLASSES;
        inputs[i] =
            0.1F * fabsf(noise[i]) + (i % PIXELS / SIDE == 3 * labels[i / PIXELS] ? .8F : 0);
    }
    free(noise);
}

static void write_idx_part(const char *folder, const char *prefix, int count, const float *inputs,
                           const int32_t *labels) {
    uint8_t pixels[SAMPLES * PIXELS];
    uint8_t classes[SAMPLES];
    for (int i = 0; i < count * PIXELS; i++) {
        pixels[i] = (uint8_t)(255 * inputs[i]);
        classes[i / PIXELS] = (uint8_t)labels[i / PIXELS];
    }
    write_idx(scratch_file(folder, phrase_format("idx/%s-images-idx3-ubyte.gz", prefix).text).path,
              0x08, YK_SHAPE(count, SIDE, SIDE), pixels, (size_t)count * PIXELS);
    write_idx(scratch_file(folder, phrase_format("idx/%s-labels-idx1-ubyte", prefix).text).path,
              0x08, YK_SHAPE(count), classes, (size_t)count);
}

/* Makes data.safetensors, whose last label is ignored; idx/; and out/weights, holding "old". */
static int make_folder(void **state) {
    assert_int_equal(scratch_create(state), 0);
    assert_int_equal(mkdir(scratch_file(*state, "idx").path, 0700), 0);
    assert_int_equal(mkdir(scratch_file(*state, "out").path, 0700), 0);
    write_bytes(scratch_file(*state, "out/weights").path, "old", 3);
    float inputs[SAMPLES * PIXELS];
    int32_t labels[SAMPLES];
    draw_samples(inputs, labels);
    write_idx_part(*state, "train", SAMPLES, inputs, labels);
    write_idx_part(*state, "t10k", TEST_SAMPLES, inputs, labels);
    labels[SAMPLES - 1] = YK_IGNORED_LABEL;
    write_samples(scratch_file(*state, "data.safetensors").path, inputs,
                  YK_SHAPE(SAMPLES, 1, SIDE, SIDE), labels, SAMPLES);
    return 0;
}

static void assert_nothing_written(const char *folder) {
    char *content = read_bytes(scratch_file(folder, "out/weights").path, NULL);
    assert_string_equal(content, "old");
    free(content);
    assert_int_equal(scratch_count(scratch_file(folder, "out").path), 1);
}

static void assert_fails(const char *folder, const char *line, int status, const char *expected) {
    process_result result = process_run(folder, line, (process_options){0});
    assert_process_failed(&result, status, expected);
    assert_nothing_written(folder);
}

static void run_well(const char *folder, const char *line) {
    json_decref(process_events(folder, line));
}

static double number(const json_t *object, const char *key) {
    assert_true(json_is_number(json_object_get(object, key)));
    return json_number_value(json_object_get(object, key));
}

static const char *string(const json_t *object, const char *key) {
    assert_true(json_is_string(json_object_get(object, key)));
    return json_string_value(json_object_get(object, key));
}

/* The first letter of each event. */
static phrase outline(const json_t *events) {
    phrase letters = {""};
    for (size_t i = 0; i < json_array_size(events) && i + 1 < sizeof letters.text; i++) {
        letters.text[i] = *string(json_array_get(events, i), "event");
    }
    return letters;
}

static void help_shows_examples_and_options(void **state) {
    static const char *const cases[][2] = {{"--help", "yoke train cnn --data"},
                                           {"train --help", "--weight-decay X"},
                                           {"eval mlp --json -h", "--logits FILE"},
                                           {"--version", "yoke 0."}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        process_result result = process_run(*state, cases[i][0], (process_options){0});
        assert_int_equal(result.status, 0);
        assert_contains(result.output, cases[i][1]);
    }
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

static void assert_work_was_shared(const json_t *done, double first, double second) {
    const json_t *devices = json_object_get(done, "devices");
    assert_true(number(done, "samples_per_second") > 0);
    assert_int_equal(json_array_size(devices), 2);
    for (size_t i = 0; i < 2; i++) {
        const json_t *device = json_array_get(devices, i);
        assert_string_equal(string(device, "id"), test_device());
        assert_int_equal(number(device, "samples"), i ? second : first);
        assert_true(number(device, "busy") > 0 && number(device, "busy") <= 1);
        assert_true(number(device, "peak_bytes") > 0);
    }
}

static void eval_repeats_what_training_reported(void **state) {
    phrase line = phrase_format("train cnn --data idx --batch 12 --epochs 3 --lr 0.01 --json "
                                "--dropout 0.1 --shares 2,1 --devices %s,%s" SAVING,
                                test_device(), test_device());
    json_t *events = process_events(*state, line.text);
    assert_string_equal(outline(events).text, "sssesssesssed");
    const json_t *epoch = json_array_get(events, 11);
    assert_int_equal(number(json_array_get(events, 10), "step"), 9);
    assert_int_equal(number(epoch, "epoch"), 3);
    double sum = 0;
    for (size_t i = 8; i < 11; i++) {
        sum += (i < 10 ? 12 : 6) * number(json_array_get(events, i), "loss");
    }
    assert_true(fabs(number(epoch, "loss") * SAMPLES / sum - 1) < 1e-6);
    assert_true(number(epoch, "test_accuracy") == 1);
    assert_work_was_shared(json_array_get(events, 12), 2 * SAMPLES, SAMPLES);

    json_t *scores = process_events(*state, "eval cnn --data idx --init out/weights --json");
    const json_t *score = json_array_get(scores, 0);
    assert_string_equal(outline(scores).text, "d");
    assert_int_equal(number(score, "samples"), TEST_SAMPLES);
    assert_true(number(score, "accuracy") == 1);
    assert_true(fabs(number(score, "loss") - number(epoch, "test_loss")) < 1e-5);
    json_decref(events);
    json_decref(scores);
}

static void read_tensor(const char *folder, const char *file_name, const char *name, yk_shape shape,
                        float *values) {
    safetensors_file file;
    assert_int_equal(safetensors_open(scratch_file(folder, file_name).path, &file, NULL), YK_OK);
    const safetensors_entry *entry = safetensors_find(&file, name);
    assert_true(entry && shape_equal(entry->shape, shape));
    assert_int_equal(
        safetensors_read(&file, entry, 0, (size_t)shape_elements(shape), YK_F32, values, NULL),
        YK_OK);
    safetensors_close(&file);
}

static void eval_takes_sizes_from_the_weights_and_agrees_with_its_logits(void **state) {
    enum { OUTPUTS = 4, LABELLED = SAMPLES - 1 };
    run_well(*state, TRAIN_MLP " --classes 4 --json" SAVING);
    json_t *events = process_events(
        *state, "eval mlp --data data.safetensors --init out/weights --batch 7 --logits z --json");
    float logits[SAMPLES][OUTPUTS];
    read_tensor(*state, "z", "logits", YK_SHAPE(SAMPLES, OUTPUTS), &logits[0][0]);
    double loss = 0;
    double correct = 0;
    for (int sample = 0; sample < LABELLED; sample++) {
        double sum = 0;
        int best = 0;
        for (int i = 0; i < OUTPUTS; i++) {
            sum += exp((double)logits[sample][i]);
            best = logits[sample][i] > logits[sample][best] ? i : best;
        }
        loss += log(sum) - logits[sample][sample % CLASSES];
        correct += best == sample % CLASSES;
    }
    const json_t *score = json_array_get(events, 0);
    assert_int_equal(number(score, "samples"), SAMPLES);
    assert_true(fabs(number(score, "loss") - loss / LABELLED) < 1e-5);
    assert_true(fabs(number(score, "accuracy") - correct / LABELLED) < 1e-7);
    json_decref(events);
}

static void steps_run_through_epochs_and_alone_skip_the_test_pass(void **state) {
    static const struct {
        const char *options;
        const char *events;
        bool tested;
    } cases[] = {{"--steps 5", "ssessesd", false},
                 {"--steps 3 --epochs 9", "ssesd", true},
                 {"--steps 9 --epochs 1", "ssed", true}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        phrase line = phrase_format("train mlp --data idx --hidden 12 --batch 16 --json %s",
                                    cases[i].options);
        json_t *events = process_events(*state, line.text);
        assert_string_equal(outline(events).text, cases[i].events);
        assert_int_equal(json_object_get(json_array_get(events, 2), "test_accuracy") != NULL,
                         cases[i].tested);
        json_decref(events);
    }
}

static bool save_the_same(const char *folder, const char *options, const char *other_options) {
    run_well(folder, phrase_format(TRAIN_MLP " --json --save a %s", options).text);
    run_well(folder, phrase_format(TRAIN_MLP " --json --save b %s", other_options).text);
    return same_bytes(scratch_file(folder, "a").path, scratch_file(folder, "b").path);
}

static void the_seed_and_the_options_decide_the_bytes(void **state) {
    assert_true(save_the_same(*state, "--seed 3 --dropout 0.2", "--seed=3 --dropout=0.2"));
    assert_true(save_the_same(*state, "--lr 0 --steps 1", "--lr 0 --steps 2"));
    assert_false(save_the_same(*state, "--weight-decay 0", ""));
    run_well(*state, TRAIN_MLP " --json --save c");
    assert_false(save_the_same(*state, "--init c --seed 1", "--init c --seed 2"));
    assert_true(
        save_the_same(*state, "--init c --seed 1 --no-shuffle", "--init c --seed 2 --no-shuffle"));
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
    assert_fails(*state, "train mlp --data out" SAVING, 2, "train-images-idx3-ubyte");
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

static void an_interrupt_leaves_no_file(void **state) {
    const int signals[] = {SIGINT, SIGTERM};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        process_result result = process_run(*state, TRAIN_MLP " --json --steps 2000000000" SAVING,
                                            (process_options){.signal = signals[i]});
        assert_true(result.status == -signals[i]);
        assert_nothing_written(*state);
    }
}

static void output_that_nobody_reads_ends_the_run(void **state) {
    const process_output outputs[] = {OUTPUT_UNREAD_PIPE, OUTPUT_CLOSED};
    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        process_result result = process_run(*state, TRAIN_MLP " --json --steps 2000000000" SAVING,
                                            (process_options){.output = outputs[i]});
        assert_process_failed(&result, 1, "standard output");
        assert_nothing_written(*state);
    }
}

#define COMMAND_TEST(test) cmocka_unit_test_setup_teardown(test, make_folder, scratch_remove)

int main(void) {
    /* A named device gives no notice of a fall-back, which would be a second message. */
    phrase device = phrase_format("%s", test_device());
    setenv("YOKE_DEVICES", device.text, 1);
    const struct CMUnitTest tests[] = {
        COMMAND_TEST(help_shows_examples_and_options),
        COMMAND_TEST(bad_usage_gives_status_2),
        COMMAND_TEST(devices_are_listed_as_json),
        COMMAND_TEST(eval_repeats_what_training_reported),
        COMMAND_TEST(eval_takes_sizes_from_the_weights_and_agrees_with_its_logits),
        COMMAND_TEST(steps_run_through_epochs_and_alone_skip_the_test_pass),
        COMMAND_TEST(the_seed_and_the_options_decide_the_bytes),
        COMMAND_TEST(a_terminal_gets_a_bar_and_a_pipe_gets_plain_lines),
        COMMAND_TEST(bench_prints_json_or_a_table),
        COMMAND_TEST(an_unnamed_cpu_driver_trains_with_a_notice_but_runs_no_benchmark),
        COMMAND_TEST(no_driver_gives_status_1),
        COMMAND_TEST(an_unknown_device_gives_status_2),
        COMMAND_TEST(missing_truncated_and_mismatched_data_give_status_2),
        COMMAND_TEST(a_label_out_of_range_gives_status_2),
        COMMAND_TEST(weights_that_do_not_fit_give_status_2),
        COMMAND_TEST(lack_of_memory_gives_status_1),
        COMMAND_TEST(an_unwritable_file_is_found_before_training),
        COMMAND_TEST(a_run_that_diverges_saves_nothing),
        COMMAND_TEST(an_interrupt_leaves_no_file),
        COMMAND_TEST(output_that_nobody_reads_ends_the_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
