/* Training adapters on a base that is stored narrow. A run must follow the one whose base is f32,
 * frozen, and rounded by the reference. */
#include "base/numbers.h"
#include "base/shape.h"
#include "support/contexts.h"
#include "support/rounding.h"
#include "support/scratch.h"
#include "support/testing.h"

#include <stdlib.h>
#include <string.h>

enum { TOKENS = 203, WIDTH = 40, HIDDEN = 200, RANK = 2, BATCH = 12, STEPS = 3 };

static const struct {
    const char *name;
    yk_shape shape;
} base[] = {
    {"base.table", {2, {TOKENS, WIDTH}}},     {"base.norm.weight", {1, {WIDTH}}},
    {"base.up.weight", {2, {HIDDEN, WIDTH}}}, {"base.up.bias", {1, {HIDDEN}}},
    {"base.down", {2, {HIDDEN, WIDTH}}},
};

/* With a storage, its values are those that the storage would hold. */
static void write_base(yk_context *yk, yk_storage how, uint64_t seed) {
    for (size_t i = 0; i < COUNT_OF(base); i++) {
        size_t count = (size_t)shape_elements(base[i].shape);
        float *values = random_floats(count, seed + i);
        for (size_t k = 0; k < count; k++) {
            values[k] /= 4;
        }
        bool stays = how == YK_STORE_NF4 && base[i].shape.rank != 2;
        round_as_stored(stays ? YK_STORE_F32 : how, values, count);
        assert_ok(yk, yk_parameter_write(yk, base[i].name, values, YK_F32, base[i].shape));
        free(values);
    }
}

static scratch_name save_base(const char *folder, const char *name, uint64_t seed) {
    scratch_name file = scratch_file(folder, name);
    yk_context *yk = open_devices(1, NULL);
    write_base(yk, YK_STORE_F32, seed);
    assert_ok(yk, yk_weights_save(yk, file.path, NULL));
    yk_close(yk);
    return file;
}

static void load_base(yk_context *yk, const char *path, yk_storage how) {
    assert_ok(yk, yk_weights_load(
                      yk, path, YK_OPTIONS(yk_weights_options, .filter = "base", .storage = how)));
}

/* The table is the head too, and the two matrices lie in different ways. */
static yk_tensor record_loss(yk_context *yk, int step) {
    int32_t tokens[BATCH + 1];
    for (int i = 0; i <= BATCH; i++) {
        tokens[i] = (37 * i + 11 * step) % TOKENS;
    }
    const yk_parameter_options drawn = {sizeof drawn, .spread = 0.5};
    yk_tensor table = yk_parameter(yk, "base.table", base[0].shape, NULL);
    yk_tensor x = yk_lookup(table, yk_input(yk, tokens, YK_I32, YK_SHAPE(BATCH)));
    yk_tensor low = yk_matmul(x, yk_parameter(yk, "adapter.a", YK_SHAPE(WIDTH, RANK), &drawn));
    x = yk_add(x, yk_matmul(low, yk_parameter(yk, "adapter.b", YK_SHAPE(RANK, WIDTH), &drawn)));
    yk_tensor hidden = yk_silu(yk_linear(yk_rms_norm(x, "base.norm", NULL), "base.up", HIDDEN));
    x = yk_add(x, yk_matmul(hidden, yk_parameter(yk, "base.down", base[4].shape, NULL)));
    return yk_cross_entropy(yk_matmul(x, yk_transpose(table, 0, 1)),
                            yk_input(yk, tokens + 1, YK_I32, YK_SHAPE(BATCH)), NULL);
}

typedef struct trained {
    float losses[STEPS];
    float moved[WIDTH * RANK]; /* by how much an adapter has */
} trained;

static void read_adapter(yk_context *yk, float *values) {
    assert_ok(yk, yk_parameter_read(yk, "adapter.a", values, sizeof(float) * WIDTH * RANK));
}

static float train_step(yk_context *yk, yk_optimizer *optimizer, int step) {
    float value;
    yk_step_begin(yk);
    yk_tensor loss = record_loss(yk, step);
    yk_fetch(loss, &value, sizeof value);
    yk_minimize(optimizer, loss);
    assert_ok(yk, yk_step_end(yk));
    return value;
}

static trained train_and_close(yk_context *yk) {
    yk_optimizer *sgd;
    assert_ok(
        yk, yk_optimizer_create(
                yk, YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD, .learning_rate = 0.1), &sgd));
    assert_ok(yk, yk_set_loss_scaling(yk, YK_OPTIONS(yk_loss_scaling_options, .off = true)));
    trained result;
    float first[WIDTH * RANK];
    result.losses[0] = train_step(yk, sgd, 0);
    read_adapter(yk, first);
    for (int step = 1; step < STEPS; step++) {
        result.losses[step] = train_step(yk, sgd, step);
    }
    read_adapter(yk, result.moved);
    for (int i = 0; i < WIDTH * RANK; i++) {
        result.moved[i] -= first[i];
    }
    assert_true(result.moved[0] != 0);
    assert_ok(yk, yk_replicas_check(yk));
    yk_close(yk);
    return result;
}

