/* The placement that Yoke chooses by itself when memory is short. The budgets are sized for CPU
 * drivers, whose staging counts against them. */
#include "base/numbers.h"
#include "runtime/parts.h"
#include "support/contexts.h"
#include "support/scratch.h"
#include "support/testing.h"
#include "support/twins.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 128, BLOCKS = 8, RANK = 4, MATRIX_BYTES = sizeof(float) * WIDTH * WIDTH };
#define BASE_BYTES ((uint64_t)2 * BLOCKS * MATRIX_BYTES)

/* The variant is the number of tokens in a sample, with or without this flag. */
enum { WITH_BATCH_NORM = 1 << 20 };

static yk_tensor project(yk_context *yk, yk_tensor x, const char *name) {
    const yk_parameter_options *drawn = YK_OPTIONS(yk_parameter_options, .spread = 0.1);
    return yk_matmul(x, yk_transpose(yk_parameter(yk, name, YK_SHAPE(WIDTH, WIDTH), drawn), 0, 1));
}

/* Residual blocks of two matrices, with a small adapter beside them. */
static yk_tensor adapted_loss(yk_context *yk, int variant, int64_t rows) {
    int64_t tokens = variant & ~WITH_BATCH_NORM;
    float *values = random_floats((size_t)(rows * tokens * RANK), 1);
    yk_tensor x = yk_input(yk, values, YK_F32, YK_SHAPE(rows, tokens, RANK));
    free(values);
    yk_tensor y =
        yk_linear(variant & WITH_BATCH_NORM ? yk_batch_norm(x, "bn", NULL) : x, "in", WIDTH);
    for (int i = 0; i < BLOCKS; i++) {
        yk_scope_begin(yk, phrase_format("blocks.%d", i).text);
        yk_tensor adapted = yk_linear(yk_linear(y, "a", RANK), "b", WIDTH);
        yk_tensor hidden = yk_silu(yk_add(project(yk, y, "base.up"), adapted));
        y = yk_add(y, yk_tanh(project(yk, yk_multiply(hidden, yk_tanh(hidden)), "base.down")));
        yk_scope_end(yk);
    }
    return yk_mse_loss(yk_linear(y, "out", RANK), x, NULL);
}

/* As from a file, before any step shows how the weights are used. */
static void load_base(yk_context *yk) {
    for (int i = 0; i < 2 * BLOCKS; i++) {
        float *values = random_floats((size_t)WIDTH * WIDTH, (uint64_t)i + 2);
        for (int at = 0; at < WIDTH * WIDTH; at++) {
            values[at] *= 0.1F;
        }
        phrase name = phrase_format("blocks.%d.base.%s", i / 2, i % 2 ? "down" : "up");
        assert_ok(yk, yk_parameter_write(yk, name.text, values, YK_F32, YK_SHAPE(WIDTH, WIDTH)));
        free(values);
    }
}

typedef struct scenario {
    int devices;
    double memory; /* of each device, as a multiple of the base's size; 0 for plenty */
    int rows;
    int variant;
    yk_placement_options given;
    bool trains_base;
} scenario;

static void open_scenario(twin *r, const scenario *s) {
    yk_options options = {.max_memory_bytes = (uint64_t)(s->memory * (double)BASE_BYTES)};
    twin_open(r, s->devices, options, &s->given);
    load_base(r->yk);
    assert_ok(r->yk, s->trains_base ? YK_OK : yk_freeze(r->yk, "*.base", true));
}

static void take_step(twin *r, const scenario *s) {
    float loss;
    assert_ok(r->yk, twin_step(r, adapted_loss, s->variant, s->rows, &loss));
}

/* Leaves the step open. */
static json_t *explain(twin *r, const scenario *s) {
    yk_step_begin(r->yk);
    yk_tensor loss = adapted_loss(r->yk, s->variant, s->rows);
    yk_minimize(r->sgd, loss);
    static float value;
    yk_fetch(loss, &value, sizeof value);
    const char *words;
    assert_ok(r->yk, yk_explain(r->yk, YK_OPTIONS(yk_explain_options, .json = true), &words));
    return json_loads(words, 0, NULL);
}

