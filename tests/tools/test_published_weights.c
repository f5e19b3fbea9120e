/* Weights that the command did not save, as its --init. */
#include "support/command_runs.h"
#include "support/pictures.h"

#include "base/numbers.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>

#define TIMM_CONFIG                                                       \
    "{\"pretrained_cfg\": {\"input_size\": [3, 1, 1], \"crop_pct\": 1.0," \
    " \"mean\": [0.5, 0, 0], \"std\": [0.25, 1, 1]}}"

/* An mlp in m/ whose logits are the three values of one pixel, if those are not negative. */
static void put_identity(const char *folder, const char *filter, const char *prefix) {
    const float identity[] = {1, 0, 0, 0, 1, 0, 0, 0, 1};
    mkdir(scratch_file(folder, "m").path, 0700);
    yk_context *yk = open_devices(1, NULL);
    assert_ok(yk, yk_parameter_write(yk, "fc1.weight", identity, YK_F32, YK_SHAPE(3, 3)));
    assert_ok(yk, yk_parameter_write(yk, "fc2.weight", identity, YK_F32, YK_SHAPE(3, 3)));
    assert_ok(yk, yk_parameter_write(yk, "fc1.bias", (float[3]){0}, YK_F32, YK_SHAPE(3)));
    assert_ok(yk, yk_parameter_write(yk, "fc2.bias", (float[3]){0}, YK_F32, YK_SHAPE(3)));
    assert_ok(yk, yk_weights_save(
                      yk, scratch_file(folder, "m/model.safetensors").path,
                      YK_OPTIONS(yk_weights_options, .filter = filter, .file_scope = prefix)));
    yk_close(yk);
    put_picture(folder, "colours/a/1.png", "red.png");
    put_picture(folder, "colours/b/1.png", "lime.png");
    put_picture(folder, "colours/c/1.png", "blue.png");
}

static void put_text(const char *folder, const char *name, const char *content) {
    write_bytes(scratch_file(folder, name).path, content, strlen(content));
}

/* Of the first event that has the key. */
static double first_number(const char *folder, const char *line, const char *key) {
    json_t *events = process_events(folder, line);
    size_t index = 0;
    while (index < json_array_size(events) &&
           !json_object_get(json_array_get(events, index), key)) {
        index++;
    }
    double value = number(json_array_get(events, index), key);
    json_decref(events);
    return value;
}

/* The other two logits are 0. */
static double probability_of(double logit) {
    return exp(logit) / (exp(logit) + 2);
}

static void assert_red_logit(const char *folder, const char *options, double logit) {
    phrase line = phrase_format("predict mlp colours/a/1.png --json %s", options);
    assert_true(fabs(first_number(folder, line.text, "probability") - probability_of(logit)) <
                1e-6);
}

static void pictures_are_prepared_as_the_config_beside_the_weights_says(void **state) {
    put_identity(*state, NULL, NULL);
    put_text(*state, "m/config.json", TIMM_CONFIG);
    assert_red_logit(*state, "--init m", (1 - 0.5) / 0.25);
    assert_red_logit(*state, "--init m/model.safetensors --normalize none", 1);
    double loss = -(log(probability_of(2)) + 2 * log(probability_of(1))) / 3;
    assert_true(fabs(first_number(*state, "eval mlp --init m --data colours --json", "loss") -
                     loss) < 1e-5);
    const char *line =
        "train mlp --init m --data colours --lr 0 --json --save m/own --checkpoint c";
    assert_true(fabs(first_number(*state, line, "loss") - loss) < 1e-5);

    /* Yoke's own weights and checkpoints keep what they were trained with. */
    put_text(*state, "m/preprocessor_config.json", "{\"image_mean\": 0, \"image_std\": 0.2}");
    assert_red_logit(*state, "--init m", 1 / 0.2);
    assert_red_logit(*state, "--init m/own", 2);
    assert_red_logit(*state, "--init c", 2);
}

static void floats_are_taken_as_they_are_beside_a_config(void **state) {
    put_identity(*state, NULL, NULL);
    write_samples(scratch_file(*state, "floats.safetensors").path, (float[]){3, 0, 0},
                  YK_SHAPE(1, 3, 1, 1), &(int32_t){0}, 1);
    const char *line = "eval mlp --init m --data floats.safetensors --json";
    assert_true(fabs(first_number(*state, line, "loss") + log(probability_of(3))) < 1e-5);
    put_text(*state, "m/config.json", TIMM_CONFIG);
    assert_true(fabs(first_number(*state, line, "loss") + log(probability_of(3))) < 1e-5);
}

