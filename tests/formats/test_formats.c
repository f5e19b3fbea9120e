/* safetensors and IDX, against bytes that are written out here. */
#include "support/scratch.h"
#include "support/testing.h"

#include "base/numbers.h"
#include "base/random.h"
#include "base/shape.h"
#include "formats/idx.h"
#include "formats/safetensors.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define ENTRY(name, type, shape, begin, end)                                                      \
    "\"" name "\":{\"dtype\":\"" type "\",\"shape\":" shape ",\"data_offsets\":[" #begin "," #end \
    "]}"

static void assert_refused(const char *path, const char *expected) {
    safetensors_file file;
    yk_failure failure;
    assert_int_equal(safetensors_open(path, &file, &failure), YK_ERROR_INPUT);
    assert_contains(failure.message, path);
    assert_contains(failure.message, expected);
}

static yk_status read_vector(const char *folder, const char *type, const void *raw, size_t size,
                             size_t count, yk_dtype wanted, void *values) {
    scratch_name name = scratch_file(folder, "vector");
    phrase header =
        phrase_format("{\"v\":{\"dtype\":\"%s\",\"shape\":[%zu],\"data_offsets\":[0,%zu]}}", type,
                      count, count * size);
    write_safetensors(name.path, header.text, raw, count * size);
    safetensors_file file;
    assert_int_equal(safetensors_open(name.path, &file, NULL), YK_OK);
    yk_status status = safetensors_read(&file, file.entries, 0, count, wanted, values, NULL);
    safetensors_close(&file);
    return status;
}

static void every_type_converts_to_f32(void **state) {
    const struct {
        const char *type;
        const void *raw;
        size_t size;
        float expected[3];
    } cases[] = {
        {"F64", (double[]){0.1, -2, 1e300}, 8, {0.1F, -2, INFINITY}},
        {"F32", (float[]){0.1F, -0.0F, 3}, 4, {0.1F, -0.0F, 3}},
        {"F16", (uint16_t[]){0x3C00, 0xFBFF, 0x0001}, 2, {1, -65504, 0x1p-24F}},
        {"F16", (uint16_t[]){0x8000, 0xFC00, 0x0400}, 2, {-0.0F, -INFINITY, 0x1p-14F}},
        {"BF16", (uint16_t[]){0x3F80, 0xC049, 0x7F80}, 2, {1, -3.140625F, INFINITY}},
        {"I64", (int64_t[]){INT64_MIN, -1, 5}, 8, {-0x1p63F, -1, 5}},
        {"I32", (int32_t[]){INT32_MIN, -1, 5}, 4, {-0x1p31F, -1, 5}},
        {"I16", (int16_t[]){-32768, -1, 258}, 2, {-32768, -1, 258}},
        {"I8", (int8_t[]){-128, -1, 127}, 1, {-128, -1, 127}},
        {"U64", (uint64_t[]){UINT64_MAX, 0, 5}, 8, {0x1p64F, 0, 5}},
        {"U32", (uint32_t[]){UINT32_MAX, 0, 5}, 4, {0x1p32F, 0, 5}},
        {"U16", (uint16_t[]){65535, 0, 258}, 2, {65535, 0, 258}},
        {"U8", (uint8_t[]){255, 0, 5}, 1, {255, 0, 5}},
        {"BOOL", (uint8_t[]){1, 0, 1}, 1, {1, 0, 1}},
    };
    float values[3];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(
            read_vector(*state, cases[i].type, cases[i].raw, cases[i].size, 3, YK_F32, values),
            YK_OK);
        assert_memory_equal(values, cases[i].expected, sizeof values);
    }
    assert_int_equal(read_vector(*state, "F16", &(uint16_t){0x7E00}, 2, 1, YK_F32, values), YK_OK);
    assert_true(isnan(values[0]));
}

