/* Turns a job into kernels on tiles, with the copies and merges that bring their operands. */
#include "base/numbers.h"
#include "base/shape.h"
#include "plan/axis_tracing.h"
#include "plan/lower/epilogues.h"
#include "plan/lower/joins.h"
#include "plan/lower/lower.h"
#include "plan/lower/merge.h"
#include "plan/lower/signs.h"
#include "plan/lower/traffic.h"

#include <string.h>

piece fetch_use(planner *p, const placement *w, const use *u, const block *tile) {
    return convert(p, &(request){u->node, (int)tile->device, place_box(p, u, &tile->box), w->want});
}

static view index_view(const node *n, const box *b) {
    view positions = {-1, YK_I32, (uint32_t)box_first_element(b, node_shape(n))};
    for (int axis = 0; axis < n->rank; axis++) {
        positions.stride[axis] = (uint32_t)shape_span(node_shape(n), axis + 1, n->rank);
    }
    return positions;
}

void bind_recipe(planner *p, const placement *w, const recipe *r, const use *uses,
                 const block *tile, fused *work) {
    work->expression = r->expression;
    for (int i = 0; i < r->expression.operand_count; i++) {
        const node *n = planner_node(p, uses[i].node);
        box b = place_box(p, &uses[i], &tile->box);
        view own =
            n->op->kind == OP_INDEX ? index_view(n, &b) : fetch_use(p, w, &uses[i], tile).view;
        view *broadcast = &work->operands[i];
        *broadcast = (view){own.storage, own.type, own.offset};
        for (int axis = 0; axis < n->rank; axis++) {
            broadcast->stride[axis + work->rank - n->rank] =
                n->dims[axis] > 1 ? own.stride[axis] : 0;
        }
    }
    signs_substitute(p, work);
}

static void run_reduction(planner *p, const task *t, const placement *w, const block *tile,
                          const box *output, fused *result) {
    axis_order order = place_reduce_order(p, w, (int)tile->device);
    reduce_problem problem = place_reduce_problem(w, &tile->box, &order);
    box ordered = box_in_order(output, &order);
    fused source;
    emit_begin_fused(&source, &tile->box, 0);
    bind_recipe(p, w, &t->source, w->uses, tile, &source);
    stack parts;
    if (epilogue_add_reduction(p, problem.kind, (uint32_t)w->anchor->attributes.reduced_axes,
                               &source, output, &parts)) {
        merging how = {.kind = problem.kind, .component_axis = node_component_axis(w->anchor)};
        stack_merge(p, &parts, &how, result);
        return;
    }
    fused_reorder(&source, 0, &order);
    fused_reorder(result, 1, &order);
    emit_reduction(p, (int)tile->device, &problem, &source, &ordered, result);
}

static bool meets_order(const piece *x, const axis_order *order) {
    int innermost = axis_order_axis(order, (int)x->block.box.rank - 1);
    uint32_t extent = (uint32_t)x->block.box.extent[innermost];
    uint32_t run = x->view.type == YK_F32 ? 4 : MIN(padded_extent(extent), 8);
    return order->padded ? piece_aligned_run(x, innermost) >= run
                         : extent == 1 || x->view.stride[innermost] == 1;
}

/* An operand as its kernel needs it. Forward and backward share a copy in another order. */
static piece meet_need(planner *p, int id, const piece *given, tensor_need asked) {
    const block *wanted = &given->block;
    if (asked.kind == NEED_DENSE_PLANES) {
        return emit_dense(p, given, (int)wanted->box.rank - 2);
    }
    if (asked.kind != NEED_ORDER || meets_order(given, &asked.order)) {
        return *given;
    }
    value *v = &p->values[id];
    for (const piece *known = v->reordered.items; known < v->reordered.items + v->reordered.count;
         known++) {
        if (memcmp(&known->block, wanted, sizeof *wanted) == 0 &&
            meets_order(known, &asked.order)) {
            return *known;
        }
    }
    cause outer = p->cause;
    p->cause = (cause){PURPOSE_MOVE, id, -1};
    piece copy =
        emit_piece_in(p, (int)wanted->device, &wanted->box, given->view.type, &asked.order);
    emit_copy(p, given, &copy);
    p->cause = outer;
    LIST_ADD(&p->scratch, v->reordered, copy);
    return copy;
}

/* How many elements of a box of a complete value have been made on a device. */
static int64_t count_made(const value *v, int device, const box *b) {
    int64_t covered = 0;
    for (const piece *made = v->made.items; made < v->made.items + v->made.count; made++) {
        int64_t shared = made->block.device == device;
        for (int axis = 0; axis < b->rank; axis++) {
            int64_t end = MIN(box_end(b, axis), box_end(&made->block.box, axis));
            shared *= MAX(0, end - MAX(b->start[axis], made->block.box.start[axis]));
        }
        covered += shared;
    }
    return v->merging.completeness == COMPLETE ? covered : 0;
}

