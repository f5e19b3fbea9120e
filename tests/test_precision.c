/* The 16-bit types, and mixed precision. */
#include "base/numbers.h"
#include "base/shape.h"
#include "support/contexts.h"
#include "support/doubles.h"
#include "support/testing.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>

#define FINITE_HALVES 0x7C00 /* that are not negative */
#define BATCH 6
#define WIDTH 8

static const yk_dtype half_types[] = {YK_F16, YK_BF16};

static yk_context *open_mixed(int devices, yk_dtype precision) {
    return open_devices(devices, YK_OPTIONS(yk_options, .precision = precision));
}

/* By the format's definition. Infinity's bits give the next power of two. */
static float half_value(int bits) {
    int exponent = bits >> 10;
    return ldexpf((float)((bits & 0x3FF) + (exponent ? 0x400 : 0)), MAX(exponent, 1) - 25);
}

/* Each f16, the tie above it, and the floats on either side of that, with alternating signs. */
static void f16_rounds_to_nearest_even_and_overflows(void **state) {
    (void)state;
    enum { COUNT = 4 * FINITE_HALVES };
    static float values[COUNT];
    static uint16_t expected[COUNT];
    static uint16_t found[COUNT];
    for (int i = 0; i < COUNT; i++) {
        int low = i / 4;
        float tie = (half_value(low) + half_value(low + 1)) / 2;
        float near[] = {half_value(low), nextafterf(tie, 0), tie, nextafterf(tie, INFINITY)};
        int rounded[] = {low, low, low + low % 2, low + 1};
        bool negative = low % 3 == 1;
        values[i] = negative ? -near[i % 4] : near[i % 4];
        expected[i] = (uint16_t)(rounded[i % 4] | (negative ? 0x8000 : 0));
    }
    const float extremes[] = {1e30F, -INFINITY, 1e-30F, 65519, NAN};
    uint16_t halves[COUNT_OF(extremes)];
    yk_context *yk = open_devices(1, NULL);
    yk_step_begin(yk);
    yk_fetch(yk_cast(yk_input(yk, values, YK_F32, YK_SHAPE(COUNT)), YK_F16), found, sizeof found);
    yk_fetch(yk_cast(yk_input(yk, extremes, YK_F32, YK_SHAPE(5)), YK_F16), halves, sizeof halves);
    assert_ok(yk, yk_step_end(yk));
    assert_memory_equal(halves, ((uint16_t[]){0x7C00, 0xFC00, 0, 0x7BFF}), 4 * sizeof *halves);
    assert_true((halves[4] & 0x7FFF) > FINITE_HALVES);
    for (int i = 0; i < COUNT; i++) {
        /* Vulkan lets a driver read a subnormal as zero. */
        bool flushed = (expected[i] & FINITE_HALVES) == 0 && (found[i] & 0x7FFF) == 0;
        if (found[i] != expected[i] && !flushed) {
            fail_msg("%.9g became 0x%04X, not 0x%04X", (double)values[i], found[i], expected[i]);
        }
    }
    yk_close(yk);
}

/* The sum is beyond f16's range, so the f32 operand is there to make the result f32. */
static void products_of_f16_sum_in_f32(void **state) {
    (void)state;
    enum { TERMS = 4096, EIGHT = 0x4800 };
    static uint16_t eights[TERMS];
    static float floats[TERMS];
    for (int i = 0; i < TERMS; i++) {
        eights[i] = EIGHT;
        floats[i] = i < TERMS / 2 + 256 ? 8 : -8;
    }
    float sums[3];
    yk_context *yk = open_devices(1, NULL);
    yk_step_begin(yk);
    yk_tensor row = yk_input(yk, eights, YK_F16, YK_SHAPE(1, TERMS));
    yk_fetch(yk_sum(yk_multiply(row, row), 1), &sums[0], sizeof *sums);
    yk_fetch(yk_matmul(row, yk_cast(yk_transpose(row, 0, 1), YK_F32)), &sums[1], sizeof *sums);
    /* All in f16: a sum that passes through 147,456 on its way to 32,768. */
    yk_tensor signs = yk_cast(yk_input(yk, floats, YK_F32, YK_SHAPE(TERMS)), YK_F16);
    yk_fetch(yk_cast(yk_matmul(row, signs), YK_F32), &sums[2], sizeof *sums);
    assert_ok(yk, yk_step_end(yk));
    assert_close("sums", sums, (float[]){262144, 262144, 32768}, 3, 0);
    yk_close(yk);
}

