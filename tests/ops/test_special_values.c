/* The rarer element-wise ops at zeros, infinities, NaNs and the ends of their ranges. */
#include "base/numbers.h"
#include "base/shape.h"
#include "support/contexts.h"
#include "support/references.h"
#include "support/testing.h"
#include "support/training.h"
#include "tools/check/elementwise.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_COUNT 1024

typedef union values {
    float floats[MAX_COUNT];
    int32_t integers[MAX_COUNT];
} values;

static const formula_row *row_named(const char *name) {
    size_t i = 0;
    while (strcmp(formula_rows[i].head.name, name) != 0) {
        i++;
        assert_true(i < formula_row_count);
    }
    return &formula_rows[i];
}

/* Vulkan's exp may be off by 3 + 2|x| ULP, where x is the logarithm of the result. */
static bool is_near(float found, double expected) {
    if (!isfinite((float)expected)) {
        return isnan(expected) ? isnan(found) : found == (float)expected;
    }
    double units = 16 + 2 * fabs(log(fmax(fabs(expected), FLT_MIN)));
    return fabs(found - expected) <= units * FLT_EPSILON * fabs(expected) + FLT_MIN;
}

static void read_stored(safetensors_file *file, phrase key, yk_dtype type, values *stored) {
    const safetensors_entry *e = safetensors_find(file, key.text);
    assert_non_null(e);
    size_t count = (size_t)shape_elements(e->shape);
    assert_true(count <= MAX_COUNT);
    assert_int_equal(safetensors_read(file, e, 0, count, type, stored, NULL), YK_OK);
}

/* Compares an op's result, and each gradient that PyTorch gave, in one step. */
static void compare_with_pytorch(yk_context *yk, safetensors_file *file, const char *group,
                                 const char *name) {
    const formula_row *row = row_named(name);
    yk_dtype type = strcmp(group, "integers") == 0 ? YK_I32 : YK_F32;
    yk_shape shape = safetensors_find(file, phrase_format("%s.a", group).text)->shape;
    size_t count = (size_t)shape.dims[0];
    values operands[2] = {0};
    values found[3];
    yk_tensor x[2];
    yk_step_begin(yk);
    for (int i = 0; i < row->arguments; i++) {
        read_stored(file, phrase_format("%s.%c", group, 'a' + i), type, &operands[i]);
        x[i] = yk_input(yk, &operands[i], type, shape);
    }
    yk_tensor y = row->build(x);
    type = yk_tensor_type(y);
    int results =
        safetensors_find(file, phrase_format("%s.%s:1", group, name).text) ? 1 + row->arguments : 1;
    for (int i = 0; i < results; i++) {
        yk_fetch(i ? yk_differentiate(yk_sum(y, 0), x[i - 1]) : y, &found[i],
                 count * sizeof(float));
    }
    assert_ok(yk, yk_step_end(yk));
    for (int i = 0; i < results; i++) {
        values expected;
        phrase key = phrase_format("%s.%s:%d", group, name, i);
        read_stored(file, key, type, &expected);
        for (size_t at = 0; at < count; at++) {
            if (type == YK_I32 && found[i].integers[at] != expected.integers[at]) {
                fail_msg("%s of %d and %d is %d, not %d", key.text, operands[0].integers[at],
                         operands[1].integers[at], found[i].integers[at], expected.integers[at]);
            } else if (type == YK_F32 && !is_near(found[i].floats[at], expected.floats[at])) {
                fail_msg("%s of %.9g and %.9g is %.9g, not %.9g", key.text, operands[0].floats[at],
                         operands[1].floats[at], found[i].floats[at], expected.floats[at]);
            }
        }
    }
}

static void values_and_gradients_at_special_points_are_pytorchs(void **state) {
    safetensors_file file;
    reference_open("special_values", &file);
    int compared = 0;
    static const char *const groups[] = {"singles", "pairs", "integers"};
    for (const char *const *group = groups; group < groups + COUNT_OF(groups); group++) {
        for (size_t i = 0; i < formula_row_count; i++) {
            const char *name = formula_rows[i].head.name;
            if (safetensors_find(&file, phrase_format("%s.%s:0", *group, name).text)) {
                compare_with_pytorch(*state, &file, *group, name);
                compared++;
            }
        }
    }
    assert_int_equal(compared, 18 + 9 + 13);
    safetensors_close(&file);
}

