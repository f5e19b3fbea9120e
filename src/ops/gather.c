/* The axis that is indexed counts as summed over: a part of it gives zero for the indices that lie
 * elsewhere, so a table can be cut into tiles, or divided among devices.
 *
 * The gradient sums the picked elements back. The kernels here do that by searching all the picks
 * for each row, or for each block of rows. Where that would cost more than a sort, the sum is left
 * to ops/bins.c. */
#include "ops/gather.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "kernels/gather.h"
#include "ops/elementwise.h"
#include "ops/lines.h"

#include <math.h>
#include <yoke/indexing.h>

/* What the further launches of the sorted method count as, in multiply-adds. */
#define SORTING_OVERHEAD 0x1p22

/* Devices and micro-batches divide the search for an embedding's gradient, but each of them makes a
 * whole table. Their number is unknown while a step is recorded, so this is a guess. */
#define ASSUMED_BATCH_PARTS 8

/* The attributes. */
enum { SCATTERS, WHOLE_ROWS };

static gather_problem problem_of(const op_piece *piece) {
    bool scatters = piece->node->attributes.words[SCATTERS];
    bool whole_rows = piece->node->attributes.words[WHOLE_ROWS];
    const box *source = scatters ? &piece->output : &piece->inputs[0];
    int axis = whole_rows ? 0 : 1;
    return (gather_problem){
        .scatters = scatters,
        .whole_rows = whole_rows,
        .outer = whole_rows ? 1 : (uint32_t)source->extent[0],
        .rows = (uint32_t)source->extent[axis],
        .picks = (uint32_t)piece->inputs[1].extent[axis],
        .inner = (uint32_t)source->extent[axis + 1],
        .first_row = (uint32_t)source->start[axis],
    };
}

static double work(const op_piece *piece) {
    gather_problem p = problem_of(piece);
    double searched = p.scatters ? p.picks * (p.whole_rows ? 1.0 / 64 : 2) : 0;
    return (double)box_elements(&piece->output) * (ELEMENT_WORK + searched);
}

/* A gather reads no more of its table than it gives. */
static uint64_t elements_read(const op_piece *piece, int operand) {
    int64_t all = box_elements(&piece->inputs[operand]);
    bool is_table = operand == 0 && !piece->node->attributes.words[SCATTERS];
    return (uint64_t)(is_table ? MIN(all, box_elements(&piece->output)) : all);
}

static uint32_t parts(const kernel_target *target, const op_piece *piece) {
    gather_problem problem = problem_of(piece);
    return gather_parts(target, &problem);
}

static bool build_launch(const kernel_target *target, const op_piece *piece, const view *operands,
                         const fused *result, launch *built) {
    gather_problem problem = problem_of(piece);
    view indices = problem.whole_rows ? operands[1] : lines_operand(piece, operands, 1);
    return gather_launch(target, &problem, &operands[0], &indices, result, built);
}

static const op forms[2][2];

static int add_form(graph *g, bool scatters, bool whole_rows, yk_shape shape, int x, int indices) {
    return graph_add(
        g,
        (node_spec){
            &forms[scatters][whole_rows], YK_F32, shape, {x, indices}, {{scatters, whole_rows}}});
}

/* The multiply-adds of the searching kernels, beyond their loads of values and their stores. */
static double searching_work(yk_shape values, int64_t rows, bool whole_rows) {
    if (!whole_rows) {
        return 2 * (double)rows * (double)shape_elements(values);
    }
    int64_t down = DIVIDE_UP(rows, GATHER_BLOCK_ROWS);
    int64_t across = DIVIDE_UP(values.dims[2], GATHER_BLOCK_COLUMNS);
    return 3 * (double)down * (double)across * (double)values.dims[1];
}

/* The sorted method reads the values once too, but makes about four more passes over its result. It
 * makes them for each of the `parts` into which the picks are divided. */
static bool sorting_pays(const graph *g, int values, const destinations *to, bool whole_rows,
                         int parts) {
    yk_shape given = graph_shape(g, values);
    double results = (double)given.dims[0] * (double)to->rows * (double)given.dims[2];
    double indices = (double)shape_elements(graph_shape(g, to->indices));
    double elements = 4 * parts * results + indices * log2((double)given.dims[1]);
    return searching_work(given, to->rows, whole_rows) > SORTING_OVERHEAD + ELEMENT_WORK * elements;
}

/* The gradient of a gather. The shape and the operands have the axes of that gather's form. */
static int sum_back(graph *g, bool whole_rows, yk_shape shape, int values, int indices) {
    destinations to = {indices, shape.dims[whole_rows ? 0 : 1]};
    int lines = values;
    if (whole_rows) {
        yk_shape picked = graph_shape(g, values);
        lines = build_reshape(g, values, shape_with_rank(picked, 3));
        to.indices = build_reshape(g, indices, YK_SHAPE(1, picked.dims[0], 1));
    }
    int parts = graph_node(g, lines)->batch_axis == 1 ? ASSUMED_BATCH_PARTS : 1;
    return sorting_pays(g, lines, &to, whole_rows, parts)
               ? build_reshape(g, build_bins(g, BIN_FLOAT_SUM, lines, &to), shape)
               : add_form(g, true, whole_rows, shape, values, indices);
}

