/* Cumulative sums. A kernel sums along short lines. A long line is cut into blocks, and each block
 * is raised by the cumulative sum of the earlier blocks' totals. Nothing is ever subtracted, so an
 * infinity or a NaN reaches only later elements. */
#include "kernels/scan.h"
#include "base/numbers.h"
#include "ops/elementwise.h"
#include "ops/joins.h"
#include "ops/lines.h"

#include <yoke/indexing.h>

#define BLOCK_LENGTH 64

/* The attribute. */
enum { BACKWARD };

static double work(const op_piece *piece) {
    return ELEMENT_WORK * (double)box_elements(&piece->output);
}

static bool build_launch(const kernel_target *target, const op_piece *piece, const view *operands,
                         const fused *result, launch *built) {
    const int64_t *extent = piece->output.extent;
    scan_problem problem = {(uint32_t)extent[0], (uint32_t)extent[1], (uint32_t)extent[2],
                            piece->node->attributes.words[BACKWARD]};
    return scan_launch(target, &problem, &operands[0], result, built);
}

static const op op_scan;

static yk_dtype type_of_sums(const graph *g, int x) {
    return graph_node(g, x)->type == YK_I32 ? YK_I32 : YK_F32;
}

static int scan_short_lines(graph *g, int x, bool backward) {
    return graph_add(
        g, (node_spec){&op_scan, type_of_sums(g, x), graph_shape(g, x), {x}, {{backward}}});
}

static void gradient(graph *g, int id, int d, int *results) {
    int sums = scan_short_lines(g, d, !graph_node(g, id)->attributes.words[BACKWARD]);
    results[0] = build_batch_like(g, sums, input_of(g, id, 0));
}

static const op_kernel kernel = {.work = work, .launch = build_launch};
static const op op_scan = {"cumsum", OP_KERNEL, .axes = "o.i->o.i", .kernel = &kernel,
                           .gradient = gradient};

static int pad_with_zeros(graph *g, int lines, int64_t before, int64_t after) {
    const node *n = graph_node(g, lines);
    joined parts[] = {{build_filler(g, n->type, 0), before + after}, {lines, n->dims[1]}};
    return build_join(g, node_shape(n), 1, before ? parts : (joined[]){parts[1], parts[0]}, 2);
}

static int scan_lines(graph *g, int x) {
    yk_shape shape = graph_shape(g, x);
    int64_t outer = shape.dims[0];
    int64_t length = shape.dims[1];
    int64_t inner = shape.dims[2];
    if (length <= SCAN_MAX_LENGTH) {
        return scan_short_lines(g, x, false);
    }
    int64_t blocks = DIVIDE_UP(length, BLOCK_LENGTH);
    int64_t padded = blocks * BLOCK_LENGTH;
    x = padded > length ? pad_with_zeros(g, x, 0, padded - length) : x;
    x = build_reshape(g, x, YK_SHAPE(outer * blocks, BLOCK_LENGTH, inner));
    int within = build_reshape(g, scan_short_lines(g, x, false),
                               YK_SHAPE(outer, blocks, BLOCK_LENGTH, inner));

    int totals = build_slice(g, build_slice(g, within, 2, BLOCK_LENGTH - 1, 1), 1, 0, blocks - 1);
    int earlier = scan_lines(g, build_reshape(g, totals, YK_SHAPE(outer, blocks - 1, inner)));
    earlier = build_reshape(g, pad_with_zeros(g, earlier, 1, 0), YK_SHAPE(outer, blocks, 1, inner));
    int sums = build_sum_of_two(g, within, earlier);
    return build_slice(g, build_reshape(g, sums, YK_SHAPE(outer, padded, inner)), 1, 0, length);
}

yk_tensor yk_cumsum(yk_tensor x, int axis) {
    int id;
    graph *g = call_with(__func__, 1, &x, &id);
    axis = g ? build_axis(g, id, axis) : -1;
    if (axis < 0) {
        return call_failed(x, x);
    }
    folding how = folding_of(g, id, axis);
    int sums = build_unfold(g, &how, scan_lines(g, build_fold(g, &how, id)), graph_shape(g, id));
    return call_result(g, build_batch_like(g, build_cast(g, sums, graph_node(g, id)->type), id));
}
