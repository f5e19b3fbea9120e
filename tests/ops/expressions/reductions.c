/* Reductions. */
#include "expressions.h"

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

static const expression_row rows[] = {
    {NAMED(sum_of_batch), "a.sum(0)", {NOISE(7, 33)}},
    {NAMED(mean_of_middle), "a.mean(1)", {NOISE(7, 33, 3)}},
    {NAMED(max_of_batch), "a.relu().amax(0)", {NOISE(3, 33)}},
    {NAMED(logsumexp_of_all), "(a * 100).logsumexp((0, 1))", {NOISE(7, 33)}},
    {NAMED(min_of_last), "a.amin(-1)", {NOISE(7, 33)}},
    {NAMED(variances), "a.var(0) + a.var(-1, correction=0)", {NOISE(9, 9)}},
    {NAMED(softmax_of_last), "(a * 8).softmax(-1)", {NOISE(3, 67)}},
    {NAMED(softmax_of_batch), "a.softmax(0)", {NOISE(7, 33)}},
    {NAMED(log_softmax_of_batch), "(a * 8).log_softmax(0)", {NOISE(7, 33)}},
};

EXPRESSIONS(reductions, rows);
