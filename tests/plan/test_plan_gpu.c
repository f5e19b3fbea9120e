/* What the planner does for a GPU's speed: orders in memory, work in products' epilogues, waves and
 * bundles. No device is involved. The whole models' tests and `yoke check` have the values. */
#include "base/numbers.h"
#include "support/contexts.h"
#include "support/imagined.h"
#include "support/testing.h"

#include <string.h>

enum { BATCH = 32, CHANNELS = 64, SIDE = 16, LAYERS = 8 };

#define ACTIVATION_ELEMENTS ((uint64_t)BATCH * CHANNELS * SIDE * SIDE)

static yk_context *imagine_matrices(int devices) {
    yk_context *yk = imagine(devices, GIB, NULL);
    for (int d = 0; d < devices; d++) {
        context_alter_machine(yk)->devices[d].target.matrix = (matrix_unit){YK_F16, 16, 16, 16, 32};
        context_alter_machine(yk)->devices[d].target.shared_bytes = 48 * KIB;
        context_alter_machine(yk)->devices[d].target.byte_storage = true;
    }
    graph_of(yk)->precision = YK_F16;
    return yk;
}

typedef bool kernel_test(const yk_context *yk, const command *c);

static int count_kernels(const yk_context *yk, const plan *p, kernel_test *counts) {
    int count = 0;
    for (int i = 0; i < p->devices[0].commands.count; i++) {
        const command *c = &p->devices[0].commands.items[i];
        count += c->launch && counts(yk, c);
    }
    return count;
}

static const node *node_of(const yk_context *yk, const command *c) {
    return &context_program(yk)->nodes.items[c->cause.node];
}

static bool only_copies_an_activation(const yk_context *yk, const command *c) {
    const node *n = node_of(yk, c);
    bool copies = c->cause.purpose == PURPOSE_MOVE || n->op->kind == OP_CONCAT;
    return copies && n->batch_axis >= 0 && n->op->kind != OP_INPUT && n->type != YK_I32;
}

static bool reduces_an_activation(const yk_context *yk, const command *c) {
    (void)yk;
    return strncmp(c->launch->name, "reduce", strlen("reduce")) == 0 &&
           c->bytes >= ACTIVATION_ELEMENTS;
}

static bool waits(const yk_context *yk, const command *c) {
    (void)yk;
    return c->barrier;
}

static bool is_update(const yk_context *yk, const command *c) {
    return node_of(yk, c)->op->kind == OP_UPDATE;
}

static bool loads_single_elements(const yk_context *yk, const command *c) {
    (void)yk;
    return strstr(c->launch->source, "#define A_WIDTH 1u\n#define A_TURNED") ||
           strstr(c->launch->source, "#define B_WIDTH 1u\n#define B_TURNED");
}

static yk_tensor convolve(yk_tensor x, const char *name, int groups) {
    return yk_conv2d(
        x, name, CHANNELS, 3,
        YK_OPTIONS(yk_conv2d_options, .padding = 1, .no_bias = true, .groups = groups));
}

static yk_tensor pictures(yk_context *yk) {
    return imagine_batch(yk, YK_F32, YK_SHAPE(BATCH, 3, SIDE, SIDE));
}

/* The last convolution leaves a gradient for each norm before it. */
static plan *plan_network_in_groups(yk_context *yk, int64_t group_size) {
    yk_tensor x = pictures(yk);
    for (int layer = 0; layer < LAYERS; layer++) {
        x = convolve(x, phrase_format("conv%d", layer).text, 1);
        x = yk_relu(yk_batch_norm(x, phrase_format("norm%d", layer).text,
                                  YK_OPTIONS(yk_batch_norm_options, .group_size = group_size)));
    }
    x = yk_conv2d(x, "last", 8, 1, YK_OPTIONS(yk_conv2d_options, .no_bias = true));
    return plan_training(yk, yk_mean(x, YK_ALL_AXES));
}

