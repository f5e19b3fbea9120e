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

/* The ways in which a program can put -1e9 on the scores of the first of two rows. */
typedef enum masking { BY_INPUT, BY_CONSTANT, BY_BUFFER, BY_SCALING, BY_WHERE, MASKINGS } masking;

static yk_tensor masked(yk_tensor scores, masking how) {
    static const float mask[] = {-1e9F, 0};
    yk_context *yk = yk_tensor_context(scores);
    yk_shape rows = YK_SHAPE(2, 1);
    yk_tensor given = yk_input(yk, mask, YK_F32, rows);
    yk_tensor hidden = yk_less(given, yk_scalar(yk, 0));
    switch (how) {
    case BY_INPUT:
        return yk_add(scores, given);
    case BY_CONSTANT:
        return yk_add(scores, yk_constant(yk, mask, YK_F32, rows));
    case BY_BUFFER:
        return yk_add(scores,
                      yk_parameter(yk, "mask", rows,
                                   YK_OPTIONS(yk_parameter_options, .initializer = YK_INIT_DATA,
                                              .data = mask, .buffer = true)));
    case BY_SCALING:
        return yk_add(scores, yk_scale(hidden, -1e9));
    default:
        return yk_where(hidden, yk_scalar(yk, -1e9), scores);
    }
}

/* The hidden row's scores all become -1e9, so it takes the mean of the values. The other row's
 * scores are 0 and 20, so it takes the second value. */
static void a_row_that_an_f32_mask_hides_stays_finite(void **state) {
    (void)state;
    yk_context *yk = open_mixed(1, YK_F16);
    for (masking how = 0; how < MASKINGS; how++) {
        float found[2];
        yk_step_begin(yk);
        yk_tensor queries = yk_input(yk, (float[]){1, 1}, YK_F32, YK_SHAPE(2, 1));
        yk_tensor keys = yk_constant(yk, (float[]){0, 20}, YK_F32, YK_SHAPE(1, 2));
        yk_tensor values = yk_constant(yk, (float[]){2, 6}, YK_F32, YK_SHAPE(2, 1));
        yk_tensor weights = yk_softmax(masked(yk_matmul(queries, keys), how), 1);
        yk_fetch(yk_matmul(weights, values), found, sizeof found);
        assert_ok(yk, yk_step_end(yk));
        assert_close("the rows", found, (float[]){4, 6}, 2, 0);
    }
    yk_close(yk);
}

/* Above 2,048, f16 holds even numbers only, and it holds nothing above 65,504. */
static void a_cast_to_f32_holds(void **state) {
    (void)state;
    float found[4];
    yk_context *yk = open_mixed(1, YK_F16);
    yk_step_begin(yk);
    yk_tensor one = yk_constant(yk, (float[]){1}, YK_F32, YK_SHAPE(1, 1));
    yk_tensor narrow = yk_matmul(yk_input(yk, (float[]){2048}, YK_F32, YK_SHAPE(1, 1)), one);
    yk_tensor wide = yk_cast(narrow, YK_F32);
    yk_tensor results[] = {
        yk_shift(yk_shift(narrow, 1), -2048),
        yk_shift(yk_shift(wide, 1), -2048),
        yk_scale(yk_scale(wide, 1024), 1.0 / 1024),
        yk_shift(yk_cast_like(yk_shift(wide, 3), narrow), -2048),
    };
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        yk_fetch(yk_matmul(results[i], one), &found[i], sizeof *found);
    }
    assert_ok(yk, yk_step_end(yk));
    assert_close("the results", found, (float[]){0, 1, 2048, 4}, 4, 0);
    yk_close(yk);
}

/* Multiplies positions by a frequency of 1 in the scope "block.rotary". Gives the three angles, and
 * then the gradient of their sum by the frequency. */
static yk_status turn(yk_context *yk, float found[4]) {
    yk_step_begin(yk);
    yk_tensor positions = yk_input(yk, (float[]){257, 1001, 4099}, YK_F32, YK_SHAPE(3, 1));
    yk_scope_begin(yk, "block");
    yk_scope_begin(yk, "rotary");
    yk_tensor frequency = yk_parameter(yk, "frequency", YK_SHAPE(1, 1),
                                       YK_OPTIONS(yk_parameter_options, .center = 1));
    yk_tensor angles = yk_matmul(positions, frequency);
    yk_scope_end(yk);
    yk_scope_end(yk);
    yk_tensor loss = yk_sum(angles, YK_ALL_AXES);
    yk_fetch(angles, found, 3 * sizeof *found);
    yk_fetch(yk_differentiate(loss, frequency), found + 3, sizeof *found);
    yk_backward(loss);
    return yk_step_end(yk);
}

