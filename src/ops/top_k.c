/* Top-k as k rounds of reductions, so that the last axis can be cut like any other. Each round
 * takes the best of the elements that come after the last round's. */
#include "base/shape.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/integers.h"
#include "ops/joins.h"
#include "ops/op_kernel.h"
#include "ops/reductions.h"

#include <math.h>
#include <yoke/indexing.h>

/* Element $0 at position $1 comes after the value $2 at the position -$3. NaNs come first. */
#define COMES_AFTER                                            \
    "((is_nan($2) ? !is_nan($0) : !is_nan($0) && $0 < $2) || " \
    "((is_nan($2) ? is_nan($0) : !is_nan($0) && $0 == $2) && TO_FLOAT($1) > -$3))"

static const op op_greatest = {"top_k", OP_REDUCE, .kernel = &(const op_kernel){REDUCE_MAX},
                               .stops_gradient = true};
static const op op_remaining = {"top_k", OP_ELEMENTWISE,
                                COMES_AFTER " ? $0 : AS_FLOAT(0xFF800000u)"};
static const op op_rank = {"top_k", OP_ELEMENTWISE,
                           COMES_AFTER " && (is_nan($4) ? is_nan($0) : $0 == $4) ? -TO_FLOAT($1) "
                                       ": LOWEST_FLOAT"};
static const op op_position = {"top_k", OP_ELEMENTWISE, "TO_INT(-$0)"};

/* The same for integers, which f32 would round. */
#define INTEGER_COMES_AFTER "($0 < $2 || ($0 == $2 && TO_FLOAT($1) > -$3))"

static const op op_remaining_integer = {"top_k", OP_ELEMENTWISE,
                                        INTEGER_COMES_AFTER " ? $0 : -2147483647 - 1"};
static const op op_integer_rank = {"top_k", OP_ELEMENTWISE,
                                   INTEGER_COMES_AFTER " && $0 == $4 ? -TO_FLOAT($1) "
                                                       ": LOWEST_FLOAT",
                                   .stops_gradient = true};

/* The greatest of the elements that come after `best`. The operands are those of COMES_AFTER. */
static int next_greatest(graph *g, const int operands[NODE_MAX_INPUTS], int32_t reduced) {
    if (graph_node(g, operands[0])->type == YK_I32) {
        return build_integer_max(g, build_typed(g, &op_remaining_integer, YK_I32, operands),
                                 reduced);
    }
    return build_reduce(g, &op_greatest, build_formula(g, &op_remaining, operands), reduced);
}

static int find_positions(graph *g, int x, int k) {
    yk_shape shape = graph_shape(g, x);
    int last = shape.rank - 1;
    bool integers = graph_node(g, x)->type == YK_I32;
    x = integers ? x : build_cast(g, x, YK_F32);
    /* Every element comes after this value at the position -1. The cast saturates. */
    int best = integers ? build_cast(g, graph_scalar(g, 0x1p31), YK_I32) : graph_scalar(g, NAN);
    int rank = graph_scalar(g, 1);
    joined found[YK_MAX_TOP];
    for (int round = 0; round < k; round++) {
        int positions = build_positions(g, shape, last);
        int next = next_greatest(g, (int[NODE_MAX_INPUTS]){x, positions, best, rank}, 1 << last);
        int ranks =
            FORMULA(g, integers ? &op_integer_rank : &op_rank, x, positions, best, rank, next);
        rank = build_reduce(g, &op_greatest, ranks, 1 << last);
        best = next;
        found[round] = (joined){
            graph_add(g, (node_spec){&op_position, YK_I32, graph_shape(g, rank), {rank}}), 1};
    }
    return build_join(g, shape, last, found, k);
}

yk_tensor yk_top_k(yk_tensor x, int k, yk_tensor *positions) {
    yk_tensor unwanted;
    positions = positions ? positions : &unwanted;
    int id;
    graph *g = call_with(__func__, 1, &x, &id);
    int last = g ? build_axis(g, id, -1) : -1;
    if (last < 0) {
        return *positions = call_failed(x, x);
    }
    yk_shape shape = graph_shape(g, id);
    if (k < 1 || k > YK_MAX_TOP || k > shape.dims[last] || shape.dims[last] > MAX_EXACT_POSITION) {
        graph_refuse(
            g,
            "k is %d and the input %s; k must be from 1 to %d, and the last axis from k to "
            "2^24 long",
            k, shape_phrase(shape).text, YK_MAX_TOP);
        return *positions = call_failed(x, x);
    }
    int found = find_positions(g, id, k);
    *positions = call_result(g, found);
    return call_result(g, build_gather(g, id, last, found));
}
