/* No kernel assumes a subgroup's size. lavapipe's follows the width of its vectors. */
#include "support/command_runs.h"

/* uVkCompute#43 */
static void sums_of_awkward_lengths_match_at_subgroup_sizes_4_8_and_16(void **state) {
    for (int size = 4; size <= 16; size *= 2) {
        phrase width = phrase_format("LP_NATIVE_VECTOR_WIDTH=%d", 32 * size);
        /* So that no width gets another's machine code. */
        const process_options options = {
            .environment = (const char *[]){width.text, "MESA_SHADER_CACHE_DISABLE=true", NULL}};
        process_result result = process_run(*state, "devices --json", options);
        assert_contains(result.output, phrase_format("\"subgroup_size\":%d}", size).text);
        result = process_run(*state,
                             "check --json *.sum.1 *.sum.7 *.sum.33 *.sum.65 *.sum.1025 "
                             "!*.plain !*16",
                             options);
        assert_contains(result.output, "\"passed\":10,\"failed\":0,\"skipped\":0");
        assert_int_equal(result.status, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(sums_of_awkward_lengths_match_at_subgroup_sizes_4_8_and_16),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
