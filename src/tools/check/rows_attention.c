/* Attention, in each mode of its kernels. */
#include "base/shape.h"
#include "tools/check/attention.h"
#include "tools/check/streams.h"
#include "tools/check/trial.h"

#include <float.h>
#include <math.h>

#define SCALE 0.5
#define STEEP_SCALE 16
#define DROPOUT 0.25F

/* With 16-bit operands the result is rounded before backward reads it, and matrix units also round
 * the probabilities and the scores' gradient. */
#define HALF_ROUNDINGS 4

enum { Q, K, V, MASK };

typedef struct attention_row {
    row_head head;
    int64_t heads, queries, keys, key_width, value_width;
    bool causal;
    bool masked;   /* with the mask's gradient, and with dropout */
    int64_t group; /* heads of queries that share their keys and values; 0 means 1 */
    bool steep;    /* later scores exceed earlier ones by more than a 16-bit weight can hold */
} attention_row;

static double scale_of(const attention_row *row) {
    return row->steep ? STEEP_SCALE : SCALE;
}

/* It hides a third of the keys, and all of them from query 1. */
static void add_mask(trial *t, const attention_row *row) {
    operand *mask =
        trial_add_operand(t, &(operand_spec){{row->queries, row->keys}, .step = COARSE});
    for (size_t i = 0; i < mask->count; i++) {
        if (mask->values[i] < -0.33 || i / (size_t)row->keys == 1) {
            operand_set(mask, i, -INFINITY);
        }
    }
}

static const float *dropout_factors(trial *t, const attention_row *row, int64_t head) {
    size_t scores = (size_t)(row->queries * row->keys);
    float *factors = ARENA_NEW(&t->memory, float, scores);
    uint64_t key = stream_key();
    for (size_t i = 0; i < scores; i++) {
        factors[i] = (float)stream_keep(key, (size_t)head * scores + i, (size_t)row->heads * scores,
                                        DROPOUT);
    }
    return factors;
}

static void expect_head(trial *t, const attention_row *row, outcome *result, int64_t head) {
    const operand *x = t->operands;
    int64_t at[MASK];
    for (int i = Q; i <= V; i++) {
        at[i] = (i == Q ? head : head / MAX(row->group, 1)) * shape_span(x[i].shape, 2, 4);
    }
    int64_t result_at = head * shape_span(result->shape, 2, 4);
    reference_attention(
        &(attention_head){(size_t)row->queries, (size_t)row->keys, (size_t)row->key_width,
                          (size_t)row->value_width, row->causal, scale_of(row), x[Q].floats + at[Q],
                          x[K].floats + at[K], x[V].floats + at[V],
                          t->flowing_back.floats + result_at, row->masked ? x[MASK].floats : NULL,
                          row->masked ? dropout_factors(t, row, head) : NULL},
        &(attention_outputs){result->expected + result_at, x[Q].gradient->expected + at[Q],
                             x[K].gradient->expected + at[K], x[V].gradient->expected + at[V],
                             row->masked ? x[MASK].gradient->expected : NULL});
}

static yk_tensor build(const trial *t, const yk_tensor *x) {
    const attention_row *row = trial_row(t);
    return yk_attention(x[Q], x[K], x[V],
                        YK_OPTIONS(yk_attention_options, .causal = row->causal,
                                   .mask = row->masked ? x[MASK] : YK_NO_TENSOR,
                                   .scale = scale_of(row), .dropout = row->masked ? DROPOUT : 0,
                                   .name = STREAM_NAME));
}

/* Coarse operands make every dot product exact, which leaves the exponentials and their sums. */
static op_call draw(trial *t) {
    const attention_row *row = trial_row(t);
    const int64_t matrices[][2] = {
        {row->queries, row->key_width}, {row->keys, row->key_width}, {row->keys, row->value_width}};
    for (int i = Q; i <= V; i++) {
        int64_t heads = i == Q ? row->heads : row->heads / MAX(row->group, 1);
        trial_add_operand(
            t, &(operand_spec){{1, heads, matrices[i][0], matrices[i][1]}, .step = COARSE});
    }
    if (row->masked) {
        add_mask(t, row);
    }
    const char *pytorch = trial_keep(
        t, phrase_format(
               "F.scaled_dot_product_attention(a, b, c, is_causal=%s, scale=%g, enable_gqa=True)",
               row->causal ? "True" : "False", scale_of(row)));
    /* PyTorch's dropout has another generator. */
    return (op_call){build, row->masked ? NULL : pytorch, .batches = 3};
}

static void run(trial *t) {
    const attention_row *row = trial_row(t);
    outcome *result = trial_call_op(t, COARSE);
    for (int64_t head = 0; head < row->heads; head++) {
        expect_head(t, row, result, head);
    }
    double roundings = dtype_is_half(t->check->variant.type) ? HALF_ROUNDINGS : 0;
    for (int i = 0; i < t->outcome_count; i++) {
        outcome_allow(&t->outcomes[i],
                      CHAIN_UNITS + (double)MAX(row->queries, row->keys) +
                          roundings * type_rounding(t->check->variant.type) / FLT_EPSILON);
    }
}

static const attention_row rows[] = {
    {{"attention.causal", EACH_STYLE | EACH_HALF | MATRIX_UNITS | EACH_MATRIX_ATTENTION},
     2,
     70,
     75,
     16,
     16,
     .causal = true},
    {{"attention.masked", EACH_STYLE | MATRIX_UNITS}, 2, 21, 35, 7, 9, .masked = true},
    {{"attention.steep", EACH_STYLE | MATRIX_UNITS},
     2,
     70,
     75,
     16,
     16,
     .causal = true,
     .steep = true},
    {{"attention.grouped", EACH_STYLE | MATRIX_UNITS}, 6, 21, 35, 8, 8, .group = 3},
    {{"attention.slabs.large", EACH_STYLE}, 1, 5, 70, 140, 268},
    {{"attention.two_passes.large", EACH_STYLE | MATRIX_UNITS}, 1, 3, 20001, 4, 4},
};

const family attention_family = {"attention", REACH_DEVICE, run, FAMILY_ROWS(rows), .draw = draw};
