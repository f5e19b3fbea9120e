/* GPU-assisted validation's silence means something only if it would speak. */
#include "support/child.h"
#include "support/planted.h"
#include "support/testing.h"

static void write_past_a_binding(void) {
    planted_run("b1[i + 1u] = b0[i];");
}

static void read_past_a_binding(void) {
    planted_run("b1[i] = b0[i + 1u];");
}

static void an_access_past_a_binding_is_fatal(void **state) {
    (void)state;
    assert_child_fails(write_past_a_binding, "VUID-vkCmdDispatch-storageBuffers-06936");
    assert_child_fails(read_past_a_binding, "VUID-vkCmdDispatch-storageBuffers-06936");
}

static void a_correct_kernel_passes(void **state) {
    (void)state;
    planted_run("b1[i] = b0[i];");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_access_past_a_binding_is_fatal),
        cmocka_unit_test(a_correct_kernel_passes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
