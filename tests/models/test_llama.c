/* Tiny models of the Llama family against transformers, and adapters against PEFT. */
#include "support/contexts.h"
#include "support/llama_files.h"
#include "support/runs.h"
#include "support/testing.h"

#include "base/numbers.h"
#include "base/text.h"
#include "io/lora_merge.h"

#include <jansson.h>
#include <stdio.h>

enum { TOKENS = LLAMA_BATCH * LLAMA_LENGTH };

static void refuse_notice(void *user, const char *message) {
    (void)user;
    fail_msg("%s", message);
}

static yk_llama_options read_model(const char *folder) {
    yk_llama_options model = {.size = sizeof model};
    yk_failure failure;
    if (yk_llama_read_config(folder, &model, &failure) != YK_OK) {
        fail_msg("%s", failure.message);
    }
    return model;
}

static yk_tensor batch_part(yk_context *yk, const char *key) {
    int32_t values[TOKENS];
    llama_read(llama_file("batch.safetensors").path, key, YK_I32, values, TOKENS);
    return yk_input(yk, values, YK_I32, YK_SHAPE(LLAMA_BATCH, LLAMA_LENGTH));
}

static void compute_logits(yk_context *yk, const yk_llama_options *model, float *logits) {
    yk_step_begin(yk);
    yk_fetch(yk_llama(batch_part(yk, "inputs"), model), logits, LLAMA_LOGITS * sizeof *logits);
    assert_ok(yk, yk_step_end(yk));
}

static void compute_logits_of(const char *folder, float *logits) {
    yk_context *yk = open_devices(1, YK_OPTIONS(yk_options, .on_notice = refuse_notice));
    yk_llama_options model = read_model(folder);
    assert_ok(yk, yk_llama_load(yk, folder, &model, NULL));
    compute_logits(yk, &model, logits);
    yk_close(yk);
}

static void each_family_gives_the_logits_of_transformers(void **state) {
    (void)state;
    static const char *const names[] = {"llama2", "llama3", "mistral", "qwen2", "qwen3"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        float logits[LLAMA_LOGITS];
        compute_logits_of(llama_file(names[i]).path, logits);
        assert_llama_result(phrase_format("%s.logits", names[i]).text, logits, LLAMA_LOGITS, 1e-5);
    }
}

/* One bit of the highest frequencies would move a result by 1e-3 here. PyTorch's vectorised power
 * is off by one bit for one low frequency of Qwen's, which moves a result by 4e-6. */
static void rotary_positions_equal_those_of_transformers_up_to_128k(void **state) {
    (void)state;
    enum { POSITIONS = 4, WIDEST = 128 };
    const struct {
        const char *name;
        int width;
        yk_rotary_options options;
        double tolerance;
    } cases[] = {{"smollm2", 64, {0, 1e5}, 1e-6},
                 {"linear", 128, {0, 0, YK_ROTARY_LINEAR, 3}, 1e-6},
                 {"llama3.1", 128, {0, 5e5, YK_ROTARY_LLAMA3, 8, 8192}, 1e-6},
                 {"llama3.2", 64, {0, 5e5, YK_ROTARY_LLAMA3, 32, 8192}, 1e-6},
                 {"yarn", 128, {0, 1e6, YK_ROTARY_YARN, 4, 32768}, 1e-5}};
    int32_t places[POSITIONS];
    llama_read(llama_file("expected.safetensors").path, "rotary.positions", YK_I32, places,
               POSITIONS);
    float results[COUNT_OF(cases)][POSITIONS * WIDEST];
    yk_context *yk = open_devices(1, NULL);
    yk_step_begin(yk); /* in one step, where no case may take the table of the case before it */
    yk_tensor positions = yk_input(yk, places, YK_I32, YK_SHAPE(POSITIONS));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int width = cases[i].width;
        float x[POSITIONS * WIDEST];
        for (int at = 0; at < POSITIONS * width; at++) {
            x[at] = at % width < width / 2 ? 1 : 0;
        }
        yk_rotary_options options = cases[i].options;
        options.size = sizeof options;
        yk_fetch(
            yk_rotary(yk_input(yk, x, YK_F32, YK_SHAPE(POSITIONS, width)), positions, &options),
            results[i], POSITIONS * (size_t)width * sizeof(float));
    }
    assert_ok(yk, yk_step_end(yk));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_llama_result(phrase_format("rotary.%s", cases[i].name).text, results[i],
                            POSITIONS * (size_t)cases[i].width, cases[i].tolerance);
    }
    yk_close(yk);
}

