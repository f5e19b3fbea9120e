/* Loading and saving parameters. */
#include "support/contexts.h"
#include "support/scratch.h"
#include "support/testing.h"
#include "support/weight_files.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "formats/safetensors.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <yoke/yoke.h>

/* An F32 [1] of 2.0 under the first name, and an I64 scalar under the second. */
static scratch_name write_weights(const char *folder, const char *first, const char *second,
                                  int64_t counter) {
    scratch_name name = scratch_file(folder, "weights.safetensors");
    text header = {0};
    text_add(&header,
             "{\"%s\":{\"dtype\":\"F32\",\"shape\":[1],\"data_offsets\":[8,12]},"
             "\"%s\":{\"dtype\":\"I64\",\"shape\":[],\"data_offsets\":[0,8]},"
             "\"empty\":{\"dtype\":\"F32\",\"shape\":[0],\"data_offsets\":[0,0]}}",
             first, second);
    write_safetensors(name.path, text_string(&header), (int64_t[]){counter, 0x40000000}, 12);
    text_free(&header);
    return name;
}

static void wrapper_prefixes_are_dropped_and_the_scope_is_added(void **state) {
    scratch_name file = write_weights(*state, "_orig_mod.module.a", "module._orig_mod.n", -7);
    yk_context *yk = open_devices(2, NULL);
    assert_int_equal(yk_weights_load(yk, file.path, YK_OPTIONS(yk_weights_options, .scope = "net")),
                     YK_OK);
    assert_int_equal(yk_parameter_count(yk), 2);
    assert_number(yk, "net.a", 2);
    int32_t counter = 0;
    assert_int_equal(yk_parameter_read(yk, "net.n", &counter, sizeof counter), YK_OK);
    assert_true(counter == -7);
    assert_int_equal(use_parameter(yk, "net.a"), YK_OK);
    assert_int_equal(use_parameter(yk, "head.a"), YK_OK);
    assert_int_equal(use_parameter(yk, "net.b"), YK_ERROR_INPUT);
    assert_contains(yk_error(yk), file.path);
    yk_close(yk);
}

static void missing_names_can_be_allowed(void **state) {
    scratch_name file = write_weights(*state, "a", "n", 0);
    yk_context *yk = open_devices(1, NULL);
    assert_int_equal(use_parameter(yk, "early"), YK_OK);
    assert_int_equal(
        yk_weights_load(yk, file.path, YK_OPTIONS(yk_weights_options, .allow_missing = true)),
        YK_OK);
    assert_int_equal(use_parameter(yk, "a"), YK_OK);
    assert_int_equal(use_parameter(yk, "b"), YK_OK);
    yk_close(yk);
}

static void a_refused_file_changes_nothing(void **state) {
    static const struct {
        const char *second;
        int64_t counter;
        const char *expected;
    } cases[] = {{"n", INT64_C(1) << 40, "32-bit"}, {"z", 0, "\"z\""}};
    yk_context *yk = open_devices(1, NULL);
    assert_int_equal(yk_parameter_write(yk, "a", &(float){1}, YK_F32, YK_SHAPE(1)), YK_OK);
    assert_int_equal(yk_parameter_write(yk, "z", (int32_t[2]){0}, YK_I32, YK_SHAPE(2)), YK_OK);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        scratch_name file = write_weights(*state, "a", cases[i].second, cases[i].counter);
        assert_int_equal(yk_weights_load(yk, file.path, NULL), YK_ERROR_INPUT);
        assert_contains(yk_error(yk), file.path);
        assert_contains(yk_error(yk), cases[i].expected);
        assert_number(yk, "a", 1);
        assert_int_equal(yk_parameter_count(yk), 2);
    }
    assert_int_equal(use_parameter(yk, "new"), YK_OK);
    yk_close(yk);
}

