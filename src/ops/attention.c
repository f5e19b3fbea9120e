/* A node has one result, so attention is several nodes with the same operands. The one that gives
 * the result has the gradient rule. The next gives the statistics that backward needs, which the
 * first one's kernel stores as its by-product. The gradients of the keys and of the values are such
 * a pair too. For a very long sequence, plan/rewrite/long_attention.c replaces the first pair. */
#include "ops/attention.h"

#include "base/numbers.h"
#include "base/options.h"
#include "base/shape.h"
#include "graph/modes.h"
#include "ops/build.h"
#include "ops/op_kernel.h"

#include <float.h>
#include <math.h>
#include <string.h>
#include <yoke/attention.h>

enum { CAUSAL, MASKED, SCALE_BITS, DROPOUT_BITS, ALL_QUERIES, ALL_KEYS }; /* the attributes */
enum { LAST_AXIS = 3 };

/* The second half is for grouped queries. */
static const op modes[2 * ATTENTION_MODES];

static attention_mode mode_of(const node *n) {
    return (attention_mode)((n->op - modes) % ATTENTION_MODES);
}

static bool is_grouped(const op *o) {
    return o >= modes + ATTENTION_MODES;
}

const op *attention_op_in_mode(const op *o, attention_mode mode) {
    return &modes[(is_grouped(o) ? ATTENTION_MODES : 0) + mode];
}

bool attention_node_is(const node *n, attention_mode mode) {
    return n->op == &modes[mode] || n->op == &modes[ATTENTION_MODES + mode];
}

static float attribute_float(const node *n, int which) {
    float value;
    memcpy(&value, &n->attributes.words[which], sizeof value);
    return value;
}

static attention_problem problem_of(const op_piece *piece) {
    const node *n = piece->node;
    const box *q = &piece->inputs[ATTENTION_Q];
    const box *k = &piece->inputs[ATTENTION_K];
    const box *owners[ATTENTION_AXES] = {&piece->output, &piece->output, q, k};
    attention_problem problem = {
        .mode = mode_of(n),
        .key_width = (uint32_t)q->extent[LAST_AXIS],
        .value_width = (uint32_t)piece->inputs[ATTENTION_V].extent[LAST_AXIS],
        .causal = n->attributes.words[CAUSAL],
        .masked = n->attributes.words[MASKED],
        .scale = attribute_float(n, SCALE_BITS),
        .dropout = attribute_float(n, DROPOUT_BITS),
        .all_queries = (uint32_t)n->attributes.words[ALL_QUERIES],
        .all_keys = (uint32_t)n->attributes.words[ALL_KEYS],
        .head_group = is_grouped(n->op) ? (uint32_t)(n->dims[1] / k->extent[1]) : 1,
        .statistics_parts =
            mode_of(n) == ATTENTION_STATISTICS ? (uint32_t)n->dims[LAST_AXIS] / 2 : 1,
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
        /* A stride that is zeroed without need would make the tile's kernel another one. An odd one
         * would cost it its wide loads. */
        for (int axis = 0; axis < piece->inputs[i].rank; axis++) {
            bool may_repeat = i == ATTENTION_MASK || (axis < 2 && problem.extent[axis] > 1);
            bool is_odd = axis < LAST_AXIS && broadcast[i].stride[axis] % 8 != 0;
            broadcast[i].stride[axis] *=
                !(may_repeat || is_odd) || piece->inputs[i].extent[axis] > 1;
        }
    }
    return attention_launch(target, &problem, broadcast, result, piece->by_product, built);
}

static void gradient(graph *g, int id, int d, int *results);

#define KERNEL(beside)                                                                           \
    &(const op_kernel) {                                                                         \
        REDUCE_SUM, .work = work, .parts = parts, .launch = build_launch, .by_product = (beside) \
    }

/* The axes of q, k, v, the mask, the two words of the dropout's key, and then of the statistics, d
 * and the deltas. The rows that a workgroup walks over are never cut, so no tile gives a partial
 * sum. `heads` is the axis of the keys' heads: with grouped queries, every tile has all of them. */
