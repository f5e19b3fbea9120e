/* Attention with cooperative matrices, whose kernels lavapipe takes minutes to compile. */
#include "support/attention_cases.h"
#include "support/matrices.h"
#include "support/testing.h"

#define WITH_MATRICES .options = {.precision = YK_F16, .kernels = "matrix", .timeout_seconds = 600}

/* Operands, weights and the result are each rounded to f16. */
#define TOLERANCE 4e-3

static void causal_heads_match_over_several_blocks(void **state) {
    (void)state;
    require_matrices();
    check_attention((attention_case){1, 2, 131, 150, 40, 24, .causal = true, WITH_MATRICES,
                                     .tolerance = TOLERANCE, .least_matrix_kernels = 3});
}

static void odd_widths_masks_and_dropout_hold_in_any_tiles(void **state) {
    (void)state;
    require_matrices();
    attention_case c = {2,
                        2,
                        90,
                        83,
                        7,
                        9,
                        .causal = true,
                        .masked = true,
                        WITH_MATRICES,
                        .tolerance = TOLERANCE,
                        .least_matrix_kernels = 6};
    c.options.max_dispatch_work = 80000;
    check_attention(c);
}

/* On lavapipe such heads take two slabs, and keep an own operand in shared memory. */
static void wide_packed_heads_match(void **state) {
    (void)state;
    require_matrices();
    check_attention((attention_case){1, 2, 45, 45, 128, 128, .causal = true, .packed = true,
                                     WITH_MATRICES, .tolerance = TOLERANCE,
                                     .least_matrix_kernels = 4});
}

/* One pass would take lavapipe's loops past their limit. */
static void a_long_sequence_takes_two_passes_in_parts(void **state) {
    (void)state;
    require_matrices();
    check_attention((attention_case){1, 1, 3, 20001, 8, 8, WITH_MATRICES, .tolerance = TOLERANCE,
                                     .least_matrix_kernels = 4});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(odd_widths_masks_and_dropout_hold_in_any_tiles),
        cmocka_unit_test(causal_heads_match_over_several_blocks),
        cmocka_unit_test(wide_packed_heads_match),
        cmocka_unit_test(a_long_sequence_takes_two_passes_in_parts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