static plan *plan_normalized_network(yk_context *yk) {
    return plan_network_in_groups(yk, 0);
}

static void pictures_stay_channels_last_through_every_kind_of_layer(void **state) {
    (void)state;
    for (int halves = 0; halves < 2; halves++) {
        yk_context *yk = halves ? imagine_matrices(2) : imagine(2, GIB, NULL);
        yk_tensor x = yk_relu(yk_batch_norm(convolve(pictures(yk), "first", 1), "batch", NULL));
        x = yk_max_pool(convolve(x, "depthwise", CHANNELS), 2, NULL);
        x = yk_group_norm(convolve(x, "grouped", 2), "groups", 4, NULL);
        x = yk_upsample(yk_average_pool(x, 2, NULL), SIDE, SIDE, YK_UPSAMPLE_BILINEAR);
        x = yk_adaptive_average_pool(convolve(x, "last", 1), 1, 1);
        plan *p = plan_classifier(yk_linear(yk_flatten(x), "head", 16));
        assert_int_equal(count_kernels(yk, p, only_copies_an_activation), 0);
        assert_int_equal(count_kernels(yk, p, loads_single_elements), 0);
        plan_finish(yk, p);
    }
}

static void what_a_read_keeps_stays_channels_last(void **state) {
    (void)state;
    yk_context *yk = imagine(1, GIB, NULL);
    yk_tensor x = convolve(convolve(pictures(yk), "first", 1), "second", 1);
    yk_tensor loss = yk_mean(convolve(x, "third", 1), YK_ALL_AXES);
    plan_destroy(plan_read(yk, loss));
    plan *p = plan_training(yk, loss);
    for (int i = 0; i < p->devices[0].commands.count; i++) {
        const command *c = &p->devices[0].commands.items[i];
        assert_false(c->cause.purpose == PURPOSE_MOVE && c->bytes >= 4 * ACTIVATION_ELEMENTS);
    }
    plan_finish(yk, p);
}

static plan *plan_transformer(yk_context *yk, int samples) {
    const yk_gpt2_options sizes = {sizeof sizes, .vocabulary = 512, .positions = 64,
                                   .width = 128, .layers = 2,       .heads = 2};
    yk_tensor logits = yk_gpt2(imagine_batch(yk, YK_I32, YK_SHAPE(samples, 64)), &sizes);
    return plan_classifier(yk_reshape(logits, YK_SHAPE(-1, sizes.vocabulary)));
}

static void no_kernel_of_a_transformer_only_copies(void **state) {
    (void)state;
    yk_context *yk = imagine_matrices(2);
    plan *p = plan_transformer(yk, 6);
    assert_int_equal(count_kernels(yk, p, only_copies_an_activation), 0);
    plan_finish(yk, p);
}

static bool attends_by_single_elements(const yk_context *yk, const command *c) {
    (void)yk;
    return strstr(c->launch->source, "#define WHOLE_RUNS 0") != NULL;
}

static void attention_keeps_its_wide_loads_for_one_sample(void **state) {
    (void)state;
    yk_context *yk = imagine_matrices(1);
    plan *p = plan_transformer(yk, 1);
    assert_int_equal(count_kernels(yk, p, attends_by_single_elements), 0);
    plan_finish(yk, p);
}

static void layers_of_odd_widths_keep_their_wide_loads(void **state) {
    (void)state;
    yk_context *yk = imagine_matrices(1);
    yk_tensor x = yk_linear(imagine_batch(yk, YK_F32, YK_SHAPE(1024, 333)), "first", 101);
    plan *p = plan_classifier(yk_linear(yk_relu(x), "second", 5003));
    assert_int_equal(count_kernels(yk, p, loads_single_elements), 0);
    plan_finish(yk, p);
}

