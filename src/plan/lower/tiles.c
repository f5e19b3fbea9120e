#include "plan/lower/tiles.h"

#include "base/numbers.h"
#include "base/shape.h"

/* See find_odd_columns. Smaller products would lose more by the further kernels. */
#define MIN_TRIMMED_ELEMENTS (1 << 22)
#define MIN_TRIMMED_COLUMNS 2048
#define TRIMMED_UNIT 64

/* Divided work gathers its other operands once, and is not cut where their shards meet. */
static bool find_seam(const lowerer *state, const tiling *w, int device, const box *loops,
                      cut *at) {
    for (int i = 0; i < w->nest.use_count; i++) {
        const use *u = &w->nest.uses[i];
        request r = {u->node, device, loops_box(state->program, u, loops), w->want};
        bool gathered =
            w->split_loop >= 0 && axes_find(&u->map, (int)r.box.rank, w->split_loop) < 0;
        if (!gathered && convert_find_seam(state, &r, at) && u->map.loop[at->axis] != AXIS_WHOLE) {
            at->axis = u->map.loop[at->axis];
            return true;
        }
    }
    return false;
}

/* Halves the outermost loop of a tensor that is too large, so that its tiles stay consecutive. */
static bool find_size_cut(lowerer *state, const use *u, const box *loops, uint64_t element_size,
                          cut *at) {
    const node *n = program_node(state->program, u->node);
    box b = loops_box(state->program, u, loops);
    if ((uint64_t)box_elements(&b) <= state->machine->max_buffer_bytes / element_size) {
        return false;
    }
    for (int axis = 0; axis < b.rank; axis++) {
        if (u->map.loop[axis] != AXIS_WHOLE && b.extent[axis] > 1) {
            *at = box_middle(loops, u->map.loop[axis]);
            return true;
        }
    }
    workspace_fail(
        state->space, YK_ERROR_MEMORY,
        "one plane of the tensor %s exceeds the largest buffer of %s, and planes cannot be "
        "cut; use smaller pictures, or sort shorter lines",
        shape_phrase(node_shape(n)).text, phrase_bytes(state->machine->max_buffer_bytes).text);
}

static bool find_longest_cut(const box *loops, cut *at) {
    int longest = 0;
    for (int loop = 1; loop < loops->rank; loop++) {
        longest = loops->extent[loop] > loops->extent[longest] ? loop : longest;
    }
    if (loops->rank == 0 || loops->extent[longest] == 1) {
        return false;
    }
    *at = box_middle(loops, longest);
    return true;
}

static bool exceeds_work(const lowerer *state, const tiling *w, int device, const box *loops) {
    double work = ELEMENT_WORK * (double)box_elements(loops);
    if (w->nest.anchor && w->nest.anchor->op->kind == OP_KERNEL) {
        op_piece part = loops_op_piece(state->program, &w->nest, loops);
        const matrix_unit *unit = &state->machine->devices[device].target.matrix;
        bool on_matrices =
            unit->m > 0 && w->nest.anchor->op->kernel->is_product &&
            program_node(state->program, w->nest.anchor->inputs[0])->type == unit->type;
        work = w->nest.anchor->op->kernel->work(&part) / (on_matrices ? MATRIX_SPEEDUP : 1);
    } else if (box_elements(loops) > INT32_MAX) {
        return true;
    }
    return work > state->machine->devices[device].max_work;
}

static uint32_t count_parts(const lowerer *state, const tiling *w, int device, const box *loops) {
    const kernel_target *target = &state->machine->devices[device].target;
    if (w->nest.anchor && w->nest.anchor->op->kind == OP_REDUCE) {
        axis_order order = loops_reduce_order(state->rewritten, &w->nest, device);
        reduce_problem problem = loops_reduce_problem(&w->nest, loops, &order);
        return reduce_parts(target, &problem);
    }
    if (w->nest.anchor && w->nest.anchor->op->kernel->parts) {
        op_piece part = loops_op_piece(state->program, &w->nest, loops);
        return w->nest.anchor->op->kernel->parts(target, &part);
    }
    return 1;
}

