/* Losses. A row's number is its yk_reduction, or for cross-entropy its smoothing in percent. */
#include "tools/check/op_row.h"
#include "tools/check/summary.h"

#include <math.h>

/* The label -1 stands for an ignored one. */
static yk_tensor build_cross_entropy(const trial *t, const yk_tensor *x) {
    int32_t labels[SUMMARY_MAX_GROUPS];
    for (size_t i = 0; i < t->operands[1].count; i++) {
        int32_t label = (int32_t)t->operands[1].values[i];
        labels[i] = label < 0 ? YK_IGNORED_LABEL : label;
    }
    return yk_cross_entropy(
        x[0], yk_input(t->yk, labels, YK_I32, t->operands[1].shape),
        YK_OPTIONS(yk_cross_entropy_options, .smoothing = row_number(t) / 100.0,
                   .class_weights = t->operand_count > 2 ? x[2] : YK_NO_TENSOR));
}

static double class_weight(const trial *t, size_t class) {
    return t->operand_count > 2 ? t->operands[2].values[class] : 1;
}

static const char pytorch_cross_entropy[] =
    "F.cross_entropy(a, b, c, ignore_index=-1, label_smoothing=n / 100)";

static void reference_cross_entropy(const trial *t, double *y) {
    const operand *logits = &t->operands[0];
    size_t classes = (size_t)logits->shape.dims[1];
    double smoothing = row_number(t) / 100.0;
    summary samples[SUMMARY_MAX_GROUPS];
    summarize(logits->values, logits->count, grouping_along(logits->shape, 1), samples);
    double loss = 0;
    double weights = 0;
    for (size_t i = 0; i < logits->count; i++) {
        double label = t->operands[1].values[i / classes];
        bool chosen = label == (double)(i % classes);
        double weight = label < 0 ? 0 : class_weight(t, i % classes);
        double target = chosen * (1 - smoothing) + smoothing / (double)classes;
        loss += weight * target * (samples[i / classes].log_sum_exp - logits->values[i]);
        weights += chosen * weight;
    }
    *y = loss / weights;
}

static yk_tensor build_soft_labels(const trial *t, const yk_tensor *x) {
    (void)t;
    return yk_cross_entropy(x[0], x[1], NULL);
}

static const char pytorch_soft_labels[] = "F.cross_entropy(a, b)";

static void reference_soft_labels(const trial *t, double *y) {
    const operand *logits = &t->operands[0];
    size_t classes = (size_t)logits->shape.dims[1];
    summary samples[SUMMARY_MAX_GROUPS];
    summarize(logits->values, logits->count, grouping_along(logits->shape, 1), samples);
    double loss = 0;
    for (size_t i = 0; i < logits->count; i++) {
        loss += t->operands[1].values[i] * (samples[i / classes].log_sum_exp - logits->values[i]);
    }
    *y = loss / (double)logits->shape.dims[0];
}

static void reduce_pairs(const trial *t, double *y, double (*loss)(double a, double b)) {
    const operand *x = t->operands;
    size_t terms[] = {[YK_REDUCE_MEAN] = x->count,
                      [YK_REDUCE_SUM] = x->count,
                      [YK_REDUCE_NONE] = 1,
                      [YK_REDUCE_PER_SAMPLE] = x->count / (size_t)x->shape.dims[0]};
    size_t run = terms[row_number(t)];
    double divisor = row_number(t) == YK_REDUCE_SUM ? 1 : (double)run;
    for (size_t i = 0; i < x->count; i++) {
        y[i / run] = (i % run ? y[i / run] : 0) + loss(x[0].values[i], x[1].values[i]) / divisor;
    }
}

/* Reduces the elements' losses y, in the order of yk_reduction. */
#define REDUCED "[y.mean(), y.sum(), y, y.mean(1)][n]"

/* The op, its value for the elements a and b, and PyTorch's function. */
#define LOSS(name, op, value, function)                                                        \
    static yk_tensor build_##name(const trial *t, const yk_tensor *x) {                        \
        return op(x[0], x[1],                                                                  \
                  YK_OPTIONS(yk_loss_options, .reduction = (yk_reduction)row_number(t)));      \
    }                                                                                          \
    static double value_##name(double a, double b) {                                           \
        return value;                                                                          \
    }                                                                                          \
    static const char pytorch_##name[] = "y = " function "(a, b, reduction='none'); " REDUCED; \
    static void reference_##name(const trial *t, double *y) {                                  \
        reduce_pairs(t, y, value_##name);                                                      \
    }

LOSS(binary, yk_binary_cross_entropy_with_logits, log1p(exp(a)) - a * b,
     "F.binary_cross_entropy_with_logits")
LOSS(l1, yk_l1_loss, fabs(a - b), "F.l1_loss")
LOSS(mse, yk_mse_loss, (a - b) * (a - b), "F.mse_loss")

#define LABELS(count, last) \
    { {count}, -1, last, .integers = true }

static const op_row rows[] = {
    {{"cross_entropy"}, OF(cross_entropy), {{{37, 5}, -8, 8}, LABELS(37, 4)}, 0, 42},
    {{"cross_entropy.vectors"}, OF(cross_entropy), {{{9, 512}, -8, 8}, LABELS(9, 511)}, 0, 521},
    {{"cross_entropy.weighted_and_smoothed"},
     OF(cross_entropy),
     {{{37, 5}, -8, 8}, LABELS(37, 4), {{5}, 0.5, 2, .constant = true}},
     20,
     47},
    {{"cross_entropy.soft_labels"}, OF(soft_labels), {{{7, 5}, -8, 8}, {{7, 5}, 0, 0.4}}, 0, 35},
    {{"binary_cross_entropy_with_logits"},
     OF(binary),
     {{{5, 9}, -16, 16}, {{5, 9}, 0, 1}},
     YK_REDUCE_NONE,
     1},
    {{"l1_loss"}, OF(l1), {{{5, 9}}, {{5, 9}}}, YK_REDUCE_SUM, 45},
    {{"mse_loss"}, OF(mse), {{{5, 9}}, {{5, 9}}}, YK_REDUCE_MEAN, 45},
    {{"mse_loss.per_sample"}, OF(mse), {{{5, 9}}, {{5, 9}}}, YK_REDUCE_PER_SAMPLE, 9},
};

const family losses_family = OP_FAMILY("losses", rows);
