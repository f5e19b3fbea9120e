/* Ops that move, pick and make elements. Nothing here rounds. */
#include "tools/check/op_row.h"

#include "base/shape.h"

#include <math.h>
#include <stdlib.h>

/* Of the views' operand. */
enum { ROWS = 5, MIDDLE = 3, LAST = 7, PLANE = MIDDLE * LAST };

enum { TOP = 3, PADDING = 2, SHIFT = 9, STEP = 3 };

static double at(const trial *t, int which, size_t index) {
    return t->operands[which].values[index];
}

static size_t extent(const trial *t, int which, int axis) {
    return (size_t)t->operands[which].shape.dims[axis];
}

/* The op of the tensors x, element i of its result, and the op in PyTorch. */
#define MOVE(name, op, value, expression)                               \
    static yk_tensor build_##name(const trial *t, const yk_tensor *x) { \
        (void)t;                                                        \
        return op;                                                      \
    }                                                                   \
    static const char pytorch_##name[] = expression;                    \
    static void reference_##name(const trial *t, double *y) {           \
        for (size_t i = 0; i < t->outcomes[0].count; i++) {             \
            y[i] = value;                                               \
        }                                                               \
    }

/* Element i of x[0] with its axes reversed. */
static double reversed(const trial *t, size_t i) {
    return at(t, 0, i % ROWS * PLANE + i / ROWS % MIDDLE * LAST + i / ROWS / MIDDLE);
}

static double joined(const trial *t, size_t i) {
    size_t first = extent(t, 0, 1);
    size_t second = extent(t, 1, 1);
    size_t row = i / (first + second);
    size_t column = i % (first + second);
    return column < first ? at(t, 0, row * first + column)
                          : at(t, 1, row * second + column - first);
}

/* Two come before the last axis, and its last one goes. */
static double padded(const trial *t, size_t i) {
    size_t width = LAST + PADDING - 1;
    return i % width < PADDING ? -2.5 : at(t, 0, i / width * LAST + i % width - PADDING);
}

/* Along the middle axis. */
static double gathered(const trial *t, size_t i) {
    size_t row = i / (extent(t, 1, 1) * LAST);
    return at(t, 0, row * PLANE + (size_t)at(t, 1, i) * LAST + i % LAST);
}

static double looked_up(const trial *t, size_t i) {
    size_t width = extent(t, 0, 1);
    return at(t, 0, (size_t)at(t, 1, i / width) * width + i % width);
}

/* The element of x[0] that has element i's place on the other axes of a result with `length`
 * elements along the row's axis. `source` maps a position along that axis, whose length in x[0] is
 * `end`. */
static double moved(const trial *t, size_t i, size_t length,
                    int64_t (*source)(const trial *t, int64_t position, int64_t end)) {
    yk_shape shape = t->operands[0].shape;
    int64_t end = shape.dims[row_number(t)];
    size_t inner = (size_t)shape_span(shape, row_number(t) + 1, shape.rank);
    size_t position = (size_t)source(t, (int64_t)(i / inner % length), end);
    return at(t, 0, (i / inner / length * (size_t)end + position) * inner + i % inner);
}

static size_t axis_length(const trial *t) {
    return extent(t, 0, row_number(t));
}

/* From element 1 on. */
static size_t stepped_length(const trial *t) {
    return DIVIDE_UP(axis_length(t) - 1, STEP);
}

#define SOURCE(name, value)                                              \
    static int64_t name(const trial *t, int64_t position, int64_t end) { \
        (void)t, (void)end;                                              \
        return value;                                                    \
    }

SOURCE(selected, (int64_t)at(t, 1, (size_t)position))
SOURCE(flipped, end - 1 - position)
SOURCE(rolled, (position + SHIFT) % end)
SOURCE(stepped, 1 + position * STEP)
SOURCE(reflected, end - 1 - llabs(end - 1 - llabs(position - PADDING)))
SOURCE(replicated, MIN(MAX(position - PADDING, 0), end - 1))
SOURCE(wrapped, (position - PADDING + end) % end)

