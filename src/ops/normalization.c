/* Normalisations. Each pass has one reduction, and so at most one exchange between devices. */
#include "base/numbers.h"
#include "base/shape.h"
#include "ops/elementwise.h"
#include "ops/joins.h"
#include "ops/reductions.h"

#include <inttypes.h>
#include <math.h>
#include <yoke/ops.h>

enum { X, MEAN, INVERSE_DEVIATION, WEIGHT, BIAS }; /* op_normalize's inputs */
enum { OVER_A_GROUP = 1 << 1 | 1 << 3 };           /* see in_groups */

/* Built anew for each use, since a node with one user is fused, and never stored. */
static int standardized(graph *g, const int32_t *in) {
    return FORMULA(g, &op_multiply, FORMULA(g, &op_subtract, in[X], in[MEAN]),
                   in[INVERSE_DEVIATION]);
}

static int weighted_if(graph *g, bool weighted, int x, const int32_t *in) {
    return weighted ? FORMULA(g, &op_multiply, x, in[WEIGHT]) : x;
}

static bool varies_along(const graph *g, int x, int rank, int32_t reduced) {
    return reduced_count(graph_shape(g, x), reduced >> (rank - graph_node(g, x)->rank)) > 1;
}

/* The two sums that every element's gradient needs. */
typedef struct gradient_sums {
    int nodes[2];
    int64_t count; /* of the terms of each */
    bool inside;   /* the weight varies along the sums, and so is a factor of their terms */
} gradient_sums;

/* Also gives the gradients of the weight and the bias. A weight that is constant along the sums
 * leaves them, and they are then those gradients. */
static gradient_sums sum_gradients(graph *g, const int32_t *in, int32_t reduced, int d,
                                   int *results) {
    yk_shape shape = graph_shape(g, in[X]);
    gradient_sums sums = {.count = reduced_count(shape, reduced)};
    sums.inside = varies_along(g, in[WEIGHT], shape.rank, reduced) ||
                  varies_along(g, in[BIAS], shape.rank, reduced);
    int terms = weighted_if(g, sums.inside, d, in);
    build_two_sums(g, terms, FORMULA(g, &op_multiply, terms, standardized(g, in)), reduced,
                   sums.nodes);
    results[BIAS] = sums.inside ? d : sums.nodes[0];
    results[WEIGHT] =
        sums.inside ? FORMULA(g, &op_multiply, d, standardized(g, in)) : sums.nodes[1];
    return sums;
}

/* This accounts for how the statistics depend on x, so they get a gradient only from a second
 * differentiation. */
static int input_gradient(graph *g, const int32_t *in, int d, const gradient_sums *sums) {
    int total = FORMULA(g, &op_add, sums->nodes[0],
                        FORMULA(g, &op_multiply, standardized(g, in), sums->nodes[1]));
    int part = graph_scalar(g, 1 / (double)sums->count);
    int average = FORMULA(g, &op_multiply, total, part);
    int centred = FORMULA(g, &op_subtract, weighted_if(g, sums->inside, d, in), average);
    return FORMULA(g, &op_multiply, centred,
                   weighted_if(g, !sums->inside, in[INVERSE_DEVIATION], in));
}

static void normalize_gradient(graph *g, int id, int d, int *results) {
    const node *n = graph_node(g, id);
    gradient_sums sums = sum_gradients(g, n->inputs, n->attributes.reduced_axes, d, results);
    results[X] = input_gradient(g, n->inputs, d, &sums);
}

/* [B, C, ...] as [groups, samples, C, the rest]. */
static yk_shape in_groups(yk_shape shape, int64_t groups) {
    return YK_SHAPE(groups, shape.dims[0] / groups, shape.dims[1],
                    shape_span(shape, 2, shape.rank));
}

/* Repeats a statistic of each group for each of its samples, in the shape `samples`. */
static int for_each_sample(graph *g, int statistic, yk_shape samples, int64_t groups) {
    return build_reshape(g, build_expand(g, statistic, in_groups(samples, groups)), samples);
}

/* In mixed precision the input's gradient is rounded next. It is then computed in the input's own
 * shape, so that it fuses with that rounding and is never stored in f32. */