static void convolutions_take_the_sums_of_batch_norm_in_both_directions(void **state) {
    (void)state;
    yk_context *yk = imagine_matrices(1);
    plan *p = plan_normalized_network(yk);
    int parts = 0;
    for (int i = 0; i < p->devices[0].commands.count; i++) {
        const launch *l = p->devices[0].commands.items[i].launch;
        parts += l && l->column_parts > 0;
    }
    assert_int_equal(parts, 2 * LAYERS);
    /* Only the parts of the weights' gradients are that large. */
    assert_in_range(count_kernels(yk, p, reduces_an_activation), 0, LAYERS);
    plan_finish(yk, p);
}

static double bytes_of_two_devices_in_groups(int64_t group_size) {
    yk_context *yk = imagine_matrices(2);
    plan *p = plan_network_in_groups(yk, group_size);
    double bytes = 0;
    for (int i = 0; i < p->devices[0].commands.count; i++) {
        bytes += (double)p->devices[0].commands.items[i].bytes;
    }
    plan_finish(yk, p);
    return bytes;
}

/* One more pass over the device's half of an activation would be this many bytes. */
static void a_norm_group_on_each_device_costs_no_further_pass_over_memory(void **state) {
    (void)state;
    assert_true(bytes_of_two_devices_in_groups(BATCH / 2) <
                bytes_of_two_devices_in_groups(0) + ACTIVATION_ELEMENTS);
}

static bool stores_signs(const yk_context *yk, const command *c) {
    (void)yk;
    return strstr(c->launch->source, "STORE8_SIGNS(b") != NULL;
}

static void each_relu_keeps_signs_for_its_gradient(void **state) {
    (void)state;
    yk_context *yk = imagine_matrices(1);
    plan *p = plan_normalized_network(yk);
    assert_int_equal(count_kernels(yk, p, stores_signs), LAYERS);
    plan_finish(yk, p);
}

static bool is_pool(const yk_context *yk, const command *c) {
    (void)yk;
    return strcmp(c->launch->name, "pool") == 0;
}

static void a_max_pool_takes_one_kernel_in_each_direction(void **state) {
    (void)state;
    yk_context *yk = imagine_matrices(1);
    yk_tensor x = yk_max_pool(convolve(pictures(yk), "first", 1), 2, NULL);
    plan *p = plan_classifier(yk_linear(yk_flatten(x), "head", 16));
    assert_int_equal(count_kernels(yk, p, is_pool), 2);
    plan_finish(yk, p);
}

/* In each direction: the product, the merge of its sums, and the norm. */
static void a_normalized_layer_takes_six_barriers(void **state) {
    (void)state;
    yk_context *yk = imagine_matrices(1);
    plan *p = plan_normalized_network(yk);
    assert_in_range(count_kernels(yk, p, waits), 6 * LAYERS, 6 * LAYERS + 10);
    plan_finish(yk, p);
}

/* Each layer has a weight, and five small tensors for its norm. */
static void small_updates_share_kernels(void **state) {
    (void)state;
    yk_context *yk = imagine_matrices(1);
    plan *p = plan_normalized_network(yk);
    assert_in_range(count_kernels(yk, p, is_update), LAYERS - 1, LAYERS + 6);
    plan_finish(yk, p);
}

/* A class token has no batch axis, so its block has all the rows. */
static void a_token_in_a_concatenation_does_not_make_the_whole_batch_exist(void **state) {
    (void)state;
    enum { SAMPLES = 256, PATCHES = 63, WIDTH = 64 };
    yk_context *yk = imagine(1, GIB, YK_OPTIONS(yk_placement_options, .micro_batches = 32));
    yk_tensor x = yk_linear(imagine_batch(yk, YK_F32, YK_SHAPE(SAMPLES, PATCHES, 4)), "in", WIDTH);
    yk_tensor token = yk_parameter(yk, "token", YK_SHAPE(1, 1, WIDTH), NULL);
    x = yk_concat((yk_tensor[]){yk_expand(token, YK_SHAPE(SAMPLES, 1, WIDTH)), x}, 2, 1);
    plan *p = plan_training(yk, yk_mean(yk_square(yk_linear(x, "out", 8)), YK_ALL_AXES));
    assert_in_range(plan_scratch_bytes(p, 0), 1, sizeof(float) * SAMPLES * PATCHES * WIDTH / 2);
    plan_finish(yk, p);
}

