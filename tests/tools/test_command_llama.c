/* The model llama and its adapters, through the yoke command. */
#include "support/command_runs.h"
#include "support/llama_files.h"

#include "base/numbers.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define ON_BASE " llama --json --data batch.safetensors --init llama3"
#define AS_PEFT " --adapter adapter --optimizer sgd --lr 0.05"

static void copy_into(const char *folder, const char *name) {
    size_t bytes = 0;
    char *content = read_bytes(llama_file(name).path, &bytes);
    write_bytes(scratch_file(folder, name).path, content, bytes);
    free(content);
}

static int make_llama_folder(void **state) {
    static const char *const files[] = {"batch.safetensors", "llama3/config.json",
                                        "llama3/model.safetensors", "adapter/adapter_config.json",
                                        "adapter/adapter_model.safetensors"};
    int status = make_folder(state);
    assert_int_equal(mkdir(scratch_file(*state, "llama3").path, 0700), 0);
    assert_int_equal(mkdir(scratch_file(*state, "adapter").path, 0700), 0);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        copy_into(*state, files[i]);
    }
    return status;
}

#define LLAMA_TEST(test) cmocka_unit_test_setup_teardown(test, make_llama_folder, scratch_remove)

static bool have_same_bytes(const char *folder, const char *name, const char *other) {
    return same_bytes(scratch_file(folder, name).path, scratch_file(folder, other).path);
}

static double loss_of(const char *folder, const char *line) {
    json_t *events = process_events(folder, line);
    double loss = number(json_array_get(events, 0), "loss");
    json_decref(events);
    return loss;
}

static void an_adapter_of_peft_is_evaluated_trained_resumed_and_merged(void **state) {
    run_well(*state, "eval" ON_BASE " --adapter adapter --logits z");
    float logits[LLAMA_LOGITS];
    read_tensor(*state, "z", "logits", YK_SHAPE(LLAMA_BATCH, LLAMA_LENGTH, LLAMA_VOCABULARY),
                logits);
    assert_llama_result("adapted.logits", logits, LLAMA_LOGITS, 1e-5);
    run_well(*state, "train" ON_BASE AS_PEFT " --steps 5 --save whole/");
    assert_trained_as_peft(scratch_file(*state, "whole").path);

    run_well(*state, "train" ON_BASE AS_PEFT " --steps 2 --checkpoint run");
    const char *resume = "train llama --json --data batch.safetensors --resume run --steps 5";
    run_well(*state, phrase_format("%s --save parts", resume).text);
    assert_true(have_same_bytes(*state, "whole/adapter_model.safetensors",
                                "parts/adapter_model.safetensors"));
    assert_true(have_same_bytes(*state, "whole/adapter_config.json", "parts/adapter_config.json"));

    /* Five steps lower the loss by 0.2, and rounding the merged weights to bf16 moves it little. */
    run_well(*state, phrase_format("%s --merge --save merged", resume).text);
    assert_true(have_same_bytes(*state, "llama3/config.json", "merged/config.json"));
    assert_true(fabs(loss_of(*state, "eval llama --json --data batch.safetensors --init merged") -
                     loss_of(*state, "eval" ON_BASE " --adapter whole")) < 0.01);
}

static void a_resumed_run_finds_its_base_and_refuses_another(void **state) {
    run_well(*state, "train" ON_BASE AS_PEFT " --steps 1 --checkpoint run --merge --save other");
    const char *resume = "train llama --json --data batch.safetensors --resume run --steps 2";
    assert_fails(*state, phrase_format("%s --init other", resume).text, 2, "base");
    assert_fails(*state, phrase_format("%s --base-type nf4", resume).text, 2, "cannot change that");
    assert_int_equal(
        rename(scratch_file(*state, "llama3").path, scratch_file(*state, "moved").path), 0);
    assert_fails(*state, resume, 2, "if it has moved");
    run_well(*state, phrase_format("%s --init moved", resume).text);
    write_changed_json(llama_file("llama3/config.json").path,
                       scratch_file(*state, "moved/config.json").path, "{\"rope_theta\": 51}");
    assert_fails(*state, phrase_format("%s --init moved", resume).text, 2, "is not the one");
}

static void an_adapter_must_cover_exactly_the_layers_of_the_model(void **state) {
    scratch_name config = scratch_file(*state, "llama3/config.json");
    scratch_name original = llama_file("llama3/config.json");
    write_changed_json(original.path, config.path, "{\"num_hidden_layers\": 2}");
    assert_fails(*state, "eval" ON_BASE " --adapter adapter", 2, "each of the model's 2 layers");
    write_changed_json(original.path, config.path, "{\"num_hidden_layers\": 4}");
    assert_fails(*state, "eval" ON_BASE " --adapter adapter", 2, "each of the model's 4 layers");
}

static void a_checkpoint_gives_its_adapter_by_the_advice(void **state) {
    run_well(*state, "train" ON_BASE AS_PEFT " --steps 5 --checkpoint run");
    assert_fails(*state, "eval" ON_BASE " --adapter run", 2,
                 "yoke train llama --data DATA --resume run --steps 1 --save FOLDER");
    run_well(*state, "train llama --json --data batch.safetensors --resume run --steps 1 --save a");
    assert_trained_as_peft(scratch_file(*state, "a").path);
}

static void the_best_weights_reach_a_folder_of_their_own(void **state) {
    run_well(*state, "train" ON_BASE AS_PEFT " --val batch.safetensors --steps 1 "
                     "--checkpoint run --save a/ --save-best b/");
    assert_true(
        have_same_bytes(*state, "a/adapter_model.safetensors", "b/adapter_model.safetensors"));
    assert_fails(*state, "train" ON_BASE " --save c/ --save-best c", 2, "would overwrite");
    /* This step beats no earlier score, but an empty folder has nothing to beat. */
    assert_int_equal(mkdir(scratch_file(*state, "c").path, 0700), 0);
    run_well(*state, "train" ON_BASE " --val batch.safetensors --resume run --steps 2 --lr 0 "
                     "--save-best c");
    assert_true(
        have_same_bytes(*state, "a/adapter_model.safetensors", "c/adapter_model.safetensors"));
}

