/* The programs of examples/, as they are built, against PyTorch programs of the same structure. */
#include "support/contexts.h"
#include "support/process.h"
#include "support/references.h"
#include "support/runs.h"
#include "support/testing.h"

#include "base/numbers.h"
#include "base/text.h"

#include <png.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH = 64, DEVICES = 4, MAX_REPORTS = 8 };

/* What an example printed. Each report has the usage of all devices since the one before. */
typedef struct printed {
    process_result process;
    yk_device_usage reports[MAX_REPORTS][DEVICES];
    size_t report_count;
} printed;

/* Puts a copy of a recorded file in the folder that the example runs in. */
static void provide(const char *folder, const char *recorded, const char *name) {
    run source = run_open(recorded, folder);
    size_t size;
    char *bytes = read_bytes(source.recorded.input.path, &size);
    write_bytes(scratch_file(folder, name).path, bytes, size);
    free(bytes);
    run_close(&source);
}

static uint64_t number_after(const char *line, const char *words) {
    assert_contains(line, words);
    return strtoull(strstr(line, words) + strlen(words), NULL, 10);
}

static void parse_output(run *r, int devices, printed *out) {
    yk_device_usage totals[DEVICES] = {{0}};
    char *copy = strdup(out->process.output);
    for (char *rest = copy; rest;) {
        const char *line = strsep(&rest, "\n");
        if (strstr(line, ": loss ")) {
            run_note_loss(r, strtof(strstr(line, ": loss ") + strlen(": loss "), NULL));
        } else if (strncmp(line, "after ", strlen("after ")) == 0) {
            uint64_t d = number_after(line, ": device ");
            assert_true(d < (uint64_t)devices && out->report_count < MAX_REPORTS);
            yk_device_usage now = {.samples = number_after(line, "samples "),
                                   .work = number_after(line, "work ")};
            out->reports[out->report_count][d] = (yk_device_usage){
                .samples = now.samples - totals[d].samples, .work = now.work - totals[d].work};
            totals[d] = now;
            out->report_count += d + 1 == (uint64_t)devices;
        }
    }
    free(copy);
}

static printed launch(run *r, const char *example, const char *arguments, int devices) {
    print_message("%s %s, on %d\n", example, arguments, devices);
    text variable = {0};
    for (int d = 0; d < devices; d++) {
        text_add(&variable, "%s%s", d ? "," : "YOKE_DEVICES=", test_device());
    }
    const char *environment[] = {text_string(&variable), NULL};
    printed out = {process_run(r->folder, arguments,
                               (process_options){.example = example, .environment = environment})};
    text_free(&variable);
    assert_int_equal(out.process.status, 0);
    parse_output(r, devices, &out);
    return out;
}

static printed launch_and_match(run *r, const char *example, const char *arguments, int devices) {
    printed out =
        launch(r, example, phrase_format("%s weights.safetensors", arguments).text, devices);
    run_assert_match(r);
    return out;
}

/* Report by report, four devices must each have 16 rows of every batch, and must divide the work
 * that one device has alone rather than repeat it. Gives what they printed. */
static printed assert_matches_on_one_and_four(run *r, const char *example, const char *arguments,
                                              const uint64_t *batches, size_t reports) {
    printed one = launch_and_match(r, example, arguments, 1);
    printed four = launch_and_match(r, example, arguments, DEVICES);
    assert_int_equal(one.report_count, reports);
    assert_int_equal(four.report_count, reports);
    for (size_t i = 0; i < reports; i++) {
        assert_int_equal(one.reports[i][0].samples, batches[i] * BATCH);
        for (int d = 0; d < DEVICES; d++) {
            assert_equal_part(&four.reports[i][d], DEVICES, batches[i] * BATCH,
                              one.reports[i][0].work);
        }
    }
    return four;
}

static void a_backbone_and_a_classifier_match_at_200_and_100003_classes(void **state) {
    static const char *const classes[] = {"200", "100003"};
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        run r = run_open(phrase_format("classes_%s", classes[i]).text, *state);
        phrase arguments = phrase_format("%s 3", classes[i]);
        assert_matches_on_one_and_four(&r, "small_classifier", arguments.text, (uint64_t[]){3}, 1);
        launch_and_match(&r, "small_classifier", arguments.text, 2);
        launch_and_match(&r, "small_classifier", arguments.text, 3);
        run_close(&r);
    }
}

