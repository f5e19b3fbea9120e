/* A merge sort with one node for each pass. The passes order positions, and a gather then moves the
 * elements, which also gives the gradient. */
#include "ops/sort.h"

#include "base/shape.h"
#include "kernels/sort.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/lines.h"

#include <yoke/indexing.h>

/* Keeps the sum of two positions within a kernel's 32 bits. */
#define MAX_LENGTH (1 << 30)

/* The attribute. */
enum { WIDTH };

/* A pass reads each position, reads its key from anywhere in the line, and stores the position. */
static double work(const op_piece *piece) {
    return 3 * ELEMENT_WORK * (double)box_elements(&piece->output);
}

static bool build_launch(const kernel_target *target, const op_piece *piece, const view *operands,
                         const fused *result, launch *built) {
    const int64_t *extent = piece->output.extent;
    sort_problem problem = {(uint32_t)extent[0], (uint32_t)extent[1], (uint32_t)extent[2],
                            (uint32_t)piece->node->attributes.words[WIDTH]};
    return sort_launch(target, &problem, &operands[0], &operands[1], result, built);
}

static const op_kernel kernel = {.work = work, .launch = build_launch};
static const op op_first_pass = {"sort", OP_KERNEL, .axes = "o.i->o.i", .kernel = &kernel};
static const op op_merge = {"sort", OP_KERNEL, .axes = "o.i,o.i->o.i", .kernel = &kernel};

int build_order(graph *g, int keys) {
    yk_shape shape = graph_shape(g, keys);
    int order = graph_add(g, (node_spec){&op_first_pass, YK_I32, shape, {keys}});
    for (int32_t width = SORT_FIRST_WIDTH; width < shape.dims[1]; width *= 2) {
        order = graph_add(g, (node_spec){&op_merge, YK_I32, shape, {keys, order}, {{width}}});
    }
    return order;
}

/* An integer with the float's order. The two zeros are equal, and all NaNs are the greatest. */
static const op op_key = {"sort", OP_ELEMENTWISE,
                          "is_nan($0) ? 2147483647 : TO_INT(FLOAT_BITS($0) & 0x7FFFFFFFu) * "
                          "(1 - 2 * TO_INT(FLOAT_BITS($0) >> 31))"};
static const op op_reversed_key = {"sort", OP_ELEMENTWISE, "~$0"};

static int keys_of(graph *g, int x, bool descending) {
    if (graph_node(g, x)->type != YK_I32) {
        x = build_typed(g, &op_key, YK_I32, (int[NODE_MAX_INPUTS]){x});
    }
    return descending ? build_typed(g, &op_reversed_key, YK_I32, (int[NODE_MAX_INPUTS]){x}) : x;
}

yk_tensor yk_sort(yk_tensor x, int axis, bool descending, yk_tensor *positions) {
    yk_tensor unwanted;
    positions = positions ? positions : &unwanted;
    int id;
    graph *g = call_with(__func__, 1, &x, &id);
    axis = g ? build_axis(g, id, axis) : -1;
    if (axis < 0) {
        return *positions = call_failed(x, x);
    }
    yk_shape shape = graph_shape(g, id);
    if (shape.dims[axis] > MAX_LENGTH) {
        graph_refuse(g, "axis %d of the input %s has more than 2^30 elements", axis,
                     shape_phrase(shape).text);
        return *positions = call_failed(x, x);
    }
    folding how = folding_of(g, id, axis);
    int lines = build_fold(g, &how, id);
    int order = build_batch_like(g, build_order(g, keys_of(g, lines, descending)), lines);
    int sorted = build_cast_like(g, build_gather_lines(g, lines, order), id);
    *positions = call_result(g, build_unfold(g, &how, order, shape));
    return call_result(g, build_unfold(g, &how, sorted, shape));
}