/* The element of its line that just i mod TOP others exceed. */
static double ranked(const trial *t, size_t i) {
    size_t width = extent(t, 0, 1);
    const double *line = t->operands[0].values + i / TOP * width;
    double found = INFINITY;
    for (size_t rank = 0; rank <= i % TOP; rank++) {
        double bound = found;
        found = -INFINITY;
        for (size_t j = 0; j < width; j++) {
            found = line[j] < bound ? fmax(found, line[j]) : found;
        }
    }
    return found;
}

static yk_tensor times_constant(const trial *t, yk_tensor x) {
    const operand *factors = &t->operands[1];
    return yk_multiply(x, yk_constant(t->yk, factors->floats, YK_F32, factors->shape));
}

MOVE(reshape, yk_reshape(yk_transpose(x[0], 0, 2), YK_SHAPE(-1, LAST)), reversed(t, i),
     "a.transpose(0, 2).reshape(-1, 7)")
MOVE(flatten, yk_flatten(x[0]), at(t, 0, i), "a.flatten(1)")
MOVE(transpose, yk_transpose(x[0], 0, -1), reversed(t, i), "a.transpose(0, -1)")
MOVE(permute, yk_permute(x[0], YK_SHAPE(2, 0, 1)),
     at(t, 0, i % ((size_t)ROWS * MIDDLE) * LAST + i / ROWS / MIDDLE), "a.permute(2, 0, 1)")
MOVE(slice, yk_slice(x[0], -1, 3, 2), at(t, 0, i / 2 * LAST + 3 + i % 2), "a[..., 3:5]")
MOVE(concat, yk_concat(x, 2, 1), joined(t, i), "torch.cat([a, b], 1)")
MOVE(pad, yk_pad(x[0], -1, PADDING, -1, -2.5), padded(t, i), "F.pad(a, (2, -1), value=-2.5)")
MOVE(gather, yk_gather(x[0], 1, x[1]), gathered(t, i), "a.gather(1, b)")
MOVE(lookup, yk_lookup(x[0], x[1]), looked_up(t, i), "F.embedding(b, a)")
MOVE(select, yk_select(x[0], row_number(t), x[1]), moved(t, i, t->operands[1].count, selected),
     "a[(slice(None),) * n + (b,)]")
MOVE(flip, yk_flip(x[0], row_number(t)), moved(t, i, axis_length(t), flipped), "a.flip(n)")
MOVE(roll, yk_roll(x[0], row_number(t), -SHIFT), moved(t, i, axis_length(t), rolled),
     "a.roll(-9, n)")
MOVE(slice_step, yk_slice_step(x[0], row_number(t), 1, (int64_t)stepped_length(t), STEP),
     moved(t, i, stepped_length(t), stepped), "a[(slice(None),) * n + (slice(1, None, 3),)]")

