/* Scatters, sorts, cumulative sums and rearrangements at their edges, against arithmetic: special
 * values, exact integers, very uneven indices, and every way of dividing the work. */
#include "base/numbers.h"
#include "base/shape.h"
#include "base/text.h"
#include "support/contexts.h"
#include "support/testing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FLOATS(...)                                    \
    yk_input(yk, (const float[]){__VA_ARGS__}, YK_F32, \
             YK_SHAPE(COUNT_OF(((const float[]){__VA_ARGS__}))))
#define INTEGERS(...)                                    \
    yk_input(yk, (const int32_t[]){__VA_ARGS__}, YK_I32, \
             YK_SHAPE(COUNT_OF(((const int32_t[]){__VA_ARGS__}))))

#define EXPECT_FLOATS(x, ...) \
    expect_floats(x, (const float[]){__VA_ARGS__}, COUNT_OF(((const float[]){__VA_ARGS__})))
#define EXPECT_INTEGERS(x, ...) \
    expect_integers(x, (const int32_t[]){__VA_ARGS__}, COUNT_OF(((const int32_t[]){__VA_ARGS__})))

static void *read_tensor(yk_tensor x, yk_dtype type, size_t count) {
    yk_context *yk = yk_tensor_context(x);
    void *found = calloc(count, dtype_size(type));
    assert_non_null(found);
    assert_ok(yk, yk_read(x, found, count * dtype_size(type)));
    assert_int_equal(yk_tensor_type(x), type);
    return found;
}

static void expect_floats(yk_tensor x, const float *expected, size_t count) {
    float *found = read_tensor(x, YK_F32, count);
    for (size_t i = 0; i < count; i++) {
        if (isnan(expected[i]) ? !isnan(found[i]) : found[i] != expected[i]) {
            fail_msg("element %zu is %g, not %g", i, found[i], expected[i]);
        }
    }
    free(found);
}

static void expect_integers(yk_tensor x, const int32_t *expected, size_t count) {
    int32_t *found = read_tensor(x, YK_I32, count);
    assert_memory_equal(found, expected, count * sizeof *found);
    free(found);
}

static yk_context *begin_on(int devices, const yk_options *options) {
    yk_context *yk = open_devices(devices, options);
    yk_step_begin(yk);
    return yk;
}

static void finish(yk_context *yk) {
    assert_ok(yk, yk_step_end(yk));
    yk_close(yk);
}

static void a_sort_is_stable_and_counts_nans_as_the_greatest(void **state) {
    (void)state;
    yk_context *yk = begin_on(3, NULL);
    yk_tensor x = FLOATS(0.0F, -NAN, INFINITY, -0.0F, -INFINITY, NAN, 0.0F, -1);
    yk_tensor positions;
    EXPECT_FLOATS(yk_sort(x, 0, false, &positions), -INFINITY, -1, 0, 0, 0, INFINITY, NAN, NAN);
    EXPECT_INTEGERS(positions, 4, 7, 0, 3, 6, 2, 1, 5);
    yk_sort(x, 0, true, &positions);
    EXPECT_INTEGERS(positions, 1, 5, 2, 0, 3, 6, 7, 4);
    finish(yk);
}

static void a_special_value_reaches_only_its_own_place_in_a_scatter(void **state) {
    (void)state;
    yk_context *yk = begin_on(3, NULL);
    yk_tensor x = FLOATS(1, NAN, -INFINITY, INFINITY, -2);
    yk_tensor indices = INTEGERS(0, 0, 1, 3, 4, 4);
    yk_tensor values = FLOATS(-NAN, 5, 7, 3, -INFINITY, -1);
    EXPECT_FLOATS(yk_scatter(x, 0, indices, values, YK_SCATTER_REPLACE), 5, 7, -INFINITY, 3, -1);
    EXPECT_FLOATS(yk_scatter(x, 0, indices, values, YK_SCATTER_ADD), NAN, NAN, -INFINITY, INFINITY,
                  -INFINITY);
    EXPECT_FLOATS(yk_scatter(x, 0, indices, values, YK_SCATTER_MAX), NAN, NAN, -INFINITY, INFINITY,
                  -1);
    EXPECT_FLOATS(yk_scatter(x, 0, indices, values, YK_SCATTER_MIN), NAN, NAN, -INFINITY, 3,
                  -INFINITY);
    finish(yk);
}