/* 1 + 2^-12 rounds to 1 in both types. 4,096 such rows, times 64, give a weight's gradient that is
 * beyond f16; one more row makes it one that neither type holds. */
static void operands_round_and_weights_gradients_do_not(void **state) {
    (void)state;
    enum { ROWS = 4097 };
    static float rows[ROWS];
    for (int i = 0; i < ROWS; i++) {
        rows[i] = 1 + 0x1p-12F;
    }
    for (size_t i = 0; i < COUNT_OF(half_types); i++) {
        float found[2];
        yk_context *yk = open_mixed(2, half_types[i]);
        yk_step_begin(yk);
        yk_tensor w = yk_parameter(yk, "w", YK_SHAPE(1, 1),
                                   YK_OPTIONS(yk_parameter_options, .center = rows[0]));
        yk_tensor y = yk_matmul(yk_input(yk, rows, YK_F32, YK_SHAPE(ROWS, 1)), w);
        yk_tensor loss = yk_scale(yk_sum(y, YK_ALL_AXES), 64);
        assert_int_equal(yk_tensor_type(y), YK_F32);
        yk_fetch(loss, &found[0], sizeof *found);
        yk_fetch(yk_differentiate(loss, w), &found[1], sizeof *found);
        assert_ok(yk, yk_step_end(yk));
        assert_close("the loss and the gradient", found, (float[]){64 * ROWS, 64 * ROWS}, 2, 0);
        yk_close(yk);
    }
}

enum { HIDDEN, LOSS, BY_WEIGHT, BY_OFFSET, BY_HIDDEN, PROBES };

/* Passes activations through views, a join across the batch, a norm and a residual. */
static void run_block(yk_context *yk, bool reads, expectation *probes) {
    float *values = random_floats((size_t)BATCH * 4 * WIDTH, 1);
    yk_step_begin(yk);
    yk_tensor x = yk_input(yk, values, YK_F32, YK_SHAPE(BATCH, 1, 4, WIDTH));
    yk_tensor offset = yk_parameter(yk, "offset", yk_tensor_shape(x), NULL);
    yk_tensor hidden = yk_add(yk_tanh(yk_linear(x, "in", WIDTH)), offset);
    probes[HIDDEN] = expectation_of(hidden);
    if (reads) {
        assert_ok(yk, yk_read(hidden, values, probes[HIDDEN].count * sizeof *values));
    }
    yk_tensor turned =
        yk_concat((yk_tensor[]){yk_slice(hidden, 0, 4, 2), yk_slice(hidden, 0, 0, 4)}, 2, 0);
    yk_tensor normal = yk_layer_norm(turned, "norm", NULL);
    yk_tensor mixed = yk_add(hidden, yk_linear(normal, "in", WIDTH));
    yk_tensor loss = yk_mean(yk_square(yk_linear(yk_flatten(mixed), "out", 3)), YK_ALL_AXES);
    yk_tensor weight = yk_parameter(yk, "in.weight", YK_SHAPE(WIDTH, WIDTH), NULL);
    probes[LOSS] = expectation_of(loss);
    probes[BY_WEIGHT] = expectation_of(yk_differentiate(loss, weight));
    probes[BY_OFFSET] = expectation_of(yk_differentiate(loss, offset));
    probes[BY_HIDDEN] = expectation_of(yk_differentiate(loss, hidden));
    assert_ok(yk, yk_step_end(yk));
    free(values);
}

