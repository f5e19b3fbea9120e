/* Scatters, sorts and cumulative sums. A row's number is its axis. Only a maximum's gradient
 * rounds, because it divides. */
#include "tools/check/op_row.h"

#include "base/shape.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* An operand as [outer, length, inner] around the row's axis. */
typedef struct lines {
    size_t length;
    size_t inner;
} lines;

static lines lines_of(const trial *t, int which) {
    yk_shape shape = t->operands[which].shape;
    return (lines){(size_t)shape.dims[row_number(t)],
                   (size_t)shape_span(shape, row_number(t) + 1, shape.rank)};
}

/* The indices have the values' shape, or one element for each slice. */
static void scatter(const trial *t, yk_scatter_mode mode, double *y) {
    const operand *indices = &t->operands[1];
    const operand *values = &t->operands[2];
    lines to = lines_of(t, 0);
    size_t picks = lines_of(t, 2).length;
    memcpy(y, t->operands[0].values, t->operands[0].count * sizeof *y);
    for (size_t i = 0; i < values->count; i++) {
        size_t row = (size_t)indices->values[indices->shape.rank > 1 ? i : i / to.inner % picks];
        double *place = &y[(i / to.inner / picks * to.length + row) * to.inner + i % to.inner];
        double value = values->values[i];
        const double results[] = {value, *place + value, fmax(*place, value), fmin(*place, value)};
        *place = results[mode];
    }
}

#define SCATTER(name, function, mode, expression)                       \
    static yk_tensor build_##name(const trial *t, const yk_tensor *x) { \
        return function(x[0], row_number(t), x[1], x[2], mode);         \
    }                                                                   \
    static const char pytorch_##name[] = expression;                    \
    static void reference_##name(const trial *t, double *y) {           \
        scatter(t, mode, y);                                            \
    }

SCATTER(replace, yk_scatter, YK_SCATTER_REPLACE, "a.scatter(n, b, c)")
SCATTER(add, yk_scatter, YK_SCATTER_ADD, "a.scatter_add(n, b, c)")
SCATTER(max, yk_scatter, YK_SCATTER_MAX, "a.scatter_reduce(n, b, c, 'amax')")
SCATTER(min, yk_scatter, YK_SCATTER_MIN, "a.scatter_reduce(n, b, c, 'amin')")
SCATTER(copy_slices, yk_scatter_slices, YK_SCATTER_REPLACE, "a.index_copy(n, b, c)")
SCATTER(add_slices, yk_scatter_slices, YK_SCATTER_ADD, "a.index_add(n, b, c)")
SCATTER(max_slices, yk_scatter_slices, YK_SCATTER_MAX, "a.index_reduce(n, b, c, 'amax')")

static yk_tensor build_cumsum(const trial *t, const yk_tensor *x) {
    return yk_cumsum(x[0], row_number(t));
}

static const char pytorch_cumsum[] = "a.cumsum(n)";

static void reference_cumsum(const trial *t, double *y) {
    lines x = lines_of(t, 0);
    for (size_t i = 0; i < t->operands[0].count; i++) {
        y[i] = t->operands[0].values[i] + (i / x.inner % x.length ? y[i - x.inner] : 0);
    }
}

typedef struct ranked {
    double key;
    size_t position;
} ranked;

static int compare_ranked(const void *first, const void *second) {
    const ranked *a = first;
    const ranked *b = second;
    if (a->key != b->key) {
        return a->key < b->key ? -1 : 1;
    }
    return a->position < b->position ? -1 : 1;
}

/* `sign` is -1 for a descending order. For lack of memory it leaves y alone, and the check fails.
 */
static void sort(const trial *t, double sign, bool gives_positions, double *y) {
    const operand *x = &t->operands[0];
    lines along = lines_of(t, 0);
    ranked *line = calloc(along.length, sizeof *line);
    for (size_t l = 0; line && l < x->count / along.length; l++) {
        size_t first = l / along.inner * along.length * along.inner + l % along.inner;
        for (size_t i = 0; i < along.length; i++) {
            line[i] = (ranked){sign * x->values[first + i * along.inner], i};
        }
        qsort(line, along.length, sizeof *line, compare_ranked);
        for (size_t i = 0; i < along.length; i++) {
            y[first + i * along.inner] =
                gives_positions ? (double)line[i].position : sign * line[i].key;
        }
    }
    free(line);
}

