#include "plan/axis_tracing.h"

#include "base/numbers.h"
#include "ops/op_kernel.h"
#include "plan/views.h"

#include <string.h>

axes trace_axes(const program *p, int id) {
    const node *n = &p->nodes.items[id];
    const node *inputs[NODE_MAX_INPUTS] = {0};
    for (int i = 0; i < n->input_count; i++) {
        inputs[i] = &p->nodes.items[n->inputs[i]];
    }
    axes a = {.loops = node_shape(n), .output = axes_identity()};
    if (inputs[0] && node_is_view(n)) {
        for (int axis = 0; axis < inputs[0]->rank; axis++) {
            int own = view_follow_axis(n, inputs[0], axis);
            bool intact = own >= 0 && n->dims[own] == inputs[0]->dims[axis];
            a.inputs[0].loop[axis] = intact ? own : AXIS_WHOLE;
        }
    } else {
        axes_of(n, inputs, &a);
    }
    return a;
}

int trace_loop(const program *p, int id, const axes *a, const int *marks) {
    const node *n = &p->nodes.items[id];
    int found = -1;
    int best = YK_MAX_RANK + 1;
    for (int i = 0; i < n->input_count; i++) {
        int mark = marks[n->inputs[i]];
        int loop = mark < 0 ? AXIS_WHOLE : a->inputs[i].loop[mark];
        int axis = axes_find(&a->output, n->rank, loop);
        int place = axis < 0 ? YK_MAX_RANK : axis;
        if (loop != AXIS_WHOLE && place < best) {
            found = loop;
            best = place;
        }
    }
    return found;
}

bool trace_is_pointwise(const node *n) {
    return n->op->kind == OP_ELEMENTWISE || n->op->kind == OP_ACCUMULATE ||
           n->op->kind == OP_CONCAT || node_is_view(n);
}

bool trace_creates_axis(const program *p, int id, int axis) {
    const node *n = &p->nodes.items[id];
    axes a = trace_axes(p, id);
    int loop = a.output.loop[axis];
    bool creates = n->op->kind == OP_KERNEL && loop != AXIS_WHOLE;
    for (int i = 0; creates && i < n->input_count; i++) {
        creates = axes_find(&a.inputs[i], p->nodes.items[n->inputs[i]].rank, loop) < 0;
    }
    return creates;
}

static int softmax_axis(const node *n) {
    bool fits = n->op->kind == OP_REDUCE &&
                (n->op->kernel->merge == REDUCE_LOGSUMEXP || n->op->kernel->merge == REDUCE_MAX);
    unsigned reduced = fits ? (unsigned)n->attributes.reduced_axes : 0;
    return __builtin_popcount(reduced) == 1 ? __builtin_ctz(reduced) : -1;
}

static bool is_product_by_weight(const program *p, int id) {
    const node *n = &p->nodes.items[id];
    return n->op->kind == OP_KERNEL && n->rank == 2 && n->input_count == 2 &&
           p->nodes.items[n->inputs[1]].batch_axis < 0 &&
           trace_axes(p, id).output.loop[1] != AXIS_WHOLE;
}

void trace_find_classifiers(const program *p, int *marks) {
    memset(marks, 0xFF, (size_t)p->nodes.count * sizeof *marks);
    for (int id = p->nodes.count - 1; id >= 0; id--) {
        const node *n = &p->nodes.items[id];
        int loop = trace_is_pointwise(n) ? marks[id] : softmax_axis(n);
        axes a = loop < 0 ? (axes){0} : trace_axes(p, id);
        for (int i = 0; loop >= 0 && i < n->input_count; i++) {
            int axis = axes_find(&a.inputs[i], p->nodes.items[n->inputs[i]].rank, loop);
            marks[n->inputs[i]] = MAX(marks[n->inputs[i]], axis);
        }
        marks[id] = (marks[id] == 1 || n->classifies) && is_product_by_weight(p, id) ? 1 : -1;
    }
}
