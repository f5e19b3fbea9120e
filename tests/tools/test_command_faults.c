/* yoke train when a device fails or the run diverges, under the discrete-GPU layer. */
#include "support/command_runs.h"
#include "support/llama_files.h"

#include "base/numbers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { HIDDEN = 12, STEPS = 5 };

#define SGD TRAIN_MLP " --optimizer sgd --momentum 0.9 --lr 0.1 --steps 5 --json"

static process_result train(const char *folder, int devices, const char *options,
                            const char *fault) {
    text line = {0};
    text_add(&line, "%s %s %s", SGD, devices_option(devices).text, options);
    phrase setting = phrase_format("YOKE_FAULT=%s", fault);
    process_result result =
        process_run(folder, text_string(&line),
                    (process_options){.environment = (const char *[]){setting.text, NULL}});
    text_free(&line);
    return result;
}

static void train_well(const char *folder, int devices, const char *options, const char *fault) {
    process_result result = train(folder, devices, options, fault);
    if (result.status != 0) {
        fail_msg("%s", result.errors);
    }
}

static int count_of(const char *words, const char *part) {
    int count = 0;
    for (const char *at = words; (at = strstr(at, part)); at++) {
        count++;
    }
    return count;
}

static void read_weights(const char *folder, const char *file, float *weights) {
    read_tensor(folder, file, "fc1.weight", YK_SHAPE(HIDDEN, PIXELS), weights);
}

/* Within a thousandth of how far the last four steps move the weights. */
static void assert_matches_a_straight_run(const char *folder, const char *file) {
    float weights[3][HIDDEN * PIXELS];
    train_well(folder, 1, "--steps 1 --save early", "");
    train_well(folder, 1, "--save straight", "");
    read_weights(folder, "early", weights[0]);
    read_weights(folder, "straight", weights[1]);
    read_weights(folder, file, weights[2]);
    double moved = 0;
    double error = 0;
    for (size_t i = 0; i < COUNT_OF(weights[0]); i++) {
        moved += pow(weights[1][i] - weights[0][i], 2);
        error += pow(weights[1][i] - weights[2][i], 2);
    }
    assert_true(moved > 0 && sqrt(error) <= 1e-3 * sqrt(moved));
}

static long step_after(const char *words, const char *lead) {
    assert_contains(words, lead);
    return strtol(strstr(words, lead) + strlen(lead), NULL, 10);
}

/* How many submissions a step takes is the planner's business, so this looks for one of device 2
 * that lies between the checkpoints of steps 2 and 5. */
static phrase fault_after_a_checkpoint(const char *folder, const char *kind, int devices) {
    for (int submission = 16;; submission += submission / 2) {
        phrase fault = phrase_format("%s 2 vkQueueSubmit %d", kind, submission);
        process_result result =
            train(folder, devices, "--checkpoint run --checkpoint-every 2 --overwrite",
                  phrase_format("lose 2 vkQueueSubmit %d", submission).text);
        assert_process_failed(&result, 1, "device 1 (vulkan:0, ");
        assert_contains(result.errors, "the device was lost");
        if (strstr(result.errors, "--resume run")) {
            assert_in_range(step_after(result.errors, "saved after step "), 2, 4);
            return fault;
        }
    }
}

static void a_lost_device_ends_the_run_and_leaves_a_whole_checkpoint(void **state) {
    fault_after_a_checkpoint(*state, "lose", 2);
    train_well(*state, 1, "--resume run --save resumed", "");
    assert_matches_a_straight_run(*state, "resumed");
}