/* The two special values lie in the middles of different blocks. */
static void a_special_value_reaches_only_later_cumulative_sums(void **state) {
    (void)state;
    enum { LENGTH = 9001, INFINITE = 4100, UNDEFINED = 8300 };
    static float x[LENGTH];
    static float expected[LENGTH];
    for (int i = 0; i < LENGTH; i++) {
        x[i] = i == INFINITE ? INFINITY : i == UNDEFINED ? NAN : 1;
        expected[i] = i < INFINITE ? (float)(i + 1) : i < UNDEFINED ? INFINITY : NAN;
    }
    yk_context *yk = begin_on(3, NULL);
    expect_floats(yk_cumsum(yk_input(yk, x, YK_F32, YK_SHAPE(LENGTH)), 0), expected, LENGTH);
    finish(yk);
}

static void integers_keep_every_bit_and_their_sums_wrap(void **state) {
    (void)state;
    enum { ODD = 16777217, LOW = INT32_MIN, HIGH = INT32_MAX };
    yk_context *yk = begin_on(3, NULL);
    yk_tensor x = INTEGERS(HIGH, ODD, LOW, -ODD);
    EXPECT_INTEGERS(yk_select(x, 0, INTEGERS(3, 0)), -ODD, HIGH);
    EXPECT_INTEGERS(yk_flip(x, 0), -ODD, LOW, ODD, HIGH);
    EXPECT_INTEGERS(yk_roll(x, 0, INT64_MIN + 1), -ODD, HIGH, ODD, LOW);
    EXPECT_INTEGERS(yk_slice_step(x, 0, 1, 2, 2), ODD, -ODD);
    EXPECT_INTEGERS(yk_slice_step(x, 0, -1, 1, INT64_MAX), -ODD);
    EXPECT_INTEGERS(yk_pad_edges(x, 0, 2, 0, YK_PAD_REFLECT), LOW, ODD, HIGH, ODD, LOW, -ODD);
    EXPECT_INTEGERS(yk_pad_edges(x, 0, -3, 2, YK_PAD_REPLICATE), -ODD, -ODD, -ODD);
    EXPECT_INTEGERS(yk_sort(x, 0, true, NULL), HIGH, ODD, -ODD, LOW);
    EXPECT_INTEGERS(yk_cumsum(x, 0), HIGH, LOW + ODD - 1, ODD - 1, -1);
    yk_tensor indices = INTEGERS(0, 1, 1);
    yk_tensor values = INTEGERS(2, LOW, ODD + 2);
    EXPECT_INTEGERS(yk_scatter(x, 0, indices, values, YK_SCATTER_REPLACE), 2, ODD + 2, LOW, -ODD);
    EXPECT_INTEGERS(yk_scatter(x, 0, indices, values, YK_SCATTER_ADD), LOW + 1, LOW + 2 * ODD + 2,
                    LOW, -ODD);
    EXPECT_INTEGERS(yk_scatter(x, 0, indices, values, YK_SCATTER_MAX), HIGH, ODD + 2, LOW, -ODD);
    EXPECT_INTEGERS(yk_scatter(x, 0, indices, values, YK_SCATTER_MIN), 2, LOW, LOW, -ODD);
    finish(yk);
}

/* In bf16, 256 + 1 is 256, so each sum must be taken in f32 and rounded once. */
static void sums_of_16_bit_values_are_rounded_once(void **state) {
    (void)state;
    yk_context *yk = begin_on(1, NULL);
    yk_tensor x = yk_cast(FLOATS(256, 1, 1), YK_BF16);
    const yk_tensor results[] = {
        yk_cumsum(x, 0), yk_scatter(x, 0, INTEGERS(2, 2, 2), x, YK_SCATTER_ADD),
        yk_scatter(x, 0, INTEGERS(1), FLOATS(3), YK_SCATTER_MAX), yk_sort(x, 0, false, NULL)};
    const float expected[][3] = {{256, 256, 258}, {256, 1, 260}, {256, 3, 1}, {1, 1, 256}};
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        assert_int_equal(yk_tensor_type(results[i]), YK_BF16);
        expect_floats(yk_cast(results[i], YK_F32), expected[i], 3);
    }
    finish(yk);
}

/* Each of the product's three rows is 1, 2, 3, 4 in 16 bits. The ops leave its 4, 2 and 1, which
 * the cumulative sums count three times, twice and once. */