/* Gives the place for a tile's by-product, which counts as made from here on. The node is a
 * kernel's or a copy of one. False if it would exceed a buffer, or if its own kernel has run
 * already. */
static bool begin_by_product(planner *p, int id, const block *tile, piece *made) {
    const node *n = planner_node(p, id);
    int kernel = n->op->kind == OP_KERNEL ? id : n->inputs[0];
    box b = place_box(p, &(use){id, trace_axes(p->program, kernel).output}, &tile->box);
    if ((uint64_t)box_elements(&b) * dtype_size(n->type) > p->machine->max_buffer_bytes ||
        count_made(&p->values[id], (int)tile->device, &b) > 0) {
        return false;
    }
    *made = joins_place_result(p, id, &(block){tile->device, b});
    LIST_ADD(&p->scratch, p->values[id].made, *made);
    return true;
}

static void run_kernel(planner *p, const task *t, const placement *w, const block *tile,
                       const fused *result) {
    const op_kernel *kernel = w->anchor->op->kernel;
    int device = (int)tile->device;
    const kernel_target *target = &p->machine->devices[device].target;
    op_piece part = place_op_piece(p, w, &tile->box);
    view operands[NODE_MAX_INPUTS];
    traffic moved = {0};
    for (int i = 0; i < w->anchor->input_count; i++) {
        piece operand = fetch_use(p, w, &w->uses[i], tile);
        operands[i] =
            meet_need(p, w->uses[i].node, &operand, op_tensor_need(target, &part, i)).view;
        traffic_add_read(&moved, &operands[i],
                         kernel->elements_read ? kernel->elements_read(&part, i)
                                               : (uint64_t)box_elements(&operand.block.box));
    }
    uint32_t parts = kernel->parts ? kernel->parts(target, &part) : 1;
    stack s;
    piece by_product;
    if (parts > 1) {
        tensor_need layers = op_tensor_need(target, &part, OP_PARTS);
        stack_begin(p, &s, device, &part.output, &layers.order, parts);
    } else if (p->notes[t->anchor].by_product &&
               p->values[t->node].merging.completeness == COMPLETE &&
               begin_by_product(p, p->notes[t->anchor].by_product, tile, &by_product)) {
        part.by_product = &by_product.view;
        traffic_add_write(&moved, &by_product.view, (uint64_t)box_elements(&by_product.block.box));
    }
    const fused *store = parts > 1 ? &s.store : result;
    traffic_add_work(&moved, store, true);
    launch l;
    bool built = kernel->launch(target, &part, operands, store, &l);
    emit_kernel(p, device, built, &l, kernel->work(&part), moved.bytes);
    if (parts > 1) {
        stack_merge(p, &s, &(merging){.kind = kernel->merge, .component_axis = -1}, result);
    } else {
        epilogue_open(p, &part, operands, result);
    }
}

static void add_to_result(fused *result, const piece *addend) {
    view led = view_with_lead(&addend->view, 0);
    term sum = {.formula = "$0 + $1"};
    sum.inputs[0] = fused_load(result, &led);
    sum.inputs[1] = result->expression.results[0];
    result->expression.results[0] = expression_add(&result->expression, sum);
}

/* A kernel without an epilogue can take an `addend`. */
static piece run_tile(planner *p, const task *t, const placement *w, const block *tile,
                      const piece *addend) {
    box b = place_box(p, &w->output, &tile->box);
    piece output = joins_place_result(p, t->node, &(block){tile->device, b});
    fused result;
    emit_begin_fused(&result, &b, w->anchor ? 1 : 0);
    const use *result_uses = w->uses + w->use_count - t->result.expression.operand_count;
    bind_recipe(p, w, &t->result, result_uses, tile, &result);
    result.outputs[0] = w->anchor ? view_with_lead(&output.view, 0) : output.view;
    if (addend) {
        add_to_result(&result, addend);
    }
    if (!w->anchor) {
        emit_map(p, (int)tile->device, &result);
    } else if (w->anchor->op->kind == OP_REDUCE) {
        run_reduction(p, t, w, tile, &b, &result);
    } else {
        run_kernel(p, t, w, tile, &result);
    }
    return output;
}

/* An earlier part of the same block, if it can be merged with the next. */
static piece *find_earlier_part(const planner *p, const value *v, const block *next) {
    bool fits =
        v->merging.kind == REDUCE_SUM ||
        2 * sizeof(float) * (uint64_t)box_elements(&next->box) <= p->machine->max_buffer_bytes;
    for (int i = v->made.count - 1; v->merging.completeness != COMPLETE && fits && i >= 0; i--) {
        if (memcmp(&v->made.items[i].block, next, sizeof *next) == 0) {
            return &v->made.items[i];
        }
    }
    return NULL;
}