static void train(yk_context *yk, const yk_llama_options *model, const char *expected) {
    yk_optimizer *sgd = create_sgd(yk, LLAMA_RATE);
    float losses[LLAMA_STEPS];
    for (int step = 0; step < LLAMA_STEPS; step++) {
        yk_step_begin(yk);
        yk_tensor logits = yk_llama(batch_part(yk, "inputs"), model);
        yk_tensor labels = yk_reshape(batch_part(yk, "labels"), YK_SHAPE(-1));
        yk_tensor loss = yk_cross_entropy(yk_reshape(logits, YK_SHAPE(TOKENS, -1)), labels, NULL);
        yk_minimize(sgd, loss);
        yk_fetch(loss, &losses[step], sizeof losses[step]);
        assert_ok(yk, yk_step_end(yk));
    }
    assert_llama_result(expected, losses, LLAMA_STEPS, 1e-5);
}

static yk_lora_options load_adapter(yk_context *yk, const char *folder) {
    yk_lora_options lora = {.size = sizeof lora};
    assert_int_equal(yk_lora_read_config(folder, &lora, NULL), YK_OK);
    assert_ok(yk, yk_lora_load(yk, folder));
    return lora;
}

static void lora_follows_peft_on_one_and_three_devices_and_as_a_pipeline(void **state) {
    const struct {
        int devices;
        yk_placement kind;
        yk_storage storage;
    } setups[] = {{1, YK_PLACE_DATA, YK_STORE_F32},
                  {3, YK_PLACE_DATA, YK_STORE_AS_IN_FILE},
                  {3, YK_PLACE_PIPELINE, YK_STORE_AS_IN_FILE}};
    scratch_name base = llama_file("llama3");
    for (size_t i = 0; i < COUNT_OF(setups); i++) {
        yk_context *yk = open_devices(setups[i].devices, NULL);
        assert_ok(yk,
                  yk_set_placement(yk, YK_OPTIONS(yk_placement_options, .kind = setups[i].kind)));
        yk_llama_options model = read_model(base.path);
        assert_ok(yk, yk_llama_load(yk, base.path, &model,
                                    YK_OPTIONS(yk_weights_options, .storage = setups[i].storage)));
        yk_lora_options lora = load_adapter(yk, llama_file("adapter").path);
        model.lora = &lora;
        assert_ok(yk, yk_freeze(yk, YK_LORA_BASE, true));
        train(yk, &model, "lora.losses");
        for (int d = 0; d < setups[i].devices; d++) {
            assert_true(yk_device_usage_at(yk, (size_t)d)->work > 0);
        }
        scratch_name saved = scratch_file(*state, phrase_format("%zu", i).text);
        assert_ok(yk, yk_lora_save(yk, saved.path, &lora, NULL));
        assert_trained_as_peft(saved.path);
        yk_close(yk);
    }
}

static void training_every_weight_follows_transformers(void **state) {
    (void)state;
    yk_context *yk = open_devices(1, NULL);
    yk_llama_options model = read_model(llama_file("llama3").path);
    assert_ok(yk, yk_llama_load(yk, llama_file("llama3").path, &model, NULL));
    train(yk, &model, "full.losses");
    yk_close(yk);
}

static void assert_json_field(const char *folder, const char *key, const char *expected) {
    json_t *config = json_load_file(scratch_file(folder, "adapter_config.json").path, 0, NULL);
    json_t *value = json_loads(expected, JSON_DECODE_ANY, NULL);
    assert_true(json_equal(json_object_get(config, key), value));
    json_decref(value);
    json_decref(config);
}

static void a_new_adapter_changes_nothing_and_its_settings_are_saved(void **state) {
    yk_context *yk = open_devices(1, NULL);
    const yk_lora_options lora = {sizeof lora, 4, .dropout = 0.25, .rank_stabilized = true,
                                  .targets = "q_proj,v_proj"};
    assert_int_equal(yk_lora_save(yk, *state, &lora, NULL), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), "has no adapters");
    yk_llama_options model = read_model(llama_file("llama3").path);
    model.lora = &lora;
    assert_ok(yk, yk_llama_load(yk, llama_file("llama3").path, &model, NULL));
    yk_set_training(yk, false);
    float logits[LLAMA_LOGITS];
    compute_logits(yk, &model, logits);
    assert_llama_result("llama3.logits", logits, LLAMA_LOGITS, 1e-5);
    assert_int_equal(yk_lora_save(yk, *state, NULL, NULL), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), "the options have the rank 8");
    assert_ok(yk, yk_lora_save(yk, *state, &lora, NULL));
    assert_json_field(*state, "target_modules", "[\"q_proj\", \"v_proj\"]");
    yk_lora_options read = {.size = sizeof read};
    assert_int_equal(yk_lora_read_config(*state, &read, NULL), YK_OK);
    assert_true(read.rank == 4 && read.alpha == 8 && read.dropout == 0.25 && read.rank_stabilized);
    assert_string_equal(read.targets, lora.targets);
    yk_close(yk);
}

