/* A tiny GPT-2 against that of transformers, and GPT-2's files. */
#include "support/contexts.h"
#include "support/networks.h"
#include "support/testing.h"

#include "base/numbers.h"
#include "base/shape.h"

#include <stdlib.h>
#include <string.h>

enum { VOCABULARY = 37, WIDTH = 24 };

/* From the config.json that transformers wrote. */
static yk_gpt2_options tiny_options(const run *r) {
    text path = {0};
    const char *recorded = r->recorded.input.path;
    text_add(&path, "%.*s.json", (int)(strrchr(recorded, '.') - recorded), recorded);
    yk_gpt2_options options = {.size = sizeof options};
    assert_int_equal(yk_gpt2_read_config(text_string(&path), &options, NULL), YK_OK);
    text_free(&path);
    return options;
}

static void train_and_evaluate(run *r, yk_context *yk) {
    yk_gpt2_options options = tiny_options(r);
    yk_optimizer *sgd = create_sgd(yk, 0.1);
    for (size_t step = 0; step < run_recorded_losses(r); step++) {
        yk_step_begin(yk);
        yk_tensor logits = yk_gpt2(run_input(r, yk, "inputs"), &options);
        run_minimize(r, sgd,
                     yk_cross_entropy(yk_reshape(logits, YK_SHAPE(-1, VOCABULARY)),
                                      yk_reshape(run_input(r, yk, "labels"), YK_SHAPE(-1)), NULL));
    }
    options.dropout = 0.5F;
    yk_set_training(yk, false);
    yk_step_begin(yk);
    assert_output_matches(r, "logits", yk_gpt2(run_input(r, yk, "inputs"), &options));
    options.no_head = true;
    assert_output_matches(r, "features", yk_gpt2(run_input(r, yk, "inputs"), &options));
    assert_ok(yk, yk_step_end(yk));
}

static void gpt2_matches_transformers_on_one_and_three_devices_and_as_a_pipeline(void **state) {
    const run_setup setups[] = {
        {3}, {2, NULL, YK_OPTIONS(yk_placement_options, .kind = YK_PLACE_PIPELINE)}, {0}};
    assert_program_matches("gpt2", *state, train_and_evaluate, setups);
}

/* The reference is transformers' model with Yoke's masks in the place of its own. */
static void dropout_is_wherever_transformers_has_it(void **state) {
    run r = run_open("gpt2", *state);
    yk_gpt2_options options = tiny_options(&r);
    options.dropout = 0.25F;
    yk_context *yk = open_devices(2, NULL);
    run_start(&r, yk);
    yk_step_begin(yk);
    assert_output_matches(&r, "dropped", yk_gpt2(run_input(&r, yk, "inputs"), &options));
    yk_close(yk);
    run_close(&r);
}

static yk_context *open_with_new_model(const run *r, uint64_t seed) {
    yk_gpt2_options options = tiny_options(r);
    yk_context *yk = open_devices(1, YK_OPTIONS(yk_options, .seed = seed));
    yk_step_begin(yk);
    yk_gpt2(run_input(r, yk, "inputs"), &options);
    assert_ok(yk, yk_step_end(yk));
    return yk;
}

static void gpt2_starts_as_transformers_does(void **state) {
    run r = run_open("gpt2", *state);
    yk_context *yk = open_with_new_model(&r, 0);
    assert_initialized_as_pytorch(&r, yk);
    yk_close(yk);
    run_close(&r);
}

static void refuse_notice(void *user, const char *message) {
    (void)user;
    fail_msg("%s", message);
}

static void assert_loads_as(const run *r, const char *path, const char *expected) {
    yk_gpt2_options options = tiny_options(r);
    yk_context *yk = open_devices(1, YK_OPTIONS(yk_options, .on_notice = refuse_notice));
    assert_ok(yk, yk_gpt2_load(yk, path));
    yk_step_begin(yk);
    yk_gpt2(run_input(r, yk, "inputs"), &options);
    assert_ok(yk, yk_step_end(yk));
    assert_null(yk_parameter_find(yk, "lm_head.weight"));
    assert_ok(yk, yk_gpt2_save(yk, r->weights.path, NULL));
    assert_true(same_bytes(r->weights.path, expected));
    yk_close(yk);
}