static void groups_gradient(graph *g, int id, int d, int *results) {
    const node *n = graph_node(g, id);
    int32_t in[BIAS + 1];
    for (int i = X; i <= BIAS; i++) {
        yk_shape shape = graph_shape(g, n->inputs[i]);
        shape = i < WEIGHT ? in_groups(shape, n->attributes.groups)
                           : YK_SHAPE(shape_elements(shape), 1);
        in[i] = build_reshape(g, n->inputs[i], shape);
    }
    int grouped = build_reshape(g, d, graph_shape(g, in[X]));
    gradient_sums sums = sum_gradients(g, in, OVER_A_GROUP, grouped, results);
    if (g->precision == YK_F32) {
        results[X] = build_reshape(g, input_gradient(g, in, grouped, &sums), node_shape(n));
    } else {
        for (size_t i = 0; i < COUNT_OF(sums.nodes); i++) {
            sums.nodes[i] = for_each_sample(g, sums.nodes[i], graph_shape(g, n->inputs[MEAN]),
                                            n->attributes.groups);
        }
        results[X] = input_gradient(g, n->inputs, d, &sums);
    }
    for (int i = WEIGHT; i <= BIAS && !graph_failed(g); i++) {
        int sum = build_sum_to(g, results[i], graph_shape(g, in[i]));
        results[i] = build_reshape(g, sum, graph_shape(g, n->inputs[i]));
    }
}

#define NORMALIZED "($0 - $1) * ($2 * $3) + $4"

/* Its attribute has a bit for each axis that the statistics cover. */
static const op op_normalize = {"normalize", OP_ELEMENTWISE, NORMALIZED,
                                .gradient = normalize_gradient};

/* For so many groups of samples as its attribute says, with statistics that are repeated for each
 * sample. It keeps the input's shape, so that what follows fuses with it and is cut by samples. */
static const op op_normalize_samples = {"normalize", OP_ELEMENTWISE, NORMALIZED,
                                        .gradient = groups_gradient};

/* The operands of a call. The weight and the bias may be NO_NODE. */
typedef struct operands {
    int x;
    int weight;
    int bias;
    double epsilon;
} operands;

static int factor_or(graph *g, int factor, yk_shape shape, double absent) {
    return factor == NO_NODE ? graph_scalar(g, absent)
                             : build_reshape(g, build_cast(g, factor, YK_F32), shape);
}

static int inverse_deviation(graph *g, int variance, double epsilon) {
    return FORMULA(g, &op_rsqrt, FORMULA(g, &op_add, variance, graph_scalar(g, epsilon)));
}

/* An op_normalize of x in the shape `seen`, and the weight and the
 * bias in the shape `factors`. The statistics stay in that form. */
static node_spec prepare(graph *g, const operands *o, yk_shape seen, yk_shape factors,
                         int32_t reduced, moments *statistics) {
    node_spec spec = {&op_normalize,
                      YK_F32,
                      seen,
                      {build_reshape(g, o->x, seen)},
                      attributes_of_reduction(reduced)};
    *statistics = build_moments(g, spec.inputs[X], reduced);
    int count = graph_scalar(g, (double)reduced_count(seen, reduced));
    spec.inputs[MEAN] = statistics->mean;
    spec.inputs[INVERSE_DEVIATION] =
        inverse_deviation(g, FORMULA(g, &op_divide, statistics->squares, count), o->epsilon);
    spec.inputs[WEIGHT] = factor_or(g, o->weight, factors, 1);
    spec.inputs[BIAS] = factor_or(g, o->bias, factors, 0);
    return spec;
}

static int conclude(graph *g, const operands *o, node_spec spec) {
    int result = build_cast_like(g, graph_add(g, spec), o->x);
    return build_reshape(g, result, graph_shape(g, o->x));
}

static int normalize(graph *g, const operands *o, yk_shape seen, yk_shape factors, int32_t reduced,
                     moments *statistics) {
    return conclude(g, o, prepare(g, o, seen, factors, reduced, statistics));
}

static int normalize_in_groups(graph *g, const operands *o, int64_t groups, yk_shape factors,
                               moments *statistics) {
    yk_shape shape = graph_shape(g, o->x);
    yk_shape samples = factors;
    samples.dims[0] = shape.dims[0];
    node_spec spec = prepare(g, o, in_groups(shape, groups), factors, OVER_A_GROUP, statistics);
    for (int i = MEAN; i <= INVERSE_DEVIATION; i++) {
        spec.inputs[i] = for_each_sample(g, spec.inputs[i], samples, groups);
    }
    spec.op = &op_normalize_samples;
    spec.shape = shape;
    spec.inputs[X] = o->x;
    spec.attributes.groups = (int32_t)groups;
    return conclude(g, o, spec);
}

static graph *begin(const char *call, yk_tensor x, yk_tensor weight, yk_tensor bias, double epsilon,
                    operands *o) {
    int ids[3];
    graph *g = call_with(
        call, 3, (yk_tensor[]){x, weight.context ? weight : x, bias.context ? bias : x}, ids);
    if (g && !(isfinite(epsilon) && epsilon >= 0)) {
        graph_refuse(g, "epsilon is %g, and must be 0 or more", epsilon);
        return NULL;
    }
    if (g) {
        *o = (operands){build_float(g, ids[0]), weight.context ? ids[1] : NO_NODE,
                        bias.context ? ids[2] : NO_NODE, epsilon};
    }
    return g;
}

