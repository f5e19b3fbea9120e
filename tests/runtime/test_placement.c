/* Split parameters, tiles of classes, micro-batches, pipelines and recomputing, on devices. */
#include "base/numbers.h"
#include "base/shape.h"
#include "support/composed.h"
#include "support/contexts.h"
#include "support/scratch.h"
#include "support/testing.h"
#include "support/twins.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The last step has another placement, so parameters and momenta move with their content. */
static void any_placement_matches_one_device(void **state) {
    (void)state;
    static const char *const shares[] = {NULL, "3,1", "1,0,2", NULL};
    for (int round = 0; round < random_rounds(9); round++) {
        dice d = {300 + (uint64_t)round};
        int devices = dice_throw(&d, 1, 4);
        int model = round % COMPOSED_MODELS;
        yk_options options = {.shares = dice_throw(&d, 0, 1) ? shares[devices - 1] : NULL};
        options.max_buffer_bytes = dice_throw(&d, 0, 2) ? 4096 : 0;
        int64_t rows = dice_throw(&d, 9, 16);
        twin tried;
        twin plain;
        twin_open(&tried, devices, options, NULL);
        twin_open(&plain, 1, (yk_options){0}, NULL);
        for (int step = 0; step < 3; step++) {
            if (step != 1) {
                yk_placement_options placement = random_placement(&d, devices);
                assert_ok(tried.yk, yk_set_placement(tried.yk, &placement));
            }
            tried.reads = step == 1 && round % 3 == 0;
            twins_step(&tried, &plain, composed_loss, model, rows);
        }
        assert_same_training(&tried, &plain, composed_loss, model);
    }
}

/* The offset's gradients have the shape of the logits, and are made in tiles too. */
static yk_tensor twice_used_head(yk_context *yk, int variant, int64_t rows) {
    (void)variant, (void)rows;
    yk_tensor losses[2];
    for (int32_t i = 0; i < 2; i++) {
        yk_tensor x = yk_input(yk, (float[]){(float)i, 1}, YK_F32, YK_SHAPE(1, 2));
        yk_tensor offset = yk_parameter(yk, "offset", YK_SHAPE(1, 1500), NULL);
        losses[i] = yk_cross_entropy(yk_add(yk_linear(x, "head", 1500), offset),
                                     yk_input(yk, &i, YK_I32, YK_SHAPE(1)), NULL);
    }
    return yk_add(losses[0], losses[1]);
}

static void gradients_of_the_size_of_logits_are_added_once(void **state) {
    (void)state;
    twin tried;
    twin plain;
    twin_open(&tried, 1, (yk_options){.max_buffer_bytes = 4096}, NULL);
    twin_open(&plain, 1, (yk_options){0}, NULL);
    twins_step(&tried, &plain, twice_used_head, 0, 1);
    assert_same_training(&tried, &plain, twice_used_head, 0);
}

enum { WIDE = 256, WIDE_LAYERS = 8, WIDE_BYTES = sizeof(float) * WIDE_LAYERS * WIDE * WIDE };

static yk_tensor wide_loss(yk_context *yk, int normed, int64_t rows) {
    float *values = random_floats((size_t)rows * WIDE, 1);
    yk_tensor x = yk_input(yk, values, YK_F32, YK_SHAPE(rows, WIDE));
    free(values);
    yk_tensor y = normed ? yk_batch_norm(x, "bn", NULL) : x;
    for (int layer = 0; layer < WIDE_LAYERS; layer++) {
        y = yk_add(y, yk_tanh(yk_linear(y, phrase_format("fc%d", layer).text, WIDE)));
    }
    return yk_mse_loss(y, x, NULL);
}

/* Weights, gradients and momenta are three times WIDE_BYTES. */
static void a_model_beyond_one_device_trains_on_four(void **state) {
    (void)state;
    const yk_options small = {.max_memory_bytes = UINT64_C(2) * WIDE_BYTES};
    twin tried;
    twin plain;
    float loss;
    twin_open(&tried, 1, small, NULL);
    assert_int_equal(twin_step(&tried, wide_loss, false, 8, &loss), YK_ERROR_MEMORY);
    assert_contains(yk_error(tried.yk), "and it has 4.0 MiB; try a smaller batch");
    assert_contains(yk_error(tried.yk),
                    "largest tensors at the peak are 256.0 KiB of \"fc0.weight\" [256, 256]");
    twin_close(&tried);

    for (yk_placement kind = YK_PLACE_DATA; kind <= YK_PLACE_PIPELINE; kind++) {
        twin_open(&tried, 4, small, YK_OPTIONS(yk_placement_options, .kind = kind));
        twin_open(&plain, 1, (yk_options){0}, NULL);
        for (int step = 0; step < 3; step++) {
            twins_step(&tried, &plain, wide_loss, false, 8);
        }
        assert_same_training(&tried, &plain, wide_loss, false);
    }
}

static void micro_batches_refuse_batch_norm_and_tell_of_work_across_the_batch(void **state) {
    (void)state;
    twin r;
    float loss;
    twin_open(&r, 2, (yk_options){0}, YK_OPTIONS(yk_placement_options, .micro_batches = 2));
    assert_int_equal(twin_step(&r, wide_loss, true, 8, &loss), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(r.yk),
                    "the batch norm \"bn\" takes its statistics over the whole batch");
    assert_int_equal(yk_parameter_count(r.yk), 0);
    assert_ok(r.yk, twin_step(&r, wide_loss, false, 8, &loss));
    assert_string_equal(text_string(&r.notices), "");
    assert_ok(r.yk, twin_step(&r, composed_loss, 2, 8, &loss));
    assert_contains(text_string(&r.notices), "work across the batch needs all of");
    r.reads = true;
    assert_ok(r.yk, twin_step(&r, wide_loss, false, 8, &loss));
    assert_contains(text_string(&r.notices), "a read in mid-step runs the whole batch at once");
    r.reads = false;

    assert_ok(r.yk,
              yk_set_placement(r.yk, YK_OPTIONS(yk_placement_options, .kind = YK_PLACE_PIPELINE)));
    assert_ok(r.yk, twin_step(&r, wide_loss, true, 8, &loss));
    assert_contains(text_string(&r.notices), "so the pipeline has no micro-batches");
    twin_close(&r);
}

