/* Plans for several hosts, and the simulator that plays them. */
#include "base/numbers.h"
#include "executor/remote/remote.h"
#include "runtime/imagining.h"
#include "support/composed.h"
#include "support/imagined.h"
#include "support/testing.h"
#include "tools/bench/host_memory.h"
#include "tools/bench/simulation.h"

#include <stdlib.h>

static void spread_over_hosts(yk_context *yk, int devices_of_rank, int hosts) {
    for (int d = 0; d < context_machine(yk)->device_count; d++) {
        context_alter_machine(yk)->devices[d].rank = d / devices_of_rank;
        context_alter_machine(yk)->devices[d].host = d / devices_of_rank % hosts;
    }
}

static void random_plans_over_hosts_have_no_race_and_no_deadlock(void **state) {
    (void)state;
    for (int round = 0; round < random_rounds(24); round++) {
        dice d = {8000 + (uint64_t)round};
        int devices = dice_throw(&d, 2, 12);
        yk_placement_options placement = random_placement(&d, devices);
        yk_context *yk = imagine(devices, GIB, round % 2 ? &placement : NULL);
        int devices_of_rank = dice_throw(&d, 1, 3);
        spread_over_hosts(yk, devices_of_rank, dice_throw(&d, 1, 4));
        for (int i = 0; i < devices; i++) {
            context_alter_machine(yk)->devices[i].transfer_queue = dice_throw(&d, 0, 1);
        }
        yk_tensor x = imagine_batch(yk, YK_F32, YK_SHAPE(13, 1, 8, 8));
        plan_finish(yk, round % 2
                            ? plan_training(yk, composed_loss(yk, round % COMPOSED_MODELS, 12))
                            : plan_classifier(yk_cnn(x, NULL)));
    }
}

enum { HOSTS = 4, GPUS = 4, WIDTH = 1024, WEIGHT_BYTES = sizeof(float) * WIDTH * WIDTH };

static plan *plan_one_layer(yk_context *yk) {
    spread_over_hosts(yk, GPUS, HOSTS);
    return plan_classifier(
        yk_linear(imagine_batch(yk, YK_F32, YK_SHAPE(16384, WIDTH)), "fc", WIDTH));
}

/* Up the tree and back, each byte crosses the network 2 (hosts - 1) times, whatever the GPUs. */
static void each_host_sends_its_even_part_and_its_peers_expect_just_that(void **state) {
    (void)state;
    yk_context *yk = imagine(HOSTS * GPUS, GIB, NULL);
    plan *p = plan_one_layer(yk);
    uint64_t sent[HOSTS][HOSTS] = {{0}};
    uint64_t expected[HOSTS][HOSTS] = {{0}};
    for (int rank = 0; rank < HOSTS; rank++) {
        message_table sorted;
        assert_true(message_table_sort(&sorted, p, context_machine(yk), rank));
        uint64_t total = 0;
        for (const planned_message *l = sorted.planned.items;
             l < sorted.planned.items + sorted.planned.count; l++) {
            bool sends = l->device / GPUS == rank;
            *(sends ? &sent[rank][l->peer] : &expected[l->peer][rank]) += l->bytes;
            total += sends ? l->bytes : 0;
        }
        assert_in_range(total, 2 * (HOSTS - 1) * WEIGHT_BYTES / HOSTS,
                        2 * (HOSTS - 1) * WEIGHT_BYTES / HOSTS + 32 * KIB);
        message_table_free(&sorted);
    }
    assert_memory_equal(sent, expected, sizeof sent);
    plan_finish(yk, p);
}

static double play(const yk_context *yk, const plan *p, hardware h) {
    simulated result = {0};
    assert_true(simulate_plan(p, context_machine(yk), &h, &result));
    return result.seconds;
}

/* With one rate limited at a time, the busiest resource is a bound that arithmetic gives. */
static void the_simulator_keeps_to_each_rate(void **state) {
    (void)state;
    yk_context *yk = imagine(HOSTS * GPUS, GIB, NULL);
    plan *p = plan_one_layer(yk);
    double products = 2.0 * 16384 * WIDTH * WIDTH / (HOSTS * GPUS);
    double computing = play(yk, p, (hardware){.work_rate = 1e9}) * 1e9 / products;
    assert_true(computing > 1 && computing < 1.2);

    /* Each level of the tree waits for the one before it. */
    double port_bytes = 2.0 * (HOSTS - 1) / HOSTS * WEIGHT_BYTES;
    double sending = play(yk, p, (hardware){.network_rate = 1e6}) * 1e6 / port_bytes;
    assert_true(sending > 1 && sending < 3);

    /* Packing reads and writes an input, and its upload reads it again. */
    double input_bytes = 3 * 16384.0 * WIDTH * sizeof(float) / HOSTS;
    double copying = play(yk, p, (hardware){.host_rate = 1e6}) * 1e6;
    assert_true(copying > input_bytes && copying < input_bytes + 6.0 * GPUS * WEIGHT_BYTES);
    double moved = (double)cost_of_step(&(hardware){0}, p, context_machine(yk)).bytes;
    assert_true(copying >= moved);
    assert_true(play(yk, p, (hardware){0}) == 0);
    plan_finish(yk, p);
}

