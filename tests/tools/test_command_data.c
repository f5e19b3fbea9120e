/* What the command finds in its data, what it says of that, and what it scores. */
#include "support/command_runs.h"
#include "support/data_parts.h"
#include "support/token_files.h"

#include "base/numbers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define TINY "mlp --hidden 4 --batch 4"

static process_result run(const char *folder, const char *line) {
    process_result result = process_run(folder, line, (process_options){0});
    if (result.status != 0) {
        fail_msg("yoke %s gave %d: %s", line, result.status, result.errors);
    }
    return result;
}

/* The event "data", which comes first. The caller frees it. */
static json_t *first_event(const process_result *result) {
    json_t *event = json_loads(result->output, JSON_DISABLE_EOF_CHECK, NULL);
    assert_non_null(event);
    assert_string_equal(string(event, "event"), "data");
    return event;
}

/* Weights for pictures of one grey pixel, which name no classes. Every sample gets the logits
 * 0, log 2 and log 5, so the three classes have the probabilities 1/8, 2/8 and 5/8. */
static void write_constant_model(const char *folder) {
    write_safetensors(scratch_file(folder, "constant").path,
                      "{\"fc1.weight\":{\"dtype\":\"F32\",\"shape\":[1,1],\"data_offsets\":[0,4]},"
                      "\"fc1.bias\":{\"dtype\":\"F32\",\"shape\":[1],\"data_offsets\":[4,8]},"
                      "\"fc2.weight\":{\"dtype\":\"F32\",\"shape\":[3,1],\"data_offsets\":[8,20]},"
                      "\"fc2.bias\":{\"dtype\":\"F32\",\"shape\":[3],\"data_offsets\":[20,32]}}",
                      (float[]){0, 0, 0, 0, 0, 0, logf(2), logf(5)}, 32);
}
#define CONSTANT "mlp --init constant --image-size 1 --channels 1 --normalize none"

static void a_run_says_what_it_found_and_eval_what_it_scored(void **state) {
    PUT(*state, "d/seg_train/ant/1.png", "d/seg_train/bee/1.png", "d/seg_train/cat/1.png",
        "d/seg_test/cat/1.png", "d/seg_test/cat/notes.txt", "d/seg_pred/1.png");
    process_result result = run(*state, "explain " TINY " --data d --mean 0.5 --std 0.25");
    assert_contains(result.output,
                    "data in d\n"
                    "  training    seg_train/: 3 samples of [3, 4, 5], from picture files\n"
                    "  held out    seg_test/: 1 sample of [3, 4, 5], from picture files\n"
                    "  classes     ant, bee, cat\n"
                    "  values      pixels from 0 to 1, then normalised with mean 0.5,0.5,0.5 and "
                    "std 0.25,0.25,0.25\n"
                    "  left out    seg_pred/, seg_test/cat/notes.txt\n");

    json_t *explained = process_events(*state, "explain " TINY " --data d --imagine h100 --json");
    assert_field(json_object_get(json_array_get(explained, 0), "data"), "left_out_count", "2");
    json_decref(explained);

    write_constant_model(*state);
    result = run(*state, "eval " CONSTANT " --data d");
    assert_contains(result.output, "loss 0.4700  accuracy 100.00%  1 samples  on seg_test/\n");
    result = run(*state, "eval " CONSTANT " --val d/seg_train --json");
    json_t *event = first_event(&result);
    assert_field(event, "class_names", "[\"ant\",\"bee\",\"cat\"]");
    assert_field(json_object_get(event, "held_out"), "samples", "3");
    assert_contains(result.output, "\"scored_on\":\"all of d/seg_train/\"");
    json_decref(event);
}

static void folders_that_cannot_be_matched_with_the_head_are_refused(void **state) {
    PUT(*state, "all/ant/1.png", "all/bee/1.png", "all/cat/1.png", "some/ant/1.png",
        "some/cat/1.png");
    write_constant_model(*state);
    assert_fails(*state, "eval " CONSTANT " --data some", 2, "as --data, and these as --val");
    assert_fails(*state, "train " CONSTANT " --data some" SAVING, 2, "--classes 2");
    /* The mean of log 8 and log 8/5. */
    assert_contains(run(*state, "eval " CONSTANT " --data all --val some").output,
                    "loss 1.2747  accuracy 50.00%");
}