/* The second attempt has the devices 4 and 5, and loses one before it writes a checkpoint. */
static void a_run_carries_on_without_each_device_that_fails(void **state) {
    phrase first = fault_after_a_checkpoint(*state, "drop", 3);
    process_result result = train(
        *state, 3,
        "--checkpoint run --checkpoint-every 2 --carry-on --save carried --log log --overwrite",
        phrase_format("%s, lose 4 vkQueueSubmit 2", first.text).text);
    assert_int_equal(result.status, 0);
    assert_contains(result.errors, "did not run to its end");
    assert_contains(result.errors, "the device was lost");
    long step = step_after(result.errors, "carrying on after step ");
    assert_in_range(step, 2, 4);
    assert_contains(result.errors, phrase_format("step %ld on vulkan:0,vulkan:0\n", step).text);
    assert_contains(result.errors, phrase_format("step %ld on vulkan:0\n", step).text);
    assert_int_equal(
        count_of(result.output, "\"carry_on\",\"id\":\"vulkan:0\",\"message\":\"device "), 2);
    char *log = read_bytes(scratch_file(*state, "log").path, NULL);
    assert_int_equal(count_of(log, "\n"), 1 + STEPS);
    free(log);
    assert_matches_a_straight_run(*state, "carried");
}

/* The file that it finds is another run's. */
static void a_hang_before_any_checkpoint_starts_the_run_again(void **state) {
    train_well(*state, 1, "--seed 9 --checkpoint run", "");
    process_result result =
        train(*state, 2,
              "--shares 3,1 --timeout 5 --checkpoint run --overwrite --carry-on --save carried",
              "hang 1 vkQueueSubmit 1");
    assert_int_equal(result.status, 0);
    assert_contains(result.errors, "made no progress in 5 s");
    assert_contains(result.errors, "carrying on after step 0 on vulkan:0\n");
    assert_matches_a_straight_run(*state, "carried");
}

/* This looks for a submission after the first score, and before the only checkpoint. */
static void a_run_that_starts_again_replaces_its_own_best_folder(void **state) {
    scratch_name data = llama_file("batch.safetensors");
    bool had_scored = false;
    for (int submission = 64; !had_scored; submission *= 2) {
        text line = {0};
        text_add(&line,
                 "train llama --init %s --data %s --val %s --lora 1 --steps 8 --carry-on "
                 "--checkpoint run%d --save-best best%d %s",
                 llama_file("mistral").path, data.path, data.path, submission, submission,
                 devices_option(2).text);
        phrase fault = phrase_format("YOKE_FAULT=lose 2 vkQueueSubmit %d", submission);
        process_result result =
            process_run(*state, text_string(&line),
                        (process_options){.environment = (const char *[]){fault.text, NULL}});
        text_free(&line);
        assert_int_equal(result.status, 0);
        assert_contains(result.errors, "carrying on after step 0");
        had_scored = count_of(result.output, "epoch 1 ") == 2;
    }
}

static void carrying_on_needs_a_checkpoint_and_a_device(void **state) {
    assert_fails(*state, SGD " --carry-on", 2, "--carry-on needs --checkpoint");
    process_result result =
        train(*state, 1, "--checkpoint run --carry-on", "lose 1 vkQueueSubmit 1");
    assert_process_failed(&result, 1, "no other device is left");
}

static void assert_checkpoint_survives(const char *folder, const char *options, const char *words) {
    size_t bytes;
    char *good = read_bytes(scratch_file(folder, "run").path, &bytes);
    write_bytes(scratch_file(folder, "good").path, good, bytes);
    free(good);
    text line = {0};
    text_add(&line, TRAIN_MLP " --resume run --checkpoint run --carry-on %s" SAVING, options);
    process_result result = process_run(folder, text_string(&line), (process_options){0});
    text_free(&line);
    assert_int_equal(result.status, 1);
    assert_contains(result.errors, words);
    assert_contains(result.errors, "saved after step 1");
    assert_null(strstr(result.errors, "carrying on"));
    assert_true(same_bytes(scratch_file(folder, "run").path, scratch_file(folder, "good").path));
    assert_nothing_written(folder);
}

/* AdamW's decay multiplies the weights by 1 - rate * decay. */
static void a_run_that_diverges_leaves_its_checkpoint(void **state) {
    run_well(*state, TRAIN_MLP " --json --steps 1 --checkpoint run");
    assert_checkpoint_survives(*state, "--lr 1e30 --steps 3", "the loss is not finite at step 3");
    assert_checkpoint_survives(*state, "--lr 1e30 --weight-decay 1e30 --steps 2",
                               "fc1.weight is not finite at step 2");
    assert_checkpoint_survives(*state, "--lr 1e30 --steps 9 --checkpoint-every 1",
                               "the loss after the update is not finite at step 2");
}

