/* Faults that other multi-device trainers have shipped, each with its public report. Two more are
 * in test_optimizers.c:
 *
 *     unused parameters (pytorch#128949)         an_idle_head_keeps_its_weights_and_its_count
 *     clipping per device (lczero-training#162)  clipping_sees_the_whole_batch_and_not_each_device
 */
#include "support/contexts.h"
#include "support/runs.h"
#include "support/testing.h"

#include "base/text.h"

/* One step on each of the run's batches. */
static void train_classifier(run *r, yk_context *yk, float dropout) {
    yk_optimizer *sgd = create_sgd(yk, 0.5);
    for (size_t step = 0; step < run_recorded_losses(r); step++) {
        yk_step_begin(yk);
        yk_tensor x = run_input(r, yk, phrase_format("inputs/%zu", step).text);
        yk_tensor labels = run_input(r, yk, phrase_format("labels/%zu", step).text);
        x = yk_dropout(yk_tanh(yk_linear(x, "fc1", 6)), "dropout", dropout);
        run_minimize(r, sgd, yk_cross_entropy(yk_linear(x, "fc2", 3), labels, NULL));
    }
}

static void classifier(run *r, yk_context *yk) {
    train_classifier(r, yk, 0);
}

/* transformers#608 */
static void the_loss_is_no_mean_of_per_device_means(void **state) {
    static const run_setup setups[] = {{2, "7,6"}, {2, "12,1"}, {0}};
    assert_program_matches("batch_13", *state, classifier, setups);
}

/* pytorch#15161. Each run starts with a full batch. */
static void a_device_may_get_no_rows(void **state) {
    static const run_setup setups[] = {{4}, {0}};
    assert_program_matches("batches_1_to_4", *state, classifier, setups);
    assert_program_matches("batches_5_to_8", *state, classifier, setups);
    assert_program_matches("batch_9", *state, classifier, setups);
}

static void normalized_classifier(run *r, yk_context *yk) {
    yk_optimizer *sgd = create_sgd(yk, 0.5);
    for (int step = 0; step < 3; step++) {
        yk_step_begin(yk);
        yk_tensor logits =
            yk_linear(yk_batch_norm(run_input(r, yk, "inputs"), "bn", NULL), "fc", 3);
        run_minimize(r, sgd, yk_cross_entropy(logits, run_input(r, yk, "labels"), NULL));
    }
    assert_int_equal(yk_device_usage_at(yk, 0)->samples, 3 * (yk_device_count(yk) == 1 ? 8 : 7));
}

/* pytorch#22192. Seven rows lie around +10, and the last around -10. */
static void batch_norm_statistics_are_not_per_device(void **state) {
    static const run_setup setups[] = {{2, "7,1"}, {0}};
    assert_program_matches("distant_means", *state, normalized_classifier, setups);
}

static void classifier_with_dropout(run *r, yk_context *yk) {
    train_classifier(r, yk, 0.5F);
}

/* transformers#31412 */
static void dropout_masks_differ_between_shards_and_not_with_the_devices(void **state) {
    enum { ROWS = 6, COLUMNS = 64, MAX_DEVICES = 3 };
    float ones[ROWS * COLUMNS];
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        ones[i] = 1;
    }
    float masks[MAX_DEVICES][ROWS][COLUMNS];
    for (int devices = 1; devices <= MAX_DEVICES; devices++) {
        yk_context *yk = open_devices(devices, NULL);
        yk_step_begin(yk);
        yk_tensor x = yk_input(yk, ones, YK_F32, YK_SHAPE(ROWS, COLUMNS));
        assert_ok(yk, yk_read(yk_dropout(x, "mask", 0.5F), masks[devices - 1], sizeof ones));
        yk_close(yk);
        assert_memory_equal(masks[devices - 1], masks[0], sizeof ones);
    }
    for (int row = 1; row < ROWS; row++) {
        assert_memory_not_equal(masks[0][row], masks[0][0], sizeof masks[0][0]);
    }
    static const run_setup setups[] = {{2}, {3}, {0}};
    assert_program_matches("equal_rows", *state, classifier_with_dropout, setups);
}

/* transformers#39392. The first hundred rows have one label, and the second hundred have 99. */
static void ignored_labels_have_no_weight_on_devices_or_in_micro_batches(void **state) {
    const run_setup setups[] = {
        {2},
        {1, NULL, YK_OPTIONS(yk_placement_options, .micro_batches = 2)},
        {2, NULL, YK_OPTIONS(yk_placement_options, .micro_batches = 3)},
        {2, NULL, YK_OPTIONS(yk_placement_options, .kind = YK_PLACE_PIPELINE, .micro_batches = 2)},
        {0}};
    assert_program_matches("ignored_labels", *state, classifier, setups);
}

static void train_tied(run *r, yk_context *yk, int steps) {
    yk_optimizer *sgd = create_sgd(yk, 0.5);
    for (int step = 0; step < steps; step++) {
        yk_step_begin(yk);
        const yk_parameter_options *start = YK_OPTIONS(yk_parameter_options, .spread = 1);
        yk_tensor embedding = yk_parameter(yk, "table", YK_SHAPE(7, 4), start);
        yk_tensor head = yk_parameter(yk, "table", YK_SHAPE(7, 4), start);
        yk_tensor x = yk_tanh(yk_lookup(embedding, run_input(r, yk, "inputs")));
        yk_tensor logits = yk_matmul(x, yk_transpose(head, 0, 1));
        run_minimize(r, sgd, yk_cross_entropy(logits, run_input(r, yk, "labels"), NULL));
    }
}

/* The file between the halves has the table under two keys, as PyTorch's would. */
static void tied_across_a_file(run *r, yk_context *yk) {
    const yk_weights_options *tied = YK_OPTIONS(
        yk_weights_options, .ties = &(yk_text_pair){"head.weight", "table"}, .tie_count = 1);
    scratch_name halfway = scratch_file(r->folder, "halfway.safetensors");
    yk_context *earlier = open_devices(2, NULL);
    train_tied(r, earlier, 2);
    assert_ok(earlier, yk_weights_save(earlier, halfway.path, tied));
    yk_close(earlier);
    assert_ok(yk, yk_weights_load(yk, halfway.path, tied));
    train_tied(r, yk, 2);
}

/* Megatron-LM#844 */
static void tied_weights_get_both_gradients_and_stay_tied_after_loading(void **state) {
    static const run_setup setups[] = {{3}, {0}};
    assert_program_matches("tied_weights", *state, tied_across_a_file, setups);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_loss_is_no_mean_of_per_device_means),
        SCRATCH_TEST(a_device_may_get_no_rows),
        SCRATCH_TEST(batch_norm_statistics_are_not_per_device),
        SCRATCH_TEST(dropout_masks_differ_between_shards_and_not_with_the_devices),
        SCRATCH_TEST(ignored_labels_have_no_weight_on_devices_or_in_micro_batches),
        SCRATCH_TEST(tied_weights_get_both_gradients_and_stay_tied_after_loading),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
