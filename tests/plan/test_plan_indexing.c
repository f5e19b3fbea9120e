/* What the plans of the indexing ops cost. No device is involved. */
#include "base/numbers.h"
#include "graph/graph.h"
#include "support/imagined.h"
#include "support/testing.h"

/* Each op that works along an axis. From FIRST_WITHOUT_INDICES on, they take no indices. */
enum {
    GATHER = YK_SCATTER_MIN + 1, /* before it come the modes of yk_scatter */
    SELECT,
    ADD_SLICES,
    CUMSUM,
    FIRST_WITHOUT_INDICES = CUMSUM,
    SORT,
    FLIP,
    ROLL,
    STEPS,
    REFLECT,
    OPS
};

/* The indices are as many as the elements along the axis. */
static yk_tensor apply(int which, yk_tensor x, int axis) {
    yk_context *yk = yk_tensor_context(x);
    int64_t length = yk_tensor_extent(x, axis);
    yk_tensor slices = imagine_batch(yk, YK_I32, YK_SHAPE(length));
    yk_tensor elements = yk_cast(x, YK_I32);
    switch (which) {
    case GATHER:
        return yk_gather(x, axis, elements);
    case SELECT:
        return yk_select(x, axis, slices);
    case ADD_SLICES:
        return yk_scatter_slices(x, axis, slices, x, YK_SCATTER_ADD);
    case CUMSUM:
        return yk_cumsum(x, axis);
    case SORT:
        return yk_sort(x, axis, false, NULL);
    case FLIP:
        return yk_flip(x, axis);
    case ROLL:
        return yk_roll(x, axis, 3);
    case STEPS:
        return yk_slice_step(x, axis, 0, length / 2, 2);
    case REFLECT:
        return yk_pad_edges(x, axis, length - 1, 1, YK_PAD_REFLECT);
    default:
        return yk_scatter(x, axis, elements, x, (yk_scatter_mode)which);
    }
}

/* Plans y and the gradient of x. */
static plan *plan_both_ways(yk_tensor x, yk_tensor y) {
    yk_tensor loss = yk_sum(yk_multiply(y, y), YK_ALL_AXES);
    return plan_updates(yk_tensor_context(x), yk_differentiate(loss, x));
}

static double count_work(int which, yk_shape shape, int axis) {
    yk_context *yk = imagine(1, GIB, NULL);
    yk_tensor x = imagine_batch(yk, YK_F32, shape);
    plan *p = plan_both_ways(x, apply(which, x, axis));
    double work = 0;
    for (int i = 0; i < p->devices[0].commands.count; i++) {
        work += p->devices[0].commands.items[i].work;
    }
    plan_finish(yk, p);
    return work;
}

/* A sort takes 13 passes at one length and 17 at the other, and 16 * 17 / 13 is just under 21. */
static void a_16_times_longer_axis_costs_at_most_21_times_the_work(void **state) {
    (void)state;
    for (int which = 0; which < OPS; which++) {
        double across =
            count_work(which, YK_SHAPE(4, 1 << 20), 1) / count_work(which, YK_SHAPE(4, 1 << 16), 1);
        double down =
            count_work(which, YK_SHAPE(1 << 20, 4), 0) / count_work(which, YK_SHAPE(1 << 16, 4), 0);
        if (MAX(across, down) > 21) {
            fail_msg("op %d costs %g and %g times as much", which, across, down);
        }
    }
}

/* The batch axis takes each place among four axes, and the op works along each of the others. */
static void devices_exchange_nothing_beside_the_batch_axis(void **state) {
    (void)state;
    for (int test = 0; test < OPS * 16; test++) {
        int batch = test % 4;
        int axis = test / 4 % 4;
        if (axis == batch) {
            continue;
        }
        yk_context *yk = imagine(3, GIB, NULL);
        yk_tensor x = imagine_batch(yk, YK_F32, YK_SHAPE(6, 130, 4, 5));
        plan *p = plan_both_ways(x, apply(test / 16, yk_transpose(x, 0, batch), axis));
        for (int device = 0; device < 3; device++) {
            if (p->devices[device].sent_bytes > 0) {
                fail_msg("op %d along axis %d sends a batch on axis %d", test / 16, axis, batch);
            }
        }
        plan_finish(yk, p);
    }
}