static void files_load_with_or_without_the_prefix_the_masks_and_the_head(void **state) {
    run r = run_open("gpt2", *state);
    scratch_name whole = scratch_file(*state, "whole.safetensors");
    scratch_name other = scratch_file(*state, "other.safetensors");
    yk_context *yk = open_with_new_model(&r, 1);
    assert_ok(yk, yk_gpt2_save(yk, whole.path, NULL));
    yk_weights *saved = NULL;
    assert_int_equal(yk_weights_open(whole.path, &saved, NULL), YK_OK);
    assert_true(
        shape_equal(yk_weights_find(saved, "lm_head.weight")->shape, YK_SHAPE(VOCABULARY, WIDTH)));
    yk_weights_close(saved);
    assert_loads_as(&r, whole.path, whole.path);

    const float mask[4] = {1, 0, 1, 1};
    assert_ok(yk, yk_parameter_write(yk, "transformer.h.0.attn.bias", mask, YK_F32,
                                     YK_SHAPE(1, 1, 2, 2)));
    assert_ok(yk, yk_parameter_write(yk, "transformer.h.1.attn.masked_bias", mask, YK_F32,
                                     YK_SCALAR_SHAPE));
    assert_ok(yk, yk_weights_save(yk, other.path, NULL));
    assert_loads_as(&r, other.path, whole.path);
    assert_ok(yk, yk_weights_save(yk, other.path,
                                  YK_OPTIONS(yk_weights_options, .scope = "transformer")));
    assert_loads_as(&r, other.path, whole.path);

    assert_int_equal(yk_gpt2_load(yk, scratch_file(*state, "absent").path), YK_ERROR_INPUT);
    assert_contains(yk_error(yk), "absent");
    yk_close(yk);
    run_close(&r);
}

static yk_status read_config(const char *folder, const char *contents, yk_gpt2_options *options,
                             yk_failure *failure) {
    scratch_name file = scratch_file(folder, "config.json");
    write_bytes(file.path, contents, strlen(contents));
    return yk_gpt2_read_config(file.path, options, failure);
}

static void a_config_sets_what_it_has_and_leaves_the_rest(void **state) {
    yk_gpt2_options options = {.size = sizeof options, .heads = 2, .dropout = 0.5F};
    const char *config = "\xEF\xBB\xBF{\r\n\"n_embd\": 8, \"n_inner\": 5, \"n_head\": null,\r\n"
                         "\"layer_norm_epsilon\": 0.25, \"resid_pdrop\": 0.1}\r\n";
    assert_int_equal(read_config(*state, config, &options, NULL), YK_OK);
    assert_true(options.width == 8 && options.hidden == 5 && options.epsilon == 0.25);
    assert_true(options.heads == 2 && options.layers == 0 && options.dropout == 0.5F);
}

static void a_config_that_is_damaged_or_of_another_model_is_refused(void **state) {
    static const char *const cases[][2] = {
        {"", "is not JSON in UTF-8: line 1"},
        {"[]", "is not a JSON object"},
        {"{\"n_embd\": 8,\n", "line 2"},
        {"{\"architecture\": \"resnet18\"}", "none of GPT-2's sizes"},
        {"{\"model_type\": \"bert\", \"vocab_size\": 9}", "\"model_type\" differs"},
        {"{\"n_embd\": 8, \"activation_function\": \"relu\"}", "\"activation_function\" differs"},
        {"{\"n_embd\": 8, \"tie_word_embeddings\": false}", "\"tie_word_embeddings\" differs"},
        {"{\"n_embd\": 8, \"scale_attn_by_inverse_layer_idx\": true}", "layer_idx\" differs"},
        {"{\"n_embd\": 8, \"n_layer\": 0}", "\"n_layer\" is not a whole number"},
        {"{\"n_embd\": 8, \"n_head\": \"2\"}", "\"n_head\" is not a whole number"},
        {"{\"n_embd\": 8, \"layer_norm_epsilon\": -1}", "is not a positive number"},
    };
    yk_gpt2_options options = {.size = sizeof options};
    yk_failure failure;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(read_config(*state, cases[i][0], &options, &failure), YK_ERROR_INPUT);
        assert_contains(failure.message, "config.json");
        assert_contains(failure.message, cases[i][1]);
        assert_int_equal(options.width, 0);
    }
    char *long_one = calloc(MIB + 2, 1);
    assert_non_null(long_one);
    memset(long_one, ' ', MIB + 1);
    assert_int_equal(read_config(*state, long_one, &options, &failure), YK_ERROR_INPUT);
    assert_contains(failure.message, "larger than 1 MiB");
    free(long_one);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(gpt2_matches_transformers_on_one_and_three_devices_and_as_a_pipeline),
        SCRATCH_TEST(dropout_is_wherever_transformers_has_it),
        SCRATCH_TEST(gpt2_starts_as_transformers_does),
        SCRATCH_TEST(files_load_with_or_without_the_prefix_the_masks_and_the_head),
        SCRATCH_TEST(a_config_sets_what_it_has_and_leaves_the_rest),
        SCRATCH_TEST(a_config_that_is_damaged_or_of_another_model_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