/* Gathering and scattering are each other's gradients. */
static void gradient(graph *g, int id, int d, int *results) {
    const node *n = graph_node(g, id);
    bool whole_rows = n->attributes.words[WHOLE_ROWS];
    yk_shape shape = graph_shape(g, n->inputs[0]);
    int moved = n->attributes.words[SCATTERS]
                    ? add_form(g, false, whole_rows, shape, d, n->inputs[1])
                    : sum_back(g, whole_rows, shape, d, n->inputs[1]);
    results[0] = build_batch_like(g, moved, n->inputs[0]);
}

static void gradient_by_gather(graph *g, int id, int d, int *results) {
    const node *n = graph_node(g, id);
    bool is_own_inverse = n->inputs[1] == n->inputs[2];
    int moved = is_own_inverse ? build_gather_both_ways(g, d, n->inputs[1], n->inputs[1])
                               : build_gather_lines(g, d, n->inputs[2]);
    results[0] = build_batch_like(g, moved, n->inputs[0]);
}

static const op_kernel kernel = {REDUCE_SUM, .work = work, .elements_read = elements_read,
                                 .parts = parts, .launch = build_launch};

#define FORM(name, letters)                                                          \
    {                                                                                \
        name, OP_KERNEL, .axes = (letters), .kernel = &kernel, .gradient = gradient, \
                         .reads_stored = 1 << 0                                      \
    }

static const op forms[2][2] = {
    {FORM("gather", "OrI,OpI->OpI"), FORM("lookup", "ri,p->pi")},
    {FORM("gather's gradient", "OpI,OpI->OrI"), FORM("lookup's gradient", "pi,p->ri")},
};

/* Only the gradient reads the third operand. */
static const op op_both_ways = {"gather", OP_KERNEL, .axes = "OrI,OpI,OrI->OpI", .kernel = &kernel,
                                .gradient = gradient_by_gather};

static const op op_low_half = {"gather", OP_ELEMENTWISE, "TO_FLOAT(TO_UINT($0) & 65535u)"};
static const op op_high_half = {"gather", OP_ELEMENTWISE, "TO_FLOAT(TO_UINT($0) >> 16)"};
static const op op_join_halves = {"gather", OP_ELEMENTWISE,
                                  "TO_INT(TO_UINT($0) | (TO_UINT($1) << 16))"};

/* Kernels compute in f32, which holds half of an integer exactly. */
static int pick(graph *g, bool whole_rows, yk_shape shape, int x, int indices) {
    yk_dtype type = graph_node(g, x)->type;
    if (type != YK_I32) {
        return build_cast(g, add_form(g, false, whole_rows, shape, x, indices), type);
    }
    int low = add_form(g, false, whole_rows, shape, FORMULA(g, &op_low_half, x), indices);
    int high = add_form(g, false, whole_rows, shape, FORMULA(g, &op_high_half, x), indices);
    return graph_add(g, (node_spec){&op_join_halves, YK_I32, shape, {low, high}});
}

static yk_shape picked_shape(const graph *g, int x, int indices) {
    yk_shape shape = graph_shape(g, x);
    shape.dims[1] = graph_node(g, indices)->dims[1];
    return shape;
}

int build_gather_lines(graph *g, int x, int indices) {
    return pick(g, false, picked_shape(g, x, indices), x, indices);
}

int build_gather_both_ways(graph *g, int x, int indices, int back) {
    yk_dtype type = graph_node(g, x)->type;
    if (type == YK_I32) {
        return build_gather_lines(g, x, indices);
    }
    node_spec spec = {&op_both_ways, YK_F32, picked_shape(g, x, indices), {x, indices, back}};
    return build_cast(g, graph_add(g, spec), type);
}

int build_gather(graph *g, int x, int axis, int indices) {
    folding how = folding_of(g, x, axis);
    int source = build_fold(g, &how, x);
    int picked = build_gather_lines(g, source, build_fold(g, &how, indices));
    return build_unfold(g, &how, picked, graph_shape(g, indices));
}

int build_scatter_sum(graph *g, int values, destinations *to) {
    bool integers = graph_node(g, values)->type == YK_I32;
    yk_shape given = graph_shape(g, values);
    bool whole_rows = given.dims[0] == 1 && graph_node(g, to->indices)->dims[2] == 1;
    if (integers || sorting_pays(g, values, to, whole_rows, 1)) {
        return build_bins(g, integers ? BIN_INTEGER_SUM : BIN_FLOAT_SUM, values, to);
    }
    yk_shape shape = YK_SHAPE(given.dims[0], to->rows, given.dims[2]);
    if (!whole_rows) {
        return add_form(g, true, false, shape, values, to->indices);
    }
    int rows = build_reshape(g, values, shape_last(given, 2));
    int picks = build_reshape(g, to->indices, YK_SHAPE(given.dims[1]));
    return build_reshape(g, add_form(g, true, true, shape_last(shape, 2), rows, picks), shape);
}

