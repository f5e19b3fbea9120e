/* Resampling against the double-precision reference over many sizes, the layers' parameters, and
 * what the ops on pictures and matrices refuse. The table of ops compares them with PyTorch. */
#include "base/numbers.h"
#include "base/random.h"
#include "base/shape.h"
#include "support/contexts.h"
#include "support/doubles.h"
#include "support/testing.h"
#include "support/training.h"
#include "tools/check/resampling.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SAMPLES 2
#define CHANNELS 2
#define ROUNDS 12

/* The values are coarse, so that maxima tie, and positive, so that long sums do not cancel. */
static float *coarse_values(yk_shape shape, uint64_t seed) {
    float *values = random_floats((size_t)shape_elements(shape), seed);
    for (int64_t i = 0; i < shape_elements(shape); i++) {
        values[i] = floorf(16 * values[i]) + 17;
    }
    return values;
}

static void check(yk_context *yk, resample_problem p) {
    yk_shape shape = YK_SHAPE(SAMPLES, CHANNELS, p.window.input[0], p.window.input[1]);
    float *values = coarse_values(shape, 1);
    yk_step_begin(yk);
    yk_tensor x = yk_input(yk, values, YK_F32, shape);
    yk_tensor y = resample_op(x, &p);
    yk_shape made = yk_tensor_shape(y);
    assert_int_equal(made.rank, 4);
    float *slopes = coarse_values(made, 2);
    yk_tensor loss = yk_sum(yk_multiply(y, yk_input(yk, slopes, YK_F32, made)), YK_ALL_AXES);
    expectation result = expectation_of(y);
    expectation gradient = expectation_of(yk_differentiate(loss, x));
    assert_ok(yk, yk_step_end(yk));
    p.window.output[0] = (uint32_t)made.dims[2];
    p.window.output[1] = (uint32_t)made.dims[3];
    for (int plane = 0; plane < SAMPLES * CHANNELS; plane++) {
        int64_t from = plane * shape_span(shape, 2, 4);
        int64_t to = plane * shape_span(made, 2, 4);
        reference_resampling(&p, values + from, slopes + to, result.expected + to,
                             gradient.expected + from);
    }
    phrase name = phrase_format("footprint %d, %s to %s", (int)p.footprint,
                                shape_phrase(shape).text, shape_phrase(made).text);
    expectation_check(&result, name.text, 2e-5);
    expectation_check(&gradient, name.text, 2e-5);
    free(slopes);
    free(values);
}

static void each_footprint_matches_at_random_sizes(void **state) {
    (void)state;
    yk_context *yk = open_devices(1, NULL);
    for (uint64_t round = 0; round < ROUNDS; round++) {
        window w = {0};
        for (uint64_t axis = 0; axis < 2; axis++) {
            w.input[axis] = (uint32_t)(1 + axis + random_bits(round, axis) % 11);
            w.output[axis] = (uint32_t)(1 + axis + random_bits(round, 2 + axis) % 17);
        }
        w.input[0] = round == 0 ? 1 : w.input[0];
        w.output[0] = round == 1 ? 1 : w.output[0];
        for (resample_footprint f = RESAMPLE_ADAPTIVE; f <= RESAMPLE_BILINEAR_ALIGNED; f++) {
            check(yk, (resample_problem){f, RESAMPLE_BLEND, w});
        }
        check(yk, (resample_problem){RESAMPLE_ADAPTIVE, RESAMPLE_MAXIMA, w});
    }
    /* A stride that leaves elements out. */
    check(yk, (resample_problem){.window = {{9, 7}, .size = {2, 2}, .stride = {3, 3}}});
    yk_close(yk);
}

/* One footprint would take lavapipe's loops past their limit. */
static void large_footprints_are_split_into_parts(void **state) {
    (void)state;
    yk_context *yk = open_devices(1, NULL);
    check(yk, (resample_problem){RESAMPLE_ADAPTIVE, RESAMPLE_BLEND, {{401, 351}, {1, 2}}});
    check(yk, (resample_problem){RESAMPLE_ADAPTIVE, RESAMPLE_MAXIMA, {{401, 351}, {1, 2}}});
    check(yk, (resample_problem){RESAMPLE_BILINEAR, RESAMPLE_BLEND, {{1, 2}, {401, 351}}});
    yk_close(yk);
}