/* Rows of an odd length can be neither loaded nor stored in runs. So a large product leaves its
 * last few columns to a tile of their own, and all later work on them follows that seam. */
static bool find_odd_columns(const lowerer *state, const tiling *w, int device, const box *loops,
                             cut *at) {
    box output = loops_box(state->program, &w->nest.output, loops);
    if (!axis_orders_suit(&state->machine->devices[device].target) || !w->nest.anchor ||
        w->nest.anchor->op->kind != OP_KERNEL || box_elements(&output) < MIN_TRIMMED_ELEMENTS) {
        return false;
    }
    int last = (int)output.rank - 1;
    int64_t columns = output.extent[last];
    *at = (cut){w->nest.output.map.loop[last],
                output.start[last] + columns / TRIMMED_UNIT * TRIMMED_UNIT};
    return at->axis != AXIS_WHOLE && columns >= MIN_TRIMMED_COLUMNS && columns % 8 != 0;
}

static bool find_cut(lowerer *state, const tiling *w, int device, const box *loops, cut *at) {
    if (find_seam(state, w, device, loops, at) || find_odd_columns(state, w, device, loops, at)) {
        return true;
    }
    for (int i = 0; i < w->nest.use_count; i++) {
        const node *n = program_node(state->program, w->nest.uses[i].node);
        if (n->op->kind != OP_INDEX &&
            find_size_cut(state, &w->nest.uses[i], loops, dtype_size(n->type), at)) {
            return true;
        }
    }
    if (find_size_cut(state, &w->nest.output, loops, w->nest.output_size, at) ||
        (exceeds_work(state, w, device, loops) && find_longest_cut(loops, at))) {
        return true;
    }
    box output = loops_box(state->program, &w->nest.output, loops);
    uint64_t part_bytes = sizeof(float) * (uint64_t)box_elements(&output);
    uint32_t parts = count_parts(state, w, device, loops);
    return parts > 1 && part_bytes * parts > state->machine->max_buffer_bytes &&
           find_longest_cut(loops, at);
}

void tiles_add(lowerer *state, tiling *w, int device, const box *loops) {
    cut at;
    if (find_cut(state, w, device, loops, &at)) {
        box first;
        box second;
        box_split(loops, at, &first, &second);
        tiles_add(state, w, device, &first);
        tiles_add(state, w, device, &second);
    } else {
        LIST_ADD(state->scratch, w->tiles, (block){device, *loops});
    }
}

void tiles_add_slab(lowerer *state, tiling *w, const cuts *c, const slab *s) {
    w->split_loop = c->split_loop;
    if (c->owners) {
        w->want = WANT_VALUE_ONCE;
        for (int i = 0; i < c->owners->shards.count; i++) {
            const block *shard = &c->owners->shards.items[i];
            tiles_add(state, w, (int)shard->device, &shard->box);
        }
        return;
    }
    for (int device = 0; device < state->machine->device_count; device++) {
        if (c->stage < 0 || c->stage == device) {
            box loops = cuts_part_of_device(state->machine, &w->nest, c, s, device);
            if (box_elements(&loops) > 0) {
                tiles_add(state, w, device, &loops);
            }
        }
    }
}

completeness tiles_completeness(const lowerer *state, const tiling *w, const cuts *c) {
    bool cut_sum = false;
    for (int loop = 0; loop < w->nest.axes.loops.rank; loop++) {
        for (int i = 0; loops_is_summed(state->program, &w->nest, loop) && i < w->tiles.count;
             i++) {
            cut_sum |= w->tiles.items[i].box.extent[loop] != w->nest.axes.loops.dims[loop];
        }
    }
    int shared_loop = c->split_loop >= 0 ? c->split_loop : c->batch_loop;
    if (!cut_sum) {
        return COMPLETE;
    }
    if (c->owners || c->stage >= 0) {
        return PARTIAL_OVER_ALL;
    }
    if (shared_loop < 0) {
        return PARTIAL_ON_EACH;
    }
    return loops_is_summed(state->program, &w->nest, shared_loop) ? PARTIAL_OVER_ALL
                                                                  : PARTIAL_IN_SHARES;
}
