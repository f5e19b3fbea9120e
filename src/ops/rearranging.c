/* Ops that move elements along an axis in a fixed pattern. They are made of slices and joins, apart
 * from the flip, which is a gather that is its own gradient. */
#include "base/numbers.h"
#include "base/shape.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/joins.h"
#include "ops/lines.h"

#include <inttypes.h>
#include <yoke/indexing.h>

/* Starts a call along an axis, and resolves that axis. NULL if the step has failed. */
static graph *call_along(const char *name, yk_tensor x, int *id, int *axis) {
    graph *g = call_with(name, 1, &x, id);
    *axis = g ? build_axis(g, *id, *axis) : -1;
    if (*axis >= 0 && graph_node(g, *id)->dims[*axis] > INT32_MAX) {
        graph_refuse(g, "axis %d of the input %s has 2^31 or more elements", *axis,
                     shape_phrase(graph_shape(g, *id)).text);
    }
    return g && !graph_failed(g) ? g : NULL;
}

static joined part_of(graph *g, int x, int axis, int64_t start, int64_t count) {
    return (joined){build_slice(g, x, axis, (int)start, count), count};
}

static int flip(graph *g, int x, int axis) {
    int64_t length = graph_node(g, x)->dims[axis];
    if (length <= 1) {
        return x;
    }
    folding how = folding_of(g, x, axis);
    int lines = build_fold(g, &how, x);
    const int operands[NODE_MAX_INPUTS] = {graph_word(g, (uint32_t)length - 1),
                                           build_positions(g, graph_shape(g, lines), 1)};
    int mirrored = build_typed(g, &op_subtract, YK_I32, operands);
    int flipped = build_cast_like(g, build_gather_both_ways(g, lines, mirrored, mirrored), x);
    return build_batch_like(g, build_unfold(g, &how, flipped, graph_shape(g, x)), x);
}

yk_tensor yk_flip(yk_tensor x, int axis) {
    int id;
    graph *g = call_along(__func__, x, &id, &axis);
    return g ? call_result(g, flip(g, id, axis)) : call_failed(x, x);
}

static int roll(graph *g, int x, int axis, int64_t shift) {
    yk_shape shape = graph_shape(g, x);
    int64_t length = shape.dims[axis];
    int64_t wrapped = (shift % length + length) % length;
    if (wrapped == 0) {
        return x;
    }
    joined end = part_of(g, x, axis, length - wrapped, wrapped);
    return build_join(g, shape, axis, (joined[]){end, part_of(g, x, axis, 0, length - wrapped)}, 2);
}

yk_tensor yk_roll(yk_tensor x, int axis, int64_t shift) {
    int id;
    graph *g = call_along(__func__, x, &id, &axis);
    return g ? call_result(g, roll(g, id, axis, shift)) : call_failed(x, x);
}

/* Cuts the axis into `count` groups of `step` elements, and takes one element of each group. The
 * groups begin before `start` if they would otherwise pass the end of the axis. */
static int slice_step(graph *g, int x, int axis, int64_t start, int64_t count, int64_t step) {
    yk_shape shape = graph_shape(g, x);
    if (count == 1 || step == 1) {
        return build_slice(g, x, axis, (int)start, count);
    }
    int64_t early = MAX(start + count * step - shape.dims[axis], 0);
    if (early > start) {
        joined most = {slice_step(g, x, axis, start, count - 1, step), count - 1};
        joined last = part_of(g, x, axis, start + (count - 1) * step, 1);
        return build_join(g, shape, axis, (joined[]){most, last}, 2);
    }
    folding how = folding_of(g, x, axis);
    int lines = build_fold(g, &how, x);
    yk_shape folded = graph_shape(g, lines);
    int groups = build_reshape(g, build_slice(g, lines, 1, (int)(start - early), count * step),
                               YK_SHAPE(folded.dims[0], count, step, folded.dims[2]));
    shape.dims[axis] = count;
    int taken = build_unfold(g, &how, build_slice(g, groups, 2, (int)early, 1), shape);
    return build_batch_like(g, taken, x);
}

