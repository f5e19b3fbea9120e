/* The usual row for an op. Its reference gives only the result, and central differences of the
 * reference give the gradients. */
#ifndef YOKE_TOOLS_CHECK_OP_ROW_H
#define YOKE_TOOLS_CHECK_OP_ROW_H

#include "tools/check/trial.h"

typedef struct op_row {
    row_head head;
    yk_tensor (*build)(const trial *t, const yk_tensor *x);
    /* Writes the whole result, from the `values` of the trial's operands. */
    void (*reference)(const trial *t, double *y);
    const char *pytorch;                       /* as in op_call */
    operand_spec operands[TRIAL_MAX_OPERANDS]; /* as for trial_add_operands */
    int number;                                /* for the three fields above, such as an axis */
    int terms; /* of its longest sum. 0 says that nothing rounds, and allows no error. */
} op_row;

/* The `run` and the `draw` of a family of these rows. A large operand's gradient is sampled. */
void run_op_row(trial *t);
op_call draw_op_row(trial *t);

#define OP_FAMILY(name, rows) \
    { name, REACH_DEVICE, run_op_row, FAMILY_ROWS(rows), .draw = draw_op_row }

/* The three fields that follow a row's head. */
#define OF(name) build_##name, reference_##name, pytorch_##name

static inline int row_number(const trial *t) {
    return ((const op_row *)trial_row(t))->number;
}

#endif
