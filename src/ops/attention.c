/* A node has one result, so attention is two. The first gives each query's sums with its total and
 * its peak, and has no gradient. The second divides by the totals. It takes the first one's
 * operands too, without reading them, and its rule gives their gradients. */
#include "kernels/attention.h"

#include "base/numbers.h"
#include "base/options.h"
#include "base/shape.h"
#include "graph/modes.h"
#include "ops/build.h"
#include "ops/op_kernel.h"
#include "ops/precision.h"

#include <float.h>
#include <math.h>
#include <string.h>
#include <yoke/attention.h>

enum { CAUSAL, MASKED, SCALE_BITS, DROPOUT_BITS, ALL_QUERIES, ALL_KEYS }; /* the attributes */
enum { PEAKS = ATTENTION_STATISTICS, SUMS }; /* the quotient's last inputs */
enum { LAST_AXIS = 3 };

static const op modes[ATTENTION_MASK_GRADIENT + 1];

static float attribute_float(const node *n, int which) {
    float value;
    memcpy(&value, &n->attributes[which], sizeof value);
    return value;
}

static attention_problem problem_of(const op_piece *piece) {
    const node *n = piece->node;
    const box *q = &piece->inputs[ATTENTION_Q];
    const box *k = &piece->inputs[ATTENTION_K];
    const box *owners[ATTENTION_AXES] = {&piece->output, &piece->output, q, k};
    attention_problem problem = {
        .mode = (attention_mode)(n->op - modes),
        .key_width = (uint32_t)q->extent[LAST_AXIS],
        .value_width = (uint32_t)piece->inputs[ATTENTION_V].extent[LAST_AXIS],
        .causal = n->attributes[CAUSAL],
        .masked = n->attributes[MASKED],
        .scale = attribute_float(n, SCALE_BITS),
        .dropout = attribute_float(n, DROPOUT_BITS),
        .all_queries = (uint32_t)n->attributes[ALL_QUERIES],
        .all_keys = (uint32_t)n->attributes[ALL_KEYS],
    };
    for (int axis = 0; axis < ATTENTION_AXES; axis++) {
        problem.start[axis] = (uint32_t)owners[axis]->start[MIN(axis, 2)];
        problem.extent[axis] = (uint32_t)owners[axis]->extent[MIN(axis, 2)];
    }
    return problem;
}

static double work(const op_piece *piece) {
    attention_problem problem = problem_of(piece);
    return attention_work(&problem);
}

static uint32_t parts(const kernel_target *target, const op_piece *piece) {
    attention_problem problem = problem_of(piece);
    return attention_parts(target, &problem);
}

static bool build_launch(const kernel_target *target, const op_piece *piece, const view *operands,
                         const fused *result, launch *built) {
    attention_problem problem = problem_of(piece);
    view broadcast[ATTENTION_OPERANDS] = {0};
    for (int i = 0; i < piece->node->input_count; i++) {
        broadcast[i] = operands[i];
        /* A stride that is zeroed without need would make the tile's kernel another one. */
        for (int axis = 0; axis < piece->inputs[i].rank; axis++) {
            bool may_repeat = i == ATTENTION_MASK || (axis < 2 && problem.extent[axis] > 1);
            broadcast[i].stride[axis] *= !may_repeat || piece->inputs[i].extent[axis] > 1;
        }
    }
    return attention_launch(target, &problem, broadcast, result, built);
}

static const op_kernel summing = {REDUCE_SUM, .work = work, .parts = parts, .launch = build_launch};
static const op_kernel choosing = {REDUCE_MAX, .work = work, .parts = parts,
                                   .launch = build_launch};

/* q, k, v, the mask and the two words of the dropout's key, where the keys can be cut or not. */
#define CUT_KEYS "BHT.,BHS.,BHS.,BHTS,.,."
#define WHOLE_KEYS "BHT.,BH..,BH..,BHT.,.,."
#define GRADIENT(result)                                                           \
    {                                                                              \
        "attention's gradient", OP_KERNEL, .axes = CUT_KEYS ",BHT.,BHT.->" result, \
                                           .kernel = &summing                      \
    }

