#include "support/command_runs.h"

#include "base/shape.h"
#include "formats/safetensors.h"

#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>

/* A sample's class is the row of its picture that is bright. */
static void draw_samples(float *inputs, int32_t *labels) {
    float *noise = random_floats((size_t)SAMPLES * PIXELS, 1);
    for (int i = 0; i < SAMPLES * PIXELS; i++) {
        labels[i / PIXELS] = i / PIXELS % CLASSES;
        inputs[i] =
            0.1F * fabsf(noise[i]) + (i % PIXELS / SIDE == 3 * labels[i / PIXELS] ? .8F : 0);
    }
    free(noise);
}

static void write_idx_part(const char *folder, const char *prefix, int count, const float *inputs,
                           const int32_t *labels) {
    uint8_t pixels[SAMPLES * PIXELS];
    uint8_t classes[SAMPLES];
    for (int i = 0; i < count * PIXELS; i++) {
        pixels[i] = (uint8_t)(255 * inputs[i]);
        classes[i / PIXELS] = (uint8_t)labels[i / PIXELS];
    }
    write_idx(scratch_file(folder, phrase_format("idx/%s-images-idx3-ubyte.gz", prefix).text).path,
              0x08, YK_SHAPE(count, SIDE, SIDE), pixels, (size_t)count * PIXELS);
    write_idx(scratch_file(folder, phrase_format("idx/%s-labels-idx1-ubyte", prefix).text).path,
              0x08, YK_SHAPE(count), classes, (size_t)count);
}

int make_folder(void **state) {
    assert_int_equal(scratch_create(state), 0);
    assert_int_equal(mkdir(scratch_file(*state, "idx").path, 0700), 0);
    assert_int_equal(mkdir(scratch_file(*state, "out").path, 0700), 0);
    write_bytes(scratch_file(*state, "out/weights").path, "old", 3);
    float inputs[SAMPLES * PIXELS];
    int32_t labels[SAMPLES];
    draw_samples(inputs, labels);
    write_idx_part(*state, "train", SAMPLES, inputs, labels);
    write_idx_part(*state, "t10k", TEST_SAMPLES, inputs, labels);
    labels[SAMPLES - 1] = YK_IGNORED_LABEL;
    write_samples(scratch_file(*state, "data.safetensors").path, inputs,
                  YK_SHAPE(SAMPLES, 1, SIDE, SIDE), labels, SAMPLES);
    return 0;
}

void assert_nothing_written(const char *folder) {
    char *content = read_bytes(scratch_file(folder, "out/weights").path, NULL);
    assert_string_equal(content, "old");
    free(content);
    assert_int_equal(scratch_count(scratch_file(folder, "out").path), 1);
}

void assert_fails(const char *folder, const char *line, int status, const char *expected) {
    process_result result = process_run(folder, line, (process_options){0});
    assert_process_failed(&result, status, expected);
    assert_nothing_written(folder);
}

void run_well(const char *folder, const char *line) {
    json_decref(process_events(folder, line));
}

phrase outline(const json_t *events) {
    phrase letters = {""};
    for (size_t i = 0; i < json_array_size(events) && i + 1 < sizeof letters.text; i++) {
        letters.text[i] = *string(json_array_get(events, i), "event");
    }
    return letters;
}

void read_tensor(const char *folder, const char *file_name, const char *name, yk_shape shape,
                 float *values) {
    safetensors_file file;
    assert_int_equal(safetensors_open(scratch_file(folder, file_name).path, &file, NULL), YK_OK);
    const safetensors_entry *entry = safetensors_find(&file, name);
    assert_true(entry && shape_equal(entry->shape, shape));
    assert_int_equal(
        safetensors_read(&file, entry, 0, (size_t)shape_elements(shape), YK_F32, values, NULL),
        YK_OK);
    safetensors_close(&file);
}

void name_test_device(void) {
    phrase device = phrase_format("%s", test_device());
    setenv("YOKE_DEVICES", device.text, 1);
}

phrase devices_option(int count) {
    phrase option = {"--devices"};
    for (int i = 0; i < count; i++) {
        option = phrase_format("%s%s%s", option.text, i ? "," : " ", test_device());
    }
    return option;
}
