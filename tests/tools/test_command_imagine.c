/* yoke explain --imagine and --kernels-to. The runs can find no driver. */
#include "base/numbers.h"
#include "support/command_runs.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define TINY_CONFIG                                                                              \
    "{\"model_type\":\"gpt2\",\"vocab_size\":96,\"n_positions\":32,\"n_embd\":64,\"n_layer\":1," \
    "\"n_head\":2}"

/* [512, 4096] by [4096, 2048], forward and for the weight's gradient; then [512, 2048] by
 * [2048, 1024], in all three directions. */
#define LARGE_MLP "mlp --batch 512 --image-size 64 --hidden 2048 --classes 1024"
#define LARGE_MLP_WORK (2.0 * 512 * 4096 * 2048 + 3.0 * 512 * 2048 * 1024)

static json_t *explain(const char *folder, const char *options) {
    json_t *events = process_events(folder, phrase_format("explain %s --json", options).text);
    json_t *facts = json_incref(json_array_get(events, 0));
    json_decref(events);
    return facts;
}

static const json_t *device_of(const json_t *facts, size_t index) {
    return json_array_get(json_object_get(facts, "devices"), index);
}

static void assert_shape(const json_t *facts, const char *name, const char *shape) {
    assert_field(find_by_field(json_object_get(facts, "parameters"), "name", name), "shape", shape);
}

static void each_card_has_its_memory_and_its_matrices(void **state) {
    static const struct {
        double gibibytes;
        bool matrices[2]; /* in f16 and in bf16 */
    } cards[] = {{8}, {16}, {24, {true}}, {12, {true, true}}, {80, {true, true}}};
    for (int bf16 = 0; bf16 < 2; bf16++) {
        json_t *facts = explain(*state, phrase_format("mlp --imagine rx580,rx6800,rx7900xtx,b580,"
                                                      "h100 --shares 1,1,1,1,4 --precision %s",
                                                      bf16 ? "bf16" : "f16")
                                            .text);
        for (size_t i = 0; i < COUNT_OF(cards); i++) {
            const json_t *device = device_of(facts, i);
            double budget = number(json_object_get(device, "memory"), "budget");
            assert_true(fabs(budget - 0.9 * cards[i].gibibytes * GIB) < 100);
            assert_int_equal(number(device, "matrix_kernels") > 0, cards[i].matrices[bf16]);
            assert_int_equal(number(device, "samples"), i == 4 ? 64 : 16);
        }
        json_decref(facts);
    }
}

static void it_tells_whether_a_model_fits(void **state) {
    static const char *const cards[] = {"rx580", "h100"};
    for (size_t i = 0; i < COUNT_OF(cards); i++) {
        /* With AdamW's two moments, 800 million weights take 9.6 GB. */
        phrase line =
            phrase_format("explain mlp --hidden 1000000 --batch 8 --imagine %s", cards[i]);
        process_result result = process_run(*state, line.text, (process_options){0});
        assert_int_equal(result.status, 0);
        assert_int_equal(strstr(result.output, "DOES NOT FIT") != NULL, i == 0);
        assert_contains(result.output, "ms a step at the card's published rates");
    }
}

#define LLAMA_3_8B                                                                    \
    "{\"model_type\":\"llama\",\"hidden_size\":4096,\"intermediate_size\":14336,"     \
    "\"num_hidden_layers\":32,\"num_attention_heads\":32,\"num_key_value_heads\":8,"  \
    "\"vocab_size\":128256,\"max_position_embeddings\":8192,\"rope_theta\":500000.0," \
    "\"tie_word_embeddings\":false,\"torch_dtype\":\"bfloat16\"}"

/* Gives the bytes that all devices send. */
static double assert_fits(const char *folder, const char *options, const char *chosen) {
    phrase line = phrase_format(
        "explain llama --init out --lora 8 --precision f16 --sequence 512 %s", options);
    process_result result = process_run(folder, line.text, (process_options){0});
    assert_int_equal(result.status, 0);
    assert_contains(result.output, phrase_format("Yoke chose %s.", chosen).text);
    assert_null(strstr(result.output, "DOES NOT FIT"));
    double sent = 0;
    for (char *rest = result.output; (rest = strstr(rest, "sends "));) {
        double amount = strtod(rest + strlen("sends "), &rest);
        sent += amount * (double)(rest[1] == 'G'   ? GIB
                                  : rest[1] == 'M' ? MIB
                                  : rest[1] == 'K' ? KIB
                                                   : 1);
    }
    return sent;
}

