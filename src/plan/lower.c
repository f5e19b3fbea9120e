/* Turns tasks into kernels on tiles, with the copies and merges that bring their operands. */
#include "base/numbers.h"
#include "base/shape.h"
#include "plan/merge.h"
#include "plan/place.h"

static piece fetch_use(planner *p, const placement *w, const use *u, const block *tile) {
    return convert(p, &(request){u->node, (int)tile->device, place_box(p, u, &tile->box), w->want});
}

static view index_view(const node *n, const box *b) {
    view positions = {-1, YK_I32, (uint32_t)box_first_element(b, node_shape(n))};
    for (int axis = 0; axis < n->rank; axis++) {
        positions.stride[axis] = (uint32_t)shape_span(node_shape(n), axis + 1, n->rank);
    }
    return positions;
}

/* Gives begun work the recipe's expression, and the views of its operands, which are `uses`. */
static void bind_recipe(planner *p, const placement *w, const recipe *r, const use *uses,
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
}

static void run_reduction(planner *p, const task *t, const placement *w, const block *tile,
                          const box *output, const fused *result) {
    reduce_problem problem = place_reduce_problem(w, &tile->box);
    fused source;
    emit_begin_fused(&source, &tile->box, 0);
    bind_recipe(p, w, &t->source, w->uses, tile, &source);
    emit_reduction(p, (int)tile->device, &problem, &source, output, result);
}

static void run_kernel(planner *p, const placement *w, const block *tile, const fused *result) {
    const op_kernel *kernel = w->anchor->op->kernel;
    int device = (int)tile->device;
    const kernel_target *target = &p->machine->devices[device].target;
    op_piece part = place_op_piece(p, w, &tile->box);
    view operands[NODE_MAX_INPUTS];
    for (int i = 0; i < w->anchor->input_count; i++) {
        piece operand = fetch_use(p, w, &w->uses[i], tile);
        int rank = (int)operand.block.box.rank;
        operands[i] = emit_dense(p, &operand, kernel->dense_planes ? rank - 2 : rank).view;
    }
    uint32_t parts = kernel->parts ? kernel->parts(target, &part) : 1;
    stack s;
    if (parts > 1) {
        stack_begin(p, &s, device, &part.output, parts);
    }
    launch l;
    bool built = kernel->launch(target, &part, operands, parts > 1 ? &s.store : result, &l);
    emit_kernel(p, device, built, &l, kernel->work(&part));
    if (parts > 1) {
        stack_merge(p, &s, &(merging){.kind = kernel->merge, .component_axis = -1}, result);
    }
}

static piece run_tile(planner *p, const task *t, const placement *w, const block *tile) {
    box b = place_box(p, &w->output, &tile->box);
    piece output = emit_piece(p, (int)tile->device, &b, planner_node(p, t->node)->type);
    fused result;
    emit_begin_fused(&result, &b, w->anchor ? 1 : 0);
    const use *result_uses = w->uses + w->use_count - t->result.expression.operand_count;
    bind_recipe(p, w, &t->result, result_uses, tile, &result);
    result.outputs[0] = w->anchor ? view_with_lead(&output.view, 0) : output.view;
    if (!w->anchor) {
        emit_map(p, (int)tile->device, &result);
    } else if (w->anchor->op->kind == OP_REDUCE) {
        run_reduction(p, t, w, tile, &b, &result);
    } else {
        run_kernel(p, w, tile, &result);
    }
    return output;
}

/* Its uses are the anchor's, then the result's. */
static void place_task(planner *p, const task *t, placement *w) {
    if (t->anchor < 0) {
        place_begin_elements(p, w, t->node);
    } else {
        place_begin(p, w, t->anchor);
        axis_map identity = axes_identity();
        place_add_recipe(p, w, &t->source, w->axes.loops.rank, &identity);
        for (int i = 0; w->anchor->op->kind == OP_KERNEL && i < w->anchor->input_count; i++) {
            w->uses[w->use_count++] = (use){w->anchor->inputs[i], w->axes.inputs[i]};
        }
    }
    place_add_recipe(p, w, &t->result, planner_node(p, t->node)->rank, &w->output.map);
    place_on_devices(p, w);
}

/* An epilogue needs whole sums. Where they are cut, it becomes a task of its own. */
static void separate_epilogue(const task *t, task *kernel, task *epilogue) {
    *kernel = (task){t->anchor, t->anchor, t->source};
    kernel->result.expression = (expression){1, 0, 1, {{.kind = TERM_VALUE}}};
    *epilogue = (task){t->node, -1, .result = t->result};
    expression *e = &epilogue->result.expression;
    for (int i = 0; i < e->term_count; i++) {
        if (e->terms[i].kind == TERM_VALUE) {
            e->terms[i] = (term){.kind = TERM_LOAD, .operand = e->operand_count};
            epilogue->result.operands[e->operand_count++] = t->anchor;
        }
    }
}