static void mixed_precision_passes_values_and_gradients_through(void **state) {
    (void)state;
    yk_context *yk = begin_on(3, &(yk_options){.precision = YK_BF16});
    yk_tensor weight = yk_constant(yk, (const float[]){1, 2, 3, 4}, YK_F32, YK_SHAPE(1, 4));
    yk_tensor x = yk_matmul(yk_reshape(FLOATS(1, 1, 1), YK_SHAPE(3, 1)), weight);
    yk_tensor y = yk_pad_edges(yk_flip(yk_sort(x, 1, true, NULL), 1), 1, 1, 0, YK_PAD_REFLECT);
    y = yk_slice_step(yk_roll(y, 1, 1), 1, 0, 3, 2); /* 4, 1 and 3 */
    y = yk_scatter_slices(y, 1, INTEGERS(1), yk_select(x, 1, INTEGERS(1)), YK_SCATTER_MAX);
    y = yk_scatter_slices(y, 1, INTEGERS(2), yk_select(x, 1, INTEGERS(0)), YK_SCATTER_REPLACE);
    yk_tensor sums = yk_sum(yk_cumsum(y, 1), 0);
    EXPECT_FLOATS(sums, 3 * 4, 3 * (4 + 2), 3 * (4 + 2 + 1));
    EXPECT_FLOATS(yk_differentiate(yk_sum(sums, 0), weight), 3 * 1, 3 * 2, 0, 3 * 3);
    finish(yk);
}

/* Enough for the sorted method, and row 7 gets more picks than a loop on lavapipe can visit. */
enum { ROWS = 9001, PICKS = 140001, WIDTH = 5 };

typedef struct crowd {
    int32_t indices[PICKS];
    float values[PICKS][WIDTH];                     /* small integers, whose sums are exact */
    float results[YK_SCATTER_MIN + 1][ROWS][WIDTH]; /* of each mode, into zeros */
} crowd;

static int draw_crowd(void **state) {
    crowd *c = *state = calloc(1, sizeof *c);
    assert_non_null(c);
    for (int p = 0; p < PICKS; p++) {
        int row = c->indices[p] = p % 2 ? 7 : p % 10 ? p * 31 % (ROWS - 1) : ROWS - 1 - p / 40000;
        for (int i = 0; i < WIDTH; i++) {
            float value = c->values[p][i] = (float)((p * 7 + i * 3) % 199 - 90);
            c->results[YK_SCATTER_REPLACE][row][i] = value;
            c->results[YK_SCATTER_ADD][row][i] += value;
            c->results[YK_SCATTER_MAX][row][i] = fmaxf(c->results[YK_SCATTER_MAX][row][i], value);
            c->results[YK_SCATTER_MIN][row][i] = fminf(c->results[YK_SCATTER_MIN][row][i], value);
        }
    }
    return 0;
}

static int free_crowd(void **state) {
    free(*state);
    return 0;
}

static void every_mode_takes_all_of_a_crowded_rows_values(void **state) {
    const crowd *c = *state;
    for (int devices = 1; devices <= 3; devices += 2) {
        yk_context *yk = begin_on(devices, NULL);
        for (yk_scatter_mode mode = 0; mode <= YK_SCATTER_MIN; mode++) {
            yk_tensor values = yk_input(yk, c->values, YK_F32, YK_SHAPE(PICKS, WIDTH));
            yk_tensor indices = yk_input(yk, c->indices, YK_I32, YK_SHAPE(PICKS));
            yk_tensor zeros = yk_full(yk, YK_SHAPE(ROWS, WIDTH), 0);
            expect_floats(yk_scatter_slices(zeros, 0, indices, values, mode), c->results[mode][0],
                          (size_t)ROWS * WIDTH);
        }
        finish(yk);
    }
}

/* The table starts as zeros, so one step of gradient descent at a rate of 1 leaves the sums in it.
 */
static void a_large_tables_gradient_is_the_same_however_the_work_is_divided(void **state) {
    const crowd *c = *state;
    static const yk_placement_options placements[] = {
        {sizeof(yk_placement_options), .replicate = "table"},
        {sizeof(yk_placement_options), .replicate = "table", .micro_batches = 2},
        {sizeof(yk_placement_options), .split = "table"},
    };
    static float found[ROWS][WIDTH];
    for (size_t i = 0; i < COUNT_OF(placements); i++) {
        yk_context *yk = open_devices(3, &(yk_options){.max_dispatch_work = i ? 0 : 4000000});
        assert_ok(yk, yk_set_placement(yk, &placements[i]));
        yk_optimizer *sgd;
        assert_ok(yk, yk_optimizer_create(
                          yk, YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD, .learning_rate = 1),
                          &sgd));
        yk_step_begin(yk);
        yk_tensor table = yk_parameter(yk, "table", YK_SHAPE(ROWS, WIDTH), NULL);
        yk_tensor rows = yk_lookup(table, yk_input(yk, c->indices, YK_I32, YK_SHAPE(PICKS)));
        yk_tensor values = yk_input(yk, c->values, YK_F32, YK_SHAPE(PICKS, WIDTH));
        yk_minimize(sgd, yk_negate(yk_sum(yk_multiply(rows, values), YK_ALL_AXES)));
        assert_ok(yk, yk_step_end(yk));
        assert_ok(yk, yk_parameter_read(yk, "table", found, sizeof found));
        assert_close("the table", found[0], c->results[YK_SCATTER_ADD][0], (size_t)ROWS * WIDTH, 0);
        yk_close(yk);
    }
}