/* Flattening copies the features, which the gradient's tiles then wait for. */
static void the_tiles_of_a_large_gradient_do_not_share_a_wave(void **state) {
    (void)state;
    enum { CLASSES = 65536, FEATURES = 512 * 4 * 4 };
    yk_context *yk = imagine(1, 256 * MIB, NULL);
    context_alter_machine(yk)->devices[0].memory_bytes = 8 * GIB;
    assert_ok(yk, yk_freeze(yk, "features", true));
    yk_tensor x = imagine_batch(yk, YK_F32, YK_SHAPE(BATCH, 3, 4, 4));
    x = yk_flatten(yk_relu(yk_conv2d(x, "features", 512, 1, NULL)));
    plan *p = plan_classifier(yk_linear(x, "head", CLASSES));
    assert_in_range(plan_scratch_bytes(p, 0), 1, sizeof(float) * CLASSES * FEATURES / 2);
    plan_finish(yk, p);
}

/* The winners take twice the bytes of the 16-bit maxima, which just fit. */
static void a_max_pools_winners_fit_the_largest_buffer(void **state) {
    (void)state;
    yk_context *yk = imagine(1, 2 * ACTIVATION_ELEMENTS, NULL);
    graph_of(yk)->precision = YK_F16;
    yk_tensor x = yk_max_pool(convolve(pictures(yk), "first", 1), 3,
                              YK_OPTIONS(yk_window_options, .stride = 1, .padding = 1));
    plan_finish(yk, plan_training(yk, yk_mean(x, YK_ALL_AXES)));
}

static void a_read_keeps_a_product_and_not_the_casts_of_its_operands(void **state) {
    (void)state;
    yk_context *yk = imagine_matrices(1);
    yk_tensor weight = yk_slice(yk_parameter(yk, "w", YK_SHAPE(65, 48), NULL), 0, 0, 64);
    plan *p = plan_read(yk, yk_matmul(imagine_batch(yk, YK_F32, YK_SHAPE(8, 64)), weight));
    assert_true(p->retained.count > 0);
    for (int i = 0; i < p->retained.count; i++) {
        const node *n = &context_program(yk)->nodes.items[p->retained.items[i].node];
        assert_true(n->type == YK_F32 || (n->dims[0] == 8 && n->dims[1] == 48));
    }
    plan_finish(yk, p);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pictures_stay_channels_last_through_every_kind_of_layer),
        cmocka_unit_test(what_a_read_keeps_stays_channels_last),
        cmocka_unit_test(no_kernel_of_a_transformer_only_copies),
        cmocka_unit_test(attention_keeps_its_wide_loads_for_one_sample),
        cmocka_unit_test(layers_of_odd_widths_keep_their_wide_loads),
        cmocka_unit_test(convolutions_take_the_sums_of_batch_norm_in_both_directions),
        cmocka_unit_test(a_norm_group_on_each_device_costs_no_further_pass_over_memory),
        cmocka_unit_test(each_relu_keeps_signs_for_its_gradient),
        cmocka_unit_test(a_max_pool_takes_one_kernel_in_each_direction),
        cmocka_unit_test(a_normalized_layer_takes_six_barriers),
        cmocka_unit_test(small_updates_share_kernels),
        cmocka_unit_test(a_token_in_a_concatenation_does_not_make_the_whole_batch_exist),
        cmocka_unit_test(the_tiles_of_a_large_gradient_do_not_share_a_wave),
        cmocka_unit_test(a_max_pools_winners_fit_the_largest_buffer),
        cmocka_unit_test(a_read_keeps_a_product_and_not_the_casts_of_its_operands),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
