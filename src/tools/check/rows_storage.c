/* Products and lookups that read a frozen weight as it is stored. Each weight has only values that
 * its storage holds exactly, so the reference needs no quantiser. */
#include "base/shape.h"
#include "devices/survey.h"
#include "runtime/parts.h"
#include "tools/check/reference.h"
#include "tools/check/trial.h"

#include <float.h>
#include <math.h>

typedef struct storage_row {
    row_head head;
    void (*run)(trial *t);
    yk_storage how;
    int64_t samples;
    int64_t rows; /* these two of the weight */
    int64_t columns;
} storage_row;

/* Neighbouring blocks have different scales, and each block starts with its largest magnitude. */
static void make_blocks(operand *weight) {
    for (size_t i = 0; i < weight->count; i++) {
        size_t code = i % NF4_BLOCK ? (size_t)(7.999 * (weight->values[i] + 1)) : 0;
        operand_set(weight, i, ldexp(reference_nf4_levels[code], -(int)(i / NF4_BLOCK % 3)));
    }
}

static operand store_weight(trial *t) {
    const storage_row *row = trial_row(t);
    operand weight =
        trial_draw(t, &(operand_spec){{row->rows, row->columns}, .step = 0x1p-7}, YK_F32);
    if (row->how == YK_STORE_NF4) {
        make_blocks(&weight);
    }
    trial_require(t, yk_step_end(t->yk));
    trial_require(t, yk_set_storage(t->yk, NULL, row->how));
    /* Imagined cards hold nothing, but a check can be planned for them. */
    if (!context_device_list(t->yk)->imagined) {
        trial_require(t, yk_parameter_write(t->yk, "weight", weight.floats, YK_F32, weight.shape));
    }
    graph_of(t->yk)->precision = t->check->variant.type;
    yk_step_begin(t->yk);
    weight.tensor = yk_parameter(t->yk, "weight", weight.shape, NULL);
    return weight;
}

/* Of x times the weight or its transpose. Matrix units round the weight to their type, and a driver
 * may round f16 towards zero. */
static void expect_product(const trial *t, outcome *o, const operand *x, const operand *weight,
                           bool transposed) {
    yk_dtype type = t->check->variant.type;
    size_t depth = (size_t)x->shape.dims[1];
    size_t width = weight->count / depth;
    for (size_t i = 0; i < o->count; i++) {
        for (size_t k = 0; k < depth; k++) {
            double w = weight->values[transposed ? i % width * depth + k : k * width + i % width];
            double rounded = type == YK_F32 || w == 0 ? w : round_to_type(w, type);
            double doubt = type == YK_F16 && rounded != w ? 2 * type_rounding(type) : 0;
            double product = x->values[i / width * depth + k] * rounded;
            o->expected[i] += product;
            o->allowed[i] += fabs(product) * ((double)depth * FLT_EPSILON + doubt);
        }
    }
}

/* The result reads the weight along its rows, and the gradient along its columns. */
static void run_linear(trial *t) {
    const storage_row *row = trial_row(t);
    yk_dtype type = t->check->variant.type;
    operand weight = store_weight(t);
    operand x = trial_draw(t, &(operand_spec){{row->samples, row->columns}, .step = COARSE}, type);
    operand d = trial_draw(t, &(operand_spec){{row->samples, row->rows}, .step = COARSE}, type);
    yk_tensor input = trial_upload(t, &x);
    yk_tensor y = yk_cast(yk_matmul(input, yk_transpose(weight.tensor, 0, 1)), type);
    expect_product(t, trial_fetch(t, "the result", y), &x, &weight, true);
    yk_tensor loss = yk_sum(yk_multiply(y, trial_upload(t, &d)), YK_ALL_AXES);
    yk_tensor gradient = yk_cast(yk_differentiate(loss, input), type);
    expect_product(t, trial_fetch(t, "the gradient", gradient), &d, &weight, false);
}

static void run_lookup(trial *t) {
    const storage_row *row = trial_row(t);
    operand table = store_weight(t);
    operand picks = trial_draw(
        t, &(operand_spec){{row->samples}, 0, (double)row->rows - 1, .integers = true}, YK_I32);
    outcome *o = trial_fetch(t, "the rows", yk_lookup(table.tensor, trial_upload(t, &picks)));
    size_t width = (size_t)row->columns;
    for (size_t i = 0; i < o->count; i++) {
        o->expected[i] = table.values[(size_t)picks.values[i / width] * width + i % width];
    }
}

static const storage_row rows[] = {
    {{"bf16", MATRIX_UNITS | TURNED_MATRICES}, run_linear, YK_STORE_BF16, 20, 40, 56},
    {{"f16.odd", MATRIX_UNITS}, run_linear, YK_STORE_F16, 9, 21, 35},
    {{"nf4", EACH_STYLE | MATRIX_UNITS | TURNED_MATRICES}, run_linear, YK_STORE_NF4, 20, 40, 56},
    {{"nf4.odd", MATRIX_UNITS | TURNED_MATRICES}, run_linear, YK_STORE_NF4, 9, 21, 35},
    {{"nf4.lookup"}, run_lookup, YK_STORE_NF4, 12, 9, 27},
};

static void run(trial *t) {
    ((const storage_row *)trial_row(t))->run(t);
}

const family storage_family = {"storage", REACH_STATE, run, FAMILY_ROWS(rows)};