#define PAD_EDGES(name, mode, source)                               \
    MOVE(name, yk_pad_edges(x[0], row_number(t), PADDING, 1, mode), \
         moved(t, i, axis_length(t) + PADDING + 1, source),         \
         "F.pad(a.movedim(n, -1), (2, 1), '" #name "').movedim(-1, n)")

PAD_EDGES(reflect, YK_PAD_REFLECT, reflected)
PAD_EDGES(replicate, YK_PAD_REPLICATE, replicated)
PAD_EDGES(circular, YK_PAD_CIRCULAR, wrapped)
MOVE(top_k, yk_top_k(x[0], TOP, NULL), ranked(t, i), "a.topk(3).values")
MOVE(one_hot, yk_one_hot(x[0], LAST), at(t, 0, i / LAST) == (double)(i % LAST), "F.one_hot(a, 7)")
MOVE(arange, yk_add(x[0], yk_arange(t->yk, LAST)), at(t, 0, i) + (double)(i % LAST),
     "a + torch.arange(7)")
MOVE(expand, yk_expand(x[0], YK_SHAPE(2, ROWS, MIDDLE, LAST)),
     at(t, 0, i / PLANE % ROWS * LAST + i % LAST), "a.expand(2, 5, 3, 7)")
MOVE(full, yk_multiply(x[0], yk_full(t->yk, YK_SHAPE(ROWS, MIDDLE, 1), -2.5)), at(t, 0, i) * -2.5,
     "a * torch.full((5, 3, 1), -2.5)")
MOVE(constant, times_constant(t, x[0]), at(t, 0, i) * at(t, 1, i % LAST), "a * b")
MOVE(broadcast, yk_multiply(x[0], x[1]),
     at(t, 0, i / PLANE * LAST + i % LAST) * at(t, 1, i / LAST % MIDDLE), "a * b")

#define OP(name) {#name}, OF(name)
#define BOX \
    { {ROWS, MIDDLE, LAST}, .step = COARSE }
#define INDICES(last, ...) \
    { {__VA_ARGS__}, 0, last, .integers = true }

static const op_row rows[] = {
    {OP(reshape), {BOX}},
    {OP(flatten), {BOX}},
    {{"transpose", EACH_HALF}, OF(transpose), {BOX}},
    {OP(permute), {BOX}},
    {OP(slice), {BOX}},
    {{"concat", EACH_HALF}, OF(concat), {{{5, 3}}, {{5, 8}}}},
    {OP(pad), {BOX}},
    {{"gather", EACH_STYLE}, OF(gather), {BOX, INDICES(MIDDLE - 1, ROWS, 6, LAST)}},
    {{"lookup", EACH_STYLE | EACH_HALF}, OF(lookup), {{{19, 67}}, INDICES(18, 5, 6)}},
    {{"lookup.large"}, OF(lookup), {{{3, 2}}, INDICES(2, 70001)}},
    {{"select", EACH_HALF}, OF(select), {BOX, INDICES(MIDDLE - 1, 2, 4)}, 1},
    {{"select.batch"}, OF(select), {BOX, INDICES(ROWS - 1, 7)}, 0},
    {{"select.scalar"}, OF(select), {BOX, {.high = LAST - 1, .integers = true, .scalar = true}}, 2},
    {{"select.large"}, OF(select), {{{2, 3001, 5}}, INDICES(3000, 9001)}, 1},
    {{"flip", EACH_HALF}, OF(flip), {BOX}, 2},
    {{"flip.batch"}, OF(flip), {BOX}, 0},
    {{"flip.large"}, OF(flip), {{{2, 70001}}}, 1},
    {OP(roll), {BOX}, 2},
    {{"roll.batch"}, OF(roll), {BOX}, 0},
    {{"roll.large"}, OF(roll), {{{2, 70001}}}, 1},
    {OP(slice_step), {BOX}, 2},
    {{"slice_step.batch"}, OF(slice_step), {{{11, 3}}}, 0},
    {{"slice_step.large"}, OF(slice_step), {{{2, 70002}}}, 1},
    {{"pad_edges", EACH_HALF}, OF(reflect), {BOX}, 2},
    {{"pad_edges.batch"}, OF(reflect), {BOX}, 0},
    {{"pad_edges.replicate"}, OF(replicate), {BOX}, 0},
    {{"pad_edges.circular"}, OF(circular), {BOX}, 1},
    {{"pad_edges.large"}, OF(reflect), {{{2, 70001}}}, 1},
    {OP(top_k), {{{5, 37}}}},
    {OP(one_hot), {INDICES(LAST - 1, 37)}},
    {OP(arange), {BOX}},
    {OP(expand), {{{ROWS, 1, LAST}, .step = COARSE}}},
    {OP(full), {BOX}},
    {OP(constant), {BOX, {{LAST}, .step = COARSE, .constant = true}}},
    {{"multiply.broadcast"},
     OF(broadcast),
     {{{ROWS, 1, LAST}, .step = COARSE}, {{1, MIDDLE, 1}, .step = COARSE}}},
};

const family indexing_family = OP_FAMILY("indexing", rows);