static void the_simulator_charges_every_submission(void **state) {
    (void)state;
    yk_context *yk = imagine(HOSTS * GPUS, GIB, NULL);
    plan *p = plan_one_layer(yk);
    int segments =
        p->devices[0].queues[QUEUE_COMPUTE].count + p->devices[0].queues[QUEUE_TRANSFER].count;
    assert_true(play(yk, p, (hardware){.submission_seconds = 1}) >= segments);
    plan_finish(yk, p);
}

/* The weight's gradient goes down and up on each of the tree's edges. Its new value goes down once,
 * and up to each other device. Relaying an upload reads and writes its bytes once more. */
static void the_hosts_bytes_are_those_of_the_trees_and_of_relaying(void **state) {
    (void)state;
    yk_context *yk = imagine(GPUS, GIB, NULL);
    plan *p =
        plan_classifier(yk_linear(imagine_batch(yk, YK_F32, YK_SHAPE(16384, WIDTH)), "fc", WIDTH));
    const machine *m = context_machine(yk);
    const uint64_t input = sizeof(float) * 16384 * WIDTH;
    const uint64_t uploads = UINT64_C(2) * (GPUS - 1) * WEIGHT_BYTES;
    const uint64_t least = input + uploads + (uint64_t)GPUS * WEIGHT_BYTES;
    const uint64_t rest = WEIGHT_BYTES / 4; /* room for the labels, the bias and the loss */
    host_traffic imported = cost_of_step(&(hardware){0}, p, m);
    assert_in_range(imported.bytes, least, least + rest);
    assert_in_range(imported.packing_bytes, 2 * input, 2 * input + rest);
    assert_in_range(cost_of_step(&(hardware){.without_imports = true}, p, m).bytes,
                    least + 2 * uploads, least + 2 * uploads + rest);
    double relaying = play(yk, p, (hardware){.copy_rate = 1, .without_imports = true});
    assert_true(relaying >= (double)uploads / GPUS);
    assert_true(relaying > play(yk, p, (hardware){.copy_rate = 1}));
    plan_finish(yk, p);
}

/* Of 10 bytes a second, the slow copy can use 2, and the others get 4 each until one ends. */
static void copies_share_a_hosts_memory_and_leave_none_of_it_idle(void **state) {
    (void)state;
    host_memory memory = {10};
    assert_true(host_memory_add(&memory, 0, (flow){{20, 2}, {.subject = 0}}));
    assert_true(host_memory_add(&memory, 0, (flow){{4}, {.subject = 1}}));
    assert_true(host_memory_add(&memory, 0, (flow){{20}, {.subject = 2}}));
    const double ends[] = {10, 1, 3};
    double now = 0;
    while (memory.flows.count > 0) {
        now += host_memory_wait(&memory);
        assert_true(now == ends[host_memory_take(&memory, now).sequel.subject]);
    }
    free(memory.flows.items);
}

static void a_cards_kernel_takes_as_long_as_its_bytes_or_its_products(void **state) {
    (void)state;
    const hardware h = {.card = &(card_rates){100, 10, 50}};
    launch l = {.name = "matmul"};
    assert_true(cost_of_kernel(&h, &(command){.work = 200, .bytes = 300, .launch = &l}) == 20);
    l.subgroup_size = 32;
    assert_true(cost_of_kernel(&h, &(command){.work = 200, .bytes = 300, .launch = &l}) == 4);
    assert_true(cost_of_kernel(&h, &(command){.work = 200, .bytes = 500, .launch = &l}) == 5);
    l.name = "map";
    assert_true(cost_of_kernel(&h, &(command){.work = 900, .bytes = 300, .launch = &l}) == 3);
}

/* Backward has half of the work here, and the loss is fetched before it. */
static void an_input_hides_behind_backward_as_far_as_that_lasts(void **state) {
    (void)state;
    yk_context *yk = imagine(1, GIB, NULL);
    yk_tensor x = imagine_batch(yk, YK_F32, YK_SHAPE(16384, WIDTH));
    plan *p = plan_classifier(yk_linear(x, "fc", WIDTH));
    double bytes = 16384.0 * WIDTH * sizeof(float);
    double computing = play(yk, p, (hardware){.work_rate = 1e9});
    double brief = play(yk, p, (hardware){.work_rate = 1e9, .link_rate = 4 * bytes / computing});
    assert_true(brief < 1.01 * computing);
    double lengthy = play(yk, p, (hardware){.work_rate = 1e9, .link_rate = bytes / computing});
    assert_true(lengthy > 1.4 * computing && lengthy < 1.6 * computing);
    plan_finish(yk, p);
}