static void an_op_along_the_batch_axis_gives_a_batch(void **state) {
    (void)state;
    for (int which = 0; which < OPS; which++) {
        yk_context *yk = imagine(3, GIB, NULL);
        yk_tensor x = imagine_batch(yk, YK_F32, YK_SHAPE(262, 3));
        yk_tensor y = apply(which, x, 0);
        assert_int_equal(graph_node(graph_of(yk), y.node)->batch_axis, 0);
        assert_int_equal(graph_of(yk)->label_checks.count, which < FIRST_WITHOUT_INDICES);
        plan_finish(yk, plan_both_ways(x, y));
    }
}

static plan *plan_embedding(yk_context *yk, yk_shape tokens, int64_t rows, int64_t width) {
    yk_tensor y = yk_embedding(imagine_batch(yk, YK_I32, tokens), "table", rows, width, NULL);
    return plan_training(yk, yk_sum(yk_multiply(y, y), YK_ALL_AXES));
}

static void the_gradients_of_gpt2s_tokens_and_of_top_k_need_no_sort(void **state) {
    (void)state;
    for (int64_t batch = 1; batch <= 256; batch *= 16) {
        yk_context *yk = imagine(2, GIB, NULL);
        plan *p = plan_embedding(yk, YK_SHAPE(batch, 1024), 50257, 768);
        assert_int_equal(plan_count_kernels(p, "sort"), 0);
        plan_finish(yk, p);

        yk = imagine(2, GIB, NULL);
        yk_tensor x = imagine_batch(yk, YK_F32, YK_SHAPE(batch, 50257));
        p = plan_both_ways(x, yk_top_k(x, YK_MAX_TOP, NULL));
        assert_int_equal(plan_count_kernels(p, "sort"), 0);
        plan_finish(yk, p);
    }
}

/* All the values together are 256 MiB, and the table is 4 MiB. */
static void a_sorted_gradient_leaves_its_values_in_their_micro_batches(void **state) {
    (void)state;
    yk_context *yk = imagine(
        2, GIB, YK_OPTIONS(yk_placement_options, .replicate = "table*", .micro_batches = 16));
    plan *p = plan_embedding(yk, YK_SHAPE(4096, 1024), 1 << 16, 16);
    assert_true(plan_count_kernels(p, "sort") > 0);
    assert_int_equal(p->whole_batch_node, -1);
    assert_true(p->devices[0].sent_bytes < 8 * MIB);
    assert_true(plan_scratch_bytes(p, 0) < 128 * MIB);
    plan_finish(yk, p);
}

static void more_indices_than_one_buffer_holds_are_sorted_in_slices(void **state) {
    (void)state;
    yk_context *yk = imagine(1, 64 * MIB, NULL);
    plan *p = plan_embedding(yk, YK_SHAPE(20000001), 1 << 20, 1);
    assert_true(plan_count_kernels(p, "bins") > 0);
    plan_finish(yk, p);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_16_times_longer_axis_costs_at_most_21_times_the_work),
        cmocka_unit_test(devices_exchange_nothing_beside_the_batch_axis),
        cmocka_unit_test(an_op_along_the_batch_axis_gives_a_batch),
        cmocka_unit_test(the_gradients_of_gpt2s_tokens_and_of_top_k_need_no_sort),
        cmocka_unit_test(a_sorted_gradient_leaves_its_values_in_their_micro_batches),
        cmocka_unit_test(more_indices_than_one_buffer_holds_are_sorted_in_slices),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