static void saving_what_was_loaded_gives_the_same_bytes_on_any_devices(void **state) {
    scratch_name files[] = {write_weights(*state, "a", "n", 5), scratch_file(*state, "one"),
                            scratch_file(*state, "four")};
    for (int i = 0; i < 2; i++) {
        yk_context *yk = open_devices(i ? 4 : 1, NULL);
        assert_int_equal(yk_weights_load(yk, files[i].path, NULL), YK_OK);
        assert_int_equal(yk_weights_save(yk, files[i + 1].path, NULL), YK_OK);
        assert_int_equal(yk_weights_save(yk, *state, NULL), YK_ERROR_OUTPUT);
        yk_close(yk);
    }
    assert_true(same_bytes(files[1].path, files[2].path));
    safetensors_file saved;
    assert_int_equal(safetensors_open(files[2].path, &saved, NULL), YK_OK);
    const safetensors_entry *entry = safetensors_find(&saved, "n");
    int32_t counter = 0;
    assert_int_equal(entry->type, ELEMENT_I64);
    assert_int_equal(entry->shape.rank, 0);
    assert_int_equal(safetensors_read(&saved, entry, 0, 1, YK_I32, &counter, NULL), YK_OK);
    assert_int_equal(counter, 5);
    safetensors_close(&saved);
}

static void a_part_is_loaded_and_saved_under_another_prefix(void **state) {
    scratch_name file = WRITE_NAMED(*state, "in", "body.a 1", "body.b 2", "bodyguard 3", "top 4");
    yk_context *yk = open_devices(1, NULL);
    assert_load_refused(yk, file.path, YK_OPTIONS(yk_weights_options, .file_scope = "bod"),
                        "\"bod\"");
    assert_load_refused(yk, file.path, YK_OPTIONS(yk_weights_options, .filter = "top,tpo"),
                        "\"tpo\"");
    assert_ok(yk, yk_weights_load(yk, file.path,
                                  YK_OPTIONS(yk_weights_options, .scope = "encoder.",
                                             .file_scope = "body", .filter = "!*.b,!absent")));
    assert_int_equal(yk_parameter_count(yk), 1);
    assert_number(yk, "encoder.a", 1);
    assert_ok(yk, use_parameter(yk, "encoder.a"));
    assert_int_equal(use_parameter(yk, "encoder.c"), YK_ERROR_INPUT);
    assert_ok(yk, use_parameter(yk, "encoder.b"));
    assert_ok(yk, use_parameter(yk, "encoder.bn.num_batches_tracked"));
    assert_ok(yk, use_parameter(yk, "decoder.a"));

    assert_ok(
        yk, yk_weights_save(yk, file.path,
                            YK_OPTIONS(yk_weights_options, .scope = "encoder", .filter = "!*.bn")));
    assert_keys(file.path, "a b");
    assert_int_equal(
        yk_weights_save(yk, file.path, YK_OPTIONS(yk_weights_options, .scope = "encodr")),
        YK_ERROR_ARGUMENT);
    assert_keys(file.path, "a b");
    assert_ok(
        yk, yk_weights_save(yk, file.path,
                            YK_OPTIONS(yk_weights_options, .file_scope = "net", .filter = "*.a")));
    assert_keys(file.path, "net.decoder.a net.encoder.a");
    yk_close(yk);
}

static void missing_and_misshapen_entries_are_listed_together(void **state) {
    yk_context *yk = open_devices(1, NULL);
    assert_ok(yk, use_parameter(yk, "absent"));
    assert_ok(yk, yk_parameter_write(yk, "wide", (float[2]){0}, YK_F32, YK_SHAPE(2)));
    assert_load_refused(yk, WRITE_NAMED(*state, "in", "new", "wide").path, NULL,
                        "2 of the model's parameters: \"absent\" is missing; \"wide\" is f32 [1] "
                        "there, but f32 [2]");
    yk_close(yk);
}

static void keep_notice(void *notices, const char *message) {
    text_add(notices, "%s\n", message);
}