static void sums_that_round_have_the_same_bits_on_every_run(void **state) {
    const crowd *c = *state;
    float *values = random_floats(PICKS, 1);
    float *found[2];
    for (int run = 0; run < 2; run++) {
        yk_context *yk = begin_on(3, NULL);
        yk_tensor sums = yk_scatter(yk_full(yk, YK_SHAPE(ROWS), 0), 0,
                                    yk_input(yk, c->indices, YK_I32, YK_SHAPE(PICKS)),
                                    yk_input(yk, values, YK_F32, YK_SHAPE(PICKS)), YK_SCATTER_ADD);
        found[run] = read_tensor(sums, YK_F32, ROWS);
        finish(yk);
    }
    assert_memory_equal(found[0], found[1], ROWS * sizeof(float));
    free(found[0]);
    free(found[1]);
    free(values);
}

/* With y = scatter_add(0, values), the gradient of sum(y^2) / 2 is y at each pick. The gradient of
 * that gradient's sum is the number of picks in the same row. */
static void the_sorted_method_has_a_second_derivative(void **state) {
    const crowd *c = *state;
    static float counts[ROWS];
    static float expected[PICKS];
    for (int p = 0; p < PICKS; p++) {
        counts[c->indices[p]]++;
    }
    for (int p = 0; p < PICKS; p++) {
        expected[p] = counts[c->indices[p]];
    }
    yk_context *yk = begin_on(3, NULL);
    yk_tensor values = yk_input(yk, c->values, YK_F32, YK_SHAPE(PICKS));
    yk_tensor y =
        yk_scatter(yk_full(yk, YK_SHAPE(ROWS), 0), 0,
                   yk_input(yk, c->indices, YK_I32, YK_SHAPE(PICKS)), values, YK_SCATTER_ADD);
    yk_tensor slopes = yk_differentiate(yk_scale(yk_sum(yk_multiply(y, y), 0), 0.5), values);
    expect_floats(yk_differentiate(yk_sum(slopes, 0), values), expected, PICKS);
    finish(yk);
}

static yk_tensor zeros(yk_context *yk, yk_dtype type, yk_shape shape) {
    static const int32_t data[64];
    return yk_input(yk, data, type, shape);
}

#define F32(...) zeros(yk, YK_F32, YK_SHAPE(__VA_ARGS__))
#define I32(...) zeros(yk, YK_I32, YK_SHAPE(__VA_ARGS__))

static void expect_refusal(yk_context *yk, yk_tensor result, const char *call, const char *words) {
    yk_fetch(yk_sum(result, YK_ALL_AXES), &(float){0}, sizeof(float));
    assert_int_equal(yk_step_end(yk), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), phrase_format("%.*s: ", (int)strcspn(call, "("), call).text);
    assert_contains(yk_error(yk), words);
    yk_step_begin(yk);
}

#define REFUSED(call, words) expect_refusal(yk, call, #call, words)

