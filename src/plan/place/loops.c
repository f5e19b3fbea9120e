#include "plan/place/loops.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "plan/axis_tracing.h"

void loops_of_elements(const program *p, loop_nest *w, int id) {
    *w = (loop_nest){.output = {id, axes_identity()}, .output_size = sizeof(float)};
    w->axes.loops = node_shape(program_node(p, id));
    w->axes.output = w->output.map;
}

/* A recipe's operands are broadcast against a tensor of `rank` that follows `map`. */
static void add_recipe(const program *p, loop_nest *w, const recipe *r, int rank,
                       const axis_map *map) {
    for (int i = 0; i < r->expression.operand_count; i++) {
        int id = r->operands[i];
        w->uses[w->use_count++] = (use){id, axes_broadcast(program_node(p, id), rank, map)};
    }
}

void loops_of_task(const program *p, const task *t, loop_nest *w) {
    int id = t->anchor < 0 ? t->node : t->anchor;
    const node *n = program_node(p, id);
    op_kind kind = n->op->kind;
    loops_of_elements(p, w, id);
    w->anchor = t->anchor < 0 ? NULL : n;
    w->output_size = dtype_size(program_node(p, t->node)->type);
    w->axes = trace_axes(p, id);
    w->output.map = w->axes.output;
    axis_map identity = axes_identity();
    add_recipe(p, w, &t->source, w->axes.loops.rank, &identity);
    bool plain_inputs = kind == OP_KERNEL || kind == OP_CONCAT || kind == OP_ACCUMULATE;
    for (int i = 0; plain_inputs && i < n->input_count; i++) {
        w->uses[w->use_count++] = (use){n->inputs[i], w->axes.inputs[i]};
    }
    add_recipe(p, w, &t->result, program_node(p, t->node)->rank, &w->output.map);
}

box loops_box(const program *p, const use *u, const box *loops) {
    box b = box_whole(node_shape(program_node(p, u->node)));
    for (int axis = 0; axis < b.rank; axis++) {
        int loop = u->map.loop[axis];
        if (loop != AXIS_WHOLE) {
            b.start[axis] = loops->start[loop];
            b.extent[axis] = loops->extent[loop];
        }
    }
    return b;
}

op_piece loops_op_piece(const program *p, const loop_nest *w, const box *loops) {
    op_piece result = {w->anchor, .output = loops_box(p, &w->output, loops)};
    for (int i = 0; i < w->anchor->input_count; i++) {
        result.inputs[i] = loops_box(p, &(use){w->anchor->inputs[i], w->axes.inputs[i]}, loops);
    }
    return result;
}

axis_order loops_reduce_order(const rewritten_program *r, const loop_nest *w, int device) {
    axis_order chosen = rewritten_order(r, w->anchor->inputs[0], device);
    uint32_t extent[YK_MAX_RANK];
    for (int axis = 0; axis < w->anchor->rank; axis++) {
        extent[axis] = (uint32_t)MIN(w->axes.loops.dims[axis], 2);
    }
    /* Axes of extent 1 go where element-wise work has them, so that the two can be chained. */
    view terms = view_in_order(0, YK_F32, w->anchor->rank, extent, &chosen, &(uint64_t){0});
    return axis_order_of(&terms, w->anchor->rank, extent);
}

reduce_problem loops_reduce_problem(const loop_nest *w, const box *loops, const axis_order *order) {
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

bool loops_is_summed(const program *p, const loop_nest *w, int loop) {
    return axes_find(&w->output.map, program_node(p, w->output.node)->rank, loop) < 0;
}

void loops_separate_epilogue(const program *p, const loop_nest *w, const job *whole, arena *memory,
                             job halves[2]) {
    const task *t = whole->task;
    task *anchor = ARENA_NEW(memory, task, 1);
    *anchor = (task){t->anchor, t->anchor, t->source};
    anchor->result.expression = (expression){1, 0, 1, {{.kind = TERM_VALUE}}};
    halves[0] = (job){anchor, whole->cuts, whole->slab};

    task *epilogue = ARENA_NEW(memory, task, 1);
    *epilogue = (task){t->node, NONE, .result = t->result};
    expression *e = &epilogue->result.expression;
    for (int i = 0; i < e->term_count; i++) {
        if (e->terms[i].kind == TERM_VALUE) {
            e->terms[i] = (term){.kind = TERM_LOAD, .operand = e->operand_count};
            epilogue->result.operands[e->operand_count++] = t->anchor;
        }
    }
    int rank = program_node(p, t->node)->rank;
    cuts remaining = whole->cuts;
    remaining.batch_loop = axes_find(&w->output.map, rank, remaining.batch_loop);
    remaining.split_loop = axes_find(&w->output.map, rank, remaining.split_loop);
    remaining.class_loop = axes_find(&w->output.map, rank, remaining.class_loop);
    remaining.owners = NULL;
    halves[1] = (job){epilogue, remaining, whole->slab};
}
