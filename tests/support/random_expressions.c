#include "support/random_expressions.h"

#include "base/numbers.h"
#include "base/random.h"
#include "base/shape.h"
#include "support/random_formulas.h"
#include "support/testing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_ELEMENTS 6000
#define MAX_PLANE 1024 /* fits the smallest buffer */

typedef enum leaf_kind { LEAF_PARAMETER, LEAF_F32, LEAF_BF16, LEAF_I32 } leaf_kind;
typedef enum fold_kind { FOLD_SUM, FOLD_MAX, FOLD_LOGSUMEXP } fold_kind;

static mirror *add_mirror(random_expression *e, yk_tensor tensor, yk_shape shape) {
    assert_true(e->count < MAX_MIRRORS);
    mirror *m = &e->mirrors[e->count++];
    *m = (mirror){tensor, shape, calloc((size_t)shape_elements(shape), sizeof(dual))};
    assert_non_null(m->elements);
    return m;
}

static double draw(random_expression *e) {
    return dice_throw(&e->dice, -100000, 100000) / 100000.0;
}

static const mirror *parameter(random_expression *e, yk_shape shape) {
    phrase name = phrase_format("p%d", e->count);
    yk_tensor tensor =
        yk_parameter(e->context, name.text, shape, YK_OPTIONS(yk_parameter_options, .spread = 1));
    mirror *m = add_mirror(e, tensor, shape);
    m->is_parameter = true;
    uint64_t key = random_key(0, name.text, 0, 0);
    for (int64_t i = 0; i < shape_elements(shape); i++) {
        m->elements[i] = (dual){2.0 * random_uniform(key, (uint64_t)i) - 1, draw(e)};
    }
    return m;
}

/* bf16 and i32 leaves hold -1, 0 and 1, so that their sums and products need no rounding. */
static const mirror *leaf(random_expression *e, yk_shape shape, leaf_kind kind) {
    if (kind == LEAF_PARAMETER) {
        return parameter(e, shape);
    }
    static float floats[MAX_ELEMENTS];
    static int32_t integers[MAX_ELEMENTS];
    static uint16_t halves[MAX_ELEMENTS];
    mirror *m = add_mirror(e, YK_NO_TENSOR, shape);
    for (int64_t i = 0; i < shape_elements(shape); i++) {
        integers[i] = dice_throw(&e->dice, -1, 1);
        floats[i] = kind == LEAF_F32 ? (float)draw(e) : (float)integers[i];
        uint32_t bits;
        memcpy(&bits, &floats[i], sizeof bits);
        halves[i] = (uint16_t)(bits >> 16);
        m->elements[i].value = floats[i];
    }
    m->tensor = kind == LEAF_BF16  ? yk_input(e->context, halves, YK_BF16, shape)
                : kind == LEAF_I32 ? yk_input(e->context, integers, YK_I32, shape)
                : shape.rank       ? yk_input(e->context, floats, YK_F32, shape)
                                   : yk_scalar(e->context, floats[0]);
    return m;
}

static leaf_kind float_kind(random_expression *e) {
    return dice_throw(&e->dice, 0, 1) ? LEAF_F32 : LEAF_PARAMETER;
}

static const mirror *any_leaf(random_expression *e, yk_shape shape) {
    static const leaf_kind kinds[] = {LEAF_PARAMETER, LEAF_PARAMETER, LEAF_F32,
                                      LEAF_F32,       LEAF_BF16,      LEAF_I32};
    return leaf(e, shape, kinds[dice_throw(&e->dice, 0, 5)]);
}

/* Deals the prime factors of `elements` to a random number of axes. */
static yk_shape shape_with(random_expression *e, int64_t elements) {
    yk_shape shape = {dice_throw(&e->dice, elements > 1, YK_MAX_RANK), {1, 1, 1, 1, 1, 1}};
    for (int64_t factor = 2; elements > 1; factor++) {
        for (; elements % factor == 0; elements /= factor) {
            shape.dims[dice_throw(&e->dice, 0, shape.rank - 1)] *= factor;
        }
    }
    return shape;
}

static const mirror *reshape(random_expression *e, const mirror *x, yk_shape shape) {
    mirror *m = add_mirror(e, yk_reshape(x->tensor, shape), shape);
    memcpy(m->elements, x->elements, (size_t)shape_elements(shape) * sizeof(dual));
    return m;
}

static void unravel(int64_t position, yk_shape shape, int64_t *indices) {
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        indices[axis] = position % shape.dims[axis];
        position /= shape.dims[axis];
    }
}

