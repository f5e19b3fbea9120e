/* The cases of test_ops: the rows that have a PyTorch expression and small operands. */
#ifndef YOKE_TESTS_OPS_OP_CASES_H
#define YOKE_TESTS_OPS_OP_CASES_H

#include "tools/check/trial.h"

#include <stdio.h>

typedef struct op_case {
    check check; /* is named "family.row" */
    trial trial; /* has the operands */
    op_call call;
    struct op_case *next;
} op_case;

/* Gives the first case of a list with at most `most_of_a_family` from each family. Lack of memory,
 * also in a later use of a case's trial, jumps to the arena's escape. */
op_case *op_cases_draw(arena *memory, size_t most_of_a_family);

/* Frees what is not in the arena. */
void op_cases_free(op_case *first);

/* Prints one line of JSON, for tests/reference/make_op_references.py. */
void op_case_print(const op_case *c, FILE *output);

#endif