static void lower_computation(planner *p, const task *t) {
    placement w;
    place_task(p, t, &w);
    value *v = &p->values[t->node];
    completeness state = place_completeness(p, &w);
    if (state != COMPLETE && t->anchor != t->node) {
        task *halves = ARENA_NEW(&p->scratch, task, 2);
        separate_epilogue(t, &halves[0], &halves[1]);
        lower_computation(p, &halves[0]);
        lower_computation(p, &halves[1]);
        return;
    }
    if (state != COMPLETE && w.anchor) {
        v->merging = (merging){state, w.anchor->op->kernel->merge, node_component_axis(w.anchor)};
    }
    p->cause = (cause){PURPOSE_COMPUTE, t->node, t->anchor};
    p->current_role = w.batch_loop >= 0 ? ROLE_BATCH : ROLE_TASK;
    for (int i = 0; i < w.tiles.count; i++) {
        piece made = run_tile(p, t, &w, &w.tiles.items[i]);
        LIST_ADD(&p->scratch, v->made, made);
    }
}

static piece join_tile(planner *p, const node *n, const block *tile) {
    int axis = n->attributes[0];
    piece joined = emit_piece(p, (int)tile->device, &tile->box, n->type);
    int64_t start = 0;
    for (int i = 0; i < n->input_count; start += n->attributes[1 + i++]) {
        box part = tile->box;
        part.start[axis] = MAX(start, tile->box.start[axis]);
        part.extent[axis] =
            MIN(start + n->attributes[1 + i], box_end(&tile->box, axis)) - part.start[axis];
        if (part.extent[axis] > 0) {
            piece target = piece_within(&joined, &part);
            part.start[axis] -= start;
            part.rank = planner_node(p, n->inputs[i])->rank;
            piece source = convert(p, &(request){n->inputs[i], (int)tile->device, part});
            emit_copy(p, &source, &target);
        }
    }
    return joined;
}

