#include "plan/lower/compute.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "plan/axis_tracing.h"
#include "plan/lower/epilogues.h"
#include "plan/lower/joins.h"
#include "plan/lower/merge.h"
#include "plan/lower/signs.h"
#include "plan/lower/traffic.h"

#include <string.h>

piece fetch_use(lowerer *state, const tiling *w, const use *u, const block *tile) {
    return convert(state, &(request){u->node, (int)tile->device,
                                     loops_box(state->program, u, &tile->box), w->want});
}

static view index_view(const node *n, const box *b) {
    view positions = {-1, YK_I32, (uint32_t)box_first_element(b, node_shape(n))};
    for (int axis = 0; axis < n->rank; axis++) {
        positions.stride[axis] = (uint32_t)shape_span(node_shape(n), axis + 1, n->rank);
    }
    return positions;
}

void bind_recipe(lowerer *state, const tiling *w, const recipe *r, const use *uses,
                 const block *tile, fused *work) {
    work->expression = r->expression;
    for (int i = 0; i < r->expression.operand_count; i++) {
        const node *n = program_node(state->program, uses[i].node);
        box b = loops_box(state->program, &uses[i], &tile->box);
        view own =
            n->op->kind == OP_INDEX ? index_view(n, &b) : fetch_use(state, w, &uses[i], tile).view;
        view *broadcast = &work->operands[i];
        *broadcast = (view){own.storage, own.type, own.offset};
        for (int axis = 0; axis < n->rank; axis++) {
            broadcast->stride[axis + work->rank - n->rank] =
                n->dims[axis] > 1 ? own.stride[axis] : 0;
        }
    }
    signs_substitute(state, work);
}

static void run_reduction(lowerer *state, const task *t, const tiling *w, const block *tile,
                          const box *output, fused *result) {
    axis_order order = loops_reduce_order(state->rewritten, &w->nest, (int)tile->device);
    reduce_problem problem = loops_reduce_problem(&w->nest, &tile->box, &order);
    box ordered = box_in_order(output, &order);
    fused source;
    emit_begin_fused(&source, &tile->box, 0);
    bind_recipe(state, w, &t->source, w->nest.uses, tile, &source);
    stack parts;
    if (epilogue_add_reduction(state, problem.kind,
                               (uint32_t)w->nest.anchor->attributes.reduced_axes, &source, output,
                               &parts)) {
        merging how = {.kind = problem.kind, .component_axis = node_component_axis(w->nest.anchor)};
        stack_merge(state, &parts, &how, result);
        return;
    }
    fused_reorder(&source, 0, &order);
    fused_reorder(result, 1, &order);
    emit_reduction(state, (int)tile->device, &problem, &source, &ordered, result);
}

static bool meets_order(const piece *x, const axis_order *order) {
    int innermost = axis_order_axis(order, (int)x->block.box.rank - 1);
    uint32_t extent = (uint32_t)x->block.box.extent[innermost];
    uint32_t run = x->view.type == YK_F32 ? 4 : MIN(padded_extent(extent), 8);
    return order->padded ? piece_aligned_run(x, innermost) >= run
                         : extent == 1 || x->view.stride[innermost] == 1;
}