static void integers_must_fit_32_bits(void **state) {
    int32_t values[3];
    const int64_t extremes[] = {INT32_MIN, -100, INT32_MAX};
    assert_int_equal(read_vector(*state, "I64", extremes, 8, 3, YK_I32, values), YK_OK);
    assert_memory_equal(values, ((int32_t[]){INT32_MIN, -100, INT32_MAX}), sizeof values);
    const struct {
        const char *type;
        size_t size;
        int64_t bits;
    } cases[] = {{"I64", 8, INT32_MAX + 1LL},
                 {"I64", 8, INT32_MIN - 1LL},
                 {"U64", 8, -1},
                 {"U32", 4, INT32_MAX + 1LL}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(
            read_vector(*state, cases[i].type, &cases[i].bits, cases[i].size, 1, YK_I32, values),
            YK_ERROR_INPUT);
    }
}

static void scalars_empty_tensors_metadata_and_padding_are_read(void **state) {
    scratch_name name = scratch_file(*state, "odd");
    write_safetensors(name.path,
                      "{" ENTRY("scalar", "F32", "[]", 1, 5) ",\"__metadata__\":{\"a\":\"b\"}," //
                      ENTRY("empty", "I64", "[3,0]", 1, 1) "," ENTRY("byte", "U8", "[1]", 0, 1) //
                      "}   ",
                      "\7\0\0\x20\x40", 5);
    safetensors_file file;
    assert_int_equal(safetensors_open(name.path, &file, NULL), YK_OK);
    assert_int_equal(file.count, 3);
    assert_null(safetensors_find(&file, "__metadata__"));
    assert_string_equal(shape_phrase(safetensors_find(&file, "empty")->shape).text, "[3, 0]");
    const safetensors_entry *scalar = safetensors_find(&file, "scalar");
    float value = 0;
    assert_int_equal(scalar->shape.rank, 0);
    assert_int_equal(safetensors_read(&file, scalar, 0, 1, YK_F32, &value, NULL), YK_OK);
    assert_true(value == 2.5F);
    safetensors_close(&file);
}

static void headers_that_break_the_specification_are_refused(void **state) {
    static const struct {
        const char *header;
        size_t bytes;
        const char *expected;
    } cases[] = {
        {"{" ENTRY("a", "F32", "[2]", 0, 8) "}", 7, "truncated"},
        {"{" ENTRY("a", "F32", "[2]", 0, 8) "}", 9, "follow its last tensor"},
        {"{" ENTRY("a", "F32", "[1]", 4, 8) "}", 8, "hole"},
        {"{" ENTRY("a", "F32", "[2]", 0, 8) "," ENTRY("b", "F32", "[1]", 4, 8) "}", 8, "overlaps"},
        {"{" ENTRY("a", "F32", "[1]", 0, 4) "," ENTRY("a", "F32", "[1]", 4, 8) "}", 8, "duplicate"},
        {"{" ENTRY("a", "F32", "[3]", 0, 8) "}", 8, "12 bytes"},
        {"{" ENTRY("a", "F32", "[1]", 4, 0) "}", 4, "offsets are 4 and 0"},
        {"{" ENTRY("a", "F32", "[1]", -4, 0) "}", 0, "offsets are -4 and 0"},
        {"{" ENTRY("a", "F32", "[1]", 9223372036854775803, 9223372036854775807) "}", 4, "hole"},
        {"{" ENTRY("a", "F32", "[4294967296,4294967296]", 0, 0) "}", 0, "impossible shape"},
        {"{" ENTRY("a", "F32", "[-1,-1]", 0, 4) "}", 4, "impossible shape"},
        {"{" ENTRY("a", "F32", "[0.5]", 0, 0) "}", 0, "impossible shape"},
        {"{" ENTRY("a", "F32", "1", 0, 4) "}", 4, "impossible shape"},
        {"{" ENTRY("a", "F32", "[1,1,1,1,1,1,1]", 0, 4) "}", 4, "7 axes"},
        {"{" ENTRY("a", "Q64", "[1]", 0, 8) "}", 8, "Q64"},
        {"{" ENTRY("\xFF", "F32", "[1]", 0, 4) "}", 4, "0xff"},
        {"{\"a\":{\"dtype\":\"F32\",\"shape\":[]}}", 4, "data_offsets"},
        {"{\"a\":1}", 0, "entry \"a\""},
        {"{\"__metadata__\":{\"epoch\":1}}", 0, "metadata"},
        {"{}x", 0, "in its header"},
        {"[]", 0, "does not start with"},
    };
    scratch_name name = scratch_file(*state, "bad");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_safetensors(name.path, cases[i].header, (char[16]){0}, cases[i].bytes);
        assert_refused(name.path, cases[i].expected);
    }
}

