/* What yoke train and yoke eval compute, and how their options change it. */
#include "support/command_runs.h"

#include "base/numbers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void assert_work_was_shared(const json_t *done, double first, double second) {
    const json_t *devices = json_object_get(done, "devices");
    assert_true(number(done, "samples_per_second") > 0);
    assert_int_equal(json_array_size(devices), 2);
    for (size_t i = 0; i < 2; i++) {
        const json_t *device = json_array_get(devices, i);
        assert_string_equal(string(device, "id"), test_device());
        assert_int_equal(number(device, "samples"), i ? second : first);
        assert_true(number(device, "busy") > 0 && number(device, "busy") <= 1);
        assert_true(number(device, "peak_bytes") > 0);
    }
}

static void eval_repeats_what_training_reported(void **state) {
    phrase line = phrase_format("train cnn --data idx --batch 12 --epochs 3 --lr 0.01 --json "
                                "--dropout 0.1 --shares 2,1 --devices %s,%s" SAVING,
                                test_device(), test_device());
    json_t *events = process_events(*state, line.text);
    assert_string_equal(outline(events).text, "sssesssesssed");
    const json_t *epoch = json_array_get(events, 11);
    assert_int_equal(number(json_array_get(events, 10), "step"), 9);
    assert_int_equal(number(epoch, "epoch"), 3);
    double sum = 0;
    for (size_t i = 8; i < 11; i++) {
        sum += (i < 10 ? 12 : 6) * number(json_array_get(events, i), "loss");
    }
    assert_true(fabs(number(epoch, "loss") * SAMPLES / sum - 1) < 1e-6);
    assert_true(number(epoch, "test_accuracy") == 1);
    assert_work_was_shared(json_array_get(events, 12), 2 * SAMPLES, SAMPLES);

    json_t *scores = process_events(*state, "eval cnn --data idx --init out/weights --json");
    const json_t *score = json_array_get(scores, 0);
    assert_string_equal(outline(scores).text, "d");
    assert_int_equal(number(score, "samples"), TEST_SAMPLES);
    assert_true(number(score, "accuracy") == 1);
    assert_true(fabs(number(score, "loss") - number(epoch, "test_loss")) < 1e-5);
    json_decref(events);
    json_decref(scores);
}

static void eval_takes_sizes_from_the_weights_and_agrees_with_its_logits(void **state) {
    enum { OUTPUTS = 4, LABELLED = SAMPLES - 1 };
    run_well(*state, TRAIN_MLP " --classes 4 --json" SAVING);
    json_t *events = process_events(
        *state, "eval mlp --data data.safetensors --init out/weights --batch 7 --logits z --json");
    float logits[SAMPLES][OUTPUTS];
    read_tensor(*state, "z", "logits", YK_SHAPE(SAMPLES, OUTPUTS), &logits[0][0]);
    double loss = 0;
    double correct = 0;
    for (int sample = 0; sample < LABELLED; sample++) {
        double sum = 0;
        int best = 0;
        for (int i = 0; i < OUTPUTS; i++) {
            sum += exp((double)logits[sample][i]);
            best = logits[sample][i] > logits[sample][best] ? i : best;
        }
        loss += log(sum) - logits[sample][sample % CLASSES];
        correct += best == sample % CLASSES;
    }
    const json_t *score = json_array_get(events, 0);
    assert_int_equal(number(score, "samples"), SAMPLES);
    assert_true(fabs(number(score, "loss") - loss / LABELLED) < 1e-5);
    assert_true(fabs(number(score, "accuracy") - correct / LABELLED) < 1e-7);
    json_decref(events);
}

