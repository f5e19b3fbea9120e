/* Plans of data parallelism, for imagined machines. */
#include "base/numbers.h"
#include "support/contexts.h"
#include "support/imagined.h"
#include "support/plan_checker.h"
#include "support/random_expressions.h"
#include "support/testing.h"

#include <stdlib.h>
#include <string.h>

enum { LAYERS = 16, CHANNELS = 64, WIDTH = 1024, ROWS = 4096, WEIGHT_BYTES = 4 * WIDTH * WIDTH };

static yk_tensor deep_network(yk_context *yk, bool tied) {
    yk_tensor x = imagine_batch(yk, YK_F32, YK_SHAPE(ROWS, WIDTH));
    for (int layer = 0; layer < LAYERS; layer++) {
        x = yk_relu(yk_linear(x, phrase_format("fc%d", tied ? 0 : layer).text, WIDTH));
    }
    return x;
}

static plan *plan_deep_network(yk_context *yk, bool tied) {
    return plan_classifier(deep_network(yk, tied));
}

static void random_plans_have_no_race_and_no_deadlock(void **state) {
    (void)state;
    for (int round = 0; round < random_rounds(60); round++) {
        dice d = {2000 + (uint64_t)round};
        int devices = dice_throw(&d, 1, 8);
        yk_context *yk = imagine(devices, PLAN_ALIGNMENT * (uint64_t)dice_throw(&d, 16, 200), NULL);
        for (int i = 0; i < devices; i++) {
            machine_device *device = &context_alter_machine(yk)->devices[i];
            device->transfer_queue = dice_throw(&d, 0, 2);
            device->work_per_second = dice_throw(&d, 0, 1) ? 1e6 : 1e9;
            device->target.style = dice_throw(&d, 0, 1) ? KERNEL_SHARED : KERNEL_REGISTER;
        }
        random_expression e = {yk, d};
        for (int ops = round % 2 ? dice_throw(&d, 2, 20) : 0; ops > 0; ops--) {
            random_expression_grow(&e);
        }
        yk_tensor loss =
            e.count ? random_expression_loss(&e)->tensor : random_loss(yk, (uint64_t)round);
        plan_finish(yk, plan_training(yk, loss));
        random_expression_free(&e);
    }
}

static void the_checker_finds_planted_faults(void **state) {
    (void)state;
    yk_context *yk = imagine(2, GIB, NULL);
    plan *p = plan_deep_network(yk, false);
    device_plan *d = &p->devices[0];
    command *fenced = d->commands.items;
    while (!fenced->barrier) {
        fenced++;
    }
    fenced->barrier = false;
    assert_string_equal(plan_find_fault(p, context_machine(yk)), "a race");
    fenced->barrier = true;

    need *of_copies =
        segment_find_need(&d->queues[QUEUE_TRANSFER].items[d->early_segments], 0, QUEUE_COMPUTE);
    need intact = *of_copies;
    of_copies->count = 0;
    assert_non_null(plan_find_fault(p, context_machine(yk)));
    of_copies->count = d->queues[QUEUE_COMPUTE].count;
    assert_string_equal(plan_find_fault(p, context_machine(yk)), "a deadlock");
    *of_copies = intact;
    plan_finish(yk, p);
}

/* Up the tree and back out, each byte of a weight crosses 2 (devices - 1) links. */
static void traffic_is_minimal_and_even_and_a_tied_weight_is_reduced_once(void **state) {
    (void)state;
    for (int tied = 0; tied < 2; tied++) {
        yk_context *yk = imagine(8, GIB, NULL);
        plan *p = plan_deep_network(yk, tied);
        double expected = (tied ? 1 : LAYERS) * 2.0 * 7 / 8 * WEIGHT_BYTES;
        for (int d = 0; d < 8; d++) {
            assert_in_range(p->devices[d].sent_bytes, (uint64_t)expected,
                            (uint64_t)(1.01 * expected));
            assert_int_equal(p->devices[d].samples, ROWS / 8);
        }
        plan_finish(yk, p);
    }
}