/* With W = 1, A = (1, 1, 1, 1) and B = (2, 2, 2, 2), the layer multiplies by 1 + 8 scale. */
static void an_adapter_is_scaled_by_alpha_over_the_rank_or_its_root(void **state) {
    const float ones[] = {1, 1, 1, 1};
    const float twos[] = {2, 2, 2, 2};
    yk_context *yk = open_devices(1, NULL);
    assert_ok(yk, yk_parameter_write(yk, "a.fc.weight", ones, YK_F32, YK_SHAPE(1, 1)));
    assert_ok(yk, yk_parameter_write(yk, "b.fc.weight", ones, YK_F32, YK_SHAPE(1, 1)));
    assert_ok(yk, yk_parameter_write(yk, "a.fc.lora_A.weight", ones, YK_F32, YK_SHAPE(4, 1)));
    assert_ok(yk, yk_parameter_write(yk, "a.fc.lora_B.weight", twos, YK_F32, YK_SHAPE(1, 4)));
    yk_lora_options lora = {sizeof lora, 4, 3};
    for (int stabilized = 0; stabilized < 2; stabilized++) {
        lora.rank_stabilized = stabilized;
        float y = 0;
        yk_step_begin(yk);
        yk_fetch(yk_lora_linear(yk_input(yk, ones, YK_F32, YK_SHAPE(1, 1)), "a.fc", 1,
                                YK_OPTIONS(yk_linear_options, .no_bias = true), &lora),
                 &y, sizeof y);
        assert_ok(yk, yk_step_end(yk));
        assert_true(y == (stabilized ? 13 : 7));
    }
    assert_ok(yk, yk_lora_save(yk, *state, &lora, NULL));
    assert_json_field(*state, "target_modules", "[\"a.fc\"]"); /* "fc" would take b.fc too */
    yk_close(yk);
}

static void assert_all_of_type(const char *folder, const char *type, size_t count) {
    yk_weights *weights = NULL;
    assert_int_equal(yk_weights_open(folder, &weights, NULL), YK_OK);
    assert_int_equal(yk_weights_describe(weights)->entries, count);
    for (size_t i = 0; i < count; i++) {
        assert_string_equal(yk_weights_at(weights, i)->type, type);
    }
    yk_weights_close(weights);
}

static void a_merged_folder_has_the_adapted_logits_and_the_type_that_it_came_in(void **state) {
    enum { TENSORS = 2 + 3 * 9 };
    scratch_name base = llama_file("llama3");
    scratch_name wide = scratch_file(*state, "wide");
    scratch_name merged = scratch_file(*state, "merged");
    yk_context *yk = open_devices(1, NULL);
    yk_llama_options model = read_model(base.path);
    assert_ok(yk, yk_llama_load(yk, base.path, &model, NULL));
    assert_ok(yk, yk_pretrained_save(yk, wide.path, base.path, NULL, NULL));
    assert_all_of_type(wide.path, "BF16", TENSORS);
    /* In f32, the merged weights are not rounded, so their logits can be compared closely. */
    assert_ok(yk, yk_weights_save(yk, scratch_file(wide.path, "model.safetensors").path, NULL));
    write_bytes(scratch_file(wide.path, "tokenizer.json").path, "{}", 2);
    assert_ok(yk, yk_llama_load(yk, wide.path, &model, NULL));
    yk_lora_options lora = load_adapter(yk, llama_file("adapter").path);
    assert_int_equal(yk_pretrained_save(yk, merged.path, wide.path, NULL, NULL), YK_ERROR_ARGUMENT);
    assert_int_equal(yk_pretrained_save(yk, wide.path, wide.path, &lora, NULL), YK_ERROR_OUTPUT);
    assert_int_equal(yk_lora_save(yk, wide.path, &lora, NULL), YK_ERROR_OUTPUT);
    assert_contains(yk_error(yk), "holds a model");
    assert_ok(yk, yk_pretrained_save(yk, merged.path, wide.path, &lora, NULL));
    assert_all_of_type(merged.path, "F32", TENSORS);
    assert_int_equal(scratch_count(merged.path), 3);
    assert_true(same_bytes(scratch_file(merged.path, "tokenizer.json").path,
                           scratch_file(wide.path, "tokenizer.json").path));
    float logits[LLAMA_LOGITS];
    compute_logits_of(merged.path, logits);
    assert_llama_result("adapted.logits", logits, LLAMA_LOGITS, 1e-5);
    model.lora = &lora;
    compute_logits(yk, &model, logits); /* saving has changed nothing */
    assert_llama_result("adapted.logits", logits, LLAMA_LOGITS, 1e-5);
    yk_close(yk);
}

