/* Ops against PyTorch (tests/reference/make_op_references.py) and against arithmetic. */
#include "base/numbers.h"
#include "base/random.h"
#include "base/shape.h"
#include "formats/safetensors.h"
#include "support/contexts.h"
#include "support/references.h"
#include "support/testing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_OPERANDS 3
#define MAX_ELEMENTS 1024
#define TOLERANCE 2e-5 /* exp may be off by 3 + 2|x| ULP, and arguments reach 100 */

static yk_tensor scalar(yk_tensor like, float value) {
    return yk_scalar(yk_tensor_context(like), value);
}

static yk_tensor plus_one(yk_tensor x) {
    return yk_add(x, scalar(x, 1));
}

static yk_tensor transposed(yk_tensor x) {
    return yk_transpose(x, 0, 1);
}

static yk_tensor labels(yk_tensor like) {
    static const int32_t values[] = {3, YK_IGNORED_LABEL, 0, 10, 10, YK_IGNORED_LABEL, 7};
    return yk_input(yk_tensor_context(like), values, YK_I32, YK_SHAPE(7));
}

static yk_tensor arithmetic(const yk_tensor *x) {
    yk_tensor ratio = yk_divide(yk_subtract(yk_multiply(x[0], x[1]), x[2]), plus_one(yk_exp(x[1])));
    yk_tensor root = yk_sqrt(plus_one(yk_relu(x[2])));
    return yk_add(ratio, yk_multiply(yk_log(plus_one(yk_multiply(x[0], x[0]))), root));
}

static yk_tensor detach(const yk_tensor *x) {
    return yk_add(yk_multiply(x[0], yk_detach(yk_multiply(x[0], x[1]))), x[1]);
}

static yk_tensor views(const yk_tensor *x) {
    yk_tensor rows = yk_reshape(yk_transpose(x[0], 0, -1), YK_SHAPE(4, -1));
    return yk_reshape(transposed(rows), YK_SHAPE(6, 14));
}

static yk_tensor sum_of_batch(const yk_tensor *x) {
    return yk_sum(x[0], 0);
}

static yk_tensor mean_of_middle(const yk_tensor *x) {
    return yk_mean(x[0], 1);
}

static yk_tensor max_of_batch(const yk_tensor *x) {
    return yk_max(yk_relu(x[0]), 0);
}

static yk_tensor logsumexp_of_all(const yk_tensor *x) {
    return yk_logsumexp(yk_multiply(x[0], scalar(x[0], 100)), YK_ALL_AXES);
}

static yk_tensor l2_normalize(const yk_tensor *x) {
    return yk_l2_normalize(x[0]);
}

static yk_tensor similarities(const yk_tensor *x) {
    return yk_matmul(x[0], transposed(x[0]));
}

static yk_tensor transposed_product(const yk_tensor *x) {
    return yk_matmul(transposed(x[0]), transposed(x[1]));
}

static yk_tensor shared_weight(const yk_tensor *x) {
    yk_tensor hidden = yk_matmul(yk_relu(yk_matmul(x[0], x[1])), transposed(x[1]));
    return yk_add(yk_matmul(hidden, x[1]), yk_sum(yk_multiply(x[1], x[1]), YK_ALL_AXES));
}

static yk_tensor convolution(const yk_tensor *x) {
    return yk_convolve(x[0], x[1],
                       YK_OPTIONS(yk_window_options, .stride = 2, .padding = 1, .dilation = 2));
}

static yk_tensor overlapping_pool(const yk_tensor *x) {
    return yk_max_pool(x[0], 3, YK_OPTIONS(yk_window_options, .stride = 2, .padding = 1));
}

static yk_tensor tied_pool(const yk_tensor *x) {
    return yk_max_pool(plus_one(yk_relu(x[0])), 2, NULL);
}

static yk_tensor batch_norm(const yk_tensor *x) {
    return yk_normalize_batch(x[0], x[1], x[2], 1e-5, NULL, NULL);
}

static yk_tensor cross_entropy(const yk_tensor *x) {
    return yk_cross_entropy(yk_multiply(x[0], scalar(x[0], 30)), labels(x[0]), NULL);
}

static yk_tensor sample_losses(const yk_tensor *x) {
    return yk_cross_entropy(x[0], labels(x[0]),
                            YK_OPTIONS(yk_cross_entropy_options, .reduction = YK_REDUCE_NONE));
}

typedef struct op_case {
    const char *name;
    yk_tensor (*build)(const yk_tensor *operands);
} op_case;

