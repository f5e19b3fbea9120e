#include "support/json_fields.h"

#include "support/scratch.h"
#include "support/testing.h"

#include <stdlib.h>
#include <string.h>

double number(const json_t *object, const char *key) {
    assert_true(json_is_number(json_object_get(object, key)));
    return json_number_value(json_object_get(object, key));
}

const char *string(const json_t *object, const char *key) {
    assert_true(json_is_string(json_object_get(object, key)));
    return json_string_value(json_object_get(object, key));
}

void assert_field(const json_t *object, const char *key, const char *expected) {
    char *actual = json_dumps(json_object_get(object, key), JSON_COMPACT | JSON_ENCODE_ANY);
    assert_non_null(actual);
    assert_string_equal(actual, expected);
    free(actual);
}

json_t *find_by_field(const json_t *array, const char *key, const char *words) {
    for (size_t i = 0; i < json_array_size(array); i++) {
        if (strcmp(string(json_array_get(array, i), key), words) == 0) {
            return json_array_get(array, i);
        }
    }
    fail_msg("nothing has the %s \"%s\"", key, words);
    return NULL;
}

json_t *read_json_lines(const char *path) {
    char *all = read_bytes(path, NULL);
    json_t *objects = json_array();
    for (const char *line = all; *line; line++) {
        size_t length = strcspn(line, "\n");
        assert_int_equal(json_array_append_new(objects, json_loadb(line, length, 0, NULL)), 0);
        line += length;
        assert_int_equal(*line, '\n');
    }
    free(all);
    return objects;
}
