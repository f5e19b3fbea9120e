/* Losses. A label never becomes an address, so any axis can be cut and a bad one reads nothing. */
#include "base/options.h"
#include "base/shape.h"
#include "ops/elementwise.h"
#include "ops/reductions.h"

#include <yoke/ops.h>

enum { OVER_CLASSES = 2 };

static const op op_pick = {"cross_entropy", OP_ELEMENTWISE, "$1 == $2 ? $0 : 0.0f",
                           .gradient = linear_gradient};

/* The only negative label that passes the check is the ignored one. */
static const op op_unless_ignored = {"cross_entropy", OP_ELEMENTWISE, "$1 < 0 ? 0.0f : $0",
                                     .gradient = linear_gradient};
static const op op_is_counted = {"cross_entropy", OP_ELEMENTWISE, "$0 < 0 ? 0.0f : 1.0f"};
static const op op_one_if_zero = {"cross_entropy", OP_ELEMENTWISE, "$0 == 0.0f ? 1.0f : $0"};

typedef struct classification {
    int logits;  /* [B, classes, ...] */
    int labels;  /* [B, 1, ...], or for soft labels the logits' shape */
    int weights; /* [1, classes, 1...], or NO_NODE */
    double smoothing;
} classification;

/* The entry at each label, [B, 1, ...]; 0 for an ignored one. */
static int at_labels(graph *g, const classification *c, int values) {
    int classes = build_positions(g, graph_shape(g, c->logits), 1);
    return build_reduce(g, &op_sum, FORMULA(g, &op_pick, values, classes, c->labels), OVER_CLASSES);
}

/* The mean over the classes of the loss that each would give as the label. */
static int uniform_losses(graph *g, const classification *c, log_sum total) {
    int gaps = FORMULA(g, &op_subtract, total.peak, c->logits);
    if (c->weights == NO_NODE) {
        return FORMULA(g, &op_add, build_mean(g, gaps, OVER_CLASSES), total.rest);
    }
    int weighted = build_mean(g, FORMULA(g, &op_multiply, gaps, c->weights), OVER_CLASSES);
    int scaled = FORMULA(g, &op_multiply, total.rest, build_mean(g, c->weights, OVER_CLASSES));
    return FORMULA(g, &op_add, weighted, scaled);
}

static int scaled_by(graph *g, int x, double factor) {
    return FORMULA(g, &op_multiply, x, graph_scalar(g, factor));
}

/* Gives [B, 1, ...]. */
static int sample_losses(graph *g, const classification *c, int sample_weights) {
    int picked = at_labels(g, c, c->logits);
    log_sum total = build_log_sum(g, c->logits, OVER_CLASSES);
    int loss = FORMULA(g, &op_add, FORMULA(g, &op_subtract, total.peak, picked), total.rest);
    if (sample_weights != NO_NODE) {
        loss = FORMULA(g, &op_multiply, loss, sample_weights);
    }
    if (c->smoothing > 0) {
        int smoothed = scaled_by(g, uniform_losses(g, c, total), c->smoothing);
        loss = FORMULA(g, &op_add, scaled_by(g, loss, 1 - c->smoothing), smoothed);
    }
    return FORMULA(g, &op_unless_ignored, loss, c->labels);
}

/* Each device counts all the labels itself, so that backward need not wait for an exchange. */
static int counted_labels(graph *g, int labels) {
    int counted = FORMULA(g, &op_is_counted, labels);
    graph_record(g, counted)->node.batch_axis = -1;
    return counted;
}

static yk_shape without_classes(yk_shape logits) {
    yk_shape shape = shape_last(logits, logits.rank - 1);
    shape.dims[0] = logits.dims[0];
    return shape;
}

/* Divides by the sum of `counted` over some axes, unless that is 0. */
static int divided_by_sum(graph *g, int losses, int counted, int32_t reduced) {
    int count = FORMULA(g, &op_one_if_zero, build_reduce(g, &op_sum, counted, reduced));
    return FORMULA(g, &op_divide, losses, count);
}

