#include "ops/differentiate.h"

#include "base/shape.h"
#include "ops/build.h"
#include "ops/joins.h"

#include <stdlib.h>
#include <yoke/ops.h>

/* A slice with a gradient, which waits for the other slices of the same tensor. */
typedef struct waiting_slice {
    int axis;
    int64_t start;
    joined part;
} waiting_slice;

typedef struct progress {
    bool wanted;     /* it depends on what the gradient is taken with respect to */
    int first_slice; /* these two chain the waiting slices of a node */
    int next_slice;
} progress;

typedef struct pass {
    graph *graph;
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

static void mark_wanted(pass *p, int loss, int source) {
    for (int id = source; id <= loss; id++) {
        const record *r = graph_record(p->graph, id);
        bool wanted = source == NO_NODE ? r->needs_gradient : id == source;
        bool passes = source != NO_NODE && !r->node.op->stops_gradient && r->node.type != YK_I32;
        for (int i = 0; passes && i < r->node.input_count; i++) {
            wanted |= p->nodes[r->node.inputs[i]].wanted;
        }
        p->nodes[id].wanted = wanted;
    }
}

static void run_pass(pass *p, int loss, int source) {
    graph *g = p->graph;
    mark_wanted(p, loss, source);
    if (!p->nodes[loss].wanted) {
        graph_refuse(g, source == NO_NODE ? "the loss depends on no parameter"
                                          : "the loss does not depend on the tensor");
        return;
    }
    g->origin = loss;
    p->gradients[loss] = graph_add(g, (node_spec){&op_one, YK_F32, graph_shape(g, loss)});
    for (int id = loss; id > NO_NODE && id >= source && !graph_failed(g); id--) {
        g->origin = id;
        if (p->nodes[id].first_slice != NO_NODE) {
            join_slices(p, id);
        }
        if (p->gradients[id] != NO_NODE) {
            p->gradients[id] = with_precision_of(g, id, p->gradients[id]);
        }
        if (id != source && p->gradients[id] != NO_NODE && graph_node(g, id)->input_count > 0) {
            propagate(p, id);
        }
    }
    g->origin = NO_NODE;
}

/* With respect to `source`, or to the parameters if that is NO_NODE. */
static int *find_gradients(graph *g, int loss, int source) {
    yk_shape shape = graph_shape(g, loss);
    if (shape_elements(shape) != 1) {
        graph_refuse(g, "the loss %s has more than one element; take its mean or its sum",
                     shape_phrase(shape).text);
        return NULL;
    }
    pass p = {g, calloc((size_t)loss + 1, sizeof(int)), calloc((size_t)loss + 1, sizeof(progress))};
    if (p.gradients && p.nodes) {
        run_pass(&p, loss, source);
    } else {
        graph_fail_memory(g);
    }
    free(p.nodes);
    if (graph_failed(g)) {
        free(p.gradients);
        return NULL;
    }
    return p.gradients;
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

yk_tensor yk_differentiate(yk_tensor loss, yk_tensor x) {
    int ids[2];
    graph *g = call_with(__func__, 2, (yk_tensor[]){loss, x}, ids);
    if (!g) {
        return call_failed(loss, x);
    }
    yk_shape shape = graph_shape(g, ids[1]);
    if (graph_node(g, ids[1])->type == YK_I32) {
        graph_refuse(g, "the tensor %s is i32, and has no gradient", shape_phrase(shape).text);
    } else if (may_be_bypassed(g, ids[1], ids[0])) {
        graph_refuse(g,
                     "the tensor %s is a transposition that a product takes; ask for the "
                     "gradient of the tensor before it",
                     shape_phrase(shape).text);
    }
    int *gradients = graph_failed(g) ? NULL : find_gradients(g, ids[0], ids[1]);
    int gradient = gradients ? gradients[ids[1]] : NO_NODE;
    free(gradients);
    if (gradient == NO_NODE) {
        graph_refuse(g, "no gradient flows from the loss to the tensor %s",
                     shape_phrase(shape).text);
    }
    return call_result(g, build_autocast(g, gradient, PRECISION_FULL, NO_NODE));
}
