/* Each driver's queue families, as the discrete-GPU layer poses them, with and without imports. */
#include "executor/device.h"
#include "hal/vulkan/objects.h"
#include "runtime/parts.h"
#include "support/contexts.h"
#include "support/harness.h"
#include "support/references.h"
#include "support/testing.h"

#include "base/numbers.h"
#include "base/shape.h"

#include <stdlib.h>

static const struct {
    const char *name;
    uint32_t families[HAL_QUEUE_COUNT];
} sets[] = {{"transfer", {0, 1}}, {"radv", {1, 1}}, {"anv", {0, NO_FAMILY}}, {"singles", {2, 0}}};

static void copies_take_the_best_second_queue_that_there_is(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        setenv("YOKE_LAYER_QUEUES", sets[i].name, 1);
        harness *h = harness_open(0, 1);
        const vulkan_device *opened = (const vulkan_device *)harness_device(h);
        bool second = sets[i].families[HAL_QUEUE_TRANSFER] != NO_FAMILY;
        assert_memory_equal(opened->physical.families, sets[i].families, sizeof sets[i].families);
        assert_int_equal(harness_limits(h)->transfer_queue, second);
        assert_int_equal(opened->physical.timestamp_bits[HAL_QUEUE_TRANSFER] > 0, second);
        assert_ptr_not_equal(opened->queues[0].handle, opened->queues[1].handle);
        harness_close(h);
    }
}

static void a_card_without_foreign_queues_does_not_import(void **state) {
    (void)state;
    setenv("YOKE_LAYER_IMPORTS", "work", 1);
    assert_true(harness_info().limits.host_import);
    setenv("YOKE_LAYER_IMPORTS", "no_foreign", 1);
    assert_false(harness_info().limits.host_import);
}

static void assert_same_bits(const reference_case *problem, const reference_run *a,
                             const reference_run *b) {
    assert_memory_equal(a->losses, b->losses, sizeof a->losses);
    for (size_t i = 0; i < problem->tensor_count; i++) {
        size_t elements = (size_t)shape_elements(problem->tensors[i].shape);
        assert_memory_equal(a->values[i], b->values[i], elements * sizeof(float));
    }
}

/* Each step also checks that the replicas are identical. */
static reference_run train(const reference_case *problem, bool imports) {
    yk_context *yk = open_devices(3, YK_OPTIONS(yk_options, .host_import = imports ? "on" : "off"));
    assert_int_equal(context_manager(yk)->shared_outboxes, imports);
    return reference_case_train(problem, yk);
}

static void imports_succeed_with_each_set_of_queues(void **state) {
    (void)state;
    setenv("YOKE_LAYER_IMPORTS", "work", 1);
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        setenv("YOKE_LAYER_QUEUES", sets[i].name, 1);
        yk_context *yk = open_devices(2, YK_OPTIONS(yk_options, .host_import = "on"));
        float sum = 0;
        yk_step_begin(yk);
        yk_tensor terms = yk_input(yk, (float[]){1, 2, 3, 4}, YK_F32, YK_SHAPE(4));
        yk_fetch(yk_sum(terms, 0), &sum, sizeof sum);
        assert_ok(yk, yk_step_end(yk));
        assert_true(sum == 10 && context_manager(yk)->shared_outboxes);
        yk_close(yk);
    }
}

static void training_gives_the_same_bits_with_all_queues_and_with_imports(void **state) {
    (void)state;
    setenv("YOKE_LAYER_IMPORTS", "work", 1);
    reference_case *problem = reference_case_load("mlp");
    reference_run alone = reference_case_train(problem, open_devices(1, NULL));
    reference_run first = train(problem, false);
    assert_matches_pytorch(problem, &first);
    assert_matches_run(problem, &first, &alone);
    for (size_t i = 0; i < 2 * COUNT_OF(sets); i++) {
        setenv("YOKE_LAYER_QUEUES", sets[i / 2].name, 1);
        reference_run again = train(problem, i % 2);
        assert_same_bits(problem, &again, &first);
        reference_run_free(&again);
    }
    reference_run_free(&first);
    reference_run_free(&alone);
    reference_case_free(problem);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copies_take_the_best_second_queue_that_there_is),
        cmocka_unit_test(a_card_without_foreign_queues_does_not_import),
        cmocka_unit_test(imports_succeed_with_each_set_of_queues),
        cmocka_unit_test(training_gives_the_same_bits_with_all_queues_and_with_imports),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