static void a_head_of_another_size_is_replaced_with_a_notice(void **state) {
    scratch_name file =
        WRITE_NAMED(*state, "in", "fc.weight 2", "fc.bias 3", "fc2.weight 4", "body");
    for (int64_t classes = 1; classes <= 2; classes++) {
        text notices = {0};
        yk_context *yk =
            open_devices(1, YK_OPTIONS(yk_options, .on_notice = keep_notice, .user = &notices));
        assert_ok(
            yk, yk_weights_load(yk, file.path,
                                YK_OPTIONS(yk_weights_options, .head = "fc", .classes = classes)));
        assert_int_equal(yk_parameter_count(yk), classes == 1 ? 4 : 2);
        assert_int_equal(strstr(text_string(&notices), "\"fc\" is replaced by a new one with 2") !=
                             NULL,
                         classes == 2);
        yk_step_begin(yk);
        yk_parameter(yk, "fc.bias", YK_SHAPE(classes), NULL);
        yk_parameter(yk, "body", YK_SHAPE(1), NULL);
        assert_ok(yk, yk_step_end(yk));
        assert_contains(text_string(&notices), "fc2.weight"); /* as unused */
        assert_int_equal(use_parameter(yk, "fc2.bias"), YK_ERROR_INPUT);
        yk_close(yk);
        text_free(&notices);
    }
}

static void a_tied_weight_is_one_parameter_under_two_keys(void **state) {
    const yk_text_pair tie = {"head", "table"};
    const yk_weights_options *tied = YK_OPTIONS(yk_weights_options, .ties = &tie, .tie_count = 1);
    yk_context *yk = open_devices(1, NULL);
    assert_load_refused(yk, WRITE_NAMED(*state, "in", "head 1", "table 2").path, tied, "ties them");
    scratch_name file = WRITE_NAMED(*state, "in", "head 3");
    for (int round = 0; round < 2; round++) {
        assert_ok(yk, yk_weights_load(yk, file.path, tied));
        assert_int_equal(yk_parameter_count(yk), 1);
        assert_number(yk, "table", 3);
        assert_ok(yk, yk_weights_save(yk, file.path, tied));
        assert_keys(file.path, "head table");
    }
    yk_close(yk);
}

static void metadata_is_kept_as_text(void **state) {
    scratch_name file = scratch_file(*state, "out");
    yk_text_pair note = {"a \"note\"", "é\n\\"};
    const yk_weights_options *noted =
        YK_OPTIONS(yk_weights_options, .metadata = &note, .metadata_count = 1);
    yk_context *yk = open_devices(1, NULL);
    assert_ok(yk, yk_weights_save(yk, file.path, noted));
    note.value = "\xFF";
    assert_int_equal(yk_weights_save(yk, file.path, noted), YK_ERROR_ARGUMENT);
    yk_weights *weights = NULL;
    assert_int_equal(yk_weights_open(file.path, &weights, NULL), YK_OK);
    assert_string_equal(yk_weights_metadata(weights, note.key), "é\n\\");
    assert_string_equal(yk_weights_metadata(weights, "format"), "pt");
    assert_null(yk_weights_metadata(weights, "absent"));
    assert_string_equal(yk_weights_describe(weights)->folder, *state);
    yk_weights_close(weights);
    write_safetensors(file.path, "{\"__metadata__\":{\"yoke.recipe\":\"{}\"}}", "", 0);
    assert_load_refused(yk, file.path, NULL, "\"yoke.recipe\" is damaged");
    yk_close(yk);
}

static void shards_load_through_their_index_or_their_folder(void **state) {
    static const char *const refused[][2] = {
        {"{\"weight_map\":{\"a\":\"1.safetensors\",\"c\":\"1.safetensors\"}}", "which lacks it"},
        {"{\"weight_map\":{\"a\":\"1.safetensors\",\"d\":\"gone\"}}", "gone: No such file"},
        {"{\"weight_map\":{\"a\":\"../1.safetensors\"}}", "in the same folder"},
        {"{\"weight_map\":{\"a\":1}}", "in the same folder"},
        {"{\"n_layer\":6}", "no \"weight_map\""},
        {"{\n\"weight_map\":", "line 2"},
    };
    yk_context *yk = open_devices(1, NULL);
    assert_load_refused(yk, *state, NULL, "without a .safetensors file");
    write_bytes(scratch_file(*state, "pytorch_model.bin").path, "PK\3\4 and so on.", 16);
    assert_load_refused(yk, *state, NULL, "safetensors.torch.save_file");
    WRITE_NAMED(*state, "1.safetensors", "a 1", "b 2");
    assert_keys(*state, "a b");
    WRITE_NAMED(*state, "2.safetensors", "c 3");
    assert_load_refused(yk, *state, NULL, "both 1.safetensors and 2.safetensors");
    scratch_name index = scratch_file(*state, "model.safetensors.index.json");
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        write_bytes(index.path, refused[i][0], strlen(refused[i][0]));
        assert_load_refused(yk, index.path, NULL, refused[i][1]);
    }
    assert_int_equal(truncate(index.path, 100000001), 0);
    assert_load_refused(yk, index.path, NULL, "the limit for an index");
    const char *good =
        "\xEF\xBB\xBF{\"metadata\":{\"total_size\":12},\r\n\"weight_map\":{\"a\":\"1.safetensors\","
        "\"c\":\"2.safetensors\",\"b\":\"1.safetensors\"}}\r\n";
    write_bytes(index.path, good, strlen(good));
    assert_ok(yk, yk_weights_load(yk, *state, NULL));
    assert_number(yk, "b", 2);
    assert_number(yk, "c", 3);
    yk_close(yk);
}