/* Products of these positions pass 2^32. */
static void long_signals_keep_exact_positions(void **state) {
    (void)state;
    yk_context *yk = open_devices(1, NULL);
    static const window sizes[] = {{{1, 480000}, {1, 30011}}, {{1, 70001}, {1, 150001}}};
    for (const window *w = sizes; w < sizes + COUNT_OF(sizes); w++) {
        for (resample_footprint f = RESAMPLE_ADAPTIVE; f <= RESAMPLE_BILINEAR_ALIGNED; f++) {
            check(yk, (resample_problem){f, RESAMPLE_BLEND, *w});
        }
    }
    check(yk, (resample_problem){RESAMPLE_ADAPTIVE, RESAMPLE_MAXIMA, sizes[0]});
    check(yk, (resample_problem){RESAMPLE_WINDOW,
                                 RESAMPLE_MAXIMA,
                                 {{1, 480000}, .size = {1, 400}, .stride = {1, 160}}});
    yk_close(yk);
}

static yk_tensor zeros(yk_context *yk, yk_shape shape) {
    static const float none[256];
    return yk_input(yk, none, YK_F32, shape);
}

static void assert_parameter(yk_context *yk, const char *name, yk_shape shape) {
    const yk_parameter_info *info = yk_parameter_find(yk, name);
    assert_true(info && shape_equal(info->shape, shape));
}

static void layers_take_pytorchs_layouts_and_chosen_starts(void **state) {
    (void)state;
    const yk_parameter_options *twos = YK_OPTIONS(yk_parameter_options, .center = 2);
    float sums[2];
    yk_context *yk = open_devices(1, NULL);
    yk_step_begin(yk);
    yk_tensor x = zeros(yk, YK_SHAPE(1, 4, 3, 3));
    yk_conv2d(x, "down", 6, 3, YK_OPTIONS(yk_conv2d_options, .groups = 2));
    yk_tensor up = yk_conv_transpose2d(
        x, "up", 6, 3,
        YK_OPTIONS(yk_conv2d_options, .stride = 2, .padding = 1, .groups = 2, .output_padding = 1));
    assert_true(shape_equal(yk_tensor_shape(up), YK_SHAPE(1, 6, 6, 6)));
    yk_tensor row = yk_input(yk, (float[]){1, 2, 4}, YK_F32, YK_SHAPE(1, 3));
    yk_fetch(yk_linear_with(row, "bare", 2,
                            YK_OPTIONS(yk_linear_options, .no_bias = true, .weight = twos)),
             sums, sizeof sums);
    assert_ok(yk, yk_step_end(yk));
    assert_close("sums", sums, (float[]){14, 14}, 2, 0);
    assert_null(yk_parameter_find(yk, "bare.bias"));
    assert_parameter(yk, "down.weight", YK_SHAPE(6, 2, 3, 3));
    assert_parameter(yk, "up.weight", YK_SHAPE(4, 3, 3, 3));
    assert_parameter(yk, "up.bias", YK_SHAPE(6));
    yk_close(yk);
}

#define WINDOW(...) YK_OPTIONS(yk_window_options, __VA_ARGS__)
#define REFUSED(call, message)           \
    yk_step_begin(yk);                   \
    x = zeros(yk, YK_SHAPE(2, 4, 3, 3)); \
    call;                                \
    assert_refused(yk, message)

/* Such a struct ends in four bytes of padding, which may hold anything. */
static void options_of_release_1_0_set_no_later_field(void **state) {
    (void)state;
    yk_window_options old;
    memset(&old, 0x55, sizeof old);
    memset(&old, 0, offsetof(yk_window_options, output_padding) + sizeof old.output_padding);
    yk_context *yk = open_devices(1, NULL);
    yk_step_begin(yk);
    for (old.size = 0; old.size <= 32; old.size += 32) {
        yk_tensor y = yk_max_pool(zeros(yk, YK_SHAPE(1, 1, 5, 7)), 2, &old);
        assert_true(shape_equal(yk_tensor_shape(y), YK_SHAPE(1, 1, 2, 3)));
    }
    yk_close(yk);
}

