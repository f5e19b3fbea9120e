#include "expressions.h"

const family *const expression_families[] = {
    &elementwise_expressions,
    &reductions_expressions,
    &norms_expressions,
    &losses_expressions,
    &second_order_expressions,
    &custom_expressions,
    &indexing_expressions,
    &products_expressions,
    &windows_expressions,
    &attention_expressions,
    NULL,
};

static yk_tensor build(const trial *t, const yk_tensor *x) {
    return ((const expression_row *)trial_row(t))->build(x);
}

op_call draw_expression_row(trial *t) {
    const expression_row *row = trial_row(t);
    trial_add_operands(t, row->operands);
    return (op_call){build, row->pytorch, .batches = row->batches,
                     .no_differences = row->no_differences};
}
