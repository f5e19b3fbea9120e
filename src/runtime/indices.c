#include "runtime/indices.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "ops/build.h"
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

static bool is_known_to_host(const graph *g, int id) {
    op_kind kind = graph_behind_views(g, id)->node.op->kind;
    return kind == OP_INPUT || kind == OP_INDEX;
}

static void compute_on_host(const graph *g, const computed_index *wanted) {
    int64_t count = shape_elements(wanted->shape);
    for (int64_t i = 0; i < count; i++) {
        const node *n = graph_node(g, wanted->check.node);
        int64_t position = i;
        for (; node_is_view(n); n = graph_node(g, n->inputs[0])) {
            position = source_position(n, graph_node(g, n->inputs[0]), position);
        }
        wanted->values[i] =
            n->op->kind == OP_INDEX
                ? (int32_t)position
                : ((const int32_t *)g->inputs.items[n->attributes.leaf.index].data)[position];
    }
}

static yk_status check_values(const computed_index *checked, yk_failure *failure) {
    const label_check *check = &checked->check;
    int64_t count = shape_elements(checked->shape);
    for (int64_t i = 0; i < count; i++) {
        int32_t value = checked->values[i];
        if (value >= 0 && value < check->classes) {
            continue;
        }
        if (check->is_required) {
            return FAIL(failure, YK_ERROR_ARGUMENT, "%s", check->call);
        }
        if (check->call) {
            return FAIL(
                failure, YK_ERROR_ARGUMENT,
                "%s: element %" PRId64 " of the indices %s is %d, and not from 0 to %" PRId64,
                check->call, i, shape_phrase(checked->shape).text, value, check->classes - 1);
        }
        if (value != YK_IGNORED_LABEL) {
            return FAIL(failure, YK_ERROR_ARGUMENT,
                        "yk_cross_entropy: the label %d of sample %" PRId64
                        " is not a class from 0 to %" PRId64 ", nor the ignored %d",
                        value, i, check->classes - 1, YK_IGNORED_LABEL);
        }
    }
    return YK_OK;
}

static computed_index make_room(const graph *g, const label_check *check) {
    yk_shape shape = graph_shape(g, check->node);
    return (computed_index){*check, shape, calloc((size_t)shape_elements(shape), sizeof(int32_t))};
}

static yk_status check_now(yk_context *yk, const computed_index *wanted, yk_failure *failure) {
    TRY(wanted->values ? YK_OK : FAIL_HOST_MEMORY(failure));
    if (is_known_to_host(&yk->graph, wanted->check.node)) {
        compute_on_host(&yk->graph, wanted);
    } else {
        const fetch read = {wanted->check.node, wanted->values};
        TRY(execute(yk, &(demand){PROGRAM_READ, &read, 1}, failure));
    }
    return check_values(wanted, failure);
}

static void check_one(yk_context *yk, const label_check *check) {
    computed_index wanted = make_room(&yk->graph, check);
    yk_failure failure;
    if (check_now(yk, &wanted, &failure) != YK_OK) {
        graph_fail(&yk->graph, &failure);
    }
    free(wanted.values);
}

void indices_check(yk_context *yk) {
    graph *g = &yk->graph;
    for (; !graph_failed(g) && yk->labels_checked < g->label_checks.count; yk->labels_checked++) {
        check_one(yk, &g->label_checks.items[yk->labels_checked]);
    }
}

void indices_check_on_host(yk_context *yk) {
    graph *g = &yk->graph;
    for (int i = yk->labels_checked; !graph_failed(g) && i < g->label_checks.count; i++) {
        if (is_known_to_host(g, g->label_checks.items[i].node)) {
            check_one(yk, &g->label_checks.items[i]);
        }
    }
}

void indices_list_computed(yk_context *yk, computed_indices *all) {
    graph *g = &yk->graph;
    indices_forget(all);
    for (int i = yk->labels_checked; !graph_failed(g) && i < g->label_checks.count; i++) {
        if (is_known_to_host(g, g->label_checks.items[i].node)) {
            continue;
        }
        computed_index wanted = make_room(g, &g->label_checks.items[i]);
        if (!wanted.values || !LIST_TRY_ADD(*all, wanted)) {
            free(wanted.values);
            graph_fail_memory(g);
        }
    }
}

int indices_count_faults(graph *g, const computed_index *checked) {
    static const op op_is_fault = {"index check", OP_ELEMENTWISE,
                                   "($0 < 0 || $0 > $1) && $0 != $2 ? 1.0f : 0.0f"};
    const label_check *check = &checked->check;
    int last = graph_word(g, (uint32_t)MIN(check->classes - 1, INT32_MAX));
    int excused = graph_word(g, (uint32_t)(check->call ? 0 : YK_IGNORED_LABEL));
    return build_sum_to(g, FORMULA(g, &op_is_fault, check->node, last, excused), (yk_shape){0});
}

void indices_explain(const computed_indices *all, yk_failure *failure) {
    failure_set(failure, YK_ERROR_ARGUMENT, "a computed index or label is out of range");
    for (int i = 0; i < all->count; i++) {
        if (check_values(&all->items[i], failure) != YK_OK) {
            return;
        }
    }
}

void indices_forget(computed_indices *all) {
    for (int i = 0; i < all->count; i++) {
        free(all->items[i].values);
    }
    all->count = 0;
}