static void steps_run_through_epochs_and_alone_skip_the_test_pass(void **state) {
    static const struct {
        const char *options;
        const char *events;
        bool tested;
    } cases[] = {{"--steps 5", "ssessesd", false},
                 {"--steps 3 --epochs 9", "ssesd", true},
                 {"--steps 9 --epochs 1", "ssed", true}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        phrase line = phrase_format("train mlp --data idx --hidden 12 --batch 16 --json %s",
                                    cases[i].options);
        json_t *events = process_events(*state, line.text);
        assert_string_equal(outline(events).text, cases[i].events);
        assert_int_equal(json_object_get(json_array_get(events, 2), "test_accuracy") != NULL,
                         cases[i].tested);
        json_decref(events);
    }
}

static bool save_the_same(const char *folder, const char *options, const char *other_options) {
    run_well(folder, phrase_format(TRAIN_MLP " --json --save a %s", options).text);
    run_well(folder, phrase_format(TRAIN_MLP " --json --save b %s", other_options).text);
    return same_bytes(scratch_file(folder, "a").path, scratch_file(folder, "b").path);
}

static void the_seed_and_the_options_decide_the_bytes(void **state) {
    assert_true(save_the_same(*state, "--seed 3 --dropout 0.2", "--seed=3 --dropout=0.2"));
    assert_true(save_the_same(*state, "--lr 0 --steps 1", "--lr 0 --steps 2"));
    assert_false(save_the_same(*state, "--weight-decay 0", ""));
    run_well(*state, TRAIN_MLP " --json --save c");
    assert_false(save_the_same(*state, "--init c --seed 1", "--init c --seed 2"));
    assert_true(
        save_the_same(*state, "--init c --seed 1 --no-shuffle", "--init c --seed 2 --no-shuffle"));
}

/* With plain SGD, a step moves the weights by the rate times the clipped gradient. */
static void clipping_and_nesterov_set_the_length_of_a_step(void **state) {
    static const struct {
        const char *options;
        double length;
    } cases[] = {{"", 0.02}, {"--momentum 0.5 --nesterov", 0.03}, {"--warmup 4", 0.005}};
    run_well(*state, TRAIN_MLP " --json --lr 0 --save start");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        run_well(*state, phrase_format("train mlp --data idx --init start --json --steps 1 "
                                       "--optimizer sgd --lr 2 --clip 0.01 "
                                       "--freeze !fc2.bias --save a %s",
                                       cases[i].options)
                             .text);
        float bias[2][CLASSES];
        read_tensor(*state, "start", "fc2.bias", YK_SHAPE(CLASSES), bias[0]);
        read_tensor(*state, "a", "fc2.bias", YK_SHAPE(CLASSES), bias[1]);
        double sum = 0;
        for (int k = 0; k < CLASSES; k++) {
            sum += pow(bias[1][k] - bias[0][k], 2);
        }
        assert_true(fabs(sqrt(sum) / cases[i].length - 1) < 1e-4);
    }
}

static bool is_unchanged(const char *folder, const char *name, yk_shape shape) {
    float values[2][32] = {{0}};
    read_tensor(folder, "start", name, shape, values[0]);
    read_tensor(folder, "a", name, shape, values[1]);
    return memcmp((const char *)values[0], (const char *)values[1], sizeof values[0]) == 0;
}

static void frozen_parameters_and_evaluating_layers_stay_as_they_are(void **state) {
    run_well(*state, "train cnn --data idx --batch 12 --steps 1 --json --save start");
    run_well(*state, "train cnn --data idx --batch 12 --steps 1 --json --init start --save a "
                     "--freeze conv1,bn1 --eval-layers bn1");
    assert_true(is_unchanged(*state, "bn1.weight", YK_SHAPE(16)));
    assert_true(is_unchanged(*state, "bn1.running_mean", YK_SHAPE(16)));
    assert_false(is_unchanged(*state, "bn2.weight", YK_SHAPE(32)));
    assert_false(is_unchanged(*state, "bn2.running_mean", YK_SHAPE(32)));
    assert_fails(*state, TRAIN_MLP " --freeze fc3" SAVING, 2, "fc3");
}