static void wrong_operands_and_options_are_named(void **state) {
    (void)state;
    yk_context *yk = open_devices(1, NULL);
    yk_tensor x;
    REFUSED(yk_matmul(x, zeros(yk, YK_SHAPE(3, 3, 3))),
            "yk_matmul: the shapes [2, 4, 3, 3] and [3, 3, 3] are not");
    REFUSED(yk_matmul(x, yk_scalar(yk, 1)), "the shapes [2, 4, 3, 3] and [] are not");
    REFUSED(yk_convolve(x, x, WINDOW(.groups = 2)),
            "yk_convolve: the input [2, 4, 3, 3] and the weight [2, 4, 3, 3] are not");
    REFUSED(yk_convolve(x, x, WINDOW(.groups = -1)), "it cannot have -1 groups");
    REFUSED(yk_convolve(x, x, WINDOW(.stride = 2, .output_padding = 1)), "only a transposed");
    REFUSED(yk_convolve_transposed(x, x, NULL), "[C, O / groups, KH, KW]");
    REFUSED(yk_convolve_transposed(x, x, WINDOW(.output_padding = 1)), "the output padding 1");
    REFUSED(yk_convolve_transposed(x, x, WINDOW(.padding = 3)), "does not fit the input");
    REFUSED(yk_conv2d(x, "c", 6, 1, YK_OPTIONS(yk_conv2d_options, .groups = 3)),
            "yk_conv2d \"c\": the channels of the input [2, 4, 3, 3] and the 6 of the result");
    REFUSED(yk_average_pool(x, 2, WINDOW(.dilation = 2)), "yk_average_pool: the dilation is 2");
    REFUSED(yk_average_pool(x, 2, WINDOW(.padding = 2)), "more than half of the window 2");
    REFUSED(yk_average_pool(x, 4, NULL), "a window that spans 4 does not fit");
    REFUSED(yk_max_pool(x, 0, WINDOW(.sizes = {2})), "along axis 3, the window 0");
    REFUSED(yk_max_pool(x, 2, WINDOW(.strides = {1, -1})),
            "along axis 3, the window 2, the stride -1");
    REFUSED(yk_max_pool(x, 2, WINDOW(.paddings = {0, 0, 1})),
            "the input [2, 4, 3, 3] has no axis 4");
    REFUSED(yk_max_pool(x, 2, WINDOW(.exclude_padding = true)),
            "only average pooling has `exclude_padding`");
    REFUSED(yk_max_pool(yk_full(yk, YK_SHAPE(1, 1, 20000), 0), 20000, NULL),
            "the window spans 20000 elements, and the limit is 16384");
    REFUSED(yk_convolve(x, x, WINDOW(.ceil_mode = true)), "only pooling has `ceil_mode`");
    REFUSED(yk_convolve(x, x, WINDOW(.sizes = {3, 3})), "only pooling has `sizes`");
    REFUSED(yk_convolve(x, zeros(yk, YK_SHAPE(2, 4, 3)), NULL),
            "the weight [2, 4, 3] is not [O, C, KH, KW]");
    REFUSED(yk_adaptive_max_pool(x, 0, 2), "yk_adaptive_max_pool: the sides of the input");
    REFUSED(yk_adaptive_average_pool(yk_flatten(x), 1, 1), "[2, 36] is not [B, C, H, W]");
    REFUSED(yk_upsample(x, 2, 20000000, YK_UPSAMPLE_NEAREST), "the size 2x20000000 must be from 1");
    REFUSED(yk_upsample(x, 2, 2, (yk_upsample_mode)3), "yk_upsample: 3 is not a mode");
    yk_close(yk);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_footprint_matches_at_random_sizes),
        cmocka_unit_test(large_footprints_are_split_into_parts),
        cmocka_unit_test(long_signals_keep_exact_positions),
        cmocka_unit_test(options_of_release_1_0_set_no_later_field),
        cmocka_unit_test(layers_take_pytorchs_layouts_and_chosen_starts),
        cmocka_unit_test(wrong_operands_and_options_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
