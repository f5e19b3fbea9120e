#include "plan/division.h"

#include "plan/axis_tracing.h"

static void spread_forwards(const program *p, const division *d) {
    for (int id = 0; id < p->nodes.count; id++) {
        const node *n = &p->nodes.items[id];
        if (n->input_count > 0 && d->loop[id] < 0) {
            axes a = trace_axes(p, id);
            d->loop[id] = trace_loop(p, id, &a, d->axis);
            d->axis[id] = axes_find(&a.output, n->rank, d->loop[id]);
        }
    }
}

/* Along an axis that is not bulky, such as the classes of a one-hot label, any device can make any
 * part from little. */
static void find_bulky_axes(const program *p, const division *d) {
    for (int id = 0; id < p->nodes.count; id++) {
        const node *n = &p->nodes.items[id];
        bool pointwise = trace_is_pointwise(n);
        d->bulky[id] = n->batch_axis < 0 || pointwise ? 0 : ~0;
        axes a = pointwise && n->batch_axis >= 0 ? trace_axes(p, id) : (axes){0};
        for (int i = 0; pointwise && n->batch_axis >= 0 && i < n->input_count; i++) {
            const node *input = &p->nodes.items[n->inputs[i]];
            for (int axis = 0; axis < input->rank; axis++) {
                int loop = a.inputs[i].loop[axis];
                if (d->bulky[n->inputs[i]] >> axis & 1 && input->dims[axis] > 1) {
                    d->bulky[id] |= loop == AXIS_WHOLE ? ~0 : 1 << loop;
                }
            }
        }
    }
}

/* A gradient that grows from a scalar, or that a lookup scatters, has no divided input to follow.
 * Forward work on the batch's data keeps its own place. */
static void wish_for(const program *p, const division *d, int id, int axis) {
    const node *n = &p->nodes.items[id];
    if (n->op->kind == OP_STORED && d->axis[id] < 0) {
        d->wish[id] = axis;
    }
    bool movable = !(d->bulky[id] >> axis & 1) || (n->backward && trace_is_pointwise(n)) ||
                   trace_creates_axis(p, id, axis);
    if (n->input_count > 0 && d->loop[id] < 0 && movable) {
        d->loop[id] = trace_axes(p, id).output.loop[axis];
        d->axis[id] = d->loop[id] == AXIS_WHOLE ? -1 : axis;
    }
}

static void spread_backwards(const program *p, const division *d) {
    for (int id = p->nodes.count - 1; id >= 0; id--) {
        const node *n = &p->nodes.items[id];
        if (d->loop[id] < 0 || n->op->kind == OP_KERNEL) {
            continue;
        }
        axes a = trace_axes(p, id);
        for (int i = 0; i < n->input_count; i++) {
            int axis = axes_find(&a.inputs[i], p->nodes.items[n->inputs[i]].rank, d->loop[id]);
            if (axis >= 0) {
                wish_for(p, d, n->inputs[i], axis);
            }
        }
    }
}

void division_spread(const program *p, const division *d) {
    find_bulky_axes(p, d);
    spread_forwards(p, d);
    spread_backwards(p, d);
    spread_forwards(p, d);
}

double division_traffic(const program *p, const division *d) {
    double bytes = 0;
    for (int id = 0; id < p->nodes.count; id++) {
        const node *n = &p->nodes.items[id];
        bool divided = d->loop[id] >= 0;
        bytes += divided && d->axis[id] < 0 ? (double)node_bytes(n) : 0;
        for (int i = 0; i < n->input_count; i++) {
            const node *input = &p->nodes.items[n->inputs[i]];
            bool arrives = divided && d->axis[n->inputs[i]] < 0 && input->batch_axis >= 0;
            bool leaves = !divided && d->axis[n->inputs[i]] >= 0;
            bytes += arrives || leaves ? (double)node_bytes(input) : 0;
        }
    }
    return bytes;
}
