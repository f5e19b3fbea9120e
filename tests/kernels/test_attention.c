/* Attention and its gradients against the double-precision reference, at sizes that take several
 * blocks, slabs, parts and tiles. The table of ops compares small ones with PyTorch. */
#include "base/numbers.h"
#include "hal/back_end.h"
#include "kernels/attention.h"
#include "support/attention_cases.h"
#include "support/contexts.h"
#include "support/testing.h"
#include "support/training.h"

#include <float.h>
#include <math.h>

static void causal_heads_match_over_several_blocks(void **state) {
    (void)state;
    check_attention((attention_case){2, 2, 131, 150, 20, 12, .causal = true});
}

/* The work's limit cuts heads, queries and keys, which the masks and the dropout must not see. */
static void masks_and_dropout_hold_in_any_tiles(void **state) {
    (void)state;
    check_attention((attention_case){2, 2, 90, 83, 7, 9, .causal = true, .masked = true,
                                     .devices = 2, .options.max_dispatch_work = 80000});
    check_attention((attention_case){2, 8, 3, 2, 7, 9, .causal = true, .masked = true,
                                     .options.max_dispatch_work = 700});
}

/* The second case is cut inside its groups. */
static void grouped_queries_share_keys_and_values(void **state) {
    (void)state;
    check_attention((attention_case){2, 6, 35, 40, 8, 12, .causal = true, .key_heads = 2});
    check_attention((attention_case){2, 9, 3, 2, 7, 9, .causal = true, .masked = true,
                                     .key_heads = 3, .devices = 2,
                                     .options.max_dispatch_work = 700});
}

static void wide_heads_take_several_slabs(void **state) {
    (void)state;
    check_attention((attention_case){2, 2, 5, 70, 140, 268, .causal = true});
}

/* Each would take lavapipe's loops past their limit. */
static void long_sequences_are_split_into_parts(void **state) {
    (void)state;
    check_attention((attention_case){1, 1, 3, 60001, 4, 4, .tolerance = 1e-4});
    check_attention((attention_case){1, 1, 3, 20001, 4, 4, .reads_first = true, .tolerance = 1e-4});
    check_attention((attention_case){1, 1, 60001, 3, 4, 4, .tolerance = 1e-4});
}

static void the_longest_single_pass_is_within_the_loop_limit(void **state) {
    (void)state;
    int64_t keys = 1;
    while (attention_forward_parts(LLVMPIPE_LOOP_TRIPS, keys + 1, 4) == 1) {
        keys++;
    }
    check_attention((attention_case){1, 1, 3, keys, 4, 4, .tolerance = 1e-4});
}

static void half_precision_operands_are_read(void **state) {
    (void)state;
    check_attention((attention_case){2, 2, 19, 40, 8, 12, .causal = true,
                                     .options.precision = YK_F16, .tolerance = 4e-3});
}

/* In 16 bits the values' gradient is stored rounded, and so is the concat of all three. */
static void packed_operands_get_one_gradient(void **state) {
    (void)state;
    check_attention((attention_case){3, 2, 40, 40, 8, 8, .causal = true, .packed = true,
                                     .devices = 2, .options.precision = YK_F16, .tolerance = 4e-3});
}

/* The read keeps the result alone, so the statistics take a kernel of their own. */
static void gradients_may_follow_a_read(void **state) {
    (void)state;
    check_attention((attention_case){2, 2, 131, 150, 20, 12, .causal = true, .reads_first = true});
}

/* A finite mask on all of a query's keys absorbs the scores, so each value counts alike. */
static void the_lowest_float_as_a_mask_gives_the_mean(void **state) {
    (void)state;
    const float values[4] = {1, 2, 3, 6};
    const float lowest = -FLT_MAX;
    float result;
    float gradient[4];
    yk_context *yk = open_devices(1, NULL);
    yk_step_begin(yk);
    yk_tensor q = yk_input(yk, values, YK_F32, YK_SHAPE(1, 1, 1, 1));
    yk_tensor k = yk_input(yk, values, YK_F32, YK_SHAPE(1, 1, 4, 1));
    yk_tensor v = yk_input(yk, values, YK_F32, YK_SHAPE(1, 1, 4, 1));
    yk_tensor y =
        yk_attention(q, k, v, YK_OPTIONS(yk_attention_options, .mask = yk_scalar(yk, lowest)));
    yk_fetch(y, &result, sizeof result);
    yk_fetch(yk_differentiate(y, v), gradient, sizeof gradient);
    assert_ok(yk, yk_step_end(yk));
    assert_close("the result", &result, &(float){3}, 1, 1e-6);
    assert_close("dv", gradient, (float[]){0.25F, 0.25F, 0.25F, 0.25F}, 4, 1e-6);
    yk_close(yk);
}

