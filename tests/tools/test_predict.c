/* From a folder of pictures to named predictions, through the real command. */
#include "support/contexts.h"
#include "support/pictures.h"
#include "support/process.h"
#include "support/testing.h"

#include "base/numbers.h"

#include <math.h>
#include <unistd.h>

static const char *string_at(const json_t *events, size_t index, const char *key) {
    const json_t *value = json_object_get(json_array_get(events, index), key);
    assert_true(json_is_string(value));
    return json_string_value(value);
}

static void put_colours(const char *folder) {
    put_picture(folder, "red.png", "red.png");
    put_picture(folder, "blue.png", "blue.png");
}

/* For one pixel, the logits are its red, green and blue. */
static void save_identity(const char *folder) {
    const float identity[] = {1, 0, 0, 0, 1, 0, 0, 0, 1};
    yk_context *yk = open_devices(1, NULL);
    assert_ok(yk, yk_parameter_write(yk, "fc1.weight", identity, YK_F32, YK_SHAPE(3, 3)));
    assert_ok(yk, yk_parameter_write(yk, "fc2.weight", identity, YK_F32, YK_SHAPE(3, 3)));
    assert_ok(yk, yk_parameter_write(yk, "fc1.bias", (float[3]){0}, YK_F32, YK_SHAPE(3)));
    assert_ok(yk, yk_parameter_write(yk, "fc2.bias", (float[3]){0}, YK_F32, YK_SHAPE(3)));
    assert_ok(yk, yk_weights_save(yk, scratch_file(folder, "identity").path, NULL));
    yk_close(yk);
}

static void predictions_use_the_names_and_the_preprocessing_of_the_training(void **state) {
    put_colours(*state);
    put_picture(*state, "data/a \"rosé\"/1.png", "red.png");
    put_picture(*state, "data/green/1.png", "lime.png");
    put_picture(*state, "data/sky/1.png", "blue.png");
    save_identity(*state);
    json_decref(process_events(*state, "train mlp --data data --init identity --lr 0 --image-size "
                                       "1 --std 0.5 --save named --json"));
    json_t *events = process_events(
        *state, "predict mlp --init named blue.png red.png blue.png --batch 2 --top 2 --json");
    assert_int_equal(json_array_size(events), 3);
    assert_string_equal(string_at(events, 0, "class"), "sky");
    assert_string_equal(string_at(events, 1, "class"), "a \"rosé\"");
    assert_string_equal(string_at(events, 1, "picture"), "red.png");
    assert_string_equal(string_at(events, 2, "class"), "sky");
    const json_t *top = json_object_get(json_array_get(events, 1), "top");
    assert_int_equal(json_array_size(top), 2);
    assert_string_equal(string_at(top, 1, "class"), "green");
    double probability = json_number_value(json_object_get(json_array_get(top, 0), "probability"));
    assert_true(fabs(probability - exp(2) / (exp(2) + 2)) < 1e-6);
    json_decref(events);

    put_picture(*state, "some/sky/1.png", "blue.png");
    events = process_events(*state, "eval mlp --init named --data some --json");
    assert_true(json_number_value(json_object_get(json_array_get(events, 0), "accuracy")) == 1);
    json_decref(events);
}

static void classes_without_names_are_numbered(void **state) {
    put_colours(*state);
    save_identity(*state);
    process_result result =
        process_run(*state, "predict mlp --init identity --image-size 1 --normalize none blue.png",
                    (process_options){0});
    assert_int_equal(result.status, 0);
    /* e / (e + 2), and 1 / (e + 2) */
    assert_string_equal(result.output, "blue.png: 2 57.6%, 0 21.2%, 1 21.2%\n");
}

static void bad_requests_name_their_cause(void **state) {
    static const char *const cases[][2] = {
        {"predict mlp red.png", "--init is missing"},
        {"predict mlp --init identity", "name the pictures"},
        {"predict cnn --init identity red.png", "lacks \"conv1.weight\", with which cnn starts"},
        {"predict mlp --init identity red.png absent.png", "absent.png: No such file"},
        {"predict mlp --init identity --image-size 1 red.png cut.png", "cut.png: it is truncated"},
    };
    put_colours(*state);
    save_identity(*state);
    assert_int_equal(truncate(put_picture(*state, "cut.png", "rgb.png").path, 200), 0);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        process_result result = process_run(*state, cases[i][0], (process_options){0});
        assert_process_failed(&result, 2, cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(predictions_use_the_names_and_the_preprocessing_of_the_training),
        SCRATCH_TEST(classes_without_names_are_numbered),
        SCRATCH_TEST(bad_requests_name_their_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