/* The element of `x` that is broadcast to these indices of a tensor of `rank`. */
static dual element(const mirror *x, const int64_t *indices, int rank) {
    int64_t position = 0;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        int64_t extent = x->shape.dims[axis];
        position = position * extent + indices[axis + rank - x->shape.rank] % extent;
    }
    return x->elements[position];
}

static const mirror *transpose(random_expression *e, const mirror *x, int first, int second) {
    yk_shape shape = x->shape;
    shape.dims[first] = x->shape.dims[second];
    shape.dims[second] = x->shape.dims[first];
    mirror *m = add_mirror(e, yk_transpose(x->tensor, first, second), shape);
    for (int64_t i = 0; i < shape_elements(shape); i++) {
        int64_t indices[YK_MAX_RANK] = {0};
        unravel(i, shape, indices);
        int64_t moved = indices[first];
        indices[first] = indices[second];
        indices[second] = moved;
        m->elements[i] = element(x, indices, shape.rank);
    }
    return m;
}

static dual plus(dual a, dual b) {
    return (dual){a.value + b.value, a.slope + b.slope};
}

static dual times(dual a, dual b) {
    return (dual){a.value * b.value, a.slope * b.value + a.value * b.slope};
}

/* `b` is broadcast against `a`. */
static const mirror *combine(random_expression *e, const mirror *a, const mirror *b, bool adds) {
    mirror *m = add_mirror(e, (adds ? yk_add : yk_multiply)(b->tensor, a->tensor), a->shape);
    for (int64_t i = 0; i < shape_elements(a->shape); i++) {
        int64_t indices[YK_MAX_RANK] = {0};
        unravel(i, a->shape, indices);
        m->elements[i] = (adds ? plus : times)(a->elements[i], element(b, indices, a->shape.rank));
    }
    return m;
}

static bool broadcasts_to(yk_shape small, yk_shape large) {
    bool fits = small.rank <= large.rank;
    for (int axis = 0; fits && axis < small.rank; axis++) {
        fits =
            small.dims[axis] == 1 || small.dims[axis] == large.dims[axis + large.rank - small.rank];
    }
    return fits;
}

static const mirror *partner(random_expression *e, yk_shape shape) {
    for (int attempt = 0; attempt < 3; attempt++) {
        const mirror *known = &e->mirrors[dice_throw(&e->dice, 0, e->count - 1)];
        if (broadcasts_to(known->shape, shape)) {
            return known;
        }
    }
    yk_shape small = {dice_throw(&e->dice, 0, shape.rank)};
    for (int axis = 0; axis < small.rank; axis++) {
        int64_t extent = shape.dims[axis + shape.rank - small.rank];
        small.dims[axis] = dice_throw(&e->dice, 0, 2) ? extent : 1;
    }
    return any_leaf(e, small);
}

/* x / sqrt(x^2 + 1), which keeps values small. */
static const mirror *squash(random_expression *e, const mirror *x) {
    yk_tensor wide = yk_cast(x->tensor, YK_F32);
    yk_tensor square = yk_add(yk_multiply(wide, wide), yk_scalar(e->context, 1));
    mirror *m = add_mirror(e, yk_divide(wide, yk_sqrt(square)), x->shape);
    for (int64_t i = 0; i < shape_elements(x->shape); i++) {
        dual given = x->elements[i];
        double root = hypot(given.value, 1);
        m->elements[i] = (dual){given.value / root, given.slope / (root * root * root)};
    }
    return m;
}

/* A smooth function from the table of element-wise ops, with that row's reference. */
static const mirror *apply_formula(random_expression *e, const mirror *x) {
    const formula_row *row = dice_pick_formula(&e->dice, FORMULA_SMOOTH);
    mirror *m = add_mirror(e, row->build(&x->tensor), x->shape);
    for (int64_t i = 0; i < shape_elements(x->shape); i++) {
        formula_point p = {{x->elements[i].value}};
        m->elements[i] = (dual){row->reference(p), formula_slope(row, p, 0) * x->elements[i].slope};
    }
    return m;
}

static dual fold_run(const dual *run, int64_t length, int64_t stride, fold_kind kind) {
    double most = -INFINITY;
    for (int64_t i = 0; i < length; i++) {
        most = fmax(most, run[i * stride].value);
    }
    dual total = {0};
    double weights = 0;
    for (int64_t i = 0; i < length; i++) {
        dual x = run[i * stride];
        double weight = kind == FOLD_SUM   ? 1
                        : kind == FOLD_MAX ? x.value == most
                                           : exp(x.value - most);
        total = plus(total, (dual){x.value, weight * x.slope});
        weights += weight;
    }
    return kind == FOLD_SUM
               ? total
               : (dual){kind == FOLD_MAX ? most : most + log(weights), total.slope / weights};
}