/* Gradients near 1e25 are finite, and so is Adam's update, but not their squares. */
static void an_optimizers_state_that_overflows_leaves_the_checkpoint(void **state) {
    run_well(*state, TRAIN_MLP " --json --steps 1 --checkpoint run");
    float inputs[SAMPLES * PIXELS];
    int32_t labels[SAMPLES];
    for (int i = 0; i < SAMPLES * PIXELS; i++) {
        inputs[i] = 1e25F;
        labels[i / PIXELS] = i / PIXELS % CLASSES;
    }
    write_samples(scratch_file(*state, "data.safetensors").path, inputs,
                  YK_SHAPE(SAMPLES, 1, SIDE, SIDE), labels, SAMPLES);
    assert_checkpoint_survives(*state, "--steps 2", "the optimizer's state for fc1.weight is not");
}

/* Weights near 1e5 are finite, but not as f16. One sample that is surely wrong has a gradient of
 * 65,536 at the first loss scale, which overflows and only skips the update. */
static void in_f16_overflowing_gradients_are_saved_and_overflowing_weights_are_not(void **state) {
    run_well(*state, TRAIN_MLP " --json --precision f16 --steps 1 --checkpoint run");
    assert_checkpoint_survives(*state, "--lr 1e5 --weight-decay 0 --steps 2",
                               "the loss after the update is not finite at step 2");
    write_samples(scratch_file(*state, "data.safetensors").path, (float[PIXELS]){10000},
                  YK_SHAPE(1, 1, SIDE, SIDE), (int32_t[]){0}, 1);
    json_t *events = process_events(
        *state, TRAIN_MLP " --json --precision f16 --classes 3 --steps 2 --checkpoint other");
    assert_true(number(json_array_get(events, 0), "loss") > 10);
    assert_true(number(json_array_get(events, 0), "loss") ==
                number(json_array_get(events, 2), "loss"));
    json_decref(events);
}

static void assert_times_out(const char *folder, const char *command, const char *fault) {
    phrase line = phrase_format("%s --timeout 1 %s", command, devices_option(1).text);
    phrase setting = phrase_format("YOKE_FAULT=%s", fault);
    phrase profiles = phrase_format("YOKE_PROFILE_DIR=%s/out", folder);
    /* What a hung driver holds looks leaked. */
    const char *environment[] = {setting.text, profiles.text, "LSAN_OPTIONS=detect_leaks=0", NULL};
    process_result result =
        process_run(folder, line.text, (process_options){.environment = environment});
    assert_process_failed(&result, 1, "vulkan:0 made no progress in 1 s while ");
    assert_nothing_written(folder);
}

/* Bench opens its device once to choose it, so it measures on the second one that is opened. A
 * loaded host may meet the time-out in an earlier call than the blocked one. */
static void tune_and_bench_leave_a_driver_that_hangs_behind(void **state) {
    assert_times_out(*state, "tune", "block 1 vkCreateComputePipelines 1");
    assert_times_out(*state, "bench copy/to-device", "block 2 vkAllocateMemory 2");
}

int main(void) {
    name_test_device();
    const struct CMUnitTest tests[] = {
        COMMAND_TEST(a_lost_device_ends_the_run_and_leaves_a_whole_checkpoint),
        COMMAND_TEST(a_run_carries_on_without_each_device_that_fails),
        COMMAND_TEST(a_hang_before_any_checkpoint_starts_the_run_again),
        COMMAND_TEST(a_run_that_starts_again_replaces_its_own_best_folder),
        COMMAND_TEST(carrying_on_needs_a_checkpoint_and_a_device),
        COMMAND_TEST(a_run_that_diverges_leaves_its_checkpoint),
        COMMAND_TEST(an_optimizers_state_that_overflows_leaves_the_checkpoint),
        COMMAND_TEST(in_f16_overflowing_gradients_are_saved_and_overflowing_weights_are_not),
        COMMAND_TEST(tune_and_bench_leave_a_driver_that_hangs_behind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