static void other_kinds_of_file_are_named(void **state) {
    static const struct {
        char start[12];
        const char *expected;
    } cases[] = {
        {"PK\3\4\0\0\10\10\0\0", "safetensors.torch.save_file"},
        {"\x80\2\x8A\x0Al\xFC\x9C\x46\xF9", "PyTorch pickle"},
        {"version http", "git lfs pull"},
        {"\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF{}", "the limit is 100000000"},
        {"\xFF\xFF\0\0\0\0\0\0{}", "truncated inside its header"},
    };
    scratch_name name = scratch_file(*state, "other");
    assert_refused(name.path, "No such file");
    assert_refused(*state, "is a folder");
    assert_int_equal(mkfifo(name.path, 0600), 0);
    assert_refused(name.path, "not a regular file");
    assert_int_equal(unlink(name.path), 0);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_bytes(name.path, cases[i].start, sizeof cases[i].start);
        assert_refused(name.path, cases[i].expected);
    }
}

/* Gives 0, -1, -2, ... for "n", ones for names in "a" and "w", and fails for any other name. */
static yk_status give_values(void *user, const safetensors_value *value, uint64_t first,
                             size_t count, void *data, yk_failure *failure) {
    (void)user;
    assert_true(count * element_size(value->type) <= SAFETENSORS_PIECE_BYTES);
    for (size_t i = 0; i < count; i++) {
        if (strcmp(value->name, "n") == 0) {
            ((int64_t *)data)[i] = -(int64_t)(first + i);
        } else if (value->name[0] == 'a' || value->name[0] == 'w') {
            ((float *)data)[i] = 1;
        } else {
            return FAIL(failure, YK_ERROR_DEVICE, "lost");
        }
    }
    return YK_OK;
}

static yk_status save_values(const char *path, safetensors_value *values, size_t count) {
    return safetensors_save(path, &(safetensors_contents){values, count, .source = give_values},
                            NULL);
}

static void saved_bytes_are_sorted_padded_and_aligned(void **state) {
    scratch_name saved = scratch_file(*state, "saved");
    scratch_name expected = scratch_file(*state, "expected");
    safetensors_value values[] = {{"w", ELEMENT_F32, YK_SHAPE(1, 1)},
                                  {"n", ELEMENT_I64, YK_SHAPE(2)},
                                  {"a", ELEMENT_F32, YK_SCALAR_SHAPE}};
    assert_int_equal(save_values(saved.path, values, 3), YK_OK);
    text header = {0};
    text_add(&header, "{\"__metadata__\":{\"format\":\"pt\"},%s,%s,%s}",
             ENTRY("n", "I64", "[2]", 0, 16), ENTRY("a", "F32", "[]", 16, 20),
             ENTRY("w", "F32", "[1,1]", 20, 24));
    assert_true(header.length % 8 != 0);
    text_add(&header, "%*s", (int)(8 - header.length % 8), "");
    const uint32_t words[] = {0, 0, UINT32_MAX, UINT32_MAX, 0x3F800000, 0x3F800000};
    write_safetensors(expected.path, text_string(&header), words, sizeof words);
    text_free(&header);
    assert_true(same_bytes(saved.path, expected.path));
}

