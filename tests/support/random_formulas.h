/* The random graphs take their functions of one tensor from the table of element-wise ops. */
#ifndef YOKE_TESTS_RANDOM_FORMULAS_H
#define YOKE_TESTS_RANDOM_FORMULAS_H

#include "support/random_graphs.h"
#include "tools/check/elementwise.h"

/* One of the rows of that kind. */
const formula_row *dice_pick_formula(dice *d, formula_kind kind);

#endif