static void a_folder_is_refused_if_old_files_would_be_loaded_or_other_files_lost(void **state) {
    static const char *const cases[][2] = {
        {"model.safetensors.index.json", "which would stay"},
        {"model-00001-of-00002.safetensors", "which would stay"},
        {"consolidated.safetensors", "which would stay"},
        {"pytorch_model.bin", "which would stay"},
        {"pytorch_model.bin.index.json", "which would stay"},
        {"chat_template.jinja", "which would stay"},
        {"config.json", "that saving would replace"},
    };
    scratch_name base = llama_file("llama3");
    scratch_name notes = scratch_file(*state, "notes.safetensors");
    write_bytes(notes.path, "mine", 4);
    yk_context *yk = open_devices(1, NULL);
    yk_llama_options model = read_model(base.path);
    assert_ok(yk, yk_llama_load(yk, base.path, &model, NULL));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scratch_name old = scratch_file(*state, cases[i][0]);
        write_bytes(old.path, "mine", 4);
        assert_int_equal(yk_pretrained_save(yk, *state, base.path, NULL, NULL), YK_ERROR_OUTPUT);
        assert_contains(yk_error(yk), cases[i][0]);
        assert_contains(yk_error(yk), cases[i][1]);
        assert_int_equal(scratch_count(*state), 2);
        assert_true(same_bytes(old.path, notes.path));
        assert_int_equal(remove(old.path), 0);
    }
    /* The second save replaces the first, and neither touches the unrelated file. */
    assert_ok(yk, yk_pretrained_save(yk, *state, base.path, NULL, NULL));
    write_bytes(scratch_file(*state, "model.safetensors").path, "older", 5);
    assert_ok(yk, yk_pretrained_save(yk, *state, base.path, NULL, NULL));
    assert_int_equal(scratch_count(*state), 3);
    float logits[LLAMA_LOGITS];
    compute_logits_of(*state, logits);
    assert_llama_result("llama3.logits", logits, LLAMA_LOGITS, 1e-5);
    yk_close(yk);
}

/* A large weight reaches its file in pieces, which start and end anywhere in a row. */
static void merging_a_piece_adds_its_own_part_of_the_product(void **state) {
    (void)state;
    enum { ROWS = 4, COLUMNS = 3, FIRST = 4, COUNT = 6 };
    const float down[2][COLUMNS] = {{1, 2, 3}, {10, 20, 30}};
    const float up[ROWS][2] = {{1, 0}, {0, 1}, {1, 1}, {2, -1}};
    const float expected[COUNT] = {41, 61, 23, 45, 67, -15}; /* 1 + 2 B A */
    yk_context *yk = open_devices(1, NULL);
    assert_ok(yk, yk_parameter_write(yk, "fc.weight", (float[ROWS * COLUMNS]){0}, YK_F32,
                                     YK_SHAPE(ROWS, COLUMNS)));
    assert_ok(yk, yk_parameter_write(yk, "fc.lora_A.weight", down, YK_F32, YK_SHAPE(2, COLUMNS)));
    assert_ok(yk, yk_parameter_write(yk, "fc.lora_B.weight", up, YK_F32, YK_SHAPE(ROWS, 2)));
    float piece[COUNT] = {1, 1, 1, 1, 1, 1};
    lora_merger merger = {yk, 2};
    assert_int_equal(lora_merge_piece(&merger, "fc.weight", FIRST, 1, piece, NULL), YK_OK);
    assert_int_equal(lora_merge_piece(&merger, "fc.weight", FIRST + 1, COUNT - 1, piece + 1, NULL),
                     YK_OK);
    lora_merger_free(&merger);
    assert_close("the piece", piece, expected, COUNT, 0);
    yk_close(yk);
}

