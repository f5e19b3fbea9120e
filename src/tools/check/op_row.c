#include "tools/check/op_row.h"

#include "base/differences.h"

#include <float.h>

#define NUDGE 0x1p-22

/* Bounds the references' work, in elements visited for one operand's gradient. */
#define MOST_VISITS ((size_t)1 << 18)

static void evaluate(void *user, double *results) {
    const trial *t = user;
    ((const op_row *)trial_row(t))->reference(t, results);
}

static void expect_gradient(trial *t, const operand *x) {
    size_t count = t->flowing_back.count;
    const sampled_function f = {evaluate, t, count, t->flowing_back.values,
                                ARENA_NEW(&t->memory, double, 2 * count)};
    /* An odd stride meets every lane of a vector, and counting from the end meets the tail. */
    size_t visits = MAX(t->operands[0].count, count);
    size_t stride = x->count * visits / MOST_VISITS | 1;
    for (size_t i = 0; i < x->count; i++) {
        if ((x->count - 1 - i) % stride == 0) {
            x->gradient->expected[i] = differences_central(&f, &x->values[i], NUDGE);
        } else {
            x->gradient->allowed[i] = FLT_MAX;
        }
    }
}

op_call draw_op_row(trial *t) {
    const op_row *row = trial_row(t);
    trial_add_operands(t, row->operands);
    return (op_call){row->build, row->pytorch, row->number};
}

void run_op_row(trial *t) {
    const op_row *row = trial_row(t);
    row->reference(t, trial_call_op(t, row->terms ? 0 : COARSE)->expected);
    for (int i = 0; i < t->operand_count; i++) {
        if (t->operands[i].gradient) {
            expect_gradient(t, &t->operands[i]);
        }
    }
    for (int i = 0; row->terms && i < t->outcome_count; i++) {
        outcome_allow(&t->outcomes[i], CHAIN_UNITS + row->terms);
    }
}
