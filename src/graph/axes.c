#include "graph/axes.h"

#include "base/numbers.h"
#include "base/shape.h"

#include <string.h>

axis_map axes_identity(void) {
    axis_map map;
    for (int axis = 0; axis < YK_MAX_RANK; axis++) {
        map.loop[axis] = axis;
    }
    return map;
}

axis_map axes_broadcast(const node *n, int rank, const axis_map *against) {
    axis_map map = {{0}};
    for (int axis = 0; axis < n->rank; axis++) {
        bool follows = n->dims[axis] > 1;
        map.loop[axis] = follows ? against->loop[axis + rank - n->rank] : AXIS_WHOLE;
    }
    return map;
}

int axes_find(const axis_map *map, int rank, int loop) {
    for (int axis = 0; loop != AXIS_WHOLE && axis < rank; axis++) {
        if (map->loop[axis] == loop) {
            return axis;
        }
    }
    return -1;
}

/* Gives each of one tensor's letters a loop, as long as its longest axis so far, and leaves
 * `*declared` at the next tensor's. */
static bool read_letters(const char **declared, const node *n, char *letters, yk_shape *loops,
                         axis_map *map) {
    size_t count = strcspn(*declared, ",-");
    bool agrees = count == (size_t)n->rank;
    for (int axis = 0; agrees && axis < n->rank; axis++) {
        char letter = (*declared)[axis];
        map->loop[axis] = AXIS_WHOLE;
        if (letter != '.') {
            if (!strchr(letters, letter)) {
                letters[loops->rank++] = letter;
            }
            map->loop[axis] = (int)(strchr(letters, letter) - letters);
            loops->dims[map->loop[axis]] = MAX(loops->dims[map->loop[axis]], n->dims[axis]);
        }
    }
    *declared += count;
    *declared += strspn(*declared, ",->");
    return agrees;
}

/* An axis that is shorter than its loop must be broadcast, which a capital letter allows. */
static bool match_loops(const node *n, const char *letters, yk_shape loops, axis_map *map) {
    for (int axis = 0; axis < n->rank; axis++) {
        int loop = map->loop[axis];
        if (loop != AXIS_WHOLE && n->dims[axis] != loops.dims[loop]) {
            if (n->dims[axis] != 1 || letters[loop] < 'A' || letters[loop] > 'Z') {
                return false;
            }
            map->loop[axis] = AXIS_WHOLE;
        }
    }
    return true;
}

static bool declared_axes(const node *n, const node *const *inputs, axes *result) {
    const char *declared = n->op->axes;
    char letters[YK_MAX_RANK + 1] = "";
    bool agrees = true;
    for (int i = 0; i < n->input_count; i++) {
        agrees &= read_letters(&declared, inputs[i], letters, &result->loops, &result->inputs[i]);
    }
    agrees &= read_letters(&declared, n, letters, &result->loops, &result->output);
    for (int i = 0; agrees && i < n->input_count; i++) {
        agrees = match_loops(inputs[i], letters, result->loops, &result->inputs[i]);
    }
    return agrees && match_loops(n, letters, result->loops, &result->output);
}

bool axes_of(const node *n, const node *const *inputs, axes *result) {
    *result = (axes){0};
    if (n->op->kind == OP_KERNEL) {
        return declared_axes(n, inputs, result);
    }
    bool reduces = n->op->kind == OP_REDUCE;
    axis_map identity = axes_identity();
    result->loops = node_shape(reduces ? inputs[0] : n);
    result->output = identity;
    for (int axis = 0; reduces && axis < n->rank; axis++) {
        if (n->attributes.reduced_axes >> axis & 1) {
            result->output.loop[axis] = AXIS_WHOLE;
        }
    }
    for (int i = 0; i < n->input_count; i++) {
        const node *input = inputs[i];
        for (int axis = 0; axis < input->rank; axis++) {
            if (n->op->kind == OP_CONCAT) {
                result->inputs[i].loop[axis] =
                    axis == n->attributes.concat.axis ? AXIS_WHOLE : axis;
                continue;
            }
            int loop = axis + result->loops.rank - input->rank;
            bool follows = loop >= 0 && input->dims[axis] == result->loops.dims[loop];
            if (!follows && (loop < 0 || input->dims[axis] != 1)) {
                return false;
            }
            result->inputs[i].loop[axis] = follows ? loop : AXIS_WHOLE;
        }
    }
    return true;
}

