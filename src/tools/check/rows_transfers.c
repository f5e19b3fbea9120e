/* Bytes on their way between the host and a device, and among devices. All must arrive exactly,
 * unless a gradient is to travel in bf16. */
#include "tools/check/trial.h"

#include <math.h>
#include <string.h>

#define ROUNDS 2 /* the second reuses the first's staging, so stale bytes show */

typedef struct transfer_row {
    row_head head;
    void (*run)(trial *t, int64_t count);
    int64_t count;
    yk_dtype exchanged; /* in which gradients travel */
} transfer_row;

static operand draw_words(trial *t, int64_t rows, int64_t count) {
    return trial_draw(t, &(operand_spec){{rows, count}, INT32_MIN, INT32_MAX, .integers = true},
                      YK_I32);
}

static void expect_words(outcome *o, const operand *words) {
    memcpy(o->expected, words->values, o->count * sizeof *o->expected);
}

static void input_and_fetch(trial *t, int64_t count) {
    for (int round = 0; round < ROUNDS; round++) {
        trial_next_step(t);
        operand words = draw_words(t, 1, count);
        expect_words(trial_fetch(t, "the fetched input", trial_upload(t, &words)), &words);
    }
}

static void input_bytes(trial *t, int64_t count) {
    uint8_t *bytes = ARENA_NEW(&t->memory, uint8_t, count);
    for (int round = 0; round < ROUNDS; round++) {
        trial_next_step(t);
        operand drawn =
            trial_draw(t, &(operand_spec){{1, count}, 0, UINT8_MAX, .integers = true}, YK_I32);
        for (int64_t i = 0; i < count; i++) {
            bytes[i] = (uint8_t)drawn.values[i];
        }
        expect_words(trial_fetch(t, "the bytes", yk_input(t->yk, bytes, YK_U8, drawn.shape)),
                     &drawn);
    }
}

static yk_tensor stored_words(const trial *t, yk_shape shape) {
    return yk_parameter(t->yk, "words", shape,
                        YK_OPTIONS(yk_parameter_options, .buffer = true, .type = YK_I32));
}

/* Each device has a row, and all get the whole. The comparison of replicas reads every copy. */
static void store_and_share(trial *t, int64_t count) {
    operand words;
    for (int round = 0; round < ROUNDS; round++) {
        words = draw_words(t, (int64_t)yk_device_count(t->yk), count);
        yk_tensor x = trial_upload(t, &words);
        yk_assign(stored_words(t, words.shape), yk_maximum(x, x));
        trial_next_step(t);
    }
    expect_words(trial_fetch(t, "the stored value", stored_words(t, words.shape)), &words);
}

/* Each device has a row of the gradient, whose sums are exact. */
static void reduce_gradient(trial *t, int64_t count) {
    yk_optimizer *sgd;
    trial_require(
        t, yk_optimizer_create(
               t->yk, YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD, .learning_rate = 1), &sgd));
    operand_spec spec = {{(int64_t)yk_device_count(t->yk), count}, .step = 0x1p-16};
    double *expected = ARENA_NEW(&t->memory, double, count);
    double *sizes = ARENA_NEW(&t->memory, double, count);
    for (int round = 0; round < ROUNDS; round++) {
        operand rows = trial_draw(t, &spec, YK_F32);
        yk_tensor weight = yk_parameter(t->yk, "weight", YK_SHAPE(count), NULL);
        yk_minimize(sgd, yk_sum(yk_multiply(trial_upload(t, &rows), weight), YK_ALL_AXES));
        trial_next_step(t);
        for (size_t i = 0; i < rows.count; i++) {
            expected[i % (size_t)count] -= rows.values[i];
            sizes[i % (size_t)count] += fabs(rows.values[i]);
        }
    }
    outcome *o = trial_fetch(t, "the weight", yk_parameter(t->yk, "weight", YK_SHAPE(count), NULL));
    o->expected = expected;
    /* Each device sends one sum, and rounds it. */
    const transfer_row *row = trial_row(t);
    for (size_t i = 0; row->exchanged != YK_F32 && i < o->count; i++) {
        o->allowed[i] = sizes[i] * (double)yk_device_count(t->yk) * type_rounding(row->exchanged);
    }
}

static void run(trial *t) {
    const transfer_row *row = trial_row(t);
    row->run(t, row->count);
}

static const transfer_row alone[] = {
    {{"input.word"}, input_and_fetch, 1},
    {{"input.odd"}, input_and_fetch, 1021},
    {{"input.large"}, input_and_fetch, 2 * MIB + 3},
    {{"bytes.odd"}, input_bytes, 1021},
    {{"bytes.vectors"}, input_bytes, 16 * KIB},
    {{"stored"}, store_and_share, 1021},
};

static const transfer_row together[] = {
    {{"transfer.odd"}, store_and_share, 1021},
    {{"transfer.large"}, store_and_share, MIB / 4 + 3},
    {{"reduction.small"}, reduce_gradient, 7},
    {{"reduction.shards"}, reduce_gradient, 16 * KIB},
    {{"reduction.in_bf16"}, reduce_gradient, 16 * KIB + 1, YK_BF16},
    {{"reduction.large"}, reduce_gradient, MIB / 4 + 3},
};

/* A large parameter would otherwise be split, and then nothing is reduced. */
static void run_together(trial *t) {
    trial_require(t, yk_step_end(t->yk));
    trial_require(t, yk_set_placement(t->yk, YK_OPTIONS(yk_placement_options, .replicate = "*")));
    yk_step_begin(t->yk);
    run(t);
}

static void configure(const void *row, yk_dtype type, yk_options *options) {
    (void)type;
    options->gradient_exchange = ((const transfer_row *)row)->exchanged;
}

const family transfers_family = {"transfers", REACH_STATE, run, FAMILY_ROWS(alone)};
const family exchange_family = {"exchange", REACH_EXCHANGE, run_together, FAMILY_ROWS(together),
                                configure};
