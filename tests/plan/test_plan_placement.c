/* What split parameters, micro-batches, pipelines and recomputing do to a plan. */
#include "base/numbers.h"
#include "support/composed.h"
#include "support/contexts.h"
#include "support/imagined.h"
#include "support/testing.h"
#include "tools/bench/simulation.h"

#include <pthread.h>

static void random_placements_have_no_race_and_no_deadlock(void **state) {
    (void)state;
    for (int round = 0; round < random_rounds(45); round++) {
        dice d = {7000 + (uint64_t)round};
        int devices = dice_throw(&d, 1, 5);
        yk_placement_options placement = random_placement(&d, devices);
        yk_context *yk = imagine(devices, 4096U << dice_throw(&d, 0, 4), &placement);
        for (int i = 0; i < devices; i++) {
            context_alter_machine(yk)->devices[i].transfer_queue = dice_throw(&d, 0, 1);
            context_alter_machine(yk)->devices[i].work_per_second =
                dice_throw(&d, 0, 1) ? 1e6 : 1e9;
        }
        int64_t rows = dice_throw(&d, 1, 13);
        yk_tensor loss = composed_loss(yk, round % COMPOSED_MODELS, rows);
        if (round % 5 == 0) {
            plan_destroy(plan_read(yk, loss));
        }
        plan_finish(yk, plan_training(yk, loss));
    }
}

enum { FEATURES = 32, ROWS = 1024 };

static plan *plan_many_classes(yk_context *yk, int64_t classes) {
    yk_tensor x = yk_relu(yk_linear(imagine_batch(yk, YK_F32, YK_SHAPE(ROWS, 20)), "fc", FEATURES));
    return plan_classifier(yk_linear(x, "head", classes));
}

static void
a_large_classifier_sends_the_same_for_any_class_count_and_keeps_no_logits(void **state) {
    (void)state;
    uint64_t sent[2];
    for (int i = 0; i < 2; i++) {
        int64_t classes = i ? 4000001 : 400000;
        yk_context *yk = imagine(4, GIB, NULL);
        plan *p = plan_many_classes(yk, classes);
        sent[i] = p->devices[1].sent_bytes;
        assert_int_equal(p->devices[1].samples, ROWS / 4);
        /* A quarter of the weight's gradient, and tiles of the logits and of their gradient. */
        assert_true(plan_scratch_bytes(p, 1) < (uint64_t)classes * FEATURES + 160 * MIB);
        plan_finish(yk, p);
    }
    assert_int_equal(sent[0], sent[1]);
    assert_true(sent[0] < 3 * sizeof(float) * ROWS * FEATURES);
}

enum { MANY = 1000000, SEQUENCES = 32, TOKENS = ROWS / SEQUENCES };

static yk_tensor plain_loss(yk_tensor x, yk_tensor labels) {
    return yk_cross_entropy(yk_linear(x, "head", MANY), labels, NULL);
}

static yk_tensor gathered_loss(yk_tensor x, yk_tensor labels) {
    yk_tensor logs = yk_log_softmax(yk_linear(x, "head", MANY), 1);
    return yk_mean(yk_gather(logs, 1, yk_reshape(labels, YK_SHAPE(ROWS, 1))), YK_ALL_AXES);
}

static yk_tensor margin_loss(yk_tensor x, yk_tensor labels) {
    yk_tensor centers = yk_parameter(yk_tensor_context(x), "head", YK_SHAPE(MANY, FEATURES), NULL);
    yk_tensor cosines = yk_matmul(yk_l2_normalize(x), yk_transpose(yk_l2_normalize(centers), 0, 1));
    yk_tensor logits = yk_where(yk_one_hot(labels, MANY), yk_shift(cosines, -0.3), cosines);
    return yk_cross_entropy(yk_scale(logits, 64), labels, NULL);
}

static yk_tensor distilled_loss(yk_tensor x, yk_tensor labels) {
    (void)labels;
    yk_tensor taught = yk_softmax(yk_detach(yk_linear(x, "teacher", MANY)), 1);
    return yk_sum(yk_multiply(taught, yk_log_softmax(yk_linear(x, "head", MANY), 1)), YK_ALL_AXES);
}

static yk_tensor next_token_loss(yk_tensor x, yk_tensor labels) {
    yk_tensor logits = yk_linear(yk_reshape(x, YK_SHAPE(SEQUENCES, TOKENS, -1)), "head", MANY);
    labels = yk_slice(yk_reshape(labels, YK_SHAPE(SEQUENCES, TOKENS)), 1, 1, TOKENS - 1);
    return yk_cross_entropy(yk_reshape(yk_slice(logits, 1, 0, TOKENS - 1), YK_SHAPE(-1, MANY)),
                            yk_reshape(labels, YK_SHAPE(-1)), NULL);
}

