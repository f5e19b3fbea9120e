/* The larger models, placements and precisions, through the yoke command. */
#include "support/command_runs.h"

#include "base/numbers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { TOKENS = 65, VOCABULARY = 7, SEQUENCE = 8 };

#define TINY_GPT2 "--layers 1 --heads 2 --width 8 --positions 8"

static double event_number(const char *folder, const char *line, size_t index, const char *key) {
    json_t *events = process_events(folder, line);
    double value = number(json_array_get(events, index), key);
    json_decref(events);
    return value;
}

/* Each token gives the next one away. */
static void write_cycling_tokens(const char *folder) {
    uint8_t bytes[2 * TOKENS] = {0};
    for (size_t i = 0; i < TOKENS; i++) {
        bytes[2 * i] = (uint8_t)(i % VOCABULARY);
    }
    write_bytes(scratch_file(folder, "tokens.bin").path, bytes, sizeof bytes);
}

static void gpt2_learns_tokens_and_its_weights_keep_its_sizes(void **state) {
    write_cycling_tokens(*state);
    const char *line =
        "train gpt2 --data tokens.bin --json --steps 40 --lr 0.03 --save w " TINY_GPT2;
    assert_true(fabs(event_number(*state, line, 0, "loss") - log(VOCABULARY)) < 0.1);
    line = "eval gpt2 --data tokens.bin --json --init w --logits z";
    assert_true(event_number(*state, line, 0, "accuracy") == 1);
    float logits[TOKENS / SEQUENCE * SEQUENCE * VOCABULARY];
    read_tensor(*state, "z", "logits", YK_SHAPE(TOKENS / SEQUENCE, SEQUENCE, VOCABULARY), logits);
    assert_fails(*state, "eval gpt2 --data tokens.bin --init w --heads 4", 2, "--heads 2");
    assert_fails(*state, "train gpt2 --data idx " TINY_GPT2, 2, "reads tokens");
    assert_fails(*state, "train mlp --data tokens.bin", 2, "use the model gpt2");
}

/* Published weights have no metadata of Yoke's. */
static void remove_metadata(const char *path) {
    size_t bytes = 0;
    char *content = read_bytes(path, &bytes);
    char *key = strstr(content + sizeof(uint64_t), "yoke.model");
    assert_non_null(key);
    *key = 'x';
    write_bytes(path, content, bytes);
    free(content);
}

static void gpt2_takes_its_sizes_from_the_config_beside_its_weights(void **state) {
    write_cycling_tokens(*state);
    assert_int_equal(mkdir(scratch_file(*state, "m").path, 0700), 0);
    run_well(*state,
             "train gpt2 --data tokens.bin --json --lr 0.3 --save m/model.safetensors " TINY_GPT2);
    const char *line = "eval gpt2 --data tokens.bin --json --init m";
    double expected = event_number(*state, line, 0, "loss");
    remove_metadata(scratch_file(*state, "m/model.safetensors").path);
    assert_fails(*state, line, 2, "config.json");
    assert_true(event_number(*state, phrase_format("%s --heads 2", line).text, 0, "loss") ==
                expected);
    const char *config = "{\"n_head\": 2, \"n_layer\": 1, \"n_embd\": 8}";
    write_bytes(scratch_file(*state, "m/config.json").path, config, strlen(config));
    assert_true(event_number(*state, line, 0, "loss") == expected);
}

static void placements_change_the_plan_and_not_the_loss(void **state) {
    static const char *const cases[][2] = {
        {"--accumulate 2", "runs as 2 micro-batches"},
        {"--split fc1", "adamw 1; split 6+6 on axis 0"},
        {"--placement pipeline --stages fc1|fc2", "adamw 1; whole on device 1"}};
    double expected = event_number(*state, TRAIN_MLP " --json --steps 2", 1, "loss");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        phrase options = phrase_format("%s %s", devices_option(2).text, cases[i][0]);
        phrase line = phrase_format(TRAIN_MLP " --json --steps 2 --verify %s", options.text);
        assert_true(fabs(event_number(*state, line.text, 2, "loss") / expected - 1) < 1e-4);
        line = phrase_format("explain mlp --data idx --hidden 12 %s", options.text);
        process_result result = process_run(*state, line.text, (process_options){0});
        assert_contains(result.output, cases[i][1]);
    }
    assert_fails(*state, "train cnn --data idx --accumulate 2" SAVING, 2, "--norm-group");
}

static void sixteen_bits_round_the_loss(void **state) {
    double exact = event_number(*state, TRAIN_MLP " --json --steps 1", 0, "loss");
    double rounded =
        event_number(*state, TRAIN_MLP " --json --steps 1 --precision bf16", 0, "loss");
    assert_true(rounded != exact && fabs(rounded / exact - 1) < 0.01);
}

/* With one sample, the scaled gradient of a logit is up to 65,536, and more in the layer before. */
static void verify_waits_for_a_step_that_does_not_overflow(void **state) {
    run_well(*state, TRAIN_MLP " --json --lr 3 --steps 1 --save large");
    phrase line = phrase_format(
        TRAIN_MLP " --init large --batch 1 --lr 0 --precision f16 --steps 12 --verify %s",
        devices_option(2).text);
    process_result result = process_run(*state, line.text, (process_options){0});
    assert_int_equal(result.status, 0);
    assert_contains(result.errors, "overflow at the loss scale 65536");
    assert_contains(result.output, "gradient fc");
    assert_contains(result.output, "verify: passed");
}

static void the_summary_of_a_resnet_fits_a_screen(void **state) {
    phrase line = phrase_format("explain resnet50 --data idx %s", devices_option(2).text);
    process_result result = process_run(*state, line.text, (process_options){0});
    assert_int_equal(result.status, 0);
    assert_contains(result.output, "161 from conv1.weight to fc.bias");
    int lines = 0;
    for (const char *end = result.output; (end = strchr(end, '\n')); end++) {
        lines++;
    }
    assert_in_range(lines, 20, 45);
}

int main(void) {
    name_test_device();
    const struct CMUnitTest tests[] = {
        COMMAND_TEST(gpt2_learns_tokens_and_its_weights_keep_its_sizes),
        COMMAND_TEST(gpt2_takes_its_sizes_from_the_config_beside_its_weights),
        COMMAND_TEST(placements_change_the_plan_and_not_the_loss),
        COMMAND_TEST(sixteen_bits_round_the_loss),
        COMMAND_TEST(verify_waits_for_a_step_that_does_not_overflow),
        COMMAND_TEST(the_summary_of_a_resnet_fits_a_screen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