static trained train_reference(yk_storage how) {
    yk_context *yk = open_devices(1, NULL);
    write_base(yk, how, 1);
    assert_ok(yk, yk_freeze(yk, "base", true));
    return train_and_close(yk);
}

static void assert_follows(const trained *found, const trained *expected, double tolerance) {
    assert_close("the losses", found->losses, expected->losses, STEPS, tolerance / 10);
    assert_close("the adapter", found->moved, expected->moved, COUNT_OF(found->moved), tolerance);
}

static void an_nf4_base_trains_alike_in_every_placement(void **state) {
    const yk_placement_options placements[] = {
        {.replicate = "base"}, {.split = "base"}, {.kind = YK_PLACE_PIPELINE, .micro_batches = 2}};
    scratch_name file = save_base(*state, "base.safetensors", 1);
    trained expected = train_reference(YK_STORE_NF4);
    for (size_t i = 0; i < COUNT_OF(placements); i++) {
        yk_context *yk = open_devices(3, NULL);
        assert_ok(yk, yk_set_placement(yk, &placements[i]));
        load_base(yk, file.path, YK_STORE_NF4);
        trained found = train_and_close(yk);
        assert_follows(&found, &expected, 1e-4);
    }
}

static void each_storage_trains_alike_in_each_precision(void **state) {
    static const struct {
        yk_storage how;
        yk_dtype precision;
        double tolerance; /* of 16 bits: 16 roundings */
    } cases[] = {
        {YK_STORE_BF16, YK_F32, 1e-4},   {YK_STORE_BF16, YK_F16, 0x1p-7},
        {YK_STORE_F16, YK_F16, 0x1p-7},  {YK_STORE_NF4, YK_F16, 0x1p-7},
        {YK_STORE_F16, YK_BF16, 0x1p-4},
    };
    scratch_name file = save_base(*state, "base.safetensors", 1);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        trained expected = train_reference(cases[i].how);
        yk_context *yk = open_devices(1, &(yk_options){.precision = cases[i].precision});
        load_base(yk, file.path, cases[i].how);
        trained found = train_and_close(yk);
        assert_follows(&found, &expected, cases[i].tolerance);
    }
}

/* A convolution and a concatenation cannot read the blocks themselves. */
static void other_ops_and_reads_see_the_rounded_values(void **state) {
    (void)state;
    enum { COUNT = 2 * 5 * 5 + 2 * 9 };
    float found[2][COUNT];
    for (int narrow = 0; narrow < 2; narrow++) {
        float *weight = random_floats(18, 1);
        float *picture = random_floats(49, 2);
        yk_context *yk = open_devices(2, NULL);
        assert_ok(yk, yk_set_storage(yk, NULL, narrow ? YK_STORE_NF4 : YK_STORE_F32));
        round_as_stored(narrow ? YK_STORE_F32 : YK_STORE_NF4, weight, 18);
        yk_step_begin(yk);
        yk_tensor w = yk_parameter(
            yk, "w", YK_SHAPE(2, 9),
            YK_OPTIONS(yk_parameter_options, .initializer = YK_INIT_DATA, .data = weight));
        yk_tensor y = yk_convolve(yk_input(yk, picture, YK_F32, YK_SHAPE(1, 1, 7, 7)),
                                  yk_reshape(w, YK_SHAPE(2, 1, 3, 3)), NULL);
        yk_read(y, found[narrow], sizeof(float) * 50);
        yk_tensor parts[] = {yk_reshape(yk_add(y, yk_sum(w, YK_ALL_AXES)), YK_SHAPE(-1)),
                             yk_reshape(yk_transpose(w, 0, 1), YK_SHAPE(-1))};
        yk_fetch(yk_concat(parts, 2, 0), found[narrow], sizeof found[narrow]);
        assert_ok(yk, yk_verify(yk, NULL));
        assert_ok(yk, yk_step_end(yk));
        yk_close(yk);
        free(weight);
        free(picture);
    }
    assert_close("the results", found[1], found[0], COUNT, 1e-5);
}

/* The gradient overflows at the first loss scale, so yk_verify repeats the step in f32. */
static void verifying_an_f16_step_repeats_it_in_f32(void **state) {
    (void)state;
    yk_context *yk = open_devices(2, &(yk_options){.precision = YK_F16});
    assert_ok(yk, yk_set_storage(yk, "base", YK_STORE_BF16));
    float *x = random_floats(32, 3);
    yk_step_begin(yk);
    yk_tensor y = yk_linear(yk_input(yk, x, YK_F32, YK_SHAPE(4, 8)), "adapter", 8);
    yk_backward(yk_sum(yk_linear(y, "base", 8), YK_ALL_AXES));
    assert_ok(yk, yk_verify(yk, NULL));
    assert_non_null(yk_difference_at(yk, 0));
    assert_true(yk_difference_at(yk, 0)->difference < 1e-5);
    assert_ok(yk, yk_step_end(yk));
    yk_close(yk);
    free(x);
}

