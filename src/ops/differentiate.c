#include "ops/differentiate.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "ops/build.h"
#include "ops/joins.h"

#include <stdlib.h>
#include <yoke/ops.h>
#include <yoke/optimizer.h>

/* A slice with a gradient, which waits for the other slices of the same tensor. */
typedef struct waiting_slice {
    int axis;
    int64_t start;
    joined part;
} waiting_slice;

typedef struct progress {
    bool is_source;  /* the gradient is taken with respect to it, and goes no further */
    bool wanted;     /* it depends on a source, or on a parameter if there are no sources */
    int first_slice; /* these two chain the waiting slices of a node */
    int next_slice;
} progress;

typedef struct pass {
    graph *graph;
    int first; /* the earliest source, or NO_NODE for a pass to the parameters */
    int last;  /* the latest result */
    int *gradients;
    progress *nodes;
} pass;

static void accumulation_gradient(graph *g, int id, int d, int *results) {
    (void)g, (void)id;
    results[0] = results[1] = d;
}

static const op op_accumulate = {"the sum of gradients", OP_ACCUMULATE,
                                 .gradient = accumulation_gradient};

int accumulate_gradient(graph *g, int first, int second) {
    if (first == NO_NODE || second == NO_NODE) {
        return first == NO_NODE ? second : first;
    }
    return graph_add(g,
                     (node_spec){&op_accumulate, YK_F32, graph_shape(g, first), {first, second}});
}

static bool is_parameter(const graph *g, int id) {
    return graph_behind_views(g, id)->node.op->kind == OP_STORED;
}

/* A gradient that grows from a scalar has no batch axis to inherit, so it takes its value's. */
static void share_like(graph *g, int gradient, int value) {
    node *n = &graph_record(g, gradient)->node;
    const node *like = graph_node(g, value);
    if (n->batch_axis < 0 && n->op->kind == OP_ELEMENTWISE) {
        n->batch_axis = like->batch_axis;
        n->batch_rows = like->batch_rows;
    } else if (n->op->kind == OP_RESHAPE && n->batch_axis == like->batch_axis) {
        n->batch_rows = like->batch_rows; /* groups of samples are samples again */
    }
}

static void contribute(pass *p, int input, int gradient) {
    graph *g = p->graph;
    int earlier = p->gradients[input];
    if (is_parameter(g, input)) {
        p->gradients[input] = accumulate_gradient(g, earlier, gradient);
    } else {
        p->gradients[input] =
            earlier == NO_NODE ? gradient : FORMULA(g, &op_add, earlier, gradient);
    }
}

static int compare_slices(const void *first, const void *second) {
    const waiting_slice *a = first;
    const waiting_slice *b = second;
    if (a->axis != b->axis || a->start != b->start) {
        return a->axis != b->axis ? a->axis - b->axis : a->start < b->start ? -1 : 1;
    }
    return a->part.node - b->part.node;
}

/* Joins sorted slices that do not overlap, with zeros between them. Gives how many are left. */
static int join_apart(pass *p, int id, waiting_slice *slices, int count, joined *parts) {
    graph *g = p->graph;
    yk_shape shape = graph_shape(g, id);
    int axis = slices[0].axis;
    yk_dtype type = graph_node(g, slices[0].part.node)->type;
    int zero = build_filler(g, type, 0);
    int used = 0;
    int left = 0;
    int64_t end = 0;
    for (int i = 0; i < count; i++) {
        waiting_slice s = slices[i];
        if (s.axis != axis || s.start < end || graph_node(g, s.part.node)->type != type) {
            slices[left++] = s;
            continue;
        }
        if (s.start > end) {
            parts[used++] = (joined){zero, s.start - end};
        }
        parts[used++] = s.part;
        end = s.start + s.part.extent;
    }
    if (end < shape.dims[axis]) {
        parts[used++] = (joined){zero, shape.dims[axis] - end};
    }
    contribute(p, id, build_join(g, shape, axis, parts, used));
    return left;
}

/* Padding each slice's gradient by itself would cost the whole tensor for every slice. */
static void join_slices(pass *p, int id) {
    graph *g = p->graph;
    int count = 0;
    for (int s = p->nodes[id].first_slice; s != NO_NODE; s = p->nodes[s].next_slice) {
        count++;
    }
    waiting_slice *slices = calloc((size_t)count + 1, sizeof *slices);
    joined *parts = calloc(2 * (size_t)count + 1, sizeof *parts);
    if (slices && parts) {
        waiting_slice *next = slices;
        for (int s = p->nodes[id].first_slice; s != NO_NODE; s = p->nodes[s].next_slice) {
            const node *n = graph_node(g, s);
            int axis = n->attributes.slice.axis;
            *next++ =
                (waiting_slice){axis, n->attributes.slice.start, {p->gradients[s], n->dims[axis]}};
        }
        qsort(slices, (size_t)count, sizeof *slices, compare_slices);
        while (count > 0 && !graph_failed(g)) {
            count = join_apart(p, id, slices, count, parts);
        }
    } else {
        graph_fail_memory(g);
    }
    free(slices);
    free(parts);
}