bool gather_check_indices(graph *g, int indices, int64_t rows) {
    const node *n = graph_node(g, indices);
    if (n->type != YK_I32) {
        graph_refuse(g, "the indices %s are %s, not i32", shape_phrase(node_shape(n)).text,
                     dtype_name(n->type));
    } else if (rows > INT32_MAX) {
        graph_refuse(g, "the indexed axis has 2^31 or more elements");
    } else if (!LIST_TRY_ADD(g->label_checks, (label_check){indices, rows, g->call})) {
        graph_fail_memory(g);
    }
    return !graph_failed(g);
}

yk_tensor yk_gather(yk_tensor x, int axis, yk_tensor indices) {
    int ids[2];
    graph *g = call_with(__func__, 2, (yk_tensor[]){x, indices}, ids);
    axis = g ? build_axis(g, ids[0], axis) : -1;
    if (axis < 0 || !gather_check_indices(g, ids[1], graph_node(g, ids[0])->dims[axis])) {
        return call_failed(x, indices);
    }
    yk_shape source = graph_shape(g, ids[0]);
    yk_shape picks = graph_shape(g, ids[1]);
    for (int other = 0; other < source.rank; other++) {
        if (picks.rank != source.rank ||
            (other != axis && picks.dims[other] > source.dims[other])) {
            graph_refuse(g, "the indices %s do not fit within the input %s beside axis %d",
                         shape_phrase(picks).text, shape_phrase(source).text, axis);
            return call_failed(x, indices);
        }
        ids[0] = other == axis ? ids[0] : build_slice(g, ids[0], other, 0, picks.dims[other]);
    }
    return call_result(g, build_gather(g, ids[0], axis, ids[1]));
}

/* The shape of x, with the axes of the indices in the place of `axis`. False if those are too many.
 */
static bool find_selected_shape(graph *g, int x, int axis, int indices, yk_shape *shape) {
    yk_shape source = graph_shape(g, x);
    yk_shape picks = graph_shape(g, indices);
    if (source.rank + picks.rank - 1 > YK_MAX_RANK) {
        graph_refuse(g, "the table %s and the indices %s give over %d axes",
                     shape_phrase(source).text, shape_phrase(picks).text, YK_MAX_RANK);
        return false;
    }
    *shape = (yk_shape){0};
    for (int other = 0; other < source.rank; other++) {
        for (int own = 0; own < (other == axis ? picks.rank : 1); own++) {
            shape->dims[shape->rank++] = other == axis ? picks.dims[own] : source.dims[other];
        }
    }
    return true;
}

static int select_rows(graph *g, int table, int indices, yk_shape shape) {
    yk_shape source = graph_shape(g, table);
    yk_shape flat =
        YK_SHAPE(shape_elements(graph_shape(g, indices)), shape_span(source, 1, source.rank));
    int rows = build_reshape(g, table, YK_SHAPE(source.dims[0], flat.dims[1]));
    int picks = build_reshape(g, indices, YK_SHAPE(flat.dims[0]));
    return build_reshape(g, pick(g, true, flat, rows, picks), shape);
}

static int select_slices(graph *g, int x, int axis, int indices, yk_shape shape) {
    if (axis == 0 && graph_node(g, x)->batch_axis <= 1) {
        return select_rows(g, x, indices, shape);
    }
    folding how = folding_of(g, x, axis);
    int picks = build_reshape(g, indices, YK_SHAPE(1, shape_elements(graph_shape(g, indices)), 1));
    return build_unfold(g, &how, build_gather_lines(g, build_fold(g, &how, x), picks), shape);
}

yk_tensor yk_lookup(yk_tensor table, yk_tensor indices) {
    int ids[2];
    yk_shape shape;
    graph *g = call_with(__func__, 2, (yk_tensor[]){table, indices}, ids);
    if (!g || build_axis(g, ids[0], 0) < 0 ||
        !gather_check_indices(g, ids[1], graph_node(g, ids[0])->dims[0]) ||
        !find_selected_shape(g, ids[0], 0, ids[1], &shape)) {
        return call_failed(table, indices);
    }
    return call_result(g, select_rows(g, ids[0], ids[1], shape));
}

yk_tensor yk_select(yk_tensor x, int axis, yk_tensor indices) {
    int ids[2];
    yk_shape shape;
    graph *g = call_with(__func__, 2, (yk_tensor[]){x, indices}, ids);
    axis = g ? build_axis(g, ids[0], axis) : -1;
    if (axis < 0 || !gather_check_indices(g, ids[1], graph_node(g, ids[0])->dims[axis]) ||
        !find_selected_shape(g, ids[0], axis, ids[1], &shape)) {
        return call_failed(x, indices);
    }
    int selected = build_cast_like(g, select_slices(g, ids[0], axis, ids[1], shape), ids[0]);
    bool picks_samples =
        graph_node(g, ids[0])->batch_axis == axis && graph_node(g, ids[1])->rank > 0;
    return call_result(g, picks_samples ? build_batch_like(g, selected, ids[0]) : selected);
}