static void eval_scores_the_fraction_that_training_held_out(void **state) {
    json_t *events = process_events(*state, TRAIN_MLP
                                    " --val-fraction 0.2 --seed 5 --json --checkpoint run" SAVING);
    assert_string_equal(outline(events).text, "sssed"); /* 24 samples in batches of 8 */
    const char *files[] = {"out/weights", "run"};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        phrase line = phrase_format(
            "eval mlp --data data.safetensors --batch 8 --json --init %s --val-fraction 0.2",
            files[i]);
        json_t *scores = process_events(*state, line.text);
        const json_t *done = json_array_get(scores, 0);
        assert_field(done, "samples", "6");
        assert_string_equal(string(done, "scored_on"), "20% of the training data");
        assert_true(number(done, "loss") == number(json_array_get(events, 3), "test_loss"));
        json_decref(scores);
        process_result other =
            process_run(*state, phrase_format("%s --seed 0", line.text).text, (process_options){0});
        assert_process_failed(&other, 2, "--val-fraction 0.2 --seed 5");
    }
    json_decref(events);
}

static void a_resumed_run_keeps_its_fraction(void **state) {
    run_well(*state, TRAIN_MLP " --val-fraction 0.2 --seed 5 --json --steps 5 --save straight");
    run_well(*state, TRAIN_MLP " --val-fraction 0.2 --seed 5 --json --steps 2 --checkpoint run");
    run_well(*state, TRAIN_MLP " --json --steps 5 --resume run --save resumed");
    assert_true(
        same_bytes(scratch_file(*state, "straight").path, scratch_file(*state, "resumed").path));
}

static void the_type_of_tokens_is_told(void **state) {
    int32_t ids[17];
    for (int32_t i = 0; i < 17; i++) {
        ids[i] = i + 1;
    }
    write_tokens(scratch_file(*state, "wide.bin").path, (token_format){8}, ids, 17);
    write_tokens(scratch_file(*state, "val.bin").path, (token_format){4, .magic = 20240801}, ids,
                 9);
#define GPT2 "gpt2 --layers 1 --heads 1 --width 4 --positions 4 --data wide.bin"
    assert_fails(*state, "train " GPT2 SAVING, 2, "--token-type i64");
    process_result result =
        run(*state, "explain " GPT2 " --token-type i64 --val val.bin --steps 1 --imagine h100");
    assert_contains(result.output, "wide.bin: 4 samples of [4], from i64 tokens\n");
    assert_contains(result.output, "val.bin: 2 samples of [4], from u32 tokens\n");
}

static void validation_that_cannot_work_is_refused_before_any_work(void **state) {
    static const char *const cases[][2] = {
        {"--eval-every 2", "--val PATH"},
        {"--save-best out/best", "--val PATH"},
        {"--val idx --val-fraction 0.1", "either --val or --val-fraction"},
        {"--val-fraction 1", "below 1"},
        {"--steps 1 --val absent", "absent"},
        {"--token-type u8", "u16|u32|i32|i64"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_fails(*state, phrase_format(TRAIN_MLP SAVING " %s", cases[i][0]).text, 2,
                     cases[i][1]);
    }
}

int main(void) {
    name_test_device();
    const struct CMUnitTest tests[] = {
        COMMAND_TEST(a_run_says_what_it_found_and_eval_what_it_scored),
        COMMAND_TEST(folders_that_cannot_be_matched_with_the_head_are_refused),
        COMMAND_TEST(eval_scores_the_fraction_that_training_held_out),
        COMMAND_TEST(a_resumed_run_keeps_its_fraction),
        COMMAND_TEST(the_type_of_tokens_is_told),
        COMMAND_TEST(validation_that_cannot_work_is_refused_before_any_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
