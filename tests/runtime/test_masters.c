/* Leaving a weight's f32 master to its owners changes no bit. Each test runs twins, of which the
 * second keeps its masters on every device. */
#include "base/numbers.h"
#include "runtime/autotune/shares.h"
#include "runtime/parts.h"
#include "support/contexts.h"
#include "support/scratch.h"
#include "support/testing.h"

#include <math.h>
#include <string.h>

/* With up to three devices, each owns a shard of the last two weights, and one owns the first. The
 * copies of the first and the last have padding. */
enum { BATCH = 6, SIDE = 5, CHANNELS = 3, FILTERS = 32, FEATURES = 99, CLASSES = 251 };
enum { PIXELS = BATCH * CHANNELS * SIDE * SIDE, LOGITS = BATCH * CLASSES };
enum { WEIGHTS = 3, HEAD = CLASSES * FEATURES };

typedef struct twin {
    yk_context *yk;
    yk_optimizer *optimizer;
    bool replicates;
    float logits[LOGITS];
    float norm;
} twin;

typedef enum step_kind {
    EVALUATE,
    TRAIN,
    READ_AND_TRAIN,
    VERIFY_AND_TRAIN,
    MEASURE_AND_TRAIN, /* it also reads the head in f32 */
    OVERFLOW,
} step_kind;

static yk_tensor master(const twin *t, const char *name, yk_shape shape) {
    yk_tensor weight =
        yk_parameter(t->yk, name, shape, YK_OPTIONS(yk_parameter_options, .spread = 0.1));
    parameter_find(context_parameters(t->yk), name)->needs_replicas |= t->replicates;
    return weight;
}

static void step(twin *t, step_kind kind) {
    static const int32_t labels[BATCH] = {0, 1, 2, 3, 4, 5};
    float pixels[PIXELS];
    for (int i = 0; i < PIXELS; i++) {
        pixels[i] = sinf((float)(i * i));
    }
    yk_context *yk = t->yk;
    yk_step_begin(yk);
    yk_tensor x = yk_input(yk, pixels, YK_F32, YK_SHAPE(BATCH, CHANNELS, SIDE, SIDE));
    x = yk_convolve(x, master(t, "first", YK_SHAPE(FILTERS, CHANNELS, 3, 3)), NULL);
    x = yk_convolve(x, master(t, "second", YK_SHAPE(FEATURES, FILTERS, 3, 3)), NULL);
    yk_tensor head = master(t, "head", YK_SHAPE(CLASSES, FEATURES));
    yk_tensor logits = yk_matmul(yk_flatten(x), yk_transpose(head, 0, 1));
    if (kind == READ_AND_TRAIN) {
        assert_ok(yk, yk_read(logits, t->logits, sizeof t->logits));
    } else {
        yk_fetch(logits, t->logits, sizeof t->logits);
    }
    if (kind == MEASURE_AND_TRAIN) {
        yk_fetch(yk_mean(head, YK_ALL_AXES), &t->norm, sizeof t->norm);
    }
    if (kind != EVALUATE) {
        yk_tensor loss =
            yk_cross_entropy(logits, yk_input(yk, labels, YK_I32, YK_SHAPE(BATCH)), NULL);
        yk_minimize(t->optimizer, yk_scale(loss, kind == OVERFLOW ? 1e30 : 1));
    }
    if (kind == VERIFY_AND_TRAIN) {
        assert_ok(yk, yk_verify(yk, NULL));
    }
    assert_ok(yk, yk_step_end(yk));
}

static int count_without_replicas(const yk_context *yk) {
    int count = 0;
    const parameter_table *table = context_parameters(yk);
    for (int i = 0; i < table->all.count; i++) {
        count += parameter_at(table, i)->value.layout.owners_only;
    }
    return count;
}