int axes_batch_loop(const axes *a, const node *n, const node *const *inputs, int64_t *rows) {
    int found = -1;
    for (int i = 0; i < n->input_count; i++) {
        int axis = inputs[i]->batch_axis;
        int loop = axis < 0 ? AXIS_WHOLE : a->inputs[i].loop[axis];
        bool in_result = axes_find(&a->output, n->rank, loop) >= 0;
        if (in_result || (loop != AXIS_WHOLE && found < 0)) {
            found = loop;
            *rows = inputs[i]->batch_rows;
        }
        if (in_result) {
            break;
        }
    }
    if (found < 0 && n->batch_axis >= 0) {
        found = a->output.loop[n->batch_axis];
        *rows = n->batch_rows;
    }
    return found;
}

/* A reshape such as [T, B, E] to [T * B, E] leaves the samples interleaved along an axis. The work
 * is then divided into consecutive runs of that axis, each of which has a part of every sample. */
static void inherit_interleaved(node *n, int64_t before, int64_t rows) {
    for (int axis = 0; axis < n->rank && rows > 1; axis++) {
        int64_t outer = shape_span(node_shape(n), 0, axis);
        int64_t runs = before / outer;
        if (runs > 1 && before % outer == 0 && n->dims[axis] % (runs * rows) == 0) {
            n->batch_axis = axis;
            n->batch_rows = runs >= rows ? runs : runs * rows;
        }
    }
}

/* The batch survives where an axis starts at the same place, and holds whole samples or whole
 * groups of them. */
static void inherit_through_reshape(node *n, const node *input) {
    int64_t before = shape_span(node_shape(input), 0, input->batch_axis);
    int64_t rows = input->batch_rows;
    for (int axis = 0; axis < n->rank; axis++) {
        int64_t extent = n->dims[axis];
        if (shape_span(node_shape(n), 0, axis) == before && (extent > 1 || rows == 1)) {
            if (extent % rows == 0 || rows % extent == 0) {
                n->batch_axis = axis;
                n->batch_rows = extent % rows == 0 ? rows : extent;
            }
            return;
        }
    }
    inherit_interleaved(n, before, rows);
}

/* Cutting the batch axis, or joining along it, gives another batch, of whole samples if it can. */
static void inherit_axis(node *n, int axis, const node *input) {
    int64_t unit = input->dims[input->batch_axis] / input->batch_rows;
    n->batch_axis = axis;
    n->batch_rows = n->dims[axis] % unit == 0 ? n->dims[axis] / unit : n->dims[axis];
}

static void inherit_through_view(node *n, const node *input) {
    if (n->op->kind == OP_RESHAPE) {
        inherit_through_reshape(n, input);
        return;
    }
    for (int axis = 0; axis < n->rank; axis++) {
        if ((n->op->kind == OP_PERMUTE ? n->attributes.order[axis] : axis) == input->batch_axis) {
            inherit_axis(n, axis, input);
        }
    }
}

void axes_inherit_batch(node *n, const node *const *inputs) {
    n->batch_axis = -1;
    const node *first = NULL;
    for (int i = n->input_count - 1; i >= 0; i--) {
        first = inputs[i]->batch_axis >= 0 ? inputs[i] : first;
    }
    if (!first || n->op->kind == OP_UPDATE || n->op->kind == OP_ACCUMULATE) {
        return;
    }
    axes a;
    if (node_is_view(n)) {
        inherit_through_view(n, inputs[0]);
    } else if (n->op->kind == OP_CONCAT) {
        inherit_axis(n, first->batch_axis, first);
    } else if (axes_of(n, inputs, &a)) {
        int64_t rows = 0;
        n->batch_axis = axes_find(&a.output, n->rank, axes_batch_loop(&a, n, inputs, &rows));
        n->batch_rows = n->batch_axis >= 0 ? rows : 0;
    }
}