#define WHOLE_KEYS(heads) "BHT.,B" heads "..,B" heads "..,BHT.,.,."
#define BY_QUERIES(heads) WHOLE_KEYS(heads) ",BHT.,BHT.,BHT.->BHT."
#define BY_KEYS(heads) "BH..,B" heads "S.,B" heads "S.,BH.S,.,.,BH..,BH..,BH..->BHS."
#define BY_PAIRS(heads) "BHT.,B" heads "S.,B" heads "S.,BHTS,.,.,BHT.,BHT.,BHT.->BHTS"
#define FACTORS (1 << ATTENTION_Q | 1 << ATTENTION_K | 1 << ATTENTION_V | 1 << ATTENTION_D)
#define GRADIENT(loops, beside)                                                       \
    {                                                                                 \
        "attention's gradient", OP_KERNEL, .axes = (loops), .kernel = KERNEL(beside), \
                                           .factors = FACTORS                         \
    }

/* clang-format off */
#define EACH_MODE(first, heads) \
    {"attention", OP_KERNEL, .axes = WHOLE_KEYS(heads) "->BHT.", \
     .kernel = KERNEL(&modes[(first) + ATTENTION_STATISTICS]), .gradient = gradient, \
     .factors = FACTORS}, \
    {"attention's statistics", OP_KERNEL, .axes = WHOLE_KEYS(heads) "->BHT.", \
     .kernel = KERNEL(NULL), .stops_gradient = true, .factors = FACTORS}, \
    {"attention", OP_KERNEL, .axes = WHOLE_KEYS(heads) ",BHT.->BHT.", \
     .kernel = KERNEL(NULL), .factors = FACTORS}, \
    GRADIENT(BY_QUERIES(heads), NULL), \
    GRADIENT(BY_KEYS(heads), &modes[(first) + ATTENTION_VALUES_GRADIENT]), \
    GRADIENT(BY_PAIRS(heads), NULL), \
    GRADIENT(BY_KEYS(heads), NULL)
/* clang-format on */

static const op modes[2 * ATTENTION_MODES] = {EACH_MODE(0, "H"), EACH_MODE(ATTENTION_MODES, ".")};

/* Adds a kernel on the operands and with the attributes of `spec`, whose shape gives B and H, and
 * whose op says whether the queries are grouped. */
static int add_mode(graph *g, node_spec spec, attention_mode mode, int64_t rows, int64_t columns) {
    spec.op = attention_op_in_mode(spec.op, mode);
    spec.shape.dims[2] = rows;
    spec.shape.dims[LAST_AXIS] = columns;
    return graph_add(g, spec);
}

/* Adds up the gradients that the heads of each group give their keys or their values. */
static int sum_groups(graph *g, int x, int64_t groups) {
    yk_shape each = graph_shape(g, x);
    const int64_t *dims = each.dims;
    int apart = build_reshape(g, x, YK_SHAPE(dims[0], groups, dims[1] / groups, dims[2], dims[3]));
    each.dims[1] = groups;
    return build_reshape(g, build_reduce(g, &op_sum, apart, 1 << 2), each);
}

