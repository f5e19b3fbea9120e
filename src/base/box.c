#include "base/box.h"

#include "base/numbers.h"
#include "base/shape.h"

#include <string.h>

box box_whole(yk_shape shape) {
    box whole = {.rank = shape.rank};
    memcpy(whole.extent, shape.dims, (size_t)shape.rank * sizeof(int64_t));
    return whole;
}

int64_t box_elements(const box *b) {
    int64_t elements = 1;
    for (int axis = 0; axis < b->rank; axis++) {
        elements *= b->extent[axis];
    }
    return elements;
}

int64_t box_end(const box *b, int axis) {
    return b->start[axis] + b->extent[axis];
}

bool box_contains(const box *outer, const box *inner) {
    for (int axis = 0; axis < inner->rank; axis++) {
        if (inner->start[axis] < outer->start[axis] ||
            box_end(inner, axis) > box_end(outer, axis)) {
            return false;
        }
    }
    return true;
}

void box_split(const box *b, cut at, box *first, box *second) {
    *first = *second = *b;
    first->extent[at.axis] = at.position - b->start[at.axis];
    second->start[at.axis] = at.position;
    second->extent[at.axis] -= first->extent[at.axis];
}

bool box_find_face(const box *b, const box *other, cut *found) {
    for (int axis = 0; axis < b->rank; axis++) {
        if (other->start[axis] >= box_end(b, axis) || box_end(other, axis) <= b->start[axis]) {
            return false;
        }
    }
    for (int axis = 0; axis < b->rank; axis++) {
        if (other->start[axis] > b->start[axis]) {
            *found = (cut){axis, other->start[axis]};
            return true;
        }
        if (box_end(other, axis) < box_end(b, axis)) {
            *found = (cut){axis, box_end(other, axis)};
            return true;
        }
    }
    return false;
}

cut box_middle(const box *b, int axis) {
    int64_t half = DIVIDE_UP(b->extent[axis], 2);
    return (cut){axis, b->start[axis] + (half >= 16 ? ROUND_UP(half, 4) : half)};
}

int box_outer_axis(const box *b, int skipped) {
    for (int axis = 0; axis < b->rank; axis++) {
        if (b->extent[axis] > 1 && axis != skipped) {
            return axis;
        }
    }
    return -1;
}

int64_t box_first_element(const box *b, yk_shape shape) {
    int64_t position = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        position = position * shape.dims[axis] + b->start[axis];
    }
    return position;
}

/* A box lies in its tensor as runs of consecutive elements, one for each index of its outer axes.
 */
typedef struct runs {
    int outer_axes;
    int64_t length;
    int64_t count;
} runs;

static runs find_runs(const box *b, yk_shape shape) {
    runs r = {.outer_axes = shape.rank, .length = 1};
    for (bool whole = true; whole && r.outer_axes > 0;) {
        r.outer_axes--;
        r.length *= b->extent[r.outer_axes];
        whole = b->extent[r.outer_axes] == shape.dims[r.outer_axes];
    }
    r.count = box_elements(b) / r.length;
    return r;
}

static size_t run_start(const box *b, yk_shape shape, runs r, int64_t run) {
    box moved = *b;
    for (int axis = r.outer_axes - 1; axis >= 0; axis--) {
        moved.start[axis] += run % b->extent[axis];
        run /= b->extent[axis];
    }
    return (size_t)box_first_element(&moved, shape);
}

void box_pack(void *dense, const void *tensor, yk_shape shape, const box *b, size_t element_size) {
    runs r = find_runs(b, shape);
    size_t bytes = (size_t)r.length * element_size;
    for (int64_t run = 0; run < r.count; run++) {
        memcpy((char *)dense + (size_t)run * bytes,
               (const char *)tensor + run_start(b, shape, r, run) * element_size, bytes);
    }
}

void box_unpack(void *tensor, const void *dense, yk_shape shape, const box *b,
                size_t element_size) {
    runs r = find_runs(b, shape);
    size_t bytes = (size_t)r.length * element_size;
    for (int64_t run = 0; run < r.count; run++) {
        memcpy((char *)tensor + run_start(b, shape, r, run) * element_size,
               (const char *)dense + (size_t)run * bytes, bytes);
    }
}