static uint64_t bytes_sent_beside_backward(const device_plan *d) {
    int last_product = 0;
    for (int i = 0; i < d->commands.count; i++) {
        const launch *l = d->commands.items[i].launch;
        last_product = l && strcmp(l->name, "matmul") == 0 ? i : last_product;
    }
    uint64_t early = 0;
    for (int i = 0; i < d->queues[QUEUE_TRANSFER].count; i++) {
        const segment *s = &d->queues[QUEUE_TRANSFER].items[i];
        for (int c = s->first; c < s->first + s->count && c < last_product; c++) {
            early +=
                d->commands.items[c].kind == COMMAND_DOWNLOAD ? d->commands.items[c].from.bytes : 0;
        }
    }
    return early;
}

static void most_gradients_leave_on_the_transfer_queue_while_backward_runs(void **state) {
    (void)state;
    yk_context *yk = imagine(4, GIB, NULL);
    plan *p = plan_deep_network(yk, false);
    const device_plan *d = &p->devices[0];
    assert_true(bytes_sent_beside_backward(d) > (uint64_t)LAYERS * WEIGHT_BYTES / 2);
    assert_in_range(d->queues[QUEUE_TRANSFER].count - d->early_segments, 4,
                    3 * LAYERS); /* buckets, not single copies */
    assert_true(d->fetch_segments < d->queues[QUEUE_COMPUTE].count / 2);
    plan_finish(yk, p);
}

/* Backward needs each layer's output, and a few gradients at a time. */
static void memory_is_reused_and_bias_relu_and_adam_are_fused(void **state) {
    (void)state;
    yk_context *yk = imagine(1, GIB, NULL);
    plan *p = plan_deep_network(yk, false);
    assert_int_equal(p->devices[0].chunks[AREA_SCRATCH].count, 1);
    assert_true(p->devices[0].chunks[AREA_SCRATCH].items[0] <=
                (uint64_t)(LAYERS + 5) * 4 * ROWS * WIDTH);
    /* The weights' updates and the loss's work take a kernel each. The biases' share some. */
    assert_in_range(plan_count_kernels(p, "map"), LAYERS, LAYERS + 5);
    assert_in_range(plan_count_kernels(p, "bundle"), 1, LAYERS / 2);
    plan_finish(yk, p);
}

/* Two layers, forward and backward; the loss; and the tail of two phases. */
static void batch_norm_costs_one_exchange_in_each_direction(void **state) {
    (void)state;
    yk_context *yk = imagine(2, GIB, NULL);
    context_alter_machine(yk)->devices[0].transfer_queue =
        context_alter_machine(yk)->devices[1].transfer_queue = false;
    plan *p = plan_classifier(yk_cnn(imagine_batch(yk, YK_F32, YK_SHAPE(128, 1, 28, 28)), NULL));
    assert_in_range(p->devices[1].queues[QUEUE_COMPUTE].count, 1 + 4, 1 + 4 + 1 + 2);
    plan_finish(yk, p);
}

static bool brings_statistics(const command *c) {
    return c->inbox >= 0 && c->cause.purpose == PURPOSE_MERGE &&
           c->to.bytes >= 2 * sizeof(float) * CHANNELS &&
           c->to.bytes <= 3 * sizeof(float) * CHANNELS;
}

static plan *plan_normalized_network(yk_context *yk) {
    int64_t rows = INT64_C(32) * context_machine(yk)->device_count;
    yk_tensor x = imagine_batch(yk, YK_F32, YK_SHAPE(rows, CHANNELS, 32, 32));
    for (int layer = 0; layer < LAYERS; layer++) {
        x = yk_conv2d(x, phrase_format("conv%d", layer).text, CHANNELS, 3,
                      YK_OPTIONS(yk_conv2d_options, .padding = 1, .no_bias = true));
        x = yk_relu(yk_batch_norm(x, phrase_format("norm%d", layer).text, NULL));
    }
    return plan_training(yk, yk_mean(x, YK_ALL_AXES));
}