static int build_cross_entropy(graph *g, const classification *c, yk_reduction reduction) {
    yk_shape shape = graph_shape(g, c->logits);
    int32_t all = (1 << shape.rank) - 1;
    int weights = c->weights == NO_NODE ? NO_NODE : at_labels(g, c, c->weights);
    int loss = sample_losses(g, c, weights);
    if (reduction == YK_REDUCE_NONE || (reduction == YK_REDUCE_PER_SAMPLE && shape.rank == 2)) {
        return build_reshape(g, loss, without_classes(shape));
    }
    if (reduction == YK_REDUCE_PER_SAMPLE) {
        loss = build_reduce(g, &op_sum, loss, all & ~1);
        loss = divided_by_sum(g, loss, FORMULA(g, &op_is_counted, c->labels), all & ~1);
        return build_reshape(g, loss, YK_SHAPE(shape.dims[0]));
    }
    loss = build_reduce(g, &op_sum, loss, all);
    if (reduction == YK_REDUCE_MEAN) {
        loss = divided_by_sum(g, loss, weights == NO_NODE ? counted_labels(g, c->labels) : weights,
                              all);
    }
    return build_reshape(g, loss, YK_SCALAR_SHAPE);
}

static int reduce_losses(graph *g, int losses, yk_reduction reduction) {
    yk_shape shape = graph_shape(g, losses);
    int32_t all = (1 << shape.rank) - 1;
    if (reduction == YK_REDUCE_NONE || (reduction == YK_REDUCE_PER_SAMPLE && shape.rank < 2)) {
        return losses;
    }
    if (reduction == YK_REDUCE_PER_SAMPLE) {
        return build_reshape(g, build_mean(g, losses, all & ~1), YK_SHAPE(shape.dims[0]));
    }
    int total = reduction == YK_REDUCE_SUM ? build_reduce(g, &op_sum, losses, all)
                                           : build_mean(g, losses, all);
    return build_reshape(g, total, YK_SCALAR_SHAPE);
}

/* As in PyTorch, the mean of soft labels divides by their number, whatever the class weights. */
static int build_soft_cross_entropy(graph *g, const classification *c, yk_reduction reduction) {
    yk_shape shape = graph_shape(g, c->logits);
    int targets = c->labels;
    if (c->smoothing > 0) {
        int spread = graph_scalar(g, c->smoothing / (double)shape.dims[1]);
        targets = FORMULA(g, &op_add, scaled_by(g, targets, 1 - c->smoothing), spread);
    }
    if (c->weights != NO_NODE) {
        targets = FORMULA(g, &op_multiply, targets, c->weights);
    }
    log_sum total = build_log_sum(g, c->logits, OVER_CLASSES);
    int each = FORMULA(g, &op_add, FORMULA(g, &op_subtract, total.peak, c->logits), total.rest);
    int losses = build_reduce(g, &op_sum, FORMULA(g, &op_multiply, targets, each), OVER_CLASSES);
    return reduce_losses(g, build_reshape(g, losses, without_classes(shape)), reduction);
}

static bool check_reduction(graph *g, yk_reduction reduction) {
    if (reduction < YK_REDUCE_MEAN || reduction > YK_REDUCE_PER_SAMPLE) {
        graph_refuse(g, "%d is not a reduction", (int)reduction);
    }
    return !graph_failed(g);
}

static bool are_soft(const graph *g, int logits, int labels) {
    return graph_node(g, labels)->type != YK_I32 &&
           shape_equal(graph_shape(g, logits), graph_shape(g, labels));
}

static bool check_classes(graph *g, const int *ids, const yk_cross_entropy_options *o) {
    yk_shape scores = graph_shape(g, ids[0]);
    const node *given = graph_node(g, ids[1]);
    bool soft = are_soft(g, ids[0], ids[1]);
    if (scores.rank < 2 || !(soft || shape_equal(node_shape(given), without_classes(scores)))) {
        graph_refuse(g,
                     "the logits %s and the labels %s are not [B, classes, ...] and [B, ...]; "
                     "soft labels are floats of the logits' shape",
                     shape_phrase(scores).text, shape_phrase(node_shape(given)).text);
    } else if (!soft && given->type != YK_I32) {
        graph_refuse(g,
                     "the labels are %s, not i32, and soft labels would have the logits' shape %s",
                     dtype_name(given->type), shape_phrase(scores).text);
    } else if (scores.dims[1] > INT32_MAX) {
        graph_refuse(g, "the logits %s have more than 2^31 - 1 classes", shape_phrase(scores).text);
    } else if (ids[2] != NO_NODE &&
               !shape_equal(graph_shape(g, ids[2]), YK_SHAPE(scores.dims[1]))) {
        graph_refuse(g, "the class weights %s are not one for each class of the logits %s",
                     shape_phrase(graph_shape(g, ids[2])).text, shape_phrase(scores).text);
    } else if (!(o->smoothing >= 0 && o->smoothing <= 1)) {
        graph_refuse(g, "the smoothing %g is not from 0 to 1", o->smoothing);
    } else if (!soft && !LIST_TRY_ADD(g->label_checks, (label_check){ids[1], scores.dims[1]})) {
        graph_fail_memory(g);
    }
    return check_reduction(g, o->reduction);
}