/* `expected` is the number of the first twin's weights that only their owners then hold. */
static void step_both(twin *twins, step_kind kind, int expected) {
    static float heads[2][HEAD];
    for (int i = 0; i < 2; i++) {
        step(&twins[i], kind);
        assert_ok(twins[i].yk, yk_parameter_read(twins[i].yk, "head", heads[i], sizeof heads[i]));
        assert_ok(twins[i].yk, yk_replicas_check(twins[i].yk));
        assert_int_equal(count_without_replicas(twins[i].yk), i == 0 ? expected : 0);
    }
    assert_true(isnormal(twins[0].logits[0]));
    assert_memory_equal(twins[0].logits, twins[1].logits, sizeof twins->logits);
    assert_memory_equal(&twins[0].norm, &twins[1].norm, sizeof twins->norm);
    assert_memory_equal(heads[0], heads[1], sizeof heads[0]);
}

static void open_twin(twin *t, int devices, const yk_options *options, bool replicates) {
    yk_context *yk = open_devices(devices, options);
    *t = (twin){yk, .replicates = replicates};
    assert_ok(yk, yk_set_placement(yk, YK_OPTIONS(yk_placement_options, .replicate = "*")));
    assert_ok(yk, yk_optimizer_create(yk, YK_OPTIONS(yk_optimizer_options, .learning_rate = 0.01),
                                      &t->optimizer));
    if (options->precision == YK_F16) {
        assert_ok(yk, yk_set_loss_scaling(yk, YK_OPTIONS(yk_loss_scaling_options, .scale = 64)));
    }
}

static void open_twins(twin *twins, int devices, const yk_options *options) {
    open_twin(&twins[0], devices, options, false);
    open_twin(&twins[1], devices, options, true);
}

static void close_twins(const twin *twins) {
    yk_close(twins[0].yk);
    yk_close(twins[1].yk);
}

static uint64_t sent_by_step(twin *t, step_kind kind) {
    uint64_t sent[2] = {0};
    for (int i = 0; i < 2; i++) {
        if (i == 1) {
            step(t, kind);
        }
        for (size_t d = 0; d < yk_device_count(t->yk); d++) {
            sent[i] += yk_device_usage_at(t->yk, d)->sent_bytes;
        }
    }
    return sent[1] - sent[0];
}

static void every_kind_of_step_gives_the_bits_of_replicated_masters(void **state) {
    (void)state;
    twin twins[2];
    open_twins(twins, 3, YK_OPTIONS(yk_options, .precision = YK_F16));
    step_both(twins, EVALUATE, 0);
    const step_kind kinds[] = {TRAIN,    TRAIN,          EVALUATE,        TRAIN,
                               OVERFLOW, READ_AND_TRAIN, VERIFY_AND_TRAIN};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        step_both(twins, kinds[i], WEIGHTS);
    }
    assert_true(yk_loss_scale(twins[0].yk) < 64);
    assert_true(sent_by_step(twins, EVALUATE) >= UINT64_C(2) * 2 * HEAD);
    assert_int_equal(sent_by_step(twins, EVALUATE), 0);

    step_both(twins, MEASURE_AND_TRAIN, WEIGHTS - 1);
    step_both(twins, TRAIN, WEIGHTS - 1);
    assert_ok(twins[0].yk, yk_freeze(twins[0].yk, "second", true));
    assert_ok(twins[1].yk, yk_freeze(twins[1].yk, "second", true));
    step_both(twins, TRAIN, WEIGHTS - 1);
    step_both(twins, TRAIN, WEIGHTS - 1);
    close_twins(twins);
}

static void masters_are_written_moved_saved_and_resumed_on_other_devices(void **state) {
    twin twins[2];
    open_twins(twins, 3, YK_OPTIONS(yk_options, .precision = YK_F16));
    step_both(twins, TRAIN, WEIGHTS);
    static float head[HEAD];
    for (int i = 0; i < HEAD; i++) {
        head[i] = 0.1F * cosf((float)i);
    }
    scratch_name paths[] = {scratch_file(*state, "owned"), scratch_file(*state, "replicated")};
    for (twin *t = twins; t < twins + 2; t++) {
        assert_ok(t->yk,
                  yk_parameter_write(t->yk, "head", head, YK_F32, YK_SHAPE(CLASSES, FEATURES)));
    }
    step_both(twins, TRAIN, WEIGHTS);
    for (int i = 0; i < 2; i++) {
        assert_ok(twins[i].yk, shares_restore(twins[i].yk, (double[]){0.5, 0, 0.5},
                                              context_failure(twins[i].yk)));
    }
    assert_int_equal(count_without_replicas(twins[0].yk), WEIGHTS);
    step_both(twins, TRAIN, WEIGHTS);
    for (int i = 0; i < 2; i++) {
        assert_ok(twins[i].yk, yk_checkpoint_save(twins[i].yk, paths[i].path, NULL, 0));
    }
    close_twins(twins);

    open_twins(twins, 2, YK_OPTIONS(yk_options, .precision = YK_F16));
    for (int i = 0; i < 2; i++) {
        assert_ok(twins[i].yk, yk_checkpoint_load(twins[i].yk, paths[1 - i].path));
    }
    step_both(twins, TRAIN, WEIGHTS);
    step_both(twins, TRAIN, WEIGHTS);
    close_twins(twins);
}

