#include "runtime/indices.h"

#include "base/shape.h"
#include "runtime/context.h"

#include <inttypes.h>
#include <stdlib.h>
#include <yoke/ops.h>

/* The row-major position in a view's input of one of its elements. */
static int64_t source_position(const node *n, const node *input, int64_t position) {
    if (n->op->kind == OP_RESHAPE) {
        return position;
    }
    box element = {n->rank};
    for (int axis = n->rank - 1; axis >= 0; axis--) {
        element.start[n->op->kind == OP_PERMUTE ? n->attributes.order[axis] : axis] =
            position % n->dims[axis];
        position /= n->dims[axis];
    }
    if (n->op->kind == OP_SLICE) {
        element.start[n->attributes.slice.axis] += n->attributes.slice.start;
    }
    return box_first_element(&element, node_shape(input));
}

/* False if only the devices can compute the values. */
static bool compute_on_host(const graph *g, int id, int32_t *values, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        const node *n = graph_node(g, id);
        int64_t position = i;
        for (; node_is_view(n); n = graph_node(g, n->inputs[0])) {
            position = source_position(n, graph_node(g, n->inputs[0]), position);
        }
        if (n->op->kind == OP_INPUT) {
            values[i] = ((const int32_t *)g->inputs.items[n->attributes.leaf.index].data)[position];
        } else if (n->op->kind == OP_INDEX) {
            values[i] = (int32_t)position;
        } else {
            return false;
        }
    }
    return true;
}

static void check_values(graph *g, const label_check *check, const int32_t *values, int64_t count) {
    for (int64_t i = 0; i < count && !graph_failed(g); i++) {
        if (values[i] >= 0 && values[i] < check->classes) {
            continue;
        }
        if (check->call) {
            g->call = check->call;
            graph_refuse(
                g, "element %" PRId64 " of the indices %s is %d, and not from 0 to %" PRId64, i,
                shape_phrase(graph_shape(g, check->node)).text, values[i], check->classes - 1);
        } else if (values[i] != YK_IGNORED_LABEL) {
            g->call = "yk_cross_entropy";
            graph_refuse(g,
                         "the label %d of sample %" PRId64 " is not a class from 0 to %" PRId64
                         ", nor the ignored %d",
                         values[i], i, check->classes - 1, YK_IGNORED_LABEL);
        }
    }
}

void indices_check(yk_context *yk) {
    graph *g = &yk->graph;
    for (; !graph_failed(g) && yk->labels_checked < g->label_checks.count; yk->labels_checked++) {
        const label_check *check = &g->label_checks.items[yk->labels_checked];
        int64_t count = shape_elements(graph_shape(g, check->node));
        int32_t *values = calloc((size_t)count, sizeof *values);
        yk_failure failure;
        if (!values) {
            graph_fail_memory(g);
        } else if (compute_on_host(g, check->node, values, count) ||
                   execute(yk, &(demand){PROGRAM_READ, &(fetch){check->node, values}, 1},
                           &failure) == YK_OK) {
            check_values(g, check, values, count);
        } else {
            graph_fail(g, &failure);
        }
        free(values);
    }
}
