/* What single files of data hold: the types of tokens, the axes of arrays, and other formats. */
#include "support/data_parts.h"
#include "support/scratch.h"
#include "support/testing.h"
#include "support/token_files.h"

#include "base/numbers.h"
#include "base/shape.h"

#include <stdlib.h>
#include <string.h>
#include <yoke/ops.h>

enum { TOKENS = 64 };

#define NPY(type, order, shape) \
    "{'descr': '" type "', 'fortran_order': " order ", 'shape': " shape ", }"

static const yk_dataset_options usual = {0};

static void draw_ids(int32_t vocabulary, int32_t *ids) {
    for (int32_t i = 0; i < TOKENS; i++) {
        ids[i] = (i * i * 7919 + i * 31 + 5) % vocabulary;
    }
}

static void assert_ids(const char *path, yk_dataset_options options, const int32_t *ids) {
    data_source source = open_source(path, options);
    assert_true(source.samples == 1 && shape_equal(source.sample_shape, YK_SHAPE(TOKENS - 1)));
    int32_t found[TOKENS - 1];
    assert_int_equal(source_read_inputs(&source, 0, YK_I32, found, NULL), YK_OK);
    assert_memory_equal(found, ids, sizeof found);
    assert_int_equal(source_read_labels(&source, 0, found, NULL), YK_OK);
    assert_memory_equal(found, ids + 1, sizeof found);
    source_close(&source);
}

static void a_file_that_states_its_type_is_read_under_any_name(void **state) {
    static const struct {
        token_format format;
        int32_t vocabulary;
    } cases[] = {
        {{1, NPY("|u1", "False", "(64,)")}, 256},
        {{2, NPY("<u2", "False", "(64,)")}, 50257},
        {{4, NPY("<u4", "True", "(1, 64)")}, 128256},
        {{4, NPY(">i4", "False", "(4, 16)"), .big_endian = true}, 128256},
        {{8, "{\"shape\":(64L,),\"fortran_order\":False,\"descr\":\"<i8\"}"}, 128256},
        {{2, .magic = 20240520}, 50257},
        {{4, .magic = 20240801}, 128256},
    };
    static const char *const names[] = {"ids.bin", "ids.npy", "ids"};
    for (size_t i = 0; i < COUNT_OF(cases) * COUNT_OF(names); i++) {
        scratch_name name = scratch_file(*state, names[i % COUNT_OF(names)]);
        int32_t ids[TOKENS];
        draw_ids(cases[i / COUNT_OF(names)].vocabulary, ids);
        write_tokens(name.path, cases[i / COUNT_OF(names)].format, ids, TOKENS);
        assert_ids(name.path, usual, ids);
    }
}

static void a_bare_file_of_wider_ids_is_refused_until_its_type_is_given(void **state) {
    scratch_name name = scratch_file(*state, "ids.bin");
    static const int32_t vocabularies[] = {4, 65, 300, 50257, 128256, 262144};
    for (size_t i = 0; i < COUNT_OF(vocabularies); i++) {
        int32_t ids[TOKENS];
        draw_ids(vocabularies[i], ids);
        write_tokens(name.path, (token_format){4}, ids, TOKENS);
        assert_source_refused(name.path, usual, "--token-type u32");
        assert_ids(name.path, (yk_dataset_options){.token_type = YK_TOKENS_U32}, ids);
        assert_ids(name.path, (yk_dataset_options){.token_type = YK_TOKENS_I32}, ids);
        write_tokens(name.path, (token_format){8}, ids, TOKENS);
        assert_source_refused(name.path, usual, "--token-type i64");
        assert_source_refused(name.path, (yk_dataset_options){.token_type = YK_TOKENS_U32},
                              "--token-type i64");
        assert_ids(name.path, (yk_dataset_options){.token_type = YK_TOKENS_I64}, ids);
        write_tokens(name.path, (token_format){4, .big_endian = true}, ids, TOKENS);
        assert_source_refused(name.path, usual, "--token-type");
        float floats[TOKENS];
        for (int at = 0; at < TOKENS; at++) {
            floats[at] = (float)ids[at];
        }
        write_bytes(name.path, floats, sizeof floats);
        assert_source_refused(name.path, usual, "floats");
        draw_ids(MIN(vocabularies[i], 65536), ids);
        write_tokens(name.path, (token_format){2}, ids, TOKENS);
        assert_ids(name.path, usual, ids);
    }
}

