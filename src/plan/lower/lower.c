/* Lowers the filling of stale copies, then the jobs, then the fetches, and last the updates, so
 * that everything else reads the step's old state. */
#include "plan/lower/lower.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "plan/lower/compute.h"
#include "plan/lower/joins.h"
#include "plan/lower/publish.h"
#include "plan/rewrite/precision.h"

#include <string.h>

static void lower_fetch(lowerer *state, int which) {
    int id = state->program->fetches.items[which];
    const node *n = program_node(state->program, id);
    tiling w = {.split_loop = NONE};
    loops_of_elements(state->program, &w.nest, id);
    state->cause = (cause){PURPOSE_FETCH, id, -1};
    w.nest.uses[w.nest.use_count++] = w.nest.output;
    cuts c = cuts_of_elements(state->rewritten, id);
    if (c.batch_loop >= 0 || c.split_loop >= 0 || c.stage >= 0) {
        tiles_add_slab(state, &w, &c, &(slab){0});
    } else {
        int device = 0;
        while (state->machine->devices[device].share == 0) {
            device++;
        }
        box whole = box_whole(node_shape(n));
        tiles_add(state, &w, device, &whole);
    }
    for (int i = 0; i < w.tiles.count; i++) {
        piece part = fetch_use(state, &w, &w.nest.output, &w.tiles.items[i]);
        int outbox = emit_download(state, &part);
        state->result.actions.items[state->result.actions.count - 1].role = ROLE_FETCH;
        LIST_ADD(state->scratch, state->result.wanted, outbox);
        LIST_ADD(&state->space->lasting, state->result.fetches,
                 (host_copy){which, node_shape(n), dtype_size(n->type), part.block.box, outbox});
    }
}

static void give_slot(lowerer *state, const piece *dense) {
    storage *s = &state->result.storages.items[dense->view.storage];
    s->area = AREA_SLOT;
    s->index = state->result.slot_count++;
}

/* No kernel writes NF4, so only a stored value has such a piece. */
static piece place_blocks(lowerer *state, const node *n, const block *where) {
    uint32_t extent[YK_MAX_RANK];
    box_narrow_extents(&where->box, extent);
    uint64_t elements;
    view laid = view_in_order(0, n->type, n->rank, extent, &(axis_order){0}, &elements);
    laid.offset = layout_lead(&where->box, node_shape(n), n->type);
    laid.storage = emit_storage(state, (int)where->device, AREA_SCRATCH,
                                ROUND_UP(dtype_bytes(n->type, laid.offset + elements), 16));
    return (piece){*where, laid};
}

static void begin_value(lowerer *state, int id) {
    const node *n = program_node(state->program, id);
    value *v = &state->values[id];
    if (n->op->kind == OP_STORED) {
        const layout *l = &state->program->layouts.items[n->attributes.leaf.index];
        v->merging = l->merging;
        for (int i = 0; i < l->blocks.count; i++) {
            piece made = n->type == DTYPE_NF4 ? place_blocks(state, n, &l->blocks.items[i])
                                              : emit_piece_of(state, id, &l->blocks.items[i]);
            give_slot(state, &made);
            LIST_ADD(state->scratch, v->made, made);
        }
    }
}

/* Tells the plan where a node lies. A read keeps what it computed, but for transient values, and
 * casts that no later program could find. */
static void end_value(lowerer *state, int id) {
    const value *v = &state->values[id];
    const note *known = &state->rewritten->notes[id];
    layout *l = &state->result.values[known->source];
    if (l->blocks.count > 0 || known->is_intermediate) {
        return;
    }
    *l = (layout){.merging = v->merging};
    layout_set_divided_axis(l, known->split_axis);
    l->order = v->merging.completeness == COMPLETE ? state->rewritten->orders[id] : l->order;
    bool keeps = state->program->mode == PROGRAM_READ &&
                 program_node(state->program, id)->op->kind != OP_STORED && known->class_axis < 0 &&
                 !precision_is_factor(program_node(state->program, id)) && v->made.count > 0;
    for (int i = 0; i < v->made.count; i++) {
        LIST_ADD(&state->space->lasting, l->blocks, v->made.items[i].block);
        if (keeps) {
            give_slot(state, &v->made.items[i]);
            LIST_ADD(state->scratch, state->result.wanted, v->made.items[i].view.storage);
        }
    }
    if (keeps) {
        LIST_ADD(&state->space->lasting, state->result.retained,
                 (retained_value){known->source, *l});
    }
}

/* Tiling a tensor that can never fit would take long, and end in the same refusal. */
static void check_size(lowerer *state, const job *j) {
    const node *n = program_node(state->program, j->task->node);
    uint64_t bytes =
        node_bytes(n) / (uint64_t)j->slab.class_tiles / (uint64_t)MAX(j->slab.batches, 1);
    uint64_t total = 0;
    for (int d = 0; d < state->machine->device_count; d++) {
        total += MIN(state->machine->devices[d].memory_bytes, bytes);
    }
    if (bytes > total) {
        workspace_fail(
            state->space, YK_ERROR_MEMORY,
            "the result %s of %s needs %s, and the devices have %s in all; try a smaller "
            "batch or model",
            shape_phrase(node_shape(n)).text, n->op->name, phrase_bytes(bytes).text,
            phrase_bytes(total).text);
    }
}

static void lower_all(lowerer *state, const job_list *jobs) {
    for (int id = 0; id < state->program->nodes.count; id++) {
        state->cause.node = id;
        begin_value(state, id);
    }
    publish_stale_copies(state);
    for (state->current_job = 0; state->current_job < jobs->count; state->current_job++) {
        check_size(state, &jobs->items[state->current_job]);
        lower_job(state, &jobs->items[state->current_job]);
    }
    for (int i = 0; i < state->program->fetches.count; i++) {
        lower_fetch(state, i);
    }
    for (int i = 0; i < state->rewritten->tasks.count; i++) {
        if (program_node(state->program, state->rewritten->tasks.items[i].node)->op->kind ==
            OP_UPDATE) {
            lower_update(state, &state->rewritten->tasks.items[i]);
        }
    }
    for (int id = 0; id < state->program->nodes.count; id++) {
        end_value(state, id);
    }
}

lowered_program lower_program(workspace *space, const placed_program *placed) {
    const rewritten_program *r = placed->rewritten;
    arena *scratch = &space->scratch;
    int devices = r->machine->device_count;
    lowerer state = {
        .rewritten = r,
        .machine = r->machine,
        .program = &r->program,
        .only_users = find_only_users(&r->program, scratch),
        .space = space,
        .scratch = scratch,
        .result = {placed, .values = ARENA_NEW(&space->lasting, layout, r->source_count)},
        .values = ARENA_NEW(scratch, value, r->program.nodes.count),
        .launches = {space},
        .parts = ARENA_NEW(scratch, piece, devices),
        .scalar_pages = workspace_new_marks(
            space, DIVIDE_UP(r->program.scalar_count, PLAN_PAGE_SCALARS) * devices),
    };
    lower_all(&state, &placed->jobs);
    memcpy(state.result.samples, state.samples.of_device, sizeof state.result.samples);
    return state.result;
}
