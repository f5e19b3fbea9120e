/* The weights' 16-bit copies in programs and in plans. No device is involved. */
#include "base/numbers.h"
#include "ops/build.h"
#include "plan/rewrite/weight_copies.h"
#include "runtime/placement/placement.h"
#include "runtime/precision/masters.h"
#include "support/composed.h"
#include "support/contexts.h"
#include "support/imagined.h"
#include "support/testing.h"

enum { WEIGHT, OTHER, CAST, VIEW, OTHER_CAST, PRODUCT, UPDATE, NODES };

static const op op_product = {"product", OP_KERNEL, .factors = 3};
static const op op_view = {"view", OP_PERMUTE};

/* A product reads the first weight's cast through a view. The other's cast is only fetched. */
static const node nodes[NODES] = {
    [WEIGHT] = {&op_stored, .attributes.words = {0}},
    [OTHER] = {&op_stored, .attributes.words = {1}},
    [CAST] = {&op_to_float, .type = YK_F16, .input_count = 1, .inputs = {WEIGHT}},
    [VIEW] = {&op_view, .type = YK_F16, .input_count = 1, .inputs = {CAST}},
    [OTHER_CAST] = {&op_to_float, .type = YK_F16, .input_count = 1, .inputs = {OTHER}},
    [PRODUCT] = {&op_product, .input_count = 2, .inputs = {VIEW, VIEW}},
    [UPDATE] = {&op_update, .input_count = 2, .inputs = {WEIGHT, PRODUCT}},
};

static void a_copy_replaces_the_cast_and_joins_the_update(void **state) {
    (void)state;
    layout layouts[2] = {0};
    int fetched = OTHER_CAST;
    const program source = {PROGRAM_STEP, {(node *)nodes, NODES}, {layouts, 2}, {&fetched, 1}};
    int casts[2];
    weight_copies_find_casts(&source, YK_BF16, casts);
    assert_int_equal(casts[0], -1);
    weight_copies_find_casts(&source, YK_F16, casts);
    assert_int_equal(casts[0], CAST);
    assert_int_equal(casts[1], -1);

    const layout copy = {.order.padded = true};
    copied_program result = {0};
    assert_true(weight_copies_rewrite(&source, YK_F16, (weight_copy[2]){{&copy}}, &result));
    const int places[NODES] = {0, 2, 1, 3, 4, 5, 6};
    const int sources[NODES] = {WEIGHT, WEIGHT, OTHER, VIEW, OTHER_CAST, PRODUCT, UPDATE};
    assert_int_equal(result.program.nodes.count, NODES);
    assert_memory_equal(result.places.items, places, sizeof places);
    assert_memory_equal(result.sources.items, sources, sizeof sources);
    const node *made = result.program.nodes.items;
    for (int leaf = 0; leaf < 3; leaf++) {
        assert_ptr_equal(made[leaf].op, &op_stored);
        assert_int_equal(made[leaf].attributes.leaf.index, leaf);
        assert_int_equal(made[leaf].type, leaf == 1 ? YK_F16 : YK_F32);
        assert_int_equal(result.program.layouts.items[leaf].order.padded, leaf == 1);
    }
    assert_int_equal(made[VIEW].inputs[0], 1);
    assert_int_equal(made[OTHER_CAST].inputs[0], 2);
    assert_int_equal(made[UPDATE].input_count, 3);
    assert_int_equal(made[UPDATE].inputs[2], 1);
    copied_program_free(&result);
}

typedef struct tally {
    int kernels;
    int casts;      /* kernels that only round a weight */
    int moved;      /* kernels that only rearrange a stored value */
    uint64_t sent;  /* bytes */
    uint64_t bytes; /* that kernels read and write */
} tally;

static void count_kernel(const yk_context *yk, const command *c, tally *t) {
    const node *all = context_program(yk)->nodes.items;
    const node *n = &all[c->cause.node];
    bool computes = c->cause.purpose == PURPOSE_COMPUTE;
    bool is_stored = n->op->kind == OP_STORED;
    bool rounds = n->op == &op_to_float && all[n->inputs[0]].op->kind == OP_STORED;
    t->kernels++;
    t->casts += computes && (is_stored || rounds);
    t->moved += !computes && is_stored;
    t->bytes += c->bytes;
}

