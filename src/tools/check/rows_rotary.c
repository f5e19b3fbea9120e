/* Rotary positions. The operands are x and the positions, and the number is the base. Each base is
 * a power of two whose frequencies are powers of two too, so that f32 holds every angle exactly. */
#include "base/shape.h"
#include "tools/check/op_row.h"

#include <math.h>

static yk_tensor build_rotary(const trial *t, const yk_tensor *x) {
    return yk_rotary(x[0], x[1], YK_OPTIONS(yk_rotary_options, .base = row_number(t)));
}

static const char pytorch_rotary[] =
    "half = a.shape[-1] // 2; angle = b[..., None] * n ** -(torch.arange(half).double() / half); "
    "u, v = a.chunk(2, -1); "
    "torch.cat([u * angle.cos() - v * angle.sin(), v * angle.cos() + u * angle.sin()], -1)";

/* The element of the positions that is broadcast to this row of x. */
static size_t place_of(yk_shape x, yk_shape positions, size_t row) {
    size_t place = 0;
    size_t stride = 1;
    for (int back = 1; back <= positions.rank; back++) {
        size_t extent = (size_t)positions.dims[positions.rank - back];
        size_t whole = (size_t)x.dims[x.rank - 1 - back];
        place += row % whole % extent * stride;
        stride *= extent;
        row /= whole;
    }
    return place;
}

static void reference_rotary(const trial *t, double *y) {
    const operand *x = &t->operands[0];
    const operand *positions = &t->operands[1];
    size_t half = (size_t)x->shape.dims[x->shape.rank - 1] / 2;
    for (size_t row = 0; row < x->count / (2 * half); row++) {
        double position = positions->values[place_of(x->shape, positions->shape, row)];
        for (size_t i = 0, at = 2 * half * row; i < half; i++, at++) {
            double angle = position * pow(row_number(t), -(double)i / (double)half);
            y[at] = x->values[at] * cos(angle) - x->values[at + half] * sin(angle);
            y[at + half] = x->values[at + half] * cos(angle) + x->values[at] * sin(angle);
        }
    }
}

#define POSITIONS(...) \
    { {__VA_ARGS__}, .high = 131071, .integers = true }

static const op_row rows[] = {
    {{"rotary", EACH_STYLE | EACH_HALF},
     OF(rotary),
     {{{3, 5, 2, 32}}, POSITIONS(5, 1)},
     1 << 16,
     2},
    {{"rotary.own_positions"}, OF(rotary), {{{5, 3, 7, 4}}, POSITIONS(5, 1, 7)}, 1 << 10, 2},
};

const family rotary_family = OP_FAMILY("rotary", rows);