static void the_log_has_each_step_with_its_scheduled_rate(void **state) {
    static const struct {
        const char *options;
        double rates[4];
    } cases[] = {{"--warmup 2 --schedule cosine", {0.05, 0.1, 0.1, 0.05}},
                 {"--schedule step --decay-steps 2 --decay-factor 0.3", {0.1, 0.1, 0.03, 0.03}}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *events = process_events(
            *state,
            phrase_format("train mlp --data idx --hidden 12 --batch 8 --json --lr 0.1 --overwrite "
                          "--log log %s",
                          cases[i].options)
                .text);
        char *content = read_bytes(scratch_file(*state, "log").path, NULL);
        char *rest = content;
        assert_string_equal(
            strsep(&rest, "\n"),
            "step,epoch,samples,loss,learning_rate,seconds,test_loss,test_accuracy");
        for (size_t step = 0; step < 4; step++) {
            char *row = strsep(&rest, "\n");
            double fields[8];
            for (size_t k = 0; k < COUNT_OF(fields); k++) {
                const char *field = strsep(&row, ",");
                fields[k] = field && *field ? strtod(field, NULL) : -1;
            }
            assert_true(fields[0] == (double)step + 1 && fields[1] == 1 && fields[5] > 0);
            assert_true(fields[2] == (step < 3 ? 8 : 6));
            assert_true(fields[3] == number(json_array_get(events, step), "loss"));
            assert_true(fabs(fields[4] - cases[i].rates[step]) < 1e-9);
            assert_true(fields[7] ==
                        (step < 3 ? -1 : number(json_array_get(events, 4), "test_accuracy")));
        }
        assert_string_equal(rest, "");
        free(content);
        json_decref(events);
    }
}

static void a_new_class_count_replaces_the_head_and_says_so(void **state) {
    run_well(*state, TRAIN_MLP " --json --classes 4 --save start");
    process_result result = process_run(
        *state, TRAIN_MLP " --init start --classes 3 --lr 0 --save a", (process_options){0});
    assert_int_equal(result.status, 0);
    assert_contains(result.errors, "fc2");
    assert_true(is_unchanged(*state, "fc1.bias", YK_SHAPE(12)));
    read_tensor(*state, "a", "fc2.bias", YK_SHAPE(3), (float[3]){0});
    assert_fails(*state, "eval mlp --data idx --init start --classes 3", 2, "fc2");
}

static void eval_repeats_the_transform_of_training(void **state) {
    json_t *events =
        process_events(*state, "train mlp --data idx --hidden 12 --batch 8 --json --image-size 4 "
                               "--mean 0.5 --std 0.25 --random-crop --pad 1 --flip" SAVING);
    read_tensor(*state, "out/weights", "fc1.weight", YK_SHAPE(12, 16), (float[12 * 16]){0});
    double expected = number(json_array_get(events, 4), "test_loss");
    static const char *const options[] = {"", "--mean 0.1 --std 0.25"};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        json_t *scores = process_events(
            *state,
            phrase_format("eval mlp --data idx --init out/weights --json %s", options[i]).text);
        assert_int_equal(fabs(number(json_array_get(scores, 0), "loss") - expected) < 1e-5, i == 0);
        json_decref(scores);
    }
    json_decref(events);
}

int main(void) {
    name_test_device();
    const struct CMUnitTest tests[] = {
        COMMAND_TEST(eval_repeats_what_training_reported),
        COMMAND_TEST(eval_takes_sizes_from_the_weights_and_agrees_with_its_logits),
        COMMAND_TEST(steps_run_through_epochs_and_alone_skip_the_test_pass),
        COMMAND_TEST(the_seed_and_the_options_decide_the_bytes),
        COMMAND_TEST(clipping_and_nesterov_set_the_length_of_a_step),
        COMMAND_TEST(frozen_parameters_and_evaluating_layers_stay_as_they_are),
        COMMAND_TEST(the_log_has_each_step_with_its_scheduled_rate),
        COMMAND_TEST(a_new_class_count_replaces_the_head_and_says_so),
        COMMAND_TEST(eval_repeats_the_transform_of_training),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