static void adapters_on_8_billion_weights_fit_consumer_cards_by_default(void **state) {
    write_bytes(scratch_file(*state, "out/config.json").path, LLAMA_3_8B, strlen(LLAMA_3_8B));
    double sent =
        assert_fits(*state, "--imagine rx6800,rx6800 --base-type bf16 --batch 4", "a pipeline");
    assert_true(sent > 0 && sent < 256 * MIB);
    static const char *const recomputing = "activation checkpointing of \"model.layers.*\"";
    assert_fits(*state, "--imagine rx580 --base-type nf4 --batch 1", recomputing);
    assert_fits(*state, "--imagine h100 --max-memory 7400 --base-type nf4 --batch 1", recomputing);
}

static void the_list_and_the_floor_have_the_work_and_bytes_of_the_products(void **state) {
    json_t *facts = explain(*state, LARGE_MLP " --imagine rx6800 --kernels-to list");
    json_t *kernels = read_json_lines(scratch_file(*state, "list").path);
    double products = 0;
    double bytes = 0;
    int barriers = 0;
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        const json_t *kernel = json_array_get(kernels, i);
        products += strcmp(string(kernel, "kernel"), "matmul") == 0 ? number(kernel, "work") : 0;
        bytes += number(kernel, "bytes");
        barriers += json_is_true(json_object_get(kernel, "barrier"));
        assert_contains(string(kernel, "source"), "#version");
        assert_int_equal(number(kernel, "subgroup_size"), 0);
    }
    assert_true(products == LARGE_MLP_WORK);
    const json_t *first = find_by_field(kernels, "kernel", "matmul");
    assert_contains(string(first, "op"), "matmul");
    assert_true(number(first, "bytes") >= 4 * (512 * 4096 + 4096 * 2048 + 512 * 2048));
    assert_field(json_array_get(kernels, 0), "barrier", "false");

    const json_t *device = device_of(facts, 0);
    assert_int_equal(number(device, "kernels"), json_array_size(kernels));
    assert_true(barriers >= 4 && number(device, "barriers") == barriers);
    assert_true(number(device, "kernel_bytes") == bytes);
    const json_t *least = json_object_get(device, "floor");
    double moving = bytes / 512e9;
    double multiplying = 2 * LARGE_MLP_WORK / 16.17e12;
    assert_true(fabs(number(least, "memory_seconds") / moving - 1) < 1e-6);
    assert_true(fabs(number(least, "product_seconds") / multiplying - 1) < 1e-6);
    /* The updates cannot hide behind the products, and the products' own bytes can. */
    assert_true(number(least, "seconds") > MAX(moving, multiplying));
    assert_true(number(least, "seconds") < moving + multiplying);
    json_decref(kernels);
    json_decref(facts);
}

static void matrix_kernels_name_their_subgroups(void **state) {
    json_t *facts = explain(*state, LARGE_MLP " --imagine b580 --precision f16 --kernels-to list");
    json_t *kernels = read_json_lines(scratch_file(*state, "list").path);
    assert_field(find_by_field(kernels, "kernel", "matmul"), "subgroup_size", "16");
    double seconds = number(json_object_get(device_of(facts, 0), "floor"), "product_seconds");
    assert_true(fabs(seconds / (2 * LARGE_MLP_WORK / 116e12) - 1) < 1e-6);
    json_decref(kernels);
    json_decref(facts);
}

/* The first layer has two products, and the second three. */
static void f32_layers_leave_the_matrix_units(void **state) {
    json_t *facts = explain(*state, LARGE_MLP " --imagine h100 --precision f16 --f32-layers fc2");
    assert_int_equal(number(device_of(facts, 0), "matrix_kernels"), 2);
    json_decref(facts);
    assert_fails(*state, "explain mlp --imagine h100 --precision f16 --f32-layers fc9", 2,
                 "\"fc9\" matches nothing");
}