/* The tolerance is eight times what one rounding may cost. */
static void assert_follows_f32(bool reads, const yk_placement_options *placement) {
    static const char *const names[] = {"hidden", "loss", "by weight", "by offset", "by hidden"};
    expectation exact[PROBES];
    expectation probes[PROBES];
    yk_context *plain = open_devices(1, NULL);
    yk_context *yk = open_mixed(2, YK_F16);
    assert_ok(yk, yk_set_placement(yk, placement));
    run_block(plain, false, exact);
    run_block(yk, reads, probes);
    assert_true(probes[LOSS].found[0] != exact[LOSS].found[0]);
    for (int p = 0; p < PROBES; p++) {
        for (size_t at = 0; at < exact[p].count; at++) {
            probes[p].expected[at] = exact[p].found[at];
        }
        expectation_check(&probes[p], names[p], 0x1p-8);
        free(exact[p].found);
        free(exact[p].expected);
    }
    yk_close(yk);
    yk_close(plain);
}

static void a_model_follows_f32_across_a_read(void **state) {
    (void)state;
    assert_follows_f32(true, NULL);
}

static void a_model_follows_f32_with_a_split_layer_and_recomputation(void **state) {
    (void)state;
    assert_follows_f32(false,
                       YK_OPTIONS(yk_placement_options, .split = "out", .recompute = "norm"));
}

static double scratch_of_cnn(yk_dtype precision) {
    enum { SAMPLES = 128 };
    static const float pixels[SAMPLES][28 * 28];
    static const int32_t labels[SAMPLES];
    yk_context *yk = open_mixed(1, precision);
    yk_optimizer *optimizer = create_adamw(yk);
    const char *explanation;
    yk_step_begin(yk);
    yk_tensor logits = yk_cnn(yk_input(yk, pixels, YK_F32, YK_SHAPE(SAMPLES, 1, 28, 28)), NULL);
    yk_minimize(optimizer,
                yk_cross_entropy(logits, yk_input(yk, labels, YK_I32, YK_SHAPE(SAMPLES)), NULL));
    assert_ok(yk, yk_explain(yk, YK_OPTIONS(yk_explain_options, .json = true), &explanation));
    json_t *facts = json_loads(explanation, 0, NULL);
    json_int_t bytes = 0;
    assert_int_equal(json_unpack(facts, "{s:[{s:{s:I}}]}", "devices", "memory", "scratch", &bytes),
                     0);
    json_decref(facts);
    yk_close(yk);
    return (double)bytes;
}

static void cnn_needs_at_most_six_tenths_of_the_scratch_memory(void **state) {
    (void)state;
    double whole = scratch_of_cnn(YK_F32);
    for (size_t i = 0; i < COUNT_OF(half_types); i++) {
        assert_true(scratch_of_cnn(half_types[i]) / whole <= 0.6);
    }
}

static void an_integer_precision_is_refused(void **state) {
    (void)state;
    yk_context *yk;
    yk_failure failure;
    assert_int_equal(yk_open(YK_OPTIONS(yk_options, .precision = YK_I32), &yk, &failure),
                     YK_ERROR_ARGUMENT);
    assert_contains(failure.message, "yk_open: the precision 1 is not");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(f16_rounds_to_nearest_even_and_overflows),
        cmocka_unit_test(products_of_f16_sum_in_f32),
        cmocka_unit_test(operands_round_and_weights_gradients_do_not),
        cmocka_unit_test(a_model_follows_f32_across_a_read),
        cmocka_unit_test(a_model_follows_f32_with_a_split_layer_and_recomputation),
        cmocka_unit_test(cnn_needs_at_most_six_tenths_of_the_scratch_memory),
        cmocka_unit_test(an_integer_precision_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