static void ids_of_16_bits_that_look_wider_can_be_read(void **state) {
    scratch_name name = scratch_file(*state, "ids.bin");
    int32_t ids[TOKENS] = {7, 0, 9};
    write_tokens(name.path, (token_format){2}, ids, TOKENS);
    assert_source_refused(name.path, usual, "--token-type u16");
    assert_ids(name.path, (yk_dataset_options){.token_type = YK_TOKENS_U16}, ids);
    assert_ids(name.path, (yk_dataset_options){.as_release_1 = true}, ids);
}

static void a_bare_file_of_single_bytes_is_refused(void **state) {
    scratch_name name = scratch_file(*state, "ids.bin");
    static const uint32_t vocabularies[] = {4, 27, 65, 128};
    for (size_t i = 0; i < COUNT_OF(vocabularies); i++) {
        uint8_t ids[2000];
        uint32_t seed = 1;
        for (size_t at = 0; at < sizeof ids; at++) {
            seed = seed * 1664525 + 1013904223;
            ids[at] = (uint8_t)((seed >> 16) % vocabularies[i]);
        }
        write_bytes(name.path, ids, sizeof ids);
        assert_source_refused(name.path, usual, "8-bit integers");
    }
}

/* GPT-2's padding token has no byte that is a control character. */
static void tokens_that_start_with_padding_are_not_text(void **state) {
    enum { COUNT = 1024, GPT2_PADDING = 50256 };
    scratch_name name = scratch_file(*state, "ids.bin");
    for (int padding = 500; padding <= 600; padding += 100) {
        int32_t ids[COUNT];
        for (int i = 0; i < COUNT; i++) {
            ids[i] = i < padding ? GPT2_PADDING : i * 31 % 2000;
        }
        write_tokens(name.path, (token_format){2}, ids, COUNT);
        data_source source = open_source(name.path, usual);
        assert_int_equal(source.largest.value, GPT2_PADDING);
        source_close(&source);
    }
}

static void headers_that_do_not_describe_tokens_are_refused(void **state) {
    static const struct {
        token_format format;
        const char *expected;
    } cases[] = {
        {{4, NPY("<f4", "False", "(64,)")}, "holds F32 [64]"},
        {{1, NPY("|u1", "False", "(4, 4, 4)")}, "holds U8 [4, 4, 4]"},
        {{8, NPY("|O", "False", "(64,)")}, "not plain numbers"},
        {{2, NPY("<u2", "True", "(8, 8)")}, "Fortran"},
        {{2, NPY("<u2", "False", "(65,)")}, "truncated"},
        {{2, NPY("<u2", "False", "(63,)")}, "more follows"},
        {{2, NPY("<u2", "False", "(99999999999999999999, 2)")}, "impossible"},
        {{2, .magic = 20240801}, "another count"},
        {{2, .magic = 20240326}, "llm.c's header 20240326"},
    };
    scratch_name name = scratch_file(*state, "ids.bin");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_tokens(name.path, cases[i].format, (int32_t[TOKENS]){0}, TOKENS);
        assert_source_refused(name.path, usual, cases[i].expected);
    }
}

#define CONTENT(words) words, sizeof(words) - 1

