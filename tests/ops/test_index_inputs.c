/* Indices as PyTorch has them: 64-bit and boolean data, and an embedding's padding index. */
#include "support/contexts.h"
#include "support/testing.h"
#include "support/training.h"

#include <string.h>

enum { COUNT = 5 };

static const int64_t wide[COUNT] = {0, -1, INT32_MAX, INT32_MIN, 7};
static const int32_t narrowed[COUNT] = {0, -1, INT32_MAX, INT32_MIN, 7};
static const uint8_t bytes[COUNT] = {1, 0, 255, 0, 2};
static const int32_t truths[COUNT] = {1, 0, 1, 0, 1};

static bool fill_wide(void *user, int64_t first, int64_t count, void *rows) {
    (void)user;
    memcpy(rows, wide + first, (size_t)count * sizeof *wide);
    return true;
}

static bool fill_bytes(void *user, int64_t first, int64_t count, void *rows) {
    (void)user;
    memcpy(rows, bytes + first, (size_t)count);
    return true;
}

static void assert_integers(yk_tensor x, const int32_t *expected) {
    int32_t found[COUNT];
    assert_int_equal(yk_tensor_type(x), YK_I32);
    assert_ok(yk_tensor_context(x), yk_read(x, found, sizeof found));
    assert_memory_equal(found, expected, sizeof found);
}

static void wide_integers_and_booleans_become_i32(void **state) {
    yk_context *yk = *state;
    yk_step_begin(yk);
    assert_integers(yk_input(yk, wide, YK_I64, YK_SHAPE(COUNT)), narrowed);
    assert_integers(yk_constant(yk, wide, YK_I64, YK_SHAPE(COUNT)), narrowed);
    assert_integers(yk_input_rows(yk, YK_I64, YK_SHAPE(COUNT), fill_wide, NULL), narrowed);
    assert_integers(yk_input(yk, bytes, YK_BOOL, YK_SHAPE(COUNT)), truths);
    assert_integers(yk_constant(yk, bytes, YK_BOOL, YK_SHAPE(COUNT)), truths);
    assert_integers(yk_input_rows(yk, YK_BOOL, YK_SHAPE(COUNT), fill_bytes, NULL), truths);
    assert_ok(yk, yk_step_end(yk));
}

static void a_value_that_does_not_fit_and_a_cast_to_i64_are_refused(void **state) {
    yk_context *yk = *state;
    yk_step_begin(yk);
    yk_input(yk, (int64_t[]){3, INT32_MAX + INT64_C(1)}, YK_I64, YK_SHAPE(2));
    assert_refused(yk, "yk_input: element 1 of the i64 data [2] is 2147483648, which does not fit");
    yk_step_begin(yk);
    yk_constant(yk, &(int64_t){INT32_MIN - INT64_C(1)}, YK_I64, YK_SCALAR_SHAPE);
    assert_refused(yk, "yk_constant: element 0 of the i64 data [] is -2147483649");
    yk_step_begin(yk);
    yk_cast(yk_scalar(yk, 1), YK_I64);
    assert_refused(yk, "yk_cast: only yk_input, yk_input_rows and yk_constant take i64");
}

/* The loss is the sum of the vectors, so a row's gradient counts its uses. */
static void embed(yk_context *yk, const char *name, const yk_embedding_options *options,
                  float vectors[COUNT][2]) {
    float gradient[3][2];
    yk_step_begin(yk);
    yk_tensor indices = yk_input(yk, (int64_t[]){0, 2, 1, 2, 0}, YK_I64, YK_SHAPE(COUNT));
    yk_tensor y = yk_embedding(indices, name, 3, 2, options);
    yk_scope_begin(yk, name);
    yk_tensor weight = yk_parameter(yk, "weight", YK_SHAPE(3, 2), NULL);
    yk_scope_end(yk);
    yk_fetch(y, vectors, COUNT * sizeof *vectors);
    yk_fetch(yk_differentiate(yk_sum(y, YK_ALL_AXES), weight), gradient, sizeof gradient);
    assert_ok(yk, yk_step_end(yk));
    assert_close("the gradient", gradient[0], (float[]){2, 2, 1, 1, 0, 0}, 6, 0);
}

static void the_padding_row_starts_as_zeros_and_gets_no_gradient(void **state) {
    float first[COUNT][2], second[COUNT][2];
    const yk_embedding_options last = {sizeof last, .has_padding_index = true, .padding_index = -1};
    embed(*state, "drawn", &last, first);
    assert_true(first[1][0] == 0 && first[1][1] == 0);
    assert_true(first[0][1] != 0 && first[2][1] != 0);
    embed(*state, "drawn", &last, second);
    assert_memory_equal(first, second, sizeof first);
}

static void a_given_padding_row_keeps_its_values(void **state) {
    float vectors[COUNT][2];
    const yk_parameter_options given = {sizeof given, YK_INIT_DATA,
                                        .data = (float[]){1, 2, 3, 4, 5, 6}};
    embed(*state, "given",
          YK_OPTIONS(yk_embedding_options, .weight = &given, .has_padding_index = true,
                     .padding_index = 2),
          vectors);
    assert_true(vectors[1][0] == 5 && vectors[1][1] == 6);
}

static void a_padding_index_must_be_a_row(void **state) {
    yk_step_begin(*state);
    yk_embedding(yk_arange(*state, 2), "table", 3, 2,
                 YK_OPTIONS(yk_embedding_options, .has_padding_index = true, .padding_index = 3));
    assert_refused(*state, "the padding index 3 is not one of the 3 rows");
}

static int open_test_context(void **state) {
    *state = open_devices(2, NULL);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wide_integers_and_booleans_become_i32),
        cmocka_unit_test(a_value_that_does_not_fit_and_a_cast_to_i64_are_refused),
        cmocka_unit_test(the_padding_row_starts_as_zeros_and_gets_no_gradient),
        cmocka_unit_test(a_given_padding_row_keeps_its_values),
        cmocka_unit_test(a_padding_index_must_be_a_row),
    };
    return cmocka_run_group_tests(tests, open_test_context, close_context);
}