/* An operand as its kernel needs it. Forward and backward share a copy in another order. */
static piece meet_need(lowerer *state, int id, const piece *given, tensor_need asked) {
    const block *wanted = &given->block;
    if (asked.kind == NEED_DENSE_PLANES) {
        return emit_dense(state, given, (int)wanted->box.rank - 2);
    }
    if (asked.kind != NEED_ORDER || meets_order(given, &asked.order)) {
        return *given;
    }
    value *v = &state->values[id];
    for (const piece *known = v->reordered.items; known < v->reordered.items + v->reordered.count;
         known++) {
        if (memcmp(&known->block, wanted, sizeof *wanted) == 0 &&
            meets_order(known, &asked.order)) {
            return *known;
        }
    }
    cause outer = state->cause;
    state->cause = (cause){PURPOSE_MOVE, id, -1};
    piece copy =
        emit_piece_in(state, (int)wanted->device, &wanted->box, given->view.type, &asked.order);
    emit_copy(state, given, &copy);
    state->cause = outer;
    LIST_ADD(state->scratch, v->reordered, copy);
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
static bool begin_by_product(lowerer *state, int id, const block *tile, piece *made) {
    const node *n = program_node(state->program, id);
    int kernel = n->op->kind == OP_KERNEL ? id : n->inputs[0];
    box b = loops_box(state->program, &(use){id, trace_axes(state->program, kernel).output},
                      &tile->box);
    if ((uint64_t)box_elements(&b) * dtype_size(n->type) > state->machine->max_buffer_bytes ||
        count_made(&state->values[id], (int)tile->device, &b) > 0) {
        return false;
    }
    *made = joins_place_result(state, id, &(block){tile->device, b});
    LIST_ADD(state->scratch, state->values[id].made, *made);
    return true;
}

static void run_kernel(lowerer *state, const task *t, const tiling *w, const block *tile,
                       const fused *result) {
    const op_kernel *kernel = w->nest.anchor->op->kernel;
    int device = (int)tile->device;
    const kernel_target *target = &state->machine->devices[device].target;
    op_piece part = loops_op_piece(state->program, &w->nest, &tile->box);
    view operands[NODE_MAX_INPUTS];
    traffic moved = {0};
    for (int i = 0; i < w->nest.anchor->input_count; i++) {
        piece operand = fetch_use(state, w, &w->nest.uses[i], tile);
        operands[i] =
            meet_need(state, w->nest.uses[i].node, &operand, op_tensor_need(target, &part, i)).view;
        traffic_add_read(&moved, &operands[i],
                         kernel->elements_read ? kernel->elements_read(&part, i)
                                               : (uint64_t)box_elements(&operand.block.box));
    }
    uint32_t parts = kernel->parts ? kernel->parts(target, &part) : 1;
    stack s;
    piece by_product;
    if (parts > 1) {
        tensor_need layers = op_tensor_need(target, &part, OP_PARTS);
        stack_begin(state, &s, device, &part.output, &layers.order, parts);
    } else if (state->rewritten->notes[t->anchor].by_product != NONE &&
               state->values[t->node].merging.completeness == COMPLETE &&
               begin_by_product(state, state->rewritten->notes[t->anchor].by_product, tile,
                                &by_product)) {
        part.by_product = &by_product.view;
        traffic_add_write(&moved, &by_product.view, (uint64_t)box_elements(&by_product.block.box));
    }
    const fused *store = parts > 1 ? &s.store : result;
    traffic_add_work(&moved, store, true);
    launch l;
    bool built = kernel->launch(target, &part, operands, store, &l);
    emit_kernel(state, device, built, &l, kernel->work(&part), moved.bytes);
    if (parts > 1) {
        stack_merge(state, &s, &(merging){.kind = kernel->merge, .component_axis = -1}, result);
    } else {
        epilogue_open(state, &part, operands, result);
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
static piece run_tile(lowerer *state, const task *t, const tiling *w, const block *tile,
                      const piece *addend) {
    box b = loops_box(state->program, &w->nest.output, &tile->box);
    piece output = joins_place_result(state, t->node, &(block){tile->device, b});
    fused result;
    emit_begin_fused(&result, &b, w->nest.anchor ? 1 : 0);
    const use *result_uses = w->nest.uses + w->nest.use_count - t->result.expression.operand_count;
    bind_recipe(state, w, &t->result, result_uses, tile, &result);
    result.outputs[0] = w->nest.anchor ? view_with_lead(&output.view, 0) : output.view;
    if (addend) {
        add_to_result(&result, addend);
    }
    if (!w->nest.anchor) {
        emit_map(state, (int)tile->device, &result);
    } else if (w->nest.anchor->op->kind == OP_REDUCE) {
        run_reduction(state, t, w, tile, &b, &result);
    } else {
        run_kernel(state, t, w, tile, &result);
    }
    return output;
}

/* An earlier part of the same block, if it can be merged with the next. */
static piece *find_earlier_part(const lowerer *state, const value *v, const block *next) {
    bool fits =
        v->merging.kind == REDUCE_SUM ||
        2 * sizeof(float) * (uint64_t)box_elements(&next->box) <= state->machine->max_buffer_bytes;
    for (int i = v->made.count - 1; v->merging.completeness != COMPLETE && fits && i >= 0; i--) {
        if (memcmp(&v->made.items[i].block, next, sizeof *next) == 0) {
            return &v->made.items[i];
        }
    }
    return NULL;
}

/* Parts of one block are merged as they come, so that few exist at a time. A weight's gradient
 * has one for each micro-batch, which is worth a further kernel that adds as it stores. */
static void lower_tile(lowerer *state, const task *t, const slab *s, const tiling *w,
                       const block *tile) {
    const node *n = program_node(state->program, t->node);
    value *v = &state->values[t->node];
    piece *earlier = find_earlier_part(
        state, v, &(block){tile->device, loops_box(state->program, &w->nest.output, &tile->box)});
    bool adds = earlier && s->units > 0 && n->op->kind == OP_KERNEL &&
                v->merging.kind == REDUCE_SUM && n->input_count + 2 <= KERNEL_USUAL_BINDINGS;
    piece made = n->op->kind == OP_CONCAT ? joins_lower_tile(state, t->node, tile)
                                          : run_tile(state, t, w, tile, adds ? earlier : NULL);
    if (!earlier) {
        LIST_ADD(state->scratch, v->made, made);
    } else {
        *earlier = adds ? made
                        : merge_directly(state, &v->merging, (piece[]){*earlier, made}, 2,
                                         (int)tile->device);
    }
}

/* Whether other kernels have stored all of this tile as their by-product. */
static bool is_made(const lowerer *state, const task *t, const tiling *w, const block *tile) {
    box b = loops_box(state->program, &w->nest.output, &tile->box);
    return count_made(&state->values[t->node], (int)tile->device, &b) >= box_elements(&b);
}

static void lower_computation(lowerer *state, const job *j) {
    const task *t = j->task;
    const node *n = program_node(state->program, t->node);
    tiling w = {.split_loop = NONE};
    loops_of_task(state->program, t, &w.nest);
    w.nest.use_count =
        n->op->kind == OP_CONCAT ? 0 : w.nest.use_count; /* it copies from any pieces */
    state->cause = (cause){PURPOSE_COMPUTE, t->node, t->anchor};
    samples_add_job(&state->samples, state->rewritten, j, w.nest.output.node);
    tiles_add_slab(state, &w, &j->cuts, &j->slab);
    value *v = &state->values[t->node];
    completeness sums = tiles_completeness(state, &w, &j->cuts);
    if (sums != COMPLETE && t->anchor != t->node) {
        job halves[2];
        loops_separate_epilogue(state->program, &w.nest, j, state->scratch, halves);
        lower_computation(state, &halves[0]);
        lower_computation(state, &halves[1]);
        return;
    }
    if (sums != COMPLETE && w.nest.anchor) {
        v->merging =
            (merging){sums, w.nest.anchor->op->kernel->merge, node_component_axis(w.nest.anchor)};
    }
    state->current_role = j->cuts.owners            ? ROLE_SUPPORT
                          : j->cuts.batch_loop >= 0 ? ROLE_BATCH
                                                    : ROLE_ORDERED;
    for (const block *tile = w.tiles.items; tile < w.tiles.items + w.tiles.count; tile++) {
        if (!state->rewritten->notes[t->node].is_by_product || !is_made(state, t, &w, tile)) {
            lower_tile(state, t, &j->slab, &w, tile);
        }
    }
    state->current_role = ROLE_SUPPORT;
}

/* Each device adds its own parts, so that a shared weight's gradient is still reduced once. */
static void lower_accumulation(lowerer *state, int id) {
    const node *n = program_node(state->program, id);
    value *v = &state->values[id];
    v->merging = (merging){PARTIAL_OVER_ALL, REDUCE_SUM, -1};
    state->cause = (cause){PURPOSE_COMPUTE, id, -1};
    for (int device = 0; device < state->machine->device_count; device++) {
        tiling w = {.split_loop = NONE};
        loops_of_elements(state->program, &w.nest, id);
        w.want = WANT_OWN_PART;
        for (int i = 0; i < n->input_count; i++) {
            if (convert_has_part(state, n->inputs[i], device)) {
                w.nest.uses[w.nest.use_count++] = (use){n->inputs[i], axes_identity()};
            }
        }
        box whole = box_whole(node_shape(n));
        if (w.nest.use_count > 0) {
            tiles_add(state, &w, device, &whole);
        }
        for (int i = 0; i < w.tiles.count; i++) {
            piece parts[2];
            for (int u = 0; u < w.nest.use_count; u++) {
                parts[u] = fetch_use(state, &w, &w.nest.uses[u], &w.tiles.items[i]);
            }
            piece sum = merge_directly(state, &v->merging, parts, w.nest.use_count, device);
            if (w.nest.use_count == 1 && state->program->mode == PROGRAM_READ) {
                sum = emit_piece(state, device, &w.tiles.items[i].box, YK_F32);
                emit_copy(state, &parts[0], &sum);
            }
            LIST_ADD(state->scratch, v->made, sum);
        }
    }
}

void lower_job(lowerer *state, const job *j) {
    if (program_node(state->program, j->task->node)->op->kind == OP_ACCUMULATE) {
        lower_accumulation(state, j->task->node);
    } else {
        lower_computation(state, j);
    }
}
