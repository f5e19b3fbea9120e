/* The edges of the indexing ops, against arithmetic. */
#include "base/numbers.h"
#include "base/text.h"
#include "support/contexts.h"
#include "support/testing.h"

/* More than one invocation may walk on a driver that limits its loops. */
static void every_one_of_many_equal_indices_adds_to_the_gradient(void **state) {
    (void)state;
    enum { PICKS = 70001 };
    static int32_t picks[PICKS];
    for (int i = 0; i < PICKS; i++) {
        picks[i] = i % 1000 ? 2 : 0;
    }
    yk_context *yk = open_devices(2, NULL);
    yk_step_begin(yk);
    yk_tensor table = yk_parameter(yk, "table", YK_SHAPE(3), NULL);
    yk_tensor indices = yk_input(yk, picks, YK_I32, YK_SHAPE(PICKS));
    const yk_tensor picked[] = {yk_lookup(table, indices), yk_gather(table, 0, indices)};
    float found[2][3];
    for (size_t i = 0; i < COUNT_OF(picked); i++) {
        yk_fetch(yk_differentiate(yk_sum(picked[i], 0), table), found[i], sizeof found[i]);
    }
    assert_ok(yk, yk_step_end(yk));
    const float expected[2][3] = {{71, 0, PICKS - 71}, {71, 0, PICKS - 71}};
    assert_memory_equal(found, expected, sizeof found);
    yk_close(yk);
}

static void a_split_table_of_integers_keeps_every_bit(void **state) {
    (void)state;
    const int32_t values[] = {INT32_MIN, -1, 16777217, INT32_MAX, -16777217};
    yk_context *yk = open_devices(2, NULL);
    assert_ok(yk, yk_set_placement(yk, YK_OPTIONS(yk_placement_options, .split = "table")));
    yk_step_begin(yk);
    yk_tensor table = yk_parameter(yk, "table", YK_SHAPE(5),
                                   YK_OPTIONS(yk_parameter_options, .initializer = YK_INIT_DATA,
                                              .data = values, .buffer = true, .type = YK_I32));
    int32_t found[5];
    yk_tensor indices = yk_input(yk, (int32_t[]){4, 3, 2, 1, 0}, YK_I32, YK_SHAPE(5));
    yk_fetch(yk_lookup(table, indices), found, sizeof found);
    assert_ok(yk, yk_step_end(yk));
    for (int i = 0; i < 5; i++) {
        assert_int_equal(found[i], values[4 - i]);
    }
    yk_close(yk);
}

/* Trip t adds element t + 1, times t + 1. */
static void slices_of_slices_in_a_long_loop_have_their_gradient(void **state) {
    (void)state;
    enum { TRIPS = 200 };
    static float found[2][TRIPS + 1];
    yk_context *yk = open_devices(2, NULL);
    yk_step_begin(yk);
    yk_tensor x = yk_input(yk, found, YK_F32, YK_SHAPE(2, TRIPS + 1));
    yk_tensor rest = x;
    yk_tensor total = yk_scalar(yk, 0);
    for (int trip = 0; trip < TRIPS; trip++) {
        rest = yk_slice(rest, 1, 1, TRIPS - trip);
        total = yk_add(total, yk_scale(yk_slice(rest, 1, 0, 1), trip + 1));
    }
    yk_fetch(yk_differentiate(yk_sum(total, YK_ALL_AXES), x), found, sizeof found);
    assert_ok(yk, yk_step_end(yk));
    for (int i = 0; i <= TRIPS; i++) {
        assert_true(found[0][i] == (float)i && found[1][i] == (float)i);
    }
    yk_close(yk);
}

static void a_bad_index_fails_its_step_wherever_it_is_computed(void **state) {
    (void)state;
    static const int32_t bad[] = {-1, 3, YK_IGNORED_LABEL, INT32_MIN};
    yk_context *yk = open_devices(2, NULL);
    for (size_t i = 0; i < 2 * COUNT_OF(bad); i++) {
        yk_step_begin(yk);
        yk_tensor indices = yk_input(yk, (int32_t[]){0, bad[i / 2]}, YK_I32, YK_SHAPE(2));
        float found[2][2];
        yk_fetch(yk_embedding(i % 2 ? yk_detach(indices) : indices, "table", 3, 2, NULL), found,
                 sizeof found);
        assert_int_equal(yk_step_end(yk), YK_ERROR_ARGUMENT);
        assert_contains(yk_error(yk), phrase_format("is %d, and not from 0 to 2", bad[i / 2]).text);
        assert_int_equal(yk_parameter_count(yk), 0);
    }
    yk_close(yk);
}

/* The product steps behind the transposition, so the sum alone would seem to use it. */
static void a_gradient_that_a_product_bypasses_is_refused_in_any_precision(void **state) {
    (void)state;
    static const yk_dtype precisions[] = {YK_F32, YK_BF16};
    for (size_t i = 0; i < COUNT_OF(precisions); i++) {
        yk_context *yk = open_devices(1, &(yk_options){.precision = precisions[i]});
        yk_step_begin(yk);
        yk_tensor turned = yk_transpose(yk_parameter(yk, "w", YK_SHAPE(2, 2), NULL), 0, 1);
        yk_tensor product = yk_matmul(yk_parameter(yk, "v", YK_SHAPE(2, 2), NULL), turned);
        yk_differentiate(yk_sum(yk_add(product, turned), YK_ALL_AXES), turned);
        assert_int_equal(yk_step_end(yk), YK_ERROR_ARGUMENT);
        assert_contains(yk_error(yk), "is a transposition that a product takes");
        yk_close(yk);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_one_of_many_equal_indices_adds_to_the_gradient),
        cmocka_unit_test(a_split_table_of_integers_keeps_every_bit),
        cmocka_unit_test(slices_of_slices_in_a_long_loop_have_their_gradient),
        cmocka_unit_test(a_bad_index_fails_its_step_wherever_it_is_computed),
        cmocka_unit_test(a_gradient_that_a_product_bypasses_is_refused_in_any_precision),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
