/* Top-k as k rounds of reductions, so that the last axis can be cut like any other. Each round
 * takes the best of the elements that come after the last round's. */
#include "base/shape.h"
#include "ops/build.h"
#include "ops/gather.h"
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

static int find_positions(graph *g, int x, int k) {
    yk_shape shape = graph_shape(g, x);
    int last = shape.rank - 1;
    int best = graph_scalar(g, NAN);
    int rank = graph_scalar(g, 1);
    joined found[YK_MAX_TOP];
    for (int round = 0; round < k; round++) {
        int positions = build_positions(g, shape, last);
        int next = build_reduce(g, &op_greatest,
                                FORMULA(g, &op_remaining, x, positions, best, rank), 1 << last);
        rank = build_reduce(g, &op_greatest, FORMULA(g, &op_rank, x, positions, best, rank, next),
                            1 << last);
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
    int found = find_positions(g, build_cast(g, id, YK_F32), k);
    *positions = call_result(g, found);
    return call_result(g, build_gather(g, id, last, found));
}
