#include "base/shape.h"
#include "ops/build.h"

#include <yoke/ops.h>

/* The same mask on the gradient. It is computed again, and never stored. */
static void gradient(graph *g, int id, int d, int *results) {
    const node *n = graph_node(g, id);
    const int32_t *in = n->inputs;
    results[0] = FORMULA(g, n->op, d, in[1], in[2], in[3], in[4], in[5]);
}

static const op op_dropout = {"dropout", OP_ELEMENTWISE,
                              "random_uniform($1, $2, $3, $4) >= $5 ? $0 / (1.0f - $5) : 0.0f",
                              .gradient = gradient};

/* An element's counter is its place within its sample, then the sample's place in the batch. */
static int build_dropout(graph *g, int x, uint64_t key, float probability) {
    yk_shape shape = graph_shape(g, x);
    yk_shape sample = shape;
    sample.dims[0] = 1;
    if (shape_elements(sample) > UINT32_MAX || shape.dims[0] > UINT32_MAX) {
        return graph_refuse(g, "the input %s has 2^32 or more samples, or elements in one",
                            shape_phrase(shape).text);
    }
    yk_dtype type = build_float_type(g, x, x);
    node_spec spec = {&op_dropout, type, shape, {build_cast(g, x, type)}};
    spec.inputs[1] = graph_word(g, (uint32_t)key);
    spec.inputs[2] = graph_word(g, (uint32_t)(key >> 32));
    spec.inputs[3] = graph_add(g, (node_spec){&op_index, YK_I32, sample});
    spec.inputs[4] = build_positions(g, shape, 0);
    spec.inputs[5] = graph_scalar(g, probability);
    return graph_add(g, spec);
}

yk_tensor yk_dropout(yk_tensor x, const char *name, float probability) {
    int id;
    graph *g = call_with(__func__, 1, &x, &id);
    if (!g) {
        return call_failed(x, x);
    }
    if (!(probability >= 0 && probability <= 1)) {
        graph_refuse(g, "the probability %g is not from 0 to 1", (double)probability);
    } else if (g->training && probability > 0) {
        id = build_dropout(g, id, graph_random_key(g, name), probability);
    }
    return call_result(g, id);
}