static void a_scope_can_stay_in_f32(void **state) {
    (void)state;
    static const float rounded[] = {256, 1000, 4096, 5352};
    static const float exact[] = {257, 1001, 4099, 5357};
    float found[4];
    yk_context *yk = open_mixed(2, YK_BF16);
    assert_ok(yk, turn(yk, found));
    assert_close("in bf16", found, rounded, 4, 0);
    assert_ok(yk, yk_set_scope_autocast(yk, "block", false));
    assert_ok(yk, turn(yk, found));
    assert_close("in f32", found, exact, 4, 0);
    assert_ok(yk, yk_set_scope_autocast(yk, "*.rotary", true));
    assert_ok(yk, turn(yk, found));
    assert_close("in bf16 again", found, rounded, 4, 0);

    assert_ok(yk, yk_set_scope_autocast(yk, "rotory", false));
    assert_int_equal(turn(yk, found), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), "yk_set_scope_autocast: \"rotory\" in the filter");
    assert_int_equal(yk_set_scope_autocast(yk, "block,,", false), YK_ERROR_ARGUMENT);
    yk_close(yk);
}

static yk_tensor attend(yk_tensor x) {
    yk_tensor heads = yk_reshape(x, YK_SHAPE(BATCH, 1, 2, WIDTH / 2));
    return yk_reshape(yk_attention(heads, heads, heads, NULL), yk_tensor_shape(x));
}

enum { LAYER_VALUES = 7, LAYER_SIZE = BATCH * WIDTH };

/* Gives the result, and the gradients of the input and of the weight. `reads` has a bit for each
 * value that is read as soon as it is recorded, and `fetches` for each one that is fetched. */
static void run_layers(yk_context *yk, unsigned reads, unsigned fetches, float *found) {
    static float unused[LAYER_SIZE];
    float *values = random_floats(LAYER_SIZE, 2);
    yk_step_begin(yk);
    yk_tensor input = yk_input(yk, values, YK_F32, YK_SHAPE(BATCH, WIDTH));
    yk_tensor x = input;
    for (int i = 0; i < LAYER_VALUES; i++) {
        x = i % 3 == 0 ? yk_linear(x, "layer", WIDTH)
            : i == 1   ? yk_gelu(x)
            : i == 2   ? yk_layer_norm(x, "norm", NULL)
            : i == 4   ? attend(x)
                       : yk_add(x, input);
        if (reads >> i & 1) {
            assert_ok(yk, yk_read(x, unused, sizeof unused));
        }
        if (fetches >> i & 1) {
            yk_fetch(x, unused, sizeof unused);
        }
    }
    yk_tensor loss = yk_sum(yk_square(x), YK_ALL_AXES);
    yk_tensor weight = yk_parameter(yk, "layer.weight", YK_SHAPE(WIDTH, WIDTH), NULL);
    yk_fetch(x, found, sizeof unused);
    yk_fetch(yk_differentiate(loss, input), found + LAYER_SIZE, sizeof unused);
    yk_fetch(yk_differentiate(loss, weight), found + LAYER_SIZE + LAYER_SIZE,
             sizeof(float[WIDTH][WIDTH]));
    assert_ok(yk, yk_step_end(yk));
    free(values);
}

static void a_read_or_a_fetch_changes_no_bit(void **state) {
    (void)state;
    enum { ALL = (1 << LAYER_VALUES) - 1, FOUND = 2 * LAYER_SIZE + WIDTH * WIDTH };
    static const unsigned cases[][2] = {{ALL, 0}, {0, ALL}, {1 << 2, 0}, {1 << 5, 1 << 1}};
    for (size_t type = 0; type < COUNT_OF(half_types); type++) {
        float undisturbed[FOUND];
        float found[FOUND];
        yk_context *yk = open_mixed(2, half_types[type]);
        run_layers(yk, 0, 0, undisturbed);
        for (size_t i = 0; i < COUNT_OF(cases); i++) {
            run_layers(yk, cases[i][0], cases[i][1], found);
            assert_close("the result and the gradients", found, undisturbed, FOUND, 0);
        }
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

static double scratch_of_cnn(yk_dtype precision, bool training) {
    enum { SAMPLES = 128 };
    static const float pixels[SAMPLES][28 * 28];
    static const int32_t labels[SAMPLES];
    yk_context *yk = open_mixed(1, precision);
    yk_optimizer *optimizer = create_adamw(yk);
    const char *explanation;
    yk_set_training(yk, training);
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
    for (int training = 0; training < 2; training++) {
        double whole = scratch_of_cnn(YK_F32, training);
        for (size_t i = 0; i < COUNT_OF(half_types); i++) {
            assert_true(scratch_of_cnn(half_types[i], training) / whole <= 0.6);
        }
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
        cmocka_unit_test(a_row_that_an_f32_mask_hides_stays_finite),
        cmocka_unit_test(a_cast_to_f32_holds),
        cmocka_unit_test(a_scope_can_stay_in_f32),
        cmocka_unit_test(a_read_or_a_fetch_changes_no_bit),
        cmocka_unit_test(a_model_follows_f32_across_a_read),
        cmocka_unit_test(a_model_follows_f32_with_a_split_layer_and_recomputation),
        cmocka_unit_test(cnn_needs_at_most_six_tenths_of_the_scratch_memory),
        cmocka_unit_test(an_integer_precision_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
