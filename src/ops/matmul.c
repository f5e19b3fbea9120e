#include "kernels/matmul.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "ops/build.h"
#include "ops/op_kernel.h"

#include <yoke/ops.h>

/* The operands have one rank. The attributes say whether each is stored transposed. With that in
 * the op, and not in a view before it, a weight's gradient comes out in the weight's own layout. */
static int build_matmul(graph *g, int a, bool a_transposed, int b, bool b_transposed);

static matmul_problem problem_of(const op_piece *piece) {
    int rank = piece->node->rank - 2;
    matmul_problem problem = {
        .m = (uint32_t)piece->output.extent[rank],
        .n = (uint32_t)piece->output.extent[rank + 1],
        .k = (uint32_t)piece->inputs[1].extent[rank + piece->node->attributes.transposed[1]],
        .batch_rank = rank,
        .roundable = (uint32_t)piece->node->attributes.roundable,
    };
    for (int axis = 0; axis < rank; axis++) {
        problem.batch[axis] = (uint32_t)piece->output.extent[axis];
    }
    return problem;
}

static double work(const op_piece *piece) {
    const box *b = &piece->inputs[1];
    return (double)box_elements(&piece->output) *
           (double)b->extent[b->rank - 2 + piece->node->attributes.transposed[1]];
}

static uint32_t parts(const kernel_target *target, const op_piece *piece) {
    matmul_problem problem = problem_of(piece);
    return matmul_parts(target, &problem);
}

static tensor_need need(const kernel_target *target, const op_piece *piece, int tensor) {
    (void)target, (void)piece;
    return (tensor_need){tensor >= 0 ? NEED_ALIGNED_ROWS : NEED_NOTHING};
}

static view operand_view(const op_piece *piece, const view *operands, int which) {
    int rank = piece->node->rank - 2;
    bool transposed = piece->node->attributes.transposed[which];
    view result = operands[which];
    for (int axis = 0; axis < rank; axis++) {
        result.stride[axis] *= piece->inputs[which].extent[axis] > 1;
    }
    result.stride[rank] = operands[which].stride[rank + transposed];
    result.stride[rank + 1] = operands[which].stride[rank + !transposed];
    return result;
}

static bool build_launch(const kernel_target *target, const op_piece *piece, const view *operands,
                         const fused *result, launch *built) {
    matmul_problem problem = problem_of(piece);
    view a = operand_view(piece, operands, 0);
    view b = operand_view(piece, operands, 1);
    return matmul_launch(target, &problem, &a, &b, result, built);
}

/* The second operand is usually the weight: its gradient goes first, to start its reduction. */
static void gradient(graph *g, int id, int d, int *results) {
    const node *n = graph_node(g, id);
    int a = n->inputs[0];
    int b = n->inputs[1];
    bool a_transposed = n->attributes.transposed[0];
    bool b_transposed = n->attributes.transposed[1];
    results[1] = b_transposed ? build_matmul(g, d, true, a, a_transposed)
                              : build_matmul(g, a, !a_transposed, d, false);
    results[0] = a_transposed ? build_matmul(g, b, b_transposed, d, true)
                              : build_matmul(g, d, false, b, !b_transposed);
}

static const op_kernel kernel = {REDUCE_SUM,   .need = need,   .is_product = true,
                                 .work = work, .parts = parts, .launch = build_launch};

#define FORM(batch, a, b)                                                                    \
    {                                                                                        \
        "matmul", OP_KERNEL, .axes = batch a "," batch b "->" batch "mn", .kernel = &kernel, \
                             .gradient = gradient, .factors = 1 << 0 | 1 << 1,               \
                             .reads_stored = 1 << 0 | 1 << 1                                 \
    }
#define FORMS(batch)                                                               \
    {                                                                              \
        FORM(batch, "mk", "kn"), FORM(batch, "mk", "nk"), FORM(batch, "km", "kn"), \
            FORM(batch, "km", "nk")                                                \
    }

static const op forms[MATMUL_MAX_BATCH_RANK + 1][4] = {FORMS(""), FORMS("A"), FORMS("AB"),
                                                       FORMS("ABC")};

static int build_matmul(graph *g, int a, bool a_transposed, int b, bool b_transposed) {
    if (graph_failed(g)) {
        return NO_NODE;
    }
    yk_shape left = graph_shape(g, a);
    yk_shape right = graph_shape(g, b);
    int rank = left.rank - 2;
    node_spec spec = {&forms[rank][2 * a_transposed + b_transposed],
                      YK_F32,
                      left,
                      {a, b},
                      {{a_transposed, b_transposed}}};
    for (int axis = 0; axis < rank; axis++) {
        spec.shape.dims[axis] = MAX(left.dims[axis], right.dims[axis]);
    }
    spec.shape.dims[rank] = left.dims[rank + a_transposed];
    spec.shape.dims[rank + 1] = right.dims[rank + !b_transposed];
    return graph_add(g, spec);
}