/* Values of either sign, whose exponents are spread evenly from `lowest` to `highest`. */
static void draw_sizes(float *x, uint64_t seed, int lowest, int highest) {
    float *noise = random_floats(2 * (size_t)MAX_COUNT, seed);
    for (int i = 0; i < MAX_COUNT; i++) {
        int exponent = lowest + (int)(fabsf(noise[MAX_COUNT + i]) * (float)(highest - lowest));
        x[i] = ldexpf(noise[i] * 0.999F + copysignf(1, noise[i]), exponent);
    }
    free(noise);
}

static void compute(yk_context *yk, const char *name, const float *a, const float *b, float *y) {
    yk_step_begin(yk);
    yk_tensor x[] = {yk_input(yk, a, YK_F32, YK_SHAPE(MAX_COUNT)),
                     yk_input(yk, b, YK_F32, YK_SHAPE(MAX_COUNT))};
    yk_fetch(row_named(name)->build(x), y, MAX_COUNT * sizeof *y);
    assert_ok(yk, yk_step_end(yk));
}

static void functions_keep_their_digits_from_tiny_to_huge_arguments(void **state) {
    static const char *const names[] = {"log1p", "expm1", "erfc",  "tan",   "asin",  "acos", "atan",
                                        "sinh",  "cosh",  "asinh", "acosh", "atanh", "atan2"};
    float a[MAX_COUNT], b[MAX_COUNT], y[MAX_COUNT];
    for (int wide = 0; wide < 2; wide++) {
        draw_sizes(a, 1, wide ? -100 : -4, wide ? 127 : 7);
        draw_sizes(b, 2, wide ? -100 : -4, wide ? 127 : 7);
        a[0] = 89.2F; /* exp overflows here, and cosh does not */
        for (const char *const *name = names; name < names + COUNT_OF(names); name++) {
            compute(*state, *name, a, b, y);
            for (int i = 0; i < MAX_COUNT; i++) {
                double expected = row_named(*name)->reference((formula_point){{a[i], b[i]}});
                if (!is_near(y[i], expected)) {
                    fail_msg("%s at %.9g gives %.9g, not %.9g", *name, a[i], y[i], expected);
                }
            }
        }
    }
}

static void a_remainder_is_exact_however_large_the_quotient(void **state) {
    float a[MAX_COUNT], b[MAX_COUNT], y[MAX_COUNT];
    draw_sizes(a, 3, -20, 127);
    draw_sizes(b, 4, -100, 40);
    compute(*state, "fmod", a, b, y);
    for (int i = 0; i < MAX_COUNT; i++) {
        assert_true(y[i] == fmodf(a[i], b[i]));
    }
}

/* Each product is rounded up or down, so its quotient is just above or just below a whole number.
 */
static void quotients_next_to_whole_numbers_fall_on_the_right_side(void **state) {
    float a[MAX_COUNT], b[MAX_COUNT], floors[MAX_COUNT], truncations[MAX_COUNT];
    draw_sizes(b, 5, -10, 10);
    for (int i = 0; i < MAX_COUNT; i++) {
        a[i] = b[i] * (float)(i - 500);
    }
    compute(*state, "floor_divide", a, b, floors);
    compute(*state, "trunc_divide", a, b, truncations);
    for (int i = 0; i < MAX_COUNT; i++) {
        assert_true(floors[i] == floor((double)a[i] / b[i]));
        assert_true(truncations[i] == truncf(a[i] / b[i]));
    }
}

static void assert_words(yk_tensor x, yk_dtype type, const void *expected) {
    int32_t found[4];
    assert_int_equal(yk_tensor_type(x), type);
    assert_ok(yk_tensor_context(x), yk_read(x, found, sizeof found));
    assert_memory_equal(found, expected, sizeof found);
}