/* Trains two steps, saves, and gives the adapter after a third. */
static void train_past_checkpoint(yk_context *yk, const char *path, float *adapter) {
    yk_optimizer *adamw = create_adamw(yk);
    train_step(yk, adamw, 0);
    train_step(yk, adamw, 1);
    assert_ok(yk, yk_checkpoint_save(yk, path, NULL, 0));
    train_step(yk, adamw, 2);
    read_adapter(yk, adapter);
    yk_close(yk);
}

static void assert_resumes(yk_context *yk, yk_optimizer *adamw, const char *path,
                           const float *expected) {
    float adapter[WIDTH * RANK];
    assert_ok(yk, yk_checkpoint_load(yk, path));
    train_step(yk, adamw, 2);
    read_adapter(yk, adapter);
    assert_memory_equal(adapter, expected, sizeof adapter);
}

static size_t size_of_file(const char *path) {
    size_t bytes;
    free(read_bytes(path, &bytes));
    return bytes;
}

static void assert_checkpoint_refused(yk_context *yk, const char *path, const char *words) {
    assert_int_equal(yk_checkpoint_load(yk, path), YK_ERROR_INPUT);
    assert_contains(yk_error(yk), words);
    assert_null(yk_parameter_find(yk, "adapter.a"));
}

static void a_checkpoint_refers_to_its_base_and_refuses_another(void **state) {
    scratch_name file = save_base(*state, "base.safetensors", 1);
    scratch_name checkpoint = scratch_file(*state, "checkpoint");
    float expected[WIDTH * RANK];
    yk_context *yk = open_devices(3, NULL);
    load_base(yk, file.path, YK_STORE_NF4);
    train_past_checkpoint(yk, checkpoint.path, expected);
    assert_in_range(size_of_file(checkpoint.path), 0, sizeof expected * 2 * 10);

    yk = open_devices(3, NULL);
    yk_optimizer *adamw = create_adamw(yk);
    assert_checkpoint_refused(yk, checkpoint.path, "load the base first");
    load_base(yk, file.path, YK_STORE_BF16);
    assert_checkpoint_refused(yk, checkpoint.path, "stored as nf4, but here it is bf16");
    load_base(yk, save_base(*state, "other.safetensors", 9).path, YK_STORE_NF4);
    assert_checkpoint_refused(yk, checkpoint.path, "was trained on another base");
    load_base(yk, file.path, YK_STORE_NF4);
    assert_resumes(yk, adamw, checkpoint.path, expected);

    /* No file has a value that the program has written. */
    write_base(yk, YK_STORE_F32, 9);
    assert_ok(yk, yk_checkpoint_save(yk, checkpoint.path, NULL, 0));
    assert_true(size_of_file(checkpoint.path) > (TOKENS + 2 * HIDDEN) * WIDTH / 2);
    yk_close(yk);
}

static void a_checkpoint_holds_a_base_that_no_file_has(void **state) {
    scratch_name checkpoint = scratch_file(*state, "checkpoint");
    float expected[WIDTH * RANK];
    yk_context *yk = open_devices(3, NULL);
    assert_ok(yk, yk_set_storage(yk, "base", YK_STORE_BF16));
    assert_ok(yk, yk_set_storage(yk, "base,!*.table", YK_STORE_NF4));
    write_base(yk, YK_STORE_F32, 1);
    train_past_checkpoint(yk, checkpoint.path, expected);

    yk = open_devices(3, NULL);
    assert_resumes(yk, create_adamw(yk), checkpoint.path, expected);
    assert_int_equal(yk_parameter_find(yk, "base.down")->storage, YK_STORE_NF4);
    assert_int_equal(yk_parameter_find(yk, "base.up.bias")->storage, YK_STORE_BF16);
    yk_close(yk);

    yk_weights *weights;
    assert_int_equal(yk_weights_open(checkpoint.path, &weights, NULL), YK_OK);
    assert_string_equal(yk_weights_find(weights, "base.table")->type, "BF16");
    assert_string_equal(yk_weights_find(weights, "base.down")->type, "NF4");
    yk_weights_close(weights);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(an_nf4_base_trains_alike_in_every_placement),
        SCRATCH_TEST(each_storage_trains_alike_in_each_precision),
        cmocka_unit_test(other_ops_and_reads_see_the_rounded_values),
        cmocka_unit_test(verifying_an_f16_step_repeats_it_in_f32),
        SCRATCH_TEST(a_checkpoint_refers_to_its_base_and_refuses_another),
        SCRATCH_TEST(a_checkpoint_holds_a_base_that_no_file_has),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
