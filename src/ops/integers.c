/* The reductions' kernels work in f32, which holds integers only up to 2^24. So an integer is
 * reduced a digit at a time, with digits so short that nothing is rounded in any order. */
#include "ops/integers.h"

#include "base/shape.h"
#include "ops/elementwise.h"
#include "ops/reductions.h"

#define EXACT_BITS 24

/* Up to so many terms are summed at once, in four digits. More are summed an axis at a time. */
#define MOST_TERMS_AT_ONCE (1 << 16)

/* Flipping the sign bit orders the integers as unsigned numbers. */
#define HIGH_HALF(x) "TO_FLOAT((TO_UINT(" x ") ^ 0x80000000u) >> 16)"

static const op op_high_half = {"max", OP_ELEMENTWISE, HIGH_HALF("$0"), .stops_gradient = true};
static const op op_low_half_of_highest = {
    "max", OP_ELEMENTWISE, HIGH_HALF("$0") " == $1 ? TO_FLOAT(TO_UINT($0) & 0xFFFFu) : 0.0f",
    .stops_gradient = true};
static const op op_join_halves = {"max", OP_ELEMENTWISE,
                                  "TO_INT(((TO_UINT($0) << 16) | TO_UINT($1)) ^ 0x80000000u)"};

/* Reverses the order. Negation would overflow at the lowest integer. */
static const op op_complement = {"min", OP_ELEMENTWISE, "~$0"};

/* The digit of $0 that starts at bit $1 and has $2 bits. */
static const op op_digit = {"sum", OP_ELEMENTWISE,
                            "TO_FLOAT((TO_UINT($0) >> TO_UINT($1)) & ((1u << TO_UINT($2)) - 1u))",
                            .stops_gradient = true};
static const op op_top_digit = {"sum", OP_ELEMENTWISE, "TO_INT($0)"};

/* Appends to $0 the sum $1 of the next lower digits, which have $2 bits. */
static const op op_append_digit = {"sum", OP_ELEMENTWISE,
                                   "TO_INT((TO_UINT($0) << TO_UINT($2)) + TO_UINT($1))"};

#define INTEGER_FORMULA(g, formula, ...) \
    build_typed(g, formula, YK_I32, (const int[NODE_MAX_INPUTS]){__VA_ARGS__})

int build_integer_max(graph *g, int x, int32_t reduced) {
    int high = build_reduce(g, &op_max, FORMULA(g, &op_high_half, x), reduced);
    int low = build_reduce(g, &op_max, FORMULA(g, &op_low_half_of_highest, x, high), reduced);
    return INTEGER_FORMULA(g, &op_join_halves, high, low);
}

int build_integer_min(graph *g, int x, int32_t reduced) {
    int reversed = build_integer_max(g, INTEGER_FORMULA(g, &op_complement, x), reduced);
    return INTEGER_FORMULA(g, &op_complement, reversed);
}

static int sum_by_digits(graph *g, int x, int32_t reduced) {
    int64_t terms = reduced_count(graph_shape(g, x), reduced);
    int bits = EXACT_BITS;
    while (terms * ((1 << bits) - 1) > 1 << EXACT_BITS) {
        bits--;
    }
    int width = graph_scalar(g, bits);
    int total = NO_NODE;
    for (int first = 31 / bits * bits; first >= 0; first -= bits) {
        int digits = FORMULA(g, &op_digit, x, graph_scalar(g, first), width);
        int sum = build_reduce(g, &op_sum, digits, reduced);
        total = total == NO_NODE ? INTEGER_FORMULA(g, &op_top_digit, sum)
                                 : INTEGER_FORMULA(g, &op_append_digit, total, sum, width);
    }
    return total;
}

int build_integer_sum(graph *g, int x, int32_t reduced) {
    yk_shape shape = graph_shape(g, x);
    if (reduced_count(shape, reduced) <= MOST_TERMS_AT_ONCE) {
        return sum_by_digits(g, x, reduced);
    }
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        if (!(reduced >> axis & 1) || shape.dims[axis] == 1) {
            continue;
        }
        if (shape.dims[axis] > 1 << EXACT_BITS) {
            return graph_refuse(g,
                                "axis %d of the input %s has more than 2^24 elements; reshape it "
                                "into two axes, and sum over both",
                                axis, shape_phrase(shape).text);
        }
        x = sum_by_digits(g, x, 1 << axis);
    }
    return x;
}