static void assert_explained(twin *r, const scenario *s, const char *chosen, const char *base) {
    json_t *facts = explain(r, s);
    assert_string_equal(
        json_string_value(json_object_get(json_object_get(facts, "fitting"), "chosen")), chosen);
    const json_t *first = json_array_get(json_object_get(facts, "parameters"), 0);
    assert_string_equal(json_string_value(json_object_get(first, "placement")), base);
    json_decref(facts);
}

/* `chosen` is what the notice names, or "" for no notice. `base` is where the first matrix goes. */
static void assert_trains_as_one_device(const scenario *s, const char *chosen, const char *base) {
    twin tried;
    twin plain;
    open_scenario(&tried, s);
    open_scenario(&plain, &(scenario){1, .trains_base = s->trains_base});
    twins_step(&tried, &plain, adapted_loss, s->variant, s->rows);
    if (*chosen) {
        assert_contains(text_string(&tried.notices), phrase_format("Yoke chose %s;", chosen).text);
    } else {
        assert_null(strstr(text_string(&tried.notices), "Yoke chose"));
    }
    size_t told = tried.notices.length;
    twins_step(&tried, &plain, adapted_loss, s->variant, s->rows);
    assert_explained(&tried, s, chosen, base);
    assert_ok(tried.yk, yk_step_end(tried.yk));
    take_step(&plain, s);
    assert_int_equal(tried.notices.length, told);
    assert_same_training(&tried, &plain, adapted_loss, s->variant);
}

static const scenario roomy = {2, 2, 4, 2, {.kind = YK_PLACE_DATA_ONLY}};
static const scenario beyond_one_device = {2, 0.85, 4, 2};
static const scenario many_samples = {1, 2, 16, 16};
static const scenario long_sample = {1, 3, 1, 192};
static const scenario short_of_everything = {2, 0.9, 16, 10};

static void frozen_weights_that_fit_are_replicated_and_send_nothing(void **state) {
    (void)state;
    assert_trains_as_one_device(&roomy, "", "replicated");
    twin r;
    open_scenario(&r, &roomy);
    json_t *facts = explain(&r, &roomy);
    const json_t *device = json_array_get(json_object_get(facts, "devices"), 0);
    const json_t *sent = json_object_get(json_object_get(device, "traffic"), "sent");
    size_t adapters = sizeof(float) * (BLOCKS + 1) * (2 * RANK * WIDTH + RANK + WIDTH);
    assert_in_range(json_integer_value(sent), adapters / 2, 2 * adapters);
    json_decref(facts);

    assert_ok(r.yk, yk_step_end(r.yk));
    assert_ok(r.yk, yk_freeze(r.yk, "*.base", false));
    assert_explained(&r, &roomy, "", "split");
    twin_close(&r);
}

static void frozen_weights_that_do_not_fit_make_a_pipeline(void **state) {
    (void)state;
    assert_trains_as_one_device(&beyond_one_device, "a pipeline", "single");
}

static void a_large_batch_is_cut_and_a_long_sample_is_recomputed(void **state) {
    (void)state;
    assert_trains_as_one_device(&many_samples, "16 micro-batches", "single");
    assert_trains_as_one_device(&long_sample, "activation checkpointing of \"blocks.*\"", "single");
}

static void options_that_were_given_stay(void **state) {
    (void)state;
    scenario s = beyond_one_device;
    s.given.kind = YK_PLACE_DATA_ONLY;
    s.variant = 1;
    s.rows = 2;
    assert_trains_as_one_device(&s, "frozen weights that are split among the devices", "split");

    s = long_sample;
    s.rows = 8;
    s.variant = 24;
    s.given.micro_batches = 1;
    assert_trains_as_one_device(&s, "activation checkpointing of \"blocks.*\"", "single");

    s.given.recompute = "blocks.0";
    twin r;
    float loss;
    open_scenario(&r, &s);
    assert_int_equal(twin_step(&r, adapted_loss, s.variant, s.rows, &loss), YK_ERROR_MEMORY);
    assert_contains(yk_error(r.yk), "No placement that the options allow fits");
    assert_string_equal(text_string(&r.notices), "");
    twin_close(&r);
}

static void batch_norm_over_the_whole_batch_is_never_cut(void **state) {
    (void)state;
    scenario s = long_sample;
    s.rows = 8;
    s.variant = 24 | WITH_BATCH_NORM;
    assert_trains_as_one_device(&s, "activation checkpointing of \"blocks.*\"", "single");
}