static const mirror *fold(random_expression *e, const mirror *x, int axis, fold_kind kind) {
    static yk_tensor (*const ops[])(yk_tensor, int) = {yk_sum, yk_max, yk_logsumexp};
    bool all = axis == YK_ALL_AXES;
    yk_shape shape = YK_SCALAR_SHAPE;
    for (int kept = 0; !all && kept < x->shape.rank; kept++) {
        if (kept != axis) {
            shape.dims[shape.rank++] = x->shape.dims[kept];
        }
    }
    mirror *m = add_mirror(e, ops[kind](x->tensor, axis), shape);
    int64_t length = all ? shape_elements(x->shape) : x->shape.dims[axis];
    int64_t inner = all ? 1 : shape_span(x->shape, axis + 1, x->shape.rank);
    for (int64_t i = 0; i < shape_elements(shape); i++) {
        m->elements[i] =
            fold_run(x->elements + i / inner * length * inner + i % inner, length, inner, kind);
    }
    return m;
}

static const mirror *product(random_expression *e, const mirror *x) {
    int64_t rows = shape_span(x->shape, 0, dice_throw(&e->dice, 0, x->shape.rank));
    int64_t depth = shape_elements(x->shape) / rows;
    const mirror *a = reshape(e, x, YK_SHAPE(rows, depth));
    int64_t columns = dice_throw(&e->dice, 1, (int)MIN(40, MAX_ELEMENTS / MAX(rows, depth)));
    const mirror *b = rows * rows <= MAX_ELEMENTS && dice_throw(&e->dice, 0, 2) == 0
                          ? transpose(e, a, 0, 1)
                          : leaf(e, YK_SHAPE(depth, columns), float_kind(e));
    columns = b->shape.dims[1];
    mirror *m = add_mirror(e, yk_matmul(a->tensor, b->tensor), YK_SHAPE(rows, columns));
    for (int64_t i = 0; i < rows * columns; i++) {
        for (int64_t k = 0; k < depth; k++) {
            m->elements[i] = plus(m->elements[i], times(a->elements[i / columns * depth + k],
                                                        b->elements[k * columns + i % columns]));
        }
    }
    return m;
}

/* Batch norm, with an epsilon of 1 to keep it well conditioned. */
static const mirror *normalize(random_expression *e, const mirror *x) {
    int64_t channels = x->shape.dims[1];
    int64_t inner = shape_span(x->shape, 2, x->shape.rank);
    int64_t count = x->shape.dims[0] * inner;
    const mirror *weight = any_leaf(e, YK_SHAPE(channels));
    yk_tensor y = yk_normalize_batch(yk_cast(x->tensor, YK_F32), 0, weight->tensor, weight->tensor,
                                     1, NULL, NULL);
    mirror *m = add_mirror(e, y, x->shape);
    for (int64_t c = 0; c < channels; c++) {
        dual shift = {0};
        dual squares = {0};
        for (int64_t i = 0; i < count; i++) {
            dual given = x->elements[(i / inner * channels + c) * inner + i % inner];
            shift = plus(shift, times(given, (dual){-1 / (double)count}));
            squares = plus(squares, times(times(given, given), (dual){1 / (double)count}));
        }
        dual variance = plus(squares, times(times(shift, shift), (dual){-1}));
        double root = sqrt(variance.value + 1);
        dual scale = {1 / root, -variance.slope / (2 * root * root * root)};
        for (int64_t i = 0; i < count; i++) {
            int64_t at = (i / inner * channels + c) * inner + i % inner;
            dual standard = times(plus(x->elements[at], shift), scale);
            m->elements[at] = times(plus(standard, (dual){1}), weight->elements[c]);
        }
    }
    return m;
}

/* The element of x [B, C, H, W] under a place of a square window of `size`; NULL in the padding. */
static const dual *under_window(const mirror *x, const yk_window_options *o, int size,
                                const int64_t *output, int64_t channel, int place) {
    const int64_t *dims = x->shape.dims;
    int64_t row = output[2] * o->stride - o->padding + place / size;
    int64_t column = output[3] * o->stride - o->padding + place % size;
    if (row < 0 || row >= dims[2] || column < 0 || column >= dims[3]) {
        return NULL;
    }
    return &x->elements[((output[0] * dims[1] + channel) * dims[2] + row) * dims[3] + column];
}

