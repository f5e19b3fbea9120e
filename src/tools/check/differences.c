#include "tools/check/differences.h"

#include <float.h>
#include <math.h>

#define NUDGE 0x1p-22

/* Bounds the references' work, in elements visited for one operand's gradient. */
#define MOST_VISITS ((size_t)1 << 18)

/* Of the sum of the result times its gradient. `above` and `below` have room for the result. */
static double slope_at(const trial *t, double *value, double *above, double *below) {
    const op_row *row = trial_row(t);
    double original = *value;
    *value = original + NUDGE;
    row->reference(t, above);
    *value = original - NUDGE;
    row->reference(t, below);
    *value = original;
    double change = 0;
    for (size_t i = 0; i < t->flowing_back.count; i++) {
        change += (above[i] - below[i]) * t->flowing_back.values[i];
    }
    return change / (2 * NUDGE);
}

static void expect_gradient(trial *t, const operand *x) {
    double *above = ARENA_NEW(&t->memory, double, t->flowing_back.count);
    double *below = ARENA_NEW(&t->memory, double, t->flowing_back.count);
    /* An odd stride meets every lane of a vector, and counting from the end meets the tail. */
    size_t visits = MAX(t->operands[0].count, t->flowing_back.count);
    size_t stride = x->count * visits / MOST_VISITS | 1;
    for (size_t i = 0; i < x->count; i++) {
        if ((x->count - 1 - i) % stride == 0) {
            x->gradient->expected[i] = slope_at(t, &x->values[i], above, below);
        } else {
            x->gradient->allowed[i] = FLT_MAX;
        }
    }
}

void run_op_row(trial *t) {
    const op_row *row = trial_row(t);
    for (int i = 0; i < TRIAL_MAX_OPERANDS && row->operands[i].dims[0]; i++) {
        trial_add_operand(t, &row->operands[i]);
    }
    yk_tensor x[TRIAL_MAX_OPERANDS];
    trial_upload_operands(t, x);
    outcome *result = trial_fetch_with_gradients(t, row->build(t, x), row->terms ? 0 : COARSE);
    row->reference(t, result->expected);
    for (int i = 0; i < t->operand_count; i++) {
        if (t->operands[i].gradient) {
            expect_gradient(t, &t->operands[i]);
        }
    }
    for (int i = 0; row->terms && i < t->outcome_count; i++) {
        outcome_allow(&t->outcomes[i], CHAIN_UNITS + row->terms);
    }
}
