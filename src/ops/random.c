/* Dropout and noise. The bits follow from a key and the element's place in the whole batch. */
#include "base/shape.h"
#include "graph/modes.h"
#include "ops/elementwise.h"

#include <yoke/context.h>
#include <yoke/ops.h>

/* The gradient gets the same mask. It is computed again, and never stored. */
static const op op_dropout = {"dropout", OP_ELEMENTWISE,
                              "random_uniform($1, $2, $3, $4) >= $5 ? $0 / (1.0f - $5) : 0.0f",
                              .gradient = linear_gradient};
static const op op_uniform = {"random_uniform", OP_ELEMENTWISE, "random_uniform($0, $1, $2, $3)"};
static const op op_normal = {"random_normal", OP_ELEMENTWISE, "random_normal($0, $1, $2, $3)"};

/* Gives the two words of the key, then those of an element's counter: its place within its sample,
 * and the sample's place in the batch. */
static void build_draws(graph *g, const char *name, yk_shape shape, int words[4]) {
    yk_shape sample = shape;
    sample.dims[0] = 1;
    if (shape_elements(sample) > UINT32_MAX || shape.dims[0] > UINT32_MAX) {
        graph_refuse(g, "the shape %s has 2^32 or more samples, or elements in one",
                     shape_phrase(shape).text);
    }
    uint64_t key = graph_random_key(g, name);
    words[0] = graph_word(g, (uint32_t)key);
    words[1] = graph_word(g, (uint32_t)(key >> 32));
    words[2] = graph_add(g, (node_spec){&op_index, YK_I32, sample});
    words[3] = build_positions(g, shape, 0);
}

static int build_dropout(graph *g, int x, const char *name, float probability) {
    node_spec spec = {&op_dropout,
                      build_float_type(g, x, x),
                      graph_shape(g, x),
                      {build_float(g, x)},
                      .precision = PRECISION_OF_OPERANDS};
    build_draws(g, name, spec.shape, &spec.inputs[1]);
    spec.inputs[5] = graph_scalar(g, probability);
    return graph_add(g, spec);
}

yk_tensor yk_dropout(yk_tensor x, const char *name, double probability) {
    int id;
    graph *g = call_with(__func__, 1, &x, &id);
    if (!g) {
        return call_failed(x, x);
    }
    if (!(probability >= 0 && probability <= 1)) {
        graph_refuse(g, "the probability %g is not from 0 to 1", probability);
    } else if (graph_is_training(g, name) && probability > 0) {
        id = build_dropout(g, id, name, (float)probability);
    }
    return call_result(g, id);
}

void yk_set_random_key(yk_context *yk, uint64_t key) {
    graph *g = call_begin(yk, __func__);
    if (g) {
        g->has_next_key = true;
        g->next_key = key;
    }
}

static yk_tensor noise(const char *call, const op *formula, yk_context *yk, const char *name,
                       yk_shape shape) {
    graph *g = call_begin(yk, call);
    if (!g) {
        return (yk_tensor){yk};
    }
    node_spec spec = {formula, YK_F32, shape};
    if (shape_valid(shape)) {
        build_draws(g, name, shape, spec.inputs);
    }
    return call_result(g, build_batch(g, spec));
}

yk_tensor yk_random_uniform(yk_context *yk, const char *name, yk_shape shape) {
    return noise(__func__, &op_uniform, yk, name, shape);
}

yk_tensor yk_random_normal(yk_context *yk, const char *name, yk_shape shape) {
    return noise(__func__, &op_normal, yk, name, shape);
}
