/* Rotary positions. One small kernel makes a table of cosines and sines, and one formula turns the
 * pairs. The gradient is the same formula, which turns them back. */
#include "base/options.h"
#include "base/shape.h"
#include "ops/elementwise.h"
#include "ops/rotary_frequencies.h"

#include <string.h>

enum { POSITION, FREQUENCY, TABLE_HALF, AMPLITUDE };   /* the inputs of the table */
enum { PAIRS, FIRSTS, SECONDS, COSINES, SINES, HALF }; /* the inputs of a turn */

/* [..., 2, D / 2], with the cosines before the sines. */
static const op op_table = {"rotary table", OP_ELEMENTWISE, "sine(TO_FLOAT($0) * $1, 1 - $2) * $3",
                            .stops_gradient = true};

static gradient_rule gradient;

/* FIRSTS and SECONDS are views of PAIRS, so PAIRS alone takes the whole gradient. */
static const op op_turn = {"rotary", OP_ELEMENTWISE, "$0 * $3 + ($5 == 0 ? -$2 : $1) * $4",
                           .gradient = gradient};
static const op op_turn_back = {"rotary's gradient", OP_ELEMENTWISE,
                                "$0 * $3 + ($5 == 0 ? $2 : -$1) * $4", .gradient = gradient};

/* `pairs` is [..., 2, D / 2]. */
static int turn(graph *g, const op *formula, int pairs, int cosines, int sines) {
    if (graph_failed(g)) {
        return NO_NODE;
    }
    yk_shape shape = graph_shape(g, pairs);
    int axis = shape.rank - 2;
    node_spec spec = {formula,
                      graph_node(g, pairs)->type,
                      shape,
                      {pairs, [COSINES] = cosines, sines},
                      .precision = PRECISION_LIKE,
                      .like = pairs};
    spec.inputs[FIRSTS] = build_slice(g, pairs, axis, 0, 1);
    spec.inputs[SECONDS] = build_slice(g, pairs, axis, 1, 1);
    spec.inputs[HALF] = build_positions(g, shape, axis);
    return graph_add(g, spec);
}

static void gradient(graph *g, int id, int d, int *results) {
    const node *n = graph_node(g, id);
    results[PAIRS] = turn(g, n->op == &op_turn ? &op_turn_back : &op_turn, d, n->inputs[COSINES],
                          n->inputs[SINES]);
}

static bool table_is_for(const graph *g, const node *table, int positions,
                         const rotary_frequencies *wanted) {
    const node *column = graph_node(g, table->inputs[POSITION]);
    const node *frequencies = graph_node(g, table->inputs[FREQUENCY]);
    const node *amplitude = graph_node(g, table->inputs[AMPLITUDE]);
    uint32_t amplitude_bits;
    memcpy(&amplitude_bits, &wanted->amplitude, sizeof amplitude_bits);
    return column->inputs[0] == positions && frequencies->dims[0] == wanted->count &&
           g->scalars.items[amplitude->attributes.leaf.index] == amplitude_bits &&
           memcmp(g->inputs.items[frequencies->attributes.leaf.index].data, wanted->values,
                  node_bytes(frequencies)) == 0;
}

/* A model turns the queries and keys of all its layers alike, so the latest table usually fits. */
static int build_table(graph *g, int positions, const rotary_frequencies *frequencies) {
    int latest = g->count - 1;
    while (latest != NO_NODE && graph_node(g, latest)->op != &op_table) {
        latest--;
    }
    if (latest != NO_NODE && table_is_for(g, graph_node(g, latest), positions, frequencies)) {
        return latest;
    }
    yk_shape column = graph_shape(g, positions);
    column.dims[column.rank++] = 1;
    column.dims[column.rank++] = 1;
    int places = build_reshape(g, positions, column);
    int values = build_constant(g, frequencies->values, YK_F32, YK_SHAPE(frequencies->count));
    int half = build_positions(g, YK_SHAPE(2, 1), 0);
    return FORMULA(g, &op_table, places, values, half, graph_scalar(g, frequencies->amplitude));
}

static bool check_operands(graph *g, int x, int positions) {
    yk_shape shape = graph_shape(g, x);
    yk_shape places = graph_shape(g, positions);
    if (shape.rank < 1 || shape.rank == YK_MAX_RANK || shape.dims[shape.rank - 1] % 2 != 0 ||
        shape.dims[shape.rank - 1] / 2 > ROTARY_MAX_PAIRS) {
        graph_refuse(g,
                     "the input %s is not [..., D] with at most %d axes and an even D of at most "
                     "16,384",
                     shape_phrase(shape).text, YK_MAX_RANK - 1);
        return false;
    }
    bool fits = graph_node(g, positions)->type == YK_I32 && places.rank < shape.rank;
    for (int back = 1; fits && back <= places.rank; back++) {
        int64_t extent = places.dims[places.rank - back];
        fits = extent == 1 || extent == shape.dims[shape.rank - 1 - back];
    }
    if (!fits) {
        graph_refuse(g,
                     "the positions %s %s must be i32, and broadcast to the axes of the input %s "
                     "before its last",
                     dtype_name(graph_node(g, positions)->type), shape_phrase(places).text,
                     shape_phrase(shape).text);
    }
    return fits;
}

static int rotate(graph *g, int x, int positions, const yk_rotary_options *options) {
    if (!check_operands(g, x, positions)) {
        return NO_NODE;
    }
    yk_shape shape = graph_shape(g, x);
    rotary_frequencies frequencies;
    const char *fault =
        rotary_frequencies_find(options, (int)shape.dims[shape.rank - 1], &frequencies);
    int table = fault ? graph_refuse(g, "%s", fault) : build_table(g, positions, &frequencies);
    if (graph_failed(g)) {
        return NO_NODE;
    }
    yk_shape halves = shape;
    halves.dims[halves.rank - 1] = 2;
    halves.dims[halves.rank++] = frequencies.count;
    int axis = graph_node(g, table)->rank - 2;
    int pairs = build_reshape(g, build_float(g, x), halves);
    int cosines = build_slice(g, table, axis, 0, 1);
    int turned = turn(g, &op_turn, pairs, cosines, build_slice(g, table, axis, 1, 1));
    return build_reshape(g, turned, shape);
}

yk_tensor yk_rotary(yk_tensor x, yk_tensor positions, const yk_rotary_options *options) {
    yk_rotary_options chosen;
    OPTIONS_READ(chosen, options);
    int ids[2];
    graph *g = call_with(__func__, 2, (yk_tensor[]){x, positions}, ids);
    return g ? call_result(g, rotate(g, ids[0], ids[1], &chosen)) : call_failed(x, positions);
}