/* Parts of one block are merged as they come, so that few exist at a time. A weight's gradient
 * has one for each micro-batch, which is worth a further kernel that adds as it stores. */
static void lower_tile(planner *p, const task *t, const slab *s, const placement *w,
                       const block *tile) {
    const node *n = planner_node(p, t->node);
    value *v = &p->values[t->node];
    piece *earlier =
        find_earlier_part(p, v, &(block){tile->device, place_box(p, &w->output, &tile->box)});
    bool adds = earlier && s->units > 0 && n->op->kind == OP_KERNEL &&
                v->merging.kind == REDUCE_SUM && n->input_count + 2 <= KERNEL_USUAL_BINDINGS;
    piece made = n->op->kind == OP_CONCAT ? joins_lower_tile(p, t->node, tile)
                                          : run_tile(p, t, w, tile, adds ? earlier : NULL);
    if (!earlier) {
        LIST_ADD(&p->scratch, v->made, made);
    } else {
        *earlier =
            adds ? made
                 : merge_directly(p, &v->merging, (piece[]){*earlier, made}, 2, (int)tile->device);
    }
}

/* Whether other kernels have stored all of this tile as their by-product. */
static bool is_made(const planner *p, const task *t, const placement *w, const block *tile) {
    box b = place_box(p, &w->output, &tile->box);
    return count_made(&p->values[t->node], (int)tile->device, &b) >= box_elements(&b);
}

static void lower_computation(planner *p, const task *t, const slab *s) {
    const node *n = planner_node(p, t->node);
    placement w;
    place_task(p, t, &w);
    w.use_count = n->op->kind == OP_CONCAT ? 0 : w.use_count; /* it copies from any pieces */
    p->cause = (cause){PURPOSE_COMPUTE, t->node, t->anchor};
    cuts_place(p, &w, &t->cuts, s);
    value *v = &p->values[t->node];
    completeness state = cuts_completeness(p, &w, &t->cuts);
    if (state != COMPLETE && t->anchor != t->node) {
        const task *halves = place_separate_epilogue(p, t, &w);
        lower_computation(p, &halves[0], s);
        lower_computation(p, &halves[1], s);
        return;
    }
    if (state != COMPLETE && w.anchor) {
        v->merging = (merging){state, w.anchor->op->kernel->merge, node_component_axis(w.anchor)};
    }
    p->current_role = t->cuts.owners            ? ROLE_SUPPORT
                      : t->cuts.batch_loop >= 0 ? ROLE_BATCH
                                                : ROLE_TASK;
    for (const block *tile = w.tiles.items; tile < w.tiles.items + w.tiles.count; tile++) {
        if (!p->notes[t->node].is_by_product || !is_made(p, t, &w, tile)) {
            lower_tile(p, t, s, &w, tile);
        }
    }
    p->current_role = ROLE_SUPPORT;
}

/* Each device adds its own parts, so that a shared weight's gradient is still reduced once. */
static void lower_accumulation(planner *p, int id) {
    const node *n = planner_node(p, id);
    value *v = &p->values[id];
    v->merging = (merging){PARTIAL_OVER_ALL, REDUCE_SUM, -1};
    p->cause = (cause){PURPOSE_COMPUTE, id, -1};
    for (int device = 0; device < p->machine->device_count; device++) {
        placement w;
        place_begin_elements(p, &w, id);
        w.want = WANT_OWN_PART;
        for (int i = 0; i < n->input_count; i++) {
            if (convert_has_part(p, n->inputs[i], device)) {
                w.uses[w.use_count++] = (use){n->inputs[i], axes_identity()};
            }
        }
        box whole = box_whole(node_shape(n));
        if (w.use_count > 0) {
            place_tiles(p, &w, device, &whole);
        }
        for (int i = 0; i < w.tiles.count; i++) {
            piece parts[2];
            for (int u = 0; u < w.use_count; u++) {
                parts[u] = fetch_use(p, &w, &w.uses[u], &w.tiles.items[i]);
            }
            piece sum = merge_directly(p, &v->merging, parts, w.use_count, device);
            if (w.use_count == 1 && p->program->mode == PROGRAM_READ) {
                sum = emit_piece(p, device, &w.tiles.items[i].box, YK_F32);
                emit_copy(p, &parts[0], &sum);
            }
            LIST_ADD(&p->scratch, v->made, sum);
        }
    }
}

void lower_job(planner *p, const job *j) {
    if (planner_node(p, j->task->node)->op->kind == OP_ACCUMULATE) {
        lower_accumulation(p, j->task->node);
    } else {
        lower_computation(p, j->task, &j->slab);
    }
}