static void pixels_are_refused_while_their_normalisation_is_unknown(void **state) {
    put_identity(*state, NULL, NULL);
    const char *lines[] = {"predict mlp --init m --image-size 1 colours/a/1.png",
                           "eval mlp --init m --image-size 1 --data colours",
                           "train mlp --init m --image-size 1 --data colours --save out/weights"};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        assert_fails(*state, lines[i], 2, "--normalize none");
    }
    put_text(*state, "m/preprocessor_config.json", "{\"size\": 1}");
    assert_fails(*state, lines[0], 2, "--normalize none");
    put_text(*state, "m/config.json", "{");
    assert_fails(*state, lines[0], 2, "With --image-size and --normalize");
    assert_red_logit(*state, "--init m --image-size 1 --normalize none", 1);

    /* A ResNet is refused the bytes of an array too. */
    yk_context *yk = open_devices(1, NULL);
    assert_ok(yk, yk_parameter_write(yk, "conv1.weight", &(float){0}, YK_F32, YK_SHAPE(1)));
    assert_ok(yk,
              yk_parameter_write(yk, "fc.weight", (float[CLASSES]){0}, YK_F32, YK_SHAPE(CLASSES)));
    assert_ok(yk, yk_weights_save(yk, scratch_file(*state, "resnet").path, NULL));
    yk_close(yk);
    assert_fails(*state, "eval resnet18 --init resnet --data idx", 2, "--normalize none");
}

static void weights_without_a_last_layer_get_one_with_classes(void **state) {
    put_identity(*state, "!fc2", NULL);
    put_text(*state, "m/config.json", TIMM_CONFIG);
    assert_fails(*state, "eval mlp --init m --data colours --classes 3", 2, "lacks the last layer");
    assert_fails(*state, "predict mlp --init m colours/a/1.png", 2, "lacks the last layer");
    assert_fails(*state, "train mlp --init m --data colours" SAVING, 2, "--classes 3 gives");
    run_well(*state, "train mlp --init m --data colours --classes 3 --lr 0 --json --save new");
    float weight[9];
    read_tensor(*state, "new", "fc1.weight", YK_SHAPE(3, 3), weight);
    assert_close("fc1", weight, (float[]){1, 0, 0, 0, 1, 0, 0, 0, 1}, 9, 0);
    read_tensor(*state, "new", "fc2.weight", YK_SHAPE(3, 3), weight);
}

static void weights_under_other_keys_are_shown_with_the_way_to_rename_them(void **state) {
    put_identity(*state, NULL, "model");
    const char *line = "eval mlp --init m --data idx";
    process_result result = process_run(*state, line, (process_options){0});
    assert_int_equal(result.status, 2);
    assert_contains(result.errors, "first keys are \"model.fc1.bias\", \"model.fc1.weight\"");
    assert_contains(result.errors, "prefix = \"model.\"");
    assert_fails(*state, "eval resnet18 --init m --data idx", 2, "torchvision and timm");
    assert_fails(*state, "eval gpt2 --init m --data idx", 2, "first keys are \"model.fc1.bias\"");
}

/* The red picture gives the first logit, so it is right only if its folder has the label 0. */
static void folders_get_the_labels_that_the_config_gives_their_names(void **state) {
    put_identity(*state, NULL, NULL);
    const char *line = "eval mlp --init m --data colours --normalize none --image-size 1 --json";
    const struct {
        const char *config;
        double accuracy;
    } cases[] = {
        {"{\"label_names\": [\"b\", \"a\", \"c\"]}", 1.0 / 3},
        {"{\"id2label\": {\"2\": \"a\", \"0\": \"b\", \"1\": \"c\"}}", 0},
        {"{\"id2label\": {\"0\": \"LABEL_0\", \"1\": \"LABEL_1\", \"2\": \"LABEL_2\"}}", 1},
        {"{\"label_names\": [\"b\", \"b\", \"a\"]}", 1}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        put_text(*state, "m/config.json", cases[i].config);
        assert_true(fabs(first_number(*state, line, "accuracy") - cases[i].accuracy) < 1e-6);
    }
    put_text(*state, "m/config.json", "{\"label_names\": [\"x\", \"y\", \"z\"]}");
    assert_fails(*state, line, 2, "with --classes 3");
    assert_true(first_number(*state, phrase_format("%s --classes 3", line).text, "accuracy") == 1);
}

int main(void) {
    name_test_device();
    const struct CMUnitTest tests[] = {
        COMMAND_TEST(pictures_are_prepared_as_the_config_beside_the_weights_says),
        COMMAND_TEST(folders_get_the_labels_that_the_config_gives_their_names),
        COMMAND_TEST(floats_are_taken_as_they_are_beside_a_config),
        COMMAND_TEST(pixels_are_refused_while_their_normalisation_is_unknown),
        COMMAND_TEST(weights_without_a_last_layer_get_one_with_classes),
        COMMAND_TEST(weights_under_other_keys_are_shown_with_the_way_to_rename_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