static void wrong_scatters_and_selections_are_refused(void **state) {
    (void)state;
    yk_context *yk = begin_on(2, NULL);
    REFUSED(yk_select(F32(4, 3), 2, I32(2)), "[4, 3] has no axis 2");
    REFUSED(yk_select(F32(4, 3), 1, F32(2)), "the indices [2] are f32");
    REFUSED(yk_select(F32(4, 3), 1, INTEGERS(0, 3)), "is 3, and not from 0 to 2");
    REFUSED(yk_select(F32(1, 1, 1, 1), 1, I32(1, 1, 1, 1)), "over 6 axes");
    REFUSED(yk_scatter(F32(4, 3), -3, I32(4, 3), F32(4, 3), 0), "has no axis -3");
    REFUSED(yk_scatter(F32(4, 3), 1, F32(4, 3), F32(4, 3), 0), "the indices [4, 3] are f32");
    REFUSED(yk_scatter(F32(4, 3), 1, I32(4), F32(4), 0), "[4] do not fit within the input [4, 3]");
    REFUSED(yk_scatter(F32(4, 3), 1, I32(5, 1), F32(5, 1), 0), "within the input [4, 3]");
    REFUSED(yk_scatter(F32(4, 3), 1, I32(4, 2), F32(4, 1), 0), "within the values [4, 1]");
    REFUSED(yk_scatter(F32(4), 0, I32(4), F32(4), (yk_scatter_mode)4), "the mode 4");
    REFUSED(yk_scatter(I32(4), 0, I32(4), F32(4), 0),
            "the input is i32, but the values [4] are f32");
    REFUSED(yk_scatter(F32(4), 0, I32(4), YK_NO_TENSOR, 0), "operand 3 is absent");
    REFUSED(yk_scatter_slices(F32(4, 3), 0, I32(2, 1), F32(2, 3), 0), "more than one axis");
    REFUSED(yk_scatter_slices(F32(4, 3), 0, I32(2), F32(2, 2), 0),
            "the values are [2, 2], but 2 slices along axis 0 of the input [4, 3] are [2, 3]");
    /* The kernels run on computed indices before the step is refused. */
    for (yk_scatter_mode mode = 0; mode <= YK_SCATTER_MIN; mode++) {
        REFUSED(yk_scatter(F32(4), 0, INTEGERS(0, -1), F32(2), mode), "is -1, and not from 0 to 3");
        REFUSED(
            yk_scatter_slices(F32(4), 0, yk_detach(INTEGERS(INT32_MAX, INT32_MIN)), F32(2), mode),
            "is 2147483647, and not from 0 to 3");
    }
    finish(yk);
}

static void wrong_rearrangements_are_refused(void **state) {
    (void)state;
    yk_context *yk = begin_on(1, NULL);
    REFUSED(yk_cumsum(F32(4, 3), 2), "[4, 3] has no axis 2");
    REFUSED(yk_sort(F32(4, 3), 2, false, NULL), "[4, 3] has no axis 2");
    REFUSED(yk_sort(yk_arange(yk, INT32_MAX), 0, false, NULL), "more than 2^30 elements");
    REFUSED(yk_flip(yk_scalar(yk, 1), 0), "has no axis 0");
    REFUSED(yk_flip(yk_full(yk, YK_SHAPE(INT64_C(1) << 31), 0), 0), "2^31 or more elements");
    REFUSED(yk_roll(F32(4, 3), -3, 1), "[4, 3] has no axis -3");
    REFUSED(yk_slice_step(F32(4, 3), 0, 0, 2, 0), "the step 0 is below 1");
    REFUSED(yk_slice_step(F32(4, 3), 0, 1, 2, 3), "does not have 2 elements from 1 in steps of 3");
    REFUSED(yk_slice_step(F32(4, 3), 0, -5, 1, 1), "does not have 1 elements from -5");
    REFUSED(yk_slice_step(F32(4, 3), 0, 0, INT64_MAX, INT64_MAX), "does not have");
    REFUSED(yk_pad_edges(F32(4, 3), 1, 0, 3, YK_PAD_REFLECT), "must be shorter than the axis");
    REFUSED(yk_pad_edges(F32(4, 3), 1, 4, 0, YK_PAD_CIRCULAR), "wrap round only once");
    REFUSED(yk_pad_edges(F32(4, 3), 1, -2, -1, YK_PAD_REPLICATE), "no element would remain");
    REFUSED(yk_pad_edges(F32(4, 3), 1, INT64_MIN, 1, YK_PAD_REPLICATE), "no element would remain");
    REFUSED(yk_pad_edges(F32(4, 3), 1, INT64_MAX, 1, YK_PAD_REPLICATE), "2^31 or more elements");
    REFUSED(yk_pad_edges(F32(4, 3), 1, 1, 1, (yk_pad_mode)3), "the mode 3");
    finish(yk);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sort_is_stable_and_counts_nans_as_the_greatest),
        cmocka_unit_test(a_special_value_reaches_only_its_own_place_in_a_scatter),
        cmocka_unit_test(a_special_value_reaches_only_later_cumulative_sums),
        cmocka_unit_test(integers_keep_every_bit_and_their_sums_wrap),
        cmocka_unit_test(sums_of_16_bit_values_are_rounded_once),
        cmocka_unit_test(mixed_precision_passes_values_and_gradients_through),
        cmocka_unit_test(every_mode_takes_all_of_a_crowded_rows_values),
        cmocka_unit_test(a_large_tables_gradient_is_the_same_however_the_work_is_divided),
        cmocka_unit_test(sums_that_round_have_the_same_bits_on_every_run),
        cmocka_unit_test(the_sorted_method_has_a_second_derivative),
        cmocka_unit_test(wrong_scatters_and_selections_are_refused),
        cmocka_unit_test(wrong_rearrangements_are_refused),
    };
    return cmocka_run_group_tests(tests, draw_crowd, free_crowd);
}
