/* Rows that give only an op's result in double precision. Central differences give the gradients.
 */
#ifndef YOKE_TOOLS_CHECK_DIFFERENCES_H
#define YOKE_TOOLS_CHECK_DIFFERENCES_H

#include "tools/check/trial.h"

/* A step for operands whose sums f32 holds exactly. */
#define COARSE 0x1p-4

typedef struct op_row {
    row_head head;
    yk_tensor (*build)(const trial *t, const yk_tensor *x);
    /* Writes the whole result, from the `values` of the trial's operands. */
    void (*reference)(const trial *t, double *y);
    operand_spec operands[TRIAL_MAX_OPERANDS]; /* up to the first without extents */
    int number;                                /* for those two functions, such as an axis */
    int terms; /* of its longest sum. 0 says that nothing rounds, and allows no error. */
} op_row;

/* For a family of these rows. A large operand's gradient is sampled. */
void run_op_row(trial *t);

static inline int row_number(const trial *t) {
    return ((const op_row *)trial_row(t))->number;
}

#endif