enum { LONG_COUNT = 5000011 }; /* more than a piece holds */

/* "a" is 2.0, and "long" counts its elements modulo 251. */
static scratch_name write_long(const char *folder) {
    uint8_t *data = malloc(4 + LONG_COUNT);
    memcpy(data, &(float){2}, 4);
    for (size_t i = 0; i < LONG_COUNT; i++) {
        data[4 + i] = (uint8_t)(i % 251);
    }
    scratch_name name = scratch_file(folder, "long");
    write_safetensors(
        name.path,
        "{\"a\":{\"dtype\":\"F32\",\"shape\":[1],\"data_offsets\":[0,4]},"
        "\"long\":{\"dtype\":\"U8\",\"shape\":[5000011],\"data_offsets\":[4,5000015]}}",
        data, 4 + LONG_COUNT);
    free(data);
    return name;
}

static void a_long_tensor_travels_in_pieces_through_small_buffers(void **state) {
    scratch_name file = write_long(*state);
    yk_context *yk = open_devices(2, YK_OPTIONS(yk_options, .max_buffer_bytes = 3 * MIB));
    assert_ok(yk, yk_weights_load(yk, file.path, NULL));
    assert_ok(yk, yk_weights_save(yk, file.path, NULL));
    yk_close(yk);
    size_t bytes = 0;
    char *saved = read_bytes(file.path, &bytes);
    const char *values = saved + bytes - sizeof(float) - LONG_COUNT * sizeof(int64_t);
    size_t wrong = 0;
    for (size_t i = 0; i < LONG_COUNT; i++) {
        wrong += memcmp(values + i * sizeof(int64_t), &(uint64_t){i % 251}, sizeof(int64_t)) != 0;
    }
    assert_int_equal(wrong, 0);
    free(saved);
}

static void a_file_that_exceeds_the_devices_changes_nothing(void **state) {
    yk_context *yk = open_devices(1, YK_OPTIONS(yk_options, .max_memory_bytes = 16 * MIB));
    assert_ok(yk, yk_parameter_write(yk, "a", &(float){1}, YK_F32, YK_SHAPE(1)));
    assert_int_equal(yk_weights_load(yk, write_long(*state).path, NULL), YK_ERROR_MEMORY);
    assert_int_equal(yk_parameter_count(yk), 1);
    assert_number(yk, "a", 1);
    assert_ok(yk, use_parameter(yk, "new"));
    yk_close(yk);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(wrapper_prefixes_are_dropped_and_the_scope_is_added),
        SCRATCH_TEST(missing_names_can_be_allowed),
        SCRATCH_TEST(a_refused_file_changes_nothing),
        SCRATCH_TEST(saving_what_was_loaded_gives_the_same_bytes_on_any_devices),
        SCRATCH_TEST(a_part_is_loaded_and_saved_under_another_prefix),
        SCRATCH_TEST(missing_and_misshapen_entries_are_listed_together),
        SCRATCH_TEST(a_head_of_another_size_is_replaced_with_a_notice),
        SCRATCH_TEST(a_tied_weight_is_one_parameter_under_two_keys),
        SCRATCH_TEST(metadata_is_kept_as_text),
        SCRATCH_TEST(shards_load_through_their_index_or_their_folder),
        SCRATCH_TEST(a_long_tensor_travels_in_pieces_through_small_buffers),
        SCRATCH_TEST(a_file_that_exceeds_the_devices_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