static const op modes[ATTENTION_MASK_GRADIENT + 1] = {
    [ATTENTION_ONLINE] = {"attention", OP_KERNEL, .axes = WHOLE_KEYS "->BHT.", .kernel = &summing,
                          .stops_gradient = true},
    [ATTENTION_PEAKS] = {"attention's peaks", OP_KERNEL, .axes = CUT_KEYS "->BHT.",
                         .kernel = &choosing, .stops_gradient = true},
    [ATTENTION_SUMS] = {"attention", OP_KERNEL, .axes = CUT_KEYS ",BHT.->BHT.", .kernel = &summing,
                        .stops_gradient = true},
    [ATTENTION_QUERIES_GRADIENT] = GRADIENT("BHT."),
    [ATTENTION_KEYS_GRADIENT] = GRADIENT("BHS."),
    [ATTENTION_MASK_GRADIENT] = GRADIENT("BHTS"),
};

/* Adds a kernel on the operands and with the attributes of `spec`, whose shape gives B and H. */
static int add_mode(graph *g, node_spec spec, attention_mode mode, int64_t rows, int64_t columns) {
    spec.op = &modes[mode];
    spec.shape.dims[2] = rows;
    spec.shape.dims[LAST_AXIS] = columns;
    return graph_add(g, spec);
}

static const op op_statistics = {
    "attention's gradient", OP_ELEMENTWISE,
    "$3 == 0 ? $0 : $1 == 0.0f ? 0.0f : $3 == 1 ? 1.0f / $1 : $2 / $1"};

/* [B, H, T, 3], as ATTENTION_STATISTICS. */
static int build_statistics(graph *g, const node *quotient, int d) {
    int64_t width = quotient->dims[LAST_AXIS];
    int sums = build_slice(g, quotient->inputs[SUMS], LAST_AXIS, 0, width);
    int totals = build_slice(g, quotient->inputs[SUMS], LAST_AXIS, (int)width, 1);
    int dots = build_reduce(g, &op_sum, FORMULA(g, &op_multiply, d, sums), 1 << LAST_AXIS);
    int columns = build_positions(g, YK_SHAPE(3), 0);
    return FORMULA(g, &op_statistics, quotient->inputs[PEAKS], totals, dots, columns);
}

static void gradient(graph *g, int id, int d, int *results) {
    const node *n = graph_node(g, id);
    int64_t queries = n->attributes[ALL_QUERIES];
    int64_t keys = n->attributes[ALL_KEYS];
    int64_t key_width = graph_node(g, n->inputs[ATTENTION_K])->dims[LAST_AXIS];
    int64_t value_width = n->dims[LAST_AXIS];
    node_spec spec = {.type = YK_F32, .shape = node_shape(n)};
    memcpy(spec.inputs, n->inputs, sizeof spec.inputs);
    memcpy(spec.attributes, n->attributes, sizeof spec.attributes);
    spec.inputs[ATTENTION_STATISTICS] = build_statistics(g, n, d);
    spec.inputs[ATTENTION_D] = d;

    int both = add_mode(g, spec, ATTENTION_KEYS_GRADIENT, keys, key_width + value_width);
    results[ATTENTION_K] = build_slice(g, both, LAST_AXIS, 0, key_width);
    results[ATTENTION_V] = build_slice(g, both, LAST_AXIS, (int)key_width, value_width);
    results[ATTENTION_Q] = add_mode(g, spec, ATTENTION_QUERIES_GRADIENT, queries, key_width);
    if (n->attributes[MASKED]) {
        results[ATTENTION_MASK] = add_mode(g, spec, ATTENTION_MASK_GRADIENT, queries, keys);
    }
}