static void propagate(pass *p, int id) {
    graph *g = p->graph;
    const node *n = graph_node(g, id);
    if (n->op->kind == OP_SLICE) {
        p->nodes[id].next_slice = p->nodes[n->inputs[0]].first_slice;
        p->nodes[n->inputs[0]].first_slice = id;
        return;
    }
    if (!n->op->gradient) {
        graph_refuse(g, "gradients of gradients are not supported through %s", n->op->name);
        return;
    }
    int first_new = g->count;
    int results[NODE_MAX_INPUTS] = {NO_NODE};
    n->op->gradient(g, id, p->gradients[id], results);
    for (int i = 0; i < n->input_count && !graph_failed(g); i++) {
        int input = n->inputs[i];
        if (results[i] != NO_NODE && p->nodes[input].wanted) {
            int gradient = build_sum_to(g, results[i], graph_shape(g, input));
            if (gradient >= first_new) {
                share_like(g, gradient, input);
            }
            contribute(p, input, gradient);
        }
    }
}

/* A gradient has its value's precision. Where a product gives the gradient of an f32 activation in
 * 16 bits, widening it would add nothing. */
static int with_precision_of(graph *g, int value, int gradient) {
    const record *base = graph_behind_views(g, value);
    if (base->node.op->kind == OP_STORED) {
        return build_autocast(g, gradient, PRECISION_FULL, NO_NODE);
    }
    bool stays_f32 = base->precision == PRECISION_FULL && !base->node.op->factors;
    return stays_f32 ? gradient : build_autocast(g, gradient, PRECISION_AT_MOST, value);
}

/* False, and the step fails, for lack of memory. */
static bool begin_pass(pass *p, graph *g, int last) {
    size_t count = (size_t)last + 1;
    *p = (pass){g, NO_NODE, last, calloc(count, sizeof(int)), calloc(count, sizeof(progress))};
    if (!p->gradients || !p->nodes) {
        graph_fail_memory(g);
    }
    return p->gradients && p->nodes;
}

/* Gives the gradients, which the caller frees, or NULL if the step has failed. */
static int *end_pass(pass *p) {
    p->graph->origin = NO_NODE;
    free(p->nodes);
    if (graph_failed(p->graph)) {
        free(p->gradients);
        return NULL;
    }
    return p->gradients;
}

static void add_source(pass *p, int id) {
    p->first = p->first == NO_NODE ? id : MIN(p->first, id);
    if (id <= p->last) {
        p->nodes[id].is_source = true;
    }
}

static void mark_wanted(pass *p) {
    for (int id = p->first; id <= p->last; id++) {
        const record *r = graph_record(p->graph, id);
        bool wanted = p->first == NO_NODE ? r->needs_gradient : p->nodes[id].is_source;
        bool passes = p->first != NO_NODE && !r->node.op->stops_gradient && r->node.type != YK_I32;
        for (int i = 0; passes && i < r->node.input_count; i++) {
            wanted |= p->nodes[r->node.inputs[i]].wanted;
        }
        p->nodes[id].wanted = wanted;
    }
}

/* `seed` is NO_NODE for ones. The product marks all that follows a given seed as backward work. */
static void add_seed(pass *p, int result, int seed) {
    graph *g = p->graph;
    g->origin = result;
    int ones = graph_add(g, (node_spec){&op_one, YK_F32, graph_shape(g, result)});
    int start =
        seed == NO_NODE ? ones : FORMULA(g, &op_multiply, build_cast(g, seed, YK_F32), ones);
    if (start != NO_NODE && shape_elements(graph_shape(g, result)) > 1) {
        share_like(g, start, result);
    }
    contribute(p, result, start);
}

static void run_pass(pass *p) {
    graph *g = p->graph;
    for (int id = p->last; id > NO_NODE && id >= p->first && !graph_failed(g); id--) {
        g->origin = id;
        if (p->nodes[id].first_slice != NO_NODE) {
            join_slices(p, id);
        }
        if (p->gradients[id] != NO_NODE) {
            p->gradients[id] = with_precision_of(g, id, p->gradients[id]);
        }
        bool passes_on = !p->nodes[id].is_source && graph_node(g, id)->input_count > 0;
        if (passes_on && p->gradients[id] != NO_NODE) {
            propagate(p, id);
        }
    }
}

