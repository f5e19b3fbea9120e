/* Reductions. */
#include "table.h"

static yk_tensor sum_of_batch(const yk_tensor *x) {
    return yk_sum(x[0], 0);
}

static yk_tensor mean_of_middle(const yk_tensor *x) {
    return yk_mean(x[0], 1);
}

static yk_tensor max_of_batch(const yk_tensor *x) {
    return yk_max(yk_relu(x[0]), 0);
}

static yk_tensor logsumexp_of_all(const yk_tensor *x) {
    return yk_logsumexp(yk_multiply(x[0], scalar(x[0], 100)), YK_ALL_AXES);
}

static const op_row rows[] = {
    ROW(sum_of_batch),
    ROW(mean_of_middle),
    ROW(max_of_batch),
    ROW(logsumexp_of_all),
};

FAMILY(reductions, rows);