static void a_config_that_asks_for_anything_else_is_refused_by_its_field(void **state) {
    static const char *const cases[][2] = {
        {"{\"model_type\": \"gemma\"}", "\"model_type\" is \"gemma\""},
        {"{\"architectures\": [\"MistralModel\"]}", "only MistralForCausalLM"},
        {"{\"hidden_act\": \"gelu\"}", "\"hidden_act\" is \"gelu\""},
        {"{\"quantization_config\": {\"bits\": 4}}", "16-bit folder"},
        {"{\"auto_map\": {\"AutoModel\": \"own.Model\"}}", "\"auto_map\""},
        {"{\"is_causal\": false}", "\"is_causal\" is false"},
        {"{\"hidden_size\": null}", "\"hidden_size\" is null"},
        {"{\"num_hidden_layers\": 1.5}", "\"num_hidden_layers\" is 1.5"},
        {"{\"num_key_value_heads\": 3}", "must divide"},
        {"{\"head_dim\": 7}", "even width"},
        {"{\"pad_token_id\": 19}", "\"pad_token_id\" is 19"},
        {"{\"mlp_bias\": true}", "\"mlp_bias\" is true"},
        {"{\"rms_norm_eps\": 0}", "\"rms_norm_eps\" is 0"},
        {"{\"tie_word_embeddings\": 1}", "true or false"},
        {"{\"layer_types\": [\"sliding_attention\", \"full_attention\"]}", "\"layer_types\""},
        {"{\"partial_rotary_factor\": 0.5}", "\"partial_rotary_factor\" is 0.5"},
        {"{\"rope_scaling\": {\"type\": \"dynamic\", \"factor\": 2}}", "\"type\" is \"dynamic\""},
        {"{\"rope_parameters\": {\"rope_type\": \"longrope\"}}", "\"rope_type\" is \"longrope\""},
        {"{\"rope_parameters\": {\"rope_type\": \"linear\"}}", "\"factor\" is missing"},
        {"{\"rope_parameters\": {\"mrope_section\": [1]}}", "\"mrope_section\""},
        {"{\"rope_scaling\": {\"type\": \"yarn\", \"factor\": 2, \"mscale\": 1}}", "\"mscale\""},
    };
    scratch_name path = scratch_file(*state, "config.json");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_changed_json(llama_file("mistral/config.json").path, path.path, cases[i][0]);
        yk_llama_options model = {.size = sizeof model};
        yk_failure failure;
        assert_int_equal(yk_llama_read_config(*state, &model, &failure), YK_ERROR_INPUT);
        assert_contains(failure.message, path.path);
        assert_contains(failure.message, cases[i][1]);
        assert_int_equal(model.vocabulary, 0);
    }
}

static void assert_adapter_refused(const char *folder, const char *expected) {
    yk_lora_options lora = {.size = sizeof lora};
    yk_failure failure;
    assert_int_equal(yk_lora_read_config(folder, &lora, &failure), YK_ERROR_INPUT);
    assert_contains(failure.message, expected);
    assert_int_equal(lora.rank, 0);
}

static void an_adapter_that_is_not_plain_lora_is_refused(void **state) {
    static const char *const cases[][2] = {
        {"{\"peft_type\": \"IA3\"}", "\"peft_type\" is \"IA3\""},
        {"{\"use_dora\": true}", "\"use_dora\" is true"},
        {"{\"bias\": \"all\"}", "\"bias\" is \"all\""},
        {"{\"rank_pattern\": {\"q_proj\": 4}}", "\"rank_pattern\""},
        {"{\"modules_to_save\": [\"lm_head\"]}", "\"modules_to_save\""},
        {"{\"layers_to_transform\": 0}", "\"layers_to_transform\" is 0"},
        {"{\"init_lora_weights\": \"pissa\"}", "needs a changed base"},
        {"{\"a_later_feature\": 1}", "\"a_later_feature\""},
        {"{\"r\": 0}", "\"r\" is 0"},
        {"{\"r\": 3}", "is [2, 1], but the \"r\""},
        {"{}", "\"base_model.model.z.lora_embedding_A\", which is not"},
    };
    assert_adapter_refused(*state, "adapter_config.json");
    write_changed_json(llama_file("adapter/adapter_config.json").path,
                       scratch_file(*state, "adapter_config.json").path, "{}");
    write_bytes(scratch_file(*state, "adapter_model.bin").path, "PK", 2);
    assert_adapter_refused(*state, "a pickle");
    write_safetensors(scratch_file(*state, "adapter_model.safetensors").path,
                      "{\"base_model.model.fc.lora_A.weight\": {\"dtype\": \"F32\", \"shape\": [2, "
                      "1], \"data_offsets\": [0, 8]}, \"base_model.model.z.lora_embedding_A\": "
                      "{\"dtype\": \"F32\", \"shape\": [2, 1], \"data_offsets\": [8, 16]}}",
                      (float[4]){0}, 16);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_changed_json(llama_file("adapter/adapter_config.json").path,
                           scratch_file(*state, "adapter_config.json").path, cases[i][0]);
        assert_adapter_refused(*state, cases[i][1]);
    }
}