/* Steps behind a matrix's transposition, if it is one. */
static bool unwrap_transpose(const graph *g, int *id) {
    const node *n = graph_node(g, *id);
    bool transposed = n->op->kind == OP_PERMUTE && n->rank == 2 && n->attributes.order[0] == 1;
    *id = transposed ? n->inputs[0] : *id;
    return transposed;
}

static int multiply(graph *g, int a, int b) {
    bool a_transposed = unwrap_transpose(g, &a);
    bool b_transposed = unwrap_transpose(g, &b);
    return build_matmul(g, a, a_transposed, b, b_transposed);
}

/* The result's shape, for stacks of matrices of one rank. False if they do not fit. */
static bool joint_shape(yk_shape left, yk_shape right, yk_shape *joint) {
    int rank = left.rank - 2;
    bool fits = left.dims[rank + 1] == right.dims[rank];
    *joint = left;
    for (int axis = 0; axis < rank; axis++) {
        fits &=
            left.dims[axis] == right.dims[axis] || left.dims[axis] == 1 || right.dims[axis] == 1;
        joint->dims[axis] = MAX(left.dims[axis], right.dims[axis]);
    }
    joint->dims[rank + 1] = right.dims[rank + 1];
    return fits;
}

/* Gives x the shape of a stack. One with more axes than a kernel has loops for joins two. */
static int as_stack(graph *g, int x, yk_shape shape, yk_shape joint) {
    x = build_reshape(g, x, shape);
    if (shape.rank - 2 <= MATMUL_MAX_BATCH_RANK) {
        return x;
    }
    int64_t *dims = shape.dims;
    if (dims[2] * dims[3] != 1 && dims[2] * dims[3] != joint.dims[2] * joint.dims[3]) {
        dims[2] = joint.dims[2];
        dims[3] = joint.dims[3];
        x = build_expand(g, x, shape);
    }
    return build_reshape(g, x, YK_SHAPE(dims[0], dims[1], dims[2] * dims[3], dims[4], dims[5]));
}

/* A vector is a row on the left and a column on the right, and the result lacks that axis. */
static yk_shape without_vector_axes(yk_shape joint, int left_rank, int right_rank) {
    if (left_rank == 1) {
        joint.dims[joint.rank - 2] = joint.dims[joint.rank - 1];
    }
    joint.rank -= (left_rank == 1) + (right_rank == 1);
    return joint;
}

/* The batch axis if joining the rows would interleave the samples, as in [T, B, K]; else 0. With
 * that axis first, each device multiplies its own samples. */
static int inner_batch_axis(const node *n) {
    bool among_rows = n->batch_axis > 0 && n->batch_axis < n->rank - 1 && n->batch_rows > 1;
    return among_rows && shape_span(node_shape(n), 0, n->batch_axis) > 1 ? n->batch_axis : 0;
}

static yk_shape with_first_axis(yk_shape shape, int axis) {
    int64_t first = shape.dims[0];
    shape.dims[0] = shape.dims[axis];
    shape.dims[axis] = first;
    return shape;
}

yk_tensor yk_matmul(yk_tensor a, yk_tensor b) {
    int ids[2];
    graph *g = call_with(__func__, 2, (yk_tensor[]){a, b}, ids);
    if (!g) {
        return call_failed(a, b);
    }
    yk_shape first = graph_shape(g, ids[0]);
    yk_shape second = graph_shape(g, ids[1]);
    int rank = MAX(2, MAX(first.rank, second.rank));
    yk_shape left = shape_with_rank(first, rank);
    yk_shape right = shape_with_rank(second.rank == 1 ? YK_SHAPE(second.dims[0], 1) : second, rank);
    yk_shape joint;
    if (first.rank == 0 || second.rank == 0 || !joint_shape(left, right, &joint)) {
        return call_result(
            g, graph_refuse(g,
                            "the shapes %s and %s are not [..., M, K] and [..., K, N] with leading "
                            "axes that broadcast",
                            shape_phrase(first).text, shape_phrase(second).text));
    }
    /* With one matrix on the right, all rows make one product, and so does its gradient. */
    int samples = 0;
    if (shape_span(right, 0, rank - 2) == 1) {
        samples = first.rank == rank ? inner_batch_axis(graph_node(g, ids[0])) : 0;
        ids[0] = build_transpose(g, ids[0], 0, samples);
        joint = with_first_axis(joint, samples);
        left = YK_SHAPE(shape_span(left, 0, rank - 1), left.dims[rank - 1]);
        right = shape_with_rank(right, 2);
    }
    int stack = as_stack(g, ids[0], left, joint);
    int product = multiply(g, stack, as_stack(g, ids[1], right, joint));
    product = build_cast(g, product, build_float_type(g, ids[0], ids[1]));
    product = build_reshape(g, product, without_vector_axes(joint, first.rank, second.rank));
    return call_result(g, build_transpose(g, product, 0, samples));
}