static void files_of_other_kinds_are_named_for_what_they_are(void **state) {
    static const struct {
        const char *name;
        const char *content;
        size_t bytes;
        const char *expected;
    } cases[] = {
        {"story.bin", CONTENT("Once upon a time, there was\n"), "looks like text"},
        {"story.bin",
         CONTENT("\xD0\x96\xD0\xB8\xD0\xBB\xD0\xB8 \xD0\xB1\xD1\x8B\xD0\xBB\xD0\xB8\n"),
         "looks like text"},
        {"log.bin",
         CONTENT("\033[31mOnce upon a time\033[0m, there was a log\0 with a stray byte.\n"),
         "looks like text"},
        {"story.txt", CONTENT("\xFF\xFEO\0n\0c\0e\0"), "run its tokenizer"},
        {"rows.jsonl", CONTENT("{\"text\": \"Once upon a time\"}\n"), "looks like text"},
        {"table.CSV", CONTENT("1,2,0\r\n"), "pandas.read_csv"},
        {"arrays.npz", CONTENT("PK\3\4-\0\0\0\0\0\0\0!\0\0\0\0\0\0\0\0\0\0\0\0\0\5\0\0\0x.npy"),
         ".npz archive"},
        {"pictures.zip", CONTENT("PK\3\4\0\0\0\0"), "unpack it"},
        {"ids.bin", CONTENT("\x1F\x8B\x08\0\0\0\0\0"), "unpack it"},
        {"train.parquet", CONTENT("PAR1\x15\0"), "Parquet"},
        {"cat.png", CONTENT("\x89PNG\r\n\x1A\n"), "a single picture"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scratch_name name = scratch_file(*state, cases[i].name);
        write_bytes(name.path, cases[i].content, cases[i].bytes);
        assert_source_refused(name.path, usual, cases[i].expected);
    }
    assert_source_refused(*state, usual, "train.parquet looks like a Parquet");
    scratch_name name = scratch_file(*state, "other keys");
    write_safetensors(name.path, "{\"x\":{\"dtype\":\"U8\",\"shape\":[1],\"data_offsets\":[0,1]}}",
                      "a", 1);
    assert_source_refused(name.path, usual, "no tensor \"inputs\", but \"x\"");
}

/* Both are arrays of bytes; the inputs have `type`, and the labels are I8. */
static void write_bytes_and_labels(const char *path, const char *type, yk_shape shape,
                                   const void *inputs, yk_shape label_shape, const void *labels) {
    size_t first = (size_t)shape_elements(shape);
    size_t all = first + (size_t)shape_elements(label_shape);
    text header = {0};
    text_add(&header,
             "{\"inputs\":{\"dtype\":\"%s\",\"shape\":%s,\"data_offsets\":[0,%zu]},"
             "\"labels\":{\"dtype\":\"I8\",\"shape\":%s,\"data_offsets\":[%zu,%zu]}}",
             type, shape_phrase(shape).text, first, shape_phrase(label_shape).text, first, all);
    char *data = malloc(all);
    assert_non_null(data);
    memcpy(data, inputs, first);
    memcpy(data + first, labels, all - first);
    write_safetensors(path, text_string(&header), data, all);
    free(data);
    text_free(&header);
}

static void assert_second_labels(const char *path, yk_dataset_options options,
                                 const int32_t *expected) {
    data_source source = open_source(path, options);
    int32_t labels[4];
    assert_int_equal(source_read_labels(&source, 1, labels, NULL), YK_OK);
    assert_memory_equal(labels, expected, sizeof labels);
    source_close(&source);
}

static void labels_that_equal_the_tokens_are_shifted(void **state) {
    enum { X = YK_IGNORED_LABEL };
    scratch_name name = scratch_file(*state, "data");
    const yk_shape shape = YK_SHAPE(2, 4);
    const int8_t tokens[] = {1, 2, 3, 4, 5, 6, 7, 0};
    write_bytes_and_labels(name.path, "I8", shape, tokens, shape, tokens);
    assert_second_labels(name.path, usual, (int32_t[]){6, 7, 0, X});
    assert_second_labels(name.path, (yk_dataset_options){.as_release_1 = true},
                         (int32_t[]){5, 6, 7, 0});
    write_bytes_and_labels(name.path, "I8", shape, tokens, shape,
                           (int8_t[]){X, 2, 3, 4, X, 6, 7, X});
    assert_second_labels(name.path, usual, (int32_t[]){6, 7, X, X});
    write_bytes_and_labels(name.path, "I8", shape, tokens, shape,
                           (int8_t[]){1, 2, 3, 4, 5, 6, 7, 9});
    assert_source_refused(name.path, usual, "7 of its 8 labels equal the token");
    assert_second_labels(name.path, (yk_dataset_options){.keep_labels = true},
                         (int32_t[]){5, 6, 7, 9});
    /* In padding, a label that is shifted already equals its token too. */
    write_bytes_and_labels(name.path, "I8", shape, (int8_t[]){1, 0, 0, 0, 5, 6, 0, 0}, shape,
                           (int8_t[]){0, 0, 0, 0, 6, 0, 0, 0});
    assert_second_labels(name.path, usual, (int32_t[]){6, 0, 0, 0});
}

static void padding_before_a_token_is_refused(void **state) {
    static const char header[] =
        "{\"input_ids\": {\"dtype\": \"I32\", \"shape\": [2, 3], \"data_offsets\": [0, 24]},"
        "\"labels\": {\"dtype\": \"I32\", \"shape\": [2, 3], \"data_offsets\": [24, 48]},"
        "\"attention_mask\": {\"dtype\": \"I32\", \"shape\": [2, 3], \"data_offsets\": [48, 72]}}";
    scratch_name name = scratch_file(*state, "padded.safetensors");
    const int32_t right[3][6] = {{5, 6, 0, 7, 8, 9}, {5, 6, -100, 7, 8, 9}, {1, 1, 0, 1, 1, 1}};
    write_safetensors(name.path, header, right, sizeof right);
    data_source source = open_source(name.path, usual);
    assert_int_equal(source.samples, 2);
    source_close(&source);
    const int32_t left[3][6] = {{7, 8, 9, 0, 5, 6}, {7, 8, 9, -100, 5, 6}, {1, 1, 1, 0, 1, 1}};
    write_safetensors(name.path, header, left, sizeof left);
    assert_source_refused(name.path, usual, "sample 1 has padding before a token");
}

static void floats_of_8_bits_are_refused_as_inputs_and_left_out_beside_them(void **state) {
    scratch_name name = scratch_file(*state, "data");
    write_bytes_and_labels(name.path, "F8_E4M3", YK_SHAPE(2, 2), "abcd", YK_SHAPE(2), "\0\1");
    assert_source_refused(name.path, usual, "\"inputs\" has the type F8_E4M3");
    write_safetensors(name.path,
                      "{\"inputs\":{\"dtype\":\"U8\",\"shape\":[1,1],\"data_offsets\":[0,1]},"
                      "\"labels\":{\"dtype\":\"U8\",\"shape\":[1],\"data_offsets\":[1,2]},"
                      "\"extra\":{\"dtype\":\"F8_E5M2\",\"shape\":[1],\"data_offsets\":[2,3]}}",
                      "a\1b", 3);
    data_source source = open_source(name.path, usual);
    assert_int_equal(source.left_out.count, 1);
    assert_string_equal(source.left_out.items[0], "the tensor \"extra\"");
    source_close(&source);
}

static void labels_may_be_a_column(void **state) {
    scratch_name name = scratch_file(*state, "data");
    write_bytes_and_labels(name.path, "U8", YK_SHAPE(2, 2), "abcd", YK_SHAPE(2, 1), "\3\1");
    assert_part(name.path, usual, phrase_format("%s: 31", name.path).text);
    data_source source = open_source(name.path, usual);
    assert_true(source.input_type == YK_F32 && source.label_shape.rank == 0);
    source_close(&source);
}

static void assert_sample_shape(const char *path, yk_dataset_options options, yk_shape expected) {
    data_source source = open_source(path, options);
    assert_true(shape_equal(source.sample_shape, expected));
    source_close(&source);
}

static void pictures_may_have_their_channels_last(void **state) {
    enum { HEIGHT = 5, WIDTH = 6, PLANE = HEIGHT * WIDTH, SAMPLE = 3 * PLANE };
    uint8_t stored[2 * SAMPLE];
    for (int i = 0; i < 2 * SAMPLE; i++) {
        stored[i] = (uint8_t)i;
    }
    scratch_name name = scratch_file(*state, "data");
    write_bytes_and_labels(name.path, "U8", YK_SHAPE(2, HEIGHT, WIDTH, 3), stored, YK_SHAPE(2),
                           "\0\1");
    data_source source = open_source(name.path, usual);
    assert_true(shape_equal(source.sample_shape, YK_SHAPE(3, HEIGHT, WIDTH)));
    uint8_t bytes[SAMPLE];
    float floats[SAMPLE];
    assert_int_equal(source_read_inputs(&source, 1, YK_U8, bytes, NULL), YK_OK);
    assert_int_equal(source_read_inputs(&source, 1, YK_F32, floats, NULL), YK_OK);
    for (int i = 0; i < SAMPLE; i++) {
        int expected = SAMPLE + i % PLANE * 3 + i / PLANE;
        assert_int_equal(bytes[i], expected);
        assert_true(floats[i] == (float)expected / 255);
    }
    source_close(&source);
    const yk_recipe trained_so = {YK_SHAPE(HEIGHT, WIDTH, 3)};
    assert_sample_shape(name.path, (yk_dataset_options){.like = &trained_so},
                        trained_so.sample_shape);

    write_bytes_and_labels(name.path, "U8", YK_SHAPE(1, 6, 6, 5), stored, YK_SHAPE(1), "\0");
    assert_source_refused(name.path, usual, "--channel-axis");
    assert_sample_shape(name.path, (yk_dataset_options){.channel_axis = YK_CHANNELS_LAST},
                        YK_SHAPE(5, 6, 6));
    assert_sample_shape(name.path, (yk_dataset_options){.channel_axis = YK_CHANNELS_FIRST},
                        YK_SHAPE(6, 6, 5));
    write_bytes_and_labels(name.path, "U8", YK_SHAPE(1, 20, 3, 3), stored, YK_SHAPE(1), "\0");
    assert_sample_shape(name.path, usual, YK_SHAPE(20, 3, 3));
}

static void the_null_that_a_failed_open_leaves_is_refused(void **state) {
    (void)state;
    yk_failure failure;
    assert_null(yk_dataset_describe(NULL));
    assert_int_equal(yk_dataset_seek(NULL, yk_dataset_tell(NULL), &failure), YK_ERROR_ARGUMENT);
    assert_int_equal(yk_dataset_check_labels(NULL, 2, &failure), YK_ERROR_ARGUMENT);
    assert_contains(failure.message, "yk_dataset_check_labels: the data set is NULL");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_null_that_a_failed_open_leaves_is_refused),
        SCRATCH_TEST(a_file_that_states_its_type_is_read_under_any_name),
        SCRATCH_TEST(a_bare_file_of_wider_ids_is_refused_until_its_type_is_given),
        SCRATCH_TEST(ids_of_16_bits_that_look_wider_can_be_read),
        SCRATCH_TEST(headers_that_do_not_describe_tokens_are_refused),
        SCRATCH_TEST(files_of_other_kinds_are_named_for_what_they_are),
        SCRATCH_TEST(labels_that_equal_the_tokens_are_shifted),
        SCRATCH_TEST(padding_before_a_token_is_refused),
        SCRATCH_TEST(a_bare_file_of_single_bytes_is_refused),
        SCRATCH_TEST(tokens_that_start_with_padding_are_not_text),
        SCRATCH_TEST(floats_of_8_bits_are_refused_as_inputs_and_left_out_beside_them),
        SCRATCH_TEST(labels_may_be_a_column),
        SCRATCH_TEST(pictures_may_have_their_channels_last),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