static yk_tensor build_sort(const trial *t, const yk_tensor *x) {
    return yk_sort(x[0], row_number(t), false, NULL);
}

static const char pytorch_sort[] = "a.sort(dim=n, stable=True).values";

static void reference_sort(const trial *t, double *y) {
    sort(t, 1, false, y);
}

static yk_tensor build_positions(const trial *t, const yk_tensor *x) {
    yk_tensor positions;
    yk_sort(x[0], row_number(t), true, &positions);
    return positions;
}

static const char pytorch_positions[] = "a.argsort(dim=n, descending=True, stable=True)";

static void reference_positions(const trial *t, double *y) {
    sort(t, -1, true, y);
}

#define EXACT(...) \
    { {__VA_ARGS__}, .step = COARSE }
#define INDICES(last, ...) \
    { {__VA_ARGS__}, 0, last, .integers = true }
#define INTEGERS(...) \
    { {__VA_ARGS__}, -99, 99, .integers = true }

/* The gradient of an overwritten value is by design no derivative, so tests/ops/expressions has the
 * rows for the gradient of replacing values. Constants also let a sort have ties. */
#define FIXED(...) \
    { {__VA_ARGS__}, .step = COARSE, .constant = true }

static const op_row rows[] = {
    {{"scatter", EACH_HALF}, OF(replace), {EXACT(5, 6, 3), INDICES(5, 5, 7, 3), FIXED(5, 7, 3)}, 1},
    {{"scatter.add", EACH_HALF}, OF(add), {EXACT(5, 6, 3), INDICES(4, 7, 6, 3), EXACT(7, 6, 3)}, 0},
    {{"scatter.max"}, OF(max), {{{5, 6, 3}}, INDICES(5, 5, 7, 3), {{5, 7, 3}}}, 1, .terms = 1},
    {{"scatter.min"}, OF(min), {{{5, 6, 3}}, INDICES(4, 7, 6, 3), {{7, 6, 3}}}, 0, .terms = 1},
    {{"scatter.integers"}, OF(add), {INTEGERS(5), INDICES(4, 700), INTEGERS(700)}},
    {{"scatter.least_integers"}, OF(min), {INTEGERS(5, 9), INDICES(8, 5, 19), INTEGERS(5, 19)}, 1},
    {{"scatter.large"}, OF(add), {EXACT(2, 301), INDICES(299, 2, 70001), EXACT(2, 70001)}, 1},
    {{"scatter_slices"}, OF(copy_slices), {EXACT(9, 7), INDICES(8, 11), FIXED(11, 7)}},
    {{"scatter_slices.add", EACH_STYLE},
     OF(add_slices),
     {EXACT(9, 7), INDICES(8, 11), EXACT(11, 7)}},
    {{"scatter_slices.add_across"},
     OF(add_slices),
     {EXACT(5, 6, 3), INDICES(5, 4), EXACT(5, 4, 3)},
     1},
    {{"scatter_slices.max"},
     OF(max_slices),
     {{{5, 6, 3}}, INDICES(5, 9), {{5, 9, 3}}},
     1,
     .terms = 1},
    {{"scatter_slices.large"},
     OF(add_slices),
     {EXACT(40001, 5), INDICES(40000, 70001), EXACT(70001, 5)}},
    {{"cumsum", EACH_HALF}, OF(cumsum), {EXACT(5, 6, 3)}, 1},
    {{"cumsum.batch"}, OF(cumsum), {EXACT(131, 3)}, 0},
    {{"cumsum.integers"}, OF(cumsum), {INTEGERS(5, 192)}, 1},
    {{"cumsum.large"}, OF(cumsum), {EXACT(2, 70001)}, 1},
    {{"sort"}, OF(sort), {{{5, 37, 2}}}, 1},
    {{"sort.batch"}, OF(sort), {{{19, 3}}}, 0},
    {{"sort.positions", EACH_HALF}, OF(positions), {FIXED(5, 131)}, 1},
    {{"sort.large"}, OF(positions), {INTEGERS(2, 70001)}, 1},
};

const family scatters_family = OP_FAMILY("scatters", rows);
