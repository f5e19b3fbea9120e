/* The indices are sorted once, on every device that needs them. A float sum's axis of picks is then
 * an ordinary summed axis, so the values stay on their devices and can be cut into tiles. The
 * planner merges partial results only as floats, so integers keep that axis whole. */
#include "ops/bins.h"

#include "base/numbers.h"
#include "ops/differentiate.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/lines.h"
#include "ops/sort.h"

#include <math.h>

/* One invocation may walk a bin of this length, so fewer picks need no blocks. */
#define MOST_PICKS_WITHOUT_BLOCKS 512

/* More picks are sorted in several slices. A line of the order then fits the smallest buffer that
 * Vulkan allows, and no loop has more than 8,192 trips. */
#define MOST_PICKS_AT_ONCE (1 << 23)

/* The attributes. */
enum { KIND, STAGE, BLOCK };

static bins_problem problem_of(const op_piece *piece) {
    const int32_t *attributes = piece->node->attributes.words;
    return (bins_problem){
        .kind = (bin_kind)attributes[KIND],
        .stage = (bin_stage)attributes[STAGE],
        .outer = (uint32_t)piece->output.extent[0],
        .length = (uint32_t)piece->inputs[BINS_ORDER].extent[1],
        .inner = (uint32_t)piece->output.extent[2],
        .block = (uint32_t)attributes[BLOCK],
        .first_pick = (uint32_t)piece->inputs[BINS_VALUES].start[1],
        .picks = (uint32_t)piece->inputs[BINS_VALUES].extent[1],
        .first_row = (uint32_t)piece->output.start[1],
        .rows = (uint32_t)piece->output.extent[1],
    };
}

/* Each result takes two binary searches, with two loads in each of their steps. */
static double work(const op_piece *piece) {
    bins_problem p = problem_of(piece);
    double for_line = p.rows * (ELEMENT_WORK + 4 * log2(p.length)) + (double)p.picks * ELEMENT_WORK;
    return for_line * p.outer * p.inner;
}

static bool build_launch(const kernel_target *target, const op_piece *piece, const view *operands,
                         const fused *result, launch *built) {
    bins_problem problem = problem_of(piece);
    view broadcast[BINS_OPERANDS];
    for (int i = 0; i < BINS_OPERANDS; i++) {
        broadcast[i] = lines_operand(piece, operands, i);
    }
    return bins_launch(target, &problem, broadcast, result, built);
}

/* The stage of the edges gives the gradient of all three stages, and the other two give none. */
static void gradient(graph *g, int id, int d, int *results) {
    int picked = build_gather_lines(g, d, input_of(g, id, BINS_INDICES));
    results[0] = build_batch_like(g, picked, input_of(g, id, BINS_VALUES));
}

static const op_kernel kernel = {REDUCE_SUM, .work = work, .launch = build_launch};

#define STAGE_OP(letters, ...) \
    { "scatter", OP_KERNEL, .axes = (letters), .kernel = &kernel, __VA_ARGS__ }

static const op op_float_edges = STAGE_OP("OpI,O.I,O.I->OrI", .gradient = gradient);
static const op op_float_blocks = STAGE_OP("OpI,O.I,O.I->OrI", .stops_gradient = true);
static const op op_integers = STAGE_OP("O.I,O.I,O.I->OrI", .stops_gradient = true);
static const op op_greater_integer = {"scatter", OP_ELEMENTWISE, "max($0, $1)"};

/* About the root of the picks, so that a bin's edges and its interior take equally long. */
static int32_t block_length(int64_t picks) {
    if (picks <= MOST_PICKS_WITHOUT_BLOCKS) {
        return 2 * MOST_PICKS_WITHOUT_BLOCKS; /* no block is complete */
    }
    int32_t block = 1;
    while (2 * (int64_t)block * block < picks) {
        block *= 2;
    }
    return block;
}

static int add_stage(graph *g, bin_kind kind, bin_stage stage, int values, const destinations *to) {
    yk_shape given = graph_shape(g, values);
    yk_shape picks = graph_shape(g, to->indices);
    int32_t block = block_length(picks.dims[1]);
    bool floats = kind == BIN_FLOAT_SUM;
    const op *for_floats = stage == BIN_EDGES ? &op_float_edges : &op_float_blocks;
    yk_shape shape = YK_SHAPE(MAX(given.dims[0], picks.dims[0]),
                              stage == BIN_BLOCKS ? picks.dims[1] / block : to->rows,
                              MAX(given.dims[2], picks.dims[2]));
    return graph_add(g, (node_spec){floats ? for_floats : &op_integers,
                                    floats ? YK_F32 : YK_I32,
                                    shape,
                                    {values, to->indices, to->order},
                                    {{(int32_t)kind, (int32_t)stage, block}}});
}

/* A sum over the batch stays partial, so that a table's gradient is still reduced only once. */
static int combine(graph *g, bin_kind kind, int values, int first, int second) {
    if (kind == BIN_INTEGER_MAX) {
        return build_typed(g, &op_greater_integer, YK_I32, (int[NODE_MAX_INPUTS]){first, second});
    }
    bool is_partial = kind == BIN_FLOAT_SUM && graph_node(g, values)->batch_axis == 1 &&
                      graph_node(g, first)->batch_axis < 0;
    return is_partial ? accumulate_gradient(g, first, second) : build_sum_of_two(g, first, second);
}

static int combine_slice(graph *g, bin_kind kind, int values, const destinations *to, int64_t start,
                         int64_t count) {
    destinations slice = {build_slice(g, to->indices, 1, (int)start, count), to->rows};
    return build_bins(g, kind, build_slice(g, values, 1, (int)start, count), &slice);
}

int build_bins(graph *g, bin_kind kind, int values, destinations *to) {
    int64_t picks = graph_node(g, to->indices)->dims[1];
    if (picks > INT32_MAX) {
        return graph_refuse(g, "there are 2^31 or more indices along the axis");
    }
    if (picks > MOST_PICKS_AT_ONCE) {
        int first = combine_slice(g, kind, values, to, 0, picks / 2);
        int second = combine_slice(g, kind, values, to, picks / 2, picks - picks / 2);
        return combine(g, kind, values, first, second);
    }
    to->order = to->order == NO_NODE ? build_order(g, to->indices) : to->order;
    int edges = add_stage(g, kind, BIN_EDGES, values, to);
    if (picks <= MOST_PICKS_WITHOUT_BLOCKS) {
        return edges;
    }
    int blocks = add_stage(g, kind, BIN_BLOCKS, values, to);
    return combine(g, kind, values, edges, add_stage(g, kind, BIN_INTERIOR, blocks, to));
}