/* With respect to `source`, or to the parameters if that is NO_NODE. */
static int *find_gradients(graph *g, int loss, int source) {
    yk_shape shape = graph_shape(g, loss);
    if (shape_elements(shape) != 1) {
        graph_refuse(g, "the loss %s has more than one element; take its mean or its sum",
                     shape_phrase(shape).text);
        return NULL;
    }
    pass p;
    if (begin_pass(&p, g, loss)) {
        if (source != NO_NODE) {
            add_source(&p, source);
        }
        mark_wanted(&p);
        if (!p.nodes[loss].wanted) {
            graph_refuse(g, source == NO_NODE ? "the loss depends on no parameter"
                                              : "the loss does not depend on the tensor");
        }
        add_seed(&p, loss, NO_NODE);
        run_pass(&p);
    }
    return end_pass(&p);
}

int *differentiate(graph *g, int loss) {
    return find_gradients(g, loss, NO_NODE);
}

/* A matmul steps behind a transposition, so its share of the gradient would pass that by. */
static bool may_be_bypassed(const graph *g, int x, int loss) {
    const node *n = graph_node(g, x);
    for (int id = x + 1; n->op->kind == OP_PERMUTE && n->rank == 2 && id <= loss; id++) {
        const node *user = graph_node(g, id);
        for (int i = 0; user->op->kind == OP_KERNEL && i < user->input_count; i++) {
            if (user->inputs[i] == n->inputs[0]) {
                return true;
            }
        }
    }
    return false;
}

static void check_source(graph *g, int x, int last) {
    if (graph_node(g, x)->type == YK_I32) {
        graph_refuse(g, "the tensor %s is i32, and has no gradient",
                     shape_phrase(graph_shape(g, x)).text);
    } else if (may_be_bypassed(g, x, last)) {
        graph_refuse(g,
                     "the tensor %s is a transposition that a product takes; ask for the "
                     "gradient of the tensor before it",
                     shape_phrase(graph_shape(g, x)).text);
    }
}

yk_tensor yk_differentiate(yk_tensor loss, yk_tensor x) {
    int ids[2];
    graph *g = call_with(__func__, 2, (yk_tensor[]){loss, x}, ids);
    if (!g) {
        return call_failed(loss, x);
    }
    yk_shape shape = graph_shape(g, ids[1]);
    check_source(g, ids[1], ids[0]);
    int *gradients = graph_failed(g) ? NULL : find_gradients(g, ids[0], ids[1]);
    int gradient = gradients ? gradients[ids[1]] : NO_NODE;
    free(gradients);
    if (gradient == NO_NODE) {
        graph_refuse(g, "no gradient flows from the loss to the tensor %s",
                     shape_phrase(shape).text);
    }
    return call_result(g, build_autocast(g, gradient, PRECISION_FULL, NO_NODE));
}

/* The node of one of a call's tensors, which must be of the graph's context. */
static int node_within(graph *g, yk_tensor anchor, yk_tensor x) {
    int ids[2] = {NO_NODE, NO_NODE};
    call_with(g->call, 2, (yk_tensor[]){anchor, x}, ids);
    return ids[1];
}

static void seed_results(pass *p, const yk_tensor *results, const yk_tensor *seeds, size_t count) {
    graph *g = p->graph;
    for (size_t i = 0; i < count && !graph_failed(g); i++) {
        int result = results[i].node;
        int seed = seeds[i].context ? node_within(g, results[0], seeds[i]) : NO_NODE;
        if (seed != NO_NODE && !shape_equal(graph_shape(g, seed), graph_shape(g, result))) {
            graph_refuse(g, "seed %zu is %s, and its result is %s", i + 1,
                         shape_phrase(graph_shape(g, seed)).text,
                         shape_phrase(graph_shape(g, result)).text);
        } else if (p->nodes[result].wanted) {
            add_seed(p, result, seed);
        }
    }
}

void yk_differentiate_all(const yk_tensor *results, const yk_tensor *seeds, size_t result_count,
                          const yk_tensor *operands, yk_tensor *gradients, size_t operand_count) {
    for (size_t i = 0; gradients && i < operand_count; i++) {
        gradients[i] = YK_NO_TENSOR;
    }
    int last = NO_NODE;
    graph *g = results && result_count ? call_with(__func__, 1, results, &last) : NULL;
    if (!g || operand_count == 0) {
        return;
    }
    if (!seeds || !operands || !gradients) {
        graph_refuse(g, "the seeds, the operands or the place for the gradients is NULL");
        return;
    }
    for (size_t i = 1; i < result_count; i++) {
        int result = node_within(g, results[0], results[i]);
        last = MAX(last, result);
    }
    pass p;
    if (begin_pass(&p, g, last)) {
        for (size_t i = 0; i < operand_count; i++) {
            int source = node_within(g, results[0], operands[i]);
            check_source(g, source, last);
            add_source(&p, source);
        }
        mark_wanted(&p);
        seed_results(&p, results, seeds, result_count);
        run_pass(&p);
    }
    int *found = end_pass(&p);
    for (size_t i = 0; found && i < operand_count; i++) {
        int source = operands[i].node;
        if (source <= last && found[source] != NO_NODE) {
            gradients[i] = call_result(g, found[source]);
            found[source] = NO_NODE;
        }
    }
    free(found);
}