static bool check_factors(graph *g, const operands *o, yk_shape needed) {
    const int factors[] = {o->weight, o->bias};
    for (int i = 0; i < 2; i++) {
        if (factors[i] != NO_NODE && !shape_equal(graph_shape(g, factors[i]), needed)) {
            graph_refuse(g, "the input %s needs a %s of %s, not %s",
                         shape_phrase(graph_shape(g, o->x)).text, i ? "bias" : "weight",
                         shape_phrase(needed).text, shape_phrase(graph_shape(g, factors[i])).text);
        }
    }
    return !graph_failed(g);
}

static bool check_channels(graph *g, const operands *o) {
    yk_shape shape = graph_shape(g, o->x);
    if (shape.rank < 2) {
        graph_refuse(g, "the input %s is not [B, C, ...]", shape_phrase(shape).text);
    }
    return check_factors(g, o, YK_SHAPE(shape.dims[1]));
}

/* Gives the bits of the last axes, or 0 if the step fails, and their shape. */
static int32_t check_last_axes(graph *g, const operands *o, int axes, yk_shape *last) {
    yk_shape shape = graph_shape(g, o->x);
    if (axes < 1 || axes > shape.rank) {
        graph_refuse(g, "the input %s has no last %d axes", shape_phrase(shape).text, axes);
        return 0;
    }
    *last = shape_last(shape, axes);
    return check_factors(g, o, *last) ? ((1 << axes) - 1) << (shape.rank - axes) : 0;
}

yk_tensor yk_normalize_layer(yk_tensor x, int axes, yk_tensor weight, yk_tensor bias,
                             double epsilon) {
    operands o;
    yk_shape last;
    graph *g = begin(__func__, x, weight, bias, epsilon, &o);
    int32_t reduced = g ? check_last_axes(g, &o, axes, &last) : 0;
    if (!reduced) {
        return call_failed(x, weight);
    }
    return call_result(g, normalize(g, &o, graph_shape(g, o.x), last, reduced, &(moments){0}));
}

yk_tensor yk_normalize_rms(yk_tensor x, int axes, yk_tensor weight, double epsilon) {
    operands o;
    yk_shape last;
    graph *g = begin(__func__, x, weight, YK_NO_TENSOR, epsilon, &o);
    int32_t reduced = g ? check_last_axes(g, &o, axes, &last) : 0;
    if (!reduced) {
        return call_failed(x, weight);
    }
    int power = build_mean(g, FORMULA(g, &op_square, o.x), reduced);
    int result = FORMULA(g, &op_multiply, o.x, inverse_deviation(g, power, epsilon));
    result = FORMULA(g, &op_multiply, result, factor_or(g, o.weight, last, 1));
    return call_result(g, build_cast_like(g, result, o.x));
}

yk_tensor yk_normalize_groups(yk_tensor x, int64_t groups, yk_tensor weight, yk_tensor bias,
                              double epsilon) {
    operands o;
    graph *g = begin(__func__, x, weight, bias, epsilon, &o);
    if (!g || !check_channels(g, &o)) {
        return call_failed(x, weight);
    }
    yk_shape shape = graph_shape(g, o.x);
    if (groups < 1 || shape.dims[1] % groups != 0) {
        return call_result(
            g, graph_refuse(g, "the channels of the input %s do not make %" PRId64 " equal groups",
                            shape_phrase(shape).text, groups));
    }
    int64_t members = shape.dims[1] / groups;
    yk_shape seen = YK_SHAPE(shape.dims[0], groups, members, shape_span(shape, 2, shape.rank));
    return call_result(
        g, normalize(g, &o, seen, YK_SHAPE(groups, members, 1), 1 << 2 | 1 << 3, &(moments){0}));
}

static int64_t values_per_channel(yk_shape shape) {
    return shape_elements(shape) / shape.dims[1];
}

/* Sums over the groups of samples, for each channel. */
typedef struct totals {
    int values;
    int squares; /* of distances from each group's own mean */
} totals;

static void add_to(graph *g, int *total, int terms, yk_shape channels) {
    terms = build_reshape(g, terms, channels);
    *total = *total == NO_NODE ? terms : FORMULA(g, &op_add, *total, terms);
}

/* `weight` is the part of the whole batch that one group is. */
static void add_statistics(graph *g, totals *t, moments of_groups, double weight,
                           int64_t channels) {
    int values = FORMULA(g, &op_multiply, of_groups.mean, graph_scalar(g, weight));
    int squares = of_groups.squares;
    if (shape_elements(graph_shape(g, values)) > channels) {
        values = build_reduce(g, &op_sum, values, 1);
        squares = build_reduce(g, &op_sum, squares, 1);
    }
    add_to(g, &t->values, values, YK_SHAPE(channels));
    add_to(g, &t->squares, squares, YK_SHAPE(channels));
}