static double quotient_work(const op_piece *piece) {
    return ELEMENT_WORK * (double)box_elements(&piece->output);
}

static bool launch_quotient(const kernel_target *target, const op_piece *piece,
                            const view *operands, const fused *result, launch *built) {
    (void)piece;
    return attention_quotient_launch(target, &operands[SUMS], result, built);
}

static const op op_quotient = {
    "attention", OP_KERNEL, .axes = WHOLE_KEYS ",BHT.,BHT.->BHT.",
    .kernel = &(const op_kernel){.work = quotient_work, .launch = launch_quotient},
    .gradient = gradient};

/* A long sequence takes two passes, whose keys can be split into parts. */
static int build_attention(graph *g, node_spec spec) {
    int64_t queries = spec.attributes[ALL_QUERIES];
    int64_t key_width = graph_node(g, spec.inputs[ATTENTION_K])->dims[LAST_AXIS];
    int64_t width = spec.shape.dims[LAST_AXIS];
    if (attention_fits_one_pass(spec.attributes[ALL_KEYS], key_width)) {
        spec.inputs[SUMS] = add_mode(g, spec, ATTENTION_ONLINE, queries, width + 2);
        spec.inputs[PEAKS] = build_slice(g, spec.inputs[SUMS], LAST_AXIS, (int)width + 1, 1);
    } else {
        spec.inputs[PEAKS] = add_mode(g, spec, ATTENTION_PEAKS, queries, 1);
        spec.inputs[SUMS] = add_mode(g, spec, ATTENTION_SUMS, queries, width + 1);
    }
    return graph_add(g, spec);
}

static bool broadcasts_to(yk_shape shape, yk_shape whole, int axes) {
    bool fits = shape.rank <= whole.rank;
    for (int axis = 0; fits && axis < MIN(axes, shape.rank); axis++) {
        int64_t extent = shape.dims[axis];
        fits = extent == 1 || extent == whole.dims[axis + whole.rank - shape.rank];
    }
    return fits;
}

/* Gives [B, H, T, S]. The step fails if the operands do not fit. */
static yk_shape check_operands(graph *g, const int *ids) {
    yk_shape q = graph_shape(g, ids[ATTENTION_Q]);
    yk_shape k = graph_shape(g, ids[ATTENTION_K]);
    yk_shape v = graph_shape(g, ids[ATTENTION_V]);
    yk_shape scores = YK_SHAPE(MAX(q.dims[0], MAX(k.dims[0], v.dims[0])),
                               MAX(q.dims[1], MAX(k.dims[1], v.dims[1])), q.dims[2], k.dims[2]);
    const char *fault = NULL;
    if (q.rank != 4 || k.rank != 4 || v.rank != 4 || q.dims[LAST_AXIS] != k.dims[LAST_AXIS] ||
        k.dims[2] != v.dims[2] || !broadcasts_to(q, scores, 2) || !broadcasts_to(k, scores, 2) ||
        !broadcasts_to(v, scores, 2)) {
        fault = "are not [B, H, T, D], [B, H, S, D] and [B, H, S, E]";
    } else if (MAX(k.dims[LAST_AXIS], v.dims[LAST_AXIS]) > ATTENTION_MAX_WIDTH) {
        fault = "have heads that are wider than 16,384";
    } else if (MAX(scores.dims[0], MAX(q.dims[2], k.dims[2])) > INT32_MAX) {
        fault = "have 2^31 or more samples, queries or keys";
    }
    if (fault) {
        graph_refuse(g, "the queries %s, the keys %s and the values %s %s", shape_phrase(q).text,
                     shape_phrase(k).text, shape_phrase(v).text, fault);
    }
    return scores;
}