/* Its first layer has three channels and its last an odd width, so both have padding. */
static yk_tensor train_network(yk_context *yk, const char *trained) {
    const yk_conv2d_options *padded = YK_OPTIONS(yk_conv2d_options, .padding = 1);
    yk_tensor x = imagine_batch(yk, YK_F32, YK_SHAPE(32, 3, 16, 16));
    x = yk_relu(yk_conv2d(x, "first", 64, 3, padded));
    x = yk_relu(yk_conv2d(x, "second", 64, 3, padded));
    x = yk_relu(yk_linear(yk_flatten(yk_average_pool(x, 8, NULL)), "third", 333));
    x = yk_linear(x, "head", 512);
    yk_optimizer *adamw;
    assert_ok(yk, yk_optimizer_create(
                      yk, YK_OPTIONS(yk_optimizer_options, .parameters = trained, .clip_norm = 1),
                      &adamw));
    yk_tensor loss = yk_cross_entropy(x, imagine_batch(yk, YK_I32, YK_SHAPE(32)), NULL);
    yk_minimize(adamw, loss);
    return loss;
}

/* As plan_updates, but leaves out the last pass of execute_prepare. */
static plan *plan_without_copies(yk_context *yk, yk_tensor fetched) {
    demand d = step_demand(yk, PROGRAM_STEP);
    d.fetches = &(fetch){fetched.node};
    d.fetch_count = 1;
    plan *p = NULL;
    assert_ok(yk, masters_restore_all(yk, context_failure(yk)));
    assert_true(extract_program(yk, &d));
    assert_ok(yk, placement_apply(yk, context_failure(yk)));
    assert_ok(yk, plan_build(context_machine(yk), context_program(yk), &p, context_failure(yk)));
    return p;
}

/* `trained` is the optimizer's filter. */
static tally count(int devices, const yk_placement_options *placement, const char *trained,
                   bool copies) {
    yk_context *yk = imagine(devices, GIB, placement);
    graph_of(yk)->precision = YK_F16;
    yk_tensor loss = train_network(yk, trained);
    plan *p = plan_updates(yk, loss); /* this settles the parameters' places */
    if (!copies) {
        plan_destroy(p);
        p = plan_without_copies(yk, loss);
    }
    tally t = {0};
    for (const device_plan *own = p->devices; own < p->devices + devices; own++) {
        t.sent += own->sent_bytes;
        for (int i = 0; i < own->commands.count; i++) {
            if (own->commands.items[i].launch) {
                count_kernel(yk, &own->commands.items[i], &t);
            }
        }
    }
    plan_finish(yk, p);
    return t;
}