/* A device's part of the logits is 977 MiB, and the weight has 122 MiB. */
static void assert_frugal(const plan *p) {
    assert_in_range(plan_scratch_bytes(p, 1), 0, 320 * MIB);
    assert_in_range(p->devices[1].sent_bytes, 0, MIB);
}

static void other_losses_and_reads_keep_no_logits_and_send_no_weights(void **state) {
    (void)state;
    static yk_tensor (*const losses[])(yk_tensor, yk_tensor) = {
        plain_loss, gathered_loss, margin_loss, distilled_loss, next_token_loss};
    for (size_t i = 0; i < 2 * COUNT_OF(losses); i++) {
        yk_context *yk = imagine(4, GIB, NULL);
        yk_tensor x = yk_linear(imagine_batch(yk, YK_F32, YK_SHAPE(ROWS, 20)), "fc", FEATURES);
        yk_tensor loss = losses[i / 2](x, imagine_batch(yk, YK_I32, YK_SHAPE(ROWS)));
        if (i % 2) {
            plan *read = plan_read(yk, loss);
            assert_frugal(read);
            plan_destroy(read);
        }
        plan *p = plan_training(yk, loss);
        assert_frugal(p);
        plan_finish(yk, p);
    }
}

/* Argmax and backward share a pass, which a stage before the last could do at different times. */
static void accuracy_in_a_pipeline_keeps_no_logits(void **state) {
    (void)state;
    yk_context *yk = imagine(4, GIB, YK_OPTIONS(yk_placement_options, .kind = YK_PLACE_PIPELINE));
    yk_tensor logits = yk_linear(imagine_batch(yk, YK_F32, YK_SHAPE(ROWS, 4)), "head", MANY);
    yk_tensor loss = yk_cross_entropy(logits, imagine_batch(yk, YK_I32, YK_SHAPE(ROWS)), NULL);
    plan *p = plan_training(yk, yk_add(loss, yk_mean(yk_argmax(logits, 1), 0)));
    assert_in_range(plan_scratch_bytes(p, 0), 0, 320 * MIB);
    plan_finish(yk, p);
}

static void a_classifier_that_may_not_be_split_still_keeps_no_logits(void **state) {
    (void)state;
    enum { CLASSES = 2000000 };
    yk_context *yk = imagine(4, GIB, YK_OPTIONS(yk_placement_options, .replicate = "head"));
    plan *p = plan_many_classes(yk, CLASSES);
    assert_true(p->devices[1].sent_bytes > sizeof(float) * CLASSES * FEATURES);
    assert_true(plan_scratch_bytes(p, 1) < sizeof(float) * CLASSES * ROWS / 4 / 3);
    plan_finish(yk, p);
}

static void a_large_embedding_sends_rows_and_not_its_gradient(void **state) {
    (void)state;
    yk_context *yk = imagine(4, GIB, NULL);
    yk_tensor x =
        yk_embedding(imagine_batch(yk, YK_I32, YK_SHAPE(ROWS)), "table", 1000000, FEATURES, NULL);
    plan *p = plan_classifier(yk_linear(x, "head", 10));
    assert_true(p->devices[1].sent_bytes < 3 * sizeof(float) * ROWS * FEATURES);
    plan_finish(yk, p);
}

enum { BLOCKS = 8, LAYERS = 4, WIDTH = 256, DEEP_ROWS = 16384 };

static plan *plan_deep_network(yk_context *yk) {
    yk_tensor x = imagine_batch(yk, YK_F32, YK_SHAPE(DEEP_ROWS, WIDTH));
    for (int i = 0; i < BLOCKS; i++) {
        yk_scope_begin(yk, phrase_format("block%d", i).text);
        for (int layer = 0; layer < LAYERS; layer++) {
            x = yk_relu(yk_linear(x, phrase_format("fc%d", layer).text, WIDTH));
            x = yk_dropout(x, "drop", 0.1F);
        }
        yk_scope_end(yk);
    }
    return plan_classifier(x);
}

static uint64_t deep_plan_scratch_bytes(const yk_placement_options *placement) {
    yk_context *yk = imagine(1, GIB, placement);
    plan *p = plan_deep_network(yk);
    uint64_t bytes = plan_scratch_bytes(p, 0);
    plan_finish(yk, p);
    return bytes;
}

