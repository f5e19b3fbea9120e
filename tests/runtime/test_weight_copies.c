/* The weights' 16-bit copies change no bit, whatever happens to the weights. Each test runs twins.
 * One multiplies its weights by 1 before products read them, so it has no copies, and casts the
 * weights in every step. */
#include "base/numbers.h"
#include "runtime/parts.h"
#include "runtime/precision/copies.h"
#include "runtime/step.h"
#include "support/contexts.h"
#include "support/scratch.h"
#include "support/testing.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>

enum { BATCH = 6, SIDE = 4, CHANNELS = 3, FILTERS = 8, WIDTH = 37, CLASSES = 6 };
enum { FEATURES = (SIDE - 2) * (SIDE - 2) * FILTERS };
enum { PIXELS = BATCH * CHANNELS * SIDE * SIDE, LOGITS = BATCH * CLASSES };

typedef struct twin {
    yk_context *yk;
    yk_optimizer *optimizer;
    bool casts;
    float logits[LOGITS];
} twin;

typedef enum step_kind {
    EVALUATE,
    TRAIN,
    READ_AND_TRAIN,
    VERIFY_AND_TRAIN,
    ASSIGN,
    OVERFLOW,
    REFUSE,
} step_kind;

static yk_tensor factor(const twin *t, yk_tensor weight) {
    return t->casts ? yk_scale(weight, 1) : weight;
}

static yk_tensor weight(const twin *t, const char *name, yk_shape shape) {
    return factor(
        t, yk_parameter(t->yk, name, shape, YK_OPTIONS(yk_parameter_options, .spread = 0.3)));
}

static yk_tensor mixer(yk_context *yk) {
    return yk_parameter(yk, "mixer.weight", YK_SHAPE(WIDTH, WIDTH),
                        YK_OPTIONS(yk_parameter_options, .buffer = true, .spread = 0.3));
}

/* With the GPUs' kernels, the first weight is channels-last and all but the last are padded. */
static yk_tensor forward(const twin *t) {
    float pixels[PIXELS];
    for (int i = 0; i < PIXELS; i++) {
        pixels[i] = sinf((float)(i * i));
    }
    yk_tensor x = yk_input(t->yk, pixels, YK_F32, YK_SHAPE(BATCH, CHANNELS, SIDE, SIDE));
    x = yk_convolve(x, weight(t, "conv.weight", YK_SHAPE(FILTERS, CHANNELS, 3, 3)), NULL);
    x = yk_matmul(yk_flatten(x), weight(t, "wide.weight", YK_SHAPE(FEATURES, WIDTH)));
    x = yk_matmul(x, factor(t, mixer(t->yk)));
    return yk_matmul(x, yk_transpose(weight(t, "head.weight", YK_SHAPE(CLASSES, WIDTH)), 0, 1));
}

static void step(twin *t, step_kind kind) {
    static const int32_t labels[BATCH] = {0, 1, 2, 3, 4, 5};
    yk_context *yk = t->yk;
    yk_step_begin(yk);
    yk_tensor logits = forward(t);
    if (kind == READ_AND_TRAIN) {
        assert_ok(yk, yk_read(logits, t->logits, sizeof t->logits));
    } else {
        yk_fetch(logits, t->logits, sizeof t->logits);
    }
    if (kind == ASSIGN) {
        yk_assign(mixer(yk), yk_scale(mixer(yk), 0.7));
    } else if (kind != EVALUATE) {
        yk_tensor loss =
            yk_cross_entropy(logits, yk_input(yk, labels, YK_I32, YK_SHAPE(BATCH)), NULL);
        yk_minimize(t->optimizer, yk_scale(loss, kind == OVERFLOW ? 1e30 : 1));
    }
    if (kind == VERIFY_AND_TRAIN) {
        assert_ok(yk, yk_verify(yk, NULL));
    } else if (kind == REFUSE) {
        yk_refuse(yk, "this step is refused");
        assert_int_not_equal(yk_step_end(yk), YK_OK);
        return;
    }
    assert_ok(yk, yk_step_end(yk));
}

static void step_both(twin *twins, step_kind kind) {
    step(&twins[0], kind);
    step(&twins[1], kind);
    assert_true(isnormal(twins[0].logits[0]));
    assert_memory_equal(twins[0].logits, twins[1].logits, sizeof twins->logits);
}

static int count_current_copies(const yk_context *yk) {
    int count = 0;
    const parameter_table *table = context_parameters(yk);
    for (int i = 0; i < table->all.count; i++) {
        const stored *copy = parameter_at(table, i)->value.copy;
        count += copy && copy->current;
    }
    return count;
}

