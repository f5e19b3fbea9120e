#include "plan/views.h"

#include "base/shape.h"

/* A reshape falls into groups of axes that hold the same elements on both sides: [N, C, H, W] to
 * [N, K] has N to N, and C, H, W to K. Each group maps by itself. */
typedef struct group {
    int first; /* the view's axes */
    int end;
    int input_first;
    int input_end;
} group;

static bool next_group(const node *n, const node *input, group *g) {
    g->first = g->end;
    g->input_first = g->input_end;
    int64_t here = g->end < n->rank ? n->dims[g->end++] : 1;
    int64_t there = g->input_end < input->rank ? input->dims[g->input_end++] : 1;
    /* An axis of extent 1 that has no match is a group of its own. */
    if (here == 1 && there != 1) {
        g->input_end--;
    } else if (there == 1 && here != 1) {
        g->end--;
    } else {
        while (here != there) {
            if (here < there) {
                here *= n->dims[g->end++];
            } else {
                there *= input->dims[g->input_end++];
            }
        }
    }
    return g->end > g->first || g->input_end > g->input_first;
}

/* The row-major position, within some axes, of a box's first or last element. */
static int64_t position(const node *n, int first, int end, const box *b, bool last) {
    int64_t result = 0;
    for (int axis = first; axis < end; axis++) {
        result = result * n->dims[axis] + (last ? box_end(b, axis) - 1 : b->start[axis]);
    }
    return result;
}

/* In each group, the smallest consecutive box around the first and the last element. */
static box reshape_source_box(const node *n, const node *input, const box *b) {
    box source = box_whole(node_shape(input));
    for (group g = {0}; next_group(n, input, &g);) {
        int64_t low = position(n, g.first, g.end, b, false);
        int64_t high = position(n, g.first, g.end, b, true);
        for (int axis = g.input_first; axis < g.input_end; axis++) {
            int64_t inner = shape_span(node_shape(input), axis + 1, g.input_end);
            source.start[axis] = low / inner;
            source.extent[axis] = high / inner - low / inner + 1;
            if (source.extent[axis] > 1) {
                break;
            }
            low %= inner;
            high %= inner;
        }
    }
    return source;
}

box view_source_box(const node *n, const node *input, const box *b) {
    if (n->op->kind == OP_RESHAPE) {
        return reshape_source_box(n, input, b);
    }
    box source = *b;
    if (n->op->kind == OP_SLICE) {
        source.start[n->attributes.slice.axis] += n->attributes.slice.start;
        return source;
    }
    for (int axis = 0; axis < n->rank; axis++) {
        source.start[n->attributes.order[axis]] = b->start[axis];
        source.extent[n->attributes.order[axis]] = b->extent[axis];
    }
    return source;
}

box view_covering_box(const node *n, const node *input, const box *b) {
    if (n->op->kind == OP_RESHAPE) {
        const node *reshaped = input;
        const node *original = n;
        return reshape_source_box(reshaped, original, b);
    }
    box seen = *b;
    for (int axis = 0; axis < n->rank; axis++) {
        seen.start[axis] = b->start[n->attributes.order[axis]];
        seen.extent[axis] = b->extent[n->attributes.order[axis]];
    }
    return seen;
}

/* The distance between consecutive elements of a group; false if it is not one distance. */
static bool group_step(const group *g, const piece *source, uint32_t *step) {
    int64_t inner = 1;
    *step = 1;
    for (int axis = g->input_end - 1; axis >= g->input_first; axis--) {
        int64_t extent = source->block.box.extent[axis];
        if (inner == 1) {
            *step = source->view.stride[axis];
        } else if (extent > 1 && source->view.stride[axis] != *step * inner) {
            return false;
        }
        inner *= extent;
    }
    return true;
}

static bool apply_reshape(const node *n, const node *input, const piece *source, piece *result) {
    for (group g = {0}; next_group(n, input, &g);) {
        uint32_t step;
        if (!group_step(&g, source, &step)) {
            return false;
        }
        int64_t skipped = position(n, g.first, g.end, &result->block.box, false) -
                          position(input, g.input_first, g.input_end, &source->block.box, false);
        result->view.offset += (uint32_t)skipped * step;
        for (int axis = g.first; axis < g.end; axis++) {
            result->view.stride[axis] = step * (uint32_t)shape_span(node_shape(n), axis + 1, g.end);
        }
    }
    return true;
}

bool view_apply(const node *n, const node *input, const piece *source, piece *result) {
    result->view = (view){source->view.storage, source->view.type, source->view.offset};
    if (n->op->kind == OP_RESHAPE) {
        return apply_reshape(n, input, source, result);
    }
    for (int axis = 0; axis < n->rank; axis++) {
        result->view.stride[axis] =
            source->view.stride[n->op->kind == OP_PERMUTE ? n->attributes.order[axis] : axis];
    }
    return true;
}

bool view_undo(const node *n, const node *input, const piece *source, piece *result) {
    result->view = (view){source->view.storage, source->view.type, source->view.offset};
    if (n->op->kind == OP_RESHAPE) {
        const node *reshaped = input;
        const node *original = n;
        return apply_reshape(reshaped, original, source, result);
    }
    for (int axis = 0; axis < n->rank; axis++) {
        result->view.stride[n->attributes.order[axis]] = source->view.stride[axis];
    }
    return true;
}

int view_follow_axis(const node *n, const node *input, int axis) {
    if (n->op->kind == OP_SLICE) {
        return axis == n->attributes.slice.axis ? -1 : axis;
    }
    int64_t before = shape_span(node_shape(input), 0, axis);
    for (int own = 0; own < n->rank; own++) {
        if (n->op->kind == OP_PERMUTE ? n->attributes.order[own] == axis
                                      : n->dims[own] > 1 && input->dims[axis] > 1 &&
                                            shape_span(node_shape(n), 0, own) == before) {
            return own;
        }
    }
    return -1;
}

static bool map_reshape_cut(const node *n, const node *input, cut *at) {
    for (group g = {0}; next_group(n, input, &g);) {
        if (g.input_first == at->axis && g.input_end > g.input_first) {
            int64_t before =
                at->position * shape_span(node_shape(input), at->axis + 1, g.input_end);
            int64_t inner = shape_span(node_shape(n), g.first + 1, g.end);
            *at = (cut){g.first, before / inner};
            return before % inner == 0;
        }
    }
    return false;
}

bool view_map_cut(const node *n, const node *input, const box *b, cut *at) {
    if (n->op->kind == OP_RESHAPE && !map_reshape_cut(n, input, at)) {
        return false;
    }
    if (n->op->kind == OP_SLICE && at->axis == n->attributes.slice.axis) {
        at->position -= n->attributes.slice.start;
    }
    if (n->op->kind == OP_PERMUTE) {
        int axis = 0;
        while (n->attributes.order[axis] != at->axis) {
            axis++;
        }
        at->axis = axis;
    }
    return at->position > b->start[at->axis] && at->position < box_end(b, at->axis);
}
