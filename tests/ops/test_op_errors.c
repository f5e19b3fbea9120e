/* A wrong operand or option names its call, and the next step works. So does a second derivative
 * that no rule gives. */
#include "base/numbers.h"
#include "support/contexts.h"
#include "support/testing.h"

#include <math.h>

static const float nothing[64];

static yk_tensor zeros(yk_context *yk, yk_shape shape) {
    return yk_input(yk, nothing, YK_F32, shape);
}

static int open_two(void **state) {
    *state = open_devices(2, NULL);
    yk_step_begin(*state);
    return 0;
}

static int close_two(void **state) {
    yk_close(*state);
    return 0;
}

/* Leaves another step open. */
static void assert_refused(yk_context *yk, yk_tensor result, const char *words) {
    assert_int_equal(yk_tensor_shape(result).rank, -1);
    assert_int_equal(yk_step_end(yk), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), words);
    float sum = 0;
    yk_step_begin(yk);
    yk_fetch(yk_shift(yk_scalar(yk, 1), 2), &sum, sizeof sum);
    assert_ok(yk, yk_step_end(yk));
    assert_true(sum == 3);
    yk_step_begin(yk);
}

/* These need a variable `yk`. */
#define REFUSED(call, words) assert_refused(yk, call, words)
#define OF(...) zeros(yk, YK_SHAPE(__VA_ARGS__))
#define LABELS(...) yk_input(yk, nothing, YK_I32, YK_SHAPE(__VA_ARGS__))
#define NONE YK_NO_TENSOR

static void elementwise_ops_and_reductions_check_their_arguments(void **state) {
    yk_context *yk = *state;
    REFUSED(yk_maximum(OF(2, 3), OF(2)), "yk_maximum: the shapes [2, 3] and [2] do not broadcast");
    REFUSED(yk_where(OF(4), OF(4), OF(3)), "yk_where: the shapes [4] and [3] do not broadcast");
    REFUSED(yk_where(NONE, NONE, OF(3)), "yk_where: operand 1 is absent");
    REFUSED(yk_clamp(OF(2), 1, 0), "yk_clamp: the lower bound 1 is not at most the upper bound 0");
    REFUSED(yk_clamp(OF(2), NAN, 0), "yk_clamp: the lower bound");
    REFUSED(yk_power(OF(2), INFINITY), "yk_power: the exponent is inf");
    REFUSED(yk_leaky_relu(OF(2), NAN), "yk_leaky_relu: the slope is");
    REFUSED(yk_softmax(OF(2, 3), 2), "yk_softmax: the input [2, 3] has no axis 2");
    REFUSED(yk_log_softmax(OF(2, 3), -3), "yk_log_softmax: the input [2, 3] has no axis -3");
    REFUSED(yk_min(OF(2), 1), "yk_min: the input [2] has no axis 1");
    REFUSED(yk_argmax(OF(2), 1), "yk_argmax: the input [2] has no axis 1");
    REFUSED(yk_variance(OF(2), 4, 0), "yk_variance: the input [2] has no axis 4");
    REFUSED(yk_variance(OF(1, 3), 0, 1), "yk_variance: the correction 1 is not from 0 to 0");
}

static void constants_and_noise_check_their_arguments(void **state) {
    yk_context *yk = *state;
    REFUSED(yk_constant(yk, NULL, YK_F32, YK_SHAPE(2)), "yk_constant: the data is NULL");
    REFUSED(yk_constant(yk, nothing, (yk_dtype)9, YK_SHAPE(2)), "yk_constant: 9 is not an element");
    REFUSED(yk_constant(yk, nothing, YK_F32, YK_SHAPE(0)), "yk_constant: the result would have");
    REFUSED(yk_arange(yk, 0), "yk_arange: the count 0 is not from 1");
    REFUSED(yk_one_hot(OF(2), 3), "yk_one_hot: the f32 labels [2] are not i32");
    REFUSED(yk_one_hot(LABELS(2), -1), "yk_one_hot: the count -1");
    REFUSED(yk_random_normal(yk, NULL, YK_SHAPE(2)), "yk_random_normal: the name is missing");
    REFUSED(yk_random_uniform(yk, "u", YK_SHAPE(2, -1)), "yk_random_uniform: the shape [2, -1]");

    float hot[6];
    yk_fetch(yk_one_hot(yk_input(yk, (int32_t[]){0, 3}, YK_I32, YK_SHAPE(2)), 3), hot, sizeof hot);
    assert_int_equal(yk_step_end(yk), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), "yk_one_hot: element 1 of the indices [2] is 3");
    yk_step_begin(yk);
}