static void a_whole_model_neither_replaces_nor_adopts_other_files(void **state) {
    const char *train = "train" ON_BASE " --steps 1 --save m";
    const char *overwrite = "train" ON_BASE " --steps 1 --save m --overwrite --checkpoint run";
    assert_int_equal(mkdir(scratch_file(*state, "m").path, 0700), 0);
    write_bytes(scratch_file(*state, "m/tokenizer.json").path, "[]", 2);
    assert_fails(*state, overwrite, 2, "tokenizer.json, which would stay");
    write_bytes(scratch_file(*state, "llama3/tokenizer.json").path, "{}", 2);
    assert_fails(*state, train, 2, "already holds tokenizer.json");
    run_well(*state, overwrite);
    assert_true(have_same_bytes(*state, "llama3/tokenizer.json", "m/tokenizer.json"));
    run_well(*state, "train" ON_BASE " --steps 1 --save m --resume run");
    assert_fails(*state, "train" ON_BASE " --resume run --adapter adapter", 2, "the whole model");
    write_bytes(scratch_file(*state, "m/model.safetensors.index.json").path, "{}", 2);
    assert_fails(*state, overwrite, 2, "index.json, which would stay");
    write_bytes(scratch_file(*state, "m/model-00001-of-00002.safetensors").path, "{}", 2);
    assert_fails(*state, overwrite, 2, "00002.safetensors, which would stay");
}

static double imagined_parameter_bytes(const char *folder, const char *options) {
    json_t *events = process_events(
        folder,
        phrase_format("explain llama --json --imagine rx580 --init wide.json --batch 1 %s", options)
            .text);
    const json_t *device = json_array_get(json_object_get(json_array_get(events, 0), "devices"), 0);
    double bytes = number(json_object_get(device, "memory"), "parameters");
    json_decref(events);
    return bytes;
}

static void a_config_alone_plans_the_memory_of_each_base_type(void **state) {
    write_changed_json(llama_file("llama3/config.json").path,
                       scratch_file(*state, "wide.json").path,
                       "{\"hidden_size\": 2048, \"head_dim\": 512, \"intermediate_size\": 4096, "
                       "\"num_hidden_layers\": 1}");
    const double weights = 2048.0 * (2 * 2048 + 2 * 1024 + 3 * 4096);
    const struct {
        const char *options;
        double bytes;
    } cases[] = {{"", 4},
                 {"--lora 1", 2}, /* the config states bf16 */
                 {"--lora 1 --base-type f32", 4},
                 {"--lora 1 --base-type nf4", 4.5 / 8}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        double ratio =
            imagined_parameter_bytes(*state, cases[i].options) / weights / cases[i].bytes;
        assert_true(ratio >= 1 && ratio < 1.05);
    }
}

static void mistakes_are_refused_before_any_work(void **state) {
    static const char *const cases[][2] = {
        {"train llama --data batch.safetensors", "--init is missing"},
        {"train llama --data batch.safetensors --init adapter", "give it as --adapter"},
        {"train llama --data batch.safetensors --init llama3/config.json", "has no weights"},
        {"train" ON_BASE " --layers 2", "no size for --layers"},
        {"train" ON_BASE " --merge --save m", "add --lora RANK"},
        {"train" ON_BASE " --base-type nf4", "add --lora RANK"},
        {"train" ON_BASE " --lora 2 --merge", "--merge needs --save"},
        {"train" ON_BASE " --lora 2 --lora-alpha 0", "above 0"},
        {"train" ON_BASE " --adapter adapter --lora 4", "has --lora 2 --lora-alpha 3"},
        {"train" ON_BASE " --adapter llama3", "adapter_config.json"},
        {"eval" ON_BASE " --adapter adapter/adapter_model.safetensors", "takes the folder"},
        {"train" ON_BASE " --save llama3", "the folder of --init"},
        {"train" ON_BASE " --save adapter", "holds an adapter"},
        {"train" ON_BASE " --lora 2 --save adapter", "add --overwrite"},
        {"train" ON_BASE " --lora 2 --save out/weights", "is not a folder"},
        {"train" ON_BASE " --adapter adapter --trace adapter/adapter_config.json", "of --adapter"},
        {TRAIN_MLP " --lora 2", "an option of llama"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_fails(*state, cases[i][0], 2, cases[i][1]);
    }
    assert_fails(*state, "train" ON_BASE " --lora 2 --save absent/a", 1, "cannot write absent/a");
    assert_int_not_equal(access(scratch_file(*state, "m").path, F_OK), 0);
}

int main(void) {
    name_test_device();
    const struct CMUnitTest tests[] = {
        LLAMA_TEST(an_adapter_of_peft_is_evaluated_trained_resumed_and_merged),
        LLAMA_TEST(a_resumed_run_finds_its_base_and_refuses_another),
        LLAMA_TEST(an_adapter_must_cover_exactly_the_layers_of_the_model),
        LLAMA_TEST(a_checkpoint_gives_its_adapter_by_the_advice),
        LLAMA_TEST(the_best_weights_reach_a_folder_of_their_own),
        LLAMA_TEST(a_whole_model_neither_replaces_nor_adopts_other_files),
        LLAMA_TEST(a_config_alone_plans_the_memory_of_each_base_type),
        LLAMA_TEST(mistakes_are_refused_before_any_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