#define CASE(name) \
    { #name, name }

static const op_case cases[] = {
    CASE(arithmetic),         CASE(detach),         CASE(views),
    CASE(sum_of_batch),       CASE(mean_of_middle), CASE(max_of_batch),
    CASE(logsumexp_of_all),   CASE(l2_normalize),   CASE(similarities),
    CASE(transposed_product), CASE(shared_weight),  CASE(convolution),
    CASE(overlapping_pool),   CASE(tied_pool),      CASE(batch_norm),
    CASE(cross_entropy),      CASE(sample_losses),
};

static size_t bytes_of(yk_shape shape) {
    return (size_t)shape_elements(shape) * sizeof(float);
}

static const float *fill(float *values, uint32_t key, yk_shape shape) {
    for (size_t i = 0; i < (size_t)shape_elements(shape); i++) {
        values[i] = noise(key, i);
    }
    return values;
}

/* Entry 0 is the result, and the others are the gradients, which have their operands' shapes. The
 * first operand is a batch, added to a parameter of zeros that collects its gradient. */
static void check_case(yk_context *yk, const safetensors_file *file, const op_case *c) {
    static float values[1 + MAX_OPERANDS][MAX_ELEMENTS];
    const safetensors_entry *entries[2 + MAX_OPERANDS];
    int count = 0;
    while ((entries[count] = safetensors_find(file, phrase_format("%s.%d", c->name, count).text))) {
        count++;
    }
    assert_true(count >= 2);
    for (int i = 2; i < count; i++) {
        const float *start = fill(values[i], (uint32_t)i, entries[i]->shape);
        assert_ok(yk, yk_parameter_write(yk, entries[i]->name, start, YK_F32, entries[i]->shape));
    }

    yk_step_begin(yk);
    yk_tensor parameters[1 + MAX_OPERANDS];
    yk_tensor operands[MAX_OPERANDS];
    for (int i = 1; i < count; i++) {
        yk_shape shape = entries[i]->shape;
        parameters[i] = yk_parameter(yk, entries[i]->name, shape, NULL);
        operands[i - 1] =
            i > 1 ? parameters[i]
                  : yk_add(yk_input(yk, fill(values[1], 1, shape), YK_F32, shape), parameters[i]);
    }
    yk_tensor result = c->build(operands);
    yk_shape shape = yk_tensor_shape(result);
    assert_true(shape.rank >= 0);
    yk_tensor flowing_back = yk_input(yk, fill(values[0], 0, shape), YK_F32, shape);
    yk_backward(yk_sum(yk_multiply(result, flowing_back), YK_ALL_AXES));
    for (int i = 0; i < count; i++) {
        yk_fetch(i ? yk_gradient(parameters[i]) : result, values[i], bytes_of(entries[i]->shape));
    }
    assert_ok(yk, yk_step_end(yk));

    for (int i = 0; i < count; i++) {
        float expected[MAX_ELEMENTS];
        size_t elements = (size_t)shape_elements(entries[i]->shape);
        assert_int_equal(safetensors_read(file, entries[i], 0, elements, YK_F32, expected, NULL),
                         YK_OK);
        assert_close(entries[i]->name, values[i], expected, elements, TOLERANCE);
    }
}

static void check_cases(yk_context *yk) {
    safetensors_file file;
    reference_open("ops", &file);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        check_case(yk, &file, &cases[i]);
    }
    safetensors_close(&file);
    yk_close(yk);
}

static void values_and_gradients_match_pytorch(void **state) {
    (void)state;
    check_cases(open_devices(1, NULL));
}

static void they_match_on_unequal_shares_under_a_tiny_work_budget(void **state) {
    (void)state;
    check_cases(open_devices(
        3, YK_OPTIONS(yk_options, .shares = "4,0,3", .max_dispatch_work = 1500, .max_groups = 2)));
}

static float read_float(yk_tensor x) {
    float value = 0;
    assert_ok(yk_tensor_context(x), yk_read(x, &value, sizeof value));
    return value;
}

static void sums_of_awkward_and_great_lengths_are_exact(void **state) {
    (void)state;
    static const int64_t lengths[] = {1, 7, 33, 65, 1025, 2000000};
    float *ones = malloc(2000000 * sizeof *ones);
    for (size_t i = 0; ones && i < 2000000; i++) {
        ones[i] = 1;
    }
    yk_context *yk = open_devices(1, NULL);
    yk_step_begin(yk);
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        yk_tensor sum = yk_sum(yk_input(yk, ones, YK_F32, YK_SHAPE(lengths[i])), 0);
        assert_int_equal((int64_t)read_float(sum), lengths[i]);
    }
    yk_tensor row = yk_input(yk, ones, YK_F32, YK_SHAPE(1, 200000));
    assert_int_equal((int64_t)read_float(yk_matmul(row, transposed(row))), 200000);
    yk_close(yk);
    free(ones);
}

