/* Reductions of integers that f32 cannot tell apart. */
#include "support/contexts.h"
#include "support/testing.h"
#include "support/training.h"

#include <stdlib.h>

enum { LARGE = 1 << 24, ROWS = 3, COLUMNS = 4 };

static const int32_t table[ROWS][COLUMNS] = {
    {LARGE, LARGE + 1, -LARGE - 1, -LARGE},
    {INT32_MAX - 1, INT32_MIN + 1, INT32_MAX, INT32_MIN},
    {INT32_MIN, INT32_MIN + 1, INT32_MIN, INT32_MIN + 1},
};

static void assert_integers(yk_tensor x, const int32_t *expected, size_t bytes) {
    int32_t found[ROWS * COLUMNS];
    assert_int_equal(yk_tensor_type(x), YK_I32);
    assert_ok(yk_tensor_context(x), yk_read(x, found, bytes));
    assert_memory_equal(found, expected, bytes);
}

#define ASSERT_INTEGERS(x, ...) \
    assert_integers(x, (const int32_t[]){__VA_ARGS__}, sizeof((int32_t[]){__VA_ARGS__}))

static yk_tensor begin_with_table(yk_context *yk) {
    yk_step_begin(yk);
    return yk_input(yk, table, YK_I32, YK_SHAPE(ROWS, COLUMNS));
}

static void positions_are_those_of_the_exact_integers(void **state) {
    yk_tensor x = begin_with_table(*state);
    ASSERT_INTEGERS(yk_argmax(x, 1), 1, 2, 1);
    ASSERT_INTEGERS(yk_argmax(yk_input(*state, table, YK_I32, YK_SHAPE(2)), 0), 1);
    yk_tensor positions;
    yk_tensor greatest = yk_top_k(x, 3, &positions);
    ASSERT_INTEGERS(positions, 1, 0, 3, 2, 0, 1, 1, 3, 0);
    ASSERT_INTEGERS(greatest, LARGE + 1, LARGE, -LARGE, INT32_MAX, INT32_MAX - 1, INT32_MIN + 1,
                    INT32_MIN + 1, INT32_MIN + 1, INT32_MIN);
}

/* The last row's sum is 2 - 2^33, which wraps round to 2. */
static void extremes_and_sums_can_be_had_exactly(void **state) {
    yk_tensor x = begin_with_table(*state);
    ASSERT_INTEGERS(yk_max_i32(x, 1), LARGE + 1, INT32_MAX, INT32_MIN + 1);
    ASSERT_INTEGERS(yk_min_i32(x, 0), INT32_MIN, INT32_MIN + 1, INT32_MIN, INT32_MIN);
    ASSERT_INTEGERS(yk_sum_i32(x, 1), 0, -2, 2);
    ASSERT_INTEGERS(yk_sum_i32(yk_input(*state, table, YK_I32, YK_SHAPE(2)), 0), 2 * LARGE + 1);
    assert_int_equal(yk_tensor_type(yk_sum(x, 1)), YK_F32);
    assert_int_equal(yk_tensor_type(yk_max(x, 1)), YK_F32);
    yk_max_i32(yk_cast(x, YK_F32), 1);
    assert_int_equal(yk_step_end(*state), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(*state), "yk_max_i32: the input is f32");
}

/* So many terms are summed an axis at a time, and all their digits are nearly full. */
static void a_long_sum_is_exact(void **state) {
    enum { LENGTH = 70001, COUNT = 2 * LENGTH };
    int32_t *terms = malloc(COUNT * sizeof *terms);
    assert_non_null(terms);
    int32_t expected = 0;
    for (int i = 0; i < COUNT; i++) {
        terms[i] = -1 - i % 7;
        expected += terms[i];
    }
    yk_step_begin(*state);
    ASSERT_INTEGERS(yk_sum_i32(yk_input(*state, terms, YK_I32, YK_SHAPE(2, LENGTH)), YK_ALL_AXES),
                    expected);
    free(terms);
}

/* It gives the low byte of each element, and then what lies outside the tensor. */
static void a_custom_op_loads_integers_exactly(void **state) {
    yk_context *yk = *state;
    const yk_custom_options *options =
        YK_OPTIONS(yk_custom_options, .name = "low", .axes = "b.->bt",
                   .source = "return (int)load(0, at(0), at(1)) % 256;");
    yk_custom_op *low = NULL;
    assert_ok(yk, yk_custom_create(yk, options, &low));
    yk_tensor x = begin_with_table(yk);
    float found[ROWS][COLUMNS + 1];
    assert_ok(yk, yk_read(yk_custom(low, &x, 1, YK_SHAPE(ROWS, COLUMNS + 1)), found, sizeof found));
    for (int row = 0; row < ROWS; row++) {
        for (int column = 0; column <= COLUMNS; column++) {
            assert_int_equal((int)found[row][column],
                             column < COLUMNS ? table[row][column] % 256 : 0);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(positions_are_those_of_the_exact_integers),
        cmocka_unit_test(extremes_and_sums_can_be_had_exactly),
        cmocka_unit_test(a_long_sum_is_exact),
        cmocka_unit_test(a_custom_op_loads_integers_exactly),
    };
    return cmocka_run_group_tests(tests, open_two, close_context);
}