static void gradient(graph *g, int id, int d, int *results) {
    const node *n = graph_node(g, id);
    const node *k = graph_node(g, n->inputs[ATTENTION_K]);
    int64_t queries = n->attributes.words[ALL_QUERIES];
    int64_t keys = n->attributes.words[ALL_KEYS];
    node_spec spec = {n->op, YK_F32, node_shape(n)};
    memcpy(spec.inputs, n->inputs, sizeof spec.inputs);
    spec.attributes = n->attributes;
    spec.inputs[ATTENTION_SAVED] = id + 1;
    spec.inputs[ATTENTION_D] = d;
    int terms = FORMULA(g, &op_multiply, d, id);
    spec.inputs[ATTENTION_DELTAS] = build_reduce(g, &op_sum, terms, 1 << LAST_AXIS);

    results[ATTENTION_K] = add_mode(g, spec, ATTENTION_KEYS_GRADIENT, keys, k->dims[LAST_AXIS]);
    results[ATTENTION_V] = add_mode(g, spec, ATTENTION_VALUES_GRADIENT, keys, n->dims[LAST_AXIS]);
    results[ATTENTION_Q] =
        add_mode(g, spec, ATTENTION_QUERIES_GRADIENT, queries, k->dims[LAST_AXIS]);
    for (int i = ATTENTION_K; is_grouped(n->op) && i <= ATTENTION_V && !graph_failed(g); i++) {
        results[i] = sum_groups(g, results[i], k->dims[1]);
    }
    if (n->attributes.words[MASKED]) {
        results[ATTENTION_MASK] = add_mode(g, spec, ATTENTION_MASK_GRADIENT, queries, keys);
    }
}

/* Whether several heads of the queries share each of several heads of the keys and the values. */
static bool has_groups(yk_shape q, yk_shape k, yk_shape v) {
    return k.dims[1] > 1 && k.dims[1] == v.dims[1] && q.dims[1] > k.dims[1] &&
           q.dims[1] % k.dims[1] == 0;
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
    int shared_axes = has_groups(q, k, v) ? 1 : 2;
    if (q.rank != 4 || k.rank != 4 || v.rank != 4 || q.dims[LAST_AXIS] != k.dims[LAST_AXIS] ||
        k.dims[2] != v.dims[2] || !broadcasts_to(q, scores, 2) ||
        !broadcasts_to(k, scores, shared_axes) || !broadcasts_to(v, scores, shared_axes)) {
        fault = "are not [B, H, T, D], [B, G, S, D] and [B, G, S, E], where G divides H";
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

static const op op_hide_unless = {"attention's mask", OP_ELEMENTWISE, "$0 == 0 ? -INFINITE : 0.0f"};

/* With four axes. Without a mask it is one that no kernel reads. */
static int build_mask(graph *g, int mask, yk_shape scores) {
    mask = mask == NO_NODE ? graph_scalar(g, 0) : mask;
    yk_shape given = graph_shape(g, mask);
    if (!broadcasts_to(given, scores, 4)) {
        return graph_refuse(g, "the mask %s does not broadcast to the scores %s",
                            shape_phrase(given).text, shape_phrase(scores).text);
    }
    if (graph_node(g, mask)->type == YK_I32) {
        mask = FORMULA(g, &op_hide_unless, mask);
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
    memcpy(&spec->attributes.words[DROPOUT_BITS], &probability, sizeof probability);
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
    bool grouped = has_groups(graph_shape(g, ids[ATTENTION_Q]), graph_shape(g, ids[ATTENTION_K]),
                              graph_shape(g, ids[ATTENTION_V]));
    node_spec spec = {&modes[grouped ? ATTENTION_MODES : 0], YK_F32, scores,
                      .attributes.words = {[CAUSAL] = options->causal,
                                           [MASKED] = ids[ATTENTION_MASK] != NO_NODE,
                                           [ALL_QUERIES] = (int32_t)scores.dims[2],
                                           [ALL_KEYS] = (int32_t)scores.dims[3]}};
    memcpy(&spec.attributes.words[SCALE_BITS], &(float){(float)scale}, sizeof(float));
    spec.shape.dims[LAST_AXIS] = graph_node(g, ids[ATTENTION_V])->dims[LAST_AXIS];
    for (int i = ATTENTION_Q; i <= ATTENTION_V; i++) {
        spec.inputs[i] = ids[i];
    }
    spec.inputs[ATTENTION_MASK] = build_mask(g, ids[ATTENTION_MASK], scores);
    add_dropout(g, &spec, scores, options);
    int result = add_mode(g, spec, ATTENTION_ONLINE, scores.dims[2], spec.shape.dims[LAST_AXIS]);
    add_mode(g, spec, ATTENTION_STATISTICS, scores.dims[2], 2);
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
