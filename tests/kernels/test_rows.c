/* A reduction and the work that follows it row by row run as one kernel, where that is safe. `yoke
 * check` has the values of each variant. */
#include "base/numbers.h"
#include "support/contexts.h"
#include "support/imagined.h"
#include "support/testing.h"

#include <math.h>
#include <stdlib.h>

static yk_tensor layer_norm(yk_tensor x) {
    return yk_layer_norm(x, "norm", NULL);
}

static yk_tensor rms_norm(yk_tensor x) {
    return yk_rms_norm(x, "norm", NULL);
}

static yk_tensor softmax(yk_tensor x) {
    return yk_softmax(x, -1);
}

static yk_tensor batch_norm(yk_tensor x) {
    return yk_relu(yk_batch_norm(x, "norm", NULL));
}

/* Of the first device's kernels, those that pass over a tensor of the input's size. */
static int count_passes(int devices, yk_tensor (*build)(yk_tensor x), yk_shape shape) {
    yk_context *yk = imagine(devices, GIB, NULL);
    plan *p = plan_updates(yk, build(imagine_batch(yk, YK_F32, shape)));
    double most = 0;
    int passes = 0;
    for (int i = 0; i < p->devices[0].commands.count; i++) {
        double work = p->devices[0].commands.items[i].work;
        passes = work > most ? 1 : passes + (work == most);
        most = fmax(most, work);
    }
    plan_finish(yk, p);
    return passes;
}

static void norms_and_softmax_pass_over_their_input_once(void **state) {
    (void)state;
    yk_tensor (*const ops[])(yk_tensor) = {layer_norm, rms_norm, softmax, yk_l2_normalize};
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        assert_int_equal(count_passes(1, ops[i], YK_SHAPE(4096, 768)), 1);
        assert_int_equal(count_passes(3, ops[i], YK_SHAPE(30, 100, 99)), 1);
    }
    assert_int_equal(count_passes(1, batch_norm, YK_SHAPE(64, 512, 7, 7)), 1);
}

static void an_exchange_or_a_long_row_takes_two_passes(void **state) {
    (void)state;
    assert_int_equal(count_passes(2, batch_norm, YK_SHAPE(64, 512, 7, 7)), 2);
    assert_int_equal(count_passes(1, layer_norm, YK_SHAPE(4096, 8196)), 2);
}

enum { SIDE = 12, COUNT = SIDE * SIDE };

static double row_sum(const float *x, size_t row) {
    double sum = 0;
    for (size_t i = 0; i < SIDE; i++) {
        sum += x[row * SIDE + i];
    }
    return sum;
}

static yk_tensor row_sums(yk_tensor x, yk_shape shape) {
    return yk_reshape(yk_sum(x, 1), shape);
}

static void assert_kept(yk_context *yk, const char *name, const float *expected) {
    float found[COUNT];
    yk_step_begin(yk);
    assert_ok(yk, yk_read(yk_kept(yk, name, YK_NO_TENSOR), found, sizeof found));
    assert_close(name, found, expected, COUNT, 1e-6);
}

/* The shapes agree, but each row needs the sums of all the others. */
static void a_sum_that_is_broadcast_along_the_other_axis_is_right(void **state) {
    (void)state;
    float *x = random_floats(COUNT, 1);
    float expected[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        expected[i] = (float)(x[i] - row_sum(x, i % SIDE));
    }
    yk_context *yk = open_devices(1, NULL);
    yk_step_begin(yk);
    yk_tensor given = yk_input(yk, x, YK_F32, YK_SHAPE(SIDE, SIDE));
    yk_keep(yk_subtract(given, row_sums(given, YK_SHAPE(1, SIDE))), "y");
    assert_ok(yk, yk_step_end(yk));
    assert_kept(yk, "y", expected);
    yk_close(yk);
    free(x);
}

/* Both updates work in place, and the first replaces what the sums are of. */
static void a_sum_sees_its_operand_from_before_an_update(void **state) {
    (void)state;
    float *x = random_floats(COUNT, 2);
    float expected[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        expected[i] = (float)(x[i] * row_sum(x, i / SIDE));
    }
    for (int order = 0; order < 2; order++) {
        const char *summed = order ? "a" : "b";
        const char *scaled = order ? "b" : "a";
        yk_context *yk = open_devices(1, NULL);
        yk_step_begin(yk);
        yk_keep(yk_input(yk, x, YK_F32, YK_SHAPE(SIDE, SIDE)), "a");
        yk_keep(yk_input(yk, x, YK_F32, YK_SHAPE(SIDE, SIDE)), "b");
        assert_ok(yk, yk_step_end(yk));
        yk_step_begin(yk);
        yk_tensor old = yk_kept(yk, summed, YK_NO_TENSOR);
        yk_tensor sums = row_sums(old, YK_SHAPE(SIDE, 1));
        yk_keep(yk_shift(old, 5), summed);
        yk_keep(yk_multiply(yk_kept(yk, scaled, YK_NO_TENSOR), sums), scaled);
        assert_ok(yk, yk_step_end(yk));
        assert_kept(yk, scaled, expected);
        yk_close(yk);
    }
    free(x);
}

/* The row has more terms than llvmpipe allows an invocation trips, and the sum is exact. */
static void a_long_row_is_summed_to_its_end(void **state) {
    (void)state;
    enum { LENGTH = 100000 };
    static float ones[LENGTH];
    for (size_t i = 0; i < LENGTH; i++) {
        ones[i] = 1;
    }
    yk_context *yk = open_devices(1, NULL);
    float sum = 0;
    yk_step_begin(yk);
    yk_fetch(yk_sum(yk_input(yk, ones, YK_F32, YK_SHAPE(LENGTH)), 0), &sum, sizeof sum);
    assert_ok(yk, yk_step_end(yk));
    assert_int_equal((int)sum, LENGTH);
    yk_close(yk);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(norms_and_softmax_pass_over_their_input_once),
        cmocka_unit_test(an_exchange_or_a_long_row_takes_two_passes),
        cmocka_unit_test(a_sum_that_is_broadcast_along_the_other_axis_is_right),
        cmocka_unit_test(a_sum_sees_its_operand_from_before_an_update),
        cmocka_unit_test(a_long_row_is_summed_to_its_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