static void timing_the_placements_changes_no_state_and_is_done_once(void **state) {
    setenv("YOKE_PROFILE_DIR", *state, 1);
    for (int time = 0; time < 2; time++) {
        twin tried;
        twin plain;
        twin_open(&tried, 2, (yk_options){0},
                  YK_OPTIONS(yk_placement_options, .kind = YK_PLACE_AUTO));
        twin_open(&plain, 1, (yk_options){0}, NULL);
        twins_step(&tried, &plain, wide_loss, false, 8);
        twins_step(&tried, &plain, wide_loss, false, 8);
        assert_contains(text_string(&tried.notices),
                        time ? "(as measured before)" : " ms, pipeline ");
        assert_same_training(&tried, &plain, wide_loss, false);
    }
}

static void wrong_options_are_refused_and_an_empty_stage_is_told(void **state) {
    (void)state;
    static const struct {
        yk_placement_options options;
        const char *words;
    } refusals[] = {
        {{.kind = 4}, "the kind is not a placement"},
        {{.micro_batches = -1}, "micro-batches must be from 1"},
        {{.stages = "a|b"}, "stages need the placement"},
        {{.kind = YK_PLACE_PIPELINE, .stages = "a"}, "would leave some of the 2 devices idle"},
        {{.kind = YK_PLACE_PIPELINE, .stages = "a||b"}, "stage 2 of \"a||b\" is empty"},
        {{.kind = YK_PLACE_PIPELINE, .split = "a"}, "neither splits nor replicates"},
        {{.recompute = "a,,b"}, "yk_set_placement"},
    };
    twin r;
    twin_open(&r, 2, (yk_options){0}, NULL);
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        assert_int_equal(yk_set_placement(r.yk, &refusals[i].options), YK_ERROR_ARGUMENT);
        assert_contains(yk_error(r.yk), refusals[i].words);
    }
    float loss;
    assert_ok(r.yk,
              yk_set_placement(r.yk, YK_OPTIONS(yk_placement_options, .kind = YK_PLACE_PIPELINE,
                                                .stages = "fc*|fc7")));
    assert_ok(r.yk, twin_step(&r, wide_loss, false, 8, &loss));
    assert_contains(text_string(&r.notices), "the stage \"fc7\" is empty");
    twin_close(&r);
}

/* With the features (1, t), class c has the logit 2ct - c^2, which falls with its distance from t.
 */
static void the_best_classes_of_a_split_layer_are_found_in_tiles(void **state) {
    (void)state;
    enum { CLASSES = 1003, ROWS = 6 };
    static float weight[CLASSES][2];
    for (int c = 0; c < CLASSES; c++) {
        weight[c][0] = (float)(-c * c);
        weight[c][1] = (float)(2 * c);
    }
    const float x[ROWS][2] = {{1, 0}, {1, 7}, {1, 335}, {1, 336}, {1, 800}, {1, 1002}};
    twin r;
    twin_open(&r, 3, (yk_options){.max_buffer_bytes = 4096},
              YK_OPTIONS(yk_placement_options, .split = "head"));
    assert_ok(r.yk, yk_parameter_write(r.yk, "head", weight, YK_F32, YK_SHAPE(CLASSES, 2)));
    yk_step_begin(r.yk);
    yk_tensor table = yk_parameter(r.yk, "head", YK_SHAPE(CLASSES, 2), NULL);
    yk_tensor logits =
        yk_matmul(yk_input(r.yk, x, YK_F32, YK_SHAPE(ROWS, 2)), yk_transpose(table, 0, 1));
    int32_t best[ROWS];
    assert_ok(r.yk, yk_read(yk_argmax(logits, 1), best, sizeof best));
    int32_t top[ROWS][3];
    yk_tensor positions;
    yk_top_k(logits, 3, &positions);
    yk_fetch(positions, top, sizeof top);
    assert_ok(r.yk, yk_step_end(r.yk));
    const int32_t expected[ROWS][3] = {{0, 1, 2},       {7, 6, 8},       {335, 334, 336},
                                       {336, 335, 337}, {800, 799, 801}, {1002, 1001, 1000}};
    assert_memory_equal(top, expected, sizeof top);
    for (int row = 0; row < ROWS; row++) {
        assert_int_equal(best[row], expected[row][0]);
    }
    twin_close(&r);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_placement_matches_one_device),
        cmocka_unit_test(gradients_of_the_size_of_logits_are_added_once),
        cmocka_unit_test(a_model_beyond_one_device_trains_on_four),
        cmocka_unit_test(micro_batches_refuse_batch_norm_and_tell_of_work_across_the_batch),
        SCRATCH_TEST(timing_the_placements_changes_no_state_and_is_done_once),
        cmocka_unit_test(wrong_options_are_refused_and_an_empty_stage_is_told),
        cmocka_unit_test(the_best_classes_of_a_split_layer_are_found_in_tiles),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