static void recomputing_and_micro_batches_save_activations(void **state) {
    (void)state;
    uint64_t plain = deep_plan_scratch_bytes(NULL);
    uint64_t recomputed =
        deep_plan_scratch_bytes(YK_OPTIONS(yk_placement_options, .recompute = "block*"));
    uint64_t accumulated =
        deep_plan_scratch_bytes(YK_OPTIONS(yk_placement_options, .micro_batches = 8));
    print_message("recomputed %.3f, in 8 micro-batches %.3f\n", (double)recomputed / (double)plain,
                  (double)accumulated / (double)plain);
    assert_true(recomputed < plain / 2);
    assert_true(accumulated < plain / 6);
}

static void small_micro_batches_leave_no_device_idle(void **state) {
    (void)state;
    for (int i = 0; i < 4; i++) {
        int64_t rows = i < 2 ? 8 : 12;
        yk_context *yk = imagine(
            4, GIB,
            YK_OPTIONS(yk_placement_options, .micro_batches = 8, .split = i % 2 ? "head" : NULL));
        yk_tensor x = yk_linear(imagine_batch(yk, YK_F32, YK_SHAPE(rows, 20)), "fc", FEATURES);
        plan *p = plan_classifier(yk_linear(x, "head", 64));
        for (int d = 0; d < 4; d++) {
            assert_int_equal(p->devices[d].samples, rows / 4);
        }
        plan_finish(yk, p);
    }
}

static void samples_are_counted_and_not_their_groups(void **state) {
    (void)state;
    yk_context *yk = imagine(4, GIB, NULL);
    plan *p = plan_classifier(yk_batch_norm(imagine_batch(yk, YK_F32, YK_SHAPE(64, 10)), "bn",
                                            YK_OPTIONS(yk_batch_norm_options, .group_size = 8)));
    assert_int_equal(p->devices[3].samples, 16);
    plan_finish(yk, p);
}

static void recomputing_across_stages_sends_nothing_twice(void **state) {
    (void)state;
    yk_context *yk = imagine(
        2, GIB, YK_OPTIONS(yk_placement_options, .kind = YK_PLACE_PIPELINE, .recompute = "all"));
    yk_scope_begin(yk, "all");
    plan *p = plan_deep_network(yk);
    assert_int_equal(p->devices[0].sent_bytes, sizeof(float) * DEEP_ROWS * WIDTH);
    plan_finish(yk, p);
}

static void *plan_long_region(void *unused) {
    yk_context *yk = imagine(1, GIB, YK_OPTIONS(yk_placement_options, .recompute = "loop"));
    yk_tensor x = yk_linear(imagine_batch(yk, YK_F32, YK_SHAPE(4, 4)), "fc", 4);
    yk_scope_begin(yk, "loop");
    for (int trip = 0; trip < 1500; trip++) {
        x = yk_sin(x);
    }
    yk_scope_end(yk);
    plan_destroy(plan_classifier(x));
    yk_close(yk);
    return unused;
}

static void a_long_region_is_planned_on_a_small_stack(void **state) {
    (void)state;
    pthread_attr_t attributes;
    pthread_t planning;
    assert_int_equal(pthread_attr_init(&attributes), 0);
    assert_int_equal(pthread_attr_setstacksize(&attributes, 256 * KIB), 0);
    assert_int_equal(pthread_create(&planning, &attributes, plan_long_region, NULL), 0);
    assert_int_equal(pthread_join(planning, NULL), 0);
    pthread_attr_destroy(&attributes);
}

/* Equal stages give at best S m / (m + S - 1) with m micro-batches. */
static void a_pipeline_keeps_its_stages_busy_and_sends_no_weights(void **state) {
    (void)state;
    for (int stages = 2; stages <= 4; stages += 2) {
        yk_context *yk =
            imagine(stages, GIB, YK_OPTIONS(yk_placement_options, .kind = YK_PLACE_PIPELINE));
        plan *p = plan_deep_network(yk);
        simulated played = {0};
        assert_true(simulate_plan(p, context_machine(yk), &(hardware){.work_rate = 1e12}, &played));
        assert_true(played.busy_seconds / played.seconds >
                    0.9 * stages * 4 * stages / (5 * stages - 1));
        for (int d = 0; d < stages; d++) {
            uint64_t neighbours = d == 0 || d == stages - 1 ? 1 : 2;
            assert_int_equal(p->devices[d].sent_bytes,
                             neighbours * sizeof(float) * DEEP_ROWS * WIDTH);
            assert_int_equal(p->devices[d].samples, DEEP_ROWS);
        }
        plan_finish(yk, p);
    }
}