static void the_check_of_replicas_sees_a_copy_that_differs(void **state) {
    (void)state;
    twin t;
    open_twin(&t, 3, YK_OPTIONS(yk_options, .precision = YK_F16), false);
    step(&t, TRAIN);
    assert_ok(t.yk, yk_replicas_check(t.yk));
    const stored *copy = parameter_find(context_parameters(t.yk), "head")->value.copy;
    const uint32_t junk = 0x7BFF7BFF;
    assert_ok(t.yk, manager_write(context_manager(t.yk), 2, &copy->ranges[2], &junk, sizeof junk,
                                  context_failure(t.yk)));
    assert_int_equal(yk_replicas_check(t.yk), YK_ERROR_DEVICE);
    assert_non_null(strstr(yk_error(t.yk), "device 2"));
    yk_close(t.yk);
}

/* One filter is sharded by its channels, which are the innermost axis of its copy. */
static void a_shard_that_is_scattered_in_its_copy_arrives_too(void **state) {
    (void)state;
    enum { DEPTH = 2048, SAMPLES = 2 };
    static float pixels[SAMPLES * DEPTH * 9];
    for (size_t i = 0; i < COUNT_OF(pixels); i++) {
        pixels[i] = sinf((float)i);
    }
    twin twins[2];
    open_twins(twins, 2, YK_OPTIONS(yk_options, .precision = YK_BF16));
    for (int round = 0; round < 3; round++) {
        for (twin *t = twins; t < twins + 2; t++) {
            yk_step_begin(t->yk);
            yk_tensor x = yk_input(t->yk, pixels, YK_F32, YK_SHAPE(SAMPLES, DEPTH, 3, 3));
            x = yk_convolve(x, master(t, "filter", YK_SHAPE(1, DEPTH, 3, 3)), NULL);
            yk_fetch(x, t->logits, SAMPLES * sizeof(float));
            yk_minimize(t->optimizer, yk_mean(x, YK_ALL_AXES));
            assert_ok(t->yk, yk_step_end(t->yk));
            assert_ok(t->yk, yk_replicas_check(t->yk));
        }
        assert_true(isnormal(twins[0].logits[0]));
        assert_memory_equal(twins[0].logits, twins[1].logits, SAMPLES * sizeof(float));
    }
    const stored *filter = &parameter_find(context_parameters(twins[0].yk), "filter")->value;
    assert_true(filter->layout.owners_only && filter->layout.blocks.count == 2);
    assert_int_equal(axis_order_axis(&filter->copy->layout.order, 3), 1);
    close_twins(twins);
}

/* The weights have memory before the first step trains them, as loaded ones do. */
static void masters_keep_their_replicas_where_copies_would_crowd(void **state) {
    (void)state;
    twin twins[2];
    open_twins(twins, 2,
               YK_OPTIONS(yk_options, .precision = YK_F16, .max_memory_bytes = 1800 * KIB));
    step_both(twins, EVALUATE, 0);
    step_both(twins, TRAIN, 0);
    step_both(twins, TRAIN, 0);
    close_twins(twins);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_step_gives_the_bits_of_replicated_masters),
        SCRATCH_TEST(masters_are_written_moved_saved_and_resumed_on_other_devices),
        cmocka_unit_test(the_check_of_replicas_sees_a_copy_that_differs),
        cmocka_unit_test(a_shard_that_is_scattered_in_its_copy_arrives_too),
        cmocka_unit_test(masters_keep_their_replicas_where_copies_would_crowd),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