yk_tensor yk_slice_step(yk_tensor x, int axis, int64_t start, int64_t count, int64_t step) {
    int id;
    graph *g = call_along(__func__, x, &id, &axis);
    if (!g) {
        return call_failed(x, x);
    }
    yk_shape shape = graph_shape(g, id);
    int64_t length = shape.dims[axis];
    int64_t first = start < 0 ? start + length : start;
    if (step < 1) {
        graph_refuse(g, "the step %" PRId64 " is below 1; use yk_flip to reverse an axis", step);
    } else if (first < 0 || first >= length || count < 1 ||
               count - 1 > (length - 1 - first) / step) {
        graph_refuse(g,
                     "axis %d of the input %s does not have %" PRId64 " elements from %" PRId64
                     " in steps of %" PRId64,
                     axis, shape_phrase(shape).text, count, start, step);
    }
    return call_result(g, graph_failed(g) ? NO_NODE : slice_step(g, id, axis, first, count, step));
}

/* The `count` elements that go before the axis, or after it. */
static joined border(graph *g, int x, int axis, int64_t count, bool is_before, yk_pad_mode mode) {
    yk_shape shape = graph_shape(g, x);
    int64_t length = shape.dims[axis];
    if (mode == YK_PAD_CIRCULAR) {
        return part_of(g, x, axis, is_before ? length - count : 0, count);
    }
    if (mode == YK_PAD_REFLECT) {
        joined inside = part_of(g, x, axis, is_before ? 1 : length - 1 - count, count);
        return (joined){flip(g, inside.node, axis), count};
    }
    shape.dims[axis] = count;
    joined edge = part_of(g, x, axis, is_before ? 0 : length - 1, 1);
    return (joined){build_expand(g, edge.node, shape), count};
}

static int add_borders(graph *g, int x, int axis, int64_t before, int64_t after, yk_pad_mode mode) {
    yk_shape shape = graph_shape(g, x);
    joined parts[3];
    int count = 0;
    if (before > 0) {
        parts[count++] = border(g, x, axis, before, true, mode);
    }
    parts[count++] = (joined){x, shape.dims[axis]};
    if (after > 0) {
        parts[count++] = border(g, x, axis, after, false, mode);
    }
    return build_join(g, shape, axis, parts, count);
}

static int crop(graph *g, int x, int axis, int64_t before, int64_t after) {
    int64_t remaining = graph_node(g, x)->dims[axis] + MIN(before, 0) + MIN(after, 0);
    return build_slice(g, x, axis, (int)-MIN(before, 0), remaining);
}

/* Why an axis cannot be padded in this way, or NULL. */
static const char *padding_fault(int64_t length, int64_t before, int64_t after, yk_pad_mode mode) {
    int64_t widest = MAX(before, after);
    if (widest > INT32_MAX) {
        return "the result would have 2^31 or more elements along that axis";
    }
    if (MIN(before, after) < -INT32_MAX || length + before + after < 1) {
        return "no element would remain";
    }
    if (mode == YK_PAD_REFLECT && widest >= length) {
        return "a reflection must be shorter than the axis";
    }
    if (mode == YK_PAD_CIRCULAR && widest > length + MIN(before, 0) + MIN(after, 0)) {
        return "circular padding may wrap round only once";
    }
    return NULL;
}

/* As in PyTorch, circular padding wraps round the elements that remain after a negative amount has
 * removed some, while the other modes pad the whole axis. */
static int pad_edges(graph *g, int x, int axis, int64_t before, int64_t after, yk_pad_mode mode) {
    yk_shape shape = graph_shape(g, x);
    if ((unsigned)mode > YK_PAD_CIRCULAR) {
        return graph_refuse(g, "the mode %d is not a yk_pad_mode", (int)mode);
    }
    const char *fault = padding_fault(shape.dims[axis], before, after, mode);
    if (fault) {
        return graph_refuse(
            g, "axis %d of the input %s cannot be padded by %" PRId64 " and %" PRId64 ": %s", axis,
            shape_phrase(shape).text, before, after, fault);
    }
    return mode == YK_PAD_CIRCULAR
               ? add_borders(g, crop(g, x, axis, before, after), axis, before, after, mode)
               : crop(g, add_borders(g, x, axis, before, after, mode), axis, before, after);
}

yk_tensor yk_pad_edges(yk_tensor x, int axis, int64_t before, int64_t after, yk_pad_mode mode) {
    int id;
    graph *g = call_along(__func__, x, &id, &axis);
    return g ? call_result(g, pad_edges(g, id, axis, before, after, mode)) : call_failed(x, x);
}