static void a_long_tensor_is_read_from_any_element(void **state) {
    enum { COUNT = SAFETENSORS_PIECE_BYTES / 8 + 3, FIRST = COUNT - 5003 };
    scratch_name name = scratch_file(*state, "long");
    safetensors_value value = {"n", ELEMENT_I64, YK_SHAPE(COUNT)};
    assert_int_equal(save_values(name.path, &value, 1), YK_OK);
    safetensors_file file;
    int32_t values[COUNT - FIRST];
    assert_int_equal(safetensors_open(name.path, &file, NULL), YK_OK);
    assert_int_equal(
        safetensors_read(&file, file.entries, FIRST, COUNT - FIRST, YK_I32, values, NULL), YK_OK);
    for (int32_t i = FIRST; i < COUNT; i++) {
        assert_true(values[i - FIRST] == -i);
    }
    assert_int_equal(truncate(name.path, 1000), 0);
    assert_int_equal(safetensors_read(&file, file.entries, 4000, 1, YK_I32, values, NULL),
                     YK_ERROR_INPUT);
    safetensors_close(&file);
}

static void a_failed_save_keeps_the_old_file(void **state) {
    static const struct {
        const char *name;
        yk_status status;
    } cases[] = {
        {"z", YK_ERROR_DEVICE}, {"w\xFF", YK_ERROR_ARGUMENT}, {"__metadata__", YK_ERROR_ARGUMENT}};
    scratch_name name = scratch_file(*state, "kept");
    write_bytes(name.path, "old", 3);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        safetensors_value values[] = {{"w", ELEMENT_F32, YK_SHAPE(9)},
                                      {cases[i].name, ELEMENT_F32, YK_SHAPE(9)}};
        assert_int_equal(save_values(name.path, values, 2), cases[i].status);
        char *content = read_bytes(name.path, NULL);
        assert_string_equal(content, "old");
        free(content);
        assert_int_equal(scratch_count(*state), 1);
    }
}

static void idx_is_read_plain_and_gzipped(void **state) {
    const char *names[] = {"plain", "packed.gz"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        scratch_name name = scratch_file(*state, names[i]);
        file_array array;
        write_idx(name.path, 0x0B, YK_SHAPE(1, 2), "\1\2\xFF\xFE", 4);
        assert_int_equal(idx_open(name.path, &array, NULL), YK_OK);
        assert_int_equal(array.type, ELEMENT_I16);
        assert_true(shape_equal(array.shape, YK_SHAPE(1, 2)));
        int32_t values[2];
        assert_int_equal(array_read(&array, 0, 2, YK_I32, values, NULL), YK_OK);
        assert_memory_equal(values, ((int32_t[]){258, -2}), sizeof values);
        assert_int_equal(array.unpacked != NULL, i == 1);
        array_close(&array);
    }
}

static void assert_idx_refused(const char *path, const char *expected) {
    file_array array;
    yk_failure failure;
    assert_int_equal(idx_open(path, &array, &failure), YK_ERROR_INPUT);
    assert_null(array.input.path);
    assert_contains(failure.message, path);
    assert_contains(failure.message, expected);
}

static void idx_headers_that_lie_are_refused(void **state) {
    const struct {
        uint8_t type;
        yk_shape shape;
        const char *expected;
    } cases[] = {
        {0x07, YK_SHAPE(4), "not an IDX file"},
        {0x08, YK_SCALAR_SHAPE, "not an IDX file"},
        {0x08, YK_SHAPE(3), "holds more"},
        {0x08, YK_SHAPE(5), "truncated"},
        {0x08, YK_SHAPE(0, 4), "empty or impossible"},
        {0x08, YK_SHAPE(UINT32_MAX, 28, 28), "cannot hold"},
        {0x08, YK_SHAPE(UINT32_MAX, UINT32_MAX, UINT32_MAX), "empty or impossible"},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        scratch_name name = scratch_file(*state, i % 2 ? "packed.gz" : "plain");
        write_idx(name.path, cases[i / 2].type, cases[i / 2].shape, "abcd", 4);
        assert_idx_refused(name.path, cases[i / 2].expected);
    }
}