static void lower_join(planner *p, int id) {
    placement w;
    place_begin_elements(p, &w, id);
    place_on_devices(p, &w);
    p->cause = (cause){PURPOSE_COMPUTE, id, -1};
    p->current_role = w.batch_loop >= 0 ? ROLE_BATCH : ROLE_TASK;
    for (int i = 0; i < w.tiles.count; i++) {
        piece made = join_tile(p, planner_node(p, id), &w.tiles.items[i]);
        LIST_ADD(&p->scratch, p->values[id].made, made);
    }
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

/* Where new content for some of a stored value goes on a device. False if it has no such block. */
static bool find_target(planner *p, int id, int device, const box *b, piece *target) {
    const value *v = &p->values[id];
    for (int i = 0; i < v->made.count; i++) {
        const piece *made = &v->made.items[i];
        if (made->block.device == device && box_contains(&made->block.box, b)) {
            bool rehearsal = p->program->mode == PROGRAM_REHEARSAL;
            *target = rehearsal ? emit_piece(p, device, b, made->view.type) : piece_within(made, b);
            LIST_ADD(&p->scratch, p->results, target->view.storage);
            return true;
        }
    }
    return false;
}

static piece update_tile(planner *p, const task *t, const placement *w, const block *tile) {
    const node *n = planner_node(p, t->node);
    fused work;
    emit_begin_fused(&work, &tile->box, 0);
    bind_recipe(p, w, &t->result, w->uses, tile, &work);
    piece target = {0};
    for (int i = n->input_count - 2; i >= 0; i -= 2) {
        find_target(p, n->inputs[i], (int)tile->device, &tile->box, &target);
        work.outputs[i / 2] = target.view;
    }
    emit_map(p, (int)tile->device, &work);
    return target;
}

static void publish(planner *p, int id, const piece *updated) {
    for (int device = 0; device < p->machine->device_count; device++) {
        piece replica;
        if (device != updated->block.device &&
            find_target(p, id, device, &updated->block.box, &replica)) {
            emit_copy(p, updated, &replica);
        }
    }
}

/* Owners update their shards in place, then publish the first value of the update, which alone can
 * have replicas. Devices round differently, so replicas that each did the update would drift. */
static void lower_update(planner *p, const task *t) {
    int stored = planner_node(p, t->node)->inputs[0];
    const layout *owners = &p->program->layouts.items[planner_node(p, stored)->attributes[0]];
    placement w;
    place_begin_elements(p, &w, t->node);
    w.want = WANT_VALUE_ONCE;
    place_add_recipe(p, &w, &t->result, w.axes.loops.rank, &w.output.map);
    for (int i = 0; i < owners->shards.count; i++) {
        place_tiles(p, &w, (int)owners->shards.items[i].device, &owners->shards.items[i].box);
    }
    p->cause = (cause){PURPOSE_COMPUTE, t->node, -1};
    piece *updated = ARENA_NEW(&p->scratch, piece, w.tiles.count);
    for (int i = 0; i < w.tiles.count; i++) {
        updated[i] = update_tile(p, t, &w, &w.tiles.items[i]);
    }
    p->cause = (cause){PURPOSE_PUBLISH, stored, -1};
    /* An earlier download of these storages holds their old content. */
    for (int i = 0; i < w.tiles.count; i++) {
        p->downloads.items[updated[i].view.storage].count = 0;
    }
    for (int i = 0; i < w.tiles.count; i++) {
        publish(p, stored, &updated[i]);
    }
}

static void lower_fetch(planner *p, int which) {
    int id = p->program->fetches.items[which];
    const node *n = planner_node(p, id);
    placement w;
    place_begin_elements(p, &w, id);
    p->cause = (cause){PURPOSE_FETCH, id, -1};
    w.uses[w.use_count++] = w.output;
    if (w.batch_loop >= 0) {
        place_on_devices(p, &w);
    } else {
        int device = 0;
        while (p->machine->devices[device].share == 0) {
            device++;
        }
        box whole = box_whole(node_shape(n));
        place_tiles(p, &w, device, &whole);
    }
    for (int i = 0; i < w.tiles.count; i++) {
        piece part = fetch_use(p, &w, &w.output, &w.tiles.items[i]);
        int outbox = emit_download(p, &part);
        p->actions.items[p->actions.count - 1].role = ROLE_FETCH;
        LIST_ADD(&p->scratch, p->results, outbox);
        LIST_ADD(&p->plan->memory, p->plan->fetches,
                 (host_copy){which, node_shape(n), dtype_size(n->type), part.block.box, outbox});
    }
}

static void give_slot(planner *p, const piece *dense) {
    storage *s = &p->plan->storages.items[dense->view.storage];
    s->area = AREA_SLOT;
    s->index = p->plan->slot_count++;
}

static void begin_value(planner *p, int id) {
    const node *n = planner_node(p, id);
    value *v = &p->values[id];
    if (n->op->kind == OP_STORED) {
        const layout *l = &p->program->layouts.items[n->attributes[0]];
        v->merging = l->merging;
        for (int i = 0; i < l->blocks.count; i++) {
            piece made =
                emit_piece(p, (int)l->blocks.items[i].device, &l->blocks.items[i].box, n->type);
            give_slot(p, &made);
            LIST_ADD(&p->scratch, v->made, made);
        }
    }
}

static void keep_value(planner *p, int id) {
    const value *v = &p->values[id];
    kept_value kept = {id, {.merging = v->merging}};
    for (int i = 0; i < v->made.count; i++) {
        give_slot(p, &v->made.items[i]);
        LIST_ADD(&p->scratch, p->results, v->made.items[i].view.storage);
        LIST_ADD(&p->plan->memory, kept.layout.blocks, v->made.items[i].block);
    }
    LIST_ADD(&p->plan->memory, p->plan->kept, kept);
}

/* Tiling a tensor that can never fit would take long, and end in the same refusal. */
static void check_size(planner *p, const node *n) {
    uint64_t total = 0;
    for (int d = 0; d < p->machine->device_count; d++) {
        total += MIN(p->machine->devices[d].memory_bytes, node_bytes(n));
    }
    if (node_bytes(n) > total) {
        planner_fail(p, YK_ERROR_MEMORY,
                     "the result %s of %s needs %s, and the devices have %s in all; try a smaller "
                     "batch or model",
                     shape_phrase(node_shape(n)).text, n->op->name,
                     phrase_bytes(node_bytes(n)).text, phrase_bytes(total).text);
    }
}

static void lower_task(planner *p, const task *t) {
    const node *n = planner_node(p, t->node);
    check_size(p, n);
    if (n->op->kind == OP_ACCUMULATE) {
        lower_accumulation(p, t->node);
    } else if (n->op->kind == OP_CONCAT) {
        lower_join(p, t->node);
    } else {
        lower_computation(p, t);
    }
    p->current_role = ROLE_SUPPORT;
    if (p->program->mode == PROGRAM_READ) {
        keep_value(p, t->node);
    }
}

void lower_tasks(planner *p) {
    const program *source = p->program;
    p->values = ARENA_NEW(&p->scratch, value, source->nodes.count);
    p->scalar_pages =
        ARENA_NEW(&p->scratch, int,
                  DIVIDE_UP(source->scalar_count, PLAN_PAGE_SCALARS) * p->machine->device_count);
    for (int id = 0; id < source->nodes.count; id++) {
        p->cause.node = id;
        begin_value(p, id);
    }
    /* Updates come last, so that everything else reads the step's old state. */
    for (int i = 0; i < p->tasks.count; i++) {
        p->current_task = i;
        if (planner_node(p, p->tasks.items[i].node)->op->kind != OP_UPDATE) {
            lower_task(p, &p->tasks.items[i]);
        }
    }
    for (int i = 0; i < source->fetches.count; i++) {

        lower_fetch(p, i);
    }
    for (int i = 0; i < p->tasks.count; i++) {
        if (planner_node(p, p->tasks.items[i].node)->op->kind == OP_UPDATE) {

            lower_update(p, &p->tasks.items[i]);
        }
    }
    p->plan->values = ARENA_NEW(&p->plan->memory, layout, source->nodes.count);
    for (int id = 0; id < source->nodes.count; id++) {
        p->plan->values[id].merging = p->values[id].merging;
        for (int i = 0; i < p->values[id].made.count; i++) {
            LIST_ADD(&p->plan->memory, p->plan->values[id].blocks,
                     p->values[id].made.items[i].block);
        }
    }
}
