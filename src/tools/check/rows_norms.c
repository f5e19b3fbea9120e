/* Normalisations. The operands are x, then any weight and bias. */
#include "base/shape.h"
#include "tools/check/op_row.h"
#include "tools/check/summary.h"

#include <math.h>

#define EPSILON 0x1p-10

/* The weight and the bias move on by one after each `run` elements. */
static void normalize(const trial *t, double *y, grouping g, size_t run, bool centers) {
    const operand *x = t->operands;
    summary groups[SUMMARY_MAX_GROUPS];
    summarize(x[0].values, x[0].count, g, groups);
    for (size_t i = 0; i < x[0].count; i++) {
        const summary *s = &groups[grouping_find(g, i)];
        size_t channel = i / run % x[1].count;
        double spread = sqrt((centers ? s->deviations : s->squares) / s->count + EPSILON);
        y[i] = (x[0].values[i] - (centers ? s->mean : 0)) / spread * x[1].values[channel] +
               (centers ? x[2].values[channel] : 0);
    }
}

static size_t span_from(const trial *t, int axis) {
    yk_shape shape = t->operands[0].shape;
    return (size_t)shape_span(shape, axis, shape.rank);
}

/* The number is the size of a group of samples. */
static yk_tensor build_batch(const trial *t, const yk_tensor *x) {
    return yk_normalize_batch(x[0], row_number(t), x[1], x[2], EPSILON, NULL, NULL);
}

static const char pytorch_batch[] =
    "torch.cat([F.batch_norm(group, None, None, b, c, True, eps=2**-10)"
    " for group in a.split(n or len(a))])";

static void reference_batch(const trial *t, double *y) {
    size_t samples = (size_t)(row_number(t) ? row_number(t) : t->operands[0].shape.dims[0]);
    normalize(t, y, (grouping){samples, span_from(t, 1), span_from(t, 2)}, span_from(t, 2), true);
}

/* The number is the count of groups. */
static yk_tensor build_groups(const trial *t, const yk_tensor *x) {
    return yk_normalize_groups(x[0], row_number(t), x[1], x[2], EPSILON);
}

static const char pytorch_groups[] = "F.group_norm(a, n, b, c, 2**-10)";

static void reference_groups(const trial *t, double *y) {
    grouping g = {span_from(t, 1) / (size_t)row_number(t), 1, 1};
    normalize(t, y, g, span_from(t, 2), true);
}

/* These cover all axes but the first. */
static yk_tensor build_layer(const trial *t, const yk_tensor *x) {
    return yk_normalize_layer(x[0], t->operands[1].shape.rank, x[1], x[2], EPSILON);
}

static const char pytorch_layer[] = "F.layer_norm(a, b.shape, b, c, 2**-10)";

static void reference_layer(const trial *t, double *y) {
    normalize(t, y, (grouping){span_from(t, 1), 1, 1}, 1, true);
}

static yk_tensor build_rms(const trial *t, const yk_tensor *x) {
    return yk_normalize_rms(x[0], t->operands[1].shape.rank, x[1], EPSILON);
}

static const char pytorch_rms[] = "F.rms_norm(a, b.shape, b, 2**-10)";

static void reference_rms(const trial *t, double *y) {
    normalize(t, y, (grouping){span_from(t, 1), 1, 1}, 1, false);
}

static yk_tensor build_l2(const trial *t, const yk_tensor *x) {
    (void)t;
    return yk_l2_normalize(x[0]);
}

static const char pytorch_l2[] = "F.normalize(a)";

static void reference_l2(const trial *t, double *y) {
    const operand *x = &t->operands[0];
    grouping g = grouping_along(x->shape, 1);
    summary lines[SUMMARY_MAX_GROUPS];
    summarize(x->values, x->count, g, lines);
    for (size_t i = 0; i < x->count; i++) {
        y[i] = x->values[i] / sqrt(lines[grouping_find(g, i)].squares);
    }
}

static const op_row rows[] = {
    {{"normalize_batch", EACH_STYLE}, OF(batch), {{{7, 3, 5, 3}}, {{3}}, {{3}}}, 0, 105},
    {{"normalize_batch.vectors"}, OF(batch), {{{4, 5, 16, 16}}, {{5}}, {{5}}}, 0, 1024},
    {{"normalize_batch.groups"}, OF(batch), {{{7, 3, 9}}, {{3}}, {{3}}}, 3, 63},
    {{"normalize_groups"}, OF(groups), {{{3, 6, 5, 3}}, {{6}}, {{6}}}, 2, 45},
    {{"normalize_layer", EACH_STYLE}, OF(layer), {{{5, 3, 15}}, {{3, 15}}, {{3, 15}}}, 0, 45},
    {{"normalize_layer.vectors"}, OF(layer), {{{33, 260}}, {{260}}, {{260}}}, 0, 260},
    {{"normalize_layer.long"}, OF(layer), {{{2, 4100}}, {{4100}}, {{4100}}}, 0, 4100},
    {{"normalize_rms"}, OF(rms), {{{5, 45}}, {{45}}}, 0, 45},
    {{"l2_normalize"}, OF(l2), {{{5, 45}}}, 0, 45},
};

const family norms_family = OP_FAMILY("norms", rows);