/* One download, one upload of all the others' parts, and one kernel; whatever the devices. */
static void an_exchange_of_statistics_takes_three_commands(void **state) {
    (void)state;
    yk_context *yk = imagine(8, GIB, NULL);
    plan *p = plan_normalized_network(yk);
    const device_plan *d = &p->devices[3];
    int exchanges = 0;
    for (const command *c = d->commands.items; c < d->commands.items + d->commands.count; c++) {
        if (!brings_statistics(c) || command_continues(c - 1, c)) {
            continue;
        }
        int commands = 0;
        for (const command *o = d->commands.items; o < d->commands.items + d->commands.count; o++) {
            commands += o->cause.purpose == PURPOSE_MERGE && o->cause.node == c->cause.node &&
                        !command_continues(o - 1, o);
        }
        assert_int_equal(commands, 3);
        exchanges++;
    }
    assert_int_equal(exchanges, 2 * LAYERS);
    plan_finish(yk, p);
}

/* In backward, each layer but the last has the gradient of the convolution after it to do. */
static void a_weights_gradient_runs_while_statistics_travel(void **state) {
    (void)state;
    yk_context *yk = imagine(2, GIB, NULL);
    plan *p = plan_normalized_network(yk);
    const device_plan *d = &p->devices[0];
    const double convolution = 32.0 * 32 * 32 * CHANNELS * CHANNELS * 9;
    int filled = 0;
    for (const command *c = d->commands.items; c < d->commands.items + d->commands.count; c++) {
        double between = 0;
        for (const command *earlier = c - 1;
             brings_statistics(c) && earlier->cause.node != c->cause.node; earlier--) {
            between += earlier->work;
        }
        filled += between >= convolution;
    }
    assert_int_equal(filled, LAYERS - 1);
    plan_finish(yk, p);
}

static void an_update_takes_the_last_sum_of_its_gradient(void **state) {
    (void)state;
    yk_context *yk = imagine(2, GIB, NULL);
    plan *p = plan_deep_network(yk, false);
    const device_plan *d = &p->devices[0];
    int sums = 0;
    for (const command *c = d->commands.items; c < d->commands.items + d->commands.count; c++) {
        sums += c->kind == COMMAND_KERNEL && c->cause.purpose == PURPOSE_MERGE;
    }
    assert_in_range(sums, 1, 2); /* the loss's, and the count of its labels */
    plan_finish(yk, p);
}

/* The verdict of loss scaling is fetched, and needs every gradient. */
static void gradients_overlap_backward_under_loss_scaling_too(void **state) {
    (void)state;
    yk_context *yk = imagine(4, GIB, NULL);
    step_abandon(yk);
    assert_ok(yk, yk_set_loss_scaling(
                      yk, YK_OPTIONS(yk_loss_scaling_options, .scale = 1024, .growth_steps = 1)));
    yk_step_begin(yk);
    yk_tensor loss = yk_mean(deep_network(yk, false), YK_ALL_AXES);
    yk_minimize(create_adamw(yk), loss);
    plan *p =
        plan_updates(yk, (yk_tensor){yk, .node = step_demand(yk, PROGRAM_STEP).fetches[0].node});
    assert_true(bytes_sent_beside_backward(&p->devices[0]) > (uint64_t)LAYERS * WEIGHT_BYTES / 2);
    plan_finish(yk, p);
}

/* Shards of x x^T read two blocks of one tensor, which take two of the kernel's bindings. */
static void an_epilogue_of_any_width_fits_beside_a_product(void **state) {
    (void)state;
    for (int operands = KERNEL_USUAL_BINDINGS - 4; operands <= KERNEL_USUAL_BINDINGS; operands++) {
        yk_context *yk = imagine(2, GIB, NULL);
        yk_tensor x = yk_linear(imagine_batch(yk, YK_F32, YK_SHAPE(8, 8)), "fc", 8);
        yk_tensor sum = yk_matmul(x, yk_transpose(x, 0, 1));
        for (int i = 0; i < operands; i++) {
            sum = yk_add(sum, imagine_batch(yk, YK_F32, YK_SHAPE(8, 8)));
        }
        plan_finish(yk, plan_classifier(sum));
    }
}