static void argmax_gives_the_first_maximum_across_devices(void **state) {
    (void)state;
    const float x[4][3] = {
        {1, -2, -INFINITY}, {5, -1, -INFINITY}, {5, -3, -INFINITY}, {0, -1, -INFINITY}};
    int32_t found[3];
    yk_context *yk = open_devices(2, NULL);
    yk_step_begin(yk);
    yk_fetch(yk_argmax(yk_input(yk, x, YK_F32, YK_SHAPE(4, 3)), 0), found, sizeof found);
    assert_ok(yk, yk_step_end(yk));
    assert_memory_equal(found, ((int32_t[]){1, 1, 0}), sizeof found);
    yk_close(yk);
}

static void logsumexp_takes_infinities_as_pytorch_does(void **state) {
    (void)state;
    const float x[3][3] = {
        {INFINITY, -INFINITY, 2}, {INFINITY, -INFINITY, -INFINITY}, {0, -INFINITY, -INFINITY}};
    float found[3];
    yk_context *yk = open_devices(2, NULL);
    yk_step_begin(yk);
    yk_fetch(yk_logsumexp(yk_input(yk, x, YK_F32, YK_SHAPE(3, 3)), 0), found, sizeof found);
    assert_ok(yk, yk_step_end(yk));
    assert_true(found[0] == INFINITY && found[1] == -INFINITY);
    assert_close("logsumexp", &found[2], &(float){2}, 1, 1e-6);
    yk_close(yk);
}

static void batch_norm_keeps_bf16_in_training_and_in_evaluation(void **state) {
    (void)state;
    yk_context *yk = open_devices(1, NULL);
    yk_step_begin(yk);
    yk_tensor x = yk_input(yk, (uint16_t[2]){0}, YK_BF16, YK_SHAPE(2, 1));
    assert_int_equal(yk_tensor_type(yk_batch_norm(x, "bn", NULL)), YK_BF16);
    yk_set_training(yk, false);
    assert_int_equal(yk_tensor_type(yk_batch_norm(x, "bn", NULL)), YK_BF16);
    yk_close(yk);
}

static uint16_t nearest_bf16(float x) {
    int exponent;
    float fraction = frexpf(x, &exponent);
    float rounded = ldexpf(nearbyintf(ldexpf(fraction, 8)), exponent - 8);
    uint32_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    return (uint16_t)(bits >> 16);
}

/* Odd rows put two devices' elements, and two invocations', in one word; even ones use vectors. */
static void bf16_is_loaded_and_stored_exactly(void **state) {
    (void)state;
    enum { ROWS = 6, MOST = ROWS * 2048 };
    static uint16_t given[MOST], expected[MOST], doubled[MOST], rounded[MOST];
    float *x = random_floats(MOST, 5);
    x[0] = 1 + 0x1p-8F; /* ties */
    x[1] = 1 + 0x3p-8F;
    for (size_t i = 0; i < MOST; i++) {
        given[i] = nearest_bf16(x[i]);
        expected[i] = nearest_bf16(2 * x[i]);
    }
    yk_context *yk = open_devices(2, NULL);
    for (int64_t width = 2047; width <= 2048; width++) {
        size_t bytes = (size_t)(ROWS * width) * sizeof(uint16_t);
        yk_step_begin(yk);
        yk_tensor half = yk_input(yk, given, YK_BF16, YK_SHAPE(ROWS, width));
        yk_tensor sum = yk_add(half, half);
        assert_int_equal(yk_tensor_type(sum), YK_BF16);
        yk_fetch(yk_reshape(sum, YK_SHAPE(width, ROWS)), doubled, bytes);
        yk_fetch(yk_cast(yk_input(yk, x, YK_F32, YK_SHAPE(ROWS, width)), YK_BF16), rounded, bytes);
        assert_ok(yk, yk_step_end(yk));
        assert_memory_equal(doubled, expected, bytes);
        assert_memory_equal(rounded, given, bytes);
    }

    for (size_t i = 0; i < 4096; i++) {
        given[i] = nearest_bf16(8);
    }
    yk_step_begin(yk);
    yk_tensor eights = yk_input(yk, given, YK_BF16, YK_SHAPE(1, 4096));
    assert_int_equal((int64_t)read_float(yk_cast(yk_matmul(eights, transposed(eights)), YK_F32)),
                     262144);
    yk_close(yk);
    free(x);
}