static void two_models_match_in_every_placement(void **state) {
    run r = run_open("two_models", *state);
    provide(*state, "two_models", "data.safetensors");
    provide(*state, "pretrained", "mlp.safetensors");
    assert_matches_on_one_and_four(&r, "two_models", "data.safetensors mlp.safetensors data 5",
                                   (uint64_t[]){5}, 1);
    printed out =
        launch_and_match(&r, "two_models", "data.safetensors mlp.safetensors pipeline 5", 2);
    for (int stage = 0; stage < 2; stage++) {
        assert_int_equal(out.reports[0][stage].samples, 5 * BATCH);
    }
    assert_int_equal(setenv("YOKE_PROFILE_DIR", *state, 1), 0);
    out = launch_and_match(&r, "two_models", "data.safetensors mlp.safetensors auto 5", 2);
    assert_contains(out.process.errors, "pipeline");
    run_close(&r);
}

static void a_model_with_its_loss_inside_matches_and_proves_itself(void **state) {
    run r = run_open("loss_inside", *state);
    printed out = assert_matches_on_one_and_four(&r, "loss_inside", "5", (uint64_t[]){5}, 1);
    assert_contains(out.process.output, "gradient slope differs from one device's by");
    assert_contains(out.process.output, "the slope's gradient is -2.04712");
    run_close(&r);
}

static void assert_picture_matches(const run *r, const char *path) {
    yk_shape shape;
    int32_t *expected = run_read(r, "picture", &shape);
    png_image image = {.version = PNG_IMAGE_VERSION};
    assert_true(png_image_begin_read_from_file(&image, path));
    assert_int_equal(image.format, PNG_FORMAT_GRAY);
    assert_int_equal(image.height, shape.dims[0]);
    assert_int_equal(image.width, shape.dims[1]);
    size_t count = (size_t)image.height * image.width;
    png_byte *greys = calloc(count, 1);
    assert_true(png_image_finish_read(&image, NULL, greys, 0, NULL));
    for (size_t i = 0; i < count; i++) {
        assert_true(abs(greys[i] - expected[i]) <= 1);
    }
    free(greys);
    free(expected);
}

static void the_autoencoder_matches_and_draws_its_reconstructions(void **state) {
    run r = run_open("autoencoder", *state);
    provide(*state, "autoencoder", "data.safetensors");
    assert_matches_on_one_and_four(&r, "autoencoder", "data.safetensors out.png 5",
                                   (uint64_t[]){5 + 1}, 1);
    assert_picture_matches(&r, scratch_file(*state, "out.png").path);
    run_close(&r);
}

static void every_entry_point_matches_with_16_rows_on_each_of_four_devices(void **state) {
    /* Training, `encode`, `refine` three times, and `classify`. */
    static const uint64_t batches[] = {5, 1, 1, 1, 1, 1};
    run r = run_open("entry_points", *state);
    provide(*state, "entry_points", "data.safetensors");
    assert_matches_on_one_and_four(&r, "entry_points", "data.safetensors 5", batches,
                                   COUNT_OF(batches));
    run_close(&r);
}

/* A cancelled context saves nothing, so the losses have to do. */
static void the_embedded_library_matches_until_it_is_cancelled(void **state) {
    for (int devices = 1; devices <= DEVICES; devices *= DEVICES) {
        run r = run_open("embedded", *state);
        printed out = launch(&r, "embedded", "5", devices);
        assert_true(run_loss_error(&r) <= 1);
        assert_contains(out.process.errors, "[yoke] ");
        assert_contains(out.process.errors, "cancelled");
        run_close(&r);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_backbone_and_a_classifier_match_at_200_and_100003_classes),
        SCRATCH_TEST(two_models_match_in_every_placement),
        SCRATCH_TEST(a_model_with_its_loss_inside_matches_and_proves_itself),
        SCRATCH_TEST(the_autoencoder_matches_and_draws_its_reconstructions),
        SCRATCH_TEST(every_entry_point_matches_with_16_rows_on_each_of_four_devices),
        SCRATCH_TEST(the_embedded_library_matches_until_it_is_cancelled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
