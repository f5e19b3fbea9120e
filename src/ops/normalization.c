/* Batch normalisation. Each pass has one reduction, and so one exchange between devices. */
#include "base/shape.h"
#include "ops/build.h"
#include "ops/op_kernel.h"

#include <math.h>
#include <yoke/ops.h>

enum { X, MEAN, INVERSE_DEVIATION, WEIGHT, BIAS }; /* op_normalize's inputs */

/* op_normalize's rule accounts for how the statistics depend on x. */
static const op op_moments = {"moments", OP_REDUCE, .kernel = &(const op_kernel){REDUCE_MOMENTS},
                              .stops_gradient = true};
static const op op_two_sums = {"batch norm's sums", OP_REDUCE,
                               .kernel = &(const op_kernel){REDUCE_SUM}};
static const op op_inverse_deviation = {"inverse deviation", OP_ELEMENTWISE, "rsqrt($0 / $1 + $2)"};
static const op op_standardize = {"batch norm's gradient", OP_ELEMENTWISE, "($0 - $1) * $2"};
static const op op_input_gradient = {"batch norm's gradient", OP_ELEMENTWISE,
                                     "($0 - ($1 + $2 * $3) * $4) * $5"};

/* All axes but the channels. */
static int32_t reduced_axes(yk_shape shape) {
    return ((1 << shape.rank) - 1) & ~2;
}

static double values_per_channel(yk_shape shape) {
    return (double)shape.dims[0] * (double)shape_span(shape, 2, shape.rank);
}

/* [rows, C, 1, ...] */
static yk_shape channel_shape(yk_shape shape, int64_t rows) {
    for (int axis = 2; axis < shape.rank; axis++) {
        shape.dims[axis] = 1;
    }
    shape.dims[0] = rows;
    return shape;
}

static int standardized(graph *g, const int32_t *in) {
    return FORMULA(g, &op_standardize, in[X], in[MEAN], in[INVERSE_DEVIATION]);
}

static void gradient(graph *g, int id, int d, int *results) {
    const int32_t *in = graph_node(g, id)->inputs;
    yk_shape shape = graph_shape(g, id);
    int product = FORMULA(g, &op_multiply, d, standardized(g, in));
    int sums = graph_add(
        g, (node_spec){
               &op_two_sums, YK_F32, channel_shape(shape, 2), {d, product}, {reduced_axes(shape)}});
    results[BIAS] = build_slice(g, sums, 0, 0, 1);
    results[WEIGHT] = build_slice(g, sums, 0, 1, 1);
    int scale = FORMULA(g, &op_multiply, in[WEIGHT], in[INVERSE_DEVIATION]);
    int again = standardized(g, in); /* a node with one user is fused, and never stored */
    results[X] = FORMULA(g, &op_input_gradient, d, results[BIAS], again, results[WEIGHT],
                         graph_scalar(g, 1 / values_per_channel(shape)), scale);
}

static const op op_normalize = {"batch norm", OP_ELEMENTWISE, "($0 - $1) * ($2 * $3) + $4",
                                .gradient = gradient};

static bool check(graph *g, const int *ids, double epsilon) {
    yk_shape shape = graph_shape(g, ids[0]);
    yk_shape channels = YK_SHAPE(shape.dims[1]);
    if (shape.rank < 2) {
        graph_refuse(g, "the input %s is not [B, C, ...]", shape_phrase(shape).text);
    } else if (!shape_equal(graph_shape(g, ids[1]), channels) ||
               !shape_equal(graph_shape(g, ids[2]), channels)) {
        graph_refuse(g, "the input %s needs a weight and a bias of %s, not %s and %s",
                     shape_phrase(shape).text, shape_phrase(channels).text,
                     shape_phrase(graph_shape(g, ids[1])).text,
                     shape_phrase(graph_shape(g, ids[2])).text);
    } else if (values_per_channel(shape) < 2) {
        graph_refuse(g, "the input %s has one value in each channel, which has no variance",
                     shape_phrase(shape).text);
    } else if (!isfinite(epsilon) || epsilon < 0) {
        graph_refuse(g, "epsilon is %g, and must be 0 or more", epsilon);
    }
    return !graph_failed(g);
}

yk_tensor yk_normalize_batch(yk_tensor x, yk_tensor weight, yk_tensor bias, double epsilon,
                             yk_tensor *mean, yk_tensor *variance) {
    int ids[3];
    graph *g = call_with(__func__, 3, (yk_tensor[]){x, weight, bias}, ids);
    yk_tensor unwanted;
    mean = mean ? mean : &unwanted;
    variance = variance ? variance : &unwanted;
    if (!g || !check(g, ids, epsilon)) {
        return *mean = *variance = call_failed(x, weight);
    }
    yk_shape shape = graph_shape(g, ids[0]);
    yk_shape channels = graph_shape(g, ids[1]);
    double count = values_per_channel(shape);
    yk_dtype type = build_float_type(g, ids[0], ids[0]);
    int in[NODE_MAX_INPUTS] = {type == YK_BF16 ? ids[0] : build_cast(g, ids[0], YK_F32)};

    int moments = graph_add(g, (node_spec){&op_moments,
                                           YK_F32,
                                           channel_shape(shape, MOMENT_COMPONENTS),
                                           {in[X]},
                                           {reduced_axes(shape)}});
    in[MEAN] = build_slice(g, moments, 0, 1, 1);
    int squares = build_slice(g, moments, 0, 2, 1);
    int total = graph_scalar(g, count);
    in[INVERSE_DEVIATION] =
        FORMULA(g, &op_inverse_deviation, squares, total, graph_scalar(g, epsilon));
    in[WEIGHT] = build_reshape(g, build_cast(g, ids[1], YK_F32), channel_shape(shape, 1));
    in[BIAS] = build_reshape(g, build_cast(g, ids[2], YK_F32), channel_shape(shape, 1));
    int result = build_cast(g, build_formula(g, &op_normalize, in), type);

    *mean = call_result(g, build_reshape(g, in[MEAN], channels));
    squares = build_reshape(g, squares, channels);
    *variance = call_result(g, FORMULA(g, &op_divide, squares, graph_scalar(g, count - 1)));
    return call_result(g, result);
}