static dual pool_at(const mirror *x, const yk_window_options *o, int size, const int64_t *output) {
    dual best = {-INFINITY};
    for (int place = 0; place < size * size; place++) {
        const dual *found = under_window(x, o, size, output, output[1], place);
        best = found && found->value > best.value ? *found : best;
    }
    return best;
}

static dual convolve_at(const mirror *x, const mirror *filters, const yk_window_options *o,
                        const int64_t *output) {
    int size = (int)filters->shape.dims[2];
    const dual *tap = filters->elements + output[1] * shape_span(filters->shape, 1, 4);
    dual sum = {0};
    for (int64_t channel = 0; channel < x->shape.dims[1]; channel++) {
        for (int place = 0; place < size * size; place++, tap++) {
            const dual *found = under_window(x, o, size, output, channel, place);
            sum = found ? plus(sum, times(*found, *tap)) : sum;
        }
    }
    return sum;
}

/* A convolution or a max-pooling, which gives no more elements than it takes. */
static const mirror *slide(random_expression *e, const mirror *x) {
    int size = dice_throw(&e->dice, 0, 2) ? 3 : 1;
    yk_window_options o = {.stride = dice_throw(&e->dice, 1, 2), .padding = size / 2};
    yk_shape shape = x->shape;
    shape.dims[2] = DIVIDE_UP(shape.dims[2], o.stride);
    shape.dims[3] = DIVIDE_UP(shape.dims[3], o.stride);
    const mirror *filters = NULL;
    if (dice_throw(&e->dice, 0, 1) && shape.dims[1] <= MAX_ELEMENTS / (5 * 3 * 3)) {
        shape.dims[1] = MIN(shape.dims[1], 5);
        filters = leaf(e, YK_SHAPE(shape.dims[1], x->shape.dims[1], size, size), float_kind(e));
    }
    yk_tensor y =
        filters ? yk_convolve(x->tensor, filters->tensor, &o) : yk_max_pool(x->tensor, size, &o);
    mirror *m = add_mirror(e, y, shape);
    for (int64_t i = 0; i < shape_elements(shape); i++) {
        int64_t output[YK_MAX_RANK] = {0};
        unravel(i, shape, output);
        m->elements[i] =
            filters ? convolve_at(x, filters, &o, output) : pool_at(x, &o, size, output);
    }
    return m;
}

const mirror *random_expression_grow(random_expression *e) {
    static const int64_t sizes[] = {1, 2, 12, 35, 360, 1155, 2048, 4608, 5040, 6000};
    dice *d = &e->dice;
    if (e->count == 0) {
        return any_leaf(e, shape_with(e, sizes[dice_throw(d, 0, COUNT_OF(sizes) - 1)]));
    }
    const mirror *x =
        &e->mirrors[dice_throw(d, 0, 5) ? e->count - 1 : dice_throw(d, 0, e->count - 1)];
    int rank = x->shape.rank;
    int axis = dice_throw(d, -1, 4 * rank - 1);
    axis = axis < 0 ? YK_ALL_AXES : axis / 4;
    if (rank == 4 && shape_span(x->shape, 2, 4) <= MAX_PLANE && dice_throw(d, 0, 1)) {
        return slide(e, x);
    }
    int choice = dice_throw(d, 0, 9);
    if (choice < 2) {
        return reshape(e, x, shape_with(e, shape_elements(x->shape)));
    }
    if (choice < 4 && axis >= 0) {
        return transpose(e, x, axis, dice_throw(d, 0, rank - 1));
    }
    if (choice == 4) {
        return fold(e, x, axis, (fold_kind)dice_throw(d, FOLD_SUM, FOLD_LOGSUMEXP));
    }
    if (choice == 5 && yk_tensor_type(x->tensor) != YK_BF16) {
        return product(e, x);
    }
    if (choice == 6 && rank >= 2 && shape_elements(x->shape) > x->shape.dims[1]) {
        return normalize(e, x);
    }
    if (choice == 7) {
        return apply_formula(e, squash(e, x));
    }
    const mirror *other = partner(e, x->shape);
    return combine(e, x, other, dice_throw(d, 0, 1));
}

const mirror *random_expression_loss(random_expression *e) {
    const mirror *last = &e->mirrors[e->count - 1];
    const mirror *weights = leaf(e, last->shape, float_kind(e));
    const mirror *total = fold(e, combine(e, last, weights, false), YK_ALL_AXES, FOLD_SUM);
    return combine(e, total, parameter(e, YK_SCALAR_SHAPE), true);
}

void random_expression_free(random_expression *e) {
    for (int i = 0; i < e->count; i++) {
        free(e->mirrors[i].elements);
    }
}