static void idx_is_refused_at_every_cut_and_for_a_wrong_checksum(void **state) {
    scratch_name name = scratch_file(*state, "packed.gz");
    write_idx(name.path, 0x08, YK_SHAPE(2, 5), "0123456789", 10);
    size_t bytes = 0;
    char *whole = read_bytes(name.path, &bytes);
    for (size_t cut = 0; cut < bytes; cut++) {
        write_bytes(name.path, whole, cut);
        assert_idx_refused(name.path, "truncated");
    }
    whole[bytes - 8] ^= 1;
    write_bytes(name.path, whole, bytes);
    assert_idx_refused(name.path, "checksum");
    free(whole);
}

/* zlib reads large requests straight into the caller's memory, by another path. */
static void a_large_idx_file_without_its_checksum_is_refused(void **state) {
    enum { BYTES = 100000 };
    scratch_name name = scratch_file(*state, "packed.gz");
    float *noise = random_floats(BYTES / 4, 1);
    write_idx(name.path, 0x08, YK_SHAPE(BYTES), noise, BYTES);
    free(noise);
    struct stat facts;
    assert_int_equal(stat(name.path, &facts), 0);
    for (off_t missing = 1; missing <= 9; missing++) {
        assert_int_equal(truncate(name.path, facts.st_size - missing), 0);
        assert_idx_refused(name.path, "truncated");
    }
}

static void a_mutated_file_is_refused_or_fully_readable(void **state) {
    scratch_name name = scratch_file(*state, "mutant");
    write_safetensors(name.path,
                      "{" ENTRY("a", "F16", "[2,2]", 0, 8) "," ENTRY("b", "I8", "[3]", 8, 11) "}",
                      "0123456789", 11);
    size_t bytes = 0;
    char *original = read_bytes(name.path, &bytes);
    int accepted = 0;
    for (uint64_t attempt = 0; attempt < 2000; attempt++) {
        static const char alphabet[] = "0123456789-,[]{}\"\xFF";
        char *place = &original[random_bits(1, attempt) % bytes];
        char kept = *place;
        *place = alphabet[random_bits(2, attempt) % sizeof alphabet];
        write_bytes(name.path, original, bytes);
        *place = kept;
        safetensors_file file;
        accepted += safetensors_open(name.path, &file, NULL) == YK_OK;
        for (size_t i = 0; i < file.count; i++) {
            float values[11];
            size_t count = (size_t)shape_elements(file.entries[i].shape);
            assert_true(count <= COUNT_OF(values));
            assert_int_equal(
                safetensors_read(&file, &file.entries[i], 0, count, YK_F32, values, NULL), YK_OK);
        }
        safetensors_close(&file);
    }
    assert_in_range(accepted, 1, 1000);
    free(original);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(every_type_converts_to_f32),
        SCRATCH_TEST(integers_must_fit_32_bits),
        SCRATCH_TEST(scalars_empty_tensors_metadata_and_padding_are_read),
        SCRATCH_TEST(headers_that_break_the_specification_are_refused),
        SCRATCH_TEST(other_kinds_of_file_are_named),
        SCRATCH_TEST(saved_bytes_are_sorted_padded_and_aligned),
        SCRATCH_TEST(a_long_tensor_is_read_from_any_element),
        SCRATCH_TEST(a_failed_save_keeps_the_old_file),
        SCRATCH_TEST(a_mutated_file_is_refused_or_fully_readable),
        SCRATCH_TEST(idx_is_read_plain_and_gzipped),
        SCRATCH_TEST(idx_headers_that_lie_are_refused),
        SCRATCH_TEST(idx_is_refused_at_every_cut_and_for_a_wrong_checksum),
        SCRATCH_TEST(a_large_idx_file_without_its_checksum_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
