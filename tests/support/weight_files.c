#include "support/weight_files.h"

#include "support/testing.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

void assert_number(yk_context *yk, const char *name, float expected) {
    float value = 0;
    assert_int_equal(yk_parameter_read(yk, name, &value, sizeof value), YK_OK);
    assert_true(value == expected);
}

yk_status use_parameter(yk_context *yk, const char *name) {
    yk_step_begin(yk);
    yk_parameter(yk, name, YK_SHAPE(1), NULL);
    return yk_step_end(yk);
}

scratch_name write_named(const char *folder, const char *file, const char *const *names) {
    float values[16];
    text header = {0};
    size_t count = 0;
    for (; names[count]; count++) {
        int length = (int)strcspn(names[count], " ");
        values[count] = strtof(names[count] + length, NULL);
        text_add(&header, "%s\"%.*s\":{\"dtype\":\"F32\",\"shape\":[1],\"data_offsets\":[%zu,%zu]}",
                 count ? "," : "{", length, names[count], 4 * count, 4 * count + 4);
    }
    text_add(&header, "}");
    scratch_name name = scratch_file(folder, file);
    write_safetensors(name.path, text_string(&header), values, count * sizeof *values);
    text_free(&header);
    return name;
}

void assert_load_refused(yk_context *yk, const char *path, const yk_weights_options *options,
                         const char *expected) {
    size_t count = yk_parameter_count(yk);
    assert_int_equal(yk_weights_load(yk, path, options), YK_ERROR_INPUT);
    assert_contains(yk_error(yk), expected);
    assert_int_equal(yk_parameter_count(yk), count);
}

void assert_keys(const char *path, const char *expected) {
    yk_weights *weights = NULL;
    assert_int_equal(yk_weights_open(path, &weights, NULL), YK_OK);
    text keys = {0};
    for (size_t i = 0; yk_weights_at(weights, i); i++) {
        text_add(&keys, "%s%s", i ? " " : "", yk_weights_at(weights, i)->key);
    }
    assert_string_equal(text_string(&keys), expected);
    text_free(&keys);
    yk_weights_close(weights);
}