yk_tensor yk_cross_entropy(yk_tensor logits, yk_tensor labels,
                           const yk_cross_entropy_options *options) {
    yk_cross_entropy_options o;
    OPTIONS_READ(o, options);
    o.smoothing = option_number(o.smoothing, 0);
    int ids[3] = {NO_NODE};
    graph *g = call_with(__func__, o.class_weights.context ? 3 : 2,
                         (yk_tensor[]){logits, labels, o.class_weights}, ids);
    if (!g || !check_classes(g, ids, &o)) {
        return call_failed(logits, labels);
    }
    yk_shape shape = graph_shape(g, ids[0]);
    yk_shape of_labels = shape;
    of_labels.dims[1] = 1;
    bool soft = are_soft(g, ids[0], ids[1]);
    classification c = {.smoothing = o.smoothing};
    c.labels = soft ? build_cast(g, ids[1], YK_F32) : build_reshape(g, ids[1], of_labels);
    c.logits = build_cast(g, ids[0], YK_F32);
    if (ids[2] != NO_NODE) {
        int constant = FORMULA(g, &op_detach, build_cast(g, ids[2], YK_F32));
        c.weights =
            build_reshape(g, constant, (yk_shape){shape.rank, {1, shape.dims[1], 1, 1, 1, 1}});
    }
    return call_result(g,
                       (soft ? build_soft_cross_entropy : build_cross_entropy)(g, &c, o.reduction));
}

static void binary_gradient(graph *g, int id, int d, int *results) {
    int logits = input_of(g, id, 0);
    int error = FORMULA(g, &op_subtract, FORMULA(g, &op_sigmoid, logits), input_of(g, id, 1));
    results[0] = FORMULA(g, &op_multiply, d, error);
    results[1] = FORMULA(g, &op_negate, FORMULA(g, &op_multiply, d, logits));
}

/* In this order a confident and right answer keeps its small loss. */
static const op op_binary = {"binary_cross_entropy", OP_ELEMENTWISE,
                             "$0 * (($0 > 0.0f ? 1.0f : 0.0f) - $1) + softplus(-fabs($0))",
                             .gradient = binary_gradient};

/* `penalty` is op_binary, or a function of the difference. Unequal shapes are refused, since [B, 1]
 * against [B] would broadcast to a loss that looks right and is not. */
static yk_tensor compare(const char *call, const op *penalty, yk_tensor a, yk_tensor b,
                         const yk_loss_options *options) {
    yk_loss_options o;
    OPTIONS_READ(o, options);
    int ids[2];
    graph *g = call_with(call, 2, (yk_tensor[]){a, b}, ids);
    if (!g || !check_reduction(g, o.reduction)) {
        return call_failed(a, b);
    }
    if (!shape_equal(graph_shape(g, ids[0]), graph_shape(g, ids[1]))) {
        return call_result(g, graph_refuse(g, "the shapes %s and %s differ; reshape one of them",
                                           shape_phrase(graph_shape(g, ids[0])).text,
                                           shape_phrase(graph_shape(g, ids[1])).text));
    }
    int first = build_float(g, ids[0]);
    int second = build_float(g, ids[1]);
    int losses = penalty == &op_binary
                     ? FORMULA(g, penalty, first, second)
                     : FORMULA(g, penalty, FORMULA(g, &op_subtract, first, second));
    return call_result(g, reduce_losses(g, losses, o.reduction));
}

yk_tensor yk_binary_cross_entropy_with_logits(yk_tensor logits, yk_tensor targets,
                                              const yk_loss_options *options) {
    return compare(__func__, &op_binary, logits, targets, options);
}

yk_tensor yk_l1_loss(yk_tensor a, yk_tensor b, const yk_loss_options *options) {
    return compare(__func__, &op_abs, a, b, options);
}

yk_tensor yk_mse_loss(yk_tensor a, yk_tensor b, const yk_loss_options *options) {
    return compare(__func__, &op_square, a, b, options);
}
