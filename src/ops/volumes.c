#include "ops/volumes.h"

#include "base/numbers.h"
#include "ops/elementwise.h"
#include "ops/joins.h"

#include <stdlib.h>
#include <yoke/ops.h>

/* Most values here are stacks [B, D, C, H, W], whose planes are samples after a reshape. */
enum { SAMPLE, DEPTH, CHANNEL, ROW, COLUMN };

/* Turns a volume into a stack, or a stack into a volume. */
static int exchange_depth_and_channels(graph *g, int x) {
    return build_transpose(g, x, DEPTH, CHANNEL);
}

/* Adds zeros along one axis, so that x starts at `before`, and the axis has at least this extent.
 */
static int surround(graph *g, int x, int axis, int64_t before, int64_t extent) {
    const node *n = graph_node(g, x);
    int64_t after = extent - before - n->dims[axis];
    int zero = build_filler(g, n->type, 0);
    joined parts[3];
    int count = 0;
    if (before > 0) {
        parts[count++] = (joined){zero, before};
    }
    parts[count++] = (joined){x, n->dims[axis]};
    if (after > 0) {
        parts[count++] = (joined){zero, after};
    }
    return build_join(g, node_shape(n), axis, parts, count);
}

int volume_to_planes(graph *g, int x) {
    int stack = exchange_depth_and_channels(g, x);
    const int64_t *dims = graph_node(g, stack)->dims;
    return build_reshape(
        g, stack, YK_SHAPE(dims[SAMPLE] * dims[DEPTH], dims[CHANNEL], dims[ROW], dims[COLUMN]));
}

int volume_from_planes(graph *g, int planes, int64_t depth) {
    const int64_t *dims = graph_node(g, planes)->dims;
    yk_shape stack = YK_SHAPE(dims[0] / depth, depth, dims[1], dims[2], dims[3]);
    return exchange_depth_and_channels(g, build_reshape(g, planes, stack));
}

/* A slice cannot skip planes. So the planes of one stride become further channels, and a second
 * slice drops those. */
int volume_unfold(graph *g, int x, const slide_axis *depth) {
    const int64_t *dims = graph_node(g, x)->dims;
    int64_t channels = dims[1];
    int64_t pixels = dims[ROW] * dims[COLUMN];
    int64_t reach = depth->result * depth->stride;
    joined *taps = calloc((size_t)depth->size, sizeof *taps);
    if (!taps) {
        return graph_fail_memory(g);
    }
    int stack = exchange_depth_and_channels(g, x);
    stack = surround(g, stack, DEPTH, depth->padding, reach + sliding_span(depth) - 1);
    yk_shape strides = YK_SHAPE(dims[SAMPLE], depth->result, depth->stride * channels, 1, pixels);
    for (int tap = 0; tap < depth->size; tap++) {
        int met = build_slice(g, stack, DEPTH, tap * depth->dilation, reach);
        taps[tap] =
            (joined){build_slice(g, build_reshape(g, met, strides), CHANNEL, 0, channels), 1};
    }
    int all = build_join(g, graph_shape(g, taps[0].node), CHANNEL + 1, taps, (int)depth->size);
    free(taps);
    return build_reshape(
        g, all,
        YK_SHAPE(dims[SAMPLE] * depth->result, channels * depth->size, dims[ROW], dims[COLUMN]));
}

int volume_fold(graph *g, int planes, const slide_axis *depth) {
    const int64_t *dims = graph_node(g, planes)->dims;
    int64_t samples = dims[0] / depth->input;
    int64_t channels = dims[1] / depth->size;
    int64_t reach = depth->input * depth->stride;
    int64_t extent = MAX(reach + sliding_span(depth) - 1, depth->padding + depth->result);
    int taps = build_reshape(
        g, planes, YK_SHAPE(samples, depth->input, channels, depth->size, dims[2] * dims[3]));
    int sum = NO_NODE;
    for (int tap = 0; tap < depth->size; tap++) {
        int spaced = surround(g, build_slice(g, taps, CHANNEL + 1, tap, 1), CHANNEL, 0,
                              depth->stride * channels);
        int stack = build_reshape(g, spaced, YK_SHAPE(samples, reach, channels, dims[2], dims[3]));
        int term = surround(g, stack, DEPTH, (int64_t)tap * depth->dilation, extent);
        sum = tap == 0 ? term
                       : build_typed(g, &op_add, YK_F32, (const int[NODE_MAX_INPUTS]){sum, term});
    }
    return exchange_depth_and_channels(g,
                                       build_slice(g, sum, DEPTH, depth->padding, depth->result));
}