#define REFUSED(call, words)                                  \
    do {                                                      \
        yk_step_begin(yk);                                    \
        call;                                                 \
        assert_int_equal(yk_step_end(yk), YK_ERROR_ARGUMENT); \
        assert_contains(yk_error(yk), words);                 \
    } while (0)

static void wrong_calls_are_refused_with_their_cause(void **state) {
    (void)state;
    yk_context *yk = open_devices(1, NULL);
    yk_llama_options model = read_model(llama_file("llama3").path);
    REFUSED(yk_llama(yk_full(yk, YK_SHAPE(2, 3), 0), &model), "is not i32 tokens [B, T]");
    REFUSED(yk_llama(batch_part(yk, "inputs"), NULL), "`vocabulary` is 0");
    model.lora = YK_OPTIONS(yk_lora_options, .targets = "q_proj,lm_head");
    REFUSED(yk_llama(batch_part(yk, "inputs"), &model), "for the layer \"lm_head\"");
    model.key_heads = 3;
    REFUSED(yk_llama(batch_part(yk, "inputs"), &model), "3 heads of keys do not divide the 4");
    const yk_shape shape = YK_SHAPE(2, 4);
    REFUSED(yk_lora_linear(yk_full(yk, shape, 0), "fc", 2, NULL,
                           YK_OPTIONS(yk_lora_options, .rank = -1)),
            "yk_lora_linear \"fc\": the adapter's rank");
    REFUSED(yk_rotary(yk_full(yk, YK_SHAPE(2, 3), 0), yk_arange(yk, 2), NULL), "an even D");
    REFUSED(yk_rotary(yk_full(yk, shape, 0), yk_arange(yk, 4), NULL), "positions i32 [4] must");
    REFUSED(yk_rotary(yk_full(yk, shape, 0), yk_full(yk, YK_SHAPE(2), 0), NULL), "must be i32");
    REFUSED(yk_rotary(yk_full(yk, shape, 0), yk_arange(yk, 2),
                      YK_OPTIONS(yk_rotary_options, .factor = 2)),
            "a factor needs a scaling");
    REFUSED(yk_rotary(yk_full(yk, shape, 0), yk_arange(yk, 2),
                      YK_OPTIONS(yk_rotary_options, .scaling = YK_ROTARY_YARN, .factor = 2)),
            "needs original_positions");
    yk_close(yk);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_family_gives_the_logits_of_transformers),
        cmocka_unit_test(rotary_positions_equal_those_of_transformers_up_to_128k),
        SCRATCH_TEST(lora_follows_peft_on_one_and_three_devices_and_as_a_pipeline),
        cmocka_unit_test(training_every_weight_follows_transformers),
        SCRATCH_TEST(a_new_adapter_changes_nothing_and_its_settings_are_saved),
        SCRATCH_TEST(an_adapter_is_scaled_by_alpha_over_the_rank_or_its_root),
        SCRATCH_TEST(a_merged_folder_has_the_adapted_logits_and_the_type_that_it_came_in),
        SCRATCH_TEST(a_folder_is_refused_if_old_files_would_be_loaded_or_other_files_lost),
        cmocka_unit_test(merging_a_piece_adds_its_own_part_of_the_product),
        SCRATCH_TEST(a_config_that_asks_for_anything_else_is_refused_by_its_field),
        SCRATCH_TEST(an_adapter_that_is_not_plain_lora_is_refused),
        cmocka_unit_test(wrong_calls_are_refused_with_their_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
