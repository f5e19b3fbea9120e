#include "ops/differentiate.h"

#include "base/shape.h"
#include "ops/build.h"

#include <stdlib.h>

static const op op_accumulate = {"the sum of gradients", OP_ACCUMULATE};

int accumulate_gradient(graph *g, int first, int second) {
    if (first == NO_NODE || second == NO_NODE) {
        return first == NO_NODE ? second : first;
    }
    return graph_add(g,
                     (node_spec){&op_accumulate, YK_F32, graph_shape(g, first), {first, second}});
}

static bool is_parameter(const graph *g, int id) {
    const node *n = graph_node(g, id);
    return node_is_view(n) ? is_parameter(g, n->inputs[0]) : n->op->kind == OP_STORED;
}

/* A gradient that grows from a scalar has no batch axis to inherit, so it takes its value's. */
static void share_like(graph *g, int gradient, int value) {
    node *n = &graph_record(g, gradient)->node;
    const node *like = graph_node(g, value);
    if (n->batch_axis < 0 && n->op->kind == OP_ELEMENTWISE) {
        n->batch_axis = like->batch_axis;
        n->batch_rows = like->batch_rows;
    }
}

static void contribute(graph *g, int *gradients, int input, int gradient) {
    if (is_parameter(g, input)) {
        gradients[input] = accumulate_gradient(g, gradients[input], gradient);
    } else {
        int earlier = gradients[input];
        gradients[input] = earlier == NO_NODE ? gradient : FORMULA(g, &op_add, earlier, gradient);
    }
}

static void propagate(graph *g, int *gradients, int id) {
    const node *n = graph_node(g, id);
    if (!n->op->gradient) {
        graph_refuse(g, "gradients of gradients are not supported through %s", n->op->name);
        return;
    }
    int first_new = g->count;
    int results[NODE_MAX_INPUTS] = {NO_NODE};
    n->op->gradient(g, id, gradients[id], results);
    for (int i = 0; i < n->input_count && !graph_failed(g); i++) {
        int input = n->inputs[i];
        if (results[i] != NO_NODE && graph_record(g, input)->needs_gradient) {
            int gradient = build_sum_to(g, results[i], graph_shape(g, input));
            if (gradient >= first_new) {
                share_like(g, gradient, input);
            }
            contribute(g, gradients, input, gradient);
        }
    }
}

int *differentiate(graph *g, int loss) {
    yk_shape shape = graph_shape(g, loss);
    if (shape_elements(shape) != 1) {
        graph_refuse(g, "the loss %s has more than one element; take its mean or its sum",
                     shape_phrase(shape).text);
        return NULL;
    }
    if (!graph_record(g, loss)->needs_gradient) {
        graph_refuse(g, "the loss depends on no parameter");
        return NULL;
    }
    int *gradients = calloc((size_t)loss + 1, sizeof *gradients);
    if (!gradients) {
        graph_fail_memory(g);
        return NULL;
    }
    gradients[loss] = graph_add(g, (node_spec){&op_one, YK_F32, shape});
    for (int id = loss; id > NO_NODE && !graph_failed(g); id--) {
        if (gradients[id] != NO_NODE && graph_node(g, id)->input_count > 0) {
            g->origin = id;
            propagate(g, gradients, id);
        }
    }
    g->origin = NO_NODE;
    if (graph_failed(g)) {
        free(gradients);
        return NULL;
    }
    return gradients;
}