static void norms_check_their_arguments(void **state) {
    yk_context *yk = *state;
    REFUSED(yk_normalize_layer(OF(2, 3), 3, NONE, NONE, 0),
            "yk_normalize_layer: the input [2, 3] has no last 3 axes");
    REFUSED(yk_normalize_layer(OF(2, 3), 1, OF(3), OF(2), 0), "needs a bias of [3], not [2]");
    REFUSED(yk_normalize_rms(OF(2, 3), 1, NONE, -1), "yk_normalize_rms: epsilon is -1");
    REFUSED(yk_normalize_groups(OF(2), 1, NONE, NONE, 0), "the input [2] is not [B, C, ...]");
    REFUSED(yk_normalize_groups(OF(2, 3), 0, NONE, NONE, 0), "do not make 0 equal groups");
    REFUSED(yk_normalize_batch(OF(2, 3), 0, OF(2), NONE, 0, NULL, NULL),
            "yk_normalize_batch: the input [2, 3] needs a weight of [3], not [2]");
    REFUSED(yk_normalize_batch(OF(2, 3), -2, NONE, NONE, 0, NULL, NULL), "the group size -2");
    REFUSED(yk_normalize_batch(OF(2, 3), 1, NONE, NONE, 0, NULL, NULL),
            "has one value in each channel of a group");
    REFUSED(
        yk_group_norm(OF(2, 3), "gn", 2, NULL),
        "yk_group_norm \"gn\": the input [2, 3] is not [B, C, ...] with a C that 2 groups divide");
    REFUSED(yk_group_norm(OF(2, 3), "gn", 1, YK_OPTIONS(yk_norm_options, .axes = 1)), "`axes`");
    REFUSED(yk_layer_norm(OF(2), "ln", YK_OPTIONS(yk_norm_options, .axes = 2)),
            "yk_layer_norm \"ln\": the input [2] is not");
    REFUSED(yk_rms_norm(OF(2), "rms", YK_OPTIONS(yk_norm_options, .axes = -1)), "yk_rms_norm");
    REFUSED(yk_layer_norm(OF(2), "ln", YK_OPTIONS(yk_norm_options, .epsilon = -1)),
            "yk_layer_norm: epsilon is -1");
    yk_layer_norm(OF(2, 3), "ln", NULL);
    REFUSED(yk_layer_norm(OF(2, 4), "ln", NULL), "yk_layer_norm: the input [2, 4] has 4 features");
    REFUSED(yk_batch_norm(OF(2, 3), "bn", YK_OPTIONS(yk_batch_norm_options, .group_size = -1)),
            "yk_batch_norm: momentum");
}

static void losses_check_their_arguments(void **state) {
    yk_context *yk = *state;
    REFUSED(yk_mse_loss(OF(4, 1), OF(4), NULL), "yk_mse_loss: the shapes [4, 1] and [4] differ");
    REFUSED(yk_l1_loss(OF(4), OF(4), YK_OPTIONS(yk_loss_options, .reduction = (yk_reduction)4)),
            "yk_l1_loss: 4 is not a reduction");
    REFUSED(yk_binary_cross_entropy_with_logits(OF(4), NONE, NULL),
            "yk_binary_cross_entropy_with_logits: operand 2 is absent");
    REFUSED(
        yk_cross_entropy(OF(2, 3), LABELS(2), YK_OPTIONS(yk_cross_entropy_options, .smoothing = 2)),
        "yk_cross_entropy: the smoothing 2");
    REFUSED(
        yk_cross_entropy(OF(2, 3), LABELS(2),
                         YK_OPTIONS(yk_cross_entropy_options, .class_weights = OF(2))),
        "yk_cross_entropy: the class weights [2] are not one for each class of the logits [2, 3]");
    REFUSED(yk_cross_entropy(OF(2, 3, 2), LABELS(2), NULL),
            "the logits [2, 3, 2] and the labels [2] are not [B, classes, ...] and [B, ...]");
    REFUSED(yk_cross_entropy(OF(2, 3), OF(2), NULL),
            "soft labels would have the logits' shape [2, 3]");
}

static void stale_and_foreign_operands_name_the_call(void **state) {
    yk_context *yk = *state;
    yk_tensor stale = OF(3);
    yk_step_begin(yk);
    REFUSED(yk_gelu(stale), "yk_gelu: operand 1 is from a step that has ended");
    REFUSED(yk_rms_norm(stale, "rms", NULL), "yk_rms_norm: ");
    REFUSED(yk_normalize_layer(OF(2, 3), 1, NONE, stale, 0),
            "yk_normalize_layer: operand 3 is from");
    yk_context *other = open_devices(1, NULL);
    yk_step_begin(other);
    yk_tensor foreign = zeros(other, YK_SHAPE(3));
    REFUSED(yk_where(OF(3), OF(3), foreign), "yk_where: operand 3 belongs to another context");
    REFUSED(yk_cross_entropy(OF(2, 3), LABELS(2),
                             YK_OPTIONS(yk_cross_entropy_options, .class_weights = foreign)),
            "yk_cross_entropy: operand 3 belongs to another context");
    yk_close(other);
}

static yk_tensor slope(yk_tensor y, yk_tensor x) {
    return yk_differentiate(yk_sum(yk_square(y), YK_ALL_AXES), x);
}

static yk_tensor attend(yk_tensor x) {
    return yk_attention(x, x, x, NULL);
}

static yk_tensor pool(yk_tensor x) {
    return yk_max_pool(x, 2, NULL);
}

static yk_tensor pool_to_one(yk_tensor x) {
    return yk_adaptive_max_pool(x, 1, 2);
}

/* Each of these also reaches x by a path that has rules, whose part alone would look plausible. */
static void derivatives_without_a_rule_are_refused_by_name(void **state) {
    static const struct {
        yk_tensor (*function)(yk_tensor x);
        const char *words;
    } cases[] = {
        {attend, "through attention's gradient"},
        {pool, "through max_pool's gradient"},
        {pool_to_one, "through adaptive_max_pool's gradient"},
    };
    yk_context *yk = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        yk_tensor x = OF(2, 1, 4, 4);
        REFUSED(slope(yk_add(slope(cases[i].function(x), x), x), x), cases[i].words);
    }
    yk_tensor x = OF(3);
    yk_tensor y = yk_tanh(x);
    for (int order = 1; order <= 3; order++) {
        y = yk_differentiate(yk_sum(y, 0), x);
    }
    REFUSED(y, "through tanh's second derivative");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(elementwise_ops_and_reductions_check_their_arguments),
        cmocka_unit_test(constants_and_noise_check_their_arguments),
        cmocka_unit_test(norms_check_their_arguments),
        cmocka_unit_test(losses_check_their_arguments),
        cmocka_unit_test(stale_and_foreign_operands_name_the_call),
        cmocka_unit_test(derivatives_without_a_rule_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, open_two, close_two);
}
