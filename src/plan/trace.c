#include "plan/trace.h"

#include "plan/views.h"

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
    return n->op->kind == OP_ELEMENTWISE || n->op->kind == OP_ACCUMULATE || node_is_view(n);
}
