/* The built-in models against PyTorch, on any number of devices. Most cases have batches of 13, 13,
 * 7, 3 and 1 samples, so they divide unevenly and leave devices without rows. */
#include "support/contexts.h"
#include "support/references.h"
#include "support/scratch.h"
#include "support/testing.h"

#include "base/numbers.h"

#include <string.h>

typedef struct group {
    int devices;
    const char *shares;
} group;

static void assert_groups_match(const reference_case *problem, const group *groups, size_t count) {
    reference_run alone = reference_case_train(problem, open_devices(1, NULL));
    assert_matches_pytorch(problem, &alone);
    for (size_t i = 0; i < count; i++) {
        print_message("%d devices, shares %s\n", groups[i].devices,
                      groups[i].shares ? groups[i].shares : "equal");
        yk_context *yk =
            open_devices(groups[i].devices, YK_OPTIONS(yk_options, .shares = groups[i].shares));
        reference_run run = reference_case_train(problem, yk);
        assert_matches_pytorch(problem, &run);
        assert_matches_run(problem, &run, &alone);
        reference_run_free(&run);
    }
    reference_run_free(&alone);
}

static void assert_matches_on_all_groups(const char *name) {
    static const group groups[] = {{2}, {3}, {5}, {8}, {2, "12,1"}};
    reference_case *problem = reference_case_load(name);
    assert_groups_match(problem, groups, COUNT_OF(groups));
    reference_case_free(problem);
}

static void mlp_matches_pytorch_on_1_2_3_5_and_8_devices(void **state) {
    (void)state;
    assert_matches_on_all_groups("mlp");
}

static void cnn_matches_pytorch_on_1_2_3_5_and_8_devices(void **state) {
    (void)state;
    assert_matches_on_all_groups("cnn");
}

static void mlp_with_a_weight_over_1_mib_matches_pytorch(void **state) {
    (void)state;
    static const group groups[] = {{2}, {3}, {5}, {8}};
    reference_case *problem = reference_case_load("large_mlp");
    assert_true((uint64_t)problem->model.hidden * 28 * 28 * sizeof(float) > MIB);
    assert_groups_match(problem, groups, COUNT_OF(groups));
    reference_case_free(problem);
}

static void cnn_with_activations_over_1_mib_matches_pytorch(void **state) {
    (void)state;
    static const group groups[] = {{2}, {3, "12,1,1"}};
    reference_case *problem = reference_case_load("large_cnn");
    assert_true((uint64_t)problem->batches[0] / 2 * 16 * 28 * 28 * sizeof(float) > MIB);
    assert_groups_match(problem, groups, COUNT_OF(groups));
    reference_case_free(problem);
}

/* In SGD, that is the same as scaling the learning rate, and the weight decay by the inverse. */
static void a_gradient_scaled_by_nine_tenths_does_not_match(void **state) {
    (void)state;
    const char *names[] = {"mlp", "large_cnn"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        reference_case *problem = reference_case_load(names[i]);
        problem->sgd.learning_rate *= 0.9;
        problem->sgd.weight_decay /= 0.9;
        reference_run run = reference_case_train(problem, open_devices(1, NULL));
        reference_errors errors = errors_against_pytorch(problem, &run);
        assert_true(errors.losses > 1);
        assert_true(errors.logits > 1);
        for (size_t tensor = 0; tensor < problem->tensor_count; tensor++) {
            const char *name = problem->tensors[tensor].name;
            if (strstr(name, ".weight") || strstr(name, ".bias")) {
                assert_true(errors.tensors[tensor] > 10);
            }
        }
        reference_run_free(&run);
        reference_case_free(problem);
    }
}

static scratch_name train_from_seed(const reference_case *problem, uint64_t seed,
                                    const char *folder, const char *name) {
    scratch_name file = scratch_file(folder, name);
    yk_context *yk = open_devices(3, YK_OPTIONS(yk_options, .seed = seed));
    yk_optimizer *adamw = NULL;
    assert_int_equal(yk_optimizer_create(yk, NULL, &adamw), YK_OK);
    for (int step = 0; step < REFERENCE_STEPS + 1; step++) {
        reference_case_step(problem, yk, adamw, step);
    }
    assert_int_equal(yk_weights_save(yk, file.path, NULL), YK_OK);
    yk_close(yk);
    return file;
}

static void two_runs_with_one_seed_save_identical_bytes(void **state) {
    const char *names[] = {"large_mlp", "large_cnn"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        reference_case *problem = reference_case_load(names[i]);
        problem->model.dropout = 0.25F;
        scratch_name first = train_from_seed(problem, 1, *state, "first");
        scratch_name again = train_from_seed(problem, 1, *state, "again");
        scratch_name other = train_from_seed(problem, 2, *state, "other");
        assert_true(same_bytes(first.path, again.path));
        assert_false(same_bytes(first.path, other.path));
        reference_case_free(problem);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mlp_matches_pytorch_on_1_2_3_5_and_8_devices),
        cmocka_unit_test(cnn_matches_pytorch_on_1_2_3_5_and_8_devices),
        cmocka_unit_test(mlp_with_a_weight_over_1_mib_matches_pytorch),
        cmocka_unit_test(cnn_with_activations_over_1_mib_matches_pytorch),
        cmocka_unit_test(a_gradient_scaled_by_nine_tenths_does_not_match),
        SCRATCH_TEST(two_runs_with_one_seed_save_identical_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