/* The known answers of the generator's authors. */
static void random_bits_are_threefry(void **state) {
    (void)state;
    assert_int_equal(random_bits(0, 0), 0x99BA4EFE6B200159U);
    assert_int_equal(random_bits(0x0370734413198A2EU, 0x85A308D3243F6A88U), 0x483DF7A0C4923A9CU);
}

static void dropout_masks_depend_on_the_step_and_the_use_but_not_on_devices(void **state) {
    (void)state;
    enum { ROWS = 5, WIDTH = 40 };
    for (int devices = 1; devices <= 3; devices++) {
        yk_context *yk = open_devices(devices, YK_OPTIONS(yk_options, .seed = 9));
        for (uint64_t step = 1; step <= 2; step++) {
            float out[3][ROWS * WIDTH] = {{0}};
            yk_step_begin(yk);
            yk_tensor w = yk_parameter(yk, step == 1 ? "a" : "b", YK_SHAPE(ROWS, WIDTH),
                                       YK_OPTIONS(yk_parameter_options, .center = 1));
            yk_tensor x = yk_add(yk_input(yk, out[0], YK_F32, YK_SHAPE(ROWS, WIDTH)), w);
            yk_tensor first = yk_dropout(x, "drop", 0.75F);
            yk_fetch(first, out[0], sizeof out[0]);
            yk_fetch(yk_dropout(x, "drop", 0.75F), out[1], sizeof out[1]);
            yk_backward(yk_sum(first, YK_ALL_AXES));
            yk_fetch(yk_gradient(w), out[2], sizeof out[2]);
            assert_ok(yk, yk_step_end(yk));
            for (uint64_t i = 0; i < 3; i++) {
                float expected[ROWS * WIDTH];
                for (uint64_t at = 0; at < COUNT_OF(expected); at++) {
                    float draw = random_uniform(random_key(9, "drop", step, i % 2),
                                                at / WIDTH << 32 | at % WIDTH);
                    expected[at] = draw >= 0.75F ? 4 : 0;
                }
                assert_close("dropout", out[i], expected, COUNT_OF(expected), 1e-6);
            }
            assert_memory_not_equal(out[0], out[1], sizeof out[0]);
        }
        yk_set_training(yk, false);
        yk_step_begin(yk);
        assert_true(read_float(yk_dropout(yk_scalar(yk, 3), "drop", 0.75F)) == 3);
        yk_close(yk);
    }
}

/* Sums of squares around zero would lose every digit of this variance. */
static void batch_statistics_cover_all_shards_and_survive_a_large_mean(void **state) {
    (void)state;
    float x[8];
    for (int i = 0; i < 8; i++) {
        x[i] = 4096 + (i < 7 ? 10.0F : -10.0F);
    }
    yk_context *yk = open_devices(2, YK_OPTIONS(yk_options, .shares = "7,1"));
    yk_step_begin(yk);
    yk_tensor y = yk_batch_norm(yk_input(yk, x, YK_F32, YK_SHAPE(8, 1)), "bn",
                                YK_OPTIONS(yk_batch_norm_options, .momentum = 1));
    yk_fetch(y, x, sizeof x);
    assert_ok(yk, yk_step_end(yk));
    float found[4] = {x[0], x[7]};
    assert_ok(yk, yk_parameter_read(yk, "bn.running_mean", &found[2], sizeof(float)));
    assert_ok(yk, yk_parameter_read(yk, "bn.running_var", &found[3], sizeof(float)));
    const float expected[4] = {2.5F / sqrtf(43.75F), -17.5F / sqrtf(43.75F), 4103.5F, 50};
    for (int i = 0; i < 4; i++) {
        assert_close("batch norm", &found[i], &expected[i], 1,
                     i < 2 ? 4e-4 : 1e-5); /* 1 ULP of the mean */
    }
    yk_close(yk);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_and_gradients_match_pytorch),
        cmocka_unit_test(they_match_on_unequal_shares_under_a_tiny_work_budget),
        cmocka_unit_test(sums_of_awkward_and_great_lengths_are_exact),
        cmocka_unit_test(argmax_gives_the_first_maximum_across_devices),
        cmocka_unit_test(logsumexp_takes_infinities_as_pytorch_does),
        cmocka_unit_test(batch_norm_keeps_bf16_in_training_and_in_evaluation),
        cmocka_unit_test(bf16_is_loaded_and_stored_exactly),
        cmocka_unit_test(random_bits_are_threefry),
        cmocka_unit_test(dropout_masks_depend_on_the_step_and_the_use_but_not_on_devices),
        cmocka_unit_test(batch_statistics_cover_all_shards_and_survive_a_large_mean),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