/* The scores alone would take 256 MiB. Explaining plans the step, and refuses one that cannot fit.
 */
static void memory_does_not_grow_with_the_scores(void **state) {
    (void)state;
    yk_context *yk =
        open_devices(1, &(yk_options){sizeof(yk_options), .max_memory_bytes = 32 * MIB});
    const char *explanation;
    yk_step_begin(yk);
    yk_tensor x = yk_parameter(yk, "x", YK_SHAPE(1, 1, 8192, 8), NULL);
    yk_tensor y = yk_attention(
        x, x, x, YK_OPTIONS(yk_attention_options, .causal = true, .dropout = 0.3F, .name = "d"));
    yk_backward(yk_sum(y, YK_ALL_AXES));
    assert_ok(yk, yk_explain(yk, NULL, &explanation));
    yk_close(yk);
}

static yk_tensor zeros(yk_context *yk, yk_shape shape) {
    static const float none[64];
    return yk_input(yk, none, YK_F32, shape);
}

static void wrong_operands_and_options_are_named(void **state) {
    (void)state;
    yk_context *yk = open_devices(1, NULL);
    const struct {
        yk_shape keys;
        yk_shape mask;
        yk_attention_options options;
        const char *message;
    } faults[] = {
        {YK_SHAPE(2, 2, 3, 5), .message = "yk_attention: the queries [2, 2, 3, 4], the keys "
                                          "[2, 2, 3, 5] and the values [2, 2, 3, 4] are not"},
        {YK_SHAPE(3, 1, 3, 4), .message = "the keys [3, 1, 3, 4]"},
        {YK_SHAPE(2, 3, 3, 4), .message = "[B, G, S, E], where G divides H"},
        {YK_SHAPE(2, 3, 4), .message = "the keys [2, 3, 4]"},
        {YK_SHAPE(2, 2, 3, 4), YK_SHAPE(2, 3),
         .message = "the mask [2, 3] does not broadcast to the scores [2, 2, 3, 3]"},
        {YK_SHAPE(2, 2, 3, 4), .options.dropout = 2, .message = "the dropout 2 is not from 0 to 1"},
        {YK_SHAPE(2, 2, 3, 4), .options.dropout = 0.5F, .message = "the name is missing"},
        {YK_SHAPE(2, 2, 3, 4), .options.scale = NAN, .message = "the scale nan"},
    };
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        yk_step_begin(yk);
        yk_attention_options options = faults[i].options;
        options.size = sizeof options;
        options.mask = zeros(yk, faults[i].mask);
        yk_tensor q = zeros(yk, YK_SHAPE(2, 2, 3, 4));
        yk_attention(q, zeros(yk, faults[i].keys), q, &options);
        assert_refused(yk, faults[i].message);
    }
    yk_step_begin(yk);
    yk_tensor x = yk_parameter(yk, "x", YK_SHAPE(1, 1, 2, 2), NULL);
    yk_tensor slope = yk_differentiate(yk_sum(yk_attention(x, x, x, NULL), YK_ALL_AXES), x);
    yk_backward(yk_sum(slope, YK_ALL_AXES));
    assert_refused(yk, "not supported through attention's gradient");
    yk_close(yk);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(causal_heads_match_over_several_blocks),
        cmocka_unit_test(masks_and_dropout_hold_in_any_tiles),
        cmocka_unit_test(grouped_queries_share_keys_and_values),
        cmocka_unit_test(wide_heads_take_several_slabs),
        cmocka_unit_test(long_sequences_are_split_into_parts),
        cmocka_unit_test(the_longest_single_pass_is_within_the_loop_limit),
        cmocka_unit_test(half_precision_operands_are_read),
        cmocka_unit_test(packed_operands_get_one_gradient),
        cmocka_unit_test(gradients_may_follow_a_read),
        cmocka_unit_test(the_lowest_float_as_a_mask_gives_the_mean),
        cmocka_unit_test(memory_does_not_grow_with_the_scores),
        cmocka_unit_test(wrong_operands_and_options_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