static void a_step_that_is_abandoned_takes_its_choice_back(void **state) {
    (void)state;
    twin r;
    open_scenario(&r, &many_samples);
    assert_explained(&r, &many_samples, "16 micro-batches", "single");
    assert_explained(&r, &roomy, "", "single");
    twin_close(&r);
}

static void memory_that_is_in_use_changes_no_choice(void **state) {
    (void)state;
    twin r;
    open_scenario(&r, &many_samples);
    machine_device *device = &context_alter_machine(r.yk)->devices[0];
    device->taken_bytes = device->memory_bytes / 4;
    device->memory_bytes -= device->taken_bytes;
    assert_explained(&r, &many_samples, "16 micro-batches", "single");
    twin_close(&r);
}

/* The estimate must count the pools' gaps, or a step that it just admits would be refused. */
static void no_budget_is_too_small_for_the_plain_step_and_too_large_for_a_choice(void **state) {
    (void)state;
    int chosen = 0;
    enum { BUDGETS = 8 };
    for (int i = 0; i < BUDGETS; i++) {
        const scenario s = {1, 1.73 + 0.01 * i, 4, 8};
        twin r;
        open_scenario(&r, &s);
        take_step(&r, &s);
        chosen += r.notices.length > 0;
        twin_close(&r);
    }
    assert_in_range(chosen, 1, BUDGETS - 1);
}

static float read_loss(const scenario *s, const char *notice) {
    twin r;
    open_scenario(&r, s);
    float loss;
    yk_step_begin(r.yk);
    assert_ok(r.yk, yk_read(adapted_loss(r.yk, s->variant, s->rows), &loss, sizeof loss));
    assert_ok(r.yk, yk_step_end(r.yk));
    assert_contains(text_string(&r.notices), notice);
    twin_close(&r);
    return loss;
}

/* The base takes five sixths of both devices, as it loads and as it moves to its stages. */
static void a_model_that_nearly_fills_the_devices_loads_and_evaluates(void **state) {
    (void)state;
    float tried = read_loss(&(scenario){2, 0.6, 1, 1}, "Yoke chose a pipeline;");
    float expected = read_loss(&(scenario){1, 0, 1, 1}, "");
    assert_close("the loss", &tried, &expected, 1, 1e-5);
}

/* The biases are loaded last, so they lie in the gaps of all the chunks that hold the weights. */
static void small_values_keep_no_memory_from_a_model_that_moves(void **state) {
    (void)state;
    enum { LAYERS = 200, ROWS = 12 };
    yk_context *yk = open_devices(2, YK_OPTIONS(yk_options, .max_memory_bytes = MIB));
    static const char *const kinds[] = {"weight", "bias"};
    const yk_shape shapes[] = {YK_SHAPE(ROWS, WIDTH), YK_SHAPE(WIDTH)};
    float *values = random_floats(LAYERS + ROWS * WIDTH, 3);
    for (int i = 0; i < 2 * LAYERS; i++) {
        phrase name = phrase_format("%d.%s", i % LAYERS, kinds[i / LAYERS]);
        assert_ok(
            yk, yk_parameter_write(yk, name.text, values + i % LAYERS, YK_F32, shapes[i / LAYERS]));
    }
    assert_ok(yk,
              yk_set_placement(yk, YK_OPTIONS(yk_placement_options, .kind = YK_PLACE_PIPELINE)));
    yk_step_begin(yk);
    yk_tensor x = yk_input(yk, values, YK_F32, YK_SHAPE(1, ROWS, WIDTH));
    for (int i = 0; i < 2 * LAYERS; i++) {
        phrase name = phrase_format("%d.%s", i / 2, kinds[i % 2]);
        x = yk_add(x, yk_parameter(yk, name.text, shapes[i % 2], NULL));
    }
    float result[ROWS * WIDTH];
    yk_fetch(x, result, sizeof result);
    assert_ok(yk, yk_step_end(yk));
    float expected[ROWS * WIDTH];
    for (int at = 0; at < ROWS * WIDTH; at++) {
        double sum = values[at];
        for (int i = 0; i < LAYERS; i++) {
            sum += (double)values[i + at] + values[i + at % WIDTH];
        }
        expected[at] = (float)sum;
    }
    assert_close("the sum", result, expected, COUNT_OF(expected), 1e-4);
    free(values);
    yk_close(yk);
}