static void
stages_are_balanced_though_parameters_are_named_first_or_the_loss_is_read(void **state) {
    (void)state;
    for (int reads = 0; reads < 2; reads++) {
        yk_context *yk =
            imagine(4, GIB, YK_OPTIONS(yk_placement_options, .kind = YK_PLACE_PIPELINE));
        yk_tensor weights[BLOCKS];
        for (int i = BLOCKS - 1; i >= 0; i--) {
            weights[i] =
                yk_parameter(yk, phrase_format("w%d", i).text, YK_SHAPE(WIDTH, WIDTH), NULL);
        }
        yk_tensor x = imagine_batch(yk, YK_F32, YK_SHAPE(ROWS, WIDTH));
        for (int i = 0; i < BLOCKS; i++) {
            x = yk_tanh(yk_matmul(x, weights[i]));
        }
        yk_tensor loss = yk_sum(x, YK_ALL_AXES);
        if (reads) {
            plan_destroy(plan_read(yk, loss));
        }
        plan *p = plan_training(yk, loss);
        for (int i = 0; i < BLOCKS; i++) {
            assert_int_equal(parameter_at(context_parameters(yk), BLOCKS - 1 - i)->place.where,
                             PLACE_HOME + i / 2);
        }
        plan_finish(yk, p);
    }
}

/* Loading itself would need a device. */
static void add_as_if_loaded(yk_context *yk, const char *name, yk_shape shape) {
    parameter *added = NULL;
    assert_ok(yk, parameter_create((parameter_table *)context_parameters(yk), context_machine(yk),
                                   name, YK_F32, YK_STORE_F32, shape, PLACE_REPLICATED, &added,
                                   context_failure(yk)));
}

/* The weight has 8 MiB, and the features of the large batch 16. */
static void a_step_that_does_not_run_settles_no_place(void **state) {
    (void)state;
    yk_context *yk = imagine(4, GIB, NULL);
    step_abandon(yk);
    add_as_if_loaded(yk, "head.weight", YK_SHAPE(65536, FEATURES));
    add_as_if_loaded(yk, "head.bias", YK_SHAPE(65536));
    for (int small = 0; small < 2; small++) {
        yk_step_begin(yk);
        yk_tensor x = imagine_batch(yk, YK_F32, YK_SHAPE(small ? 64 : 131072, FEATURES));
        yk_tensor logits = yk_linear(x, "head", 65536);
        plan_destroy(plan_classifier(logits));
        assert_int_equal(parameter_at(context_parameters(yk), 0)->place.where,
                         small ? PLACE_SPLIT : PLACE_REPLICATED);
        step_abandon(yk);
    }
    yk_close(yk);
}

/* Up the tree and back out, a weight crosses 2 (devices - 1) links. */
static void clipping_reduces_each_gradient_once(void **state) {
    (void)state;
    yk_context *yk = imagine(4, GIB, NULL);
    yk_optimizer *sgd = NULL;
    assert_ok(yk, yk_optimizer_create(
                      yk, YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD, .clip_norm = 1), &sgd));
    yk_tensor x = yk_linear(imagine_batch(yk, YK_F32, YK_SHAPE(4096, 512)), "fc", 512);
    yk_minimize(sgd, yk_mean(yk_tanh(x), YK_ALL_AXES));
    plan *p = plan_updates(yk, YK_NO_TENSOR);
    assert_in_range(p->devices[1].sent_bytes, 3 * MIB / 2, 3 * MIB / 2 + 16 * KIB);
    plan_finish(yk, p);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_placements_have_no_race_and_no_deadlock),
        cmocka_unit_test(a_large_classifier_sends_the_same_for_any_class_count_and_keeps_no_logits),
        cmocka_unit_test(other_losses_and_reads_keep_no_logits_and_send_no_weights),
        cmocka_unit_test(accuracy_in_a_pipeline_keeps_no_logits),
        cmocka_unit_test(small_micro_batches_leave_no_device_idle),
        cmocka_unit_test(samples_are_counted_and_not_their_groups),
        cmocka_unit_test(recomputing_across_stages_sends_nothing_twice),
        cmocka_unit_test(a_long_region_is_planned_on_a_small_stack),
        cmocka_unit_test(a_classifier_that_may_not_be_split_still_keeps_no_logits),
        cmocka_unit_test(a_large_embedding_sends_rows_and_not_its_gradient),
        cmocka_unit_test(recomputing_and_micro_batches_save_activations),
        cmocka_unit_test(a_pipeline_keeps_its_stages_busy_and_sends_no_weights),
        cmocka_unit_test(stages_are_balanced_though_parameters_are_named_first_or_the_loss_is_read),
        cmocka_unit_test(a_step_that_does_not_run_settles_no_place),
        cmocka_unit_test(clipping_reduces_each_gradient_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
