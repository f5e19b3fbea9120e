#include "support/random_formulas.h"

#include "support/testing.h"

const formula_row *dice_pick_formula(dice *d, formula_kind kind) {
    int count = 0;
    for (size_t i = 0; i < formula_row_count; i++) {
        count += formula_rows[i].kind == kind;
    }
    assert_true(count > 0);
    int skipped = dice_throw(d, 0, count - 1);
    const formula_row *row = formula_rows;
    while (row->kind != kind || skipped-- > 0) {
        row++;
    }
    return row;
}