#define INTEGERS(...) yk_input(*state, (const int32_t[4]){__VA_ARGS__}, YK_I32, YK_SHAPE(4))
#define FLOATS(...) yk_input(*state, (const float[4]){__VA_ARGS__}, YK_F32, YK_SHAPE(4))
#define ASSERT_INTEGERS(x, ...) assert_words(x, YK_I32, (const int32_t[4]){__VA_ARGS__})
#define ASSERT_FLOATS(x, ...) assert_words(x, YK_F32, (const float[4]){__VA_ARGS__})

static void an_integer_divided_by_zero_gives_zero_and_an_overflow_wraps(void **state) {
    yk_step_begin(*state);
    yk_tensor a = INTEGERS(7, -7, INT32_MIN, INT32_MIN);
    yk_tensor b = INTEGERS(0, 0, -1, 3);
    ASSERT_INTEGERS(yk_floor_divide(a, b), 0, 0, INT32_MIN, -715827883);
    ASSERT_INTEGERS(yk_trunc_divide(a, b), 0, 0, INT32_MIN, -715827882);
    ASSERT_INTEGERS(yk_remainder(a, b), 0, 0, 0, 1);
    ASSERT_INTEGERS(yk_fmod(a, b), 0, 0, 0, -2);
    ASSERT_INTEGERS(yk_raise(b, b), 1, 1, -1, 27);
    assert_ok(*state, yk_step_end(*state));
}

static void integers_stay_integers_only_where_the_result_is_whole(void **state) {
    yk_step_begin(*state);
    yk_tensor x = INTEGERS(INT32_MAX, -3, 0, 2);
    ASSERT_INTEGERS(yk_floor(yk_ceil(yk_round(yk_trunc(x)))), INT32_MAX, -3, 0, 2);
    ASSERT_INTEGERS(yk_sign(x), 1, -1, 0, 1);
    ASSERT_FLOATS(yk_logical_not(x), 0, 0, 1, 0);
    ASSERT_FLOATS(yk_is_finite(x), 1, 1, 1, 1);
    ASSERT_FLOATS(yk_remainder(x, yk_scalar(*state, 2)), 0, 1, 0, 0);
    ASSERT_FLOATS(yk_raise(FLOATS(2, 10, -3, 0.5F), INTEGERS(10, 3, 3, 4)), 1024, 1000, -27,
                  0.0625F);
    assert_int_equal(yk_tensor_type(yk_atan2(x, x)), YK_F32);
    assert_int_equal(yk_tensor_type(yk_floor(yk_cast(x, YK_BF16))), YK_BF16);
    assert_ok(*state, yk_step_end(*state));
}

static void an_infinity_is_neither_finite_nor_a_nan(void **state) {
    yk_step_begin(*state);
    yk_tensor x = FLOATS(NAN, -INFINITY, INFINITY, FLT_MAX);
    ASSERT_FLOATS(yk_is_nan(x), 1, 0, 0, 0);
    ASSERT_FLOATS(yk_is_finite(x), 0, 0, 0, 1);
    assert_ok(*state, yk_step_end(*state));
}

static void bitwise_ops_refuse_floats(void **state) {
    yk_step_begin(*state);
    yk_shift_left(INTEGERS(1), FLOATS(1));
    assert_int_equal(yk_step_end(*state), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(*state), "yk_shift_left: operand 2 is f32, not i32");
}

static int open_test_context(void **state) {
    *state = open_devices(1, NULL);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_and_gradients_at_special_points_are_pytorchs),
        cmocka_unit_test(functions_keep_their_digits_from_tiny_to_huge_arguments),
        cmocka_unit_test(a_remainder_is_exact_however_large_the_quotient),
        cmocka_unit_test(quotients_next_to_whole_numbers_fall_on_the_right_side),
        cmocka_unit_test(an_integer_divided_by_zero_gives_zero_and_an_overflow_wraps),
        cmocka_unit_test(integers_stay_integers_only_where_the_result_is_whole),
        cmocka_unit_test(an_infinity_is_neither_finite_nor_a_nan),
        cmocka_unit_test(bitwise_ops_refuse_floats),
    };
    return cmocka_run_group_tests(tests, open_test_context, close_context);
}
