/* Batch norm in groups has paths of its own in 16 bits. Each group is independent of the others, so
 * the expected gradient is the sum of those of whole-batch norms, one for each group. */
#include "runtime/step.h"
#include "support/contexts.h"
#include "support/matrices.h"
#include "support/testing.h"

#include <math.h>

enum { GROUP = 4, GROUPS = 2, CHANNELS = 16, SIDE = 6 };
enum { SAMPLE = CHANNELS * SIDE * SIDE, WEIGHT = CHANNELS * CHANNELS };

/* The kernels of the open step's first device that take a norm's sums beside their product. */
static int count_fused_sums(yk_context *yk) {
    plan *p = NULL;
    assert_ok(yk, step_plan(yk, __func__, &p));
    int count = 0;
    for (int i = 0; i < p->devices[0].commands.count; i++) {
        const launch *l = p->devices[0].commands.items[i].launch;
        count += l && l->column_parts > 0;
    }
    plan_destroy(p);
    return count;
}

/* Adds the first weight's gradient, on some groups from `first` on, to `sum`. Gives the number of
 * kernels with fused sums. */
static int add_gradient(yk_context *yk, int first, int groups, float *sum) {
    float pixels[GROUPS * GROUP * SAMPLE];
    for (int i = 0; i < GROUPS * GROUP * SAMPLE; i++) {
        int group = i / (GROUP * SAMPLE); /* each has a mean and a spread of its own */
        pixels[i] = (float)(1 + group) * sinf((float)(i % 997 * i % 1009)) + (float)group;
    }
    yk_step_begin(yk);
    yk_tensor x = yk_input(yk, pixels + (ptrdiff_t)first * GROUP * SAMPLE, YK_F32,
                           YK_SHAPE((int64_t)groups * GROUP, CHANNELS, SIDE, SIDE));
    const yk_shape square = YK_SHAPE(CHANNELS, CHANNELS, 1, 1);
    const yk_parameter_options *random = YK_OPTIONS(yk_parameter_options, .spread = 0.3);
    yk_tensor weight = yk_parameter(yk, "first", square, random);
    yk_tensor y =
        yk_batch_norm(yk_convolve(x, weight, NULL), "norm",
                      YK_OPTIONS(yk_batch_norm_options, .group_size = groups > 1 ? GROUP : 0));
    y = yk_convolve(y, yk_parameter(yk, "second", square, random), NULL);
    yk_backward(yk_sum(yk_multiply(yk_multiply(y, y), x), YK_ALL_AXES));
    float gradient[WEIGHT];
    yk_fetch(yk_gradient(weight), gradient, sizeof gradient);
    yk_set_gradient(weight, (yk_tensor){0});
    int fused_sums = count_fused_sums(yk);
    assert_ok(yk, yk_step_end(yk));
    for (int i = 0; i < WEIGHT; i++) {
        sum[i] += gradient[i];
    }
    return fused_sums;
}

/* Several roundings to f16, of 2^-11 each, reach every element. */
static void assert_groups_match(int devices, const char *kernels, int fused_sums) {
    float expected[WEIGHT] = {0};
    yk_context *yk = open_devices(1, NULL);
    for (int group = 0; group < GROUPS; group++) {
        add_gradient(yk, group, 1, expected);
    }
    yk_close(yk);

    float found[WEIGHT] = {0};
    yk = open_devices(devices, YK_OPTIONS(yk_options, .precision = YK_F16, .kernels = kernels,
                                          .timeout_seconds = 600));
    assert_ok(yk, yk_set_loss_scaling(yk, YK_OPTIONS(yk_loss_scaling_options, .off = true)));
    assert_int_equal(add_gradient(yk, 0, GROUPS, found), fused_sums);
    yk_close(yk);
    double errors = 0;
    double squares = 0;
    for (int i = 0; i < WEIGHT; i++) {
        errors += pow((double)found[i] - expected[i], 2);
        squares += pow(expected[i], 2);
    }
    assert_true(sqrt(errors) < 4e-3 * sqrt(squares));
}

static void several_groups_on_a_device_give_the_gradient_of_separate_batches(void **state) {
    (void)state;
    assert_groups_match(1, NULL, 0);
}

/* There the convolutions take the sums of the norm, in both directions. */
static void one_group_on_each_device_gives_it_on_matrices_too(void **state) {
    (void)state;
    require_matrices();
    assert_groups_match(GROUPS, "matrix", 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(several_groups_on_a_device_give_the_gradient_of_separate_batches),
        cmocka_unit_test(one_group_on_each_device_gives_it_on_matrices_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
