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

static yk_tensor min_of_last(const yk_tensor *x) {
    return yk_min(x[0], -1);
}

static yk_tensor variances(const yk_tensor *x) {
    return yk_add(yk_variance(x[0], 0, 1), yk_variance(x[0], -1, 0));
}

static yk_tensor softmax_of_last(const yk_tensor *x) {
    return yk_softmax(yk_scale(x[0], 8), -1);
}

static yk_tensor softmax_of_batch(const yk_tensor *x) {
    return yk_softmax(x[0], 0);
}

static yk_tensor log_softmax_of_batch(const yk_tensor *x) {
    return yk_log_softmax(yk_scale(x[0], 8), 0);
}

static const op_row rows[] = {
    ROW(sum_of_batch),     ROW(mean_of_middle),   ROW(max_of_batch),
    ROW(logsumexp_of_all), ROW(min_of_last),      ROW(variances),
    ROW(softmax_of_last),  ROW(softmax_of_batch), ROW(log_softmax_of_batch),
};

FAMILY(reductions, rows);