/* Checks that the twins' logits have changed, and alike. */
static void assert_change_shows(twin *twins) {
    const twin before = twins[0];
    step_both(twins, EVALUATE);
    assert_memory_not_equal(before.logits, twins[0].logits, sizeof before.logits);
    assert_int_equal(count_current_copies(twins[0].yk), 4);
    assert_int_equal(count_current_copies(twins[1].yk), 0);
}

static yk_context *open_or_skip(int devices, const yk_options *options) {
    yk_context *yk = open_devices(devices, options);
    if (!copies_suit(context_machine(yk))) {
        yk_close(yk);
        skip();
    }
    return yk;
}

static void open_twins(twin *twins, int devices, const yk_options *options) {
    for (int i = 0; i < 2; i++) {
        yk_context *yk = open_or_skip(devices, options);
        twins[i] = (twin){yk, .casts = i == 1};
        assert_ok(yk,
                  yk_optimizer_create(yk, YK_OPTIONS(yk_optimizer_options, .learning_rate = 0.01),
                                      &twins[i].optimizer));
        if (options->precision == YK_F16) {
            assert_ok(yk,
                      yk_set_loss_scaling(yk, YK_OPTIONS(yk_loss_scaling_options, .scale = 64)));
        }
    }
}

static void close_twins(const twin *twins) {
    yk_close(twins[0].yk);
    yk_close(twins[1].yk);
}

static void every_kind_of_step_leaves_the_copies_right(void **state) {
    (void)state;
    twin twins[2];
    open_twins(twins, 1, YK_OPTIONS(yk_options, .precision = YK_F16));
    const step_kind changing[] = {TRAIN, READ_AND_TRAIN, ASSIGN, VERIFY_AND_TRAIN};
    for (size_t i = 0; i < COUNT_OF(changing); i++) {
        step_both(twins, changing[i]);
        assert_int_equal(count_current_copies(twins[0].yk), 4);
        assert_change_shows(twins);
    }
    const twin before = twins[0];
    step_both(twins, OVERFLOW);
    assert_true(yk_loss_scale(twins[0].yk) < 64);
    step_both(twins, EVALUATE);
    step_both(twins, REFUSE);
    step_both(twins, EVALUATE);
    assert_memory_equal(before.logits, twins[0].logits, sizeof before.logits);
    close_twins(twins);
}

static void changes_between_steps_reach_the_copies(void **state) {
    twin twins[2];
    open_twins(twins, 1, YK_OPTIONS(yk_options, .precision = YK_F16));
    float head[CLASSES * WIDTH];
    for (size_t i = 0; i < COUNT_OF(head); i++) {
        head[i] = cosf((float)i);
    }
    for (twin *t = twins; t < twins + 2; t++) {
        assert_ok(t->yk, yk_parameter_write(t->yk, "other.weight", head, YK_F32,
                                            YK_SHAPE(CLASSES, WIDTH)));
    }
    scratch_name weights = scratch_file(*state, "weights.safetensors");
    scratch_name checkpoint = scratch_file(*state, "checkpoint");
    step_both(twins, TRAIN);
    assert_ok(twins[0].yk, yk_weights_save(twins[0].yk, weights.path, NULL));
    step_both(twins, TRAIN);
    assert_ok(twins[0].yk, yk_checkpoint_save(twins[0].yk, checkpoint.path, NULL, 0));
    step_both(twins, EVALUATE);

    for (twin *t = twins; t < twins + 2; t++) {
        assert_ok(t->yk, yk_parameters_blend(t->yk, "other", "head", 0.5));
    }
    assert_change_shows(twins);
    for (twin *t = twins; t < twins + 2; t++) {
        assert_ok(t->yk,
                  yk_parameter_write(t->yk, "head.weight", head, YK_F32, YK_SHAPE(CLASSES, WIDTH)));
    }
    assert_change_shows(twins);
    for (twin *t = twins; t < twins + 2; t++) {
        assert_ok(t->yk, yk_weights_load(t->yk, weights.path,
                                         YK_OPTIONS(yk_weights_options, .allow_missing = true)));
    }
    assert_change_shows(twins);
    for (twin *t = twins; t < twins + 2; t++) {
        assert_ok(t->yk, yk_checkpoint_load(t->yk, checkpoint.path));
    }
    assert_change_shows(twins);
    assert_int_equal(yk_parameter_count(twins[0].yk), yk_parameter_count(twins[1].yk));
    close_twins(twins);
}

