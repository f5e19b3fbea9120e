/* Losses. A label never becomes an address, so any axis can be cut and a bad one reads nothing. */
#include "base/options.h"
#include "base/shape.h"
#include "ops/build.h"

#include <yoke/ops.h>

static void pick_gradient(graph *g, int id, int d, int *results) {
    const node *n = graph_node(g, id);
    results[0] = FORMULA(g, n->op, d, n->inputs[1], n->inputs[2]);
}

static const op op_pick = {"cross_entropy", OP_ELEMENTWISE, "$1 == $2 ? $0 : 0.0f",
                           .gradient = pick_gradient};

/* The only negative label that passes the check is the ignored one. */
static const op op_unless_ignored = {"cross_entropy's gradient", OP_ELEMENTWISE,
                                     "$1 < 0 ? 0.0f : $0"};
static const op op_negated_unless_ignored = {"cross_entropy's gradient", OP_ELEMENTWISE,
                                             "$1 < 0 ? 0.0f : -$0"};
static const op op_is_counted = {"cross_entropy", OP_ELEMENTWISE, "$0 < 0 ? 0.0f : 1.0f"};
static const op op_at_least_one = {"cross_entropy", OP_ELEMENTWISE, "max($0, 1.0f)"};

static void sample_loss_gradient(graph *g, int id, int d, int *results) {
    int labels = graph_node(g, id)->inputs[2];
    results[0] = FORMULA(g, &op_unless_ignored, d, labels);
    results[1] = FORMULA(g, &op_negated_unless_ignored, d, labels);
}

static const op op_sample_loss = {"cross_entropy", OP_ELEMENTWISE, "$2 < 0 ? 0.0f : $0 - $1",
                                  .gradient = sample_loss_gradient};

/* logits [B, classes] and labels [B, 1] give [B, 1]. */
static int sample_losses(graph *g, int logits, int labels) {
    int classes = build_positions(g, graph_shape(g, logits), 1);
    int picked = build_reduce(g, &op_sum, FORMULA(g, &op_pick, logits, classes, labels), 2);
    return FORMULA(g, &op_sample_loss, build_reduce(g, &op_logsumexp, logits, 2), picked, labels);
}

/* Each device counts all the labels itself, so that backward need not wait for an exchange. */
static int counted_labels(graph *g, int labels) {
    int counted = FORMULA(g, &op_is_counted, labels);
    graph_record(g, counted)->node.batch_axis = -1;
    return FORMULA(g, &op_at_least_one, build_reduce(g, &op_sum, counted, 3));
}

static bool check(graph *g, int logits, int labels, yk_reduction reduction) {
    yk_shape scores = graph_shape(g, logits);
    const node *given = graph_node(g, labels);
    if (scores.rank != 2 || !shape_equal(node_shape(given), YK_SHAPE(scores.dims[0]))) {
        graph_refuse(g, "the logits %s and the labels %s are not [B, classes] and [B]",
                     shape_phrase(scores).text, shape_phrase(node_shape(given)).text);
    } else if (given->type != YK_I32) {
        graph_refuse(g, "the labels are %s, not i32", dtype_name(given->type));
    } else if (scores.dims[1] > INT32_MAX) {
        graph_refuse(g, "the logits %s have more than 2^31 - 1 classes", shape_phrase(scores).text);
    } else if (reduction < YK_REDUCE_MEAN || reduction > YK_REDUCE_NONE) {
        graph_refuse(g, "%d is not a reduction", (int)reduction);
    } else if (!LIST_TRY_ADD(g->label_checks, (label_check){labels, scores.dims[1]})) {
        graph_fail_memory(g);
    }
    return !graph_failed(g);
}

yk_tensor yk_cross_entropy(yk_tensor logits, yk_tensor labels,
                           const yk_cross_entropy_options *options) {
    yk_cross_entropy_options chosen;
    OPTIONS_READ(chosen, options);
    int ids[2];
    graph *g = call_with(__func__, 2, (yk_tensor[]){logits, labels}, ids);
    if (!g || !check(g, ids[0], ids[1], chosen.reduction)) {
        return call_failed(logits, labels);
    }
    yk_shape batch = graph_shape(g, ids[1]);
    int column = build_reshape(g, ids[1], YK_SHAPE(batch.dims[0], 1));
    int loss = sample_losses(g, build_cast(g, ids[0], YK_F32), column);
    if (chosen.reduction == YK_REDUCE_NONE) {
        return call_result(g, build_reshape(g, loss, batch));
    }
    loss = build_reduce(g, &op_sum, loss, 3);
    if (chosen.reduction == YK_REDUCE_MEAN) {
        loss = FORMULA(g, &op_divide, loss, counted_labels(g, column));
    }
    return call_result(g, build_reshape(g, loss, YK_SCALAR_SHAPE));
}