/* Each reshape of a transposed tile needs all the tiles of its input. */
static void a_chain_of_views_costs_in_proportion_to_its_length(void **state) {
    (void)state;
    int commands[2];
    for (int i = 0; i < 2; i++) {
        yk_context *yk = imagine(2, 8192, NULL);
        yk_tensor x = yk_linear(imagine_batch(yk, YK_F32, YK_SHAPE(70, 90)), "fc", 90);
        for (int turn = 0; turn < 3 << i; turn++) {
            x = yk_reshape(yk_transpose(x, 0, 1), YK_SHAPE(70, 90));
        }
        plan *p = plan_classifier(x);
        commands[i] = p->devices[0].commands.count;
        plan_finish(yk, p);
    }
    assert_in_range(commands[1], commands[0], 3 * commands[0]);
}

static void a_plane_beyond_the_largest_buffer_is_refused(void **state) {
    (void)state;
    yk_context *yk = imagine(1, 4096, NULL);
    yk_tensor pooled = yk_max_pool(imagine_batch(yk, YK_F32, YK_SHAPE(2, 2, 40, 40)), 2, NULL);
    assert_true(extract_program(yk, &(demand){PROGRAM_STEP, &(fetch){pooled.node}, 1}));
    plan *p = NULL;
    yk_failure failure;
    assert_int_equal(plan_build(context_machine(yk), context_program(yk), &p, &failure),
                     YK_ERROR_MEMORY);
    assert_contains(failure.message, "[2, 2, 40, 40] exceeds the largest buffer of 4.0 KiB");
    yk_close(yk);
}

static int count_kernels_of_one_invocation(uint32_t max_loop_trips) {
    yk_context *yk = imagine(1, GIB, NULL);
    kernel_target *target = &context_alter_machine(yk)->devices[0].target;
    target->language = KERNEL_OPENCL;
    target->style = KERNEL_REGISTER;
    target->max_loop_trips = max_loop_trips;
    yk_tensor x = yk_max_pool(imagine_batch(yk, YK_F32, YK_SHAPE(8, 4, 32, 32)), 2, NULL);
    x = yk_layer_norm(yk_flatten(yk_attention(x, x, x, NULL)), "norm", NULL);
    plan *p = plan_classifier(yk_linear(x, "head", 10));
    int count = 0;
    for (int i = 0; i < p->devices[0].commands.count; i++) {
        const launch *l = p->devices[0].commands.items[i].launch;
        count += l && l->group_size == 1;
    }
    plan_finish(yk, p);
    return count;
}

/* Those kernels loop over a workgroup's whole share, which llvmpipe would silently cut short. */
static void an_opencl_driver_with_a_loop_limit_gets_no_wide_kernel(void **state) {
    (void)state;
    assert_true(count_kernels_of_one_invocation(UINT32_MAX) > 0);
    assert_int_equal(count_kernels_of_one_invocation(60000), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_plans_have_no_race_and_no_deadlock),
        cmocka_unit_test(the_checker_finds_planted_faults),
        cmocka_unit_test(traffic_is_minimal_and_even_and_a_tied_weight_is_reduced_once),
        cmocka_unit_test(most_gradients_leave_on_the_transfer_queue_while_backward_runs),
        cmocka_unit_test(memory_is_reused_and_bias_relu_and_adam_are_fused),
        cmocka_unit_test(batch_norm_costs_one_exchange_in_each_direction),
        cmocka_unit_test(an_exchange_of_statistics_takes_three_commands),
        cmocka_unit_test(a_weights_gradient_runs_while_statistics_travel),
        cmocka_unit_test(gradients_overlap_backward_under_loss_scaling_too),
        cmocka_unit_test(an_update_takes_the_last_sum_of_its_gradient),
        cmocka_unit_test(an_epilogue_of_any_width_fits_beside_a_product),
        cmocka_unit_test(a_chain_of_views_costs_in_proportion_to_its_length),
        cmocka_unit_test(a_plane_beyond_the_largest_buffer_is_refused),
        cmocka_unit_test(an_opencl_driver_with_a_loop_limit_gets_no_wide_kernel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