static double resnet50_seconds(int gpus, int64_t norm_group) {
    yk_context *yk = imagine(gpus, GIB, NULL);
    yk_tensor x = imagine_batch(yk, YK_F32, YK_SHAPE(INT64_C(64) * gpus, 3, 224, 224));
    plan *p = plan_classifier(
        yk_resnet50(x, YK_OPTIONS(yk_model_options, .classes = 1000, .norm_group = norm_group)));
    double seconds = play(yk, p, (hardware){5e12, 2e-6, 50e-6, 12e9, 40e9});
    plan_destroy(p);
    yk_close(yk);
    return seconds;
}

static void resnet50_scales_to_eight_simulated_gpus(void **state) {
    (void)state;
    double alone = resnet50_seconds(1, 0);
    assert_true(8 * alone / resnet50_seconds(8, 0) >= 7.0);
    assert_true(8 * alone / resnet50_seconds(8, 64) >= 7.6);
}

/* The work that a device has between sending its part of an exchange and taking the others'. */
static double work_within_exchanges(const device_plan *own) {
    double work = 0;
    for (int i = 0; i < own->queues[QUEUE_COMPUTE].count; i++) {
        const segment *s = &own->queues[QUEUE_COMPUTE].items[i];
        const command *commands = own->commands.items + s->first;
        double alone = 0;
        bool uploads = false;
        for (const command *c = commands; c < commands + s->count; c++) {
            uploads |= c->kind == COMMAND_UPLOAD;
            alone += c->work;
        }
        work += uploads ? 0 : alone;
    }
    return work;
}

/* All but the first layer's weight gradient come before a norm's exchange in the backward pass. */
static void every_device_hides_a_norms_exchange_behind_a_weight_gradient(void **state) {
    (void)state;
    enum { ROWS = 2048, LAYERS = 5 };
    yk_context *yk = imagine(GPUS, GIB, NULL);
    yk_tensor x = imagine_batch(yk, YK_F32, YK_SHAPE((int64_t)GPUS * ROWS, WIDTH));
    for (int layer = 0; layer < LAYERS; layer++) {
        x = yk_linear(x, phrase_format("fc%d", layer).text, WIDTH);
        x = yk_relu(yk_batch_norm(x, phrase_format("norm%d", layer).text, NULL));
    }
    plan *p = plan_classifier(x);
    for (int d = 0; d < GPUS; d++) {
        assert_true(work_within_exchanges(&p->devices[d]) >= (LAYERS - 1.0) * ROWS * WIDTH * WIDTH);
    }
    plan_finish(yk, p);
}

static simulated resnet50_in_f16(int gpus, int64_t norm_group) {
    const char *key = "rx7900xtx";
    phrase keys = {""};
    for (int d = 0; d < gpus; d++) {
        keys = phrase_format("%s%s%s", keys.text, d ? "," : "", key);
    }
    yk_context *yk = NULL;
    yk_failure failure;
    assert_int_equal(context_imagine(YK_OPTIONS(yk_options, .devices = keys.text,
                                                .precision = YK_F16, .gradient_exchange = YK_BF16),
                                     &yk, &failure),
                     YK_OK);
    yk_step_begin(yk);
    yk_tensor x = imagine_batch(yk, YK_U8, YK_SHAPE(INT64_C(128) * gpus, 3, 224, 224));
    plan *p = plan_classifier(
        yk_resnet50(x, YK_OPTIONS(yk_model_options, .classes = 1000, .norm_group = norm_group)));
    const hardware h = {0, 2e-6, 50e-6, 12e9, 40e9, .copy_rate = 10e9, .card = card_rates_of(key)};
    simulated result = {0};
    assert_true(simulate_plan(p, context_machine(yk), &h, &result));
    plan_destroy(p);
    yk_close(yk);
    return result;
}

static void resnet50_keeps_eight_simulated_cards_with_matrix_units_busy(void **state) {
    (void)state;
    double alone = resnet50_in_f16(1, 0).seconds;
    simulated grouped = resnet50_in_f16(8, 128);
    simulated whole = resnet50_in_f16(8, 0);
    assert_true(grouped.host.bytes <= 1400000000 && whole.host.bytes <= 1400000000);
    assert_true(grouped.seconds <= 1.15 * alone);
    assert_true(whole.seconds <= 1.25 * alone);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_plans_over_hosts_have_no_race_and_no_deadlock),
        cmocka_unit_test(each_host_sends_its_even_part_and_its_peers_expect_just_that),
        cmocka_unit_test(the_simulator_keeps_to_each_rate),
        cmocka_unit_test(the_simulator_charges_every_submission),
        cmocka_unit_test(the_hosts_bytes_are_those_of_the_trees_and_of_relaying),
        cmocka_unit_test(copies_share_a_hosts_memory_and_leave_none_of_it_idle),
        cmocka_unit_test(a_cards_kernel_takes_as_long_as_its_bytes_or_its_products),
        cmocka_unit_test(an_input_hides_behind_backward_as_far_as_that_lasts),
        cmocka_unit_test(resnet50_scales_to_eight_simulated_gpus),
        cmocka_unit_test(every_device_hides_a_norms_exchange_behind_a_weight_gradient),
        cmocka_unit_test(resnet50_keeps_eight_simulated_cards_with_matrix_units_busy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
