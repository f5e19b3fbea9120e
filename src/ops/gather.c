/* The axis that is indexed counts as summed over: a part of it gives zero for the indices that lie
 * elsewhere, so a table can be cut into tiles, or divided among devices. */
#include "ops/gather.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "kernels/gather.h"
#include "ops/build.h"
#include "ops/op_kernel.h"

#include <yoke/indexing.h>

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
    return gather_launch(target, &problem, &operands[0], &operands[1], result, built);
}

static const op forms[2][2];

static int add_form(graph *g, bool scatters, bool whole_rows, yk_shape shape, int x, int indices) {
    return graph_add(
        g,
        (node_spec){
            &forms[scatters][whole_rows], YK_F32, shape, {x, indices}, {{scatters, whole_rows}}});
}

/* Gathering and scattering are each other's gradients. */
static void gradient(graph *g, int id, int d, int *results) {
    const node *n = graph_node(g, id);
    results[0] = add_form(g, !n->attributes.words[SCATTERS], n->attributes.words[WHOLE_ROWS],
                          graph_shape(g, n->inputs[0]), d, n->inputs[1]);
}

static const op_kernel kernel = {REDUCE_SUM, .work = work, .elements_read = elements_read,
                                 .parts = parts, .launch = build_launch};

#define FORM(name, letters) \
    { name, OP_KERNEL, .axes = (letters), .kernel = &kernel, .gradient = gradient }

static const op forms[2][2] = {
    {FORM("gather", "ori,opi->opi"), FORM("lookup", "ri,p->pi")},
    {FORM("gather's gradient", "opi,opi->ori"), FORM("lookup's gradient", "pi,p->ri")},
};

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

static int around_axis(graph *g, int x, int axis) {
    yk_shape s = graph_shape(g, x);
    return build_reshape(
        g, x, YK_SHAPE(shape_span(s, 0, axis), s.dims[axis], shape_span(s, axis + 1, s.rank)));
}

int build_gather(graph *g, int x, int axis, int indices) {
    int source = around_axis(g, x, axis);
    int picks = around_axis(g, indices, axis);
    return build_reshape(g, pick(g, false, graph_shape(g, picks), source, picks),
                         graph_shape(g, indices));
}

static bool check_indices(graph *g, int indices, int64_t rows) {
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
    if (axis < 0 || !check_indices(g, ids[1], graph_node(g, ids[0])->dims[axis])) {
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

yk_tensor yk_lookup(yk_tensor table, yk_tensor indices) {
    int ids[2];
    graph *g = call_with(__func__, 2, (yk_tensor[]){table, indices}, ids);
    if (!g || build_axis(g, ids[0], 0) < 0 ||
        !check_indices(g, ids[1], graph_node(g, ids[0])->dims[0])) {
        return call_failed(table, indices);
    }
    yk_shape source = graph_shape(g, ids[0]);
    yk_shape shape = graph_shape(g, ids[1]);
    if (shape.rank + source.rank - 1 > YK_MAX_RANK) {
        return call_result(g, graph_refuse(g, "the table %s and the indices %s give over %d axes",
                                           shape_phrase(source).text, shape_phrase(shape).text,
                                           YK_MAX_RANK));
    }
    yk_shape flat = YK_SHAPE(shape_elements(shape), shape_span(source, 1, source.rank));
    for (int axis = 1; axis < source.rank; axis++) {
        shape.dims[shape.rank++] = source.dims[axis];
    }
    int rows = build_reshape(g, ids[0], YK_SHAPE(source.dims[0], flat.dims[1]));
    int picks = build_reshape(g, ids[1], YK_SHAPE(flat.dims[0]));
    return call_result(g, build_reshape(g, pick(g, true, flat, rows, picks), shape));
}
