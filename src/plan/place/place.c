#include "plan/place/place.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "plan/axis_tracing.h"

/* The least by which matrix units outrun a GPU's ordinary arithmetic. */
#define MATRIX_SPEEDUP 4

/* See find_odd_columns. Smaller products would lose more by the further kernels. */
#define MIN_TRIMMED_ELEMENTS (1 << 22)
#define MIN_TRIMMED_COLUMNS 2048
#define TRIMMED_UNIT 64

void place_begin_elements(const planner *p, placement *w, int id) {
    *w = (placement){
        .split_loop = -1, .output = {id, axes_identity()}, .output_size = sizeof(float)};
    w->axes.loops = node_shape(planner_node(p, id));
    w->axes.output = w->output.map;
}

/* A recipe's operands are broadcast against a tensor of `rank` that follows `map`. */
static void add_recipe(const planner *p, placement *w, const recipe *r, int rank,
                       const axis_map *map) {
    for (int i = 0; i < r->expression.operand_count; i++) {
        int id = r->operands[i];
        w->uses[w->use_count++] = (use){id, axes_broadcast(planner_node(p, id), rank, map)};
    }
}

void place_task(const planner *p, const task *t, placement *w) {
    int id = t->anchor < 0 ? t->node : t->anchor;
    const node *n = planner_node(p, id);
    op_kind kind = n->op->kind;
    place_begin_elements(p, w, id);
    w->anchor = t->anchor < 0 ? NULL : n;
    w->output_size = dtype_size(planner_node(p, t->node)->type);
    w->axes = trace_axes(p->program, id);
    w->output.map = w->axes.output;
    axis_map identity = axes_identity();
    add_recipe(p, w, &t->source, w->axes.loops.rank, &identity);
    bool plain_inputs = kind == OP_KERNEL || kind == OP_CONCAT || kind == OP_ACCUMULATE;
    for (int i = 0; plain_inputs && i < n->input_count; i++) {
        w->uses[w->use_count++] = (use){n->inputs[i], w->axes.inputs[i]};
    }
    add_recipe(p, w, &t->result, planner_node(p, t->node)->rank, &w->output.map);
}

task *place_separate_epilogue(planner *p, const task *t, const placement *w) {
    task *halves = ARENA_NEW(&p->scratch, task, 2);
    halves[0] = (task){t->anchor, t->anchor, t->source, .cuts = t->cuts};
    halves[0].result.expression = (expression){1, 0, 1, {{.kind = TERM_VALUE}}};
    task *epilogue = &halves[1];
    *epilogue = (task){t->node, -1, .result = t->result, .cuts = t->cuts};
    int rank = planner_node(p, t->node)->rank;
    epilogue->cuts.batch_loop = axes_find(&w->output.map, rank, t->cuts.batch_loop);
    epilogue->cuts.split_loop = axes_find(&w->output.map, rank, t->cuts.split_loop);
    epilogue->cuts.class_loop = axes_find(&w->output.map, rank, t->cuts.class_loop);
    epilogue->cuts.owners = NULL;
    expression *e = &epilogue->result.expression;
    for (int i = 0; i < e->term_count; i++) {
        if (e->terms[i].kind == TERM_VALUE) {
            e->terms[i] = (term){.kind = TERM_LOAD, .operand = e->operand_count};
            epilogue->result.operands[e->operand_count++] = t->anchor;
        }
    }
    return halves;
}

box place_box(const planner *p, const use *u, const box *loops) {
    box b = box_whole(node_shape(planner_node(p, u->node)));
    for (int axis = 0; axis < b.rank; axis++) {
        int loop = u->map.loop[axis];
        if (loop != AXIS_WHOLE) {
            b.start[axis] = loops->start[loop];
            b.extent[axis] = loops->extent[loop];
        }
    }
    return b;
}

op_piece place_op_piece(const planner *p, const placement *w, const box *loops) {
    op_piece result = {w->anchor, .output = place_box(p, &w->output, loops)};
    for (int i = 0; i < w->anchor->input_count; i++) {
        result.inputs[i] = place_box(p, &(use){w->anchor->inputs[i], w->axes.inputs[i]}, loops);
    }
    return result;
}

axis_order place_reduce_order(const planner *p, const placement *w, int device) {
    axis_order chosen = planner_order(p, w->anchor->inputs[0], device);
    uint32_t extent[YK_MAX_RANK];
    for (int axis = 0; axis < w->anchor->rank; axis++) {
        extent[axis] = (uint32_t)MIN(w->axes.loops.dims[axis], 2);
    }
    /* Axes of extent 1 go where element-wise work has them, so that the two can be chained. */
    view terms = view_in_order(0, YK_F32, w->anchor->rank, extent, &chosen, &(uint64_t){0});
    return axis_order_of(&terms, w->anchor->rank, extent);
}

reduce_problem place_reduce_problem(const placement *w, const box *loops, const axis_order *order) {
    const node *n = w->anchor;
    int component_axis = node_component_axis(n);
    reduce_problem problem = {
        .kind = n->op->kernel->merge,
        .rank = n->rank,
        .components = component_axis < 0 ? 1 : (uint32_t)n->dims[component_axis],
        .component_axis = component_axis < 0 ? -1 : axis_order_place(order, component_axis),
    };
    for (int place = 0; place < n->rank; place++) {
        int axis = axis_order_axis(order, place);
        problem.extent[place] = (uint32_t)loops->extent[axis];
        problem.reduced |= ((uint32_t)n->attributes.reduced_axes >> axis & 1) << place;
    }
    return problem;
}

