/* The kernels that a plan has for attention, on imagined machines. */
#include "base/numbers.h"
#include "support/imagined.h"
#include "support/testing.h"

#include <string.h>

enum { SAMPLES = 8, HEADS = 4, TOKENS = 96, WIDTH = 32 };

/* Forward with its statistics, the queries' gradient, and the keys' with the values'. */
#define KERNELS_OF_A_PASS 3

#define LOOP_LIMIT 60000

/* Queries, keys and values are slices of one layer's result, as in GPT-2. */
static plan *plan_packed(yk_context *yk) {
    yk_tensor x = imagine_batch(yk, YK_F32, YK_SHAPE(SAMPLES, HEADS, TOKENS, WIDTH));
    yk_tensor packed = yk_linear(x, "in", INT64_C(3) * WIDTH);
    yk_tensor y = yk_attention(yk_slice(packed, 3, 0, WIDTH), yk_slice(packed, 3, WIDTH, WIDTH),
                               yk_slice(packed, 3, -WIDTH, WIDTH), NULL);
    return plan_classifier(yk_linear(yk_flatten(y), "out", 10));
}

static void by_products_take_no_kernel_on_any_devices(void **state) {
    (void)state;
    for (int devices = 1; devices <= 3; devices++) {
        yk_context *yk = imagine(devices, GIB, NULL);
        plan *p = plan_packed(yk);
        assert_int_equal(plan_count_kernels(p, "attention"), KERNELS_OF_A_PASS);
        plan_finish(yk, p);
    }
}

static void by_products_take_no_kernel_in_micro_batches(void **state) {
    (void)state;
    yk_context *yk = imagine(1, GIB, YK_OPTIONS(yk_placement_options, .micro_batches = 4));
    plan *p = plan_packed(yk);
    assert_int_equal(plan_count_kernels(p, "attention"), 4 * KERNELS_OF_A_PASS);
    plan_finish(yk, p);
}

/* The result and the three gradients take two bytes an element, and a query's statistics eight. */
static void a_16_bit_run_stores_no_result_in_f32(void **state) {
    (void)state;
    yk_context *yk = imagine(1, GIB, NULL);
    graph_of(yk)->precision = YK_F16;
    plan *p = plan_packed(yk);
    assert_int_equal(plan_count_kernels(p, "attention"), KERNELS_OF_A_PASS);
    uint64_t written = 0;
    int packed = -1; /* the gradients' storage, which two kernels write */
    for (int i = 0; i < p->devices[0].commands.count; i++) {
        const launch *l = p->devices[0].commands.items[i].launch;
        for (int b = 0; l && strcmp(l->name, "attention") == 0 && b < l->binding_count; b++) {
            if (l->written[b] && l->storages[b] != packed) {
                packed = l->storages[b];
                written += p->storages.items[packed].bytes;
            }
        }
    }
    assert_int_equal(written, SAMPLES * HEADS * TOKENS * (4 * 2 * WIDTH + 8));
    plan_finish(yk, p);
}

/* The sum of the two gradients must not become the epilogue of the kernel that stores both. */
static void one_tensor_may_be_both_keys_and_values(void **state) {
    (void)state;
    yk_context *yk = imagine(1, GIB, NULL);
    yk_tensor x = imagine_batch(yk, YK_F32, YK_SHAPE(SAMPLES, HEADS, TOKENS, WIDTH));
    yk_tensor both = yk_linear(x, "in", WIDTH);
    yk_tensor y = yk_attention(yk_linear(x, "queries", WIDTH), both, both, NULL);
    plan *p = plan_classifier(yk_linear(yk_flatten(y), "out", 10));
    assert_int_equal(plan_count_kernels(p, "attention"), KERNELS_OF_A_PASS);
    plan_finish(yk, p);
}

/* Two devices, of which only the second may have a limit. */
static yk_context *imagine_loop_limit(uint32_t max_loop_trips) {
    yk_context *yk = imagine(2, GIB, NULL);
    context_alter_machine(yk)->devices[1].target.max_loop_trips = max_loop_trips;
    return yk;
}

static yk_tensor attend_to_many_keys(yk_context *yk) {
    yk_tensor q = yk_linear(imagine_batch(yk, YK_F32, YK_SHAPE(2, 1, 16, 64)), "queries", 64);
    yk_tensor keys = imagine_batch(yk, YK_F32, YK_SHAPE(2, 1, 100000, 64));
    return yk_attention(q, keys, keys, NULL);
}

static void only_a_loop_limit_makes_a_long_sequence_take_two_passes(void **state) {
    (void)state;
    int recorded[2];
    for (int limited = 0; limited < 2; limited++) {
        yk_context *yk = imagine_loop_limit(limited ? LOOP_LIMIT : UINT32_MAX);
        plan *p = plan_updates(yk, attend_to_many_keys(yk));
        assert_int_equal(plan_count_kernels(p, "attention"), 1 + limited);
        recorded[limited] = graph_of(yk)->count;
        plan_finish(yk, p);
    }
    assert_int_equal(recorded[0], recorded[1]);
}

/* The two passes, and the queries' gradient. */
static void backward_uses_the_statistics_of_the_first_pass(void **state) {
    (void)state;
    yk_context *yk = imagine_loop_limit(LOOP_LIMIT);
    plan *p = plan_training(yk, yk_sum(attend_to_many_keys(yk), YK_ALL_AXES));
    assert_int_equal(plan_count_kernels(p, "attention"), 3);
    plan_finish(yk, p);
}

/* The statistics come first, and have other extents than the result. */
static void a_read_of_two_passes_keeps_the_result(void **state) {
    (void)state;
    yk_context *yk = imagine_loop_limit(LOOP_LIMIT);
    yk_tensor y = attend_to_many_keys(yk);
    plan *read = plan_read(yk, y);
    const layout *result = &read->values[context_program(yk)->fetches.items[0]];
    assert_int_equal(result->blocks.items[0].box.extent[3], 64);
    plan_destroy(read);
    plan *p = plan_training(yk, yk_sum(y, YK_ALL_AXES));
    assert_int_equal(plan_count_kernels(p, "attention"), 2); /* the first pass, and the gradient */
    plan_finish(yk, p);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(by_products_take_no_kernel_on_any_devices),
        cmocka_unit_test(by_products_take_no_kernel_in_micro_batches),
        cmocka_unit_test(a_16_bit_run_stores_no_result_in_f32),
        cmocka_unit_test(one_tensor_may_be_both_keys_and_values),
        cmocka_unit_test(only_a_loop_limit_makes_a_long_sequence_take_two_passes),
        cmocka_unit_test(backward_uses_the_statistics_of_the_first_pass),
        cmocka_unit_test(a_read_of_two_passes_keeps_the_result),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