static void a_config_is_enough_for_init(void **state) {
    write_bytes(scratch_file(*state, "out/config.json").path, TINY_CONFIG, strlen(TINY_CONFIG));
    static const char *const paths[] = {"out", "out/config.json"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        json_t *facts = explain(
            *state, phrase_format("gpt2 --imagine h100 --batch 3 --init %s", paths[i]).text);
        assert_shape(facts, "transformer.wte.weight", "[96,64]");
        assert_shape(facts, "transformer.wpe.weight", "[32,64]");
        json_decref(facts);
    }
}

static void data_and_the_headers_of_weights_size_the_model(void **state) {
    static const float zeros[7 * 5] = {0};
    write_safetensors(
        scratch_file(*state, "head").path,
        "{\"fc2.weight\":{\"dtype\":\"F32\",\"shape\":[7,5],\"data_offsets\":[0,140]}}", zeros,
        sizeof zeros);
    json_t *facts = explain(*state, "mlp --imagine rx580 --data data.safetensors --init head");
    assert_shape(facts, "fc1.weight", "[500,64]");
    assert_shape(facts, "fc2.weight", "[7,500]");
    json_decref(facts);
}

static void wrong_requests_name_their_cause(void **state) {
    assert_fails(*state, "explain mlp --imagine h100,gtx", 2,
                 "no card \"gtx\" to imagine; the cards are rx580, ");
    assert_fails(*state, "explain cnn --imagine h100 --image-size 2000000000", 2,
                 "of a size that a tensor can have");
    assert_fails(*state, "explain mlp --imagine h100,", 2, "no card \"\"");
    assert_fails(*state, "explain mlp --imagine h100 --devices vulkan:0", 2,
                 "either --imagine or --devices");
    assert_fails(*state, "explain mlp --imagine rx6800 --precision f16 --kernels matrix", 2,
                 "which rx6800:0 lacks");
    assert_fails(*state,
                 "explain mlp --imagine h100 --data data.safetensors --kernels-to data.safetensors",
                 2, "--kernels-to would overwrite");
}

/* Above these counts, memory and barriers keep a card from the speed of its matrix units. */
static void a_16_bit_step_stays_within_its_bytes_and_barriers(void **state) {
    static const struct {
        const char *model;
        double most_bytes;
    } steps[] = {{"resnet50 --batch 128", 40e9}, {"gpt2 --batch 8", 32e9}};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        phrase line = phrase_format(
            "explain %s --imagine rx7900xtx --precision f16 --kernels-to list", steps[i].model);
        assert_int_equal(process_run(*state, line.text, (process_options){0}).status, 0);
        json_t *kernels = read_json_lines(scratch_file(*state, "list").path);
        double bytes = 0;
        int barriers = 0;
        for (size_t k = 0; k < json_array_size(kernels); k++) {
            bytes += number(json_array_get(kernels, k), "bytes");
            barriers += json_is_true(json_object_get(json_array_get(kernels, k), "barrier"));
        }
        json_decref(kernels);
        assert_in_range(bytes, 1e9, steps[i].most_bytes);
        assert_in_range(barriers, 1, 450);
    }
}

int main(void) {
    setenv("VK_DRIVER_FILES", "/dev/null", 1);
    setenv("OCL_ICD_VENDORS", "/dev/null", 1);
    const struct CMUnitTest tests[] = {
        COMMAND_TEST(each_card_has_its_memory_and_its_matrices),
        COMMAND_TEST(a_16_bit_step_stays_within_its_bytes_and_barriers),
        COMMAND_TEST(it_tells_whether_a_model_fits),
        COMMAND_TEST(adapters_on_8_billion_weights_fit_consumer_cards_by_default),
        COMMAND_TEST(the_list_and_the_floor_have_the_work_and_bytes_of_the_products),
        COMMAND_TEST(matrix_kernels_name_their_subgroups),
        COMMAND_TEST(f32_layers_leave_the_matrix_units),
        COMMAND_TEST(a_config_is_enough_for_init),
        COMMAND_TEST(data_and_the_headers_of_weights_size_the_model),
        COMMAND_TEST(wrong_requests_name_their_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