bool place_is_summed(const planner *p, const placement *w, int loop) {
    return axes_find(&w->output.map, planner_node(p, w->output.node)->rank, loop) < 0;
}

/* Divided work gathers its other operands once, and is not cut where their shards meet. */
static bool find_seam(const planner *p, const placement *w, int device, const box *loops, cut *at) {
    for (int i = 0; i < w->use_count; i++) {
        const use *u = &w->uses[i];
        request r = {u->node, device, place_box(p, u, loops), w->want};
        bool gathered =
            w->split_loop >= 0 && axes_find(&u->map, (int)r.box.rank, w->split_loop) < 0;
        if (!gathered && convert_find_seam(p, &r, at) && u->map.loop[at->axis] != AXIS_WHOLE) {
            at->axis = u->map.loop[at->axis];
            return true;
        }
    }
    return false;
}

/* Halves the outermost loop of a tensor that is too large, so that its tiles stay consecutive. */
static bool find_size_cut(planner *p, const use *u, const box *loops, uint64_t element_size,
                          cut *at) {
    const node *n = planner_node(p, u->node);
    box b = place_box(p, u, loops);
    if ((uint64_t)box_elements(&b) <= p->machine->max_buffer_bytes / element_size) {
        return false;
    }
    for (int axis = 0; axis < b.rank; axis++) {
        if (u->map.loop[axis] != AXIS_WHOLE && b.extent[axis] > 1) {
            *at = box_middle(loops, u->map.loop[axis]);
            return true;
        }
    }
    planner_fail(
        p, YK_ERROR_MEMORY,
        "one plane of the tensor %s exceeds the largest buffer of %s, and planes cannot be "
        "cut; use smaller pictures",
        shape_phrase(node_shape(n)).text, phrase_bytes(p->machine->max_buffer_bytes).text);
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

static bool exceeds_work(const planner *p, const placement *w, int device, const box *loops) {
    double work = ELEMENT_WORK * (double)box_elements(loops);
    if (w->anchor && w->anchor->op->kind == OP_KERNEL) {
        op_piece part = place_op_piece(p, w, loops);
        const matrix_unit *unit = &p->machine->devices[device].target.matrix;
        bool on_matrices = unit->m > 0 && w->anchor->op->kernel->is_product &&
                           planner_node(p, w->anchor->inputs[0])->type == unit->type;
        work = w->anchor->op->kernel->work(&part) / (on_matrices ? MATRIX_SPEEDUP : 1);
    } else if (box_elements(loops) > INT32_MAX) {
        return true;
    }
    return work > p->machine->devices[device].max_work;
}

static uint32_t count_parts(const planner *p, const placement *w, int device, const box *loops) {
    const kernel_target *target = &p->machine->devices[device].target;
    if (w->anchor && w->anchor->op->kind == OP_REDUCE) {
        axis_order order = place_reduce_order(p, w, device);
        reduce_problem problem = place_reduce_problem(w, loops, &order);
        return reduce_parts(target, &problem);
    }
    if (w->anchor && w->anchor->op->kernel->parts) {
        op_piece part = place_op_piece(p, w, loops);
        return w->anchor->op->kernel->parts(target, &part);
    }
    return 1;
}

/* Rows of an odd length can be neither loaded nor stored in runs. So a large product leaves its
 * last few columns to a tile of their own, and all later work on them follows that seam. */
static bool find_odd_columns(const planner *p, const placement *w, int device, const box *loops,
                             cut *at) {
    box output = place_box(p, &w->output, loops);
    if (!axis_orders_suit(&p->machine->devices[device].target) || !w->anchor ||
        w->anchor->op->kind != OP_KERNEL || box_elements(&output) < MIN_TRIMMED_ELEMENTS) {
        return false;
    }
    int last = (int)output.rank - 1;
    int64_t columns = output.extent[last];
    *at =
        (cut){w->output.map.loop[last], output.start[last] + columns / TRIMMED_UNIT * TRIMMED_UNIT};
    return at->axis != AXIS_WHOLE && columns >= MIN_TRIMMED_COLUMNS && columns % 8 != 0;
}

static bool find_cut(planner *p, const placement *w, int device, const box *loops, cut *at) {
    if (find_seam(p, w, device, loops, at) || find_odd_columns(p, w, device, loops, at)) {
        return true;
    }
    for (int i = 0; i < w->use_count; i++) {
        const node *n = planner_node(p, w->uses[i].node);
        if (n->op->kind != OP_INDEX &&
            find_size_cut(p, &w->uses[i], loops, dtype_size(n->type), at)) {
            return true;
        }
    }
    if (find_size_cut(p, &w->output, loops, w->output_size, at) ||
        (exceeds_work(p, w, device, loops) && find_longest_cut(loops, at))) {
        return true;
    }
    box output = place_box(p, &w->output, loops);
    uint64_t part_bytes = sizeof(float) * (uint64_t)box_elements(&output);
    uint32_t parts = count_parts(p, w, device, loops);
    return parts > 1 && part_bytes * parts > p->machine->max_buffer_bytes &&
           find_longest_cut(loops, at);
}

void place_tiles(planner *p, placement *w, int device, const box *loops) {
    cut at;
    if (find_cut(p, w, device, loops, &at)) {
        box first;
        box second;
        box_split(loops, at, &first, &second);
        place_tiles(p, w, device, &first);
        place_tiles(p, w, device, &second);
    } else {
        LIST_ADD(&p->scratch, w->tiles, (block){device, *loops});
    }
}
