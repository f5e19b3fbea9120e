/* Reductions and softmax. A row's number is the axis. The lengths take each arrangement of the
 * kernel: one invocation for a line, a team, a workgroup, and parts. */
#include "tools/check/op_row.h"
#include "tools/check/summary.h"

#include <math.h>

static void for_each_line(const trial *t, double *y, double (*value)(const summary *s)) {
    const operand *x = &t->operands[0];
    summary lines[SUMMARY_MAX_GROUPS];
    size_t count = summarize(x->values, x->count, grouping_along(x->shape, row_number(t)), lines);
    for (size_t i = 0; i < count; i++) {
        y[i] = value(&lines[i]);
    }
}

/* The op of x[0], its value for a line with the summary s, and the op in PyTorch. */
#define REDUCTION(name, op, value, expression)                          \
    static yk_tensor build_##name(const trial *t, const yk_tensor *x) { \
        int axis = row_number(t);                                       \
        return op;                                                      \
    }                                                                   \
    static double value_##name(const summary *s) {                      \
        return value;                                                   \
    }                                                                   \
    static const char pytorch_##name[] = expression;                    \
    static void reference_##name(const trial *t, double *y) {           \
        for_each_line(t, y, value_##name);                              \
    }

REDUCTION(sum, yk_sum(x[0], axis), s->sum, "a.sum(n if n >= 0 else None)")
REDUCTION(mean, yk_mean(x[0], axis), s->mean, "a.mean(n)")
REDUCTION(max, yk_max(x[0], axis), s->greatest, "a.amax(n)")
REDUCTION(min, yk_min(x[0], axis), s->least, "a.amin(n)")
REDUCTION(sum_i32, yk_sum_i32(x[0], axis), s->sum, "a.sum(n)")
REDUCTION(max_i32, yk_max_i32(x[0], axis), s->greatest, "a.amax(n)")
REDUCTION(min_i32, yk_min_i32(x[0], axis), s->least, "a.amin(n)")
REDUCTION(argmax, yk_argmax(x[0], axis), s->winner, "a.argmax(n)")
REDUCTION(logsumexp, yk_logsumexp(x[0], axis), s->log_sum_exp, "a.logsumexp(n)")
REDUCTION(variance, yk_variance(x[0], axis, 1), s->deviations / (s->count - 1), "a.var(n)")

static yk_tensor build_log_softmax(const trial *t, const yk_tensor *x) {
    return yk_log_softmax(x[0], row_number(t));
}

static const char pytorch_log_softmax[] = "a.log_softmax(n)";

static void reference_log_softmax(const trial *t, double *y) {
    const operand *x = &t->operands[0];
    grouping g = grouping_along(x->shape, row_number(t));
    summary lines[SUMMARY_MAX_GROUPS];
    summarize(x->values, x->count, g, lines);
    for (size_t i = 0; i < x->count; i++) {
        y[i] = x->values[i] - lines[grouping_find(g, i)].log_sum_exp;
    }
}

static yk_tensor build_softmax(const trial *t, const yk_tensor *x) {
    return yk_softmax(x[0], row_number(t));
}

static const char pytorch_softmax[] = "a.softmax(n)";

static void reference_softmax(const trial *t, double *y) {
    reference_log_softmax(t, y);
    for (size_t i = 0; i < t->operands[0].count; i++) {
        y[i] = exp(y[i]);
    }
}

#define SUM(name, variants, axis, ...) \
    { {"sum." name, variants}, OF(sum), {{{__VA_ARGS__}, .step = COARSE}}, axis }

static const op_row rows[] = {
    SUM("1", EACH_STYLE, 1, 5, 1),
    SUM("7", EACH_STYLE, 1, 5, 7),
    SUM("33", EACH_STYLE | EACH_HALF, 1, 5, 33),
    SUM("65", EACH_STYLE, 1, 5, 65),
    SUM("1025", EACH_STYLE, 1, 5, 1025),
    SUM("vectors", EACH_STYLE | EACH_HALF, 1, 3, 2052),
    SUM("columns", EACH_STYLE, 1, 2, 37, 35),
    SUM("columns.few", EACH_STYLE | EACH_HALF, 0, 15, 276),
    SUM("columns.many", EACH_STYLE, 0, 301, 36),
    SUM("all", EACH_STYLE, YK_ALL_AXES, 9, 35),
    {{"sum.parts", EACH_STYLE, true}, OF(sum), {{{1101, 3}, .step = COARSE}}, 0},
    {{"sum.large", EACH_STYLE}, OF(sum), {{{2000000}, 1, 1, .constant = true}}, 0},
    {{"mean"}, OF(mean), {{{5, 33}, 0, 1}}, 1, 33},
    /* The gradient is divided by the count of ties, and even a division by 1 may be inexact. */
    {{"max", EACH_STYLE}, OF(max), {{{5, 67}}}, 1, 1},
    {{"max.parts", EACH_STYLE, true}, OF(max), {{{1101, 3}, .constant = true}}, 0},
    {{"min"}, OF(min), {{{37, 5}}}, 0, 1},
    /* The operands pass through floats, so only the sums go beyond 2^24. */
    {{"sum_i32"}, OF(sum_i32), {{{5, 67}, -4e6, 16e6, .integers = true}}, 1},
    {{"max_i32"}, OF(max_i32), {{{5, 67}, -16e6, 16e6, .integers = true}}, 1},
    {{"min_i32"}, OF(min_i32), {{{37, 5}, -16e6, 16e6, .integers = true}}, 0},
    {{"argmax"}, OF(argmax), {{{5, 67}, .step = 0.25, .constant = true}}, 1},
    {{"logsumexp", EACH_STYLE}, OF(logsumexp), {{{5, 67}, -8, 8}}, 1, 67},
    {{"logsumexp.vectors", EACH_STYLE}, OF(logsumexp), {{{3, 2052}, -8, 8}}, 1, 2052},
    {{"logsumexp.parts", EACH_STYLE, true}, OF(logsumexp), {{{1101, 3}, -8, 8}}, 0, 1101},
    {{"variance", EACH_STYLE}, OF(variance), {{{5, 67}}}, 1, 67},
    {{"variance.vectors", EACH_STYLE}, OF(variance), {{{3, 2052}}}, 1, 2052},
    {{"variance.parts", EACH_STYLE, true}, OF(variance), {{{1101, 3}}}, 0, 1101},
    {{"softmax"}, OF(softmax), {{{5, 67}, -4, 4}}, 1, 67},
    {{"softmax.short"}, OF(softmax), {{{70, 12}, -4, 4}}, 1, 12},
    {{"log_softmax"}, OF(log_softmax), {{{37, 5}, -4, 4}}, 0, 37},
};

const family reductions_family = OP_FAMILY("reductions", rows);