static void a_trained_model_gets_a_pipeline_when_splitting_is_not_enough(void **state) {
    (void)state;
    const scenario s = {2, 2.2, 4, 2, .trains_base = true};
    assert_trains_as_one_device(&s, "a pipeline", "single");
}

static void memory_decides_where_timing_has_nothing_to_choose_from(void **state) {
    setenv("YOKE_PROFILE_DIR", *state, 1);
    const scenario cases[] = {{2, 0.85, 4, 2, {.kind = YK_PLACE_AUTO}},
                              {2, 4.5, 2, 256, {.kind = YK_PLACE_AUTO, .micro_batches = 1}}};
    static const char *const chosen[] = {"Yoke chose a pipeline;", "Yoke chose activation"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        twin r;
        open_scenario(&r, &cases[i]);
        take_step(&r, &cases[i]);
        assert_contains(text_string(&r.notices), chosen[i]);
        twin_close(&r);
    }
}

/* The resumed run has so much memory that it would have chosen nothing. */
static void a_checkpoint_keeps_the_choice(void **state) {
    const scenario *s = &short_of_everything;
    text path = {0};
    text_add(&path, "%s/run.ckpt", (const char *)*state);
    twin whole;
    open_scenario(&whole, s);
    take_step(&whole, s);
    assert_contains(text_string(&whole.notices),
                    "Yoke chose a pipeline, 16 micro-batches and activation");
    assert_ok(whole.yk, yk_checkpoint_save(whole.yk, path.data, NULL, 0));
    float expected[2];
    for (int step = 0; step < 2; step++) {
        assert_ok(whole.yk, twin_step(&whole, adapted_loss, s->variant, s->rows, &expected[step]));
    }
    for (int plenty = 0; plenty < 2; plenty++) {
        twin resumed;
        open_scenario(&resumed, &(scenario){s->devices, plenty ? 0 : s->memory});
        assert_ok(resumed.yk, yk_checkpoint_load(resumed.yk, path.data));
        float losses[2];
        for (int step = 0; step < 2; step++) {
            assert_ok(resumed.yk,
                      twin_step(&resumed, adapted_loss, s->variant, s->rows, &losses[step]));
        }
        assert_memory_equal(losses, expected, sizeof losses);
        float weights[2][WIDTH * RANK];
        assert_ok(whole.yk,
                  yk_parameter_read(whole.yk, "in.weight", weights[0], sizeof weights[0]));
        assert_ok(resumed.yk,
                  yk_parameter_read(resumed.yk, "in.weight", weights[1], sizeof weights[1]));
        assert_memory_equal(weights[0], weights[1], sizeof weights[0]);
        assert_null(strstr(text_string(&resumed.notices), "Yoke chose"));
        twin_close(&resumed);
    }
    twin_close(&whole);
    text_free(&path);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frozen_weights_that_fit_are_replicated_and_send_nothing),
        cmocka_unit_test(frozen_weights_that_do_not_fit_make_a_pipeline),
        cmocka_unit_test(a_large_batch_is_cut_and_a_long_sample_is_recomputed),
        cmocka_unit_test(options_that_were_given_stay),
        cmocka_unit_test(batch_norm_over_the_whole_batch_is_never_cut),
        cmocka_unit_test(a_step_that_is_abandoned_takes_its_choice_back),
        cmocka_unit_test(memory_that_is_in_use_changes_no_choice),
        cmocka_unit_test(no_budget_is_too_small_for_the_plain_step_and_too_large_for_a_choice),
        cmocka_unit_test(a_model_that_nearly_fills_the_devices_loads_and_evaluates),
        cmocka_unit_test(small_values_keep_no_memory_from_a_model_that_moves),
        cmocka_unit_test(a_trained_model_gets_a_pipeline_when_splitting_is_not_enough),
        SCRATCH_TEST(memory_decides_where_timing_has_nothing_to_choose_from),
        SCRATCH_TEST(a_checkpoint_keeps_the_choice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
