#include "support/llama_files.h"

#include "base/shape.h"
#include "base/text.h"
#include "formats/safetensors.h"
#include "support/testing.h"

#include <jansson.h>
#include <stdlib.h>

enum { ROOM = 1024 };

scratch_name llama_file(const char *name) {
    const char *data = getenv("YOKE_TEST_DATA");
    char *folder = realpath(data ? data : "tests/data", NULL);
    assert_non_null(folder);
    scratch_name path = scratch_file(folder, phrase_format("llama/%s", name).text);
    free(folder);
    return path;
}

size_t llama_read(const char *path, const char *key, yk_dtype type, void *values, size_t room) {
    safetensors_file file;
    assert_int_equal(safetensors_open(path, &file, NULL), YK_OK);
    const safetensors_entry *entry = safetensors_find(&file, key);
    size_t count = entry ? (size_t)shape_elements(entry->shape) : 0;
    if (count == 0 || count > room) {
        fail_msg("%s has %zu elements under \"%s\"", path, count, key);
    }
    assert_int_equal(safetensors_read(&file, entry, 0, count, type, values, NULL), YK_OK);
    safetensors_close(&file);
    return count;
}

void assert_llama_result(const char *key, const float *values, size_t count, double tolerance) {
    float expected[ROOM];
    assert_int_equal(
        llama_read(llama_file("expected.safetensors").path, key, YK_F32, expected, ROOM), count);
    assert_close(key, values, expected, count, tolerance);
}

/* Training moves each tensor by more than a hundred times this tolerance. */
void assert_trained_as_peft(const char *folder) {
    scratch_name saved = scratch_file(folder, "adapter_model.safetensors");
    safetensors_file file;
    assert_int_equal(safetensors_open(saved.path, &file, NULL), YK_OK);
    assert_int_equal(file.count, 3 * 7 * 2);
    for (size_t i = 0; i < file.count; i++) {
        float values[ROOM];
        size_t count = llama_read(saved.path, file.entries[i].name, YK_F32, values, ROOM);
        assert_llama_result(phrase_format("lora.%s", file.entries[i].name).text, values, count,
                            2e-6);
    }
    safetensors_close(&file);
}

void write_changed_json(const char *from, const char *to, const char *changes) {
    json_t *object = json_load_file(from, 0, NULL);
    assert_int_equal(json_object_update_new(object, json_loads(changes, 0, NULL)), 0);
    assert_int_equal(json_dump_file(object, to, 0), 0);
    json_decref(object);
}