/* Normalises samples that make whole groups, out of a batch of `batch_size`. */
static int normalize_samples(graph *g, const operands *o, int64_t group_size, int64_t batch_size,
                             totals *t) {
    yk_shape shape = graph_shape(g, o->x);
    int64_t channels = shape.dims[1];
    int64_t groups = shape.dims[0] / group_size;
    moments statistics;
    yk_shape factors = {shape.rank, {1, channels, 1, 1, 1, 1}};
    int result = groups > 1
                     ? normalize_in_groups(g, o, groups, factors, &statistics)
                     : normalize(g, o, shape, factors, ((1 << shape.rank) - 1) & ~2, &statistics);
    add_statistics(g, t, statistics, (double)group_size / (double)batch_size, channels);
    return result;
}

static int normalize_batch(graph *g, const operands *o, int64_t group_size, totals *t) {
    int64_t size = graph_node(g, o->x)->dims[0];
    int64_t rest = size % group_size;
    if (rest == 0) {
        return normalize_samples(g, o, group_size, size, t);
    }
    operands part = *o;
    joined results[2] = {{.extent = size - rest}, {.extent = rest}};
    part.x = build_slice(g, o->x, 0, 0, size - rest);
    results[0].node = graph_failed(g) ? NO_NODE : normalize_samples(g, &part, group_size, size, t);
    part.x = build_slice(g, o->x, 0, (int)(size - rest), rest);
    results[1].node = graph_failed(g) ? NO_NODE : normalize_samples(g, &part, rest, size, t);
    return build_join(g, graph_shape(g, o->x), 0, results, 2);
}

yk_tensor yk_normalize_batch(yk_tensor x, int64_t group_size, yk_tensor weight, yk_tensor bias,
                             double epsilon, yk_tensor *mean, yk_tensor *variance) {
    yk_tensor unwanted;
    mean = mean ? mean : &unwanted;
    variance = variance ? variance : &unwanted;
    *mean = *variance = call_failed(x, weight);
    operands o;
    graph *g = begin(__func__, x, weight, bias, epsilon, &o);
    if (!g || !check_channels(g, &o)) {
        return *mean;
    }
    if (group_size < 0) {
        return call_result(g,
                           graph_refuse(g, "the group size %" PRId64 " is negative", group_size));
    }
    yk_shape shape = graph_shape(g, o.x);
    bool whole = group_size == 0;
    group_size = whole ? shape.dims[0] : MIN(group_size, shape.dims[0]);
    int64_t freedom = values_per_channel(shape) - DIVIDE_UP(shape.dims[0], group_size);
    if (freedom < 1) {
        return call_result(
            g,
            graph_refuse(g, "the input %s has one value in each channel%s, which has no variance",
                         shape_phrase(shape).text, shape.dims[0] > 1 ? " of a group" : ""));
    }
    totals t = {NO_NODE, NO_NODE};
    int result = normalize_batch(g, &o, group_size, &t);
    g->whole_batch_norm = whole ? result : g->whole_batch_norm;
    int pooled = FORMULA(g, &op_divide, t.squares, graph_scalar(g, (double)freedom));
    *mean = call_result(g, FORMULA(g, &op_detach, t.values));
    *variance = call_result(g, FORMULA(g, &op_detach, pooled));
    return call_result(g, result);
}

/* Below the floor the norm is a constant, which has no gradient. */
static const op op_above_floor = {"l2_normalize's gradient", OP_ELEMENTWISE,
                                  "$1 > 1e-12f ? 0.5f * $0 : 0.0f", .gradient = linear_gradient};

static void norm_gradient(graph *g, int id, int d, int *results) {
    results[0] = FORMULA(g, &op_divide, FORMULA(g, &op_above_floor, d, id), id);
}

/* The languages leave `max` undefined for a NaN, and drivers drop it. */
static const op op_norm = {"l2_normalize", OP_ELEMENTWISE, "$0 < 1e-24f ? 1e-12f : sqrt($0)",
                           .gradient = norm_gradient};

yk_tensor yk_l2_normalize(yk_tensor x) {
    int id;
    graph *g = call_with(__func__, 1, &x, &id);
    int last = g ? build_axis(g, id, -1) : -1;
    if (last < 0) {
        return call_failed(x, x);
    }
    int values = build_cast(g, id, YK_F32);
    int squares = build_reduce(g, &op_sum, FORMULA(g, &op_square, values), 1 << last);
    int result = FORMULA(g, &op_divide, values, FORMULA(g, &op_norm, squares));
    return call_result(g, build_cast(g, result, build_float_type(g, id, id)));
}
