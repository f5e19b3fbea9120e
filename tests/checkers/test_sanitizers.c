/* The sanitizers' silence over the suite means something only if they would speak. The volatile
 * values keep the compiler from seeing, or removing, the planted bugs. */
#include "support/bare_vulkan.h"
#include "support/child.h"
#include "support/testing.h"

#include <limits.h>
#include <stdlib.h>

static void write_past_an_allocation(void) {
    volatile size_t size = 8;
    volatile char *volatile bytes = malloc(size);
    bytes[size] = 1;
    free((void *)bytes);
}

static void overflow_an_integer(void) {
    volatile int number = INT_MAX;
    number = number + 1;
}

static void leak_vulkan_memory(void) {
    bare_gpu gpu = bare_open();
    const VkFenceCreateInfo info = {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    /* Several, since a pointer to the last may linger on the stack. */
    for (int i = 0; i < 8; i++) {
        vkCreateFence(gpu.device, &info, NULL, &(VkFence){VK_NULL_HANDLE});
    }
    bare_close(&gpu);
}

static void an_overrun_is_fatal(void **state) {
    (void)state;
    assert_child_fails(write_past_an_allocation, "heap-buffer-overflow");
}

static void undefined_behaviour_is_fatal(void **state) {
    (void)state;
    assert_child_fails(overflow_an_integer, "signed integer overflow");
}

static void an_object_left_in_the_driver_is_fatal(void **state) {
    (void)state;
    assert_child_fails(leak_vulkan_memory, "detected memory leaks");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_overrun_is_fatal),
        cmocka_unit_test(undefined_behaviour_is_fatal),
        cmocka_unit_test(an_object_left_in_the_driver_is_fatal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