static void no_kernel_casts_a_weight_that_one_device_updates_or_none(void **state) {
    (void)state;
    const struct {
        int devices;
        const yk_placement_options *placement;
        const char *trained;
    } cases[] = {
        {1},
        {1, YK_OPTIONS(yk_placement_options, .micro_batches = 4, .recompute = "second")},
        {2, YK_OPTIONS(yk_placement_options, .kind = YK_PLACE_PIPELINE)},
        {3, YK_OPTIONS(yk_placement_options, .split = "head"), "head"},
        {3, NULL, "*.bias"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        tally with = count(cases[i].devices, cases[i].placement, cases[i].trained, true);
        tally without = count(cases[i].devices, cases[i].placement, cases[i].trained, false);
        assert_true(without.casts > 0);
        assert_int_equal(with.casts, 0);
        assert_int_equal(with.moved, 0);
        assert_true(with.kernels < without.kernels);
        assert_true(with.bytes < without.bytes);
    }
}

/* The padding of the copies travels too: the first layer's rows of 3 take 4, and the head's rows of
 * 333 take 336. The last row of a shard needs none. */
static void replicas_receive_each_weight_in_16_bits(void **state) {
    (void)state;
    const uint64_t elements = 64 * 3 * 9 + 64 * 64 * 9 + 333 * 256 + 512 * 333;
    const uint64_t padding = 64 * 9 + 512 * 3;
    for (int devices = 2; devices <= 4; devices++) {
        const yk_placement_options *data = YK_OPTIONS(yk_placement_options, .replicate = "*");
        tally with = count(devices, data, NULL, true);
        tally without = count(devices, data, NULL, false);
        assert_in_range(with.kernels, 1, without.kernels);
        assert_int_equal(with.moved, 0);
        uint64_t others = (uint64_t)devices - 1;
        assert_in_range(without.sent - with.sent, 2 * (elements - padding) * others,
                        2 * elements * others);
    }
}

/* The kernels that can run before the last upload of a weight has. */
static double work_beside_gathering(const plan *p) {
    const device_plan *own = &p->devices[0];
    int gathered = 0;
    for (int i = 0; i < own->queues[QUEUE_TRANSFER].count; i++) {
        const command *c = &own->commands.items[own->queues[QUEUE_TRANSFER].items[i].first];
        bool gathers =
            c->kind == COMMAND_UPLOAD && p->storages.items[c->to.storage].area == AREA_SLOT;
        if (c->cause.purpose == PURPOSE_MERGE) {
            break;
        }
        gathered = gathers ? i + 1 : gathered;
    }
    double work = 0;
    for (int i = 0; gathered > 0 && i < own->queues[QUEUE_COMPUTE].count; i++) {
        const segment *s = &own->queues[QUEUE_COMPUTE].items[i];
        const need *awaited = segment_find_need(s, 0, QUEUE_TRANSFER);
        if (awaited && awaited->count >= gathered) {
            break;
        }
        for (int at = s->first; at < s->first + s->count; at++) {
            work += own->commands.items[at].work;
        }
    }
    return work;
}

static void the_forward_pass_runs_while_later_weights_arrive(void **state) {
    (void)state;
    enum { DEVICES = 4, ROWS = 4096, WIDTH = 1024, LAYERS = 8 };
    yk_context *yk = imagine(DEVICES, GIB, NULL);
    graph_of(yk)->precision = YK_BF16;
    yk_tensor x = imagine_batch(yk, YK_F32, YK_SHAPE((int64_t)DEVICES * ROWS, WIDTH));
    for (int layer = 0; layer < LAYERS; layer++) {
        x = yk_linear(x, phrase_format("layer%d", layer).text, WIDTH);
    }
    plan *p = plan_classifier(x);
    assert_true(work_beside_gathering(p) >= (LAYERS - 1.0) * ROWS * WIDTH * WIDTH);
    plan_finish(yk, p);
}

static void random_plans_that_gather_have_no_race_and_no_deadlock(void **state) {
    (void)state;
    for (int round = 0; round < random_rounds(12); round++) {
        dice d = {9000 + (uint64_t)round};
        int devices = dice_throw(&d, 2, 6);
        yk_placement_options placement = random_placement(&d, devices);
        placement.split = NULL;
        placement.recompute = NULL;
        yk_context *yk =
            imagine(devices, round % 3 ? GIB : 256 * KIB, round % 2 ? &placement : NULL);
        graph_of(yk)->precision = YK_BF16;
        int hosts = dice_throw(&d, 1, 3);
        for (int i = 0; i < devices; i++) {
            machine_device *each = &context_alter_machine(yk)->devices[i];
            each->transfer_queue = dice_throw(&d, 0, 1);
            each->rank = i / 2;
            each->host = i / 2 % hosts;
        }
        plan_finish(yk, plan_updates(yk, train_network(yk, NULL)));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_copy_replaces_the_cast_and_joins_the_update),
        cmocka_unit_test(no_kernel_casts_a_weight_that_one_device_updates_or_none),
        cmocka_unit_test(replicas_receive_each_weight_in_16_bits),
        cmocka_unit_test(the_forward_pass_runs_while_later_weights_arrive),
        cmocka_unit_test(random_plans_that_gather_have_no_race_and_no_deadlock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