/* With four axes. Without a mask it is one that no kernel reads. */
static int build_mask(graph *g, int mask, yk_shape scores) {
    mask = mask == NO_NODE ? graph_scalar(g, 0) : mask;
    yk_shape given = graph_shape(g, mask);
    if (!broadcasts_to(given, scores, 4)) {
        return graph_refuse(g, "the mask %s does not broadcast to the scores %s",
                            shape_phrase(given).text, shape_phrase(scores).text);
    }
    if (graph_node(g, mask)->type == YK_I32) {
        return graph_refuse(g, "the mask %s is i32; give floats to add, -INFINITY to hide a key",
                            shape_phrase(given).text);
    }
    return build_reshape(g, mask, shape_with_rank(given, 4));
}

static void add_dropout(graph *g, node_spec *spec, yk_shape scores,
                        const yk_attention_options *options) {
    float probability =
        options->dropout > 0 && graph_is_training(g, options->name) ? (float)options->dropout : 0;
    if (!(options->dropout >= 0 && options->dropout <= 1)) {
        graph_refuse(g, "the dropout %g is not from 0 to 1", options->dropout);
    } else if (probability > 0 &&
               (double)scores.dims[1] * (double)shape_span(scores, 2, 4) > UINT32_MAX) {
        graph_refuse(g, "dropout needs fewer than 2^32 scores in a sample, and they are %s",
                     shape_phrase(scores).text);
    }
    uint64_t key = probability > 0 ? graph_random_key(g, options->name) : 0;
    spec->inputs[ATTENTION_KEY_LOW] = build_reshape(g, graph_word(g, (uint32_t)key), YK_SHAPE(1));
    spec->inputs[ATTENTION_KEY_HIGH] =
        build_reshape(g, graph_word(g, (uint32_t)(key >> 32)), YK_SHAPE(1));
    memcpy(&spec->attributes[DROPOUT_BITS], &probability, sizeof probability);
}

static int attend(graph *g, const int *ids, const yk_attention_options *options) {
    yk_shape scores = check_operands(g, ids);
    if (graph_failed(g)) {
        return NO_NODE;
    }
    double key_width = (double)graph_node(g, ids[ATTENTION_K])->dims[LAST_AXIS];
    double scale = option_number(options->scale, 1 / sqrt(key_width));
    if (!(fabs(scale) <= FLT_MAX)) {
        return graph_refuse(g, "the scale %g is not a finite float", scale);
    }
    node_spec spec = {&op_quotient, YK_F32, scores,
                      .attributes = {[CAUSAL] = options->causal,
                                     [MASKED] = ids[ATTENTION_MASK] != NO_NODE,
                                     [ALL_QUERIES] = (int32_t)scores.dims[2],
                                     [ALL_KEYS] = (int32_t)scores.dims[3]}};
    memcpy(&spec.attributes[SCALE_BITS], &(float){(float)scale}, sizeof(float));
    spec.shape.dims[LAST_AXIS] = graph_node(g, ids[ATTENTION_V])->dims[LAST_AXIS];
    for (int i = ATTENTION_Q; i <= ATTENTION_V; i++) {
        spec.inputs[i] = precision_operand(g, ids[i]);
    }
    spec.inputs[ATTENTION_MASK] = build_mask(g, ids[ATTENTION_MASK], scores);
    add_dropout(g, &spec, scores, options);
    int result = precision_product(g, build_attention(g, spec));
    yk_dtype type = build_float_type(g, ids[ATTENTION_Q], ids[ATTENTION_K]);
    return build_cast(g, result, type == graph_node(g, ids[ATTENTION_V])->type ? type : YK_F32);
}

yk_tensor yk_attention(yk_tensor q, yk_tensor k, yk_tensor v, const yk_attention_options *options) {
    yk_attention_options chosen;
    OPTIONS_READ(chosen, options);
    int ids[4] = {NO_NODE};
    graph *g =
        call_with(__func__, chosen.mask.context ? 4 : 3, (yk_tensor[]){q, k, v, chosen.mask}, ids);
    return g ? call_result(g, attend(g, ids, &chosen)) : call_failed(q, k);
}