static void copies_follow_their_weights_from_placement_to_placement(void **state) {
    (void)state;
    twin twins[2];
    open_twins(twins, 2, YK_OPTIONS(yk_options, .precision = YK_BF16, .shares = "2,1"));
    const yk_placement_options *placements[] = {
        NULL,
        YK_OPTIONS(yk_placement_options, .split = "head"),
        YK_OPTIONS(yk_placement_options, .kind = YK_PLACE_PIPELINE, .micro_batches = 2),
    };
    for (size_t i = 0; i < COUNT_OF(placements); i++) {
        for (twin *t = twins; t < twins + 2; t++) {
            assert_ok(t->yk, yk_set_placement(t->yk, placements[i]));
        }
        step_both(twins, TRAIN);
        step_both(twins, TRAIN);
        assert_change_shows(twins);
    }
    close_twins(twins);
}

/* Automatic shares and placements time a step whose updates are thrown away. */
static void a_dry_run_leaves_the_copies_alone(void **state) {
    (void)state;
    twin twins[2];
    open_twins(twins, 2, YK_OPTIONS(yk_options, .precision = YK_BF16));
    step_both(twins, TRAIN);
    for (twin *t = twins; t < twins + 2; t++) {
        yk_context *yk = t->yk;
        yk_step_begin(yk);
        yk_minimize(t->optimizer, yk_mean(forward(t), YK_ALL_AXES));
        demand d = step_demand(yk, PROGRAM_DRY_RUN);
        assert_ok(yk, execute(yk, &d, context_failure(yk)));
    }
    assert_change_shows(twins);
    close_twins(twins);
}

static void the_second_step_compiles_records_and_allocates_nothing(void **state) {
    (void)state;
    twin twins[2];
    open_twins(twins, 1, YK_OPTIONS(yk_options, .precision = YK_F16));
    yk_context *yk = twins[0].yk;
    step(twins, TRAIN);
    assert_ok(yk, yk_wait(yk));
    const yk_device_usage first = *yk_device_usage_at(yk, 0);
    step(twins, TRAIN);
    assert_ok(yk, yk_wait(yk));
    const yk_device_usage *second = yk_device_usage_at(yk, 0);
    assert_int_equal(second->compilations, first.compilations);
    assert_int_equal(second->recordings, first.recordings);
    assert_int_equal(second->allocations, first.allocations);
    close_twins(twins);
}

enum { LAYERS = 16, LAYER_WIDTH = 256, LAYER_BYTES = LAYER_WIDTH * LAYER_WIDTH * 4 };

/* Gives the state that yk_explain finds on the device. */
static json_int_t evaluate_deep_network(uint64_t budget, float *result) {
    yk_context *yk =
        open_or_skip(1, YK_OPTIONS(yk_options, .precision = YK_BF16, .max_memory_bytes = budget));
    yk_step_begin(yk);
    yk_tensor x = yk_input(yk, result, YK_F32, YK_SHAPE(1, LAYER_WIDTH));
    for (int layer = 0; layer < LAYERS; layer++) {
        x = yk_matmul(x, yk_parameter(yk, phrase_format("layer%d", layer).text,
                                      YK_SHAPE(LAYER_WIDTH, LAYER_WIDTH),
                                      YK_OPTIONS(yk_parameter_options, .spread = 0.1)));
    }
    yk_fetch(x, result, LAYER_WIDTH * sizeof *result);
    const char *words;
    assert_ok(yk, yk_explain(yk, YK_OPTIONS(yk_explain_options, .json = true), &words));
    json_t *facts = json_loads(words, 0, NULL);
    json_int_t held = -1;
    assert_int_equal(json_unpack(facts, "{s:[{s:{s:I}}]}", "devices", "memory", "state", &held), 0);
    json_decref(facts);
    assert_ok(yk, yk_step_end(yk));
    assert_int_equal(count_current_copies(yk), held > 0 ? LAYERS : 0);
    yk_close(yk);
    return held;
}

static void a_model_that_fits_only_without_copies_casts_instead(void **state) {
    (void)state;
    float roomy[LAYER_WIDTH] = {1};
    float crowded[LAYER_WIDTH] = {1};
    const uint64_t weights = (uint64_t)LAYERS * LAYER_BYTES;
    assert_int_equal(evaluate_deep_network(4 * weights, roomy), weights / 2);
    assert_int_equal(evaluate_deep_network(weights / 5 * 7, crowded), 0);
    assert_true(roomy[0] != 0);
    assert_memory_equal(roomy, crowded, sizeof roomy);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_step_leaves_the_copies_right),
        SCRATCH_TEST(changes_between_steps_reach_the_copies),
        cmocka_unit_test(copies_follow_their_weights_from_placement_to_placement),
        cmocka_unit_test(a_dry_run_leaves_the_copies_alone),
        cmocka_unit_test(the_second_step_compiles_records_and_allocates_nothing),
        cmocka_unit_test(a_model_that_fits_only_without_copies_casts_instead),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
